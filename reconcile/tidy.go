package reconcile

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/runner"
)

// cleaner removes what ended machines leave behind.
type cleaner struct {
	fleet      *fleet
	cloud      *cloud.Client
	ender      *ending.Ender
	postmortem *postmortem
	report     *Report

	// The sweep's own reading of GitHub, which it renews as it goes.
	searcher   *evidence.Observer
	searchedAt time.Time
}

// tidyAfterEnded records what had happened on each ended machine, since EC2
// forgets it within the hour, and removes its schedule and its registration.
func (c *cleaner) tidyAfterEnded(ctx context.Context) {
	ended := c.fleet.where(func(m *machineState) bool { return m.ended })
	errs := make([]error, len(ended))
	pace.Each(len(ended), func(i int) {
		m := ended[i]
		m.cause, errs[i] = c.postmortem.causeOfEnded(ctx, m)
		if !c.report.DryRun {
			errs[i] = errors.Join(errs[i], c.cloud.RemoveSchedule(ctx, *m.Machine))
		}
	})
	for i, m := range ended {
		c.report.noteError(errs[i])
		if c.report.DryRun || m.deregistered {
			continue
		}
		for _, r := range m.Runners {
			_ = c.remove(ctx, m.Machine, r) // which reports its own failures
		}
	}
}

// remove deletes the registration of a machine that is gone. A failure costs
// nothing but clutter, and the sweep of a later pass tries again.
func (c *cleaner) remove(ctx context.Context, m *cloud.Machine, r evidence.Registration) error {
	err := c.ender.Deregister(ctx, m, r)
	if errors.Is(err, runner.ErrBusy) {
		c.report.note(fmt.Sprintf("runner %s is left to a later pass: GitHub still shows it busy", r.Name))
	} else {
		c.report.problem(err)
	}
	return err
}
