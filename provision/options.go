package provision

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/ec2launch"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/launch"
	"github.com/runnerctl/runnerctl/runner"
)

// The defaults of StartOptions that a command's help repeats.
const (
	DefaultInstanceType = "g4dn.xlarge"
	// DefaultMaxLifetime lets GitHub's default job timeout of six hours come first.
	DefaultMaxLifetime = 6*time.Hour + 30*time.Minute
)

// SpotFirst is a market for StartOptions only: spot, and failing that on-demand.
const SpotFirst cloud.Market = "spot-first"

// Engine is the way a launch call is made.
type Engine string

// The engines. The zero Engine means Terraform.
const (
	Terraform Engine = "terraform"
	EC2       Engine = "ec2"
)

// StartOptions describe a launch. Only the clients, Scope and Regions are
// required. Lists are in order of preference, and lists of ids may span the regions.
type StartOptions struct {
	GitHub *runner.Client
	Cloud  *cloud.Client

	Scope     runner.Scope
	ServerURL string // where a runner that takes many jobs registers; https://HOST by default
	Workflow  Workflow

	Count       int
	Label       string // a unique one by default
	ExtraLabels []string
	RunnerGroup string // an organization's, by name or id
	ManyJobs    bool
	ReuseIdle   bool
	MinTimeLeft time.Duration // that a reused machine must have; half of MaxLifetime by default

	Regions         []string
	Market          cloud.Market // OnDemand, Spot or SpotFirst
	InstanceTypes   []string
	Reservations    []string      // launch into these and nowhere else
	CapacityTimeout time.Duration // how long to wait for capacity, quota or room under MaxMachines
	MaxPrice        float64       // US dollars an hour, or yuan in China, for each machine
	MaxMachines     int           // in the scope, across Regions
	Pool            string        // where set, it is recorded, and MaxMachines counts only the machines started with it

	Subnets        []string
	SecurityGroups []string
	PublicIP       *bool // nil leaves it to the subnet

	Image           Image
	Disk            Disk
	InstanceProfile string
	KeyName         string
	Tags            []cloud.Tag
	Guest           Guest
	Bucket          launch.Bucket // nil where there is none

	MaxLifetime   time.Duration
	BootTimeout   time.Duration // 10 minutes by default, and 30 for a bare metal type
	IdleTimeout   time.Duration
	SchedulerRole string
	Retries       int
	OnOOM         string // instance type for the attempts after one that ran out of memory

	Engine            Engine
	TerraformBinary   string
	TerraformOverride string // a file's path

	// Force lets a rollback end a machine that is working.
	Force bool

	// Progress and Secret, where set, may be called from several goroutines at
	// once. Secret is given each credential before it is used, for masking.
	Progress func(Event)
	Secret   func(string)
	// Publish, where set, is given the result of a launch that has succeeded. If it
	// fails, the launch is rolled back, since nobody would know of the machines.
	Publish func(StartResult) error
}

// The parts of StartOptions.
type (
	// Workflow is the job that is calling Start. It is zero outside a workflow.
	Workflow = launch.Workflow
	// Guest is what the machine does for its jobs.
	Guest = launch.Guest
	// Image chooses the machine image. The zero Image is AWS's Deep Learning Base GPU image.
	Image = ec2launch.Image
	// Disk is the root volume. The zero Disk is gp3, with room for ML work.
	Disk = ec2launch.Disk
)

// ecrImage matches the images for which pull.sh logs in by itself.
var ecrImage = regexp.MustCompile(`[^,/]+\.dkr\.ecr[^,/]*\.amazonaws\.[^,]+`)

// What a gp3 volume has unless it is given more, and the least that EC2 accepts for its throughput.
const (
	gp3IOPS      = 3000
	iopsPerMiBps = 4
)

func (o StartOptions) withDefaults() StartOptions {
	o.ServerURL = cmp.Or(strings.TrimRight(o.ServerURL, "/"), "https://"+o.Scope.Host)
	o.Count = cmp.Or(o.Count, 1)
	o.Market = cmp.Or(o.Market, cloud.OnDemand)
	o.Engine = cmp.Or(o.Engine, Terraform)
	o.MaxLifetime = cmp.Or(o.MaxLifetime, DefaultMaxLifetime)
	o.IdleTimeout = cmp.Or(o.IdleTimeout, cloud.DefaultIdleTimeout)
	o.MinTimeLeft = cmp.Or(o.MinTimeLeft, o.MaxLifetime/2)
	o.Disk.Type = cmp.Or(o.Disk.Type, "gp3")
	if needed := o.Disk.ThroughputMiBps * iopsPerMiBps; o.Disk.IOPS == 0 && needed > gp3IOPS {
		o.Disk.IOPS = needed
	}
	if len(o.InstanceTypes) == 0 && len(o.Reservations) == 0 {
		o.InstanceTypes = []string{DefaultInstanceType}
	}
	if o.Image.Pattern != "" && len(o.Image.Owners) == 0 {
		o.Image.Owners = []string{"amazon"}
	}
	return o
}

// contradictions finds the settings that cannot work together, without a call.
func (o StartOptions) contradictions() []error {
	var found []error
	refuse := func(wrong bool, format string, args ...any) {
		if wrong {
			found = append(found, launch.InputErrorf(format, args...))
		}
	}
	refuse(o.Scope.Owner == "", "no repository is set: pass --repo OWNER/NAME or --org NAME")
	refuse(len(o.Regions) == 0, "%w", cloud.ErrNoRegion)
	refuse(o.Count < 0, "--count is %d: give 1 or more", o.Count)
	refuse(!slices.Contains([]cloud.Market{cloud.OnDemand, cloud.Spot, SpotFirst}, o.Market),
		"%q is not a market: give on-demand, spot or spot-first", o.Market)
	refuse(o.Engine != Terraform && o.Engine != EC2, "%q is not an engine: give terraform or ec2", o.Engine)
	refuse(o.Engine == EC2 && o.TerraformOverride != "",
		"--engine ec2 would ignore --terraform-override: leave one of them out")
	refuse(o.RunnerGroup != "" && !o.Scope.IsOrg(),
		"only an organization has runner groups: pass --org %s, or leave out --runner-group", o.Scope.Owner)
	refuse(len(o.ExtraLabels) > input.MaxLabels, "there are %d --extra-labels: the limit is %d", len(o.ExtraLabels), input.MaxLabels)
	refuse(o.ReuseIdle && (!o.ManyJobs || o.Label == ""),
		"--reuse-idle needs --jobs many, and a --label by which to find the machine")
	refuse(o.ManyJobs && o.Guest.HoldOnFailure > 0,
		"--hold-on-failure is for a machine that takes one job: leave it out, or leave out --jobs many. `runnerctl hold` keeps any machine")
	refuse(len(o.Reservations) > 0 && o.Market != cloud.OnDemand,
		"a capacity reservation holds no spot machines: leave out --market or --capacity-reservation")
	refuse(o.MaxMachines > 0 && o.Count > o.MaxMachines,
		"--count %d is more than --max-machines %d: change one of them", o.Count, o.MaxMachines)
	refuse(len(o.Image.Owners) > 0 && o.Image.Pattern == "",
		"--image-owner applies only where --image is a name: leave it out")
	refuse(o.Disk.ThroughputMiBps > 0 && o.Disk.Type != "gp3",
		"only gp3 takes a --disk-throughput: leave it out, or leave out --disk-type")
	refuse(o.Disk.IOPS > 0 && o.Disk.IOPS < o.Disk.ThroughputMiBps*iopsPerMiBps,
		"%d MiB/s needs %d IOPS: raise --disk-iops, or leave it out", o.Disk.ThroughputMiBps, o.Disk.ThroughputMiBps*iopsPerMiBps)
	ecr := ecrImage.FindString(o.Guest.Pull)
	refuse(ecr != "" && o.InstanceProfile == "" && o.Guest.PreRunnerScript == "" && o.TerraformOverride == "",
		"--pull %s needs a login to ECR: pass an --instance-profile that may pull it, or log in with --pre-runner-script", ecr)
	provisioned := strings.HasPrefix(o.Disk.Type, "io")
	refuse(provisioned && o.Disk.IOPS == 0, "--disk-type %s needs --disk-iops", o.Disk.Type)
	refuse(o.Disk.IOPS > 0 && !provisioned && o.Disk.Type != "gp3", "--disk-type %s takes no --disk-iops: leave one out", o.Disk.Type)
	if err := checkTags(o.Tags, o.tagRoom()); err != nil {
		found = append(found, launch.InputErrorf("--tags: %w", err))
	}
	return found
}

// tagRoom is lower by one for each option whose tag came after the first release.
func (o StartOptions) tagRoom() int {
	room := input.MaxTags
	for _, used := range []bool{o.Pool != "", o.Guest.HoldOnFailure > 0} {
		if used {
			room--
		}
	}
	return room
}

// checkTags keeps the user's tags from overwriting the record, or from taking
// the room that it needs later.
func checkTags(tags []cloud.Tag, room int) error {
	if len(tags) > room {
		return fmt.Errorf("there are %d tags, and room for %d: runnerctl needs the rest of EC2's 50, with one each for --pool and --hold-on-failure", len(tags), room)
	}
	for _, t := range tags {
		switch key := strings.ToLower(t.Key); {
		case strings.HasPrefix(key, "runnerctl:"), strings.HasPrefix(key, "aws:"):
			return fmt.Errorf("the key %q is reserved: choose another", t.Key)
		case key == "" || utf8.RuneCountInString(t.Key) > input.MaxTagKeyLength || utf8.RuneCountInString(t.Value) > input.MaxTagValueLength:
			return fmt.Errorf("tag %q does not fit: a key has 1 to %d characters, and a value up to %d", t.Key, input.MaxTagKeyLength, input.MaxTagValueLength)
		}
	}
	return nil
}
