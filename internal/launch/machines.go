package launch

import (
	"context"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/runner"
)

func (p plan) priceOf(ctx context.Context, m cloud.Machine) *float64 {
	if m.Market == cloud.CapacityBlock {
		return nil
	}
	limited, cancel := context.WithTimeout(ctx, ec2.OptionalTimeout)
	defer cancel()
	hourly, err := p.aws.Price(limited, m.Offer())
	if p.req.Log.OptionalError(ctx, err); err != nil {
		return nil
	}
	return &hourly
}

// readingsOf begins a reading of each machine, which EC2 has just listed.
func readingsOf(scope runner.Scope, machines []cloud.Machine) (readings []*evidence.Reading) {
	for i := range machines {
		readings = append(readings, &evidence.Reading{Subject: evidence.Ours(&machines[i], scope), At: evidence.WallClock()})
	}
	return readings
}
