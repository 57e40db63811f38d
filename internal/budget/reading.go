package budget

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/ledger"
	"github.com/runnerctl/runnerctl/runner"
)

// A region that is silent must not use up the time of the whole reading, since the ledger can stand in for it.
const readTimeout, listTimeout = 30 * time.Second, 10 * time.Second

// usualDisk stands for a disk that nobody recorded. It is the default image's, with the default room.
var usualDisk = cloud.Disk{SizeGiB: 175}

// A charge is what one machine costs. The period of one that is running lasts until its deadline.
type charge struct {
	cloud.Period
	hourly  float64 // with its disk and address
	running bool

	runner, region, scope, pool string
}

// A reading is the month's machines at one moment.
type reading struct {
	began   time.Time
	month   cloud.Period
	regions []string
	unread  map[string]error

	charges  []charge
	byRunner map[string]charge
	skipped  []ledger.Skipped
	err      error
}

func (b *Book) read(ctx context.Context, regions []string) *reading {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	now := b.Cloud.Now()
	r := &reading{began: time.Now(), month: cloud.MonthOf(now), regions: regions}

	var calls errgroup.Group
	if !b.ReadOnly {
		calls.Go(func() error { return b.Ledger.Probe(ctx) })
	}
	entries := map[string]ledger.Entry{}
	r.skipped, r.err = b.Ledger.Skim(ctx, cloud.Between(r.month.Since, now), func(e *ledger.Entry) { entries[e.ID] = *e })
	if r.err == nil { // EC2 is asked second, so that it has heard of each machine that the ledger has
		listing := b.list(ctx, regions, entries)
		r.unread, now = listing.Unread, b.Cloud.Now() // its answer may have corrected the clock
		r.charges, r.err = b.price(ctx, b.join(entries, listing, now), now)
	}
	if r.err = cmp.Or(r.err, calls.Wait()); r.err != nil {
		r.err = uncheckable(r.err)
	}
	r.byRunner = map[string]charge{}
	for _, c := range r.charges {
		if !r.byRunner[c.runner].running {
			r.byRunner[c.runner] = c
		}
	}
	return r
}

func uncheckable(err error) error {
	return fmt.Errorf("nothing is launched while the budget cannot be checked: %w", err)
}

func (b *Book) isOurs(scope string) bool {
	return slices.ContainsFunc(b.Scopes, func(s runner.Scope) bool { return s.String() == scope })
}

func (b *Book) list(ctx context.Context, regions []string, entries map[string]ledger.Entry) cloud.Listing {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	for _, e := range entries {
		if e.End == nil && b.isOurs(e.Scope) {
			regions = lo.Union(regions, []string{e.Region})
		}
	}
	listing, _ := b.Cloud.List(ctx, regions, cloud.Query{}) // Unread has the errors
	return listing
}

// A machine is what the ledger and EC2 know of it together.
type machine struct {
	ledger.Entry
	running bool
}

// join lets EC2 say which machines run, wherever it can tell.
func (b *Book) join(entries map[string]ledger.Entry, listing cloud.Listing, now time.Time) []machine {
	machines := map[string]machine{}
	for id, e := range entries {
		// Another scope's machine may be in another account.
		unseen := !b.isOurs(e.Scope) || listing.Unread[e.Region] != nil || now.Sub(e.Launched) < listedWithin
		machines[id] = machine{e, e.End == nil && unseen && e.Deadline.After(now)}
	}
	for _, listed := range listing.Machines {
		m, recorded := machines[listed.ID]
		if !recorded && (!listed.Managed() || !b.isOurs(listed.Scope)) {
			continue
		}
		if !recorded {
			m.Entry = ledger.FromMachine(&listed)
		}
		switch m.running = !listed.Gone(); {
		case m.running:
			m.Deadline, m.End = listed.Deadline, nil
		case m.End == nil && !listed.Halted.IsZero():
			m.End = &ledger.End{At: listed.Halted}
		}
		machines[listed.ID] = m
	}
	return slices.SortedFunc(maps.Values(machines), func(a, b machine) int { return cmp.Compare(a.ID, b.ID) })
}

// price looks up the prices that the ledger lacks.
func (b *Book) price(ctx context.Context, machines []machine, now time.Time) (charges []charge, _ error) {
	machines = slices.DeleteFunc(machines, func(m machine) bool { return !m.running && !m.Billed(now).Until.After(cloud.MonthOf(now).Since) })
	prices, err := b.Cloud.Prices(ctx, lo.FilterMap(machines, func(m machine, _ int) (cloud.Offer, bool) { return m.Offer(m.Market), m.Hourly == nil })...)
	for _, m := range machines {
		m.Hourly = cmp.Or(m.Hourly, prices.Of(m.Offer(m.Market)))
		hourly, known := wholePrice(m.Prices, m.Market)
		switch {
		case !known:
			return nil, fmt.Errorf("the price of %s, a %s, is unknown: %w", m.ID, m.Type, err)
		case m.running && m.Deadline.IsZero():
			return nil, fmt.Errorf("%s has no deadline that can be read, so there is no limit to its cost: end it with `runnerctl stop %[1]s`", m.ID)
		}
		c := charge{Period: m.Billed(now), hourly: hourly, running: m.running, runner: m.Runner, region: m.Region, scope: m.Scope, pool: m.Pool}
		if m.running {
			c.Period = cloud.Billed(m.Launched, cloud.Later(m.Deadline, now))
		}
		charges = append(charges, c)
	}
	return charges, nil
}

// wholePrice is the price of an hour, with the disk and the address. A Capacity Block's machine has been paid for.
func wholePrice(p ledger.Prices, market cloud.Market) (hourly float64, known bool) {
	disk, address := cmp.Or(p.Disk, ledger.DiskHourly(usualDisk)), lo.FromPtrOr(p.Address, ledger.AddressHourly)
	return lo.FromPtr(p.Hourly) + *disk + address, p.Hourly != nil || market == cloud.CapacityBlock
}
