package controller

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/launch"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/progress"
	"github.com/runnerctl/runnerctl/terraform"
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
		launcher, err := p.plan(ctx, log)
		if err != nil {
			err = fmt.Errorf("pool %s: %w", p.settings.Name, err)
		}
		p.update(func(s *state) {
			if err == nil || input.IsMistake(err) { // a plan outlasts an outage
				s.launcher = launcher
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

func (p *poolRunner) plan(ctx context.Context, log *progress.Log) (*launch.PoolLauncher, error) {
	engine := p.engines.open(ctx, p.settings.Spec)
	ctx, cancel := context.WithTimeout(ctx, planTimeout)
	defer cancel()
	launcher, err := p.launcher.Prepare(ctx, launch.Request{Spec: p.settings.Spec, Bucket: p.opts.Bucket, Log: log}, engine)
	if engine.Ready() != nil {
		p.engines.discard(engine)
	}
	if err == nil {
		err = p.checkPrivate(ctx, launcher)
	}
	if err != nil {
		return nil, err
	}
	return launcher, nil
}

// checkPrivate is part of each plan, since a repository can be made public at any time.
func (c *Controller) checkPrivate(ctx context.Context, launcher *launch.PoolLauncher) error {
	const risk = "so a fork's pull request could run on these machines. If workflows from forks need approval there, pass --allow-public"
	scope := c.opts.Scope
	switch group := launcher.Group(); {
	case c.opts.AllowPublic, scope.IsOrg() && !group.AllowsPublic:
		return nil
	case scope.IsOrg():
		return input.Mistakef("runner group %q serves public repositories, %s", group.Name, risk)
	}
	public, err := c.opts.GitHub.IsPublic(ctx, scope)
	if public {
		return input.Mistakef("%s is public, %s", scope.Name(), risk)
	}
	return err
}

func newLaunchLog(log *slog.Logger) *progress.Log {
	levels := map[progress.Level]slog.Level{progress.Phase: slog.LevelDebug, progress.Note: slog.LevelInfo, progress.Warning: slog.LevelWarn}
	return &progress.Log{Progress: func(e progress.Event) { log.Log(context.Background(), levels[e.Level], "note", "detail", e.Text) }}
}

// engines lets pools share a Terraform engine, each of which keeps a provider running.
type engines struct {
	log *slog.Logger

	mu     sync.Mutex
	opened map[engineKey]*ec2.Engine
}

type engineKey struct{ binary, override string }

// open returns nil for a pool that calls EC2 directly.
func (e *engines) open(ctx context.Context, spec cloud.Spec) *ec2.Engine {
	if spec.Engine != cloud.Terraform {
		return nil
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	key := engineKey{spec.TerraformBinary, spec.TerraformOverride}
	if e.opened[key] == nil {
		say := func(message string) { e.log.Info("terraform", "detail", message) }
		e.opened[key] = ec2.OpenEngine(ctx, ec2.Terraform(terraform.Options{Binary: key.binary, Override: key.override, Progress: say}))
	}
	return e.opened[key]
}

// discard drops an engine that failed to open, so that the next plan tries again.
func (e *engines) discard(failed *ec2.Engine) {
	e.mu.Lock()
	defer e.mu.Unlock()
	maps.DeleteFunc(e.opened, func(_ engineKey, engine *ec2.Engine) bool { return engine == failed })
}

func (e *engines) close() {
	for _, engine := range e.opened {
		if err := engine.Close(); err != nil {
			e.log.Warn("terraform", "error", err.Error())
		}
	}
}
