package launch

import (
	"context"
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/runner"
)

type lister interface {
	Now() time.Time
	Find(ctx context.Context, regions, ids []string) ([]cloud.Machine, error)
	// Like lists our machines, ended ones too, whose Scope, Runner, Label, Shape and FromPool are
	// those of like, and whose Run starts with like's. An empty field matches any.
	Like(ctx context.Context, regions []string, like cloud.Record) ([]cloud.Machine, error)
}

type inspector interface {
	lister
	Console(context.Context, cloud.Machine) (string, error)
	Price(context.Context, cloud.Offer) (float64, error)
}

func price(ctx context.Context, fleet inspector, log *Log, m cloud.Machine) *float64 {
	if m.Market == cloud.CapacityBlock {
		return nil
	}
	limited, cancel := context.WithTimeout(ctx, OptionalTimeout)
	defer cancel()
	hourly, err := fleet.Price(limited, m.Offer())
	if log.OptionalError(ctx, err); err != nil {
		return nil
	}
	return &hourly
}

func idsOf(machines []cloud.Machine) (ids []string) {
	for _, m := range machines {
		ids = append(ids, m.ID)
	}
	return ids
}

// readingsOf begins a reading of each machine, which the cloud has just listed.
func readingsOf(scope runner.Scope, machines []cloud.Machine) (readings []*evidence.Reading) {
	for i := range machines {
		readings = append(readings, &evidence.Reading{Subject: evidence.Ours(&machines[i], scope), At: evidence.WallClock()})
	}
	return readings
}

// First returns the first item that matches.
func First[T any](items []T, match func(T) bool) (item T, found bool) {
	if i := slices.IndexFunc(items, match); i >= 0 {
		return items[i], true
	}
	return item, false
}
