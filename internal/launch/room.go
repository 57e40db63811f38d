package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/report"
)

type counter interface {
	lister
	// IsClosedRegion reports whether err means that the account may not use the region at all.
	IsClosedRegion(err error) bool
}

// room keeps a scope within MaxMachines.
type room struct {
	plan  plan
	fleet counter
}

// check refuses machines that would take the scope past MaxMachines.
func (r room) check(ctx context.Context, more int) error {
	if r.plan.req.MaxMachines == 0 {
		return nil
	}
	fleet, err := r.live(ctx)
	if err != nil {
		return blameAccess(fmt.Errorf("--max-machines cannot be kept: %w", err))
	}
	if len(fleet)+more > r.plan.req.MaxMachines {
		return r.tooMany(fmt.Sprintf("has %s, and %d more would be", report.Count(len(fleet), "machine"), more))
	}
	return nil
}

// checkRank settles the race between launches that all found room at the same
// time, as those of a matrix do. Each sees the same order, and the last give way.
func (r room) checkRank(ctx context.Context, id string) error {
	if r.plan.req.MaxMachines == 0 {
		return nil
	}
	fleet, err := r.live(ctx)
	r.plan.req.Log.OptionalError(ctx, err)
	slices.SortFunc(fleet, func(a, b cloud.Machine) int {
		return cmp.Or(a.Launched.Compare(b.Launched), strings.Compare(a.ID, b.ID))
	})
	if slices.IndexFunc(fleet, func(m cloud.Machine) bool { return m.ID == id }) >= r.plan.req.MaxMachines {
		return r.tooMany("had other launches at the same moment, which put " + id)
	}
	return nil
}

// tooManyError means that the scope has no room under MaxMachines, until one of its machines ends.
type tooManyError struct{ error }

func (r room) tooMany(how string) error {
	advice := "wait for one to end with --capacity-timeout"
	if r.plan.req.CapacityTimeout > 0 {
		advice = "wait longer with --capacity-timeout"
	}
	counted := r.plan.req.Scope.Name()
	if pool := r.plan.req.FromPool; pool != "" {
		counted = "pool " + pool
	}
	return tooManyError{fmt.Errorf("%s %s over --max-machines %d: %s, or raise the limit. `runnerctl list` shows them",
		counted, how, r.plan.req.MaxMachines, advice)}
}

// live lists the scope's machines that have not ended. A region that cannot be read
// may have some, unless it is closed and no launch can have gone there.
func (r room) live(ctx context.Context) ([]cloud.Machine, error) {
	regions := r.plan.req.Regions
	found, errs := make([][]cloud.Machine, len(regions)), make([]error, len(regions))
	pace.Each(len(regions), func(i int) {
		found[i], errs[i] = r.fleet.Like(ctx, regions[i:i+1], cloud.Record{Scope: r.plan.req.Scope.String(), FromPool: r.plan.req.FromPool})
		if r.fleet.IsClosedRegion(errs[i]) && !slices.ContainsFunc(r.plan.candidates, func(c Candidate) bool { return c.Region == regions[i] }) {
			errs[i] = nil
		}
	})
	return slices.DeleteFunc(slices.Concat(found...), func(m cloud.Machine) bool { return m.Gone() }), errors.Join(errs...)
}
