package main

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/report"
)

const (
	largestMatrix = 256
	mostMachines  = 10_000
	mostReruns    = 49 // GitHub allows a run 50 attempts
)

// defaults are what the flags start from.
var defaults = cloud.Spec{}.Resolved()

// startSettings are start's flags. Those that need no translation go straight into the Spec.
type startSettings struct {
	cloud.Spec
	jobs     string
	images   []input.Image
	diskSize input.DiskSize
}

func (s *startSettings) flags(flags *pflag.FlagSet) {
	flags.SortFlags = false
	needFlags(flags, &s.Need)
	s.placementFlags(flags)
	s.runnerFlags(flags)
	s.machineFlags(flags)
	s.guestFlags(flags)
	s.endingFlags(flags)
	defer under(flags, "The launch call")()
	choice(cloud.Terraform, cloud.EC2).flag(flags, &s.Engine, "engine", string(defaults.Engine), "launch through Terraform, or call EC2 directly")
	filePath.flag(flags, &s.TerraformBinary, "terraform", "", "Terraform or OpenTofu (default: from PATH, else downloaded)")
	filePath.flag(flags, &s.TerraformOverride, "terraform-override", "", "a Terraform override file for aws_instance.runner")
}

func (s *startSettings) placementFlags(flags *pflag.FlagSet) {
	defer under(flags, "Which machine, and where")()
	listOf("LIST", input.InstanceTypes).flag(flags, &s.InstanceTypes, "instance-type", "", "instance types, best first, in place of asking for a GPU (default: "+defaults.InstanceTypes[0]+", or the reservation's)")
	markets.flag(flags, &s.Market, "market", string(defaults.Market), "how to buy the machine")
	idsOf("subnet").flag(flags, &s.Subnets, "subnet", "", "subnets, best first (default: the default VPC's)")
	idsOf("cr").flag(flags, &s.Reservations, "capacity-reservation", "", "launch only into these capacity reservations or Capacity Blocks")
	duration.flag(flags, &s.CapacityTimeout, "capacity-timeout", "", "wait this long for capacity, quota or room under --max-machines")
	count(1, largestMatrix).flag(flags, &s.Count, "count", strconv.Itoa(defaults.Count), "how many machines; all of them or none")
	hourlyLimit.flag(flags, &s.MaxPrice, "max-price", "", "launch no machine that costs more than this an hour (default: when asking for a GPU, twice the cheapest match on demand)")
	count(1, mostMachines).flag(flags, &s.MaxMachines, "max-machines", "", "allow the repository or organization at most this many machines")
}

func (s *startSettings) runnerFlags(flags *pflag.FlagSet) {
	defer under(flags, "Its runner and jobs")()
	label.flag(flags, &s.Label, "label", "", "the label that jobs ask for (default: a unique one)")
	listOf("LIST", input.Labels).flag(flags, &s.ExtraLabels, "extra-labels", "", "more labels for the runner, such as self-hosted")
	text.flag(flags, &s.RunnerGroup, "runner-group", "", "the organization's runner group, by name or id")
	choice("one", "many").flag(flags, &s.jobs, "jobs", "one", "how many jobs a machine takes")
	boolean.flag(flags, &s.ReuseIdle, "reuse-idle", "", "take an idle machine with the same label and settings, if there is one")
	durationOfAtLeast(time.Second).flag(flags, &s.MinTimeLeft, "min-time-left", "", "reuse only a machine with this long to live (default: half of --max-lifetime)")
	count(0, mostReruns).flag(flags, &s.Retries, "retries", "0", "re-run a job up to this often if its machine is lost or it exits 75")
	kind[string]{name: "TYPE", parse: oneInstanceType}.flag(flags, &s.OnOOM, "on-oom", "", "after a job runs out of memory, retry on this instance type")
}

func (s *startSettings) machineFlags(flags *pflag.FlagSet) {
	defer under(flags, "Image, disk and network")()
	listOf("IMAGE", input.Images).flag(flags, &s.images, "image", "", "image ids, an SSM parameter or a name pattern (default: Deep Learning Base GPU)")
	listOf("LIST", each(imageOwner)).flag(flags, &s.Image.Owners, "image-owner", "", "whose images a name pattern may match: account ids, self or amazon (default: amazon)")
	kind[input.DiskSize]{name: "SIZE", parse: input.Disk}.flag(flags, &s.diskSize, "disk-size", "", "the root disk in GiB, or +N for N more than the image's (default: +100, or +0 with --scratch on local disks)")
	choice("gp3", "gp2", "io1", "io2", "standard").flag(flags, &s.Disk.Type, "disk-type", defaults.Disk.Type, "the root disk's type")
	count(125, 2000).flag(flags, &s.Disk.ThroughputMiBps, "disk-throughput", "", "the root disk's throughput in MiB/s")
	count(100, 256_000).flag(flags, &s.Disk.IOPS, "disk-iops", "", "the root disk's IOPS (default: what its throughput needs)")
	idsOf("sg").flag(flags, &s.SecurityGroups, "security-group", "", "security groups (default: one that lets nobody in)")
	optional(boolean).flag(flags, &s.PublicIP, "public-ip", "", "whether the machine gets a public address (default: as the subnet says)")
	text.flag(flags, &s.InstanceProfile, "instance-profile", "", "an IAM instance profile, by name or ARN")
	text.flag(flags, &s.KeyName, "key-name", "", "an EC2 key pair, for SSH")
	kind[[]cloud.Tag]{name: "TAGS", parse: userTags, merge: mergeTags}.flag(flags, &s.Tags, "tags", "", "your own tags: key=value pairs, or JSON")
}

func (s *startSettings) guestFlags(flags *pflag.FlagSet) {
	defer under(flags, "On the machine")()
	g := &s.Guest
	text.flag(flags, &g.User, "runner-user", "runner", "the account that jobs run as")
	kind[string]{name: "SCRIPT", parse: scriptOrFile}.flag(flags, &g.PreRunnerScript, "pre-runner-script", "", "shell commands, or a local ./file of them, to run as root before the runner starts")
	boolean.flag(flags, &g.Scratch, "scratch", "", "keep the work folder, Docker's data and ~/.cache on the instance's local disks")
	kind[string]{name: "LIST", parse: containerImages, merge: mergeContainerImages}.flag(flags, &g.Pull, "pull", "", "container images to pull before the runner goes online")
	kind[bool]{name: boolean.name, parse: oppositeBool}.flag(flags, &g.NoUsage, "usage", "true", "report each job's use of GPUs, CPUs, memory and disk")
	kind[int]{name: "SIZE", parse: input.SizeMiB}.flag(flags, &g.SwapMiB, "swap", "", "add this much swap")
	kind[string]{name: "URL", parse: input.Secret}.flag(flags, &g.Proxy, "proxy", "", "an HTTP proxy for the machine's boot, runner, jobs and Docker")
	kind[string]{name: "LIST", parse: hostList}.flag(flags, &g.NoProxy, "no-proxy", "", "hosts that the machine reaches without --proxy")
	boolean.flag(flags, &g.SkipGPUCheck, "skip-gpu-check", "", "do not wait for the GPUs; use it if the job installs the driver")
}

func (s *startSettings) endingFlags(flags *pflag.FlagSet) {
	defer under(flags, "When it ends")()
	timeout := durationOfAtLeast(time.Second)
	timeout.flag(flags, &s.MaxLifetime, "max-lifetime", report.Span(defaults.MaxLifetime), "end the machine this long after its launch, whatever it is doing")
	timeout.flag(flags, &s.IdleTimeout, "idle-timeout", report.Span(defaults.IdleTimeout), "end the machine after this long without a job")
	timeout.flag(flags, &s.BootTimeout, "boot-timeout", "", "give up on a runner that is not online after this long (default: 10m, or 30m for a .metal type)")
	duration.flag(flags, &s.Guest.StopNotice, "stop-notice", "5m", "create the job's stop file this long before the deadline")
	duration.flag(flags, &s.Guest.StallTimeout, "stall-timeout", "", "end a job whose CPUs and GPUs have been quiet for this long")
	duration.flag(flags, &s.Guest.HoldOnFailure, "hold-on-failure", "", "keep the machine this long after its job fails, for runnerctl shell")
	roleARN.flag(flags, &s.SchedulerRole, "scheduler-role", "", "have EventBridge Scheduler end the machine after its deadline, as this role")
	boolean.flag(flags, &s.Force, "force", "", "let a rollback end machines even if a job is working on them")
}

var (
	filePath    = kind[string]{name: "PATH", parse: input.Text}
	markets     = choice(cloud.OnDemand, cloud.Spot, cloud.SpotFirst)
	hourlyLimit = kind[float64]{name: "USD", parse: priceLimit}
)

func idsOf(prefix string) kind[[]string] {
	return listOf("LIST", func(s string) ([]string, error) { return input.IDs(s, prefix) })
}

var relativeScript = regexp.MustCompile(`^(\.\.?/[\w./-]+|\w[\w./-]*\.sh)$`)

// scriptOrFile reads a relative path here, since it could mean nothing on a
// new machine. An absolute one is a command, and may be in the image.
func scriptOrFile(s string) (string, error) {
	script, err := input.Script(s)
	path := strings.TrimSpace(script)
	if err != nil || !relativeScript.MatchString(path) {
		return script, err
	}
	data, err := input.File(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w: check the repository out first, or give the commands themselves", err)
	}
	if err != nil {
		return "", err
	}
	return input.Script(string(data))
}

func oppositeBool(s string) (bool, error) {
	value, err := input.Bool(s)
	return !value, err
}

func containerImages(s string) (string, error) {
	images, err := input.ContainerImages(s)
	return strings.Join(images, ","), err
}

func mergeContainerImages(earlier, later string) (string, error) {
	return containerImages(earlier + "," + later)
}

// priceLimit refuses zero, which the options would take for no limit at all.
func priceLimit(s string) (float64, error) {
	price, err := input.Price(s)
	if err == nil && price == 0 {
		err = errors.New("no machine is free: give a price above 0, or leave it out for no limit")
	}
	return price, err
}

func oneInstanceType(s string) (string, error) {
	types, err := input.InstanceTypes(s)
	if err == nil && len(types) > 1 {
		err = errors.New("give one instance type, not a list")
	}
	return strings.Join(types, ""), err
}

var ownerPattern = regexp.MustCompile(`^(\d{12}|self|amazon|aws-marketplace)$`)

func imageOwner(s string) (string, error) {
	if owner := strings.ToLower(s); ownerPattern.MatchString(owner) {
		return owner, nil
	}
	return "", fmt.Errorf("%q is not an owner: give an account id of 12 digits, self, amazon or aws-marketplace", s)
}

func hostList(s string) (string, error) {
	hosts, err := input.List(s)
	return strings.Join(hosts, ","), err
}

func userTags(s string) ([]cloud.Tag, error) {
	given, err := input.Tags(s)
	tags := make([]cloud.Tag, len(given))
	for i, tag := range given {
		tags[i] = cloud.Tag(tag)
	}
	return tags, err
}

func mergeTags(earlier, later []cloud.Tag) ([]cloud.Tag, error) {
	replaced := func(tag cloud.Tag) bool {
		return slices.ContainsFunc(later, func(other cloud.Tag) bool { return other.Key == tag.Key })
	}
	return joined(slices.DeleteFunc(earlier, replaced), later)
}
