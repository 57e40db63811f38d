package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/awserr"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/launch"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/progress"
	"github.com/runnerctl/runnerctl/runner"
)

const (
	// replanEvery picks up a new image, price or version of the runner. A team's own parameter for an image is watched more closely.
	replanEvery, replanForParameter = 10 * time.Minute, time.Minute
	// replanAfterTrouble is the least time between two plans.
	replanAfterTrouble = 30 * time.Second
	// planTimeout allows for a first download of Terraform's provider.
	planTimeout = 10 * time.Minute
	// planPatience is how long a start or a reload waits for its plans. It outlasts a region that does not answer,
	// and ends well within the 40 seconds after which ECS takes a task for healthy.
	planPatience = 23 * time.Second
)

// plan is the outcome of planning a Spec. The zero plan is one that has yet to be made.
type plan struct {
	spec     cloud.Spec
	launcher *launch.PoolLauncher
	err      error
	log      *progress.Log // for the later plans too, so that what is true of each is said once
}

// planAll returns the plans that are done within planPatience, by pool, or else the mistakes that they have found.
// Pausing a pool excuses its mistakes.
func (c *Controller) planAll(ctx context.Context, pools []Pool) (map[string]plan, error) {
	done := make(chan plan, len(pools))
	for _, p := range pools {
		c.work.Go(func() { done <- c.plan(ctx, p.Spec, newLaunchLog(c.opts.Log.With("pool", p.Name))) })
	}
	plans, patience := map[string]plan{}, time.After(planPatience)
	for waiting := len(pools); waiting > 0; waiting-- {
		select {
		case made := <-done:
			plans[made.spec.Label] = made
		case <-patience:
			waiting = 0
		}
	}
	var causes, mistakes []error
	for _, p := range pools {
		err := plans[p.Name].err
		if input.IsMistake(err) && p.MaxMachines > 0 && ctx.Err() == nil && len(awserr.Distinct(append(causes, err)...)) > len(causes) {
			causes, mistakes = append(causes, err), append(mistakes, fmt.Errorf("pool %s: %w", p.Name, err))
		}
	}
	return plans, errors.Join(mistakes...)
}

// keepPlanned plans ahead, so that a job's launch needs only its registration and the launch call.
func (p *poolRunner) keepPlanned(ctx context.Context) {
	for {
		var last plan
		p.locked(func(s *state) { last = s.plan })
		if last.log != nil { // there has been a plan
			every := lo.Ternary(last.spec.Image.Parameter == "", replanEvery, replanForParameter)
			if pace.Pause(ctx, replanAfterTrouble) != nil || last.err == nil && !p.replan.wait(ctx, every-replanAfterTrouble) {
				return
			}
		}
		made := p.plan(ctx, p.settings().Spec, cmp.Or(last.log, newLaunchLog(p.log)))
		if ctx.Err() != nil {
			return
		}
		p.update(func(s *state) { p.takePlan(s, made) })
	}
}

// takePlan ignores a plan for settings that have changed meanwhile.
func (p *poolRunner) takePlan(s *state, made plan) {
	if !reflect.DeepEqual(made.spec, s.Spec) {
		return
	}
	if made.err != nil && fmt.Sprint(s.plan.err) != made.err.Error() {
		s.log.Error("cannot plan", "error", made.err.Error())
	}
	if made.err != nil && !input.IsMistake(made.err) { // a plan outlasts an outage
		made.launcher = s.plan.launcher
	}
	if s.plan = made; made.launcher == nil {
		return
	}
	if wanted := (&setSettings{made.launcher.Group(), s.Spec.ExtraLabels}); !wanted.sameAs(s.wantedSet) {
		s.wantedSet = wanted
		p.endSession()
		p.planned.send()
	}
}

func (c *Controller) plan(ctx context.Context, spec cloud.Spec, log *progress.Log) plan {
	engine := c.engines.open(ctx, spec)
	ctx, cancel := context.WithTimeout(ctx, planTimeout)
	defer cancel()
	launcher, err := c.launcher.Prepare(ctx, launch.Request{Spec: spec, Bucket: c.opts.Bucket, Log: log}, engine)
	if engine.Ready() != nil {
		c.engines.discard(engine)
	}
	if err == nil {
		err = c.checkPrivate(ctx, launcher.Group().ID)
	}
	if err != nil {
		launcher = nil
	}
	return plan{spec, launcher, err, log}
}

// checkPrivate returns an [input.Mistake] if a fork's pull request could reach the runner group, or the repository.
func (c *Controller) checkPrivate(ctx context.Context, groupID int64) error {
	const risk = "so a fork's pull request could run on these machines. If workflows from forks need approval there, pass --allow-public"
	switch scope := c.opts.Scope; {
	case c.opts.AllowPublic:
		return nil
	case scope.IsOrg():
		groups, err := c.runnerGroups(ctx)
		if group, _ := lo.Find(groups, func(g runner.Group) bool { return g.ID == groupID }); group.AllowsPublic {
			return input.Mistakef("runner group %q serves public repositories, %s", group.Name, risk)
		}
		return err
	default:
		public, err := c.isPublic.Get(ctx, scope, c.opts.Watch/2, func() (bool, error) { return c.opts.GitHub.IsPublic(ctx, scope) })
		if public {
			return input.Mistakef("%s is public, %s", scope.Name(), risk)
		}
		return err
	}
}

func (c *Controller) runnerGroups(ctx context.Context) ([]runner.Group, error) {
	scope := c.opts.Scope
	return c.groups.Get(ctx, scope, c.opts.Watch/2, func() ([]runner.Group, error) { return groupsOf(ctx, c.opts.GitHub, scope) })
}

func newLaunchLog(log *slog.Logger) *progress.Log {
	levels := map[progress.Level]slog.Level{progress.Phase: slog.LevelDebug, progress.Note: slog.LevelInfo, progress.Warning: slog.LevelWarn}
	return &progress.Log{Progress: func(e progress.Event) { log.Log(context.Background(), levels[e.Level], "note", "detail", e.Text) }}
}
