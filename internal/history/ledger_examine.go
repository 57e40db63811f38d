package history

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/awserr"
	"github.com/runnerctl/runnerctl/internal/console"
	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/internal/ledger"
	"github.com/runnerctl/runnerctl/internal/pace"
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
	lost   *LostJob
	err    error
}

// machine is as EC2 lists it or, without its tags, as the ledger remembers it.
func (g *endedEntry) machine() *cloud.Machine {
	if g.listed != nil && g.listed.Managed() {
		return g.listed
	}
	return new(g.Machine())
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
		if g.End.Examined && !u.awaitsRetry(g) || !g.End.Examined && (g.isNew || g.consoleIsDue(u.pass.Now())) {
			due = append(due, g)
		}
	}
	due = lo.Take(due, maxLookups)
	u.addPrices(ctx, due)
	asking, cancel := context.WithTimeout(ctx, ledgerWriteTimeout/2)
	defer cancel()
	pace.Each(len(due), func(i int) { due[i].err = u.examine(asking, due[i]) })

	byKind := map[ledger.Kind][]ledger.Entry{}
	for _, g := range due {
		u.found.NoteError(g.err)
		byKind[g.record] = append(byKind[g.record], g.Entry)
	}
	for _, kind := range []ledger.Kind{ledger.Examined, ledger.Closed} {
		if err := u.ledger.Record(ctx, u.pass.Now(), kind, byKind[kind]...); err != nil {
			return err
		}
	}
	for _, g := range due {
		if g.lost != nil {
			u.found.Lost = append(u.found.Lost, *g.lost)
		}
	}
	return nil
}

func (u *ledgerUpdate) addPrices(ctx context.Context, ended []*endedEntry) {
	entries := make([]ledger.Entry, len(ended))
	for i, g := range ended {
		entries[i] = g.Entry
	}
	tryLater := ledger.AddPrices(ctx, u.pass.Cloud, entries)
	for i, g := range ended {
		g.Entry, g.awaitsPrice = entries[i], tryLater && entries[i].Hourly == nil
	}
}

func (u *ledgerUpdate) examine(ctx context.Context, g *endedEntry) error {
	now, wasExamined, m := u.pass.Now(), g.End.Examined, g.machine()
	v := ledger.Evidence{Machine: g.listed}
	var consoleErr, jobsErr error
	if !wasExamined && g.listed != nil {
		v.Console, consoleErr = u.pass.Cloud.Console(ctx, *g.listed)
	}
	consoleDone := wasExamined || v.Console != "" || awserr.IsDenied(consoleErr) || consoleErr == nil && g.consoleIsDue(now)
	if !consoleDone {
		return consoleErr
	}

	v.Jobs, v.AllJobs, jobsErr = u.jobsOn(ctx, g, cmp.Or(console.Parse(v.Console).Reason, g.End.Console.Log().Reason))
	if errors.Is(jobsErr, evidence.ErrRunDeleted) {
		jobsErr = nil
	}
	working := slices.ContainsFunc(v.Jobs, func(j runner.Job) bool { return j.Status != runner.Completed })
	if g.listed == nil && g.isNew && (working || jobsErr != nil) && now.Before(g.Deadline) {
		return jobsErr // nothing shows that it has ended
	}
	g.Entry = g.Ended(v, now)

	last := lo.MaxBy(v.Jobs, func(a, b runner.Job) bool { return a.Started.After(b.Started) })
	end := End{Job: last.Original(v.Jobs), Machine: m, Console: g.End.Console.Log()}
	annotationsErr := u.pass.ReadAnnotations(ctx, &end)
	g.End.Cause, g.End.Examined = cmp.Or(string(end.Cause()), g.End.Cause), true
	var originErr error
	if g.Run != "" || jobsErr == nil { // without a run of its own it belongs to its first job, which may be missing yet
		originErr = u.addOrigins(ctx, &g.Entry)
	}

	unsettled := working || g.awaitsPrice || jobsErr != nil || originErr != nil || annotationsErr != nil && !end.AnnotationsDenied
	switch {
	case !u.awaitsRetry(g) && (!unsettled || now.Sub(g.End.Noticed) > examineFor):
		g.record, g.lost = ledger.Closed, end.lostWithoutRetries(now)
	case !wasExamined:
		g.record = ledger.Examined
	}
	return errors.Join(consoleErr, cmp.Or(jobsErr, originErr, annotationsErr))
}

// lostWithoutRetries names a job that its machine's end cut off, where no retry will.
func (e End) lostWithoutRetries(now time.Time) *LostJob {
	onPurpose := slices.Contains([]Cause{"", CauseStop, CauseCancelled, CauseTerminated, CauseTimedOut}, e.Cause())
	if ending.HasRetries(e.Machine) || onPurpose || !LooksLost(e.Job) || now.Sub(e.Completed) > examineFor {
		return nil
	}
	return &LostJob{e.Job, e.Cause()}
}
