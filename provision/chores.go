package provision

import (
	"context"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/pace"
)

const (
	// scheduleTries allows for EC2 not yet knowing the machine that is to be tagged.
	scheduleTries = 4
	// scheduleTimeout is shorter than a boot, so that a silent Scheduler delays nothing.
	scheduleTimeout = 20 * time.Second
)

// schedule adds the ender that works when both the guest and Actions are down.
// The machine has two others, so a failure is no reason to give it up.
func (s *starter) schedule(ctx context.Context, m cloud.Machine) {
	if s.opts.SchedulerRole == "" {
		return
	}
	limited, cancel := context.WithTimeout(ctx, scheduleTimeout)
	defer cancel()
	for try := 1; ; try++ {
		err := s.aws.AddSchedule(limited, m, s.opts.SchedulerRole)
		if err == nil || ctx.Err() != nil {
			return
		}
		if cloud.ErrorCode(err) != "InvalidInstanceID.NotFound" || try == scheduleTries {
			s.warn("%s may have no schedule, so if it hangs only `runnerctl reconcile` ends it: %v", m.ID, err)
			return
		}
		if pace.Pause(ctx, time.Duration(try)*time.Second) != nil {
			return
		}
	}
}

func (s *starter) price(ctx context.Context, offer cloud.Offer) *float64 {
	if offer.Market == cloud.CapacityBlock {
		return nil
	}
	limited, cancel := context.WithTimeout(ctx, optionalTimeout)
	defer cancel()
	price, err := s.aws.Price(limited, offer)
	if err != nil {
		s.passOver(ctx, err)
		return nil
	}
	return &price
}
