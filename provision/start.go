// Package provision starts and stops machines, and changes their lifetimes.
//
// Nothing here keeps state. A machine's tags go out in the launch call itself,
// so whatever a killed process leaves behind can be found by them.
package provision

import (
	"context"
	"errors"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/budget"
	"github.com/runnerctl/runnerctl/internal/launch"
	"github.com/runnerctl/runnerctl/internal/progress"
	"github.com/runnerctl/runnerctl/runner"
	"github.com/runnerctl/runnerctl/terraform"
)

// StartOptions describe a launch. Of the Spec, only Scope and Regions are required.
type StartOptions struct {
	GitHub *runner.Client
	Cloud  *ec2.Client
	cloud.Spec
	Workflow  launch.Workflow
	Bucket    launch.Bucket // nil where there is none
	Allowance budget.Allowance

	// Progress and Secret, where set, may be called from several goroutines at
	// once. Secret is given each credential before it is used, for masking.
	Progress func(progress.Event)
	Secret   func(string)
	Publish  func(launch.Result) error // as in launch.Request
}

// Start launches machines and returns once all their runners are online. It is
// all or nothing: after a failure, or once ctx ends, it takes away what it made,
// in the second case within ten seconds.
//
// The result holds the attempts even beside an error, which may wrap an
// [input.Mistake] or a [*launch.BootError].
func Start(ctx context.Context, opts StartOptions) (launch.Result, error) {
	return start(ctx, opts, ec2.Terraform)
}

func start(ctx context.Context, opts StartOptions, backend backendOpener) (launch.Result, error) {
	p, problems := prepare(ctx, opts, backend)
	if len(problems) > 0 {
		return launch.Result{}, errors.Join(problems...)
	}
	defer p.close()
	return p.launcher.Launch(ctx, p.request, p.engine)
}

// Check makes Start's checks, and then its launch call as a dry run for each
// region, market and type. It spends nothing and changes nothing. It returns the
// placements in the order in which Start would try them, and every problem that it found.
func Check(ctx context.Context, opts StartOptions) ([]cloud.Placement, []error) {
	p, problems := prepare(ctx, opts, ec2.Terraform)
	if len(problems) > 0 {
		return nil, problems
	}
	defer p.close()
	return p.launcher.Check(ctx, p.request, p.engine)
}

type backendOpener func(terraform.Options) func(context.Context) (ec2.Backend, error)

// prepared is a launcher, and the parts of its one launch.
type prepared struct {
	launcher *launch.Launcher
	engine   *ec2.Engine
	request  launch.Request
}

func prepare(ctx context.Context, o StartOptions, backend backendOpener) (p prepared, problems []error) {
	log := &progress.Log{Progress: o.Progress, Secret: o.Secret}
	p.request = launch.Request{Spec: o.Resolved(), Workflow: o.Workflow, Bucket: o.Bucket, Allowance: o.Allowance, Log: log, Publish: o.Publish}
	if problems := p.request.Contradictions(); len(problems) > 0 {
		return p, problems
	}
	p.launcher = launch.New(ctx, o.Cloud, o.GitHub)
	if p.request.Engine == cloud.Terraform {
		phase := func(message string) { log.Phase("%s", message) }
		p.engine = ec2.OpenEngine(ctx, backend(terraform.Options{Binary: o.TerraformBinary, Override: o.TerraformOverride, Progress: phase}))
	}
	p.request.Spec = p.launcher.AfterEarlierLosses(ctx, p.request)
	return p, nil
}

func (p prepared) close() {
	p.launcher.Close()
	if err := p.engine.Close(); err != nil {
		p.request.Log.Warn("%v", err)
	}
}
