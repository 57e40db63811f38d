package cloud

import (
	"cmp"
	"time"

	"github.com/runnerctl/runnerctl/runner"
)

// Market is the way a machine is bought.
type Market string

// The markets.
const (
	OnDemand      Market = "on-demand"
	Spot          Market = "spot"
	CapacityBlock Market = "capacity-block"
	SpotFirst     Market = "spot-first" // in a Spec only: spot, and failing that on-demand
)

// Engine is the way a launch call is made.
type Engine string

// The engines.
const (
	Terraform Engine = "terraform"
	EC2       Engine = "ec2"
)

// Spec is the settings of a launch, from the flags down to the launch call and the user data.
// Lists are in order of preference, and lists of ids may span the regions.
//
// What keeps a machine from outliving its work is not a choice, and so has no
// field: powering off terminates it, its disks are encrypted and deleted with
// it, a spot request is never renewed, and the metadata service needs a token.
type Spec struct {
	Scope     runner.Scope
	ServerURL string // where a runner that takes many jobs registers

	Count       int
	Label       string // empty for a unique one
	ExtraLabels []string
	RunnerGroup string // an organization's, by name or id
	ManyJobs    bool
	ReuseIdle   bool
	MinTimeLeft time.Duration // that a reused machine must have

	Regions         []string
	Market          Market
	InstanceTypes   []string
	Need            Need          // in place of InstanceTypes
	Reservations    []string      // launch into these and nowhere else
	CapacityTimeout time.Duration // how long to wait for capacity, quota or room under MaxMachines
	MaxPrice        float64       // an hour of each machine, in its region's currency
	MaxMachines     int           // in the scope, across Regions
	Pool            string        // where set, it is recorded, and MaxMachines counts only the machines started with it

	Subnets        []string
	SecurityGroups []string
	PublicIP       *bool // nil leaves it to the subnet

	Image           ImageChoice
	Disk            DiskChoice
	InstanceProfile string // a name or an ARN
	KeyName         string
	Tags            []Tag
	Guest           Guest

	MaxLifetime   time.Duration
	BootTimeout   time.Duration // zero for each type's default
	IdleTimeout   time.Duration
	SchedulerRole string
	Retries       int
	OnOOM         string // instance type for the attempts after one that ran out of memory
	Force         bool   // a rollback may end a machine that is working

	Engine            Engine
	TerraformBinary   string
	TerraformOverride string // a file's path

	// Shape is a digest that Resolved adds. Machines of equal shape can stand in for each other.
	Shape string
}

// ImageChoice chooses the machine image, by one of IDs, Parameter and Pattern. The zero value is AWS's Deep Learning Base GPU image.
type ImageChoice struct {
	IDs       []string // one for each region and architecture
	Parameter string   // in SSM
	Pattern   string   // the newest image with such a name
	Owners    []string // of Pattern
}

// IsDefault reports whether no image was chosen.
func (i ImageChoice) IsDefault() bool { return len(i.IDs) == 0 && i.Parameter == "" && i.Pattern == "" }

// DiskChoice is the root volume that is asked for.
type DiskChoice struct {
	Disk
	ExtraGiB *int // beyond the image's size, where SizeGiB is zero; nil for the default
}

// Guest is what the machine does for its jobs.
type Guest struct {
	// User is the account that jobs run as, created if the image lacks it. Empty means "runner".
	User string
	// PreRunnerScript is the text of a script that runs as root before the
	// runner starts: under bash -e, unless it opens with a #! line.
	PreRunnerScript string

	Proxy   string // URL of an HTTP proxy for the boot, the runner, jobs and Docker
	NoProxy string // hosts that bypass Proxy, separated by commas

	SwapMiB      int
	Scratch      bool   // keep the work folder, Docker's data and the user's cache on the instance store
	Pull         string // container images to pull before the runner starts, separated by commas
	NoUsage      bool   // leave out the usage figures after each job
	SkipGPUCheck bool   // for an image whose jobs install the driver

	StopNotice    time.Duration // how long before the deadline the stop file appears
	StallTimeout  time.Duration // of a job with quiet CPUs and GPUs; 0 is off
	HoldOnFailure time.Duration // how long a machine that takes one job stays after that job has failed
}

// What a gp3 volume has unless it is given more, and the least that EC2 accepts for its throughput.
const (
	gp3IOPS      = 3000
	iopsPerMiBps = 4
)

// Resolved returns the Spec with its defaults and its Shape. The flags take their defaults from here too.
func (s Spec) Resolved() Spec {
	s.ServerURL = cmp.Or(s.ServerURL, "https://"+s.Scope.Host)
	s.Count = cmp.Or(s.Count, 1)
	s.Market = cmp.Or(s.Market, OnDemand)
	s.Engine = cmp.Or(s.Engine, Terraform)
	s.MaxLifetime = cmp.Or(s.MaxLifetime, 6*time.Hour+30*time.Minute) // GitHub's default job timeout of six hours comes first
	s.IdleTimeout = cmp.Or(s.IdleTimeout, DefaultIdleTimeout)
	s.MinTimeLeft = cmp.Or(s.MinTimeLeft, s.MaxLifetime/2)
	s.Disk.Type = cmp.Or(s.Disk.Type, "gp3")
	if needed := s.Disk.ThroughputMiBps * iopsPerMiBps; s.Disk.IOPS == 0 && needed > gp3IOPS {
		s.Disk.IOPS = needed
	}
	s.Need = s.Need.Resolved()
	if len(s.InstanceTypes) == 0 && len(s.Reservations) == 0 && !s.Need.IsSet() {
		s.InstanceTypes = []string{"g4dn.xlarge"}
	}
	if s.Image.Pattern != "" && len(s.Image.Owners) == 0 {
		s.Image.Owners = []string{"amazon"}
	}
	s.Shape = s.shape()
	return s
}

// Markets returns the markets to try, in order.
func (s Spec) Markets() []Market {
	if s.Market == SpotFirst {
		return []Market{Spot, OnDemand}
	}
	return []Market{s.Market}
}
