package cloud

import (
	"fmt"
	"regexp"
	"slices"
)

// A Placement is one way to get a machine for a Spec.
type Placement struct {
	Offer
	Subnet         string   // empty: EC2 picks one in the default VPC
	SecurityGroups []string // ids; empty: the VPC's default group
	Reservation    string   // an id; CapacityBlock needs one
	Image          string   // an AMI id
	Disk           Disk
	// OtherDevices names the image's other EBS devices, such as /dev/sdb. An
	// image may mark them to be kept, and only naming them overrules it.
	OtherDevices []string
}

func (p Placement) String() string {
	if p.Reservation != "" {
		return fmt.Sprintf("%s in %s (%s)", p.Type, p.Zone, p.Reservation)
	}
	return fmt.Sprintf("%s in %s (%s)", p.Type, p.Zone, p.Market)
}

// Disk is a machine's root volume. A zero value leaves a setting to the image.
type Disk struct {
	Device          string // the image's root device, such as /dev/sda1
	SizeGiB         int
	Type            string // such as gp3
	ThroughputMiBps int
	IOPS            int
}

// An Order is one launch call. It is the input of both engines, which ask EC2 for the same thing.
type Order struct {
	Spec Spec
	Placement
	Tags     []Tag  // for the instance and its volumes
	UserData []byte // gzipped, not in base64; a secret
}

// Order returns the call that launches the record's machine in that place.
func (s Spec) Order(p Placement, r Record, userData []byte) Order {
	tags := slices.Concat(r.LaunchTags(), s.Tags)
	if len(s.Tags) < s.tagRoom() && !slices.ContainsFunc(tags, func(t Tag) bool { return t.Key == "Name" }) {
		tags = append(tags, Tag{"Name", r.Runner})
	}
	return Order{s, p, tags, userData}
}

// Machine returns the machine that the order asks for, without an id.
func (o Order) Machine() Machine {
	m := Machine{Region: o.Region, Zone: o.Zone, Type: o.Type, Market: o.Market, Image: o.Image, MetadataTags: o.MetadataTags(), Tags: o.Tags, State: Pending}
	m.ReadTags()
	return m
}

// TagsAttachments reports whether the network interface and the spot request get the tags too.
// They do only for the sake of --tags, so that a launch without any asks less of IAM.
func (o Order) TagsAttachments() bool { return len(o.Spec.Tags) > 0 }

// MetadataTags reports whether the machine may read its own tags.
func (o Order) MetadataTags() bool { return UnreadableTagKey(o.Tags) == "" }

var metadataTagKey = regexp.MustCompile(`^[A-Za-z0-9+=.,_:@-]+$`)

// UnreadableTagKey returns a key that EC2 refuses on a machine that can read its own tags, or "".
func UnreadableTagKey(tags []Tag) string {
	for _, t := range tags {
		if !metadataTagKey.MatchString(t.Key) || slices.Contains([]string{".", "..", "_index"}, t.Key) {
			return t.Key
		}
	}
	return ""
}
