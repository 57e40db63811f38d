package simulation

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/runnerctl/runnerctl/internal/sandbox"
)

// run is the truth about a workflow run.
type run struct {
	*sandbox.Run
	repo       string
	launches   []launchSpec // what its start job does
	real       *realStart   // set in their place, where that is the real Start
	retries    int
	onOOM      bool              // --on-oom names a larger type
	knowsStart bool              // its machines are tagged with the start job
	wants      map[string]string // each job's self-hosted label, by the job's name

	attempt      int
	attemptBegan time.Time
	lastOver     time.Time // when it was last seen complete
	rescued      int       // the attempt that a reconciler cancelled
	deleted      bool
	branch       string
	cancelledAt  time.Time // when a person cancelled this attempt
	replacedAt   time.Time // when a newer run of its branch began
}

func (r *run) String() string {
	if r == nil {
		return "no run"
	}
	return "run " + strconv.FormatInt(r.ID, 10)
}

// job is the truth about a job.
type job struct {
	*sandbox.Job
	run           *run
	label         string // empty for one of GitHub's machines
	on            *machine
	queued, began time.Time
	failure       failure
	leftOnNotice  bool // it failed in order to be resumed, or on a spot notice
	cancelled     bool // by a person or a rescue, while it was unfinished
}

// A failure is what made a job fail, where that was not the loss of its machine.
type failure int

const (
	ownFault        failure = iota + 1 // a step failed, or it ran out of disk
	killedForMemory                    // it ran out of memory, and says so
	starved                            // it ran out of memory, which shows only on the console
	onPurpose                          // somebody ended its machine under it
)

func (j *job) String() string { return fmt.Sprintf("job %q of %v", j.Name, j.run) }

func (s *sim) newRun(in string) *run {
	branch := "branch-" + strconv.Itoa(len(s.runs))
	r := &run{Run: s.w.AddRun(sandbox.RunSpec{Repo: in, Branch: branch}), repo: in, branch: branch, wants: map[string]string{}}
	s.runs = append(s.runs, r)
	return r
}

// cancel is a person's cancel.
func (s *sim) cancel(r *run) {
	s.watch()
	r.cancelledAt = s.now()
	for _, j := range s.current(r) {
		j.cancelled = j.Status() != sandbox.Completed
	}
	r.Cancel()
	for _, p := range s.processes {
		if p.run == r && p.command == startCommand {
			p.kill() // a signal, after which its calls still go out
		}
	}
}

// push begins a newer run of a run's workflow and branch.
func (s *sim) push() bool {
	r, found := pick(s.dice, s.runs, func(r *run) bool { return r.launches != nil && r.replacedAt.IsZero() })
	if found {
		s.tell("  to %v", r)
		s.w.AddRun(sandbox.RunSpec{Repo: r.repo, Branch: r.branch})
		r.replacedAt = s.now()
	}
	return found
}

// startWorkflow begins the usual workflow: a start job, and a job for each machine that it launches.
func (s *sim) startWorkflow() *run {
	r := s.newRun(repo)
	r.retries, r.onOOM, r.knowsStart = oneOf(s.dice, 0, 1, 1, 2), s.percent(25), s.percent(50)
	r.AddJob(sandbox.JobSpec{Name: "start"})
	for n := range oneOf(s.dice, 1, 2) {
		l := launchSpec{scope: s.anyScope(), run: r, label: fmt.Sprintf("runnerctl-%d-%d", r.ID, n), many: s.percent(30), shared: s.percent(20)}
		if l.shared {
			l.label = "gpu"
		}
		r.launches = append(r.launches, l)
		s.queue(r, l.label, "start")
		if l.many && s.percent(50) {
			s.queue(r, l.label, "start")
		}
	}
	if s.percent(30) {
		r.AddJob(sandbox.JobSpec{Name: "report", Needs: []string{oneOf(s.dice, "start", "train-0")}, Always: true})
	}
	s.tell("%v begins, with %d retries", r, r.retries)
	return r
}

func (s *sim) queue(r *run, label string, needs ...string) *sandbox.Job {
	name := "train-" + strconv.Itoa(len(r.wants))
	r.wants[name] = label
	return r.AddJob(sandbox.JobSpec{Name: name, Labels: []string{label}, Needs: needs})
}

// queueFor has a job ask for the machine: one of its own run or, if it is shared, of any.
func (s *sim) queueFor(m *machine) {
	r := m.run
	switch {
	case m.worksUnseen() && s.percent(40):
		r = s.newRun(siblingRepo)
	case m.shared && (r == nil || r.Status() == sandbox.Completed || s.percent(70)):
		r = s.newRun(repo)
	case r == nil || r.Status() == sandbox.Completed && !r.RerunFailed():
		return
	}
	s.queue(r, m.label)
	s.tell("%v queues a job for %s", r, m.label)
	s.watch()
}

// advanceRun does what Actions would: it runs the hosted jobs, and ends the run after the last job.
func (s *sim) advanceRun(r *run, now time.Time) {
	if attempt := r.Attempt(); attempt != r.attempt {
		r.attempt, r.attemptBegan, r.cancelledAt = attempt, now, time.Time{}
	}
	if r.Status() == sandbox.Completed {
		r.lastOver = now
		return
	}
	over, conclusion := true, sandbox.Success
	for _, each := range r.Jobs() {
		status := each.Status()
		if status == sandbox.Queued && s.jobs[each] == nil {
			s.jobs[each] = &job{Job: each, run: r, label: r.wants[each.Name], queued: now}
			s.runHosted(s.jobs[each])
		}
		if over = over && status == sandbox.Completed; each.Conclusion() == sandbox.Failure || each.Conclusion() == sandbox.Cancelled {
			conclusion = sandbox.Failure
		}
	}
	if over && len(r.Jobs()) > 0 {
		r.Complete(conclusion)
		r.lastOver = now
		s.tell("%v ends attempt %d in %s", r, r.attempt, r.Conclusion())
	}
}

func (s *sim) runHosted(j *job) {
	if j.label != "" || s.calm {
		return
	}
	j.Start(nil)
	j.began = s.now()
	if j.Name == "start" && j.run.real != nil {
		s.runStart(j)
		return
	}
	takes := oneOf(s.dice, 20*time.Second, 20*time.Second, 40*time.Minute, 2*time.Hour)
	if j.Name == "start" {
		takes = 15 * time.Second
	}
	s.after(takes, func() {
		if j.Status() != sandbox.InProgress {
			return
		}
		if j.Name == "start" {
			for _, l := range j.run.launches {
				s.launch(l)
			}
		}
		j.Finish(sandbox.Success)
	})
}

// mayDispatch is GitHub's scheduler, which is usually quick.
func (s *sim) mayDispatch() {
	if s.percent(80) {
		s.dispatch()
	}
}

func (s *sim) dispatch() {
	s.watch()
	for _, started := range s.w.Dispatch() {
		j := s.jobs[started]
		j.on, j.began = s.machineOf(started.Runner()), s.now()
		j.on.jobs, j.on.everyJob = append(j.on.jobs, j), append(j.on.everyJob, j)
		lie := s.percent(s.liars)
		started.Runner().SetBusy(!lie)
		s.tell("%v starts on %v; busy shows %t", j, j.on, !lie)
	}
}

// current returns the jobs of the run's latest attempt that have been queued.
func (s *sim) current(r *run) (jobs []*job) {
	for _, each := range r.Jobs() {
		if j := s.jobs[each]; j != nil {
			jobs = append(jobs, j)
		}
	}
	return jobs
}

// awaiting returns a job that has been queued for the machine for so long, where a reconciler would look.
func (s *sim) awaiting(m *machine, atLeast time.Duration) *job {
	for _, r := range s.runs {
		if r.repo != repo || !m.shared && r != m.run {
			continue
		}
		for _, j := range s.current(r) {
			if j.Status() == sandbox.Queued && j.label == m.label && s.now().Sub(j.queued) >= atLeast {
				return j
			}
		}
	}
	return nil
}

// runNamed finds the run that a call's target, a run's or a job's id, belongs to.
func (s *sim) runNamed(target string) *run {
	id, _ := strconv.ParseInt(target, 10, 64)
	for _, r := range s.runs {
		if r.ID == id || slices.ContainsFunc(r.Jobs(), func(j *sandbox.Job) bool { return j.ID == id }) {
			return r
		}
	}
	return nil
}
