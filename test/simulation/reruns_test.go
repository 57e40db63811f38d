package simulation

import (
	"net/http"
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/reconcile"
)

const (
	maxRescuedAttempt = 4
	strandedAfter     = 2 * time.Minute
	// failFastWindow is how soon after a job's end GitHub has cancelled the rest of its matrix.
	failFastWindow = time.Minute
)

// judgeRerun weighs the attempt that the re-run truly follows. So a second
// re-run for one attempt, by a reconciler that is behind, has to be earned anew.
func (s *sim) judgeRerun(c sandbox.Call) func(sandbox.Call) {
	r := s.runNamed(c.Targets[0])
	if r == nil {
		return nil // a job of an earlier attempt, which GitHub refuses
	}
	attempt, o := r.Attempt(), s.againstRerun(r)
	if o.breaks != "" && attempt > 1 && s.within(runWindow, r.attemptBegan) {
		o = objection{excluded: lateAttempt}
	}
	return func(c sandbox.Call) {
		switch {
		case c.Status == http.StatusForbidden && r.Status() != sandbox.Completed:
			s.saw("race: GitHub refused a second re-run")
			return
		case c.Status != http.StatusCreated:
			return
		case r.rescued == attempt:
			s.saw("run: rescued")
		case r.retries == attempt:
			s.saw("run: retried for the last time")
		default:
			s.saw("run: retried")
		}
		s.checks["a re-run"]++
		s.uphold(o)
		if start := r.Job("start"); o == (objection{}) && start != nil && start.Status() == sandbox.Completed {
			s.broke(lostIsRetried, "%v was re-run without its start job", r)
		}
	}
}

func (s *sim) againstRerun(r *run) objection {
	jobs := s.current(r)
	switch {
	case !r.replacedAt.IsZero() && !s.within(runWindow, r.replacedAt):
		return breaks(newerRunIsSafe, "%v has a newer run", r)
	case r.rescued == r.Attempt():
		return objection{}
	case !r.cancelledAt.IsZero() && !slices.ContainsFunc(jobs, func(j *job) bool { return j.cutOffAround(r.cancelledAt) }):
		return breaks(retryIsEarned, "%v was cancelled", r)
	case !r.cancelledAt.IsZero():
		return objection{excluded: lateCancel}
	case slices.ContainsFunc(jobs, func(j *job) bool {
		return j.failure == onPurpose && j.on.Ended() && (j.on.Ending().By == sandbox.BySchedule || j.on.stopWentUnrecorded())
	}):
		return objection{excluded: stoppedTillDue}
	case slices.ContainsFunc(jobs, func(j *job) bool { return j.failure == onPurpose && s.wentSilentUnseen(j) }):
		return objection{excluded: silentUnseen}
	case slices.ContainsFunc(jobs, func(j *job) bool { return j.failure == onPurpose && j.failed() && j.on.ours() }):
		return breaks(retryIsEarned, "somebody ended a job of %v", r)
	case !slices.ContainsFunc(jobs, (*job).lost):
		if slices.ContainsFunc(jobs, func(j *job) bool { return j.on != nil && j.failed() && j.on.deadline.Sub(j.Ended()) < time.Minute }) {
			return objection{excluded: lateFailure}
		}
		return breaks(retryIsEarned, "%v lost no job", r)
	case r.Attempt() > r.retries:
		return breaks(retryIsBounded, "%v may be re-run %d times, and has had %d attempts", r, r.retries, r.Attempt())
	}
	return objection{}
}

// stopWentUnrecorded reports whether a machine that had been stopped was ended past its deadline, with no reason in its tags.
func (m *machine) stopWentUnrecorded() bool {
	end := m.Ending()
	return !m.lastStopped.IsZero() && !end.At.Before(m.deadline) && end.Tags[cloud.TagEnded] == ""
}

// wentSilentUnseen reports whether the job's runner did not report its machine's end, and no pass could record how that came about.
func (s *sim) wentSilentUnseen(j *job) bool {
	return s.opts.Ledger != nil && j.on.Ended() && j.Ended().Sub(j.on.Ending().At) > time.Minute && !s.within(ec2Remembers, j.on.Ending().At) &&
		s.cleanPassBetween(j.on, j.on.Ending().At, j.on.Ending().At.Add(ec2Remembers)) < 0
}

// excuseLostStop forgets that a person ended the machine, where a pass has
// written its own reason over theirs and no reading could have told it not to.
func (s *sim) excuseLostStop(p *process, m *machine) {
	end, reason := m.Ending(), m.Tag(cloud.TagEnded)
	if end == nil || end.Job == nil || reason == end.Tags[cloud.TagEnded] || !s.within(endingWindow, end.At) {
		return
	}
	if j := s.jobs[end.Job]; j.failure == onPurpose && (s.overdue(m) || m.quiet || j.began.After(p.began)) {
		s.saw(lateStop)
		j.failure = 0
	}
}

// failed reports whether the job did not succeed, for any reason but a person's cancel.
func (j *job) failed() bool {
	return j.Conclusion() == sandbox.Failure || j.Conclusion() == sandbox.Cancelled && !j.cancelled
}

// cutOffAround reports whether a shutdown, which shows as a cancel, hit the job shortly before that time.
func (j *job) cutOffAround(t time.Time) bool {
	if j.on == nil || j.Conclusion() != sandbox.Cancelled || !j.on.Ended() {
		return false
	}
	return !j.on.Ending().At.After(t.Add(rounding)) && t.Sub(j.Ended()) <= failFastWindow+rounding
}

// lost reports whether the job lost its machine, asked to be resumed, or is to get more memory.
func (j *job) lost() bool {
	if j.on == nil || !j.failed() {
		return false
	}
	if j.run.onOOM && (j.failure == starved || j.failure == killedForMemory) {
		return true
	}
	// A machine that was taken away, or is being, is lost whatever else had gone wrong on it.
	end := j.on.Ending()
	takenAway := end != nil && (end.By == sandbox.ByEC2 || end.At.After(j.on.deadline)) || j.on.Tag(cloud.TagEnded) == string(reconcile.Expired)
	return j.failure == 0 || j.failure == starved && takenAway
}

func (s *sim) judgeCancel(c sandbox.Call) func(sandbox.Call) {
	r := s.runNamed(c.Targets[0])
	if r == nil {
		s.broke(foreignIsLeft, "run %s uses no machine", c.Targets[0])
		return nil
	}
	attempt, o := r.Attempt(), s.againstCancel(r)
	return func(c sandbox.Call) {
		if c.Status == http.StatusAccepted {
			s.checks["a cancel"]++
			s.uphold(o)
			r.rescued = attempt
		}
	}
}

func (s *sim) againstCancel(r *run) objection {
	switch {
	case !s.opts.Rescue:
		return breaks(rescueIsNeeded, "nobody asked for rescues")
	case s.within(runWindow, r.attemptBegan):
		return objection{excluded: lateRescue}
	case !r.replacedAt.IsZero() && !s.within(runWindow, r.replacedAt):
		return breaks(newerRunIsSafe, "%v has a newer run", r)
	case r.Attempt() > maxRescuedAttempt:
		return breaks(retryIsBounded, "%v has had %d attempts", r, r.Attempt())
	}
	o := breaks(rescueIsNeeded, "no job of %v is stranded", r)
	for _, j := range s.current(r) {
		switch {
		case j.Status() == sandbox.InProgress && !s.within(runWindow, j.began):
			return breaks(rescueSparesJob, "%v is in progress", j)
		case !j.began.IsZero() && s.within(runWindow, j.began):
			o = objection{excluded: lateRescue}
		case o.breaks != "" && s.stranded(j):
			o = objection{}
		}
	}
	return o
}

// stranded reports whether the job waits although the machine that its run started for it is gone or spent.
func (s *sim) stranded(j *job) bool {
	return j.Status() == sandbox.Queued && j.label != "" && !s.within(strandedAfter-2*time.Second, j.queued) &&
		!slices.ContainsFunc(s.machines, func(m *machine) bool { return m.run == j.run && m.label == j.label && !m.Ended() })
}
