package main

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/internal/ledger"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/s3"
)

// ledgerWorld is a launchWorld with a ledger in a bucket. Its clock begins early in a past month, so that `report` sees all of it.
func ledgerWorld(t *testing.T) (*sandbox.World, *s3.Bucket) {
	w := newWorld(t, sandbox.Options{Boot: sandbox.BootAfter(0), Start: time.Date(2025, 11, 3, 9, 0, 0, 0, time.UTC)})
	setEnv(t, "RUNNERCTL_ENGINE=ec2", "RUNNERCTL_LEDGER="+bucketAddress)
	return w, newBucket(t)
}

// startJob runs start in a new run of workflow "Nightly", and gives its machine job "train".
func startJob(t *testing.T, w *sandbox.World, flags ...string) (*sandbox.Run, *sandbox.Instance, *sandbox.Job) {
	t.Helper()
	run := w.AddRun(sandbox.RunSpec{})
	setEnv(t, append(run.Env(), "GITHUB_WORKFLOW=Nightly", "GITHUB_ACTOR=mona")...)
	m := w.Instance(decoded[startDocument](t, invoke(t, exitDone, append([]string{"start", "--json"}, flags...)...).stdout).Machines[0].ID)
	return run, m, run.AddJob(sandbox.JobSpec{Name: "train", On: m.Runner()})
}

func novembersReport(t *testing.T, flags ...string) reportJSON {
	t.Helper()
	return decoded[reportJSON](t, invoke(t, exitDone, append([]string{"report", "--json", "--since", "2025-11", "--until", "2025-11"}, flags...)...).stdout)
}

// mustCost allows for the real seconds that a test takes on a loaded machine.
func mustCost(t *testing.T, got *float64, ran time.Duration) {
	t.Helper()
	hourly := sandbox.Price("g4dn.xlarge")
	if want := hourly * ran.Hours(); got == nil || math.Abs(*got-want) > hourly/30 {
		t.Errorf("the cost is %s, want %.2f", report.Dollars(got), want)
	}
}

func TestAMachineThatEndedItselfIsReportedAndExplainedAfterEC2HasForgottenIt(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	w, bucket := ledgerWorld(t)
	run, m, job := startJob(t, w)
	w.Advance(2 * time.Hour)
	job.Finish(sandbox.Failure, sandbox.ExitCode(137), "The job ran out of memory, and the kernel killed a process.")
	m.PowerOff("runnerctl: last HF_TOKEN=hf_0123456789abcdefghij\nrunnerctl: ended reason=runner-exit\n")
	run.Complete(sandbox.Failure)
	w.Advance(30 * time.Minute) // it has lost its tags
	invoke(t, exitDone, "reconcile")
	w.Advance(72 * time.Hour)
	invoke(t, exitDone, "reconcile")

	got := novembersReport(t)
	if mustCost(t, got.Total.Cost, 2*time.Hour); got.Total.Machines != 1 || got.Rows[0].Key != "Nightly" || novembersReport(t, "--by", "actor").Rows[0].Key != "mona" {
		t.Errorf("got %+v", got)
	}
	for _, query := range []string{m.ID, m.Runner().Name, m.Tag("runnerctl:label"), run.URL()} {
		out := invoke(t, exitDone, "why", query).stdout
		mustContain(t, out, m.ID, "it powered itself off", "ran out of memory", "From the ledger", "Cost: $1.0", `job "train" started`, "HF_TOKEN=***")
		mustLack(t, out, "no longer lists")
	}
	mustContain(t, invoke(t, exitFailed, "why", "i-00000000000000000").stderr, "or in the ledger")
	for key, data := range bucket.Objects() {
		mustLack(t, key+string(data), "hf_0123", sandbox.Token, sandbox.SecretKey)
	}
}

func TestStopRecordsAnEndThatNoPassSees(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	w, _ := ledgerWorld(t)
	_, m, job := startJob(t, w, "--jobs", "many")
	w.Advance(time.Hour)
	job.Finish(sandbox.Success)
	invoke(t, exitDone, "stop")
	w.Advance(5 * time.Hour)
	got := novembersReport(t)
	if mustCost(t, got.Total.Cost, time.Hour); got.Total.EstimatedMachines != 0 {
		t.Errorf("got %+v", got.Total)
	}
	mustContain(t, invoke(t, exitDone, "why", m.ID).stdout, "runnerctl terminated it (finished)")
}

func TestAFailedStartsMachineIsCountedToo(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	w := newWorld(t, sandbox.Options{Boot: func(*sandbox.Instance) sandbox.Boot {
		return sandbox.Boot{PowerOff: true, Console: "runnerctl: ended reason=boot-failed detail=no libicu\n"}
	}})
	w.BeforeNext(sandbox.Match{Op: "GetConsoleOutput"}, func(sandbox.Call) { w.Advance(sandbox.ConsoleLag) })
	folder := filepath.Join(t.TempDir(), "new", "ledger")
	invoke(t, exitFailed, "start", "--engine", "ec2", "--ledger", folder)
	if got := decoded[reportJSON](t, invoke(t, exitDone, "report", "--json", "--ledger", folder).stdout).Total; got.Machines != 1 || got.OpenMachines != 0 {
		t.Errorf("got %+v", got)
	}
}

func TestABrokenLedgerStopsNoLaunchAndNoEndAndTheNextPassMakesItGood(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	w, bucket := ledgerWorld(t)
	bucket.Inject(s3.Put, s3.Fault{Status: http.StatusForbidden})
	mustContain(t, invoke(t, exitDone, "start").stderr, "warning: cannot write to the ledger", "s3:PutObject")
	started := w.Live()[0]
	orphan, _ := orphanAndWorker(w)
	mustContain(t, invoke(t, exitDone, "stop", started.ID).stderr, "warning: cannot write to the ledger")
	mustContain(t, invoke(t, exitFailed, "reconcile").stderr, "s3:PutObject")
	if !started.Ended() || !orphan.Ended() {
		t.Fatal("a machine was left running")
	}
	bucket.Mend()
	if invoke(t, exitDone, "reconcile", "--dry-run"); len(bucket.Objects()) > 0 {
		t.Error("a dry run wrote to the ledger")
	}
	invoke(t, exitDone, "reconcile")
	if got := novembersReport(t).Total; got.Machines != 3 || got.OpenMachines != 1 {
		t.Errorf("got %+v", got)
	}
}

func TestAStopJobsRecordKeepsARetryThatNoPassCameInTimeFor(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	w, _ := ledgerWorld(t)
	run, m, _ := startJob(t, w, "--retries", "1", "--market", "spot")
	w.Advance(time.Hour)
	m.Reclaim()
	w.Advance(time.Minute)
	invoke(t, exitDone, "stop")
	run.Complete(sandbox.Cancelled)
	w.Advance(5 * time.Hour)
	mustContain(t, invoke(t, exitDone, "reconcile").stdout, "retried", "reclaimed")
	if run.Attempt() != 2 {
		t.Errorf("the run is at attempt %d", run.Attempt())
	}
}

func TestStartLaunchesNothingOverBudgetOrWhileTheLedgerCannotBeRead(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	w, bucket := launchWorld(t), newBucket(t)
	mustContain(t, invoke(t, exitBadInput, "start", "--budget", "100").stderr, "--budget needs --ledger")
	setEnv(t, "RUNNERCTL_LEDGER="+bucketAddress)
	spendThisMonth(t, 90)
	mustContain(t, invoke(t, exitFailed, "start", "--budget", "$90").stderr, "the budget is reached", "$90.00")
	if got := decoded[startDocument](t, invoke(t, exitFailed, "start", "--budget", "50", "--json").stdout); len(got.Errors) != 1 {
		t.Errorf("got %+v", got)
	}
	bucket.Inject(s3.List, s3.Fault{Status: http.StatusForbidden})
	mustContain(t, invoke(t, exitFailed, "start", "--budget", "1k").stderr, "cannot be checked", "s3:ListBucket")
	bucket.Mend()
	bucket.Inject(s3.Put, s3.Fault{Status: http.StatusForbidden})
	mustContain(t, invoke(t, exitFailed, "start", "--budget", "1k").stderr, "cannot be checked", "s3:PutObject")
	if writes := w.Calls().Writes(); len(writes) > 0 {
		t.Fatalf("a refused start wrote %v", writes)
	}
	bucket.Mend()
	mustContain(t, invoke(t, exitDone, "start", "--budget", "100").stderr, "warning: ", "$90.00 of a budget of $100.00, and running machines can add")
	mustLack(t, invoke(t, exitDone, "start", "--budget", "1k").stderr, "budget")
	if invoke(t, exitDone, "reconcile", "--budget", "1"); len(w.Live()) != 2 {
		t.Error("a budget ended a machine")
	}
}

func TestStartsKeepToTheBudgetByWhatTheirMachinesCanCost(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	w, _ := ledgerWorld(t)
	w.SetPrice("us-east-1", "g4dn.xlarge", 1.2)
	w.SetPrice("us-east-1", "g5.xlarge", 0.5)
	hour := []string{"start", "--budget", "3", "--max-lifetime", "1h"}
	mustContain(t, invoke(t, exitFailed, append(hour, "--count", "3")...).stderr, "these 3 could add $3.6")
	if writes := w.Calls().Writes(); len(writes) > 0 {
		t.Fatalf("a refused start wrote %v", writes)
	}
	for _, status := range []int{exitDone, exitDone, exitFailed} {
		invoke(t, status, hour...)
	}
	mustContain(t, invoke(t, exitFailed, hour...).stderr, "running machines can add $2.4", "A max-lifetime of 2")
	mustContain(t, invoke(t, exitDone, append(hour, "--instance-type", "g4dn.xlarge,g5.xlarge")...).stderr, "launching g5.xlarge")

	pools := "pools:\n  gpu:\n    max-lifetime: 1h\n    budget: $2\n"
	fromPool := []string{"start", "--budget", "1k", "--config", pools, "--pool", "gpu"}
	invoke(t, exitDone, fromPool...)
	mustContain(t, invoke(t, exitFailed, fromPool...).stderr, "pool gpu's budget of $2.00")
	if setEnv(t, "RUNNERCTL_LEDGER="); len(w.Live()) != 4 {
		t.Errorf("%d machines run", len(w.Live()))
	}
	mustContain(t, invoke(t, exitBadInput, "start", "--config", pools, "--pool", "gpu").stderr, ":4: pool gpu: budget needs --ledger")
}

// spendThisMonth records a machine that cost so much in the month's first minute.
func spendThisMonth(t *testing.T, usd float64) {
	t.Helper()
	var s ledgerSettings
	s.ledgerAt.Bucket, s.ledgerAt.Path = s3.Name, "ml"
	book, err := s.openLedger(t.Context(), ledger.Options{})
	if err != nil {
		t.Fatal(err)
	}
	now := time.Now().UTC()
	launched := time.Date(now.Year(), now.Month(), 1, 0, 0, 0, 0, time.UTC)
	e := ledger.Entry{ID: fmt.Sprint("i-", usd), Prices: ledger.Prices{Hourly: new(usd * 60.001)}, Launched: launched, End: &ledger.End{At: launched}}
	if err := book.Record(t.Context(), now, ledger.Closed, e); err != nil {
		t.Fatal(err)
	}
}

// webhook is a chat service's, on loopback.
type webhook struct {
	url      string
	mu       sync.Mutex
	messages []string
}

func newWebhook(t *testing.T, status int) *webhook {
	hook := new(webhook)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var message struct{ Text string }
		if err := json.NewDecoder(r.Body).Decode(&message); err != nil {
			t.Error(err)
		}
		hook.mu.Lock()
		defer hook.mu.Unlock()
		hook.messages = append(hook.messages, message.Text)
		w.WriteHeader(status)
	}))
	t.Cleanup(server.Close)
	hook.url = server.URL + "/services/T0/s3cr3t"
	return hook
}

func (h *webhook) has(text string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return strings.Contains(strings.Join(h.messages, "\n"), text)
}

// take returns the messages since the last call, and checks how many there are.
func (h *webhook) take(t *testing.T, want int) string {
	t.Helper()
	h.mu.Lock()
	defer h.mu.Unlock()
	taken := h.messages
	if h.messages = nil; len(taken) != want {
		t.Fatalf("got %q, want %d messages", taken, want)
	}
	return strings.Join(taken, "\n")
}

func TestReconcileAnnouncesEachEventOnce(t *testing.T) {
	w, _, hook := newWorld(t, sandbox.Options{}), newBucket(t), newWebhook(t, http.StatusOK)
	setEnv(t, "RUNNERCTL_LEDGER="+bucketAddress, "RUNNERCTL_NOTIFY="+hook.url, "RUNNERCTL_BUDGET=100")
	twoPasses := func(code int) string {
		t.Helper()
		invoke(t, code, "reconcile")
		invoke(t, code, "reconcile")
		return hook.take(t, 1)
	}
	orphan, worker := orphanAndWorker(w)
	invoke(t, exitDone, "reconcile", "--dry-run")
	mustContain(t, twoPasses(exitDone), "Ended 1 leaked machine", orphan.ID, "$1.05")

	spendThisMonth(t, 80)
	mustContain(t, twoPasses(exitDone), "80% of the budget")
	spendThisMonth(t, 20)
	mustContain(t, twoPasses(exitDone), "The budget is reached")

	worker.Reclaim()
	w.Advance(10 * time.Minute)
	mustContain(t, twoPasses(exitDone), `Job "train" has lost its machine`, "spot reclaim", worker.Tag("runnerctl:run"))

	w.Hide("acme/ml")
	mustContain(t, twoPasses(exitFailed), "Passes have begun to fail")
}

func TestAWebhookThatFailsIsAWarningWithoutItsURL(t *testing.T) {
	w, hook := newWorld(t, sandbox.Options{}), newWebhook(t, http.StatusNotFound)
	orphanAndWorker(w)
	out := invoke(t, exitDone, "reconcile", "--notify", hook.url, "--json")
	mustContain(t, out.stderr, "the webhook answered 404")
	mustLack(t, out.stdout+out.stderr+invoke(t, exitBadInput, "reconcile", "--notify", "hooks/s3cr3t").stderr, "s3cr3t")
}

func TestWatchEndsLeaksWhileTheLedgerHangs(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	w, bucket := newWorld(t, sandbox.Options{}), newBucket(t)
	bucket.Inject(s3.List, s3.Fault{Hang: true})
	watching := startWatching(t, "--ledger", bucketAddress)
	watching.await("pass")
	orphan := w.AddMachine(sandbox.MachineSpec{Runner: sandbox.RunnerGone, Age: 2 * time.Hour})
	if got := watching.await("machine"); got.ID != orphan.ID || !orphan.Ended() {
		t.Errorf("got %+v", got)
	}
	watching.stop()
}

func TestWatchRecordsAndAnnounces(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	w, bucket, hook := newWorld(t, sandbox.Options{}), newBucket(t), newWebhook(t, http.StatusOK)
	spendThisMonth(t, 90)
	orphan, _ := orphanAndWorker(w)
	watching := startWatching(t, "--ledger", bucketAddress, "--notify", hook.url, "--budget", "50")
	for !hook.has(orphan.ID) || !hook.has("The budget is reached") || !hasObject(bucket, orphan.ID+".end.json") {
		watching.await("pass")
	}
	watching.stop()
}

func TestDoctorChecksTheLedgerAndTheBudget(t *testing.T) {
	_, bucket := launchWorld(t), newBucket(t)
	spendThisMonth(t, 90)
	statusOf := func(flags ...string) map[string]string {
		var stdout strings.Builder
		newApp(&stdout, new(strings.Builder)).run(t.Context(), append([]string{"doctor", "--json", "--ledger", bucketAddress}, flags...))
		found := map[string]string{}
		for _, c := range decoded[doctorJSON](t, stdout.String()).Checks {
			found[c.Name] = string(c.Status) + ": " + c.Detail
		}
		return found
	}
	got := statusOf("--budget", "50")
	mustContain(t, got["ledger"], "ok: "+bucketAddress)
	mustContain(t, got["budget"], "failed: the budget is reached")
	bucket.Inject(s3.Put, s3.Fault{Status: http.StatusForbidden})
	mustContain(t, statusOf()["ledger"], "failed: ", "s3:PutObject")
}

func TestTheActionTakesALedgerAndReports(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	w, _ := ledgerWorld(t)
	files := inActions(t)
	setEnv(t, "RUNNERCTL_LEDGER=", inputsVariable+`={"mode": "start", "budget": "500", "ledger": "`+bucketAddress+`"}`)
	invoke(t, exitDone, "action")
	setEnv(t, inputsVariable+`={"mode": "report", "since": "2025-11", "by": "type", "ledger": "`+bucketAddress+`"}`)
	invoke(t, exitDone, "action")
	mustContain(t, contentsOf(t, files.summary), "### runnerctl report", "| "+w.Live()[0].Launch().Type+" |")
}
