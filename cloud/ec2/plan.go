package ec2

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/awserr"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/progress"
	"github.com/runnerctl/runnerctl/internal/report"
)

const (
	// blockMargin is how long before the end of a Capacity Block EC2 starts to terminate its machines.
	blockMargin = 30 * time.Minute
	// metalStartUp is how long AWS says that a bare metal machine may be running before its system is up.
	metalStartUp = 20 * time.Minute
)

// OptionalTimeout bounds a look-up that a launch can do without.
const OptionalTimeout = 3 * time.Second

// A Candidate is a placement, and what a launch into it needs to know.
type Candidate struct {
	cloud.Placement
	Kind        InstanceType
	BootTimeout time.Duration
	Until       time.Time // the latest deadline that it allows; zero for any

	// The rest is set only where a need has chosen it.
	Price  float64  // of an hour, in the region's Currency
	Barred *Refusal // where it is larger than its quota, and so is worth no launch call
	Dearer string   // says what a higher limit on price would reach, if anything
}

// PriceText shows the Price in its currency.
func (c Candidate) PriceText() string { return report.Price(c.Price, Currency(c.Region)) }

// Planner finds the placements for one launch.
type Planner struct {
	aws  *Client
	spec cloud.Spec
	log  *progress.Log
}

// NewPlanner takes a Spec that is Resolved.
func NewPlanner(aws *Client, spec cloud.Spec, log *progress.Log) *Planner {
	return &Planner{aws, spec, log}
}

// findings are what speaks against placements.
type findings struct {
	fatal     []error // refuse the launch
	excluded  []error // rule some placements out, and refuse the launch if none is left
	secondary []error // like excluded, but usually explained by another finding
}

func (f *findings) refuse(format string, args ...any) {
	f.fatal = append(f.fatal, input.Mistakef(format, args...))
}

func (f *findings) exclude(format string, args ...any) {
	f.excluded = append(f.excluded, input.Mistakef(format, args...))
}

func (f *findings) mention(format string, args ...any) {
	f.secondary = append(f.secondary, input.Mistakef(format, args...))
}

// Plan returns the placements in order: by region, market, type and zone or, for a need, cheapest first.
func (p *Planner) Plan(ctx context.Context) ([]Candidate, []error) {
	var (
		f          findings
		candidates []Candidate
		readable   []*regionResources
	)
	for _, res := range p.readRegions(ctx, p.spec.Regions) {
		f.excluded = append(f.excluded, res.errs...)
		if len(res.errs) == 0 {
			readable = append(readable, res)
		}
	}
	if p.choosesByPrice() {
		candidates = p.cheapestFirst(readable, &f)
	} else {
		candidates = p.affordable(ctx, lo.FlatMap(readable, func(res *regionResources, _ int) []Candidate { return p.candidatesIn(res, &f) }), &f)
	}
	// What is nowhere to be seen may be in a region that could not be read.
	if len(readable) == len(p.spec.Regions) {
		f.fatal = append(f.fatal, p.unknownIDs(ctx, readable)...)
		p.checkTypesExist(readable, &f)
	}

	if key := cloud.UnreadableTagKey(p.spec.Tags); key != "" {
		p.log.Warn("EC2 lets no machine read its tags if one is named like %q, so hold, extend, drain and --reuse-idle cannot reach this one: "+
			"keep tag keys to letters, digits and + - = . , _ : @", key)
	}
	switch {
	case len(candidates) == 0 && len(f.fatal)+len(f.excluded) == 0:
		return nil, f.secondary
	case len(candidates) == 0:
		return nil, slices.Concat(f.fatal, f.excluded)
	}
	for _, err := range awserr.Distinct(f.excluded...) {
		p.log.Warn("some placements are left out: %v", err)
	}
	for _, err := range f.secondary {
		p.log.Note("some placements are left out: %v", err)
	}
	return candidates, f.fatal
}

func (p *Planner) checkTypesExist(resources []*regionResources, f *findings) {
	exists := func(name string) bool {
		return slices.ContainsFunc(resources, func(res *regionResources) bool { _, ok := res.instanceType(name); return ok })
	}
	regions := strings.Join(p.spec.Regions, " or ")
	for _, name := range p.spec.InstanceTypes {
		if !exists(name) {
			f.exclude("there is no instance type %s in %s: check --instance-type and --region", name, regions)
		}
	}
	if p.spec.Need.IsSet() {
		types := lo.FlatMap(resources, func(res *regionResources, _ int) []InstanceType { return res.survey.types })
		f.excluded = append(f.excluded, unmet(p.spec.Need, p.spec.Regions, types)...)
	}
	if name := p.spec.OnOOM; name != "" && !exists(name) {
		f.refuse("there is no instance type %s in %s: check --on-oom and --region", name, regions)
	}
}

func (p *Planner) candidatesIn(res *regionResources, f *findings) []Candidate {
	sites := p.sitesOf(res, f)
	if larger, ok := res.instanceType(p.spec.OnOOM); ok && len(res.images) > 0 {
		p.imageFor(res, larger, f) // better to learn of a mismatch now than in the retry
	}
	var onDemand []Candidate
	for _, name := range res.typeNames {
		onDemand = append(onDemand, p.candidatesOfType(res, name, sites, f)...)
	}
	if len(p.spec.Reservations) > 0 {
		return p.reserved(res, onDemand, f)
	}
	var all []Candidate
	for _, market := range p.spec.Markets() {
		for _, c := range onDemand {
			c.Market = market
			all = append(all, c)
		}
	}
	return all
}

func (p *Planner) candidatesOfType(res *regionResources, name string, sites []site, f *findings) []Candidate {
	kind, ok := res.instanceType(name)
	if !ok {
		f.mention("%s has no %s", res.region, name)
		return nil
	}
	if kind.Arch == "" {
		f.refuse("%s cannot run a Linux runner: choose an x86-64 or arm64 type", name)
		return nil
	}
	image, ok := p.imageFor(res, kind, f)
	if !ok {
		return nil
	}
	disk := p.diskFor(kind, image)
	p.noteDiskSpace(kind, image, disk)

	var candidates []Candidate
	for _, site := range sites {
		if res.zones != nil && !slices.Contains(res.zones[name], site.Zone) {
			continue
		}
		offer := cloud.Offer{Region: res.region, Zone: site.Zone, Type: name, Market: cloud.OnDemand}
		candidates = append(candidates, Candidate{
			Placement: cloud.Placement{Offer: offer, Subnet: site.ID, SecurityGroups: site.groups, Image: image.ID, Disk: disk, OtherDevices: image.OtherDevices},
			Kind:      kind, BootTimeout: p.bootTimeout(kind),
		})
	}
	switch offered := slices.Sorted(slices.Values(res.zones[name])); {
	case len(candidates) > 0 || len(sites) == 0:
	case len(offered) == 0:
		f.exclude("no zone of %s offers %s: choose another --instance-type or --region", res.region, name)
	default:
		f.exclude("%s is not offered in the zone of any subnet: pass a --subnet in %s", name, strings.Join(offered, " or "))
	}
	return candidates
}

// bootTimeout goes by the type, so that a metal type in the list does not slow the failure of the others.
func (p *Planner) bootTimeout(kind InstanceType) time.Duration {
	given := p.spec.BootTimeout
	switch {
	case kind.Metal && given == 0:
		return cloud.DefaultBootTimeout + metalStartUp
	case kind.Metal && given < metalStartUp:
		p.log.Warn("%s can take %s to start, and --boot-timeout is %s: raise it, or leave it out", kind.Name, report.Span(metalStartUp), report.Span(given))
	}
	return cmp.Or(given, cloud.DefaultBootTimeout)
}

// reserved narrows the candidates to the reservations. Nothing else is tried:
// whoever has paid for a block does not want a second bill for the same machine.
func (p *Planner) reserved(res *regionResources, onDemand []Candidate, f *findings) []Candidate {
	if len(res.reservations) == 0 {
		f.mention("none of the capacity reservations is in %s", res.region)
	}
	var candidates []Candidate
	for _, r := range res.reservations {
		c, fits := lo.Find(onDemand, func(c Candidate) bool { return c.Type == r.Type && c.Zone == r.Zone })
		if r.Market == cloud.CapacityBlock && !r.End.IsZero() {
			c.Until = r.End.Add(-blockMargin)
		}
		switch {
		case r.State == "scheduled":
			f.exclude("%s begins at %s: launch after that", r.ID, report.Time(r.Start))
		case r.State != "active":
			f.exclude("%s is %s: pass a --capacity-reservation that is active", r.ID, r.State)
		case !slices.Contains(res.typeNames, r.Type) && p.spec.Need.IsSet():
			f.exclude("%s holds %s, which does not have %s: ask for less, or leave the GPU's settings out", r.ID, r.Type, p.spec.Need)
		case !slices.Contains(res.typeNames, r.Type):
			f.exclude("%s holds %s: add that to --instance-type, or leave the type out", r.ID, r.Type)
		case !fits:
			f.mention("%s is in %s: pass a --subnet in that zone", r.ID, r.Zone)
		case !c.Until.IsZero() && c.Until.Before(p.aws.Now().Add(c.BootTimeout)):
			f.exclude("EC2 ends the machines of %s at %s, too soon for one to boot: use another block", r.ID, report.Time(c.Until))
		default:
			c.Market, c.Reservation = r.Market, r.ID
			candidates = append(candidates, c)
		}
	}
	return candidates
}
