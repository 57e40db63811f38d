package launch

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/console"
	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/internal/retry"
	"github.com/runnerctl/runnerctl/runner"
)

// historyTimeout bounds the look at earlier attempts, which a launch can do without.
const historyTimeout = 15 * time.Second

type jobReader interface {
	Jobs(context.Context, runner.RunRef) ([]runner.Job, error)
	Annotations(context.Context, runner.Scope, runner.Job) (runner.Signs, error)
}

// jobsOfRun returns the jobs of the calling run in all its attempts.
func jobsOfRun(ctx context.Context, github jobReader, w Workflow) ([]runner.Job, error) {
	if w.Run.ID == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, OptionalTimeout)
	defer cancel()
	return github.Jobs(ctx, w.Run)
}

// ownJob finds the calling job by its runner, since a job is not told its own
// id. It returns a zero Job unless exactly one fits.
func (w Workflow) ownJob(jobs []runner.Job) runner.Job {
	fitting := slices.DeleteFunc(slices.Clone(jobs), func(j runner.Job) bool {
		return j.Status != runner.InProgress || j.RunnerName == "" || j.RunnerName != w.RunnerName
	})
	if len(fitting) != 1 {
		return runner.Job{}
	}
	return fitting[0]
}

// Losses are what cost the calling job its machines in earlier attempts.
type Losses struct {
	SpotMachine string // the id, or else the runner's name, of one that the cloud took back or gave notice for
	OutOfMemory bool
	// consoleDue is when a console that is blank for now, and is the only record of a job's end, can be read.
	consoleDue time.Time
}

// EarlierLosses looks through the earlier attempts of the request's run. With OnOOM, it may wait minutes for a console.
func (l *Launcher) EarlierLosses(ctx context.Context, req Request) Losses {
	w := req.Workflow
	if w.Attempt < 2 {
		return Losses{}
	}
	past := history{attempt: w.Attempt}
	req.Log.OptionalError(ctx, waitOutOutage(ctx, req.Log, func() error {
		limited, cancel := context.WithTimeout(ctx, historyTimeout)
		defer cancel()
		var machinesErr, jobsErr error
		past.machines, machinesErr = l.fleet.Like(limited, req.Regions, cloud.Record{Run: strings.TrimSuffix(w.Run.URL(1), "1")})
		past.jobs, jobsErr = jobsOfRun(ctx, l.github, w)
		return errors.Join(machinesErr, jobsErr)
	}))
	past.own = w.ownJob(past.jobs)

	lost := past.losses(ctx, l.fleet, l.github, req)
	if wait := lost.consoleDue.Sub(l.fleet.Now()); req.OnOOM != "" && !lost.OutOfMemory && wait > 0 {
		req.Log.Note("waiting until %s for the last attempt's console, which tells whether it ran out of memory", report.Time(lost.consoleDue))
		if pace.Pause(ctx, wait) == nil {
			lost = past.losses(ctx, l.fleet, l.github, req)
		}
	}
	return lost
}

func (h history) losses(ctx context.Context, fleet inspector, github jobReader, req Request) (lost Losses) {
	ctx, cancel := context.WithTimeout(ctx, historyTimeout)
	defer cancel()
	silentSince := map[string]time.Time{} // by the runner's name
	for _, job := range h.jobs {
		if job.Conclusion != runner.Failure && job.Conclusion != runner.Cancelled || !h.served(job) {
			continue
		}
		annotated, err := github.Annotations(ctx, req.Workflow.Run.Repo, job)
		if req.Log.OptionalError(ctx, err); annotated.SpotNotice {
			lost.SpotMachine = job.RunnerName
		}
		lost.OutOfMemory = lost.OutOfMemory || annotated.OutOfMemory
		if job.Conclusion == runner.Failure && (annotated.RunnerLost || retry.LooksLost(job)) {
			silentSince[job.RunnerName] = job.Completed
		}
	}
	for _, m := range h.machines {
		if !h.launched(m) {
			continue
		}
		// A job that starved its runner, or left on a spot notice, may show it nowhere but on the console.
		var text string
		if !h.succeededOn(m) {
			var err error
			text, err = fleet.Console(ctx, m)
			req.Log.OptionalError(ctx, err)
			if since, silent := silentSince[m.Runner]; silent && text == "" && err == nil && m.Gone() && !ending.ByEC2(&m) {
				due := cmp.Or(m.Halted, since).Add(console.BlankAfterEnd)
				lost.consoleDue = slices.MaxFunc([]time.Time{lost.consoleDue, due}, time.Time.Compare)
			}
		}
		log := console.Parse(text)
		if m.StateReason == cloud.SpotReclaim || log.SpotNotice {
			lost.SpotMachine = m.ID
		}
		lost.OutOfMemory = lost.OutOfMemory || log.OOMKills > 0
	}
	return lost
}

// history tells what the calling job launched in earlier attempts from what
// the run's other jobs did. Job ids change with each attempt, and names do not.
type history struct {
	own      runner.Job // zero where unknown, which makes everything the caller's
	attempt  int
	jobs     []runner.Job
	machines []cloud.Machine
}

func (h history) launched(m cloud.Machine) bool {
	_, attempt, _ := runner.ParseRunURL(m.Run)
	starter, known := First(h.jobs, func(j runner.Job) bool { return j.ID == m.StartJob })
	return m.Managed() && attempt < h.attempt && (!known || h.own.ID == 0 || starter.Name == h.own.Name)
}

// served reports whether the job ran on a machine that the calling job launched.
func (h history) served(job runner.Job) bool {
	if m, remembered := First(h.machines, func(m cloud.Machine) bool { return m.Runner == job.RunnerName }); remembered {
		return h.launched(m)
	}
	// EC2 forgets a machine within hours, but a runner's name says when it was launched.
	named, ours := runner.NameTime(job.RunnerName)
	return ours && (h.own.ID == 0 || slices.ContainsFunc(h.jobs, func(j runner.Job) bool {
		return j.Name == h.own.Name && !named.Before(j.Started) && !named.After(j.Completed)
	}))
}

func (h history) succeededOn(m cloud.Machine) bool {
	on := slices.DeleteFunc(slices.Clone(h.jobs), func(j runner.Job) bool { return j.RunnerName != m.Runner })
	return len(on) > 0 && !slices.ContainsFunc(on, func(j runner.Job) bool { return j.Conclusion != runner.Success })
}
