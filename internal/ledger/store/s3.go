package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"path"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/logging"

	"github.com/runnerctl/runnerctl/internal/awsconfig"
	"github.com/runnerctl/runnerctl/internal/awserr"
)

const (
	// Width is how many calls a reader makes at once.
	Width = 64

	requestTimeout = 30 * time.Second
	maxBackoff     = 2 * time.Second
)

// S3 is a Store under a prefix of a bucket. It needs s3:PutObject, s3:GetObject and s3:ListBucket.
type S3 struct {
	client         *s3.Client
	bucket, prefix string
	region         atomic.Pointer[string] // the bucket's, once S3 has named it
}

// NewS3 makes no call. A nil cfg stands for the SDK's default chain of variables, files and roles.
func NewS3(ctx context.Context, cfg *aws.Config, bucket, prefix string) (*S3, error) {
	s := &S3{bucket: bucket}
	if prefix != "" {
		s.prefix = prefix + "/"
	}
	if cfg == nil {
		client := awshttp.NewBuildableClient().WithTimeout(requestTimeout).
			WithTransportOptions(func(t *http.Transport) { t.MaxIdleConnsPerHost = Width })
		loaded, err := awsconfig.Load(ctx, client)
		if err != nil {
			return nil, err
		}
		cfg = &loaded
	}
	s.region.Store(new(cmp.Or(cfg.Region, "us-east-1")))
	s.client = s3.NewFromConfig(*cfg, func(o *s3.Options) {
		o.UsePathStyle = o.BaseEndpoint != nil // another server seldom has a host name for each bucket
		o.Logger = logging.Nop{}
		o.Retryer = retry.AddWithErrorCodes(retry.AddWithMaxBackoffDelay(o.Retryer, maxBackoff), "ConditionalRequestConflict")
	})
	return s, nil
}

func (s *S3) String() string { return strings.TrimSuffix("s3://"+s.bucket+"/"+s.prefix, "/") }

// Create implements Store. If a reply is lost, the SDK's second try finds the first one's object and gives ErrExists.
func (s *S3) Create(ctx context.Context, key string, data []byte) error {
	_, err := inRegion(s, func(region func(*s3.Options)) (*s3.PutObjectOutput, error) {
		return s.client.PutObject(ctx, &s3.PutObjectInput{
			Bucket: &s.bucket, Key: new(s.prefix + key), Body: bytes.NewReader(data),
			ContentType: new(cmp.Or(mime.TypeByExtension(path.Ext(key)), "application/octet-stream")), IfNoneMatch: new("*"),
		}, region)
	})
	if awserr.Status(err) == http.StatusPreconditionFailed {
		return ErrExists
	}
	return s.explain("write to", "s3:PutObject", err)
}

// Read implements Store.
func (s *S3) Read(ctx context.Context, key string) ([]byte, error) {
	out, err := inRegion(s, func(region func(*s3.Options)) (*s3.GetObjectOutput, error) {
		return s.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &s.bucket, Key: new(s.prefix + key)}, region)
	})
	if awserr.Code(err) == "NoSuchKey" {
		return nil, ErrNotFound
	} else if err != nil {
		return nil, s.explain("read", "s3:GetObject", err)
	}
	defer out.Body.Close()
	data, err := readAll(out.Body, *cmp.Or(out.ContentLength, new(int64(-1))))
	if errors.Is(err, ErrTooLarge) {
		return nil, err
	}
	return data, s.explain("read", "s3:GetObject", err)
}

// List implements Store.
func (s *S3) List(ctx context.Context, folder, after, before string) (keys []string, err error) {
	in := &s3.ListObjectsV2Input{Bucket: &s.bucket, Prefix: new(s.prefix + folder)}
	if after != "" {
		in.StartAfter = new(s.prefix + after)
	}
	for {
		page, err := inRegion(s, func(region func(*s3.Options)) (*s3.ListObjectsV2Output, error) {
			return s.client.ListObjectsV2(ctx, in, region)
		})
		if err != nil {
			return nil, s.explain("list", "s3:ListBucket", err)
		}
		for _, object := range page.Contents {
			key := strings.TrimPrefix(aws.ToString(object.Key), s.prefix)
			if before != "" && key >= before {
				return keys, nil
			}
			// S3's console makes an empty object for a folder, and a copied folder can hold hidden files.
			if !strings.HasSuffix(key, "/") && !strings.Contains(key, "/.") {
				keys = append(keys, key)
			}
		}
		in.ContinuationToken = page.NextContinuationToken
		if !aws.ToBool(page.IsTruncated) {
			return keys, nil
		}
	}
}

// inRegion makes a call again if S3 answers that the bucket is in another region. Asking beforehand would need another permission.
func inRegion[T any](s *S3, call func(region func(*s3.Options)) (T, error)) (T, error) {
	tried := *s.region.Load()
	out, err := call(func(o *s3.Options) { o.Region = tried })
	if failure, ok := errors.AsType[*awshttp.ResponseError](err); ok && failure.Response != nil && failure.Response.Response != nil {
		if right := failure.Response.Header.Get("X-Amz-Bucket-Region"); right != "" && right != tried {
			s.region.Store(&right)
			return call(func(o *s3.Options) { o.Region = right })
		}
	}
	return out, err
}

// explain leaves out the object's name, so that one cause gives one message.
func (s *S3) explain(doing, action string, err error) error {
	if err == nil {
		return nil
	}
	cause := awserr.Explain(err)
	code, _ := awserr.Parts(err)
	switch denial, denied := awserr.DenialOf(err); {
	case code == "NoSuchBucket":
		cause = "there is no bucket " + s.bucket + ". Check the name, or have terraform/setup make one: see docs/costs.md"
	case denied && denial.Policy == "" && !strings.HasPrefix(denial.Action, "kms:"):
		cause = "AWS denied " + action + ". Allow it to this identity, as terraform/setup does for its own bucket: see docs/costs.md"
	case denied:
		denial.Resource = ""
		cause = denial.String()
	case errors.Is(err, context.DeadlineExceeded):
		cause = "S3 did not answer in time"
	case code == "" && awserr.Status(err) == 0 && !awserr.NeedsCredentials(err) && !errors.Is(err, context.Canceled):
		cause = "S3 cannot be reached: " + innermost(err).Error()
	}
	return &callError{fmt.Sprintf("cannot %s the ledger %s: %s", doing, s, cause), err}
}

func innermost(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

type callError struct {
	text string
	err  error
}

func (e *callError) Error() string { return e.text }
func (e *callError) Unwrap() error { return e.err }
