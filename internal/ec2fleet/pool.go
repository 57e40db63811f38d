package ec2fleet

import (
	"context"
	"errors"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
)

// RecordRun notes on a pool's machines the run whose jobs they have taken.
func (f Fleet) RecordRun(ctx context.Context, machines []cloud.Machine, run string) cloud.Failures {
	return f.SetTags(ctx, machines, cloud.Tag{Key: cloud.TagRun, Value: run})
}

// RenewLease restarts a warm machine's idle timeout, and moves its deadline if the given one is later.
func (f Fleet) RenewLease(ctx context.Context, m cloud.Machine, deadline time.Time) error {
	if !deadline.After(m.Deadline) {
		return f.RestartIdleTimeout(ctx, []cloud.Machine{m})[m.ID]
	}
	postpone := func() error {
		if err := f.PostponeSchedule(ctx, m, deadline); !errors.Is(err, cloud.ErrNoSchedule) {
			return err
		}
		return nil
	}
	// The schedule comes first, or it could end a job that was promised more time. One can exist
	// before its tag does, and whoever may not read schedules is taken to have none.
	if err := postpone(); err != nil && (m.Schedule != "" || !cloud.IsDenied(err)) {
		return err
	}
	err := f.SetTags(ctx, []cloud.Machine{m}, cloud.TimeTag(cloud.TagClaimed, f.Now()), cloud.TimeTag(cloud.TagDeadline, deadline))[m.ID]
	if err != nil || m.Schedule != "" {
		return err
	}
	// A reconciler may have added one meanwhile, for the old deadline.
	if err := postpone(); !cloud.IsDenied(err) {
		return err
	}
	return nil
}
