package ending

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/time/rate"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/runner"
)

// An Ender ends machines for one caller.
type Ender struct {
	Cloud  *ec2.Client
	GitHub *runner.Client
	Caller Caller
	// Observer shares one search of a repository among all the readings that precede a removal.
	Observer *evidence.Observer
	// Writes paces the removal of runners. Nil removes them all at once.
	Writes *rate.Limiter
	// Step bounds each step that precedes a termination. What is unread by then is unknown.
	Step   func(context.Context) (context.Context, context.CancelFunc)
	DryRun bool
}

// StepsOf is an Ender's Step for a fixed timeout.
func StepsOf(timeout time.Duration) func(context.Context) (context.Context, context.CancelFunc) {
	return func(ctx context.Context) (context.Context, context.CancelFunc) {
		return context.WithTimeout(ctx, timeout)
	}
}

// NewPacer paces writes to GitHub. GitHub allows 180 a minute, and asks for a
// second between the writes of a long series.
func NewPacer() *rate.Limiter { return rate.NewLimiter(1, 60) }

// ReadGitHub completes the readings of machines that EC2 has just listed.
func (e *Ender) ReadGitHub(ctx context.Context, readings []*evidence.Reading) {
	ctx, done := e.Step(ctx)
	defer done()
	e.Observer.Again().ReadInFull(ctx, readings)
}

// Read renews the readings. GitHub comes second, so that the evidence of a job is the fresher.
func (e *Ender) Read(ctx context.Context, readings []*evidence.Reading) {
	if len(readings) == 0 {
		return
	}
	ctx, done := e.Step(ctx)
	defer done()
	asked, unread := evidence.WallClock(), e.ReadRecords(ctx, readings)
	e.ReadGitHub(ctx, readings)
	for _, r := range readings {
		r.At, r.Unknown = asked, cmp.Or(unread[r.Machine.ID], r.Unknown)
	}
}

// ReadRecords renews what EC2 says about the machines, and returns why some could not be read.
func (e *Ender) ReadRecords(ctx context.Context, readings []*evidence.Reading) cloud.Failures {
	ctx, done := e.Step(ctx)
	defer done()
	found, _ := e.Cloud.Reread(ctx, evidence.Machines(readings)...)
	unread := cloud.Failures{}
	for _, r := range readings {
		old := r.Machine
		switch latest, listed := found.ByID(old.ID); {
		case !listed:
			unread[old.ID] = cmp.Or(found.Unread[old.Region], fmt.Errorf("EC2 no longer lists %s", old.ID))
		case latest.Managed() != old.Managed() || latest.Tag(cloud.TagScope) != old.Tag(cloud.TagScope):
			unread[old.ID] = errors.New(old.ID + " changed hands meanwhile")
		default:
			latest.Rename(old.Scope)
			*old = latest
		}
	}
	return unread
}
