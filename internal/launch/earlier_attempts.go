package launch

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/history"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/progress"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/runner"
)

// historyTimeout bounds the look at earlier attempts, which a launch can do without.
const historyTimeout = 15 * time.Second

// jobsOfRun returns the jobs of the calling run in all its attempts.
func jobsOfRun(ctx context.Context, github *runner.Client, w Workflow) ([]runner.Job, error) {
	if w.Run.ID == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, ec2.OptionalTimeout)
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

// losses are what cost the calling job its machines in earlier attempts.
type losses struct {
	spotMachine string // the id, or else the runner's name, of one that EC2 took back or gave notice for
	outOfMemory bool
	// consoleDue is when a console that is blank for now, and is the only record of a job's end, can be read.
	consoleDue time.Time
}

// AfterEarlierLosses returns the request's Spec, less the settings that cost this job a machine in an earlier attempt.
func (l *Launcher) AfterEarlierLosses(ctx context.Context, req Request) cloud.Spec {
	spec := req.Spec
	if req.Workflow.Attempt < 2 || spec.OnOOM == "" && spec.Market != cloud.SpotFirst {
		return spec
	}
	lost := l.earlierLosses(ctx, req)
	if lost.spotMachine != "" && spec.Market == cloud.SpotFirst {
		req.Log.Note("EC2 took back spot machine %s in an earlier attempt, so this one is on-demand", lost.spotMachine)
		spec.Market = cloud.OnDemand
	}
	if lost.outOfMemory && spec.OnOOM != "" {
		req.Log.Note("an earlier attempt ran out of memory, so this one gets %s", spec.OnOOM)
		spec.InstanceTypes, spec.Need = []string{spec.OnOOM}, cloud.Need{}
	}
	return spec.Resolved()
}

// earlierLosses looks through the earlier attempts of the request's run. With OnOOM, it may wait minutes for a console.
func (l *Launcher) earlierLosses(ctx context.Context, req Request) losses {
	w := req.Workflow
	past := earlierAttempts{attempt: w.Attempt}
	req.Log.OptionalError(ctx, waitOutOutage(ctx, req.Log, func() error {
		limited, cancel := context.WithTimeout(ctx, historyTimeout)
		defer cancel()
		found, machinesErr := l.aws.List(limited, req.Regions, cloud.Query{Run: w.Run})
		jobs, jobsErr := jobsOfRun(ctx, l.github, w)
		past.jobs, past.machines = jobs, slices.DeleteFunc(found.Machines, func(m cloud.Machine) bool { return m.Run.ID != w.Run.ID })
		return errors.Join(machinesErr, jobsErr)
	}))
	past.own = w.ownJob(past.jobs)

	reader := &history.Reader{Cloud: l.aws, GitHub: l.github}
	lost := past.losses(ctx, reader, req.Log)
	if wait := lost.consoleDue.Sub(l.aws.Now()); req.OnOOM != "" && !lost.outOfMemory && wait > 0 {
		req.Log.Note("waiting until %s for the last attempt's console, which tells whether it ran out of memory", report.Time(lost.consoleDue))
		if pace.Pause(ctx, wait) == nil {
			lost = past.losses(ctx, reader, req.Log)
		}
	}
	return lost
}

func (h earlierAttempts) losses(ctx context.Context, reader *history.Reader, log *progress.Log) (lost losses) {
	ctx, cancel := context.WithTimeout(ctx, historyTimeout)
	defer cancel()
	for _, end := range h.ends() {
		// A job that starved its runner, or left on a spot notice, may show it nowhere but on the console.
		if end.Conclusion != runner.Success {
			log.OptionalError(ctx, reader.Read(ctx, &end))
		}
		if end.ShowsSpotLoss() {
			lost.spotMachine = cmp.Or(lo.FromPtr(end.Machine).ID, end.RunnerName)
		}
		lost.outOfMemory = lost.outOfMemory || end.ShowsOutOfMemory()
		lost.consoleDue = cloud.Later(lost.consoleDue, end.BlankUntil())
	}
	return lost
}

// ends has each job that ran on the calling job's machines, and each of those machines that ran none.
func (h earlierAttempts) ends() (ends []history.End) {
	for _, job := range h.jobs {
		if job.Status == runner.Completed && job.Original(h.jobs).ID == job.ID && h.served(job) {
			ends = append(ends, history.End{Job: job, Machine: h.machineOf(job)})
		}
	}
	for _, m := range h.machines {
		if h.launched(m) && !slices.ContainsFunc(ends, func(end history.End) bool { return end.RunnerName == m.Runner }) {
			ends = append(ends, history.End{Machine: &m})
		}
	}
	return ends
}

func (h earlierAttempts) machineOf(job runner.Job) *cloud.Machine {
	if i := slices.IndexFunc(h.machines, func(m cloud.Machine) bool { return m.Runner == job.RunnerName }); i >= 0 {
		return &h.machines[i]
	}
	return nil
}

// earlierAttempts tells what the calling job launched in earlier attempts from what
// the run's other jobs did. Job ids change with each attempt, and names do not.
type earlierAttempts struct {
	own      runner.Job // zero where unknown, which makes everything the caller's
	attempt  int
	jobs     []runner.Job
	machines []cloud.Machine
}

func (h earlierAttempts) launched(m cloud.Machine) bool {
	starter, known := lo.Find(h.jobs, func(j runner.Job) bool { return j.ID == m.StartJob })
	return m.Managed() && m.Run.Attempt < h.attempt && (!known || h.own.ID == 0 || starter.Name == h.own.Name)
}

// served reports whether the job ran on a machine that the calling job launched.
func (h earlierAttempts) served(job runner.Job) bool {
	if m := h.machineOf(job); m != nil {
		return h.launched(*m)
	}
	// EC2 forgets a machine within hours, but a runner's name says when it was launched.
	named, ours := runner.NameTime(job.RunnerName)
	return ours && (h.own.ID == 0 || slices.ContainsFunc(h.jobs, func(j runner.Job) bool {
		return j.Name == h.own.Name && !named.Before(j.Started) && !named.After(j.Completed)
	}))
}
