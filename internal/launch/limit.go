package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/awserr"
	"github.com/runnerctl/runnerctl/internal/report"
)

// machineLimit keeps a scope within MaxMachines.
type machineLimit struct{ plan }

// check refuses machines that would take the scope past MaxMachines.
func (r machineLimit) check(ctx context.Context, more int) error {
	if r.req.MaxMachines == 0 {
		return nil
	}
	fleet, err := r.live(ctx)
	if err != nil {
		return blameAccess(fmt.Errorf("--max-machines cannot be kept: %w", err))
	}
	if len(fleet)+more > r.req.MaxMachines {
		return r.tooMany(fmt.Sprintf("has %s, and %d more would be", report.Count(len(fleet), "machine"), more))
	}
	return nil
}

// checkRank settles the race between launches that all found room at the same
// time, as those of a matrix do. Each sees the same order, and the last give way.
func (r machineLimit) checkRank(ctx context.Context, id string) error {
	if r.req.MaxMachines == 0 {
		return nil
	}
	fleet, err := r.live(ctx)
	r.req.Log.OptionalError(ctx, err)
	slices.SortFunc(fleet, func(a, b cloud.Machine) int {
		return cmp.Or(a.Launched.Compare(b.Launched), strings.Compare(a.ID, b.ID))
	})
	if slices.IndexFunc(fleet, func(m cloud.Machine) bool { return m.ID == id }) >= r.req.MaxMachines {
		return r.tooMany("had other launches at the same moment, which put " + id)
	}
	return nil
}

// tooManyError means that the scope has no room under MaxMachines, until one of its machines ends.
type tooManyError struct{ error }

func (r machineLimit) tooMany(how string) error {
	advice := "wait for one to end with --capacity-timeout"
	if r.req.CapacityTimeout > 0 {
		advice = "wait longer with --capacity-timeout"
	}
	counted := r.req.Scope.Name()
	if pool := r.req.Pool; pool != "" {
		counted = "pool " + pool
	}
	return tooManyError{fmt.Errorf("%s %s over --max-machines %d: %s, or raise the limit. `runnerctl list` shows them",
		counted, how, r.req.MaxMachines, advice)}
}

// live lists the scope's machines that have not ended. A region that cannot be read
// may have some, unless it is closed and no launch can have gone there.
func (r machineLimit) live(ctx context.Context) ([]cloud.Machine, error) {
	found, _ := r.aws.List(ctx, r.req.Regions, cloud.Query{Scope: r.req.Scope.String(), FromPool: r.req.Pool})
	var errs []error
	for _, region := range r.req.Regions {
		if err := found.Unread[region]; !awserr.IsClosedRegion(err) || slices.ContainsFunc(r.candidates, func(c ec2.Candidate) bool { return c.Region == region }) {
			errs = append(errs, err)
		}
	}
	return found.Live(), errors.Join(errs...)
}
