package launch

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/runner"
)

// Check plans a launch, and makes its launch call as a dry run for each region, market and type.
// It returns the placements that are left, or all if none is, and every problem that it found.
func (l *Launcher) Check(ctx context.Context, req Request, planner Planner) ([]Placement, []error) {
	p, problems := l.plan(ctx, req, planner)
	if p.usageMayNotFit != nil {
		req.Log.Note("jobs may get no usage figures, since with them %v", p.usageMayNotFit)
	}
	refused, errs := new(unavailablePlacements), make([]error, len(req.Regions))
	pace.Each(len(errs), func(i int) { errs[i] = l.dryRun(ctx, p, planner, req.Regions[i], refused) })
	problems = append(problems, errs...)

	var all, left []Placement
	for _, c := range p.candidates {
		if all = append(all, c.Placement); refused.find(c, time.Time{}) == nil {
			left = append(left, c.Placement)
		}
	}
	for _, r := range refused.refusals {
		switch {
		case len(left) > 0:
			req.Log.Warn("%s is left out: %s", r.Of, r.Cause)
		case r.Remedy == ChangeSettings:
			problems = append(problems, &InputError{r.Err})
		default:
			problems = append(problems, r.Err)
		}
	}
	if len(left) == 0 {
		left = all
	}
	if len(left) > 0 {
		err := room{p, l.fleet}.check(ctx, req.Count)
		if _, full := errors.AsType[tooManyError](err); full && req.CapacityTimeout > 0 {
			req.Log.Warn("a launch would have to wait: %v", err)
		} else {
			problems = append(problems, err)
		}
	}
	return left, problems
}

func (l *Launcher) dryRun(ctx context.Context, p plan, planner Planner, region string, refused *unavailablePlacements) error {
	var accepted []cloud.Offer
	for _, c := range p.candidates {
		offer := cloud.Offer{Type: c.Type, Market: c.Market}
		if c.Region != region || slices.Contains(accepted, offer) {
			continue
		}
		admitted, err := l.gates.admit(ctx, c, refused, time.Time{})
		if err != nil {
			return err
		}
		if !admitted {
			continue
		}
		err = planner.DryRun(ctx, c, p.record(c, &registration{name: runner.NewName(l.fleet.Now())}, l.fleet.Now()))
		refusal, isRefusal := errors.AsType[*Refusal](err)
		switch _, isInput := errors.AsType[*InputError](err); {
		case err == nil:
			accepted = append(accepted, offer)
		case isInput:
			return err
		case isRefusal:
			refused.add(refusal)
		default: // the cloud's own fault, after which a launch would go on to the next region
			refused.add(&Refusal{Of: c, Remedy: TryLater, Cause: err.Error(), Err: err})
		}
	}
	return nil
}
