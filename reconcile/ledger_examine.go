package reconcile

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/console"
	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/internal/ledger"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/internal/retry"
	"github.com/runnerctl/runnerctl/runner"
)

// examineFor is how long an entry stays open for a price or a GitHub that cannot be read, or for a job that still shows in progress.
const examineFor = 24 * time.Hour

// endedEntry is an ended machine on its way to being closed.
type endedEntry struct {
	ledger.Entry
	listed *cloud.Machine // nil where EC2 has forgotten it
	isNew  bool           // the ledger lacks its end

	awaitsPrice bool // its lookup failed for a cause that may pass

	record ledger.Kind // what to write; empty for nothing
	lost   *RunVerdict
	err    error
}

// machine is as EC2 lists it or, without its tags, as the ledger remembers it.
func (g *endedEntry) machine() *cloud.Machine {
	if g.listed != nil && g.listed.Managed() {
		return g.listed
	}
	return machineOf(&g.Entry)
}

func machineOf(e *ledger.Entry) *cloud.Machine {
	m := e.Machine()
	if m.Ended == "" && m.StateReason == cloud.TerminatedByCall {
		m.Tags = nil // they may have been lost before anybody read the reason in them
	}
	return &m
}

// consoleIsDue reports whether EC2 should by now show all the console that it ever will.
func (g *endedEntry) consoleIsDue(now time.Time) bool {
	ended := g.End.Noticed
	if g.listed != nil && !g.listed.Halted.IsZero() {
		ended = g.listed.Halted
	}
	return g.listed == nil || now.Sub(ended) >= console.BlankAfterEnd
}

// examineEnded adds the jobs, the console and the cause to ended machines, and closes those of which no more can be learned.
func (u *ledgerUpdate) examineEnded(ctx context.Context) error {
	var due []*endedEntry
	for _, g := range u.gone {
		// A machine that has only now been noticed may have ended long ago, and be forgotten by the next pass.
		if g.End.Examined && !u.awaitsRetry(g) || !g.End.Examined && (g.isNew || g.consoleIsDue(u.opts.Cloud.Now())) {
			due = append(due, g)
		}
	}
	due = atMost(maxLookups, due)
	u.addPrices(ctx, due)
	asking, cancel := context.WithTimeout(ctx, ledgerWriteTimeout/2)
	defer cancel()
	pace.Each(len(due), func(i int) { due[i].err = u.examine(asking, due[i]) })

	byKind := map[ledger.Kind][]ledger.Entry{}
	for _, g := range due {
		u.report.noteError(g.err)
		byKind[g.record] = append(byKind[g.record], g.Entry)
	}
	for _, kind := range []ledger.Kind{ledger.Examined, ledger.Closed} {
		if err := u.opts.Ledger.Record(ctx, u.opts.Cloud.Now(), kind, byKind[kind]...); err != nil {
			return err
		}
	}
	for _, g := range due {
		if g.lost != nil {
			u.report.Runs = append(u.report.Runs, *g.lost)
		}
	}
	return nil
}

func (u *ledgerUpdate) addPrices(ctx context.Context, ended []*endedEntry) {
	entries := make([]ledger.Entry, len(ended))
	for i, g := range ended {
		entries[i] = g.Entry
	}
	tryLater := ledger.AddPrices(ctx, u.opts.Cloud, entries)
	for i, g := range ended {
		g.Entry, g.awaitsPrice = entries[i], tryLater && entries[i].Hourly == nil
	}
}

func (u *ledgerUpdate) examine(ctx context.Context, g *endedEntry) error {
	now, wasExamined, m := u.opts.Cloud.Now(), g.End.Examined, g.machine()
	v := ledger.Evidence{Machine: g.listed}
	var consoleErr, jobsErr error
	if !wasExamined && g.listed != nil {
		v.Console, consoleErr = u.opts.Cloud.Console(ctx, *g.listed)
	}
	consoleDone := wasExamined || v.Console != "" || cloud.IsDenied(consoleErr) || consoleErr == nil && g.consoleIsDue(now)
	if !consoleDone {
		return consoleErr
	}

	subject := evidence.Ours(m, g.RunnerScope())
	v.Jobs, jobsErr = u.jobsOn(ctx, subject, g.End.Jobs)
	v.AllJobs = jobsErr == nil && ranNoOthers(subject, len(v.Jobs), cmp.Or(console.Parse(v.Console).Reason, g.End.Console.Log().Reason))
	if errors.Is(jobsErr, evidence.ErrRunDeleted) {
		jobsErr = nil
	}
	working := slices.ContainsFunc(v.Jobs, func(j runner.Job) bool { return j.Status != runner.Completed })
	if g.listed == nil && g.isNew && (working || jobsErr != nil) && now.Before(g.Deadline) {
		return jobsErr // nothing shows that it has ended
	}
	g.Entry = g.Ended(v, now)

	var last *runner.Job
	if len(v.Jobs) > 0 {
		// Of a job and its copy in a later attempt, the original has the annotations.
		last = new(original(slices.MaxFunc(v.Jobs, func(a, b runner.Job) int { return a.Started.Compare(b.Started) }), v.Jobs))
	}
	annotated, annotationsErr := u.pass.postmortem.annotationsOf(ctx, last)
	cause := diagnose(snapshotOf(m, last), g.End.Console.Log(), annotated)
	g.End.Cause, g.End.Examined = cmp.Or(string(cause), g.End.Cause), true
	originErr := u.addOrigin(ctx, &g.Entry)

	unsettled := working || g.awaitsPrice || jobsErr != nil || originErr != nil ||
		annotationsErr != nil && !errors.Is(annotationsErr, errNoAnnotations)
	switch {
	case !u.awaitsRetry(g) && (!unsettled || now.Sub(g.End.Noticed) > examineFor):
		g.record, g.lost = ledger.Closed, lostWithoutRetries(m, last, cause, now)
	case !wasExamined:
		g.record = ledger.Examined
	}
	return errors.Join(consoleErr, cmp.Or(jobsErr, originErr, annotationsErr))
}

// jobsOn reads the runs that launched or claimed the machine, and any other that it is known to have worked for.
func (u *ledgerUpdate) jobsOn(ctx context.Context, s evidence.Subject, known []ledger.Job) (ran []runner.Job, _ error) {
	runs := []runner.RunRef{s.Run, s.Claimer()}
	for _, job := range known {
		run, _, _ := runner.ParseRunURL(job.URL)
		runs = append(runs, run)
	}
	slices.SortFunc(runs, compareRuns)
	for _, run := range slices.Compact(runs) {
		if run.ID == 0 {
			continue
		}
		jobs, err := u.pass.assessor.observer.Jobs(ctx, run)
		if errors.Is(err, runner.ErrNotFound) {
			_, runErr := u.pass.assessor.observer.Run(ctx, run)
			err = cmp.Or(runErr, err)
		}
		if err != nil {
			return ran, err
		}
		ran = append(ran, slices.DeleteFunc(slices.Clone(jobs), func(j runner.Job) bool { return !s.Ran(j) })...)
	}
	return ran, nil
}

// ranNoOthers reports whether the jobs that were found are all that the machine ran. Any run may have used a shared one.
func ranNoOthers(s evidence.Subject, found int, guardReason string) bool {
	neverWorked := s.Machine.Ended == ending.Idle || slices.Contains([]Cause{CauseIdle, CauseBoot, CauseBadGPU}, guardCauses[guardReason])
	return !s.Shared() || !s.Machine.ManyJobs && (found > 0 || neverWorked)
}

// lostWithoutRetries names a job that its machine's end cut off, where the retrier will not.
func lostWithoutRetries(m *cloud.Machine, job *runner.Job, cause Cause, now time.Time) *RunVerdict {
	onPurpose := slices.Contains([]Cause{"", CauseStop, CauseCancelled, CauseTerminated, CauseTimedOut}, cause)
	if job == nil || ending.HasRetries(m) || onPurpose || !retry.LooksLost(*job) || now.Sub(job.Completed) > examineFor {
		return nil
	}
	run, _, _ := runner.ParseRunURL(job.URL)
	return &RunVerdict{Kind: Failed, Run: run, Attempt: job.Attempt, Job: job.Name, Lost: true, Detail: "cause: " + report.Words(cause) + "; it has no --retries"}
}
