package ending

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/scaleset"
	"github.com/runnerctl/runnerctl/runner"
)

// Cloud is what an Ender needs of a cloud.
type Cloud interface {
	Now() time.Time
	Find(ctx context.Context, regions, ids []string) ([]cloud.Machine, error)
	// RecordRetirement notes on an adopted machine that it served the scope, and updates m.
	RecordRetirement(ctx context.Context, m *cloud.Machine, scope string) error
	RecordReason(ctx context.Context, machines []cloud.Machine, reason string) cloud.Failures
	Terminate(context.Context, []cloud.Machine) cloud.Failures
}

// GitHub is what an Ender needs of GitHub.
type GitHub interface {
	evidence.GitHub
	Remove(ctx context.Context, scope runner.Scope, id int64) error
	ScaleSets(runner.Scope) *scaleset.Client
}

// An Ender ends machines for one caller.
type Ender struct {
	Cloud  Cloud
	GitHub GitHub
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

// ReadGitHub completes the readings of machines that the cloud has just listed.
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

// ReadRecords renews what the cloud says about the machines, and returns why some could not be read.
func (e *Ender) ReadRecords(ctx context.Context, readings []*evidence.Reading) cloud.Failures {
	ctx, done := e.Step(ctx)
	defer done()
	ids := map[string][]string{}
	for _, r := range readings {
		ids[r.Machine.Region] = append(ids[r.Machine.Region], r.Machine.ID)
	}
	regions := slices.Sorted(maps.Keys(ids))
	found, errs := make([][]cloud.Machine, len(regions)), make([]error, len(regions))
	pace.Each(len(regions), func(i int) { found[i], errs[i] = e.Cloud.Find(ctx, regions[i:i+1], ids[regions[i]]) })

	unread := cloud.Failures{}
	for _, r := range readings {
		old, region := r.Machine, slices.Index(regions, r.Machine.Region)
		switch i := slices.IndexFunc(found[region], func(m cloud.Machine) bool { return m.ID == old.ID }); {
		case i < 0:
			unread[old.ID] = cmp.Or(errs[region], fmt.Errorf("EC2 no longer lists %s", old.ID))
		case found[region][i].Managed() != old.Managed() || found[region][i].Tag(cloud.TagScope) != old.Tag(cloud.TagScope):
			unread[old.ID] = errors.New(old.ID + " changed hands meanwhile")
		default:
			found[region][i].Rename(old.Scope)
			*old = found[region][i]
		}
	}
	return unread
}

// Deregister removes the registration of a machine that has ended, at the pace of Writes. m is nil where it is unknown.
func (e *Ender) Deregister(ctx context.Context, m *cloud.Machine, r evidence.Registration) error {
	if err := e.Writes.Wait(ctx); err != nil {
		return err
	}
	ctx, done := e.Step(ctx)
	defer done()
	if err := e.remove(ctx, m, r); !errors.Is(err, runner.ErrNotFound) {
		return err
	}
	return nil
}
