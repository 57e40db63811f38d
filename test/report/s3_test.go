//go:build lab

package report

import (
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/ledger"
	"github.com/runnerctl/runnerctl/test/lab"
)

// The other tests use our own stand-in for S3, so this one holds the ledger against somebody else's.
func TestTheLedgerWorksInMotosS3(t *testing.T) {
	account := lab.NewAWS(t)
	cfg := account.Config(lab.Region)
	report := func() (string, error) {
		cmd := exec.Command(lab.Binary(t), "report", "--ledger", "s3://costs/team ml", "--since", "7d", "--csv")
		cmd.Env = append(account.Env(), "AWS_ENDPOINT_URL_S3="+*cfg.BaseEndpoint)
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	if out, err := report(); err == nil || !strings.Contains(out, "there is no bucket costs") {
		t.Errorf("without the bucket: %v, %s", err, out)
	}

	_, err := s3.NewFromConfig(cfg).CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: new("costs")})
	must(t, err)
	book, err := ledger.Open(t.Context(), input.LedgerAddress{Bucket: "costs", Path: "team ml"}, ledger.Options{AWS: &cfg})
	must(t, err)
	for id, age := range map[string]time.Duration{"i-old": 72 * time.Hour, "i-new": time.Hour} {
		launched := time.Now().Add(-age)
		e := ledger.Entry{ID: id, Workflow: "train", Prices: ledger.Prices{Hourly: new(3.0)}, Launched: launched, End: &ledger.End{At: launched.Add(30 * time.Minute)}}
		for range 2 {
			must(t, book.Record(t.Context(), e.End.At, ledger.Closed, e))
		}
	}
	index, err := book.Index(t.Context())
	must(t, err)
	must(t, index.RollUp(t.Context(), time.Now()))
	if out, err := report(); err != nil || !strings.Contains(out, "\ntrain,2,1,3,") {
		t.Errorf("%v: %s", err, out)
	}
	for _, want := range []bool{true, false} {
		if first, err := book.Claim(t.Context(), "an event", time.Now()); first != want || err != nil {
			t.Errorf("a claim gives %t, %v, want %t", first, err, want)
		}
	}
}
