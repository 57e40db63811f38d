// Package connect points the real clients at a sandbox, whatever the
// environment says. It is apart from the sandbox so that the sandbox shares no
// code with what it checks.
package connect

import (
	"context"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/runner"
)

// Repo and Org are the scopes that a world has by default.
var (
	Repo = runner.NewScope("github.com", "acme", "ml")
	Org  = runner.NewScope("github.com", "acme", "")
)

// Region is a world's default region.
const Region = "us-east-1"

// Clients reach one world.
type Clients struct {
	GitHub *runner.Client
	Cloud  *ec2.Client
}

// Loopback returns clients that talk HTTP to a world that is listening.
func Loopback(w *sandbox.World) (Clients, error) {
	return Through(w, &http.Transport{MaxIdleConnsPerHost: 32})
}

// Through returns clients that use the transport, such as the world's in-process one.
func Through(w *sandbox.World, transport http.RoundTripper) (Clients, error) {
	github, err := runner.New(runner.Options{APIURL: w.GitHubURL(), Token: sandbox.Token, Transport: transport})
	if err != nil {
		return Clients{}, err
	}
	client, err := ec2.New(context.Background(), ec2.Options{AWS: &aws.Config{
		Region:       Region,
		BaseEndpoint: aws.String(w.AWSURL()),
		Credentials:  credentials.NewStaticCredentialsProvider(sandbox.AccessKeyID, sandbox.SecretKey, ""),
		HTTPClient:   &http.Client{Transport: transport},
	}})
	return Clients{github, client}, err
}
