package setup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/awserr"
	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/provision"
	"github.com/runnerctl/runnerctl/runner"
)

// The largest types take a quarter of an hour to shut down.
const shutdownPatience, shutdownPoll = 30 * time.Minute, 5 * time.Second

// fleet is what EC2 lists. A terminated machine may still have a schedule and a registration.
type fleet struct {
	ours   map[runner.Scope][]cloud.Machine
	others []string // the scopes of the rest
}

// count is of our machines that are not yet terminated.
func (f fleet) count() int {
	return lo.CountBy(lo.Flatten(lo.Values(f.ours)), func(m cloud.Machine) bool { return m.State != cloud.Terminated })
}

// list passes over the regions that the account has closed.
func (r *Removal) list(ctx context.Context) (fleet, error) {
	listed, _ := r.Cloud.List(ctx, r.regions, cloud.Query{}) // each region's error is in Unread
	for region, err := range listed.Unread {
		if !r.Force && (slices.Contains(r.record.Regions, region) || !awserr.IsClosedRegion(err)) {
			return fleet{}, fmt.Errorf("%w\nMachines may be running there. To uninstall all the same, pass --force", err)
		}
	}
	evidence.FollowRenames(ctx, r.GitHub, r.scopes, listed.Machines)
	f := fleet{ours: map[runner.Scope][]cloud.Machine{}}
	for _, m := range listed.Machines {
		switch scope, _ := runner.ParseScope(m.Scope); {
		case m.Managed() && slices.Contains(r.scopes, scope):
			f.ours[scope] = append(f.ours[scope], m)
		case !m.Gone():
			f.others = lo.Union(f.others, []string{"the machines of " + scope.Name()})
		}
	}
	return f, ctx.Err()
}

func (r *Removal) survey(ctx context.Context) (err error) {
	if r.regions, err = r.enabledRegions(ctx); err != nil && !r.Force {
		return err
	}
	f, err := r.list(ctx)
	if err != nil {
		return err
	}
	if r.machines = f.count(); len(r.others) == 0 {
		r.others = f.others
	}
	return r.checkIdle(ctx, f)
}

// checkIdle refuses while a machine works, or GitHub cannot say that it does not.
func (r *Removal) checkIdle(ctx context.Context, f fleet) error {
	if r.Force {
		return nil
	}
	var readings []*evidence.Reading
	for scope, machines := range f.ours {
		for _, m := range (cloud.Listing{Machines: machines}).Live() {
			readings = append(readings, &evidence.Reading{Subject: evidence.Ours(&m, scope), At: evidence.WallClock()})
		}
	}
	reader := ending.Ender{Cloud: r.Cloud, GitHub: r.GitHub, Observer: evidence.NewObserver(r.GitHub), Step: ending.StepsOf(time.Minute)}
	reader.ReadGitHub(ctx, readings)
	var refusals []error
	for _, reading := range readings {
		switch id := reading.Machine.ID; {
		case reading.Working != nil:
			refusals = append(refusals, fmt.Errorf("%s is working on job %q", id, reading.Working.Name))
		case reading.Unknown != nil:
			refusals = append(refusals, fmt.Errorf("%s may be working: %w", id, reading.Unknown))
		case reading.Busy() && !reading.OnlyJobIsOver():
			refusals = append(refusals, fmt.Errorf("%s may be working: GitHub shows its runner busy", id))
		}
	}
	if len(refusals) > 0 {
		return fmt.Errorf("%w\nWait until no job is working, or end them too with --force", errors.Join(refusals...))
	}
	return nil
}

// endMachines returns once EC2 shows all of them terminated. A workflow can still launch one meanwhile, and that goes too.
func (r *Removal) endMachines(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, shutdownPatience)
	defer cancel()
	for told, first := 0, true; ; first = false {
		f, err := r.list(ctx)
		if err != nil {
			return err
		}
		if err := r.checkIdle(ctx, f); err != nil {
			return err
		}
		for scope, machines := range f.ours {
			if err := r.stop(ctx, scope, lo.Filter(machines, func(m cloud.Machine, _ int) bool { return first || !m.Gone() })); err != nil {
				return err
			}
		}
		if f.count() == 0 {
			return nil
		}
		if told != f.count() {
			told = f.count()
			r.Progress("  Waiting for %s to shut down.", report.Count(told, "machine"))
		}
		if err := pace.Pause(ctx, shutdownPoll); err != nil {
			return fmt.Errorf("not every machine is terminated yet: %w", err)
		}
	}
}

func (r *Removal) stop(ctx context.Context, scope runner.Scope, machines []cloud.Machine) error {
	if len(machines) == 0 {
		return nil
	}
	which := provision.Selection{Scope: scope}
	for _, m := range machines {
		which.Regions, which.Query.IDs = lo.Union(which.Regions, []string{m.Region}), append(which.Query.IDs, m.ID)
	}
	result, err := provision.Stop(ctx, provision.StopOptions{GitHub: r.GitHub, Cloud: r.Cloud, Selection: which, Force: r.Force})
	r.Stopped(ctx, r.ledger, result)
	if kept, found := lo.Find(result.Machines, func(s provision.Stopped) bool { return s.Spared }); found {
		return fmt.Errorf("%s was kept: %s", kept.Machine.ID, kept.Detail)
	}
	return err
}
