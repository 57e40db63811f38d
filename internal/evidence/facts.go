package evidence

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/runner"
)

// A Reading is what is known about one machine at one moment.
type Reading struct {
	Subject
	Facts
	// At is when its oldest part was asked for, by WallClock.
	At time.Time
	// NeedsFullRead is set while a job on the machine may be missing from the facts.
	NeedsFullRead bool
}

// Machines returns a copy of each reading's machine.
func Machines(readings []*Reading) []cloud.Machine {
	return lo.Map(readings, func(r *Reading, _ int) cloud.Machine { return *r.Machine })
}

// WallClock is time.Now without the monotonic reading, which stands still while a laptop sleeps.
func WallClock() time.Time { return time.Now().Round(0) }

// Age is how long ago the reading's oldest part was asked for.
func (r *Reading) Age() time.Duration { return WallClock().Sub(r.At) }

// Registration is a runner and the scope that it is registered in.
type Registration struct {
	runner.Runner
	Scope runner.Scope
}

// RunState is what has become of the run that launched a machine.
type RunState int

// The states of a machine's run.
const (
	NoRun RunState = iota
	RunUnfinished
	RunComplete
	RunDeleted
)

// Facts is what GitHub says about one machine. Where Unknown is set, the facts
// that are present are still true, but a missing one proves nothing.
type Facts struct {
	Unknown error

	Runners     []Registration // none: its runner is gone
	RunState    RunState
	LastAttempt runner.Run // of the run that launched it

	Working  *runner.Job // in progress on it; of several, the youngest
	Last     *runner.Job // the latest to have ended on it
	Awaited  *runner.Job // unstarted, and able to run on it
	StartJob *runner.Job // the job that claimed or else launched it

	// LeftOnNotice is set where Last asked to be resumed, or was told that EC2 takes the machine back. It is read only for a hold.
	LeftOnNotice bool
	// ClaimUsed is set once the machine's claimer has had a job on it, or has finished without one.
	ClaimUsed bool
}

// Online reports whether GitHub shows any of the machine's runners online.
func (f Facts) Online() bool {
	return slices.ContainsFunc(f.Runners, func(r Registration) bool { return r.Online() })
}

// Busy reports whether GitHub shows any of the machine's runners busy.
func (f Facts) Busy() bool {
	return slices.ContainsFunc(f.Runners, func(r Registration) bool { return r.Busy })
}

// OnlyJobIsOver reports whether the machine takes one job, and that job has ended.
func (r *Reading) OnlyJobIsOver() bool {
	return !r.Machine.ManyJobs && r.Last != nil && r.Working == nil
}

// MayHaveSecondJob reports whether a job that was not read could be on a machine whose only job is over.
// A job that is cancelled just as it reaches a runner does not use the runner up.
func (r *Reading) MayHaveSecondJob() bool {
	return r.OnlyJobIsOver() && r.Last.Conclusion == runner.Cancelled && len(r.Runners) > 0 && r.Shared()
}

// MayWorkUnseen reports whether such a job could be in a repository that is not searched.
func (r *Reading) MayWorkUnseen() bool {
	return r.MayHaveSecondJob() && r.Busy() && r.WorksUnseen() && !r.PoolsJobsAreElsewhere
}

// WorksUnseen reports whether the machine can take jobs from repositories that are not searched.
func (r *Reading) WorksUnseen() bool {
	if r.Adopted() && len(r.Runners) > 0 {
		return slices.ContainsFunc(r.Runners, func(reg Registration) bool { return reg.Scope.IsOrg() })
	}
	return r.Shared() && slices.ContainsFunc(r.Scopes, runner.Scope.IsOrg)
}

func (f *Facts) setRun(run runner.Run) {
	f.LastAttempt, f.RunState = run, RunUnfinished
	if run.Status == runner.Completed {
		f.RunState = RunComplete
	}
}

// addJobs notes what the jobs say about the machine.
func (r *Reading) addJobs(jobs []runner.Job) {
	m, claimer := r.Machine, r.Claimer()
	for i := range jobs {
		job := &jobs[i]
		ran := r.ran(*job)
		r.ClaimUsed = r.ClaimUsed || ran && !job.Started.Before(m.Claimed) && (claimer.ID == 0 || claimer.ID == job.RunID)
		switch {
		case ran && job.Status != runner.Completed:
			if r.Working == nil || job.Started.After(r.Working.Started) {
				r.Working = job
			}
		case ran:
			// Of a job and its copy in a later attempt, prefer the original: only it has annotations.
			if r.Last == nil || cmp.Or(job.Completed.Compare(r.Last.Completed), r.Last.Attempt-job.Attempt) > 0 {
				r.Last = job
			}
		case job.ID == cmp.Or(m.Claim.StartJob, m.StartJob):
			r.StartJob = job
		case r.Awaited == nil && job.Unstarted() && r.canRun(*job):
			r.Awaited = job
		}
	}
}

// ran is Ran, and also goes by the runner's id in case its name was edited out of the tags. A repository
// and its organization can give out the same id, so an id alone counts only for an unfinished job.
func (r *Reading) ran(job runner.Job) bool {
	return r.Ran(job) || slices.ContainsFunc(r.Runners, func(reg Registration) bool { return reg.Name == job.RunnerName }) ||
		job.Status != runner.Completed && job.RunnerID != 0 && job.RunnerID == r.Machine.RunnerID && isOurName(job.RunnerName)
}

func (r *Reading) canRun(job runner.Job) bool {
	if r.Machine.Pool != "" { // GitHub gives an idle runner its set's jobs at once, so one that stays queued is not coming
		return false
	}
	if len(r.Runners) == 0 {
		return job.AsksFor(r.Machine.Label) // it may have yet to register itself
	}
	return slices.ContainsFunc(job.Labels, isSpecific) &&
		slices.ContainsFunc(r.Runners, func(reg Registration) bool { return len(reg.Lacks(job.Labels)) == 0 })
}

// isSpecific is false for the labels that any self-hosted runner has. A job
// that asks for nothing else is not waiting for this machine.
func isSpecific(label string) bool {
	return !slices.Contains([]string{"self-hosted", "linux", "x64", "arm64"}, strings.ToLower(label))
}

// LastWorked returns when the machine last did anything worth paying for, or
// zero where that is unknown. Booting, and waiting for its job, count as work.
func (r *Reading) LastWorked(now time.Time) time.Time {
	m := r.Machine
	switch {
	case r.Working != nil, r.Online() && r.Busy() && !r.OnlyJobIsOver(), r.Online() && r.Awaited != nil:
		return now
	case r.Unknown != nil:
		return time.Time{}
	case r.Last != nil && (!r.Shared() || r.OnlyJobIsOver() || r.lastJobIsRecent(now)):
		return r.Last.Completed
	case !r.Online() && now.Sub(m.Created) < m.BootTimeout:
		return now
	case r.Shared(): // it may have worked for finished runs, which are not read
		return m.Suspect.Since
	}
	return m.Created
}

// lastJobIsRecent reports whether an unseen later job could move LastWorked by less than the idle timeout.
func (r *Reading) lastJobIsRecent(now time.Time) bool {
	marked, timeout := r.Machine.Suspect.Since, r.Machine.IdleTimeout
	return now.Sub(r.Last.Completed) < timeout || !marked.IsZero() && marked.Sub(r.Last.Completed) < timeout
}
