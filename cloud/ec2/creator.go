package ec2

import (
	"context"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/awserr"
	"github.com/runnerctl/runnerctl/internal/progress"
)

// Creator makes the machines of one launch.
type Creator struct {
	aws    *Client
	engine *Engine
	spec   cloud.Spec
	log    *progress.Log
}

// NewCreator takes a Spec that is Resolved. The engine may serve many.
func NewCreator(aws *Client, engine *Engine, spec cloud.Spec, log *progress.Log) *Creator {
	return &Creator{aws, engine, spec, log}
}

// Create may return long after the machine exists, and may return an id beside an error.
// After any error but a *Refusal or an [input.Mistake], there may be a machine.
func (cr *Creator) Create(ctx context.Context, c Candidate, order cloud.Order) (id string, err error) {
	if backend, _ := cr.engine.wait(); backend != nil {
		id, err = backend.Launch(ctx, order)
	} else {
		id, err = cr.aws.Launch(ctx, order)
	}
	if id != "" {
		return id, err
	}
	return "", cr.classify(c, err)
}

// DryRun fails as Create would, and makes nothing.
func (cr *Creator) DryRun(ctx context.Context, c Candidate, order cloud.Order) error {
	return cr.classify(c, cr.aws.CheckLaunch(ctx, order))
}

// Complete adds what needs the machine's id. It hurries once waiting has ended.
func (cr *Creator) Complete(ctx, waiting context.Context, m cloud.Machine) {
	var calls sync.WaitGroup
	calls.Go(func() { cr.schedule(ctx, m) })
	calls.Go(func() { cr.log.OptionalError(ctx, cr.tagAttachments(ctx, waiting, m)) })
	calls.Wait()
}

const (
	// scheduleTries allows for EC2 not yet knowing the machine that is to be tagged.
	scheduleTries = 4
	// scheduleTimeout is shorter than a boot, so that a silent Scheduler delays nothing.
	scheduleTimeout = 20 * time.Second
)

// schedule adds the ender that works when both the guest and Actions are down.
// The machine has two others, so a failure is no reason to give it up.
func (cr *Creator) schedule(ctx context.Context, m cloud.Machine) {
	if cr.spec.SchedulerRole == "" {
		return
	}
	limited, cancel := context.WithTimeout(ctx, scheduleTimeout)
	defer cancel()
	_, err := backoff.Retry(limited, func() (struct{}, error) {
		err := cr.aws.AddSchedule(limited, m, cr.spec.SchedulerRole)
		if awserr.Code(err) != "InvalidInstanceID.NotFound" {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(&backoff.ExponentialBackOff{InitialInterval: time.Second, Multiplier: 2, MaxInterval: scheduleTimeout}), backoff.WithMaxTries(scheduleTries))
	if err != nil && ctx.Err() == nil {
		cr.log.Warn("%s may have no schedule, so if it hangs only `runnerctl reconcile` ends it: %v", m.ID, err)
	}
}
