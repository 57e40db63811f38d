//go:build lab

package guest

import (
	"strings"
	"time"

	"github.com/runnerctl/runnerctl/internal/console"
	"github.com/runnerctl/runnerctl/internal/sandbox"
)

// The hold outlasts the idle timeout, and a guard that is killed during it.
func heldAfterAFailure(m *machine) {
	m.config.HoldOnFailure, m.config.IdleTimeout = 50*time.Second, 15*time.Second
	m.prepare = "systemd-run -q -u killer sh -c 'await kill; systemctl kill -s9 runnerctl-guard'"
	m.queue("tell failing; false")
	m.start()
	failing, job := m.waitTold("failing"), m.waitTold("log")
	m.stepAside()
	m.wantIn("the job's log", job.text, "::notice title=runnerctl::After a failure, this machine stays for 50s", "runnerctl shell "+instanceID)
	m.waitConsole("runnerctl: note the job failed")
	m.release("kill")
	m.waitConsole("the guard stopped: signal")
	m.staysOnUntil(failing.at.Add(m.config.HoldOnFailure - clockSlack))
	m.ends(console.ReasonRunnerExit, job.at.Add(m.config.HoldOnFailure))
}

func cancelledJobIsNotHeld(m *machine) {
	w := newWorkflow(m, step{Run: "tell training; exec sleep infinity"})
	w.flags = []string{"--hold-on-failure", "2h"}
	w.runStartJob(m.startWith)
	m.waitTold("training")
	w.service.Cancel(w.run)
	_, jobLog := w.report(sandbox.Cancelled)
	if strings.Contains(jobLog, "runnerctl shell") {
		m.Error("the job's log offers a way in")
	}
	if inLog, inSummary := m.usageIn(jobLog), m.usageIn(w.service.Summary(w.train)); inLog.String() != inSummary.String() || inLog.CPUPercent == nil {
		m.Errorf("the log says %s, and the summary %s", inLog, inSummary)
	}
	m.ends(console.ReasonRunnerExit, w.train.Ended())
}
