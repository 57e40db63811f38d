package ec2launch

import (
	"context"
	"regexp"
	"slices"
	"sync"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/launch"
)

// Creator makes the machines of one launch.
type Creator struct {
	aws    *cloud.Client
	engine *Engine
	opts   Settings
	log    *launch.Log
}

// Ready implements launch.Creator.
func (cr *Creator) Ready() error {
	_, err := cr.engine.wait()
	return err
}

// Describe implements launch.Creator.
func (cr *Creator) Describe(c launch.Candidate, r cloud.Record) cloud.Machine {
	spec := cr.spec(c, r, nil)
	return cloud.Machine{
		Record: r, Region: c.Region, Zone: c.Zone, Type: c.Type, Market: c.Market,
		MetadataTags: spec.MetadataTags, Tags: spec.Tags, State: cloud.Pending,
	}
}

// Create implements launch.Creator.
func (cr *Creator) Create(ctx context.Context, c launch.Candidate, r cloud.Record, userData []byte) (id string, err error) {
	if backend, _ := cr.engine.wait(); backend != nil {
		id, err = backend.Launch(ctx, cr.spec(c, r, userData))
	} else {
		id, err = cr.aws.Launch(ctx, cr.spec(c, r, userData))
	}
	if id != "" {
		return id, err
	}
	return "", cr.classify(c, err)
}

// DryRun implements launch.Planner.
func (p *Planner) DryRun(ctx context.Context, c launch.Candidate, r cloud.Record) error {
	cr := p.creator
	return cr.classify(c, cr.aws.CheckLaunch(ctx, cr.spec(c, r, nil)))
}

// Complete implements launch.Creator.
func (cr *Creator) Complete(ctx, waiting context.Context, m cloud.Machine) {
	var calls sync.WaitGroup
	calls.Go(func() { cr.schedule(ctx, m) })
	calls.Go(func() { cr.log.OptionalError(ctx, cr.tagAttachments(ctx, waiting, m)) })
	calls.Wait()
}

func (cr *Creator) spec(c launch.Candidate, r cloud.Record, userData []byte) cloud.Spec {
	tags := slices.Concat(r.LaunchTags(), cr.opts.Tags)
	if len(cr.opts.Tags) < cr.opts.TagRoom && !slices.ContainsFunc(tags, func(t cloud.Tag) bool { return t.Key == "Name" }) {
		tags = append(tags, cloud.Tag{Key: "Name", Value: r.Runner})
	}
	return cloud.Spec{
		Region:              c.Region,
		Image:               c.Image,
		InstanceType:        c.Type,
		Subnet:              c.Subnet,
		SecurityGroups:      c.SecurityGroups,
		PublicIP:            cr.opts.PublicIP,
		InstanceProfile:     cr.opts.InstanceProfile,
		KeyName:             cr.opts.KeyName,
		Market:              c.Market,
		CapacityReservation: c.Reservation,
		Disk:                c.Disk,
		OtherDevices:        c.OtherDevices,
		MetadataTags:        unreadableTagKey(cr.opts.Tags) == "",
		UserData:            userData,
		Tags:                tags,
		TagAttachments:      len(cr.opts.Tags) > 0,
	}
}

var metadataTagKey = regexp.MustCompile(`^[A-Za-z0-9+=.,_:@-]+$`)

// UnreadableTagKey returns a key that keeps the machine's guard from reading its tags, or "".
func (s Settings) UnreadableTagKey() string { return unreadableTagKey(s.Tags) }

// unreadableTagKey returns a key that EC2 refuses on a machine that can read its own tags.
func unreadableTagKey(tags []cloud.Tag) string {
	tag, _ := launch.First(tags, func(t cloud.Tag) bool {
		return !metadataTagKey.MatchString(t.Key) || slices.Contains([]string{".", "..", "_index"}, t.Key)
	})
	return tag.Key
}
