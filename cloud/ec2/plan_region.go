package ec2

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/awserr"
	"github.com/runnerctl/runnerctl/internal/input"
)

// The security groups that a machine gets where none is given, best first.
const (
	closedGroup  = "runnerctl" // terraform/setup makes it
	defaultGroup = "default"
)

// regionTimeout keeps one silent region from holding up a launch in another.
const regionTimeout = 20 * time.Second

// regionResources is what one region has of the things that a launch names.
type regionResources struct {
	region string
	errs   []error // any makes the rest incomplete

	survey       survey // for a need
	reservations []Reservation
	typeNames    []string
	types        []InstanceType
	zones        map[string][]string // by type; nil where unknown
	images       []Image             // best first
	subnets      []Subnet
	groups       []SecurityGroup
	egress       map[string]Egress // by subnet; lacks those that are unknown
}

func (p *Planner) readRegions(ctx context.Context, regions []string) []*regionResources {
	resources := make([]*regionResources, len(regions))
	var all sync.WaitGroup
	for i, region := range regions {
		all.Go(func() { resources[i] = p.readRegion(ctx, region) })
	}
	all.Wait()
	return resources
}

func (p *Planner) readRegion(ctx context.Context, region string) *regionResources {
	ctx, cancel := context.WithTimeout(ctx, regionTimeout)
	defer cancel()
	res := &regionResources{region: region, typeNames: p.spec.InstanceTypes}
	var (
		calls                            sync.WaitGroup
		machineErr, subnetErr, groupsErr error
	)
	calls.Go(func() { machineErr = p.readTypesAndImages(ctx, res) })
	calls.Go(func() { subnetErr = p.readSubnets(ctx, res) })
	calls.Go(func() {
		if ids := p.spec.SecurityGroups; len(ids) > 0 {
			res.groups, groupsErr = p.aws.SecurityGroups(ctx, region, ids)
		} else {
			res.groups, groupsErr = p.aws.SecurityGroupsNamed(ctx, region, closedGroup, defaultGroup)
		}
	})
	calls.Wait()
	res.errs = awserr.Distinct(machineErr, subnetErr, groupsErr)
	return res
}

func (p *Planner) readTypesAndImages(ctx context.Context, res *regionResources) (err error) {
	if ids := p.spec.Reservations; len(ids) > 0 {
		if res.reservations, err = p.aws.Reservations(ctx, res.region, ids); err != nil {
			return err
		}
		sortLike(res.reservations, ids, func(r Reservation) string { return r.ID })
		for _, r := range res.reservations {
			if len(p.spec.InstanceTypes) == 0 && !slices.Contains(res.typeNames, r.Type) {
				res.typeNames = append(res.typeNames, r.Type)
			}
		}
	}
	if p.spec.Need.IsSet() {
		if err := p.readTypesOfNeed(ctx, res); err != nil {
			return err
		}
	} else if len(res.typeNames) > 0 {
		var offerings sync.WaitGroup
		defer offerings.Wait()
		offerings.Go(func() {
			zones, err := p.aws.Offerings(ctx, res.region, res.typeNames)
			res.zones = zones
			p.log.OptionalError(ctx, err)
		})
		names := res.typeNames
		if p.spec.OnOOM != "" && !slices.Contains(names, p.spec.OnOOM) {
			names = append(slices.Clone(names), p.spec.OnOOM)
		}
		if res.types, err = p.aws.InstanceTypes(ctx, res.region, names); err != nil {
			return err
		}
	}
	res.images, err = p.findImages(ctx, res)
	return err
}

func (p *Planner) readTypesOfNeed(ctx context.Context, res *regionResources) (err error) {
	if res.survey, err = p.aws.survey(ctx, res.region, p.spec.Need, p.spec.Markets()); err != nil {
		return err
	}
	p.log.OptionalError(ctx, res.survey.zonesErr)
	p.log.OptionalError(ctx, res.survey.quotaErr)
	names := namesOf(res.survey.matches)
	if len(p.spec.Reservations) > 0 {
		names = lo.Intersect(names, res.typeNames)
	}
	larger, err := p.aws.InstanceTypes(ctx, res.region, lo.Compact([]string{p.spec.OnOOM}))
	res.typeNames, res.types, res.zones = names, slices.Concat(res.survey.matches, larger), res.survey.zones
	return err
}

func (p *Planner) readSubnets(ctx context.Context, res *regionResources) (err error) {
	res.subnets, err = p.aws.Subnets(ctx, res.region, p.spec.Subnets)
	if err != nil || len(res.subnets) == 0 {
		return err
	}
	sortLike(res.subnets, p.spec.Subnets, func(subnet Subnet) string { return subnet.ID })
	res.egress, err = p.aws.Egress(ctx, res.region, res.subnets)
	p.log.OptionalError(ctx, err)
	return nil
}

// sortLike puts the items in the order in which the user gave their ids.
func sortLike[T any](items []T, ids []string, id func(T) string) {
	slices.SortStableFunc(items, func(a, b T) int { return slices.Index(ids, id(a)) - slices.Index(ids, id(b)) })
}

func (res *regionResources) instanceType(name string) (InstanceType, bool) {
	return lo.Find(res.types, func(t InstanceType) bool { return t.Name == name })
}

func (res *regionResources) has(id string) bool {
	return slices.ContainsFunc(res.subnets, func(s Subnet) bool { return s.ID == id }) ||
		slices.ContainsFunc(res.groups, func(g SecurityGroup) bool { return g.ID == id }) ||
		slices.ContainsFunc(res.images, func(i Image) bool { return i.ID == id }) ||
		slices.ContainsFunc(res.reservations, func(r Reservation) bool { return r.ID == id })
}

// unknownIDs refuses each id that no region has. The usual cause is a wrong
// region, so it looks in the others for the sake of the message.
func (p *Planner) unknownIDs(ctx context.Context, resources []*regionResources) []error {
	var unknown []string
	for _, id := range slices.Concat(p.spec.Image.IDs, p.spec.Subnets, p.spec.SecurityGroups, p.spec.Reservations) {
		if !slices.ContainsFunc(resources, func(res *regionResources) bool { return res.has(id) }) {
			unknown = append(unknown, id)
		}
	}
	if len(unknown) == 0 {
		return nil
	}
	homes := p.homesOf(ctx, unknown)
	var problems []error
	for _, id := range unknown {
		fix := "check the id, the AWS account and --region"
		if home := homes[id]; home != "" {
			fix = fmt.Sprintf("it is in %s, so add that to --region", home)
		}
		problems = append(problems, input.Mistakef("there is no %s in %s: %s", id, strings.Join(p.spec.Regions, " or "), fix))
	}
	return problems
}

func (p *Planner) homesOf(ctx context.Context, ids []string) map[string]string {
	ctx, cancel := context.WithTimeout(ctx, OptionalTimeout)
	defer cancel()
	others, _ := p.aws.OtherRegions(ctx, p.spec.Regions) // a failure costs only the hint

	quiet := p.quiet()
	quiet.spec.Need = cloud.Need{} // no id depends on it
	homes := map[string]string{}
	for _, res := range quiet.readRegions(ctx, others) {
		for _, id := range ids {
			if res.has(id) {
				homes[id] = res.region
			}
		}
	}
	return homes
}
