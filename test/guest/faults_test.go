//go:build lab

package guest

import (
	"strings"
	"time"

	"github.com/runnerctl/runnerctl/internal/console"
)

const fillDisk = `fallocate -l "$(($(df -m --output=avail . | tail -1) - 8))M" most; cat /dev/zero >rest`

func outOfMemory(m *machine) {
	m.config.SwapMiB = 32
	// The first child starts before the runner has given the step its score.
	m.queue(`sleep infinity &
until grep -q runnerctl-job /proc/$!/cgroup; do sleep 1; done; echo "score $(</proc/$!/oom_score_adj)"
grep runnerctl.swap /proc/swaps; tail /dev/zero || status=$?; await seen; exit $status`)
	m.start()
	// While the machine still runs, as the reconciler would find it.
	m.waitConsole("runnerctl: oom-kill")
	m.release("seen")
	job := m.waitTold("log")
	m.wantIn("the job's log", job.text, "score 500\n", "/runnerctl.swap", "exit status 137", "::error title=runnerctl::The job ran out of memory")
	if log := m.ends(console.ReasonRunnerExit, job.at); log.OOMKills < 1 {
		m.Error("the console shows no OOM kill")
	}
}

// deadlineUnder brings the deadline forward only once the fault has taken hold,
// so the guard must both read its tags and act under it.
func deadlineUnder(m *machine, fault string) {
	m.queue(fault)
	m.start()
	m.waitTold("fault")
	m.endsAt(console.ReasonDeadline, m.tag("deadline", 10*time.Second))
}

func thrash(m *machine) string {
	return "cat >/tmp/thrash.py <<'END'\n" + testdata(m.TB, "thrash.py") + "END\n"
}

func thrashInTheJob(m *machine) {
	deadlineUnder(m, thrash(m)+"python3 /tmp/thrash.py")
}

func thrashOutsideTheCap(m *machine) {
	deadlineUnder(m, thrash(m)+"sudo systemd-run --wait python3 /tmp/thrash.py")
}

func forkBomb(m *machine) {
	// From outside the cap, since nothing inside it will be able to start curl.
	m.prepare = `systemd-run -q -u witness sh -c '
until grep -qs "^max [1-9]" /sys/fs/cgroup/runnerctl.slice/runnerctl-job.slice/*.events; do sleep 3; done
curl -d "" ` + mockURL + `/tell/fault'`
	deadlineUnder(m, "set +e; bomb() { bomb | bomb & }; bomb 2>/dev/null; sleep infinity")
}

// The job does all that it can short of touching the guard, under a hold that outlasts the deadline.
func ignoredSignals(m *machine) {
	m.queue(`trap '' TERM INT HUP QUIT
sudo date -s '-1 day'; sudo pkill -f '[p]ython3' || :; sudo killall -q python3 || :
pkill -STOP Runner.; tell deaf; while :; do sleep 5; done`)
	m.start()
	m.waitTold("deaf")
	m.stepAside()
	m.tag("hold-until", time.Hour)
	due := m.tag("deadline", m.roomFor(30*time.Second))
	m.waitTagsRead()
	m.change(func() { m.metadataDown = true })
	if log := m.endsAt(console.ReasonDeadline, due); len(log.Notes) > 0 {
		m.Errorf("the notes are %q", log.Notes)
	}
}

const signalGuard = `signal_guard() {
    until systemctl -q is-active runnerctl-guard; do sleep 1; done
    sudo kill "-$1" "$(systemctl show -P MainPID runnerctl-guard)"
}
`

func killedGuard(m *machine) {
	m.queue(signalGuard + "tell ready; await go; signal_guard KILL; await freeze; signal_guard STOP; sleep infinity")
	m.start()
	m.waitTold("ready")
	m.stepAside()
	m.release("go")
	m.waitConsole("the guard stopped: signal")
	m.waitTagsRead()

	// The last guard can learn this deadline only from the one before it.
	due := m.tag("deadline", time.Minute+m.roomFor(25*time.Second))
	m.waitTagsRead()
	m.change(func() { m.metadataDown = true })
	m.release("freeze")
	m.waitConsole("the guard stopped: watchdog")
	m.endsAt(console.ReasonDeadline, due)
}

func guardKilledRepeatedly(m *machine) {
	m.queue(signalGuard + "while :; do signal_guard TERM || :; sleep 1; done")
	m.start()
	m.ends(console.ReasonGuardKilled, m.waitFor("five kills", func() bool {
		return strings.Count(m.text(), "the guard stopped") >= 5
	}))
}

func guardRemoved(m *machine) {
	m.queue(signalGuard + "sudo rm -r /opt/runnerctl; tell removed; signal_guard KILL; sleep infinity")
	m.start()
	removed := m.waitTold("removed")
	m.stepAside()
	// systemd does this one, so there are the guard's failures on the console, and no reason.
	m.wantIn("the notes", strings.Join(m.ends("", removed.at).Notes, "\n"), "the guard stopped: exit-code")
}

func kernelPanic(m *machine) {
	m.queue("echo c | sudo tee /proc/sysrq-trigger")
	m.start()
	panicked := m.waitConsole("Kernel panic")
	// Due once systemd is up again: how long an emulated kernel takes to boot says nothing about the guard.
	if log := m.ends(console.ReasonSecondBoot, m.waitConsole("Welcome to")); !log.Panic {
		m.Error("the console reader missed the panic")
	}
	m.Logf("off %.1fs after the panic, %.1fs of that waiting for the host", m.exited.Sub(panicked).Seconds(), m.delayedSince(panicked).Seconds())
	if n := len(m.heard("session")); n != 1 {
		m.Errorf("the runner started %d times", n)
	}
}
