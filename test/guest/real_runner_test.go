//go:build lab

package guest

import (
	"strings"

	"github.com/runnerctl/runnerctl/internal/console"
	"github.com/runnerctl/runnerctl/internal/sandbox"
)

// An image may name its hooks in either of these places.
const imageHooks = `
echo 'echo PREPARED_BY=image >>"$GITHUB_ENV"' >/opt/started.sh
echo 'echo "the image cleans up"' >/opt/completed.sh
echo ACTIONS_RUNNER_HOOK_JOB_STARTED=/opt/started.sh >>.env
echo ACTIONS_RUNNER_HOOK_JOB_COMPLETED=/opt/completed.sh >>/etc/environment`

func wholeWay(m *machine) {
	w := newWorkflow(m, step{Run: testdata(m.TB, "jobs/normal.sh")}, step{Run: `test "$PREPARED_BY" = image`})
	// The mock has no tags, like a machine launched with metadata tags off, so the deadline is the user data's.
	w.runStartJob(m.startCold, imageHooks)
	annotations, jobLog := w.report(sandbox.Success)
	m.wantIn("the job's log", jobLog, "deadline="+w.instance.Tag("runnerctl:deadline"), "the image cleans up")
	log := w.finish(console.ReasonRunnerExit, w.train.Ended())
	if annotations != "" || log.Stage != console.StageOnline || log.DiskFull || log.OOMKills > 0 || len(log.Notes) > 0 || m.said("resume") || m.said("shutdown") {
		m.Errorf("a healthy job has the annotations %q, and its console says %+v", annotations, log)
	}
	w.wantStory(story{guardReason: console.ReasonRunnerExit, lastWords: "Job train completed with result: Succeeded"})
}

// The runner would give this always() step ten seconds to obey a signal, which is more than the guard has left.
func deadlineWithSlowCleanup(m *machine) {
	m.snapshot = m.lab.snapshotWithOwnTime
	w := newWorkflow(m,
		step{Run: `tell training "$(date -u +%FT%TZ)"; sleep infinity`},
		step{If: "always()", Run: "trap '' INT TERM; tell uploading; sleep infinity"})
	w.runStartJob(m.startWith)
	w.reachDeadline(m.waitTold("training").text)
	m.waitTold("uploading")
	w.report(sandbox.Failure)
	w.finish(console.ReasonDeadline, w.train.Ended())
	w.wantStory(story{retried: true, cause: "deadline", guardReason: console.ReasonDeadline, lastWords: "Running job: train"})
}

// The second step fills the disk again, so the runner needs its reserve twice.
func fullDiskOnTheRealRunner(m *machine) {
	w := newWorkflow(m, step{Run: fillDisk}, step{If: "always()", Run: "cat /dev/zero >more"})
	w.runStartJob(m.startWith)
	annotations, jobLog := w.report(sandbox.Failure)
	m.wantIn("the annotations", annotations, "The machine ran out of disk space")
	// If the runner is quicker than the guard's next look, the second step fails as its script is written.
	if n := strings.Count(jobLog, "cat: write error: No space left") + strings.Count(jobLog, "No space left on device : '/actions-runner/_work/_temp/"); n < 2 {
		m.Errorf("%d steps met the full disk, want 2", n)
	}
	if log := w.finish(console.ReasonRunnerExit, w.train.Ended()); !log.DiskFull {
		m.Error("the console does not say that the disk was full")
	}
	w.wantStory(story{cause: "disk-full", guardReason: console.ReasonRunnerExit, lastWords: "completed with result: Failed"})
}
