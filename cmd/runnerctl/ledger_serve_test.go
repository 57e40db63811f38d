package main

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/examples"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/s3"
)

func hasObject(bucket *s3.Bucket, name string) bool {
	for key := range bucket.Objects() {
		if strings.Contains(key, name) {
			return true
		}
	}
	return false
}

func TestServeRecordsAMachineWithItsPoolRepositoryAndWorkflow(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	w, bucket := ledgerWorld(t)
	job, until := queueForPool(w), startServe(t, onePool, "--budget", "100").until
	until(func(string) bool { return hasObject(bucket, ".launch-") })
	m := w.Live()[0]
	until(func(string) bool { w.Dispatch(); return m.Tag("runnerctl:run") != "" })
	w.Advance(30 * time.Minute)
	job.Finish(sandbox.Success)
	m.PowerOff("runnerctl: ended reason=runner-exit\n")
	until(func(string) bool { return hasObject(bucket, m.ID+".end.json") })
	w.Advance(7 * time.Minute)
	until(func(string) bool { return hasObject(bucket, m.ID+".closed.json") })

	for by, key := range map[string]string{"pool": "gpu", "repo": "acme/ml", "workflow": "nightly", "actor": sandbox.Actor} {
		row := novembersReport(t, "--by", by).Rows[0]
		if mustCost(t, row.Cost, 30*time.Minute); row.Key != key || row.WaitMedian == nil || row.Disk == nil || row.EstimatedMachines > 0 {
			t.Errorf("by %s: %+v", by, row)
		}
	}
}

func TestServeLaunchesNothingOverBudgetAndSaysSo(t *testing.T) {
	w, _, hook := launchWorld(t), newBucket(t), newWebhook(t, http.StatusOK)
	spendThisMonth(t, 90)
	queueForPool(w)
	startServe(t, onePool, "--ledger", bucketAddress, "--budget", "90", "--notify", hook.url).until(func(log string) bool {
		mustLack(t, log, "s3cr3t")
		return strings.Contains(log, "the budget is reached") && hook.has("The budget is reached")
	})
	if len(w.Instances()) > 0 {
		t.Error("a machine was launched")
	}
}

func TestInitWritesALedgerIntoEveryWorkflowAndAddsTheReport(t *testing.T) {
	gpu, cleanup := inClone(t)
	mustContain(t, invoke(t, exitBadInput, "init", someAction, "--ledger", "costs").stderr, "is a folder")
	mustContain(t, invoke(t, exitBadInput, "init", someAction, "--ledger", "s3://acme/${{ secrets.X }}").stderr, "letters, digits")
	mustNotExist(t, gpu)
	mustContain(t, invoke(t, exitDone, "init", someAction, "--ledger", bucketAddress+"/").stdout, examples.ReportFile, "--ledger "+bucketAddress)
	for path, steps := range map[string]int{gpu: 2, cleanup: 1, filepath.Join(filepath.Dir(gpu), examples.ReportFile): 1} {
		if text := contentsOf(t, path); strings.Count(text, "ledger: "+bucketAddress+"\n") != steps || strings.Contains(text, "OWNER/") {
			t.Errorf("%s:\n%s", path, text)
		}
	}
}

func TestServeBringsTheLedgerUpToDateAsItStops(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	w, bucket := ledgerWorld(t)
	queueForPool(w)
	s := startServe(t, onePool, "--watch", "1h")
	s.untilLogged("machine launched")
	m := w.Live()[0]
	m.Terminate()
	if s.sigterm(); !hasObject(bucket, m.ID+".end.json") {
		t.Errorf("the ledger lacks the end of %s. The log:\n%s", m.ID, s.log())
	}
}
