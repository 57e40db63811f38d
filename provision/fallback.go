package provision

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/report"
)

// How often each machine may be tried again, for each kind of bad luck.
const (
	maxReplacements = 2 // of a machine whose GPUs do not answer
	maxDoubts       = 2 // after a launch call with no clear outcome
	maxThrottles    = 5
)

// The pauses between rounds through all placements.
const firstBackOff, longestBackOff = 5 * time.Second, time.Minute

// errRuledOut means that a candidate was refused, to this machine or another.
var errRuledOut = errors.New("the placement is ruled out")

// seeker is one machine's way through the candidates.
type seeker struct {
	*starter
	ticket *ticket // nil until the first attempt
	round  time.Time

	replacements, doubts, throttles int
}

// provide goes round the candidates until one gives a runner that is online.
func (s *starter) provide(ctx context.Context) (Started, error) {
	k := &seeker{starter: s}
	giveUp := time.Now().Add(s.opts.CapacityTimeout)
	for backOff := firstBackOff; ; backOff = min(2*backOff, longestBackOff) {
		k.round = time.Now()
		for _, c := range s.plan.candidates {
			if machine, err := k.try(ctx, c); !errors.Is(err, errRuledOut) {
				return machine, err
			}
		}
		causes, hopeful := s.explainRefusals(ctx, k.round)
		left := time.Until(giveUp)
		if !hopeful || left <= 0 {
			return Started{}, s.noMachine(causes, hopeful)
		}
		s.phase("no capacity in any placement; trying again in %s, for up to %s", report.Span(min(backOff, left)), report.Span(left))
		if err := pace.Pause(ctx, min(backOff, left)); err != nil {
			return Started{}, err
		}
	}
}

// try stays with one candidate for as long as what goes wrong is not its fault.
func (k *seeker) try(ctx context.Context, c candidate) (Started, error) {
	for k.board.against(c, k.round) == nil {
		if err := k.renewTicket(ctx, c); err != nil {
			return Started{}, err
		}
		admitted, err := k.board.admit(ctx, c, k.round)
		if err != nil {
			return Started{}, err
		}
		if !admitted {
			break
		}
		machine, err := k.attempt(ctx, c, k.ticket)
		k.log(ctx, c, err)
		if err == nil || ctx.Err() != nil {
			return machine, err
		}
		if err := k.recover(ctx, err); err != nil {
			return Started{}, err
		}
	}
	return Started{}, errRuledOut
}

func (k *seeker) renewTicket(ctx context.Context, c candidate) (err error) {
	if k.ticket != nil && k.ticket.serves(c) {
		return nil
	}
	if k.ticket != nil {
		k.discard(ctx, k.ticket)
	}
	k.ticket, err = k.issue(ctx, c.kind.Arch)
	return err
}

// recover returns nil where the launch can go on after a failed attempt.
func (k *seeker) recover(ctx context.Context, err error) error {
	refused, isRefusal := errors.AsType[*refusal](err)
	boot, isBoot := errors.AsType[*BootError](err)
	_, isDoubt := errors.AsType[doubt](err)
	switch {
	case isRefusal && refused.kind != cloud.Throttled:
		k.board.post(refused)
		return nil
	case isRefusal && k.throttles < maxThrottles:
		k.throttles++
		return pace.Pause(ctx, time.Duration(k.throttles)*time.Second)
	case isRefusal:
		return fmt.Errorf("EC2 keeps throttling launches in %s (%w): try again later, or start fewer machines at once", refused.of.Region, err)
	case isDoubt && k.doubts < maxDoubts:
		k.doubts++
		return nil
	case isBoot && boot.badGPU && k.replacements < maxReplacements:
		k.replacements++
		k.warn("replacing %s, whose GPUs did not all answer (%d of %d)", boot.InstanceID, k.replacements, maxReplacements)
		return nil
	}
	return err
}

func (k *seeker) log(ctx context.Context, c candidate, err error) {
	attempt := Attempt{Placement: c.Placement, InstanceID: k.ticket.machine.ID}
	_, refused := errors.AsType[*refusal](err)
	_, doubted := errors.AsType[doubt](err)
	switch {
	case err == nil:
	case ctx.Err() != nil:
		attempt.Failure = "given up with the rest of the launch"
	case refused || doubted:
		k.phase("no %s: %v", c, err)
		fallthrough
	default:
		attempt.Failure = err.Error()
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.attempts = append(k.attempts, attempt)
}

// explainRefusals says why each candidate is ruled out, and whether waiting could help with any.
func (s *starter) explainRefusals(ctx context.Context, round time.Time) (causes []string, hopeful bool) {
	var seen []*refusal
	for _, c := range s.plan.candidates {
		r := s.board.against(c, round)
		if slices.Contains(seen, r) {
			continue
		}
		seen = append(seen, r)
		cause, passes := fmt.Sprintf("%s: %s", r.of, r.cause), r.passes()
		if r.kind == cloud.OverQuota {
			cause, passes = s.explainQuota(ctx, r.of)
		}
		causes, hopeful = append(causes, cause), hopeful || passes
	}
	return causes, hopeful
}

func (s *starter) explainQuota(ctx context.Context, c candidate) (cause string, passes bool) {
	ctx, cancel := context.WithTimeout(ctx, optionalTimeout)
	defer cancel()
	quota := cloud.QuotaOf(c.Type, c.Market)
	state, passes := "has no room", true
	if limit, err := s.aws.QuotaVCPUs(ctx, c.Region, quota); err == nil {
		state, passes = fmt.Sprintf("is %d vCPUs, which leaves no room", limit), limit >= c.kind.VCPUs
	}
	return fmt.Sprintf("the quota %q in %s %s for the %d vCPUs of a %s: raise it at %s",
		quota.Name, c.Region, state, c.kind.VCPUs, c.Type, quota.URL(c.Region)), passes
}

func (s *starter) noMachine(causes []string, hopeful bool) error {
	text := "EC2 refused every placement"
	if s.opts.CapacityTimeout > 0 && hopeful {
		text += " for " + report.Span(s.opts.CapacityTimeout)
	}
	text += ":\n  " + strings.Join(causes, "\n  ")
	if hopeful {
		text += "\nList more in --instance-type, --subnet or --region, or wait longer with --capacity-timeout"
	}
	return errors.New(text)
}
