package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/console"
	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/runner"
)

// rerunWindow is how long after a run was last read its re-run may go out.
// No attempt starts and finishes within it, so the run cannot have moved on unseen.
const rerunWindow = 10 * time.Second

// retryLostJobs runs again the jobs that lost their machine or asked to be
// resumed. GitHub's attempt number is the only counter, so there is none to lose.
func (p *pass) retryLostJobs(ctx context.Context) {
	byRun := p.ourMachinesByRun()
	for _, ref := range slices.SortedFunc(maps.Keys(byRun), compareRuns) {
		if !slices.ContainsFunc(byRun[ref], func(s evidence.Subject) bool { return s.Machine.Retries > 0 }) {
			continue
		}
		v, worthTelling := p.retry(ctx, ref, byRun[ref])
		p.report.problem(v.Err)
		if worthTelling {
			p.report.Runs = append(p.report.Runs, v)
		}
	}
}

// ourMachinesByRun groups the machines in sight, live or not. Runs whose
// machines are all at work are left out, which keeps a healthy fleet cheap.
func (p *pass) ourMachinesByRun() map[runner.RunRef][]evidence.Subject {
	atWork := p.atWork()
	byRun := map[runner.RunRef][]evidence.Subject{}
	for i := range p.inSight {
		if scope, ours := p.scopeOf(&p.inSight[i]); ours {
			s := evidence.Ours(&p.inSight[i], scope)
			byRun[s.Run] = append(byRun[s.Run], s)
		}
	}
	maps.DeleteFunc(byRun, func(ref runner.RunRef, subjects []evidence.Subject) bool {
		return ref == runner.RunRef{} || !slices.ContainsFunc(subjects, func(s evidence.Subject) bool { return !atWork[s.Machine.ID] })
	})
	return byRun
}

func (p *pass) atWork() map[string]bool {
	ids := map[string]bool{}
	for _, c := range p.live {
		ids[c.Machine.ID] = c.reason == Working || c.reason == Booting || c.reason == Unknown
	}
	return ids
}

func compareRuns(a, b runner.RunRef) int {
	return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Repo.String(), b.Repo.String()))
}

// casualty is a job of the run's latest attempt that did not succeed on one of our machines.
type casualty struct {
	evidence.Subject
	job runner.Job
}

// reclaimed reports whether EC2 took the machine from under the job. The
// shutdown can fail a step before it reaches the runner, which then reports
// a failure like any other.
func (c casualty) reclaimed() bool {
	m := c.Machine
	return m.StateReason == cloud.SpotReclaim && !m.Halted.IsZero() && m.Halted.Before(c.job.Completed)
}

func (p *pass) retry(ctx context.Context, ref runner.RunRef, subjects []evidence.Subject) (v RunVerdict, worthTelling bool) {
	v = RunVerdict{Kind: Failed, Run: ref}
	run, casualties, err := p.casualties(ctx, ref, subjects)
	if v.Err = err; len(casualties) == 0 {
		return v, false
	}
	v.Attempt, v.Job = run.Attempt, casualties[0].job.Name
	if run.Conclusion == runner.Cancelled {
		v.Detail = "the run was cancelled"
		return v, true
	}

	var lost []casualty
	for _, c := range casualties {
		f, err := p.fateOf(ctx, c)
		if v.Err = err; err != nil {
			v.Detail = firstSentence(err)
			return v, true
		}
		if len(lost) == 0 || f.onPurpose {
			v.Job, v.Detail = c.job.Name, f.words
		}
		if f.onPurpose {
			return v, true // a re-run would bring this job back with the others
		}
		if f.retry && c.Machine.Retries > 0 {
			lost = append(lost, c)
		}
	}
	switch {
	case len(lost) == 0:
	case run.Attempt > lost[0].Machine.Retries:
		v.Detail += fmt.Sprintf("; it has had its %s", report.Count(lost[0].Machine.Retries, "re-run"))
	case run.Status != runner.Completed:
		v.Detail += "; it will be run again once the run has finished"
	default:
		v.Detail += fmt.Sprintf("; retry %d of %d", run.Attempt, lost[0].Machine.Retries)
		p.rerun(ctx, &v, run, startJobOf(lost, run.Attempt))
	}
	return v, true
}

func (p *pass) casualties(ctx context.Context, ref runner.RunRef, subjects []evidence.Subject) (runner.Run, []casualty, error) {
	run, err := p.observer.Run(ctx, ref)
	if errors.Is(err, evidence.ErrRunDeleted) || err == nil && run.Conclusion == runner.Success {
		return run, nil, nil
	}
	if err != nil {
		return run, nil, err
	}
	readJobs := p.observer.Jobs
	if run.Status == runner.Completed {
		readJobs = p.GitHub.Jobs // the survey's may be older than the run's end, and miss a job that was stopped
	}
	jobs, err := readJobs(ctx, ref)
	var found []casualty
	for _, job := range jobs {
		if job.Attempt != run.Attempt || job.Status != runner.Completed || job.Conclusion == runner.Success {
			continue
		}
		if i := slices.IndexFunc(subjects, func(s evidence.Subject) bool { return s.Ran(job) }); i >= 0 {
			found = append(found, casualty{subjects[i], job})
		} else if _, ours := runner.NameTime(job.RunnerName); ours {
			found = append(found, casualty{p.machineNamed(job.RunnerName, ref), job})
		}
	}
	if !slices.ContainsFunc(found, func(c casualty) bool { return c.Machine.Retries > 0 }) {
		return run, nil, err
	}
	return run, found, err
}

// machineNamed returns the machine, with no retries of its own, on which a job
// of the run ended although the run's machines in sight do not include it. It
// has no ID where EC2 has forgotten it, or its region could not be read.
func (p *pass) machineNamed(name string, ref runner.RunRef) evidence.Subject {
	var m cloud.Machine
	if i := slices.IndexFunc(p.inSight, func(m cloud.Machine) bool { return m.Runner == name }); i >= 0 {
		m = p.inSight[i]
	}
	m.Retries = 0
	return evidence.Subject{Machine: &m, Run: ref}
}

// fate is what became of a job.
type fate struct {
	words     string
	retry     bool
	onPurpose bool
}

func (p *pass) fateOf(ctx context.Context, c casualty) (fate, error) {
	// The pass may have listed the machine before whatever ended the job, such as a `stop`.
	if m := c.Machine; m.ID != "" && !m.Gone() {
		found, err := p.Cloud.Find(ctx, []string{m.Region}, []string{m.ID})
		if err != nil {
			return fate{}, err
		}
		if c.Machine = new(cloud.Machine); len(found) > 0 {
			c.Machine = &found[0]
		}
	}
	annotated, err := p.GitHub.Cause(ctx, c.Run.Repo, c.job)
	// EC2 can show this one by itself, to a token that may not read annotations.
	if err != nil && (!runner.IsDenied(err) || !c.reclaimed()) {
		return fate{}, err
	}
	if c.Machine.ID == "" {
		return fate{words: "its machine is out of sight, and may have been ended on purpose", onPurpose: annotated == runner.RunnerLost}, nil
	}
	// Without the console, a job that ran out of memory could pass for one whose runner was lost.
	text, err := p.Cloud.Console(ctx, *c.Machine)
	if err != nil && !cloud.IsDenied(err) && annotated == runner.RunnerLost {
		return fate{}, err
	}
	p.report.noteError(err)
	// The job's conclusion is left out: a runner that is shut down can report its job as cancelled.
	cause := diagnose(snapshot{Subject: c.Subject}, console.Parse(text), annotated)
	return fateBy(c, annotated, cause), nil
}

// fateBy holds the rules for retries.
func fateBy(c casualty, annotated runner.Cause, cause Cause) fate {
	m := c.Machine
	endedFirst := m.Halted.IsZero() || !m.Halted.After(c.job.Completed)
	switch {
	case m.Ended == ending.Stop || m.Ended == ending.Rollback:
		return fate{words: "its machine was ended by `runnerctl stop`", onPurpose: true}
	case terminatedByHand(m) && endedFirst:
		return fate{words: "somebody terminated its machine", onPurpose: true}
	case cause == CauseStall:
		return fate{words: "it was ended for being quiet"}
	case annotated == runner.AskedResume:
		return fate{words: "it exited 75, asking to be resumed", retry: true}
	case c.reclaimed(), annotated == runner.RunnerLost && cause == CauseSpotReclaim:
		return fate{words: "EC2 reclaimed its spot machine", retry: true}
	case annotated == runner.RunnerLost && cause == CauseDeadline:
		return fate{words: "its machine reached its deadline", retry: true}
	case annotated == runner.OwnFailure && c.job.Conclusion == runner.Cancelled:
		return fate{words: "it was cancelled"}
	case annotated == runner.OwnFailure:
		return fate{words: "it failed by itself"}
	case annotated == runner.OutOfMemory || cause == CauseMemory:
		if m.OnOOM == "" || m.OnOOM == m.Type {
			return fate{words: "it ran out of memory on " + m.Type + ", and --on-oom names no other type"}
		}
		return fate{words: "it ran out of memory; the next attempt gets " + m.OnOOM, retry: true}
	case annotated == runner.OutOfDisk || cause == CauseDisk:
		return fate{words: "it filled its disk, and would again: raise --disk-size"}
	}
	return fate{words: "its runner went silent", retry: true}
}

// startJobOf returns the job that launched all these machines in this
// attempt, or 0 for the whole run. Re-running only the failed jobs would leave
// them waiting for the label of a dead machine.
func startJobOf(lost []casualty, attempt int) int64 {
	id := lost[0].Machine.StartJob
	for _, c := range lost {
		if _, launchedIn, _ := runner.ParseRunURL(c.Machine.Run); c.Machine.StartJob != id || launchedIn != attempt {
			return 0
		}
	}
	return id
}

// rerun starts the attempt after the one that was judged, unless somebody has already.
func (p *pass) rerun(ctx context.Context, v *RunVerdict, judged runner.Run, fromJob int64) {
	if p.DryRun {
		v.Rerun = true
		return
	}
	if v.Err = p.writes.Wait(ctx); v.Err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, rerunWindow)
	defer cancel()
	run, err := p.GitHub.Run(ctx, v.Run)
	if err == nil && run != judged {
		err = runner.ErrRunState
	}
	if err == nil {
		err = p.GitHub.Rerun(ctx, v.Run, fromJob)
		// GitHub has been seen to refuse single jobs of a reusable workflow. If it
		// refused because the run has moved on, it refuses the whole run too.
		if fromJob != 0 && errors.Is(err, runner.ErrRunState) {
			err = p.GitHub.Rerun(ctx, v.Run, 0)
		}
	}
	if errors.Is(err, runner.ErrRunState) {
		v.Detail += "; not run again from here: " + err.Error()
		return
	}
	v.Rerun, v.Err = err == nil, err
}
