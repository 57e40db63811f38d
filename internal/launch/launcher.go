// Package launch turns a request into runners that are online.
//
// A launch plans first: it checks all that can be checked for free, and gets an
// ordered list of placements. For each machine it then registers a runner, tries the
// placements in turn, and waits for the runner. If any machine fails, it rolls all back.
package launch

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/time/rate"

	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/runner"
)

// GitHub's REST API allows 80 creations in a minute. A scale set has only the limit of five runners a second.
const registrationBurst, registrationsPerSecond, scaleSetRegistrationsPerSecond = 20, 1, 3

// A Launcher runs any number of launches at once. They share its rate limits,
// its poller, and its memory of where capacity was lacking.
type Launcher struct {
	aws           *ec2.Client
	github        *runner.Client
	registrations *rate.Limiter
	gates         *regionGates
	unavailable   *unavailablePlacements
	poller        *poller

	// The pools of a file are planned together, and share GitHub's answers for this long.
	answersLast time.Duration
	downloads   pace.Recent[ec2.Arch, runner.Download]
	groups      pace.Recent[string, runner.Group]
}

// New returns a Launcher that works until ctx ends or it is closed. It makes no call.
func New(ctx context.Context, aws *ec2.Client, github *runner.Client) *Launcher {
	return newLauncher(aws, github, registrationsPerSecond, newPoller(ctx, aws, github, quickPolls))
}

// NewForPools is New for launches that nobody waits on. It polls seldom, and so can go on for ever within GitHub's quota.
func NewForPools(ctx context.Context, aws *ec2.Client, github *runner.Client) *Launcher {
	l := newLauncher(aws, github, scaleSetRegistrationsPerSecond, newPoller(ctx, aws, github, slowPolls))
	l.answersLast = 55 * time.Second
	return l
}

func newLauncher(aws *ec2.Client, github *runner.Client, registrations rate.Limit, poller *poller) *Launcher {
	return &Launcher{
		aws: aws, github: github, registrations: rate.NewLimiter(registrations, registrationBurst),
		gates: new(regionGates), unavailable: new(unavailablePlacements), poller: poller,
	}
}

// Close stops the poller. Call it once every launch has returned.
func (l *Launcher) Close() { l.poller.close() }

// Launch returns once all the runners are online. After a failure it takes away what
// it made, and once ctx ends it does so within ten seconds. The result holds beside an error.
func (l *Launcher) Launch(ctx context.Context, req Request, engine *ec2.Engine) (Result, error) {
	cleanup, release := pace.Grace(context.WithoutCancel(ctx), ctx, rollbackTime)
	defer release()
	var p plan
	err := waitOutOutage(ctx, req.Log, func() error {
		var problems []error
		p, problems = l.plan(ctx, req, engine)
		return errors.Join(problems...)
	})
	if err != nil {
		return Result{}, interrupted(ctx, err)
	}

	g := l.newGroup(p)
	machines, err := g.provide(ctx)
	result := Result{Label: p.label, Machines: machines, Attempts: g.attempts.all()}
	if err == nil {
		g.rollback.endStrays(cleanup, ctx)
		p.warnOfMatrix(ctx)
		err = publish(ctx, req, result)
	}
	if err != nil {
		err = errors.Join(interrupted(ctx, err), g.rollback.undoAll(cleanup, ctx))
		result.Machines, result.RolledBack, result.Spared = nil, g.rollback.ended, g.rollback.spared
	}
	return result, err
}

// publish does not wait beyond ctx, since a write to a full pipe never returns.
func publish(ctx context.Context, req Request, result Result) error {
	if req.Publish == nil {
		return nil
	}
	done := make(chan error, 1)
	go func() { done <- req.Publish(result) }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func interrupted(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return fmt.Errorf("the launch was interrupted: %w", context.Cause(ctx))
	}
	return err
}
