// Package budget keeps each calendar month's cost, in UTC, under a cap. It never ends a machine.
//
// Every machine has a deadline, so the most that it can cost is known before its launch. A launch is
// allowed only if the month's cost, the most that running machines can add, and that amount all fit.
package budget

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/ledger"
	"github.com/runnerctl/runnerctl/runner"
)

const (
	// A reading lacks only what other processes have launched since, and what has ended since.
	// So one that allows a launch may be older than one that refuses it.
	allowsFor, refusesFor = time.Minute, 15 * time.Second
	watchEvery            = 30 * time.Second
	// listedWithin is how long EC2 may take to list a machine that it has accepted, or a tag that it has changed.
	listedWithin = 5 * time.Minute
)

// A Book knows what the machines of a ledger have cost, and can still cost. It is safe for concurrent use.
type Book struct {
	Ledger *ledger.Ledger
	Cloud  *ec2.Client
	// The machines of these Scopes count whether or not the ledger has them. They are looked for in
	// the Regions, and wherever else the ledger has a running machine or this process launches one.
	Scopes  []runner.Scope
	Regions []string
	// ReadOnly is for a command that launches nothing, and so need not be able to write to the ledger.
	ReadOnly bool

	reads singleflight.Group

	mu        sync.Mutex
	last      *reading
	notBefore time.Time
	regions   []string
	admitted  map[string]admission // by the runner's name
}

// An admission is a launch or a renewal that this process has allowed, and that a reading might not show yet.
type admission struct {
	charge
	at time.Time
}

// Expire has the next question read again. A nil Book does nothing.
func (b *Book) Expire() {
	if b != nil {
		b.locked(func() { b.notBefore = time.Now() })
	}
}

func (b *Book) locked(do func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	do()
}

// refresh reads again, unless the last reading is young enough and has looked in these regions. It fails only if ctx ends.
func (b *Book) refresh(ctx context.Context, maxAge time.Duration, regions ...string) error {
	since := time.Now().Add(-maxAge)
	for {
		var fresh bool
		b.locked(func() {
			b.regions = lo.Union(b.regions, b.Regions, regions)
			r := b.last
			fresh = r != nil && !r.began.Before(cloud.Later(since, b.notBefore)) && r.month.Holds(b.Cloud.Now()) && lo.Every(r.regions, regions)
		})
		if fresh {
			return nil
		}
		select {
		case <-b.reads.DoChan("", func() (any, error) { b.readAgain(ctx); return nil, nil }):
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
}

func (b *Book) readAgain(ctx context.Context) {
	var regions []string
	b.locked(func() { regions = b.regions })
	r := b.read(ctx, regions)
	if ctx.Err() != nil { // one caller's giving up is no answer for the others
		return
	}
	b.locked(func() {
		b.last = r
		maps.DeleteFunc(b.admitted, func(name string, a admission) bool {
			shown, isShown := r.byRunner[name]
			wouldBeListed := r.err == nil && r.unread[a.region] == nil && r.began.Sub(a.at) > listedWithin
			return isShown && !shown.running || wouldBeListed
		})
	})
}

// charges joins the admissions to the last reading. The caller holds the lock.
func (b *Book) charges() []charge {
	all := slices.Clone(b.last.charges)
	for i, c := range all {
		if a, isAdmitted := b.admitted[c.runner]; isAdmitted && c.running {
			all[i].Until = cloud.Later(c.Until, a.Until)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(b.admitted)) {
		if _, isShown := b.last.byRunner[name]; !isShown {
			all = append(all, b.admitted[name].charge)
		}
	}
	return all
}
