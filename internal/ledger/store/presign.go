package store

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/report"
)

// longestPresign is S3's limit.
const longestPresign = 7 * 24 * time.Hour

// Presign returns an address from which anyone can read an object that has been written, from now and for so long.
func (s *S3) Presign(ctx context.Context, key string, now time.Time, lasts time.Duration) (url string, err error) {
	client := s.client
	if err := outlast(ctx, client.Options().Credentials, now, lasts); err != nil {
		return "", err
	}
	signed, err := s3.NewPresignClient(client).PresignGetObject(ctx, &s3.GetObjectInput{Bucket: &s.bucket, Key: new(s.prefix + key)}, func(o *s3.PresignOptions) {
		o.Expires, o.Presigner = min(lasts, longestPresign), presignerAt(now)
		o.ClientOptions = append(o.ClientOptions, func(o *s3.Options) { o.Region = *s.region.Load() })
	})
	if err != nil {
		return "", s.explain("sign an address in", "s3:GetObject", err)
	}
	return signed.URL, nil
}

// outlast fetches new credentials if the present ones end too soon, since an address dies with the keys that signed it.
func outlast(ctx context.Context, provider aws.CredentialsProvider, now time.Time, lasts time.Duration) error {
	var left time.Duration
	for range 2 {
		keys, err := provider.Retrieve(ctx)
		if err != nil {
			return err
		}
		if stated, ok := ec2.StatedExpiry(keys, now); ok {
			keys.CanExpire, keys.Expires = true, stated
		}
		left = keys.Expires.Sub(now)
		if !keys.CanExpire || left >= lasts {
			return nil
		}
		if cache, ok := provider.(*aws.CredentialsCache); ok {
			cache.Invalidate()
		}
	}
	return fmt.Errorf("the AWS credentials end in %s, and the bundle's address must last the --boot-timeout of %s: ask for a longer session, or lower that timeout",
		report.Span(left), report.Span(lasts))
}

// presignerAt signs as of a given time. The SDK would take the local clock's, which may be wrong by more than the address lasts.
type presignerAt time.Time

func (at presignerAt) PresignHTTP(ctx context.Context, keys aws.Credentials, r *http.Request, payloadHash, service, region string, _ time.Time, options ...func(*v4.SignerOptions)) (string, http.Header, error) {
	signer := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true }) // as S3 requires
	return signer.PresignHTTP(ctx, keys, r, payloadHash, service, region, time.Time(at), options...)
}
