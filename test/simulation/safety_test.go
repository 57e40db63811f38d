package simulation

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/internal/sandbox"
)

// An objection is what speaks against a write: an invariant, or a case that they leave out.
type objection struct {
	breaks   invariant
	excluded situation
	why      string
}

func breaks(which invariant, format string, args ...any) objection {
	return objection{breaks: which, why: fmt.Sprintf(format, args...)}
}

func (s *sim) uphold(o objection) {
	if o.excluded != "" {
		s.saw(o.excluded)
	}
	if o.breaks != "" {
		s.broke(o.breaks, "%s", o.why)
	}
}

// judge weighs a write while the world is still as the write finds it. What
// it returns is called afterwards, and objects only if the write had an effect.
func (s *sim) judge(p *process, c sandbox.Call) func(sandbox.Call) {
	s.check(dryRunIsDry, !p.dry, "%v called %s", p, c.Op)
	if c.Service == sandbox.EC2 {
		for _, id := range c.Targets {
			if s.check(foreignIsLeft, !s.machine(id).foreign, "%s names %s", c.Op, id); s.machine(id).foreign {
				return nil
			}
		}
	}
	switch c.Op {
	case "CreateTags":
		return s.judgeTags(p, c)
	case "GenerateJITConfig":
		before := s.w.Runners()
		return func(sandbox.Call) {
			for _, r := range s.w.Runners() {
				s.registered[r.Name] = s.registered[r.Name] || !slices.Contains(before, r)
			}
		}
	case "RunInstances":
		return s.judgeLaunch(p, c)
	case "DeleteTags", "CreateRegistrationToken":
		return nil
	case "TerminateInstances":
		return s.judgeTermination(p, c)
	case "DeleteRunner":
		return s.judgeRemoval(p, c)
	case "SignInToScaleSets", "RemoveSetRunner":
		s.broke(foreignIsLeft, "no history has a pool, so a runner without labels is somebody else's")
		return nil
	case "CreateSchedule", "UpdateSchedule", "DeleteSchedule":
		return s.judgeSchedule(p, c)
	case "RerunRun", "RerunJob":
		return s.judgeRerun(c)
	case "CancelRun":
		return s.judgeCancel(c)
	}
	panic("no invariant covers " + c.Op)
}

func (s *sim) judgeTermination(p *process, c sandbox.Call) func(sandbox.Call) {
	type order struct {
		*machine
		objection
		capped bool
	}
	var orders []order
	for _, id := range c.Targets {
		if m := s.machine(id); !m.Ended() {
			capped := p.command == passCommand && !s.overdue(m) && m.State() != sandbox.Stopped && !s.within(endingWindow, m.reprieved)
			orders = append(orders, order{m, s.againstEnding(p, m), capped})
		}
	}
	return func(sandbox.Call) {
		for _, o := range orders {
			if !o.Ended() {
				continue
			}
			s.checks[situation("a termination by "+cmp.Or(p.command, "a pass"))]++
			if reason := o.Ending().Tags[cloud.TagEnded]; reason == ending.Stop || reason == ending.Rollback {
				o.failJobsWith(onPurpose)
			}
			if s.uphold(o.objection); o.excluded == lateAndLying {
				// That excuses a removal alone. The job shows afterwards, so the machine can be spared.
				s.broke(workIsSafe, "%v was terminated with its runner still online", o.machine)
			}
			if o.adopted {
				s.saw("ended: an adopted machine")
			}
			if o.Ending().Working && s.overdue(o.machine) {
				s.saw("ended: expired in the middle of a job")
			}
			if o.capped {
				p.ended++
			}
		}
		s.check(endsAreBounded, p.ended <= s.opts.Policy.MaxTerminations, "%v has ended %d", p, p.ended)
	}
}

func (s *sim) judgeRemoval(p *process, c sandbox.Call) func(sandbox.Call) {
	m, r := s.runnerNumbered(c.Targets[0])
	var o objection
	switch {
	case m == nil && !s.isStrangersRunner(c.Targets[0]):
	case m == nil || m.foreign:
		s.broke(foreignIsLeft, "runner %s is somebody else's", c.Targets[0])
	case m.Ended():
	case !r.State().Working && m.working() != nil && s.within(endingWindow, m.working().began):
		// A job has just reached another of the machine's runners, and loses nothing.
	case m.remote && p.command == passCommand: // a stop searches every region, which here stand for accounts
		o = s.againstSweeping(m)
	default:
		o = s.againstEnding(p, m)
	}
	return func(c sandbox.Call) {
		if c.Status == http.StatusUnprocessableEntity && r != nil && r.State().Working {
			s.saw("race: GitHub refused a removal")
		}
		if c.Status == http.StatusNoContent && m != nil {
			s.checks[situation("a removal by "+cmp.Or(p.command, "a pass"))]++
			s.uphold(o)
			m.retired = true
		}
	}
}

func (s *sim) isStrangersRunner(id string) bool {
	return slices.ContainsFunc(s.w.Runners(), func(r *sandbox.Runner) bool { return strconv.FormatInt(r.ID, 10) == id && !s.registered[r.Name] })
}

func (s *sim) runnerNumbered(id string) (*machine, *sandbox.Runner) {
	for _, m := range s.machines {
		for _, r := range m.runners() {
			if strconv.FormatInt(r.ID, 10) == id {
				return m, r
			}
		}
	}
	return nil, nil
}

func (s *sim) overdue(m *machine) bool { return sound(m) && s.now().After(m.deadline) }

// againstEnding says why the machine must not be terminated now, nor lose its runner.
func (s *sim) againstEnding(p *process, m *machine) objection {
	if s.overdue(m) {
		return objection{}
	}
	o := s.againstEndingEarly(m)
	if p.command != passCommand {
		o = s.againstCommand(p, m)
	}
	if o.breaks == "" && s.heldAfterFailure(m, rounding) {
		o = s.againstCuttingHold(p, m)
	}
	// An overdue machine is terminated with its runner online, which lateAndLying alone would not excuse.
	if (o.breaks != "" || o.excluded == lateAndLying) && s.within(endingWindow, m.reprieved) {
		return objection{excluded: lateReprieve}
	}
	return o
}

func (s *sim) againstEndingEarly(m *machine) objection {
	now := s.now()
	runWasOver := !m.shared && s.within(endingWindow, m.run.lastOver)
	j, quiet := m.working(), m.quiet && now.Sub(m.created) >= s.opts.Policy.MinCPUFor
	switch {
	case m.damaged:
		return breaks(wantedIsKept, "the deadline of %v cannot be read", m)
	case m.heldTil.After(now):
		return breaks(wantedIsKept, "%v is on hold", m)
	case m.State() == sandbox.Stopped && m.ours():
		return objection{}
	case quiet && (j == nil || j.run.repo == siblingRepo || now.Sub(j.began) >= s.opts.Policy.MinCPUFor-rounding):
		return objection{}
	case quiet && s.within(endingWindow, j.began):
		return objection{excluded: lateAndQuiet}
	case j != nil:
		return s.againstKilling(j)
	case m.retired:
		return objection{} // weighed when its runner was removed
	case !m.up && !runWasOver && now.Sub(m.created) < m.bootTimeout-rounding: // its tag has whole seconds
		return breaks(wantedIsKept, "%v is booting", m)
	case m.alive() && !m.stuck && !s.within(endingWindow, m.last[looksOffline]) && s.awaiting(m, endingWindow+time.Second) != nil:
		return breaks(wantedIsKept, "%v waits for %v", s.awaiting(m, endingWindow), m)
	case m.alive() && !s.within(endingWindow, m.last[looksOffline]) && s.claimedAgainst(m, nil):
		return breaks(wantedIsKept, "%v is claimed", m)
	case runWasOver || !m.many && !m.jobEnded.IsZero() || s.waitedOut(m):
		return objection{}
	}
	return breaks(waitsRunOut, "%v has not looked dead or idle for long enough", m)
}

// againstCommand is for a stop or a rollback. They need not wait, but owe a job and a hold what a pass does.
func (s *sim) againstCommand(p *process, m *machine) objection {
	j, isStop := m.working(), p.command == stopCommand
	// Only these stops must allow for the jobs of others.
	careful := isStop && (p.selects == byRun || p.run != nil && m.shared)
	blind := p.githubFailed || p.failed && s.now().Sub(p.began) > endingWindow
	switch {
	case m.heldTil.After(s.now()) && p.selects != byID:
		if !careful && (p.ec2Failed || m.visible.After(p.began)) {
			return objection{excluded: unreadHold}
		}
		return breaks(wantedIsKept, "%v is on hold", m)
	case j != nil && blind && isStop && !careful:
		return objection{excluded: namedUnknown}
	case j != nil && blind && !isStop && (!m.seenOnline || !m.shared):
		return objection{excluded: unseenRollback}
	case j != nil && m.worksUnseen() && (j.run.repo == siblingRepo || m.run == nil):
		if s.within(2*endingWindow, latest(m.last[looksIdle], latest(m.last[looksOfflineAndFree], m.last[looksGone]))) {
			return objection{excluded: outOfSight}
		}
		return breaks(workIsSafe, "%v has shown busy with %v", m, j)
	case j != nil && !careful && s.within(endingWindow, j.began) && !s.within(endingWindow, m.last[looksOffline]) &&
		j.Runner().Registered() && !j.Runner().State().Busy && j.Runner().State().Status == sandbox.Online:
		return objection{excluded: lateAndLying} // however long it was queued, since such a command ends an awaited machine
	case j != nil:
		return s.againstKilling(j)
	case m.retired || !careful || !m.alive():
	case s.claimedAgainst(m, p.run):
		return breaks(wantedIsKept, "%v is claimed", m)
	case !m.stuck && (m.many || m.jobEnded.IsZero()) && s.awaiting(m, endingWindow+time.Second) != nil:
		return breaks(wantedIsKept, "%v waits for %v", s.awaiting(m, endingWindow), m)
	}
	return objection{}
}

func (s *sim) againstKilling(j *job) objection {
	m := j.on
	lookedUnused := s.within(2*endingWindow, latest(m.last[looksIdle], latest(m.last[looksOffline], m.last[looksGone])))
	switch {
	case j.run.repo == siblingRepo && lookedUnused:
		return objection{excluded: outOfSight}
	case !s.within(endingWindow, j.began):
	case s.within(endingWindow, m.last[looksOffline]), s.within(endingWindow, m.last[looksGone]) && !m.retired:
		return objection{excluded: lateAndOffline}
	case s.within(endingWindow, j.queued) && j.Runner().Registered() && !j.Runner().State().Busy:
		return objection{excluded: lateAndLying}
	}
	return breaks(workIsSafe, "%v has been working on %v for %v", j, m, s.now().Sub(j.began))
}

// waitedOut reports whether the machine could have been under one suspicion for its whole wait.
func (s *sim) waitedOut(m *machine) bool {
	for l := looksIdle; l < looks; l++ {
		if s.within(endingWindow, m.last[l]) && !s.now().Before(s.earliestEnd(m, l)) && (l != looksIdle || !s.workedLately(m)) {
			return true
		}
	}
	return false
}

// workedLately reports whether a job ended on the machine within its idle
// timeout, where a reconciler can find it. Only one page of finished runs is read.
func (s *sim) workedLately(m *machine) bool {
	j := m.lastJob
	findable := j != nil && j.run.repo == repo && !j.run.deleted && s.pageSize == fullPage &&
		!s.within(endingWindow, m.jobEnded) && !s.within(endingWindow, j.run.attemptBegan)
	return findable && s.within(m.wait(looksIdle)-rounding, j.Ended())
}

// earliestEnd is when the wait for a look is over, had a pass marked the machine at the first moment.
func (s *sim) earliestEnd(m *machine, l look) time.Time {
	since := m.first[l]
	switch {
	case l == looksOfflineAndFree:
		since = m.first[looksOffline]
	case l == looksIdle && m.run != nil && !m.run.deleted && !s.within(endingWindow, m.ownJobEnded):
		since = latest(since, m.ownJobEnded)
	}
	return since.Add(m.wait(l) - rounding)
}

// judgeTags checks that no wait begins before the evidence for it was read.
func (s *sim) judgeTags(p *process, c sandbox.Call) func(sandbox.Call) {
	switch {
	case p.command == adjustCommand:
		return s.judgeAdjustment(p, c)
	case slices.Contains(c.TagKeys, cloud.TagClaimedBy):
		return s.judgeClaim(p, c)
	}
	before := s.machine(c.Targets[0]).Tag(cloud.TagSuspect)
	return func(sandbox.Call) {
		for _, id := range c.Targets {
			s.excuseLostStop(p, s.machine(id))
		}
		m := s.machine(c.Targets[0])
		_, when, _ := strings.Cut(m.Tag(cloud.TagSuspect), " ")
		if since, _ := time.Parse(time.RFC3339, when); m.Tag(cloud.TagSuspect) != before {
			s.check(waitsRunOut, !since.Add(rounding).Before(p.lastRead), "the mark on %v is dated %v before its evidence", m, p.lastRead.Sub(since))
		}
	}
}

// wait is how long a machine is given while it has the look.
func (m *machine) wait(l look) time.Duration {
	wait := map[look]time.Duration{looksIdle: idleTimeout, looksOffline: 3 * offlineTimeout, looksOfflineAndFree: offlineTimeout, looksGone: offlineTimeout}[l]
	switch {
	case l == looksIdle && m.drained:
		return 0
	case m.worksUnseen():
		return 3 * wait
	case l == looksGone && !m.adopted:
		return 0
	}
	return wait
}

// againstSweeping says why a registration must stay although its machine is out of sight.
func (s *sim) againstSweeping(m *machine) objection {
	j := m.working()
	switch {
	case j != nil && m.scope == org && !j.Runner().State().Busy:
		return objection{excluded: outOfSight}
	case j != nil:
		return s.againstKilling(j)
	case m.alive() && !s.within(endingWindow, m.last[looksOffline]):
		return breaks(wantedIsKept, "the runner of %v, in another account, is online", m)
	case s.now().Sub(m.created) < m.patience():
		return breaks(waitsRunOut, "the runner of %v, in another account, is new", m)
	}
	return objection{}
}

// patience is how old a registration must be to go with no machine in sight.
func (m *machine) patience() time.Duration {
	if m.scope == org {
		return 24 * time.Hour
	}
	return time.Hour
}
