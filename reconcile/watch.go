package reconcile

import (
	"context"
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/internal/awserr"
	"github.com/runnerctl/runnerctl/internal/pace"
)

// StopGrace is how long a pass may go on after a signal: within the 10 seconds that Docker and Actions allow.
// Cutting it off then loses nothing. Only a rescue that has cancelled its run goes on.
const StopGrace = 8 * time.Second

// Watch makes a pass every Options.Interval until ctx ends, and gives each report to done. It leaves out the passes
// for which skip returns true.
func (r *Reconciler) Watch(ctx context.Context, skip func() bool, done func(report Report, took time.Duration)) {
	passes, release := pace.Grace(context.WithoutCancel(ctx), ctx, StopGrace)
	defer release()
	for ctx.Err() == nil {
		began := time.Now()
		var report Report
		if !skip() {
			report = r.Pass(passes)
			done(report, time.Since(began))
		}
		_ = pace.Pause(ctx, time.Until(began.Add(r.opts.Interval))) // the loop checks ctx
		if slices.ContainsFunc(report.Problems, awserr.NeedsCredentials) {
			r.opts.Cloud.ReloadCredentials(ctx)
		}
	}
}
