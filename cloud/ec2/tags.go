package ec2

import (
	"context"
	"errors"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/awserr"
	"github.com/runnerctl/runnerctl/runner"
)

// RestartIdleTimeout tells the machines' guards, and the reconciler, that a job is coming.
func (c *Client) RestartIdleTimeout(ctx context.Context, machines []cloud.Machine) cloud.Failures {
	return c.SetTags(ctx, machines, cloud.TimeTag(cloud.TagClaimed, c.Now()))
}

// Claim is RestartIdleTimeout, and also records the claim's owner.
func (c *Client) Claim(ctx context.Context, machines []cloud.Machine, claim cloud.Claim) cloud.Failures {
	return c.SetTags(ctx, machines, cloud.TimeTag(cloud.TagClaimed, c.Now()), claim.Tag())
}

// ClearMark drops the reconciler's suspicion of the machines.
func (c *Client) ClearMark(ctx context.Context, machines []cloud.Machine) cloud.Failures {
	return c.RemoveTag(ctx, machines, cloud.TagSuspect)
}

// RecordReason notes why the machines are being ended.
func (c *Client) RecordReason(ctx context.Context, machines []cloud.Machine, reason string) cloud.Failures {
	return c.SetTags(ctx, machines, cloud.Tag{Key: cloud.TagEnded, Value: reason})
}

// RecordRetirement notes on an adopted machine that it served the scope, and updates m.
func (c *Client) RecordRetirement(ctx context.Context, m *cloud.Machine, scope string) error {
	retired := cloud.Tag{Key: cloud.TagRetired, Value: scope}
	err := c.SetTags(ctx, []cloud.Machine{*m}, retired)[m.ID]
	if err == nil {
		m.Tags = append([]cloud.Tag{retired}, m.Tags...)
	}
	return err
}

// RecordRun notes on a pool's machines the run whose jobs they have taken.
func (c *Client) RecordRun(ctx context.Context, machines []cloud.Machine, run runner.RunRef) cloud.Failures {
	return c.SetTags(ctx, machines, cloud.Tag{Key: cloud.TagRun, Value: run.URL(0)})
}

// RenewLease restarts a warm machine's idle timeout, and moves its deadline if the given one is later.
func (c *Client) RenewLease(ctx context.Context, m cloud.Machine, deadline time.Time) error {
	if !deadline.After(m.Deadline) {
		return c.RestartIdleTimeout(ctx, []cloud.Machine{m})[m.ID]
	}
	postpone := func() error {
		if err := c.PostponeSchedule(ctx, m, deadline); !errors.Is(err, ErrNoSchedule) {
			return err
		}
		return nil
	}
	// The schedule comes first, or it could end a job that was promised more time. One can exist
	// before its tag does, and whoever may not read schedules is taken to have none.
	if err := postpone(); err != nil && (m.Schedule != "" || !awserr.IsDenied(err)) {
		return err
	}
	err := c.SetTags(ctx, []cloud.Machine{m}, cloud.TimeTag(cloud.TagClaimed, c.Now()), cloud.TimeTag(cloud.TagDeadline, deadline))[m.ID]
	if err != nil || m.Schedule != "" {
		return err
	}
	// A reconciler may have added one meanwhile, for the old deadline.
	if err := postpone(); !awserr.IsDenied(err) {
		return err
	}
	return nil
}
