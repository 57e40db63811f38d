package controller

import (
	"context"
	"log/slog"
	"maps"
	"sync"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/terraform"
)

// engines lets pools share a Terraform engine, each of which keeps a provider running.
type engines struct {
	log *slog.Logger

	mu     sync.Mutex
	opened map[engineKey]*ec2.Engine
}

// engineKey has the override's text too, since an engine reads that file only once.
type engineKey struct{ binary, override, overrideText string }

func engineKeyOf(spec cloud.Spec) engineKey {
	text, _ := input.File(spec.TerraformOverride) // the engine reports one that cannot be read
	return engineKey{spec.TerraformBinary, spec.TerraformOverride, string(text)}
}

// open returns nil for a pool that calls EC2 directly.
func (e *engines) open(ctx context.Context, spec cloud.Spec) *ec2.Engine {
	if spec.Engine != cloud.Terraform {
		return nil
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	key := engineKeyOf(spec)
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

// keepOnly closes the engines that none of these pools uses. No launch may be under way with one of them.
func (e *engines) keepOnly(pools []Pool) {
	needed := lo.FilterMap(pools, func(p Pool, _ int) (engineKey, bool) { return engineKeyOf(p.Spec), p.Spec.Engine == cloud.Terraform })
	e.mu.Lock()
	unused := lo.OmitByKeys(e.opened, needed)
	e.opened = lo.PickByKeys(e.opened, needed)
	e.mu.Unlock()
	for _, engine := range unused {
		if err := engine.Close(); err != nil {
			e.log.Warn("terraform", "error", err.Error())
		}
	}
}
