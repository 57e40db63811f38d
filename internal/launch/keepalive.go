package launch

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/report"
)

// keepAlive restarts the idle timeout of the machines that are ready, while others of their launch still wait for capacity.
type keepAlive struct {
	plan
	waited []cloud.Machine // those that it last renewed
}

func (k *keepAlive) run(ctx context.Context, ready *syncList[Started]) {
	for pace.Pause(ctx, min(time.Minute, k.req.IdleTimeout/3)) == nil {
		k.renew(ctx, ready.all())
	}
}

func (k *keepAlive) renew(ctx context.Context, ready []Started) {
	var machines []cloud.Machine
	for _, m := range ready {
		machines = append(machines, m.Machine)
	}
	k.waited = machines
	for _, err := range k.aws.RestartIdleTimeout(ctx, machines) {
		k.req.Log.OptionalError(ctx, err)
	}
}

// checkNoneLost fails if a machine ended while it waited, since its job would stay queued for a day.
func (k *keepAlive) checkNoneLost(ctx context.Context) error {
	req := k.req
	found, err := k.aws.Reread(ctx, k.waited...)
	req.Log.OptionalError(ctx, err)
	gone := readingsOf(req.Scope, slices.DeleteFunc(found.Machines, func(m cloud.Machine) bool { return !m.Gone() }))
	evidence.NewObserver(k.github).ReadInFull(ctx, gone)
	for _, r := range gone {
		if r.Last == nil { // with a chosen label, a job may have used it already
			return fmt.Errorf("%s ended (%s) while it waited for the rest of the %s: start again",
				r.Machine.ID, r.Machine.StateReason, report.Count(req.Count, "machine"))
		}
	}
	return nil
}
