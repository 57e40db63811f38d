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

// The lab's network would outlive its service, as one from DHCP does not.
const networkStopsAtShutdown = `systemd-run -q -u link -r -p Before=network.target -p Wants=network.target -p ExecStop='ip address flush scope global' true
`

// A cgroup lists its processes in the order in which they joined. Moving the trainer out and back puts it after its
// child, as happens by chance when the guard moves both at once. Real-time priority then lets the two react between
// one signal and the next, as they do on a machine with many cores.
const pressButton = `await button
read trainer child </dev/shm/pids
for group in runnerctl-runner.service runnerctl-job.slice/steps; do
	echo $trainer >/sys/fs/cgroup/runnerctl.slice/$group/cgroup.procs
done
chrt --reset-on-fork -p 1 $trainer
chrt --reset-on-fork -p 1 $child
systemctl poweroff
`

func orderlyShutdown(m *machine) {
	m.snapshot = m.lab.snapshotWithOwnTime
	m.prepare = networkStopsAtShutdown + "cat >/run/button <<'END'\n" + pressButton + "END\nsystemd-run -q -u button sh -e /run/button"
	// The trainer is not the step's first process, which is all that the runner itself signals. It exits without
	// saving if its child ends first. Otherwise it takes a while to save, and exits 0, which must not make the job a success.
	w := newWorkflow(m, step{Run: `bash -c 'trap "sleep 3; tell saved; exit 0" TERM; sleep infinity & echo $$ $! >/dev/shm/pids; tell training; wait'; true`})
	w.runStartJob(m.startWith)
	m.waitTold("training")
	m.release("button")
	m.waitConsole("runnerctl: shutdown\r")
	m.waitTold("saved")
	w.report(sandbox.Failure)
	w.finish(console.ReasonShutdown, w.train.Ended())
	w.wantStory(story{retried: true, cause: "rebooted", guardReason: console.ReasonShutdown, lastWords: "Running job: train"})
}
