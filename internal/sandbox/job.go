package sandbox

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Annotations that GitHub and the runner write on a job.
const (
	LostCommunication = "The self-hosted runner lost communication with the server. Verify the machine is running and " +
		"has a healthy network connection. Anything in your workflow that terminates the runner process, starves it " +
		"for CPU/Memory, or blocks its network access can cause this error."
	ShutdownSignal = "The runner has received a shutdown signal. This can happen when the runner service is stopped, " +
		"or a manually started runner is canceled."
	OperationCancelled = "The operation was canceled."
	AskedToBeResumed   = "The job asked to be resumed." // by runnerctl's job-completed hook
)

// ExitCode is the annotation of a step that failed with that code.
func ExitCode(code int) string { return fmt.Sprintf("Process completed with exit code %d.", code) }

// unlisted is the status of a job that waits on its needs, and which the API does not show yet.
const unlisted Progress = ""

// JobSpec describes a job. With none of On, Hosted and Conclusion it is queued, once its needs have succeeded.
type JobSpec struct {
	Name   string   // train
	Labels []string // runs-on; those of On, or ubuntu-latest
	Needs  []string // names of jobs that the run already has
	Always bool     // it runs even if a need fails
	// Stranded keeps it from ever being assigned to a scale set. It goes to the next runner that registers in a set with its labels.
	Stranded bool
	Steps    []string // one, named "Run"

	On     *Runner       // it is in progress on this runner, which turns busy
	Hosted bool          // it is in progress on one of GitHub's machines
	Age    time.Duration // since it was queued or, if it has started, since then

	// With a Conclusion the job is history: it ended EndedAgo, and On is left exactly as it is.
	Conclusion  Conclusion
	EndedAgo    time.Duration
	Annotations []string
}

// A Job is one job in one attempt of a run.
type Job struct {
	ID   int64
	Name string

	run     *Run
	attempt *attempt
	spec    JobSpec
	dead    bool // nothing is working on it, whatever its status
	record

	set         *ScaleSet // while it is offered or assigned to one
	assigned    time.Time
	stranded    bool
	withdrawals int
	uuid        string
}

type record struct {
	status                  Progress
	conclusion              Conclusion
	created, started, ended time.Time
	runner                  *Runner
	hostedID                int64
	annotations             []Annotation
	reported                bool // steps holds all that the runner reported
	steps                   []Step
}

// AddJob adds a job to the latest attempt.
func (r *Run) AddJob(spec JobSpec) *Job {
	defer r.w.lock()()
	return r.addJob(spec)
}

func (r *Run) addJob(spec JobSpec) *Job {
	a := r.latest()
	for _, name := range spec.Needs {
		if a.job(name) == nil {
			panic(fmt.Sprintf("sandbox: add job %q before the job that needs it", name))
		}
	}
	spec.Name = cmp.Or(spec.Name, "train")
	switch {
	case spec.Labels != nil:
	case spec.On != nil:
		spec.Labels = spec.On.labels
	default:
		spec.Labels = []string{"ubuntu-latest"}
	}
	j := r.newJob(a, spec)
	j.annotations = failures(spec.Annotations)
	switch {
	case spec.Conclusion != "":
		j.status, j.conclusion, j.ended = Completed, spec.Conclusion, r.w.now.Add(-spec.EndedAgo)
		if spec.On != nil || spec.Hosted {
			j.assign(spec.On)
		}
	case spec.On != nil || spec.Hosted:
		j.start(spec.On)
	default:
		r.release(a)
	}
	j.created = r.w.now.Add(-max(spec.Age, spec.EndedAgo))
	j.started = j.created
	return j
}

func (r *Run) newJob(a *attempt, spec JobSpec) *Job {
	j := &Job{ID: 25_000_000_000 + r.w.nextID(), Name: spec.Name, run: r, attempt: a, spec: spec}
	j.created, j.started = r.w.now, r.w.now
	a.jobs, r.w.jobs[j.ID] = append(a.jobs, j), j
	return j
}

func (j *Job) queue() {
	w := j.run.w
	j.status, j.created, j.started, w.queued = Queued, w.now, w.now, append(w.queued, j)
	w.strandIfUnwanted(j)
	w.wake()
	w.after(24*time.Hour, func() {
		if j.status == Queued {
			j.finish(Cancelled, "The job has exceeded the maximum execution time while awaiting a runner for 24h0m0s")
		}
	})
}

// Start puts an unstarted job in progress on a runner, whatever its labels, or with nil on one of GitHub's machines.
// It reports false, and does nothing, if the job has started or the runner is removed or has a job.
func (j *Job) Start(on *Runner) bool {
	defer j.run.w.lock()()
	if j.status == InProgress || j.status == Completed || on != nil && (on.removal != nil || on.job != nil) {
		return false
	}
	j.start(on)
	return true
}

func (j *Job) start(on *Runner) {
	j.status, j.started, j.attempt.updated = InProgress, j.run.w.now, j.run.w.now
	j.assign(on)
	if on == nil {
		return
	}
	if on.job != nil {
		panic(fmt.Sprintf("sandbox: runner %s already has job %q", on.Name, on.job.Name))
	}
	on.job, on.busy = j, true
	if j.set != nil && !on.unannounced {
		j.set.announce("JobStarted", j)
	}
	if !on.alive {
		j.die()
	}
}

func (j *Job) assign(on *Runner) {
	if j.runner = on; on == nil {
		j.hostedID = 1_000_000_000 + j.run.w.nextID()
	}
}

// Dispatch does what GitHub's scheduler does: it starts each queued job that a live, free runner has all the labels
// for. It returns the jobs that it started.
func (w *World) Dispatch() []*Job {
	defer w.lock()()
	var queued, started []*Job
	for _, j := range w.jobs {
		if j.status == Queued {
			queued = append(queued, j)
		}
	}
	slices.SortFunc(queued, func(a, b *Job) int { return cmp.Compare(a.ID, b.ID) })
	for _, j := range queued {
		if i := slices.IndexFunc(w.runners, func(r *Runner) bool { return r.free() && r.suits(j) }); i >= 0 {
			j.start(w.runners[i])
			started = append(started, j)
		}
	}
	return started
}

// die ends the work. GitHub learns of it only when the job's lease runs out.
func (j *Job) die() {
	if !j.dead {
		j.dead = true
		j.run.w.after(silentJobFailsAfter, func() {
			j.report(Report{Failure, j.stepsEndingIn(""), failures([]string{LostCommunication})})
		})
	}
}

// Finish ends the job and releases those that need it. An ephemeral runner that saw it through is removed.
func (j *Job) Finish(conclusion Conclusion, annotations ...string) {
	defer j.run.w.lock()()
	j.finish(conclusion, annotations...)
}

func (j *Job) finish(conclusion Conclusion, annotations ...string) {
	if j.status == Completed {
		return
	}
	now := j.run.w.now
	j.status, j.conclusion, j.ended, j.attempt.updated = Completed, conclusion, now, now
	j.annotations = append(j.annotations, failures(annotations)...)
	if j.set != nil {
		j.set.release(j)
	}
	if r := j.runner; r != nil {
		r.job, r.busy = nil, r.stuck
		if r.ephemeral && r.alive && !r.stuck {
			r.remove(Removal{})
		}
	}
	j.run.release(j.attempt)
}

// SetStatus changes only what GitHub shows of an unstarted job, such as Waiting.
func (j *Job) SetStatus(status Progress) {
	defer j.run.w.lock()()
	if j.status != InProgress && j.status != Completed {
		j.status = status
	}
}

// Status is empty while the job waits on its needs.
func (j *Job) Status() Progress {
	defer j.run.w.lock()()
	return j.status
}

// Ended is zero until the job has ended.
func (j *Job) Ended() time.Time {
	defer j.run.w.lock()()
	return j.ended
}

// Conclusion is empty until the job has ended.
func (j *Job) Conclusion() Conclusion {
	defer j.run.w.lock()()
	return j.conclusion
}

// Runner is the self-hosted runner that took the job, or nil.
func (j *Job) Runner() *Runner {
	defer j.run.w.lock()()
	return j.runner
}

// RunnerName is what the job's steps have in RUNNER_NAME. It is empty until the job starts.
func (j *Job) RunnerName() string {
	defer j.run.w.lock()()
	switch {
	case j.runner != nil:
		return j.runner.Name
	case j.hostedID != 0:
		return hostedName(j.hostedID)
	}
	return ""
}

func hostedName(id int64) string { return fmt.Sprint("GitHub Actions ", id) }

// Run is the job's run.
func (j *Job) Run() *Run { return j.run }
