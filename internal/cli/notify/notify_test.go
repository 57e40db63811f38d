package notify_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/budget"
	"github.com/runnerctl/runnerctl/internal/cli/notify"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/ledger"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/internal/retry"
	"github.com/runnerctl/runnerctl/internal/sandbox/s3"
	"github.com/runnerctl/runnerctl/reconcile"
	"github.com/runnerctl/runnerctl/runner"
)

const run = "https://github.com/acme/ml/actions/runs/7/attempts/1"

// webhook answers in-process. Its answers are used up in order: 0 hangs, and -1 drops the connection.
type webhook struct {
	answers         []int
	texts, warnings []string
}

func (w *webhook) RoundTrip(r *http.Request) (*http.Response, error) {
	status := http.StatusOK
	if len(w.answers) > 0 {
		status, w.answers = w.answers[0], w.answers[1:]
	}
	var message struct{ Text string }
	if err := json.NewDecoder(r.Body).Decode(&message); err != nil || status == -1 {
		return nil, fmt.Errorf("cannot post to %s", r.URL)
	} else if status == 0 {
		<-r.Context().Done()
		return nil, r.Context().Err()
	} else if status == http.StatusOK {
		w.texts = append(w.texts, message.Text)
	}
	answer := httptest.NewRecorder()
	answer.Header().Set("Location", "/elsewhere")
	answer.WriteHeader(status)
	return answer.Result(), nil
}

func (w *webhook) notifier(t *testing.T, bucket *s3.Bucket) *notify.Notifier {
	opts := notify.Options{URL: "http://127.0.0.1/hush", Subject: "acme/ml", Client: &http.Client{Transport: w}, Warn: func(s string) { w.warnings = append(w.warnings, s) }}
	if bucket != nil {
		var err error
		if opts.Ledger, err = ledger.Open(t.Context(), input.LedgerAddress{Bucket: s3.Name}, ledger.Options{AWS: bucket.Config()}); err != nil {
			t.Fatal(err)
		}
	}
	return notify.New(opts)
}

func leaks(n int, detail string) (r reconcile.Report) {
	for i := range n {
		r.Machines = append(r.Machines, reconcile.Verdict{
			Machine: cloud.Machine{ID: fmt.Sprint("i-", i), Type: "g5.xlarge", Record: cloud.Record{Run: runner.ParseRunURL(run)}},
			Action:  reconcile.End, Reason: reconcile.Finished, Detail: detail, Cost: cloud.Cost{SoFar: new(2.0), Wasted: new(0.5)},
		})
	}
	return r
}

func TestEachEventIsAnnouncedOnceByOneProcessOrByManyThatShareALedger(t *testing.T) {
	failing := reconcile.Report{Remarks: report.Remarks{Problems: []error{errors.New("cannot list instances")}}}
	rerun := reconcile.Report{Runs: []retry.Verdict{{Kind: retry.Failed, Job: "train", Lost: true}}}
	dry := leaks(9, "")
	dry.DryRun = true
	for _, bucket := range []*s3.Bucket{nil, s3.New(s3.Options{})} {
		var w webhook
		n := w.notifier(t, bucket)
		for i, step := range []struct {
			report reconcile.Report
			spent  float64
			want   string
		}{
			{dry, 0, ""},
			{leaks(5, "x"), 0, "Ended 5 leaked machines (cost: $10.00; wasted: $2.50).\n• i-0 (g5.xlarge, $2.00) finished: x. " + run},
			{leaks(5, "x"), 79, ""},
			{failing, 0, "cannot list instances"},
			{failing, 0, ""},
			{rerun, 0, `Job "train" has lost its machine`},
			{rerun, 80, "80% of the budget is spent: November has cost $80.00 of a budget of $100.00"},
			{failing, 99, "cannot list instances"},
			{reconcile.Report{}, 100, "The budget is reached"},
			{reconcile.Report{}, 150, ""},
		} {
			if w.texts = nil; bucket != nil {
				n = w.notifier(t, bucket)
			}
			n.Pass(step.report, budget.Month{Period: cloud.Period{Since: time.Date(2026, 11, 1, 0, 0, 0, 0, time.UTC)}, Spent: step.spent, Budget: 100})
			n.Wait(t.Context(), time.Minute)
			if got := strings.Join(w.texts, ""); len(w.texts) > 1 || !strings.Contains(got, step.want) || step.want == "" && got != "" || strings.Count(got, "\n") > 4 {
				t.Errorf("ledger %t, pass %d: got %q, want %q", bucket != nil, i, w.texts, step.want)
			}
		}
	}
}

func TestAJobsNameMentionsNobodyAndMakesNoLink(t *testing.T) {
	var w webhook
	n := w.notifier(t, nil)
	n.Pass(leaks(1, "job <!channel> <@U1> @everyone [x](https://evil.example)\nfailed"), budget.Month{})
	n.Wait(t.Context(), time.Minute)
	if got := w.texts[0]; strings.ContainsAny(got, "<>") || strings.Contains(got, "@e") || strings.Contains(got, "](") || !strings.Contains(got, "&lt;!channel&gt;") {
		t.Errorf("got %q", got)
	}
}

func TestAWebhookThatFailsDelaysNoPassAndItsURLIsInNoWarning(t *testing.T) {
	for _, c := range []struct {
		answers []int
		arrives bool
	}{{[]int{0}, false}, {[]int{-1}, false}, {[]int{404}, false}, {[]int{302}, false}, {[]int{500}, false}, {[]int{429, 503}, true}} {
		synctest.Test(t, func(t *testing.T) {
			w, hanging := webhook{answers: c.answers}, s3.New(s3.Options{})
			hanging.Inject(s3.Any, s3.Fault{Hang: true})
			n, began := w.notifier(t, hanging), time.Now()
			if n.Pass(leaks(1, ""), budget.Month{}); time.Since(began) > 0 {
				t.Errorf("%v: the pass waited %s", c.answers, time.Since(began))
			}
			n.Wait(t.Context(), time.Hour)
			if len(w.texts)+len(w.warnings) != 1 || (len(w.texts) == 1) != c.arrives || strings.Contains(fmt.Sprint(w.warnings), "hush") {
				t.Errorf("%v: posted %q, and warned %q", c.answers, w.texts, w.warnings)
			}
		})
	}
}
