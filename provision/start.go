package provision

import (
	"context"
	"errors"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/ec2fleet"
	"github.com/runnerctl/runnerctl/internal/ec2launch"
	"github.com/runnerctl/runnerctl/internal/launch"
	"github.com/runnerctl/runnerctl/terraform"
)

// Start launches machines and returns once all their runners are online. It is
// all or nothing: after a failure, or once ctx ends, it takes away what it made,
// in the second case within ten seconds.
//
// The result holds the attempts even beside an error, which may wrap an
// [*InputError] or a [*BootError].
func Start(ctx context.Context, opts StartOptions) (StartResult, error) {
	return start(ctx, opts, ec2launch.Terraform)
}

func start(ctx context.Context, opts StartOptions, backend backendOpener) (StartResult, error) {
	p, problems := prepare(ctx, opts.withDefaults(), backend)
	if len(problems) > 0 {
		return StartResult{}, errors.Join(problems...)
	}
	defer p.close()
	return p.launcher.Launch(ctx, p.request, p.planner, p.creator)
}

// Check makes Start's checks, and then its launch call as a dry run for each
// region, market and type. It spends nothing and changes nothing. It returns the
// placements in the order in which Start would try them, and every problem that it found.
func Check(ctx context.Context, opts StartOptions) ([]Placement, []error) {
	p, problems := prepare(ctx, opts.withDefaults(), ec2launch.Terraform)
	if len(problems) > 0 {
		return nil, problems
	}
	defer p.close()
	placements, problems := p.launcher.Check(ctx, p.request, p.planner)
	return placements, launch.Problems(append(problems, p.creator.Ready())...)
}

// Resolve fills in the defaults and makes the checks that need no call. It is for `runnerctl serve`,
// which keeps one launcher for many launches. Its result may change in any release.
func Resolve(opts StartOptions) (ec2launch.Resolved, error) {
	o := opts.withDefaults()
	r := ec2launch.Resolved{Request: o.request(nil), Settings: o.ec2Settings()}
	if o.Engine == Terraform {
		r.Terraform = &terraform.Options{Binary: o.TerraformBinary, Override: o.TerraformOverride}
	}
	return r, errors.Join(o.contradictions()...)
}

type backendOpener func(terraform.Options) func(context.Context) (ec2launch.Backend, error)

// prepared is a launcher, and the parts of its one launch.
type prepared struct {
	launcher *launch.Launcher
	engine   *ec2launch.Engine
	request  launch.Request
	planner  *ec2launch.Planner
	creator  *ec2launch.Creator
}

func prepare(ctx context.Context, o StartOptions, backend backendOpener) (p prepared, problems []error) {
	if problems := o.contradictions(); len(problems) > 0 {
		return p, problems
	}
	log := &launch.Log{Progress: o.Progress, Secret: o.Secret}
	p.launcher = launch.New(ctx, ec2fleet.Fleet{Client: o.Cloud}, o.GitHub)
	if o.Engine == Terraform {
		progress := func(message string) { log.Phase("%s", message) }
		p.engine = ec2launch.OpenEngine(ctx, backend(terraform.Options{Binary: o.TerraformBinary, Override: o.TerraformOverride, Progress: progress}))
	}
	if o.OnOOM != "" || o.Market == SpotFirst {
		o = o.after(p.launcher.EarlierLosses(ctx, o.request(log)), log)
	}
	p.request = o.request(log)
	p.planner, p.creator = ec2launch.New(o.Cloud, p.engine, o.ec2Settings(), log)
	return p, nil
}

func (p prepared) close() {
	p.launcher.Close()
	if err := p.engine.Close(); err != nil {
		p.request.Log.Warn("%v", err)
	}
}

// after changes the settings that cost this job a machine in an earlier attempt.
func (o StartOptions) after(lost launch.Losses, log *launch.Log) StartOptions {
	if lost.SpotMachine != "" && o.Market == SpotFirst {
		log.Note("EC2 took back spot machine %s in an earlier attempt, so this one is on-demand", lost.SpotMachine)
		o.Market = cloud.OnDemand
	}
	if lost.OutOfMemory && o.OnOOM != "" {
		log.Note("an earlier attempt ran out of memory, so this one gets %s", o.OnOOM)
		o.InstanceTypes = []string{o.OnOOM}
	}
	return o
}

func (o StartOptions) request(log *launch.Log) launch.Request {
	return launch.Request{
		Scope: o.Scope, ServerURL: o.ServerURL, Workflow: o.Workflow, Regions: o.Regions,
		Count: o.Count, Label: o.Label, ExtraLabels: o.ExtraLabels, RunnerGroup: o.RunnerGroup, ManyJobs: o.ManyJobs, Guest: o.Guest, Bucket: o.Bucket,
		FromPool: o.Pool, ReuseIdle: o.ReuseIdle, MinTimeLeft: o.MinTimeLeft, Shape: o.shape(),
		CapacityTimeout: o.CapacityTimeout, MaxLifetime: o.MaxLifetime, IdleTimeout: o.IdleTimeout,
		MaxMachines: o.MaxMachines, Retries: o.Retries, OnOOM: o.OnOOM,
		Scheduled:   o.SchedulerRole != "",
		AwaitCreate: o.TerraformOverride != "", // it may ask for things that Terraform does after the launch call
		Force:       o.Force, Log: log, Publish: o.Publish,
	}
}

func (o StartOptions) ec2Settings() ec2launch.Settings {
	markets := []cloud.Market{o.Market}
	if o.Market == SpotFirst {
		markets = []cloud.Market{cloud.Spot, cloud.OnDemand}
	}
	return ec2launch.Settings{
		Regions: o.Regions, Markets: markets, InstanceTypes: o.InstanceTypes, Reservations: o.Reservations, OnOOM: o.OnOOM, MaxPrice: o.MaxPrice,
		Subnets: o.Subnets, SecurityGroups: o.SecurityGroups, PublicIP: o.PublicIP,
		Image: o.Image, Disk: o.Disk, InstanceProfile: o.InstanceProfile, KeyName: o.KeyName, Tags: o.Tags, TagRoom: o.tagRoom(),
		SchedulerRole: o.SchedulerRole, BootTimeout: o.BootTimeout, HasOverride: o.TerraformOverride != "",
		Guest: o.Guest, GitHubHost: o.Scope.Host,
	}
}
