package launch

import (
	"cmp"
	"context"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/budget"
)

// budgetError is the budget's no to one candidate. A cheaper one may still fit.
type budgetError struct{ error }

func (e budgetError) Unwrap() error { return e.error }

func (p plan) deadline(c ec2.Candidate, launched time.Time) time.Time {
	deadline := launched.Add(p.req.MaxLifetime).Truncate(time.Second)
	return cloud.Earlier(deadline, cmp.Or(c.Until, deadline))
}

func (p plan) ask(c ec2.Candidate) budget.Ask {
	return budget.Ask{Offer: c.Offer, Disk: c.Disk, Deadline: p.deadline(c, p.aws.Now())}
}

// checkBudget refuses, before anything is made, a launch whose machines would fit in no placement.
func (p plan) checkBudget(ctx context.Context, count int) (first error) {
	for _, c := range p.candidates {
		err := p.req.Allowance.Check(ctx, p.ask(c), count)
		if err == nil {
			return nil
		}
		first = cmp.Or(first, err)
	}
	return first
}

// admit counts the machine against the budget, from before its launch call.
func (p plan) admit(ctx context.Context, c ec2.Candidate, r cloud.Record) error {
	if err := p.req.Allowance.Admit(ctx, budget.Ask{Offer: c.Offer, Disk: c.Disk, Deadline: r.Deadline, Runner: r.Runner}); err != nil {
		return budgetError{err}
	}
	return nil
}
