package provision

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
)

// The security groups that a machine gets where none is given, best first.
const (
	closedGroup  = "runnerctl" // terraform/setup makes it
	defaultGroup = "default"
)

// surveyTimeout keeps one silent region from holding up a launch in another.
const surveyTimeout = 20 * time.Second

// survey is what one region has of the things that a launch names.
type survey struct {
	region string
	errs   []error // any makes the rest incomplete

	reservations []cloud.Reservation
	typeNames    []string
	types        []cloud.InstanceType
	zones        map[string][]string // by type; nil where unknown
	images       []cloud.Image       // best first
	subnets      []cloud.Subnet
	groups       []cloud.SecurityGroup
	egress       map[string]cloud.Egress // by subnet; lacks those that are unknown
}

func (s *starter) surveyAll(ctx context.Context, regions []string) []*survey {
	surveys := make([]*survey, len(regions))
	var all sync.WaitGroup
	for i, region := range regions {
		all.Go(func() { surveys[i] = s.survey(ctx, region) })
	}
	all.Wait()
	return surveys
}

func (s *starter) survey(ctx context.Context, region string) *survey {
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	v := &survey{region: region, typeNames: s.opts.InstanceTypes}
	var (
		calls                            sync.WaitGroup
		machineErr, subnetErr, groupsErr error
	)
	calls.Go(func() { machineErr = s.surveyMachines(ctx, v) })
	calls.Go(func() { subnetErr = s.surveySubnets(ctx, v) })
	calls.Go(func() {
		if ids := s.opts.SecurityGroups; len(ids) > 0 {
			v.groups, groupsErr = s.aws.SecurityGroups(ctx, region, ids)
		} else {
			v.groups, groupsErr = s.aws.SecurityGroupsNamed(ctx, region, closedGroup, defaultGroup)
		}
	})
	calls.Wait()
	v.errs = obstacles([]error{machineErr, subnetErr, groupsErr})
	return v
}

func (s *starter) surveyMachines(ctx context.Context, v *survey) (err error) {
	if ids := s.opts.Reservations; len(ids) > 0 {
		if v.reservations, err = s.aws.Reservations(ctx, v.region, ids); err != nil {
			return err
		}
		sortLike(v.reservations, ids, func(r cloud.Reservation) string { return r.ID })
		for _, r := range v.reservations {
			if len(s.opts.InstanceTypes) == 0 && !slices.Contains(v.typeNames, r.Type) {
				v.typeNames = append(v.typeNames, r.Type)
			}
		}
	}
	if len(v.typeNames) > 0 {
		var offerings sync.WaitGroup
		defer offerings.Wait()
		offerings.Go(func() {
			zones, err := s.aws.Offerings(ctx, v.region, v.typeNames)
			v.zones = zones
			s.passOver(ctx, err)
		})
		names := v.typeNames
		if s.opts.OnOOM != "" && !slices.Contains(names, s.opts.OnOOM) {
			names = append(slices.Clone(names), s.opts.OnOOM)
		}
		if v.types, err = s.aws.InstanceTypes(ctx, v.region, names); err != nil {
			return err
		}
	}
	v.images, err = s.findImages(ctx, v)
	return err
}

func (s *starter) surveySubnets(ctx context.Context, v *survey) (err error) {
	if v.subnets, err = s.aws.Subnets(ctx, v.region, s.opts.Subnets); err != nil || len(v.subnets) == 0 {
		return err
	}
	sortLike(v.subnets, s.opts.Subnets, func(subnet cloud.Subnet) string { return subnet.ID })
	v.egress, err = s.aws.Egress(ctx, v.region, v.subnets)
	s.passOver(ctx, err)
	return nil
}

// passOver notes the failure of a look-up that a launch can do without.
func (s *starter) passOver(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil && !cloud.NeedsCredentials(err) {
		s.note("%v", err)
	}
}

// sortLike puts the items in the order in which the user gave their ids.
func sortLike[T any](items []T, ids []string, id func(T) string) {
	slices.SortStableFunc(items, func(a, b T) int { return slices.Index(ids, id(a)) - slices.Index(ids, id(b)) })
}

func (v *survey) instanceType(name string) (cloud.InstanceType, bool) {
	return first(v.types, func(t cloud.InstanceType) bool { return t.Name == name })
}

func first[T any](items []T, match func(T) bool) (item T, found bool) {
	if i := slices.IndexFunc(items, match); i >= 0 {
		return items[i], true
	}
	return item, false
}

func (v *survey) has(id string) bool {
	return slices.ContainsFunc(v.subnets, func(s cloud.Subnet) bool { return s.ID == id }) ||
		slices.ContainsFunc(v.groups, func(g cloud.SecurityGroup) bool { return g.ID == id }) ||
		slices.ContainsFunc(v.images, func(i cloud.Image) bool { return i.ID == id }) ||
		slices.ContainsFunc(v.reservations, func(r cloud.Reservation) bool { return r.ID == id })
}

// unknownIDs refuses each id that no region has. The usual cause is a wrong
// region, so it looks in the others for the sake of the message.
func (s *starter) unknownIDs(ctx context.Context, surveys []*survey) []error {
	var unknown []string
	for _, id := range slices.Concat(s.opts.Image.IDs, s.opts.Subnets, s.opts.SecurityGroups, s.opts.Reservations) {
		if !slices.ContainsFunc(surveys, func(v *survey) bool { return v.has(id) }) {
			unknown = append(unknown, id)
		}
	}
	if len(unknown) == 0 {
		return nil
	}
	homes := s.homesOf(ctx, unknown)
	var problems []error
	for _, id := range unknown {
		fix := "check the id, the AWS account and --region"
		if home := homes[id]; home != "" {
			fix = fmt.Sprintf("it is in %s, so add that to --region", home)
		}
		problems = append(problems, mistake("there is no %s in %s: %s", id, strings.Join(s.opts.Regions, " or "), fix))
	}
	return problems
}

func (s *starter) homesOf(ctx context.Context, ids []string) map[string]string {
	ctx, cancel := context.WithTimeout(ctx, optionalTimeout)
	defer cancel()
	enabled, _ := s.aws.Regions(ctx, []string{s.opts.Regions[0], cloud.AllRegions}) // a failure costs only the hint
	others := slices.DeleteFunc(enabled, func(region string) bool { return slices.Contains(s.opts.Regions, region) })

	quiet := newStarter(s.opts)
	quiet.opts.Progress = nil
	homes := map[string]string{}
	for _, v := range quiet.surveyAll(ctx, others) {
		for _, id := range ids {
			if v.has(id) {
				homes[id] = v.region
			}
		}
	}
	return homes
}
