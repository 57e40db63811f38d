package ending

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/scaleset"
	"github.com/runnerctl/runnerctl/runner"
)

// deregister removes the machines' runners. GitHub usually refuses if a job has just arrived.
func (r retirement) deregister(ctx context.Context, all targets) {
	if r.ender.DryRun {
		return
	}
	// A `start --reuse-idle` that claimed a machine during the check still sees its runner, and counts on it.
	r.rereadTags(ctx, all.due(func(t *target) bool {
		return t.reading.Machine.ManyJobs && t.respects.Has(Claimed) && !t.reading.Adopted()
	}))

	all, ctx, cancel := withinMaxAge(ctx, all.due(anyTarget))
	defer cancel()
	ctx, done := r.ender.Step(ctx)
	defer done()
	errs := make([]error, len(all))
	pace.Each(len(all), func(i int) { errs[i] = r.removeRunners(ctx, all[i]) })
	for i, t := range all {
		if errors.Is(errs[i], runner.ErrBusy) {
			t.outcome.KeptBy = Busy
		} else if errs[i] != nil {
			t.reading.Unknown = errs[i]
			r.judge(t)
		}
	}
}

func (r retirement) removeRunners(ctx context.Context, t *target) error {
	if reading := t.reading; reading.Adopted() && !reading.Retired() {
		// If this process died after the removal, nothing else would tell the next pass that the machine is its to end.
		t.outcome.Err = r.ender.Cloud.RecordRetirement(ctx, reading.Machine, reading.Runners[0].Scope.String())
		if t.outcome.Err != nil {
			return nil //nolint:nilerr // the outcome has it
		}
	}
	for _, reg := range t.reading.Runners {
		err := r.ender.remove(ctx, t.reading.Machine, reg)
		if errors.Is(err, runner.ErrNotFound) {
			t.notFound = true
		} else if err != nil {
			return err
		}
	}
	t.outcome.Deregistered = true
	return nil
}

// remove asks the scale set service where it can, since that knows of a job sooner than the REST API does.
func (e *Ender) remove(ctx context.Context, m *cloud.Machine, reg evidence.Registration) error {
	// Of our runners, only a scale set's show no labels.
	if inScaleSet := m != nil && m.Pool != "" || m == nil && len(reg.Labels) == 0; !inScaleSet {
		return e.GitHub.Remove(ctx, reg.Scope, reg.ID)
	}
	switch err := e.GitHub.ScaleSets(reg.Scope).Remove(ctx, reg.ID); {
	case errors.Is(err, scaleset.ErrRunnerBusy):
		return runner.ErrBusy
	case errors.Is(err, scaleset.ErrNoRunner):
		return runner.ErrNotFound
	case errors.Is(err, runner.ErrNotFound): // the sign-in's, which says nothing about the runner
		return errors.New(err.Error())
	default:
		return err
	}
}

// checkAfterRemoval looks for a job that arrived while the runners were being removed.
// It reuses no earlier search. Its answer does not age, since no later job can arrive.
func (r retirement) checkAfterRemoval(ctx context.Context, all targets) {
	observer, after := evidence.NewObserver(r.ender.GitHub), make([]*evidence.Reading, len(all))
	read := observer.ReadJobs
	for i, t := range all {
		after[i] = &evidence.Reading{Subject: t.reading.Subject, Facts: evidence.Facts{RunState: t.reading.RunState}}
		// A token that may only read gets a 404 too, and an adopted machine may have gained a runner.
		if t.notFound || t.reading.Adopted() {
			read = observer.ReadInFull
		}
	}
	step, done := r.ender.Step(ctx)
	defer done()
	read(step, after)

	for i, t := range all {
		if left := after[i].Runners; len(left) > 0 {
			t.outcome.Deregistered = false
			after[i].Unknown = fmt.Errorf("GitHub did not remove runner %s: check that the token may write, as docs/setup.md describes", left[0].Name)
		}
		if after[i].Working != nil || after[i].Busy() {
			t.reading.Facts = after[i].Facts
		}
		t.reading.Unknown = cmp.Or(after[i].Unknown, t.reading.Unknown)
	}
	r.judge(all...)
	r.rereadTagsAndResetAge(ctx, all.due(func(t *target) bool { return t.reading.Age() > RenewAfter }))
}
