package provision

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/report"
)

// blockMargin is how long before the end of a Capacity Block EC2 starts to
// terminate its machines.
const blockMargin = 30 * time.Minute

// candidate is a placement, and what else a launch into it needs.
type candidate struct {
	Placement
	kind         cloud.InstanceType
	disk         cloud.Disk
	otherDevices []string
	until        time.Time // the latest deadline that it allows; zero for any
}

// findings are what speaks against placements.
type findings struct {
	mistakes  []error // refuse the launch
	obstacles []error // rule some placements out, and refuse the launch if none is left
	gaps      []error // obstacles that another finding usually explains
}

func (f *findings) mistake(format string, args ...any) {
	f.mistakes = append(f.mistakes, mistake(format, args...))
}

func (f *findings) obstacle(format string, args ...any) {
	f.obstacles = append(f.obstacles, mistake(format, args...))
}

func (f *findings) gap(format string, args ...any) { f.gaps = append(f.gaps, mistake(format, args...)) }

// findCandidates returns the placements in order: by region, market, type and zone.
func (s *starter) findCandidates(ctx context.Context) ([]candidate, []error) {
	var (
		f          findings
		candidates []candidate
		readable   []*survey
	)
	for _, v := range s.surveyAll(ctx, s.opts.Regions) {
		if f.obstacles = append(f.obstacles, v.errs...); len(v.errs) == 0 {
			readable = append(readable, v)
			candidates = append(candidates, s.candidatesIn(v, &f)...)
		}
	}
	// What is nowhere to be seen may be in a region that could not be read.
	if len(readable) == len(s.opts.Regions) {
		f.mistakes = append(f.mistakes, s.unknownIDs(ctx, readable)...)
		s.checkTypesExist(readable, &f)
	}
	candidates = s.affordable(ctx, candidates, &f)

	switch {
	case len(candidates) == 0 && len(f.mistakes)+len(f.obstacles) == 0:
		return nil, f.gaps
	case len(candidates) == 0:
		return nil, slices.Concat(f.mistakes, f.obstacles)
	}
	for _, err := range obstacles(f.obstacles) {
		s.warn("some placements are left out: %v", err)
	}
	for _, err := range f.gaps {
		s.note("some placements are left out: %v", err)
	}
	return candidates, f.mistakes
}

func (s *starter) checkTypesExist(surveys []*survey, f *findings) {
	exists := func(name string) bool {
		return slices.ContainsFunc(surveys, func(v *survey) bool { _, ok := v.instanceType(name); return ok })
	}
	regions := strings.Join(s.opts.Regions, " or ")
	for _, name := range s.opts.InstanceTypes {
		if !exists(name) {
			f.obstacle("there is no instance type %s in %s: check --instance-type and --region", name, regions)
		}
	}
	if name := s.opts.OnOOM; name != "" && !exists(name) {
		f.mistake("there is no instance type %s in %s: check --on-oom and --region", name, regions)
	}
}

func (s *starter) candidatesIn(v *survey, f *findings) []candidate {
	sites := s.sitesOf(v, f)
	if larger, ok := v.instanceType(s.opts.OnOOM); ok && len(v.images) > 0 {
		s.imageFor(v, larger, f) // better to learn of a mismatch now than in the retry
	}
	var onDemand []candidate
	for _, name := range v.typeNames {
		onDemand = append(onDemand, s.candidatesOfType(v, name, sites, f)...)
	}
	if len(s.opts.Reservations) > 0 {
		return s.reserved(v, onDemand, f)
	}
	var all []candidate
	for _, market := range s.opts.markets() {
		for _, c := range onDemand {
			c.Market = market
			all = append(all, c)
		}
	}
	return all
}

func (s *starter) candidatesOfType(v *survey, name string, sites []site, f *findings) []candidate {
	kind, ok := v.instanceType(name)
	if !ok {
		f.gap("%s has no %s", v.region, name)
		return nil
	}
	if kind.Arch == "" {
		f.mistake("%s cannot run a Linux runner: choose an x86-64 or arm64 type", name)
		return nil
	}
	image, ok := s.imageFor(v, kind, f)
	if !ok {
		return nil
	}
	disk := s.diskFor(image)

	var candidates []candidate
	for _, site := range sites {
		if v.zones != nil && !slices.Contains(v.zones[name], site.Zone) {
			continue
		}
		offer := cloud.Offer{Region: v.region, Zone: site.Zone, Type: name, Market: cloud.OnDemand}
		candidates = append(candidates, candidate{
			Placement: Placement{Offer: offer, Subnet: site.ID, SecurityGroups: site.groups, Image: image.ID},
			kind:      kind, disk: disk, otherDevices: image.OtherDevices,
		})
	}
	switch offered := slices.Sorted(slices.Values(v.zones[name])); {
	case len(candidates) > 0 || len(sites) == 0:
	case len(offered) == 0:
		f.obstacle("no zone of %s offers %s: choose another --instance-type or --region", v.region, name)
	default:
		f.obstacle("%s is not offered in the zone of any subnet: pass a --subnet in %s", name, strings.Join(offered, " or "))
	}
	return candidates
}

// reserved narrows the candidates to the reservations. Nothing else is tried:
// whoever has paid for a block does not want a second bill for the same machine.
func (s *starter) reserved(v *survey, onDemand []candidate, f *findings) []candidate {
	if len(v.reservations) == 0 {
		f.gap("none of the capacity reservations is in %s", v.region)
	}
	var candidates []candidate
	for _, r := range v.reservations {
		c, fits := first(onDemand, func(c candidate) bool { return c.Type == r.Type && c.Zone == r.Zone })
		if r.Market == cloud.CapacityBlock && !r.End.IsZero() {
			c.until = r.End.Add(-blockMargin)
		}
		switch {
		case r.State == "scheduled":
			f.obstacle("%s begins at %s: launch after that", r.ID, report.Time(r.Start))
		case r.State != "active":
			f.obstacle("%s is %s: pass a --capacity-reservation that is active", r.ID, r.State)
		case !slices.Contains(v.typeNames, r.Type):
			f.obstacle("%s holds %s: add that to --instance-type, or leave the type out", r.ID, r.Type)
		case !fits:
			f.gap("%s is in %s: pass a --subnet in that zone", r.ID, r.Zone)
		case !c.until.IsZero() && c.until.Before(s.aws.Now().Add(s.opts.BootTimeout)):
			f.obstacle("EC2 ends the machines of %s at %s, too soon for one to boot: use another block", r.ID, report.Time(c.until))
		default:
			c.Market, c.Reservation = r.Market, r.ID
			candidates = append(candidates, c)
		}
	}
	return candidates
}
