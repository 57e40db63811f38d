// Package launch turns a request into runners that are online.
//
// A launch plans first: it checks all that can be checked for free, and gets an
// ordered list of placements. For each machine it then registers a runner, tries the
// placements in turn, and waits for the runner. If any machine fails, it rolls all back.
//
// It reaches a cloud only through [Fleet], [Planner] and [Creator].
package launch

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/time/rate"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/internal/pace"
)

// GitHub's REST API allows 80 creations in a minute. A scale set has only the limit of five runners a second.
const registrationBurst, registrationsPerSecond, scaleSetRegistrationsPerSecond = 20, 1, 3

// A Planner finds the places where a cloud could make the machines of one request.
type Planner interface {
	// Plan returns the candidates in the order in which to try them, and all that is wrong with the request.
	Plan(context.Context) ([]Candidate, []error)
	// DryRun fails as Create would, and makes nothing.
	DryRun(context.Context, Candidate, cloud.Record) error
}

// A Creator makes the machines of one request.
type Creator interface {
	// Ready waits until Create can be called.
	Ready() error
	// Describe returns the machine that Create would make, without an id.
	Describe(Candidate, cloud.Record) cloud.Machine
	// Create may return long after the machine exists, and may return an id beside an error.
	// After any error but a *Refusal or an *InputError, there may be a machine.
	Create(ctx context.Context, c Candidate, r cloud.Record, userData []byte) (id string, err error)
	// Complete adds what needs the machine's id. It hurries once waiting has ended.
	Complete(ctx, waiting context.Context, m cloud.Machine)
	// RefusalOfEnded is nil unless the cloud accepted the machine and then took that back.
	RefusalOfEnded(Candidate, cloud.Machine) *Refusal
}

// Fleet is the machines that exist. Each part of a launch declares what it needs of it.
type Fleet interface {
	ending.Cloud
	inspector
	claimer
	counter
	credentials
	RemoveSchedule(context.Context, cloud.Machine) error
}

// GitHub is what the parts of a launch need of GitHub.
type GitHub interface {
	ending.GitHub
	planReader
	registry
	jobReader
}

// A Launcher runs any number of launches at once. They share its rate limits,
// its poller, and its memory of where capacity was lacking.
type Launcher struct {
	fleet         Fleet
	github        GitHub
	registrations *rate.Limiter
	gates         *regionGates
	unavailable   *unavailablePlacements
	poller        *poller
}

// New returns a Launcher that works until ctx ends or it is closed. It makes no call.
func New(ctx context.Context, fleet Fleet, github GitHub) *Launcher {
	return newLauncher(fleet, github, registrationsPerSecond, newPoller(ctx, fleet, github, quickPolls))
}

// NewForPools is New for launches that nobody waits on. It polls seldom, and so can go on for ever within GitHub's quota.
func NewForPools(ctx context.Context, fleet Fleet, github GitHub) *Launcher {
	return newLauncher(fleet, github, scaleSetRegistrationsPerSecond, newPoller(ctx, fleet, github, slowPolls))
}

func newLauncher(fleet Fleet, github GitHub, registrations rate.Limit, poller *poller) *Launcher {
	return &Launcher{
		fleet: fleet, github: github, registrations: rate.NewLimiter(registrations, registrationBurst),
		gates: new(regionGates), unavailable: new(unavailablePlacements), poller: poller,
	}
}

// Close stops the poller. Call it once every launch has returned.
func (l *Launcher) Close() { l.poller.close() }

// Launch returns once all the runners are online. After a failure it takes away what
// it made, and once ctx ends it does so within ten seconds. The result holds beside an error.
func (l *Launcher) Launch(ctx context.Context, req Request, planner Planner, creator Creator) (Result, error) {
	cleanup, release := pace.Grace(context.WithoutCancel(ctx), ctx, rollbackTime)
	defer release()
	var p plan
	err := waitOutOutage(ctx, req.Log, func() error {
		var problems []error
		p, problems = l.plan(ctx, req, planner)
		return errors.Join(problems...)
	})
	if err != nil {
		return Result{}, interrupted(ctx, err)
	}

	g := l.newGroup(p, creator)
	machines, err := g.provide(ctx)
	result := Result{Label: p.label, Machines: machines, Attempts: g.attempts.all()}
	if err == nil {
		g.rollback.endStrays(cleanup, ctx)
		warnOfMatrix(ctx, l.fleet, p)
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
