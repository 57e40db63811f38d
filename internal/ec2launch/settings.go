// Package ec2launch is EC2's side of a launch. It gives package launch a
// [Planner], which finds placements, and a [Creator], which makes machines in them.
package ec2launch

import (
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/launch"
	"github.com/runnerctl/runnerctl/terraform"
)

// Settings are those of a launch that only EC2 understands. Every default has
// been filled in. provision.StartOptions describes the fields that it shares.
type Settings struct {
	Regions                 []string
	Markets                 []cloud.Market
	InstanceTypes           []string
	Reservations            []string
	OnOOM                   string
	MaxPrice                float64
	Subnets, SecurityGroups []string
	PublicIP                *bool

	Image                    Image
	Disk                     Disk
	InstanceProfile, KeyName string
	Tags                     []cloud.Tag
	TagRoom                  int // how many tags the record leaves for Tags and a Name
	SchedulerRole            string
	BootTimeout              time.Duration // zero for each type's default
	HasOverride              bool

	// What decides whether the machine can boot and reach GitHub.
	Guest      launch.Guest
	GitHubHost string
}

// Resolved is a launch's options, with every default filled in, as each package takes them.
type Resolved struct {
	Request   launch.Request // without a Log
	Settings  Settings
	Terraform *terraform.Options // nil where EC2 is called directly
}

// Image chooses the machine image, by one of IDs, Parameter and Pattern. The
// zero Image is AWS's Deep Learning Base GPU image.
type Image struct {
	IDs       []string // one for each region and architecture
	Parameter string   // in SSM
	Pattern   string   // the newest image with such a name
	Owners    []string // of Pattern; Amazon by default
}

// Disk is the root volume. The zero Disk is gp3, with room for ML work.
type Disk struct {
	SizeGiB         int
	ExtraGiB        *int // beyond the image's size, where SizeGiB is zero; nil for the default
	Type            string
	ThroughputMiBps int
	IOPS            int
}
