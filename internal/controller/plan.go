package controller

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/runnerctl/runnerctl/internal/ec2launch"
	"github.com/runnerctl/runnerctl/internal/launch"
	"github.com/runnerctl/runnerctl/internal/pace"
)

const (
	// replanEvery picks up a new image, price or version of the runner.
	replanEvery = 10 * time.Minute
	// replanAfterTrouble is the least time between two plans.
	replanAfterTrouble = 30 * time.Second
	// planTimeout allows for a first download of Terraform's provider.
	planTimeout = 10 * time.Minute
)

// keepPlanned plans ahead, so that a job's launch needs only its registration and the launch call.
func (p *poolRunner) keepPlanned(ctx context.Context, first chan<- error) {
	// One Log for all plans, so that what is true of each is said once.
	log := newLaunchLog(p.state.log)
	for {
		series, err := p.plan(ctx, log)
		if err != nil {
			err = fmt.Errorf("pool %s: %w", p.settings.Name, err)
		}
		p.update(func(s *state) {
			if err == nil || isInputError(err) { // a plan outlasts an outage
				s.series = series
			}
			if err != nil && ctx.Err() == nil {
				s.lastProblem = err.Error()
				s.log.Error("cannot plan", "error", err.Error())
			}
		})
		p.planned.send()
		if first != nil {
			first <- err
			first = nil
		}
		if pace.Pause(ctx, replanAfterTrouble) != nil || err == nil && !p.replan.wait(ctx, replanEvery) {
			return
		}
	}
}

func (p *poolRunner) plan(ctx context.Context, log *launch.Log) (*launch.Series, error) {
	engine := p.engines.open(ctx, p.settings.Launch)
	ctx, cancel := context.WithTimeout(ctx, planTimeout)
	defer cancel()
	req := p.settings.Launch.Request
	req.Log = log
	planner, creator := ec2launch.New(p.opts.Cloud, engine, p.settings.Launch.Settings, log)
	series, err := p.launcher.Prepare(ctx, req, planner, creator)
	if creator.Ready() != nil {
		p.engines.discard(engine)
	}
	if err == nil {
		err = p.checkPrivate(ctx, series)
	}
	if err != nil {
		return nil, err
	}
	return series, nil
}

// checkPrivate is part of each plan, since a repository can be made public at any time.
func (c *Controller) checkPrivate(ctx context.Context, series *launch.Series) error {
	const risk = "so a fork's pull request could run on these machines. If workflows from forks need approval there, pass --allow-public"
	scope := c.opts.Scope
	switch group := series.Group(); {
	case c.opts.AllowPublic, scope.IsOrg() && !group.AllowsPublic:
		return nil
	case scope.IsOrg():
		return launch.InputErrorf("runner group %q serves public repositories, %s", group.Name, risk)
	}
	public, err := c.opts.GitHub.IsPublic(ctx, scope)
	if public {
		return launch.InputErrorf("%s is public, %s", scope.Name(), risk)
	}
	return err
}

func newLaunchLog(log *slog.Logger) *launch.Log {
	levels := map[launch.Level]slog.Level{launch.Phase: slog.LevelDebug, launch.Note: slog.LevelInfo, launch.Warning: slog.LevelWarn}
	return &launch.Log{Progress: func(e launch.Event) { log.Log(context.Background(), levels[e.Level], "note", "detail", e.Text) }}
}

// engines lets pools share a Terraform engine, each of which keeps a provider running.
type engines struct {
	log *slog.Logger

	mu     sync.Mutex
	opened map[engineKey]*ec2launch.Engine
}

type engineKey struct{ binary, override string }

// open returns nil for a pool that calls EC2 directly.
func (e *engines) open(ctx context.Context, r ec2launch.Resolved) *ec2launch.Engine {
	if r.Terraform == nil {
		return nil
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	key, opts := engineKey{r.Terraform.Binary, r.Terraform.Override}, *r.Terraform
	if e.opened[key] == nil {
		opts.Progress = func(message string) { e.log.Info("terraform", "detail", message) }
		e.opened[key] = ec2launch.OpenEngine(ctx, ec2launch.Terraform(opts))
	}
	return e.opened[key]
}

// discard drops an engine that failed to open, so that the next plan tries again.
func (e *engines) discard(failed *ec2launch.Engine) {
	e.mu.Lock()
	defer e.mu.Unlock()
	maps.DeleteFunc(e.opened, func(_ engineKey, engine *ec2launch.Engine) bool { return engine == failed })
}

func (e *engines) close() {
	for _, engine := range e.opened {
		if err := engine.Close(); err != nil {
			e.log.Warn("terraform", "error", err.Error())
		}
	}
}
