//go:build lab

package guest

import (
	"strings"
	"time"

	"github.com/runnerctl/runnerctl/internal/console"
)

func neverAJob(m *machine) {
	m.config.IdleTimeout = 30 * time.Second
	m.flakyDownload()
	// An image whose runner is too old does not save the download.
	m.config.Download.Version = "2.1000.0"
	m.prepare = "mkdir -p /actions-runner/bin; install /dev/stdin /actions-runner/bin/Runner.Listener <<<'echo 2.336.0'"
	m.start()
	m.waitStage(console.StageOnline)
	m.stepAside()
	claimed := m.tag("claimed", 10*time.Second)
	log := m.endsAt(console.ReasonIdle, claimed.Add(m.config.IdleTimeout))
	m.lastWords(log, "Listening for Jobs")
	if n := len(m.heard("download")); n != 3 {
		m.Errorf("the runner was downloaded %d times, want 3", n)
	}
}

func longHeavyThenStalled(m *machine) {
	standInGPUs(m, 3)
	m.config.IdleTimeout = 20 * time.Second
	m.config.StallTimeout = 25 * time.Second
	m.queue(testdata(m.TB, "jobs/heavy-then-stalled.sh"))
	m.start()
	m.waitTold("only-gpu")
	m.stepAside()
	quiet := m.waitTold("quiet")
	// The guard samples every five seconds, so the last busy sample may come that much before the quiet.
	m.staysOnUntil(quiet.at.Add(m.config.StallTimeout - 10*time.Second))
	m.ends(console.ReasonStall, quiet.at.Add(m.config.StallTimeout))
	m.wantIn("the job's log", m.waitTold("log").text, "::error title=runnerctl::The job was ended: the job used no CPU or GPU for 25s")
}

func hold(m *machine) {
	m.config.IdleTimeout = 15 * time.Second
	m.config.HoldOnFailure = time.Hour // A job that succeeds gets no hold from this.
	m.tag("hold-until", 30*time.Minute)
	m.queue("true")
	m.start()
	m.jobSucceeds()
	m.stepAside()
	m.endsAt(console.ReasonRunnerExit, m.tag("hold-until", 35*time.Second))
}

func extendedOnAFullDisk(m *machine) {
	m.queue(testdata(m.TB, "jobs/stop-file-on-full-disk.sh"))
	m.start()
	m.waitTold("full")
	m.stepAside()
	m.waitConsole("runnerctl: disk-full")

	first := m.tag("deadline", m.roomFor(40*time.Second))
	m.wantIn("the stop file", m.waitTold("stop").text, "deadline")
	extended := m.tag("deadline", time.Hour)
	m.wantIn("the deadline file", m.waitTold("extended").text, extended.UTC().Format(time.RFC3339))
	m.staysOnUntil(first.Add(10 * time.Second))

	if log := m.endsAt(console.ReasonDeadline, m.tag("deadline", 10*time.Second)); !log.DiskFull {
		m.Error("the console does not say that the disk was full")
	}
}

func manyJobsThenDrain(m *machine) {
	m.registerItself()
	m.runnerInImage()
	m.config.User = "root"
	m.config.Scratch = true
	m.config.PreRunnerScript = "#!/bin/sh\r\ncat >/etc/prepared <<'EOF'\r\n# $HOME 'stays'\r\nEOF\r\n"
	m.queue(`test "$(id -u)" = 0; grep -qxF "# \$HOME 'stays'" /etc/prepared; test ! -e /actions-runner/.credentials; touch "$RUNNERCTL_SCRATCH_DIR/data"`)
	m.queue(`tell second; until test -e "$RUNNERCTL_STOP_FILE"; do sleep 1; done; tell stop "$(<"$RUNNERCTL_STOP_FILE")"; await leave`)
	m.start()
	m.wantIn("the job's log", m.jobSucceeds().text, "runnerctl: cannot use the local disks, so jobs run on the root disk: this instance type has none")
	m.waitTold("second")
	m.stepAside()

	drained := m.tag("drain", 0)
	m.wantIn("the stop file", m.waitTold("stop").text, "drain")
	m.staysOnUntil(drained.Add(15 * time.Second))
	m.release("leave")
	m.waitFor("the second job's log", func() bool { return len(m.heard("log")) == 2 })
	m.ends(console.ReasonDrain, m.heard("log")[1].at)
	for _, job := range m.heard("log") {
		if usage := m.usageIn(job.text); len(usage.GPUs) > 0 {
			m.Errorf("a machine with no GPU reports %s", usage)
		}
	}
	if n := strings.Count(m.text(), "runnerctl: usage "); n != 2 {
		m.Errorf("the console has %d usage lines for two jobs", n)
	}

	r := m.config.Registration
	token, arguments, _ := strings.Cut(m.waitTold("register").text, "\n")
	m.wantIn("the registration", arguments, "--url\n"+r.URL+"\n", "--name\n"+m.config.RunnerName+"\n", "--no-default-labels\n", "--labels\ngpu,a b\n", "--runnergroup\n"+r.Group+"\n")
	if token != "token="+r.Token || strings.Contains(arguments, r.Token) {
		m.Error("the token must reach the runner by its environment alone")
	}
	if n := len(m.heard("download")); n != 1 {
		m.Errorf("the boot downloaded a runner that the image had")
	}
}

func haltWhileIdle(m *machine) {
	m.prepare = "systemd-run -q -u button sh -c 'await button; systemctl halt'"
	m.tag("hold-until", time.Hour)
	m.start()
	online := m.waitStage(console.StageOnline)
	m.release("button")
	m.ends(console.ReasonShutdown, online)
	if m.said("shutdown") {
		m.Error("the console says that a job was interrupted")
	}
}

// Administrators use a failing hook to turn jobs away. The runner runs hooks under bash -e -o pipefail.
func failingHookOfTheImage(m *machine) {
	m.runnerInImage()
	m.prepare += `
echo 'echo "not on this machine"; false | cat; true' >/opt/gate.sh
echo ACTIONS_RUNNER_HOOK_JOB_STARTED=/opt/gate.sh >.env
echo 'export ACTIONS_RUNNER_HOOK_JOB_STARTED=/opt/overruled.sh ACTIONS_RUNNER_HOOK_JOB_COMPLETED=/opt/done.js' >/etc/profile.d/hooks.sh
mkdir -p externals/node20/bin; install /dev/stdin externals/node20/bin/node <<<'echo "node ran $1"'`
	m.queue("tell step")
	m.start()
	job := m.waitTold("log")
	m.wantIn("the job's log", job.text, "runnerctl: this machine ends at", "not on this machine\nexit status 1\n", "node ran /opt/done.js")
	if len(m.heard("step")) > 0 {
		m.Error("the job ran")
	}
	m.ends(console.ReasonRunnerExit, job.at)
}

func containerJob(m *machine) {
	m.config.HoldOnFailure = time.Hour // The job fails, but on a stop notice.
	m.queue(testdata(m.TB, "jobs/container.sh"))
	m.start()
	m.waitTold("container")
	m.change(func() { m.spotNotice = true })
	job := m.waitTold("log")
	m.wantIn("the job's log", job.text, "stop=spot", "/runnerctl.slice/runnerctl-job.slice/docker-",
		"deadline="+m.tags["runnerctl:deadline"].UTC().Format(time.RFC3339), "exit status 137", "::error title=runnerctl::The job ran out of memory",
		"::notice title=runnerctl::The job asked to be resumed.",
		"::notice title=runnerctl::EC2 gave notice that it takes this spot machine back.")
	if log := m.ends(console.ReasonRunnerExit, job.at); !log.SpotNotice || !m.said("resume") {
		m.Error("the console does not show both the spot notice and the wish to be resumed")
	}
	m.wantIn("the kernel's log", job.text, "oom_memcg=/runnerctl.slice/runnerctl-job.slice,")
}
