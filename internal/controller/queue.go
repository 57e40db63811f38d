package controller

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/samber/lo"
	"golang.org/x/time/rate"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/internal/status"
	"github.com/runnerctl/runnerctl/runner"
)

const (
	// unheardAfter is how long GitHub may take to assign a queued job to a set that has room.
	unheardAfter = 20 * time.Second
	// passedOverAfter is how long a job may stay queued beside a runner that is online and idle.
	passedOverAfter = 25 * time.Second
	// countLag is how long a job may run before a set's count shows it.
	countLag = time.Minute

	// The look at the queue takes at most a fifth of the smallest hourly quota, and a third of the 900 calls in a minute.
	queueQuota, queueCallSpace = 1000, 200 * time.Millisecond
	queueTimeout               = time.Minute
)

// queueView is what GitHub's REST API shows of a pool's jobs. A scale set is told only of those that it has room for, and at times not of those.
type queueView struct {
	jobs  []status.WaitingJob
	asked time.Time
	// unheard is set while a job has no machine that could be meant for it.
	unheard bool
	// By run: jobs that stayed queued beside an idle machine, and jobs that the runner group does not admit.
	passedOver, excluded map[int64]bool
	nextProbe            time.Time // not before then is another machine launched for a job that GitHub has not assigned
	lastNews             time.Time // of a job's start or end. A reading from before then is out of date.
	// allFound is when every job that the set counts as running was last found on a machine.
	allFound time.Time
}

// watchQueue reads the queue for all pools together, and tells of the jobs that wait for a reason that people must mend.
func (c *Controller) watchQueue(ctx context.Context) {
	var (
		quota   = rate.NewLimiter(queueQuota/rate.Limit(time.Hour.Seconds()), queueQuota)
		checks  = checkRuns{Controller: c, done: map[string]time.Time{}}
		waiting []status.WaitingJob
	)
	for pause := min(c.opts.Watch, tick); pace.Pause(ctx, pause) == nil; {
		began, charged := time.Now(), c.opts.GitHub.Charged()
		var calls int
		earlier := lo.Keyify(lo.Map(waiting, func(w status.WaitingJob, _ int) int64 { return w.ID }))
		waiting, calls = c.readQueue(ctx)
		for _, w := range waiting {
			if _, told := earlier[w.ID]; w.Reason == status.Labels && !told {
				c.opts.Log.Warn("job fits no pool", "pool", w.Pool, "job", w.Name, "run", w.Run().URL(0), "reason", w.Reason, "detail", w.Detail)
			}
		}
		spent := min(c.opts.GitHub.Charged()-charged, calls, queueQuota)
		checks.add(ctx, waiting)
		pause = max(max(c.opts.Watch, time.Duration(calls)*queueCallSpace)-time.Since(began), quota.ReserveN(time.Now(), spent).Delay())
	}
}

// readQueue returns the waiting jobs of the pools that this copy serves, and how many calls that took.
func (c *Controller) readQueue(ctx context.Context) (waiting []status.WaitingJob, calls int) {
	ctx, cancel := context.WithTimeout(ctx, queueTimeout)
	defer cancel()
	var repos []runner.Scope
	asked, running := c.now(), map[*poolRunner]int{}
	for _, p := range c.allPools() {
		p.locked(func(s *state) {
			if s.isOurs() {
				running[p] = s.counts.Running
				repos = lo.Union(repos, lo.MapToSlice(lo.Assign(s.waiting, s.started), func(_ string, j *job) runner.Scope { return j.run.Repo }))
			}
		})
	}
	if len(running) == 0 {
		return nil, 0
	}
	queue := status.ReadQueue(ctx, c.opts.GitHub, c.opts.Scope, repos)
	if c.remark("the queue", report.Remarks{Problems: queue.Problems}) && !errors.Is(ctx.Err(), context.Canceled) {
		c.opts.Log.Warn("queued jobs not read", "error", queue.Problems[0].Error())
	}
	pools := lo.Map(c.Status(), func(s Status, _ int) status.Pool { return s.Pool })
	byPool := lo.GroupBy(status.Explain(ctx, c.opts.GitHub, pools, queue.Waiting, asked), func(w status.WaitingJob) string { return w.Pool })
	for p := range running {
		jobs := byPool[p.name]
		excluded := p.excludedRuns(ctx, jobs)
		p.update(func(s *state) {
			s.learnJobs(queue.Running, asked)
			s.noteAllFound(queue.Running, running[p], asked)
			s.learnQueue(jobs, excluded, asked)
		})
		waiting = append(waiting, jobs...)
	}
	return waiting, queue.Calls
}

// excludedRuns spares the pool a machine for jobs of a repository that its runner group does not admit.
func (p *poolRunner) excludedRuns(ctx context.Context, jobs []status.WaitingJob) map[int64]bool {
	if !p.opts.Scope.IsOrg() {
		return nil
	}
	excluded := map[int64]bool{}
	for repo, its := range lo.GroupBy(jobs, func(w status.WaitingJob) runner.Scope { return w.Run().Repo }) {
		_, admission, _ := p.opts.GitHub.GroupFor(ctx, p.opts.Scope, p.settings().Spec.RunnerGroup, runner.RunRef{Repo: repo})
		for _, job := range its {
			excluded[job.RunID] = admission.Excluded != ""
		}
	}
	return excluded
}

func (s *state) learnQueue(jobs []status.WaitingJob, excluded map[int64]bool, asked time.Time) {
	q := &s.queue
	q.jobs, q.asked, q.excluded, q.unheard = jobs, asked, excluded, false
	for _, started := range s.started {
		if !started.heard.Before(asked) {
			q.drop(started)
		}
	}
	q.passedOver = lo.PickByKeys(q.passedOver, lo.Map(q.jobs, func(w status.WaitingJob, _ int) int64 { return w.RunID }))
	spare := lo.Filter(s.live(), func(m *machine, _ int) bool { return m.state == Starting || m.state == Idle })
	for _, job := range s.servable() {
		// A job that a set was never told of goes to the next runner that registers, and to none that was there before.
		meantForIt := func(m *machine) bool { return !m.Created.Before(job.Created) }
		if slices.ContainsFunc(spare, func(m *machine) bool {
			return m.state == Idle && m.seenIdle.Before(asked) && m.seenIdle.Sub(cloud.Later(m.since, job.Created)) > passedOverAfter && (meantForIt(m) || len(s.waiting) > 0)
		}) {
			s.log.Warn("job passed over", "job", job.Name, "run", job.Run().URL(0), "reason", status.NotServed, "detail", "GitHub leaves it queued beside an idle machine")
			q.passedOver[job.RunID], q.nextProbe = true, s.now.Add(2*s.Spec.IdleTimeout)
		} else if asked.Sub(job.Created) > unheardAfter && asked.After(q.lastNews) && !slices.ContainsFunc(spare, meantForIt) {
			q.unheard = true
		}
	}
}

// servable returns the queued jobs that a new machine of the pool could get.
func (s *state) servable() []status.WaitingJob {
	return lo.Reject(s.queue.jobs, func(w status.WaitingJob, _ int) bool {
		return w.Reason == status.Labels || s.queue.passedOver[w.RunID] || s.queue.excluded[w.RunID]
	})
}

// drop takes out a job that has started.
func (q *queueView) drop(started *job) {
	q.jobs = lo.Reject(q.jobs, func(w status.WaitingJob, _ int) bool { return w.RunID == started.run.ID && w.Name == started.name })
}

// noteAllFound compares the count of running jobs at that time with the jobs that ran on the pool's machines both before and after it.
func (s *state) noteAllFound(inProgress []runner.Job, counted int, at time.Time) {
	found := lo.CountBy(inProgress, func(job runner.Job) bool { return s.started[job.RunnerName] != nil && at.Sub(job.Started) > countLag })
	if found == counted && s.listening() {
		s.queue.allFound = at
	}
}
