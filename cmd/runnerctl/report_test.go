package main

import (
	"encoding/csv"
	"fmt"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/internal/ledger"
	"github.com/runnerctl/runnerctl/internal/ledger/store"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/s3"
)

const bucketAddress = "s3://" + s3.Name + "/ml"

// newBucket follows newWorld, and leads S3's calls to a simulated bucket.
func newBucket(t *testing.T) *s3.Bucket {
	bucket := s3.New(s3.Options{})
	server := httptest.NewServer(bucket)
	t.Cleanup(server.Close)
	t.Setenv("AWS_ENDPOINT_URL_S3", server.URL)
	return bucket
}

// folderWith has, for each workflow, a machine that ran for two hours across the end of November 2025.
func folderWith(t *testing.T, hourly map[string]*float64) string {
	newWorld(t, sandbox.Options{})
	folder, launched, n := t.TempDir(), time.Date(2025, 11, 30, 23, 30, 0, 0, time.UTC), 0
	for workflow, price := range hourly {
		n++
		e := ledger.Entry{ID: fmt.Sprint("i-", n), Workflow: workflow, Prices: ledger.Prices{Hourly: price}, Launched: launched, End: &ledger.End{At: launched.Add(2 * time.Hour)}}
		if err := ledger.New(store.Folder{Path: folder}).Record(t.Context(), e.End.At, ledger.Closed, e); err != nil {
			t.Fatal(err)
		}
	}
	setEnv(t, "RUNNERCTL_LEDGER="+folder)
	return folder
}

func TestAReportsRangeIncludesTheDayOrMonthThatEndsIt(t *testing.T) {
	folderWith(t, map[string]*float64{"train": new(4.0)})
	for flags, want := range map[string]float64{
		"--since 2025-11 --until 2025-11": 2, "--until 2025-11-30": 2, "--since 2025-12-01": 6, "--since 2025": 8, "--since 2025-12-02": 0, "--since 2199": 0,
	} {
		out := invoke(t, exitDone, append([]string{"report", "--json"}, strings.Fields(flags)...)...)
		if got := decoded[reportJSON](t, out.stdout); *got.Total.Cost != want || got.Rows == nil {
			t.Errorf("%s gives %s", flags, out.stdout)
		}
	}
	mustContain(t, invoke(t, exitDone, "report", "--since", "2025-12-02").stdout, "the ledger has no machine")
	mustContain(t, invoke(t, exitBadInput, "report", "--since", "2025-12", "--until", "2025-10").stderr, "swap them")
	mustContain(t, invoke(t, exitBadInput, "report", "--since", "11/03/2025").stderr, "--since", "year first")
}

func TestAReportNeverShowsAnUnknownPriceAsZero(t *testing.T) {
	folderWith(t, map[string]*float64{"train": new(4.0), "reserved": nil})
	got := decoded[reportJSON](t, invoke(t, exitDone, "report", "--since", "2025", "--json").stdout)
	if got.Total.Cost != nil || got.Total.KnownCost != 8 || got.Total.UnpricedMachines != 1 || *got.Rows[0].Cost != 8 || got.Rows[1].Cost != nil {
		t.Errorf("got %+v", got)
	}
	mustContain(t, invoke(t, exitDone, "report", "--since", "2025").stdout, "at least $8.00", "The price of 1 machine is unknown")
	mustContain(t, invoke(t, exitDone, "report", "--since", "2025", "--csv").stdout, "\nreserved,1,2,,,")
}

func TestAWorkflowsNameStaysTextInEveryFormOfTheReport(t *testing.T) {
	const name = "=HYPERLINK(\"x\",\"y\") | <b>a</b>\n::error::b"
	folder := folderWith(t, map[string]*float64{name: new(4.0)})
	files, html := inActions(t), filepath.Join(folder, "costs.html")
	out := invoke(t, exitDone, "report", "--since", "2025", "--csv", "--html", html)
	if records, err := csv.NewReader(strings.NewReader(out.stdout)).ReadAll(); err != nil || len(records) != 2 || !strings.HasPrefix(records[1][0], `'=HYPERLINK("x","y")`) {
		t.Errorf("%v in %s", err, out.stdout)
	}
	mustLack(t, out.stdout+invoke(t, exitDone, "report", "--since", "2025").stdout, "\n::error")
	mustContain(t, contentsOf(t, files.summary), `\| \<b\>a\</b\> ::error::b |`)
	mustContain(t, contentsOf(t, html), "&lt;b&gt;a&lt;/b&gt;")
	if got := decoded[reportJSON](t, invoke(t, exitDone, "report", "--since", "2025", "--json").stdout); got.Rows[0].Key != name {
		t.Errorf("the key is %q", got.Rows[0].Key)
	}
}

func TestAReportNamesWhatIsMissingOrDamaged(t *testing.T) {
	w, bucket := newWorld(t, sandbox.Options{}), newBucket(t)
	mustContain(t, invoke(t, exitBadInput, "report").stderr, "needs --ledger")
	mustContain(t, invoke(t, exitFailed, "report", "--ledger", filepath.Join(t.TempDir(), "typo")).stderr, "typo: there is no such folder")
	mustContain(t, invoke(t, exitFailed, "report", "--ledger", "s3://typo").stderr, "there is no bucket typo")
	bucket.Set("ml/log/2025-11-03/i-1.closed.json", []byte("{"))
	mustContain(t, invoke(t, exitDone, "report", "--ledger", bucketAddress).stderr, "log/2025-11-03/i-1.closed.json is skipped", "1 object")
	bucket.Inject(s3.Get, s3.Fault{Status: 403})
	mustContain(t, invoke(t, exitFailed, "report", "--ledger", bucketAddress).stderr, "AWS denied s3:GetObject")
	if calls := w.Calls().Count(sandbox.Match{}); calls > 0 || bucket.Calls(s3.Put) > 0 {
		t.Errorf("a report made %d calls beyond the ledger, and %d writes", calls, bucket.Calls(s3.Put))
	}
}
