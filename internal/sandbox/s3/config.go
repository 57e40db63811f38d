package s3

import (
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
)

// Config returns settings with which the SDK reaches the bucket in-process, whatever the environment says.
func (b *Bucket) Config() *aws.Config {
	return &aws.Config{
		Region:       "us-east-1",
		BaseEndpoint: new("http://127.0.0.1"),
		Credentials:  credentials.NewStaticCredentialsProvider("sandbox", "sandbox", ""),
		HTTPClient:   &http.Client{Transport: b, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
	}
}
