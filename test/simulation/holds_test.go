package simulation

import (
	"time"

	"github.com/runnerctl/runnerctl/internal/sandbox"
)

// openForHolds has every machine for one job started with --hold-on-failure, and often fails the first job at once.
func (s *sim) openForHolds() {
	s.holdOnFailure, s.punctual = oneOf(s.dice, 10*time.Minute, 2*time.Hour), true
	s.addSideRuns(oneOf(s.dice, 0, 0, 11))
	if s.percent(50) {
		s.startWorkflow()
		s.wait(20 * time.Second)
	} else {
		s.queueFor(s.launch(launchSpec{scope: s.anyScope(), label: "gpu", shared: true, prompt: true}))
	}
	if s.dispatch(); s.percent(60) {
		s.play(eventNamed(oneOf(s.dice, "a job fails", "a job fails", "a job exits 75", "a run is cancelled")))
	} else {
		s.ambushes = map[string][]string{oneOf(s.dice, "ListRuns", "ListJobs", "DeleteRunner"): {"a job fails"}}
	}
}

// failureHoldEnd is when the hold after the machine's failed job is over, or zero if its job earned none.
func (m *machine) failureHoldEnd() time.Time {
	if j := m.lastJob; m.holdOnFailure > 0 && j != nil && j.Conclusion() == sandbox.Failure && !j.leftOnNotice {
		return j.Ended().Add(m.holdOnFailure)
	}
	return time.Time{}
}

func (s *sim) heldAfterFailure(m *machine, margin time.Duration) bool {
	return m.failureHoldEnd().After(s.now().Add(margin)) && !m.drained && m.State() == sandbox.Running
}

// mayLookHeld reports whether the pass could truly call the machine held after a failure.
// It must take a job that left on a notice for a failure if it cannot read the annotations.
func (m *machine) mayLookHeld(p *process) bool {
	j := m.lastJob
	return m.holdOnFailure > 0 && j != nil && j.Conclusion() == sandbox.Failure && (!j.leftOnNotice || p.troubled) &&
		j.Ended().Add(m.holdOnFailure+rounding).After(p.began)
}

// againstCuttingHold is for a machine that is held after a failure.
func (s *sim) againstCuttingHold(p *process, m *machine) objection {
	j := m.lastJob
	// A stop is given the organization alone, and knows of no repository but that of the machine's run.
	searched := j.run.repo == repo && (p.command == passCommand || !m.worksUnseen() || m.run != nil)
	switch {
	case j.run.deleted, j.run != m.run && (!searched || s.pageSize != fullPage):
		return objection{excluded: unseenFailure}
	case p.command == stopCommand && p.run == nil && (p.githubFailed || p.failed && !s.within(endingWindow, p.began)):
		return objection{excluded: namedUnknown}
	case s.within(endingWindow, j.Ended()) && (!m.alive() && j.failure == 0 || s.within(endingWindow, j.began)):
		return objection{excluded: lateFailedJob}
	}
	return breaks(failureIsHeld, "%v failed on %v %v ago", j, m, s.now().Sub(j.Ended()))
}
