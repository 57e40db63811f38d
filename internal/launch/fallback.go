package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/pace"
)

// How often each machine may be tried again, for each kind of bad luck.
const (
	maxReplacements   = 2 // of a machine whose GPUs do not answer
	maxAmbiguousCalls = 2 // in a region and a round
	maxThrottles      = 5 // in a region and a round
)

const (
	// The pauses between rounds through all placements.
	firstBackOff, longestBackOff = 5 * time.Second, time.Minute
	// ambiguousPause doubles, so that the tries in the last region span an outage of ten seconds.
	ambiguousPause = 4 * time.Second
)

// errRuledOut means that a candidate was refused, to this machine or another.
var errRuledOut = errors.New("the placement is ruled out")

// fallbackLoop is one machine's way through the candidates.
type fallbackLoop struct {
	plan
	poller     *poller
	gates      *regionGates
	refused    *unavailablePlacements // in this launch
	remembered *unavailablePlacements // for later launches
	registrar  registrar
	waits      waitLimit
	rollback   *rollback
	attempts   *syncList[Attempt]

	registration         *registration // nil until the first attempt
	round                time.Time
	replacements         int
	ambiguous, throttles map[string]int // by region
}

// provide goes round the candidates until one gives a runner that is online.
func (f *fallbackLoop) provide(ctx context.Context) (Started, error) {
	pauses := backoff.ExponentialBackOff{InitialInterval: firstBackOff, MaxInterval: longestBackOff, Multiplier: 2, RandomizationFactor: 0.2}
	wait := capacityWait{plan: f.plan, limit: f.waits}
	for began, waited := time.Now(), time.Duration(0); ; waited = time.Since(began) {
		f.round, f.ambiguous, f.throttles = time.Now(), map[string]int{}, map[string]int{}
		var (
			ruledOut   []ec2.Candidate
			overBudget error
		)
		for _, c := range f.candidates {
			machine, err := f.try(ctx, c)
			switch _, tooDear := errors.AsType[budgetError](err); {
			case tooDear:
				overBudget = cmp.Or(overBudget, err)
			case errors.Is(err, errRuledOut):
				ruledOut = append(ruledOut, c)
			default:
				return machine, err
			}
		}
		if len(ruledOut) == 0 {
			return Started{}, overBudget
		}
		refused := f.refused.round(ctx, ruledOut, f.round)
		if f.pool != nil { // the pool decides whether to try again, since its job may have been cancelled
			return Started{}, errors.Join(refused.poolFailure(), overBudget)
		}
		pause, cutShort := wait.pauseAfter(ctx, refused, pauses.NextBackOff())
		if pause <= 0 {
			return Started{}, errors.Join(refused.failure(waited, cutShort), overBudget)
		}
		if err := pace.Pause(ctx, pause); err != nil {
			return Started{}, err
		}
	}
}

// try stays with one candidate for as long as what goes wrong is not its fault.
func (f *fallbackLoop) try(ctx context.Context, c ec2.Candidate) (Started, error) {
	for f.refused.find(c, f.round) == nil {
		if err := f.req.Allowance.Check(ctx, f.ask(c), 1); err != nil { // so that it costs no registration, and no turn
			return Started{}, budgetError{err}
		}
		if err := f.renewRegistration(ctx, c); err != nil {
			return Started{}, err
		}
		admitted, err := f.gates.admit(ctx, c, f.refused, f.round)
		if err != nil {
			return Started{}, err
		}
		if !admitted {
			break
		}
		attempt := attempt{plan: f.plan, poller: f.poller, hasOtherRegion: f.hasOtherRegion(c) || f.pool != nil && len(f.req.Regions) > 1}
		machine, err := attempt.run(ctx, c, f.registration)
		f.report(ctx, c, err)
		if err == nil || ctx.Err() != nil {
			return machine, err
		}
		if err := f.recover(ctx, c, err); err != nil {
			return Started{}, err
		}
	}
	return Started{}, errRuledOut
}

func (f *fallbackLoop) renewRegistration(ctx context.Context, c ec2.Candidate) (err error) {
	if f.registration != nil && f.registration.reusableFor(c) {
		return nil
	}
	if f.registration != nil {
		f.rollback.discard(ctx, f.registration)
	}
	f.registration, err = f.registrar.newRegistration(ctx, c.Kind.Arch)
	return err
}

// recover returns nil where the launch can go on after a failed attempt.
func (f *fallbackLoop) recover(ctx context.Context, c ec2.Candidate, err error) error {
	refused, isRefusal := errors.AsType[*ec2.Refusal](err)
	boot, isBoot := errors.AsType[*BootError](err)
	_, isAmbiguous := errors.AsType[ambiguousLaunchError](err)
	switch {
	case isRefusal && refused.Throttled:
		return f.recoverFromThrottling(ctx, refused)
	case isRefusal:
		f.ruleOut(refused)
		return nil
	case isAmbiguous:
		return f.recoverFromAmbiguity(ctx, c, err)
	case isBoot && boot.badGPU && f.replacements < maxReplacements:
		f.replacements++
		f.req.Log.Warn("replacing %s, whose GPUs did not all answer (%d of %d)", boot.InstanceID, f.replacements, maxReplacements)
		return nil
	}
	return err
}

func (f *fallbackLoop) recoverFromThrottling(ctx context.Context, r *ec2.Refusal) error {
	region := r.Of.Region
	if f.throttles[region]++; f.throttles[region] <= maxThrottles {
		return pace.Pause(ctx, time.Duration(f.throttles[region])*time.Second)
	}
	r.Cause = fmt.Sprintf("EC2 keeps throttling launches in %s (%s): try again later, or start fewer machines at once", region, r.Cause)
	f.ruleOut(r)
	return nil
}

// recoverFromAmbiguity follows a fault of EC2's own, which may be one zone's or the
// whole region's. It moves to another zone if there is one, and then gives the region up.
func (f *fallbackLoop) recoverFromAmbiguity(ctx context.Context, c ec2.Candidate, err error) error {
	r := &ec2.Refusal{Of: c, Remedy: ec2.TryLater, Cause: err.Error(), Err: err}
	if f.ambiguous[c.Region]++; f.ambiguous[c.Region] > maxAmbiguousCalls || errors.Is(err, errSilentRegion) {
		f.ruleOut(r)
		return nil
	}
	if f.anyOpen(func(other ec2.Candidate) bool { return other.Region == c.Region && other.Zone != c.Zone }) {
		r.Covers = func(other ec2.Candidate) bool { return other.Zone == c.Zone }
		f.ruleOut(r)
	}
	if f.hasOtherRegion(c) {
		return nil
	}
	return pace.Pause(ctx, ambiguousPause<<(f.ambiguous[c.Region]-1))
}

func (f *fallbackLoop) ruleOut(r *ec2.Refusal) {
	r.At = time.Now()
	if f.refused.add(r); r.Remedy == ec2.TryLater { // any other may be due to this launch's settings
		f.remembered.add(r)
	}
}

// anyOpen reports whether such a candidate is still to be tried in this round.
func (f *fallbackLoop) anyOpen(match func(ec2.Candidate) bool) bool {
	return slices.ContainsFunc(f.candidates, func(c ec2.Candidate) bool { return match(c) && f.refused.find(c, f.round) == nil })
}

func (f *fallbackLoop) hasOtherRegion(c ec2.Candidate) bool {
	return f.anyOpen(func(other ec2.Candidate) bool { return other.Region != c.Region })
}

func (f *fallbackLoop) report(ctx context.Context, c ec2.Candidate, err error) {
	attempt := Attempt{Placement: c.Placement, InstanceID: f.registration.machine.ID}
	refused, isRefusal := errors.AsType[*ec2.Refusal](err)
	_, isAmbiguous := errors.AsType[ambiguousLaunchError](err)
	if err != nil {
		attempt.Failure = err.Error()
	}
	switch {
	case err == nil:
		f.explainChoice(c)
	case ctx.Err() != nil:
		attempt.Failure = "given up with the rest of the launch"
	case isRefusal && refused.Remedy != ec2.TryLater && f.anyOpen(func(other ec2.Candidate) bool { return !refused.RulesOut(other) }):
		// It will be refused in every launch, and a fallback that works would hide that.
		f.req.Log.Warn("no %s: %v", c, err)
	case isRefusal || isAmbiguous:
		f.req.Log.Phase("no %s: %v", c, err)
	}
	f.attempts.add(attempt)
}
