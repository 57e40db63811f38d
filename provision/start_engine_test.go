package provision

import (
	"context"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/awserr"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/terraform"
)

// waiter launches as Terraform does: it says nothing until long after the launch call.
type waiter struct {
	aws      *ec2.Client
	wait     time.Duration
	then     error // returned beside the id
	finished atomic.Bool
	closed   bool
}

func (w *waiter) Launch(ctx context.Context, spec cloud.Order) (string, error) {
	id, err := w.aws.Launch(ctx, spec)
	if err != nil {
		return "", err
	}
	if err := pace.Pause(ctx, w.wait); err != nil {
		return "", err
	}
	w.finished.Store(true)
	return id, w.then
}

func (w *waiter) Close() error {
	w.closed = true
	return nil
}

func (r *rig) useWaiter(wait time.Duration, then error) *waiter {
	w := &waiter{aws: r.opts.Cloud, wait: wait, then: then}
	r.opts.Engine, r.engine = cloud.Terraform, w
	return w
}

type launchFunc func(context.Context, cloud.Order) (string, error)

func (f launchFunc) Launch(ctx context.Context, spec cloud.Order) (string, error) {
	return f(ctx, spec)
}
func (launchFunc) Close() error { return nil }

func TestTheEnginesWaiterIsCutShortOnceTheRunnerIsOnlineButNotWithAnOverride(t *testing.T) {
	for override, finishes := range map[string]bool{"": false, "override.tf": true} {
		inSandbox(t, func(t *testing.T, r *rig) {
			engine := r.useWaiter(2*bootTime, nil)
			r.opts.TerraformOverride = override
			r.wantJust(r.launch())
			wantSame(t, "finished and closed", []bool{engine.finished.Load(), engine.closed}, []bool{finishes, true})
		})
	}
}

func TestAnEngineFailureAfterTheMachineExistsIsNoRefusal(t *testing.T) {
	late := &awserr.APIError{Code: "Unsupported", Message: "a later call failed"}
	inSandbox(t, func(t *testing.T, r *rig) {
		r.useWaiter(10*time.Second, late)
		r.launch()
		wantSame(t, "launch calls", r.Calls().Count(runInstances), 1)
	})
	inSandbox(t, func(t *testing.T, r *rig) {
		r.useWaiter(10*time.Second, late)
		r.opts.TerraformOverride = "override.tf"
		_, _ = r.fail("override may not have been applied")
		wantSame(t, "launch calls", r.Calls().Count(runInstances), 1)
	})
}

func TestAMachineThatDiesWhileTheEngineWaitsIsNoticedWithoutIt(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		engine := r.useWaiter(time.Hour, nil)
		r.Refuse(sandbox.Refusal{Zone: "us-east-1a", WhilePending: true})
		wantSame(t, "zone", r.launch().Launch().Zone, "us-east-1b")
		wantSame(t, "finished", engine.finished.Load(), false)
	})
}

func TestASignalBeforeTheEngineHasNamedTheMachineEndsItByTag(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		r.useWaiter(time.Hour, nil)
		result, _ := r.interrupt(after(100 * time.Millisecond))
		wantSame(t, "rolled back", result.RolledBack, []string{r.Instances()[0].ID})
		r.wantOnly(nil, nil)
	})
}

func TestRollbackEndsEveryMachineThatARepeatedCallMade(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		r.engine = launchFunc(func(ctx context.Context, spec cloud.Order) (string, error) {
			_, _ = r.opts.Cloud.Launch(ctx, spec)
			return r.opts.Cloud.Launch(ctx, spec)
		})
		result, _ := r.interrupt(after(10 * time.Second))
		wantSame(t, "rolled back", len(result.RolledBack), 2)
		r.wantOnly(nil, nil)
	})
}

func TestAnEngineThatHangsIsGivenUp(t *testing.T) {
	inSandbox(t, func(_ *testing.T, r *rig) {
		r.engine = launchFunc(func(ctx context.Context, _ cloud.Order) (string, error) { return "", pace.Pause(ctx, 24*time.Hour) })
		_, _ = r.fail("made no machine in 2m")
	})
}

func TestARefusedOverrideIsTheCallersToFixAndIsNotTriedAgain(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		r.engine = launchFunc(func(context.Context, cloud.Order) (string, error) {
			return "", &terraform.OverrideError{Path: "override.tf", Problems: []string{"it drops the tags"}}
		})
		result, err := r.fail("it drops the tags")
		if ok := input.IsMistake(err); !ok || len(result.Attempts) != 1 {
			t.Errorf("got %d attempts and %#v", len(result.Attempts), err)
		}
	})
}

func TestAMissingTerraformOrOverrideIsRefusedBeforeAnythingIsMade(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing")
	inSandbox(t, func(_ *testing.T, r *rig) {
		r.opts.Engine, r.opts.TerraformBinary = cloud.Terraform, missing
		r.refuse("--terraform")
		r.opts.TerraformOverride = missing + ".tf"
		r.ResetCalls()
		_, err := r.fail("missing.tf")
		if ok := input.IsMistake(err); !ok || len(r.Calls().Writes()) > 0 {
			r.t.Errorf("got %#v after %v", err, r.Calls().Writes().Ops())
		}
	})
}
