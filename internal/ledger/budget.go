package ledger

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/report"
)

const (
	budgetTimeout = 30 * time.Second
	// budgetRefresh is how often a long-lived process reads the month's cost again.
	budgetRefresh = time.Minute
)

// LowBudget is the Share from which people are told.
const LowBudget = 0.8

// Budget bounds the cost of the instances in each calendar month, in UTC. It never ends a machine.
type Budget struct {
	Ledger *Ledger
	USD    float64
	Now    func() time.Time

	last atomic.Pointer[reading]
}

type reading struct {
	spent Spending
	err   error
}

// Spending is a month's cost so far.
type Spending struct {
	Month     time.Time // its beginning
	Cost      cloud.Total
	BudgetUSD float64
	Skipped   []Skipped
}

// Share is the part of the budget that is spent: 1 or more once it is reached.
func (s Spending) Share() float64 {
	if s.BudgetUSD == 0 {
		return 1
	}
	return s.Cost.USD / s.BudgetUSD
}

func (s Spending) String() string {
	text := fmt.Sprintf("%s has cost %s of a budget of %s", s.Month.Format("January"), report.Dollars(&s.Cost.USD), report.Dollars(&s.BudgetUSD))
	if s.Cost.Unknown > 0 {
		text += ", without " + report.Count(s.Cost.Unknown, "machine") + " of unknown price"
	}
	return text
}

// ErrBudgetReached is wrapped by the refusal of a budget that is spent, as opposed to one that cannot be read.
var ErrBudgetReached = errors.New("the budget is reached")

// Check reads the month's cost. It returns an error if no machine may be launched.
func (b *Budget) Check(ctx context.Context) (Spending, error) {
	ctx, cancel := context.WithTimeout(ctx, budgetTimeout)
	defer cancel()
	now := b.Now().UTC()
	spent := Spending{Month: time.Date(now.Year(), now.Month(), 1, 0, 0, 0, 0, time.UTC), BudgetUSD: b.USD}
	month := cloud.Between(spent.Month, spent.Month.AddDate(0, 1, 0))
	var err error
	spent.Skipped, err = b.Ledger.scan(ctx, cloud.Between(spent.Month, now), quick, func(e *Entry) {
		if part := e.Billed(now).Within(month); part.Hours() > 0 {
			spent.Cost.Add(part.Cost(e.Hourly))
		}
	})
	if err != nil {
		spent, err = Spending{}, fmt.Errorf("nothing is launched while the budget cannot be checked: %w", err)
	} else if spent.Share() >= 1 {
		err = fmt.Errorf("%w: %s. Nothing is launched until %s, unless --budget is raised", ErrBudgetReached, spent, month.Until.Format("2 January"))
	}
	b.last.Store(&reading{spent, err})
	return spent, err
}

// Watch checks now and then every minute, until ctx ends.
func (b *Budget) Watch(ctx context.Context) {
	for ctx.Err() == nil {
		_, _ = b.Check(ctx)                // Last gives the result
		_ = pace.Pause(ctx, budgetRefresh) // the loop checks ctx
	}
}

// Allows is Last's error, except that it makes the first check if Watch has not finished that yet.
func (b *Budget) Allows(ctx context.Context) error {
	if b != nil && b.last.Load() == nil {
		_, err := b.Check(ctx)
		return err
	}
	_, err := b.Last()
	return err
}

// Last returns the latest Check's result at once. A nil Budget allows everything.
func (b *Budget) Last() (Spending, error) {
	if b == nil {
		return Spending{}, nil
	}
	if r := b.last.Load(); r != nil {
		return r.spent, r.err
	}
	return Spending{}, errors.New("nothing is launched until the budget has been checked")
}

// Left is what the latest Check found to be left, in whole cents. It is nil where that is unknown.
func (b *Budget) Left() *float64 {
	spent, _ := b.Last()
	if spent.Month.IsZero() {
		return nil
	}
	return new(math.Floor(max(spent.BudgetUSD-spent.Cost.USD, 0)*100) / 100)
}
