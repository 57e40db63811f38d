package budget

import (
	"context"
	"math"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/ledger"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/runner"
)

// An Allowance is the budgets that a launch must fit. The zero Allowance allows everything, and makes no call.
type Allowance struct {
	Book *Book
	USD  *float64 // for all the machines of the ledger

	Scope   runner.Scope
	Pool    string
	PoolUSD *float64
}

// An Ask is a machine that is to run from now until a deadline.
type Ask struct {
	cloud.Offer
	Disk     cloud.Disk
	Deadline time.Time
	// Runner is needed only to be admitted. If its machine runs already, only the time beyond its present deadline is added.
	Runner string
}

// IsSet reports whether there is any budget to keep.
func (a Allowance) IsSet() bool { return a.USD != nil || a.PoolUSD != nil }

// Check returns an error unless so many such machines would fit now. It sets nothing aside.
func (a Allowance) Check(ctx context.Context, ask Ask, count int) error {
	return a.decide(ctx, ask, func(q question) error { return q.refusal(count) })
}

// Admit is Check for one machine, which then counts against all later questions.
func (a Allowance) Admit(ctx context.Context, ask Ask) error {
	return a.decide(ctx, ask, func(q question) error {
		err := q.refusal(1)
		if err == nil {
			a.Book.admitted = lo.Assign(a.Book.admitted, map[string]admission{ask.Runner: {q.whole, time.Now()}})
		}
		return err
	})
}

// Release takes back the admission of a machine that certainly was not launched.
func (a Allowance) Release(runnerName string) {
	if a.IsSet() {
		a.Book.locked(func() { delete(a.Book.admitted, runnerName) })
	}
}

// Room is how many such machines would fit now. It is 0 where that cannot be told.
func (a Allowance) Room(ctx context.Context, ask Ask) int {
	room := math.MaxInt32
	if a.decide(ctx, ask, func(q question) error { room = q.room(); return nil }) != nil {
		return 0
	}
	return room
}

// Read gives this month's sums for each budget, the whole ledger's first.
func (a Allowance) Read(ctx context.Context, maxAge time.Duration) ([]Month, error) {
	if !a.IsSet() {
		return nil, nil
	}
	if err := a.Book.refresh(ctx, maxAge); err != nil {
		return nil, err
	}
	return a.Last()
}

// Watch keeps the reading fresh until ctx ends, so that no launch has to wait for one.
// Without a budget for the whole ledger, it reads nothing until a pool's has been asked about.
func (a Allowance) Watch(ctx context.Context) {
	for a.Book != nil && ctx.Err() == nil {
		inUse := a.IsSet()
		if a.Book.locked(func() { inUse = inUse || a.Book.last != nil }); inUse {
			_ = a.Book.refresh(ctx, 0) // whoever uses the reading gets its error
		}
		_ = pace.Pause(ctx, watchEvery) // the loop checks ctx
	}
}

// Whole is the Month of the whole ledger's budget, by the Last reading. It is zero where there is none.
func (a Allowance) Whole() Month {
	a.PoolUSD = nil
	months, _ := a.Last()
	return lo.FirstOrEmpty(months)
}

// Last is Read without a call. It gives nothing before the first reading.
func (a Allowance) Last() (months []Month, err error) {
	if !a.IsSet() {
		return nil, nil
	}
	a.Book.locked(func() {
		if r := a.Book.last; r != nil && r.err == nil {
			months = a.sums(a.Book.charges(), r.month, a.Book.Cloud.Now())
		} else if r != nil {
			err = r.err
		}
	})
	return months, err
}

// sums has a Month for each budget. The caller holds the Book's lock.
func (a Allowance) sums(charges []charge, month cloud.Period, now time.Time) (months []Month) {
	scope := a.Scope.String()
	sum := func(usd *float64, pool string) {
		if usd == nil {
			return
		}
		m := Month{Period: month, Pool: pool, Budget: *usd, Skipped: a.Book.last.skipped}
		for _, c := range charges {
			if pool == "" || c.scope == scope && strings.EqualFold(c.pool, pool) {
				m.add(c, now)
			}
		}
		months = append(months, m)
	}
	sum(a.USD, "")
	sum(a.PoolUSD, a.Pool)
	return months
}

// decide calls answer under the Book's lock, so that launches at the same moment cannot take the same room.
func (a Allowance) decide(ctx context.Context, ask Ask, answer func(question) error) (err error) {
	if !a.IsSet() {
		return nil
	}
	prices, err := a.Book.Cloud.Prices(ctx, ask.Offer)
	hourly, known := wholePrice(ledger.Prices{Hourly: prices.Of(ask.Offer), Disk: ledger.DiskHourly(ask.Disk)}, ask.Market)
	if !known {
		return uncheckable(err)
	}
	for _, maxAge := range []time.Duration{allowsFor, refusesFor} {
		if err := a.Book.refresh(ctx, maxAge, ask.Region); err != nil {
			return err
		}
		a.Book.locked(func() {
			if err = a.Book.last.err; err == nil {
				err = answer(a.question(ask, hourly))
			}
		})
		if err == nil {
			break
		}
	}
	return err
}
