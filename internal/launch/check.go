package launch

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/guest"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/runner"
)

// Check plans a launch, and makes its launch call as a dry run for each region, market and type.
// It returns the placements that are left, or all if none is, and every problem that it found.
func (l *Launcher) Check(ctx context.Context, req Request, engine *ec2.Engine) ([]cloud.Placement, []error) {
	p, problems := l.plan(ctx, req, engine)
	if tooLarge, ok := errors.AsType[*guest.TooLargeError](p.usageMayNotFit); ok && tooLarge.Over > realJITSaves {
		req.Log.Note("jobs may get no usage figures, since with them %v", p.usageMayNotFit)
	}
	refused, errs := new(unavailablePlacements), make([]error, len(req.Regions))
	pace.Each(len(errs), func(i int) { errs[i] = l.dryRun(ctx, p, req.Regions[i], refused) })
	problems = append(problems, errs...)

	var all, left []cloud.Placement
	for _, c := range p.candidates {
		all = append(all, c.Placement)
		if refused.find(c, time.Time{}) == nil {
			left = append(left, c.Placement)
		}
	}
	barred := lo.Uniq(lo.FilterMap(p.candidates, func(c ec2.Candidate, _ int) (*ec2.Refusal, bool) { return c.Barred, c.Barred != nil }))
	for _, r := range slices.Concat(barred, refused.refusals) {
		switch {
		case len(left) > 0:
			req.Log.Warn("%s is left out: %s", r.Of, r.Cause)
		case r.Remedy == ec2.ChangeSettings:
			problems = append(problems, input.Mistake(r.Err))
		default:
			problems = append(problems, r.Err)
		}
	}
	if len(left) == 0 {
		left = all
	}
	if len(left) > 0 {
		err := machineLimit{p}.check(ctx, req.Count)
		if _, full := errors.AsType[tooManyError](err); full && req.CapacityTimeout > 0 {
			req.Log.Warn("a launch would have to wait: %v", err)
		} else {
			problems = append(problems, err)
		}
		problems = append(problems, p.checkBudget(ctx, req.Count))
	}
	return left, Problems(append(problems, p.engine.Ready())...)
}

func (l *Launcher) dryRun(ctx context.Context, p plan, region string, refused *unavailablePlacements) error {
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
		record := p.record(c, &registration{name: runner.NewName(p.aws.Now())}, p.aws.Now())
		err = p.creator.DryRun(ctx, c, p.req.Order(c.Placement, record, nil))
		refusal, isRefusal := errors.AsType[*ec2.Refusal](err)
		switch {
		case err == nil:
			accepted = append(accepted, offer)
		case input.IsMistake(err):
			return err
		case isRefusal:
			refused.add(refusal)
		default: // EC2's own fault, after which a launch would go on to the next region
			refused.add(&ec2.Refusal{Of: c, Remedy: ec2.TryLater, Cause: err.Error(), Err: err})
		}
	}
	return nil
}
