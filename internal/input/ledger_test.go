package input_test

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/internal/input"
)

func TestADateIsReadAsPeopleTypeIt(t *testing.T) {
	now := time.Date(2026, 3, 31, 9, 30, 0, 0, time.UTC) // a Tuesday
	for want, spellings := range map[string][]string{
		"2026-03-24 09:30 2026-03-24 09:30": {"7d", "7 days", "7 Days ago", "1w", "last 7 days", "-7d", "168h"},
		"2026-02-28 09:30 2026-02-28 09:30": {"1mo", "1 month ago"},
		"2025-03-31 09:30 2025-03-31 09:30": {"1y", "365d", "12 months"},
		"2026-02-01 00:00 2026-03-01 00:00": {"2026-02", "2026-2", "2026/02", "last month", "Last-Month", `"last  month"`, "Feb 2026", "february 2026"},
		"2026-03-30 00:00 2026-03-31 00:00": {"2026-03-30", "\ufeff2026-3-30\r\n", "2026/03/30", "2026.03.30", "20260330", "yesterday", "30 Mar 2026", "March 30, 2026"},
		"2026-03-23 00:00 2026-03-30 00:00": {"last week"},
		"2026-01-01 00:00 2027-01-01 00:00": {"2026", "this year"},
		"2026-03-30 18:00 2026-03-30 18:00": {"2026-03-30T18:00:00Z", "2026-03-30 18:00 UTC", "2026-03-30T20:00:00+02:00"},
	} {
		for _, text := range spellings {
			period, err := input.Date(text)
			if err != nil {
				t.Errorf("%q: %v", text, err)
				continue
			}
			if start, end := period(now); start.Format("2006-01-02 15:04 ")+end.Format("2006-01-02 15:04") != want {
				t.Errorf("%q is %s to %s, want %s", text, start, end, want)
			}
		}
	}
	for text, want := range map[string]string{
		"03/11/2026": "year first", "3.11.26": "year first", "30": "30d", "3m": "3mo", "2026-13": "2026-11", "2026-02-30": "2026-11-03", "999999999y": "7d", "soon": "7d",
	} {
		if _, err := input.Date(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want advice with %q", text, err, want)
		}
	}
}

func TestALedgersAddressIsABucketOrAFolderAndNeverAMistypedBucket(t *testing.T) {
	t.Setenv("HOME", "/home/ml")
	for text, want := range map[string]input.LedgerAddress{
		"s3://costs":                {Bucket: "costs"},
		"S3://costs//ml/gpu/\r\n":   {Bucket: "costs", Path: "ml/gpu"},
		`"s3://costs/ml"`:           {Bucket: "costs", Path: "ml"},
		"arn:aws:s3:::costs/ml":     {Bucket: "costs", Path: "ml"},
		"./ledger/":                 {Path: "ledger"},
		"file:///var/lib/runnerctl": {Path: filepath.FromSlash("/var/lib/runnerctl")},
		"~/costs":                   {Path: filepath.FromSlash("/home/ml/costs")},
	} {
		if got, err := input.Ledger(text); got != want {
			t.Errorf("%q gives %+v, %v", text, got, err)
		}
	}
	for _, text := range []string{"s3:/costs", "s3//costs", "s3://", "s3://My_Bucket/x", "gs://costs", "https://costs.s3.amazonaws.com", `""`} {
		if got, err := input.Ledger(text); err == nil || !strings.Contains(err.Error(), "s3://BUCKET/PREFIX") {
			t.Errorf("%q gives %+v, %v", text, got, err)
		}
	}
}

func TestABudgetIsReadAsPeopleTypeItUnlessItIsAmbiguous(t *testing.T) {
	for _, text := range []string{"1500", "$1,500", "1,500.00 USD", "1.5k", "$1500/month"} {
		if got, err := input.Budget(text); got != 1500 {
			t.Errorf("%q gives %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"1.500", "1,5", "-5", "€500", "5/day", "1e400", "NaN", "999999999999"} {
		if got, err := input.Budget(text); err == nil {
			t.Errorf("%q gives %v", text, got)
		}
	}
}

func TestABadWebhookIsRefusedWithoutBeingRepeated(t *testing.T) {
	for _, text := range []string{"hooks.example/T0/hush", "https://hooks.example/%zzhush", "ftp://hooks.example/hush", "https:///hush"} {
		if _, err := input.Webhook(text); err == nil || strings.Contains(err.Error(), "hush") {
			t.Errorf("%q gives %v", text, err)
		}
	}
	if got, err := input.Webhook(" https://hooks.example/T0/hush\n"); got != "https://hooks.example/T0/hush" {
		t.Errorf("got %q, %v", got, err)
	}
}
