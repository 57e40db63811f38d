package reconcile

import (
	"context"
	"time"

	"github.com/runnerctl/runnerctl/internal/pace"
)

const (
	// StopGrace is how long a pass may go on after a signal: within the 10 seconds that Docker and Actions allow.
	// Cutting it off then loses nothing. Only a rescue that has cancelled its run goes on.
	StopGrace = 8 * time.Second
	// LongestPass cuts off a pass whose calls all hang, so that passes keep coming through any outage.
	LongestPass = 12 * time.Minute
)

// Watch makes a pass every Options.Interval until ctx ends, and gives each report to done. It asks for the regions before each pass.
func (r *Reconciler) Watch(ctx context.Context, regions func() []string, done func(report Report, took time.Duration)) {
	passes, release := pace.Grace(context.WithoutCancel(ctx), ctx, StopGrace)
	defer release()
	for ctx.Err() == nil {
		began, next := time.Now(), *r
		next.opts.Regions = regions()
		pass, cancel := context.WithTimeout(passes, LongestPass)
		done(next.Pass(pass), time.Since(began))
		cancel()
		_ = pace.Pause(ctx, time.Until(began.Add(r.opts.Interval))) // the loop checks ctx
	}
}
