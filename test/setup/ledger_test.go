//go:build lab

package setup

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	s3sandbox "github.com/runnerctl/runnerctl/internal/sandbox/s3"
	"github.com/runnerctl/runnerctl/test/lab"
)

const (
	ledgerAddress = "s3://" + s3sandbox.Name + "/ledger"
	ledgerBucket  = "arn:aws:s3:::" + s3sandbox.Name
	ledgerObject  = ledgerBucket + "/ledger/entry.json"
)

func addObject(object string) request {
	return request{"s3:PutObject", object, conditionKeys{"s3:if-none-match": {"*"}}}
}

// s3Request takes a call's method and path, which starts with the bucket.
func s3Request(call lab.Call) request {
	method, path, _ := strings.Cut(call.Action, " /")
	resource := "arn:aws:s3:::" + strings.TrimSuffix(path, "/")
	switch {
	case method == http.MethodGet && !strings.Contains(resource, "/"):
		return request{"s3:ListBucket", resource, nil}
	case method == http.MethodGet:
		return request{"s3:GetObject", resource, nil}
	case method == http.MethodPut:
		return request{"s3:PutObject", resource, conditionKeys{"s3:if-none-match": call.Header.Values("If-None-Match")}}
	}
	return request{"s3:" + method, resource, nil}
}

// requestsOfLedger is what a machine's whole life asks of S3, with a budget.
func requestsOfLedger(t *testing.T) []request {
	r := newRecorder(t)
	r.env = append(r.env, "RUNNERCTL_LEDGER="+ledgerAddress)
	r.runnerctl("start", "--budget", "500")
	id := r.Live()[0].ID
	r.runnerctl("reconcile")
	r.runnerctl("stop", id)
	r.runnerctl("doctor", "--budget", "500")
	r.Advance(2 * time.Hour) // EC2 forgets the machine
	r.runnerctl("reconcile")
	r.runnerctl("why", id)
	r.runnerctl("report")
	return slices.DeleteFunc(r.recorded(), func(asked request) bool { return !strings.HasPrefix(asked.action, "s3:") })
}

func wantLedger(t *testing.T, m module) {
	if got := m.output("ledger"); got != ledgerAddress {
		t.Errorf("the ledger is at %q", got)
	}
	wantText(t, m.output("github_commands"), "\ngh variable set RUNNERCTL_LEDGER --repo acme/ml --body "+ledgerAddress+"\n")

	ctx, bucket := t.Context(), new(s3sandbox.Name)
	client := s3.NewFromConfig(m.Config(lab.Region), func(o *s3.Options) { o.UsePathStyle = true })
	access, err := client.GetPublicAccessBlock(ctx, &s3.GetPublicAccessBlockInput{Bucket: bucket})
	check(t, err)
	if c := access.PublicAccessBlockConfiguration; !*c.BlockPublicAcls || !*c.BlockPublicPolicy || !*c.IgnorePublicAcls || !*c.RestrictPublicBuckets {
		t.Error("the bucket can be made public")
	}
	encryption, err := client.GetBucketEncryption(ctx, &s3.GetBucketEncryptionInput{Bucket: bucket})
	check(t, err)
	if got := encryption.ServerSideEncryptionConfiguration.Rules[0].ApplyServerSideEncryptionByDefault.SSEAlgorithm; got != types.ServerSideEncryptionAes256 {
		t.Errorf("the bucket is encrypted with %q", got)
	}
	policy, err := client.GetBucketPolicy(ctx, &s3.GetBucketPolicyInput{Bucket: bucket})
	check(t, err)
	closed := parseDenials(t, "bucket", *policy.Policy)
	for role, isMachine := range map[string]bool{instanceRole: true, m.output("machine_role_arn"): true, m.output("role_arn"): false, m.output("cleanup_role_arn"): false} {
		for action, resource := range map[string]string{
			"s3:PutObject": ledgerObject, "s3:DeleteObject": ledgerObject, "s3:DeleteBucketPolicy": ledgerBucket, "s3:PutLifecycleConfiguration": ledgerBucket,
		} {
			if got := closed.deny(role, action, resource); got != isMachine {
				t.Errorf("the bucket denies %s to %s: %t, want %t", action, role, got, isMachine)
			}
		}
	}
	lifecycle, err := client.GetBucketLifecycleConfiguration(ctx, &s3.GetBucketLifecycleConfigurationInput{Bucket: bucket})
	check(t, err)
	if rule := lifecycle.Rules[0]; rule.Status != types.ExpirationStatusEnabled || aws.ToString(rule.Filter.Prefix) != "ledger/" || aws.ToInt32(rule.Expiration.Days) != 400 {
		t.Errorf("the rule is %s for %q after %d days", rule.Status, aws.ToString(rule.Filter.Prefix), aws.ToInt32(rule.Expiration.Days))
	}
}
