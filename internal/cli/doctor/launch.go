package doctor

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/progress"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/provision"
	"github.com/runnerctl/runnerctl/runner"
	"github.com/runnerctl/runnerctl/terraform"
)

const (
	engineCheck    = "Terraform"
	offeringsCheck = "offerings"
	imageCheck     = "image"
	networkCheck   = "network"
	launchCheck    = "launch"
)

func (o Options) engine(ctx context.Context) []Check {
	if o.Engine == cloud.EC2 {
		return nil
	}
	engine, err := terraform.Open(ctx, terraform.Options{Binary: o.TerraformBinary, Override: o.TerraformOverride, Progress: func(message string) {
		if o.Progress != nil {
			o.Progress(progress.Event{Text: message})
		}
	}})
	if err == nil {
		err = engine.Close()
	}
	if err != nil {
		return []Check{Failed.of(engineCheck, "%v", err)}
	}
	return []Check{OK.of(engineCheck, "it runs, and has the AWS provider")}
}

// launch has start make its own checks, so that the two cannot disagree.
func (o Options) launch(ctx context.Context, githubWorks bool) []Check {
	var (
		mu      sync.Mutex
		remarks []Check
		opts    = o.StartOptions
	)
	opts.Progress = func(e progress.Event) {
		mu.Lock()
		defer mu.Unlock()
		if e.Level != progress.Phase {
			remarks = append(remarks, Warning.of(launchCheck, "%s", e.Text))
		}
	}
	opts.Retries = 0 // what retries need of the token has checks of its own
	if opts.TerraformOverride == "" {
		opts.Engine = cloud.EC2 // Terraform has a check of its own, and takes seconds to open
	}
	if !githubWorks {
		opts.GitHub, _ = runner.New(runner.Options{Token: "none", Transport: noGitHub{}}) // fails only on bad options
	}
	if o.ScopeErr != nil {
		opts.Scope = runner.NewScope("github.com", "owner", "name")
	}
	placements, problems := provision.Check(ctx, opts)

	var failures []Check
	for _, err := range problems {
		if githubWorks || !runner.IsDenied(err) {
			failures = append(failures, Failed.of(launchCheck, "%v", err))
		}
	}
	if len(placements) == 0 {
		return slices.Concat(failures, remarks, notReached("a place to launch in", offeringsCheck, imageCheck, networkCheck, "dry run"))
	}
	var checks []Check
	for _, region := range o.Regions {
		if here := slices.DeleteFunc(slices.Clone(placements), func(p cloud.Placement) bool { return p.Region != region }); len(here) > 0 {
			checks = append(checks, o.offerings(ctx, here), o.image(here), o.network(ctx, here))
		}
	}
	if failures == nil {
		checks = append(checks, OK.of(launchCheck, "EC2 accepts a dry run of %s, the first of %s; only a real launch shows whether it has capacity",
			placements[0], report.Count(len(placements), "placement")))
	}
	return slices.Concat(checks, failures, remarks)
}

// noGitHub refuses every request and sends none. It lets start's checks of AWS
// go ahead where GitHub has failed already.
type noGitHub struct{}

func (noGitHub) RoundTrip(req *http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusUnauthorized, Body: http.NoBody, Request: req}, nil
}

// offerings asks again, as does network: start goes on without these answers.
func (o Options) offerings(ctx context.Context, here []cloud.Placement) Check {
	types := distinct(here, func(p cloud.Placement) string { return p.Type })
	zones, err := o.Cloud.Offerings(ctx, here[0].Region, types)
	if err != nil {
		return Unchecked.of(offeringsCheck, "%v", err)
	}
	var offers []string
	for _, name := range types {
		offers = append(offers, name+" in "+strings.Join(slices.Sorted(slices.Values(zones[name])), ", "))
	}
	return OK.of(offeringsCheck, "%s", strings.Join(offers, "; "))
}

func (Options) image(here []cloud.Placement) Check {
	return OK.of(imageCheck, "%s in %s", strings.Join(distinct(here, func(p cloud.Placement) string { return p.Image }), ", "), here[0].Region)
}

func (o Options) network(ctx context.Context, here []cloud.Placement) Check {
	region := here[0].Region
	subnets, err := o.Cloud.Subnets(ctx, region, distinct(here, func(p cloud.Placement) string { return p.Subnet }))
	egress, routesErr := o.Cloud.Egress(ctx, region, subnets)
	if err = errors.Join(err, routesErr); err != nil {
		return Unchecked.of(networkCheck, "%v", err)
	}
	for _, subnet := range subnets {
		public := subnet.PublicIP
		if o.PublicIP != nil {
			public = *o.PublicIP
		}
		if way := egress[subnet.ID]; way != ec2.NATEgress && (way != ec2.InternetEgress || !public) {
			return Unchecked.of(networkCheck, "%s has no plain way to the internet, so only a launch shows whether it reaches GitHub", subnet.ID)
		}
	}
	groups := distinct(here, func(p cloud.Placement) string { return strings.Join(p.SecurityGroups, ", ") })
	return OK.of(networkCheck, "%s in %s with a route out; security group %s", report.Count(len(subnets), "subnet"), region, strings.Join(groups, ", "))
}

func distinct(placements []cloud.Placement, part func(cloud.Placement) string) []string {
	return lo.Uniq(lo.Map(placements, func(p cloud.Placement, _ int) string { return part(p) }))
}
