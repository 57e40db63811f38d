package ec2

import (
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/progress"
)

func plannerOf(set func(*cloud.Spec)) *Planner {
	var spec cloud.Spec
	set(&spec)
	return NewPlanner(nil, spec, new(progress.Log))
}

func TestTheRootDiskLeavesRoomUnlessJobsWorkElsewhere(t *testing.T) {
	for name, c := range map[string]struct {
		set          func(*cloud.Spec)
		localGB, GiB int
	}{
		"by default":                    {func(*cloud.Spec) {}, 125, 175},
		"scratch on local disks":        {func(s *cloud.Spec) { s.Guest.Scratch = true }, 125, 75},
		"scratch without a local disk":  {func(s *cloud.Spec) { s.Guest.Scratch = true }, 0, 175},
		"a size":                        {func(s *cloud.Spec) { s.Disk.SizeGiB = 300 }, 0, 300},
		"a size below the image's":      {func(s *cloud.Spec) { s.Disk.SizeGiB = 30 }, 0, 75},
		"nothing more than the image's": {func(s *cloud.Spec) { s.Disk.ExtraGiB = new(0) }, 0, 75},
	} {
		disk := plannerOf(c.set).diskFor(InstanceType{LocalDiskGB: c.localGB}, Image{RootDevice: "/dev/sda1", RootGiB: 75})
		if disk.SizeGiB != c.GiB || disk.Device != "/dev/sda1" {
			t.Errorf("%s: got %+v, want %d GiB", name, disk, c.GiB)
		}
	}
}

func TestATypeIsExcludedOnlyWhereTheImageIsKnownToLackItsDriver(t *testing.T) {
	v100 := InstanceType{Name: "p3.2xlarge", GPUs: 1, GPUName: "V100"}
	for name, c := range map[string]struct {
		set    func(*cloud.Spec)
		kind   InstanceType
		image  Image
		usable bool
	}{
		"a recent GPU":                {func(*cloud.Spec) {}, InstanceType{Name: "g6.xlarge", GPUs: 1, GPUName: "L4"}, Image{}, true},
		"an old GPU":                  {func(*cloud.Spec) {}, v100, Image{}, false},
		"a share of a GPU":            {func(*cloud.Spec) {}, InstanceType{Name: "g6f.large", GPUs: 1, PartialGPU: true}, Image{}, false},
		"an image that names it":      {func(*cloud.Spec) {}, v100, Image{Description: "Supported EC2 instances: G5, P3. Notes"}, true},
		"an image that names its kin": {func(*cloud.Spec) {}, v100, Image{Description: "Supported EC2 instances: G5, P3dn. Notes"}, false},
		"a script may install it":     {func(s *cloud.Spec) { s.Guest.PreRunnerScript = "true" }, v100, Image{}, true},
		"the job may install it":      {func(s *cloud.Spec) { s.Guest.SkipGPUCheck = true }, v100, Image{}, true},
	} {
		var f findings
		if got := plannerOf(c.set).hasDriver(c.kind, c.image, &f); got != c.usable || (len(f.excluded) == 0) != c.usable {
			t.Errorf("%s: usable is %t, with %v", name, got, f.excluded)
		}
	}
}

func TestOnlyMetalGetsLongerToBootAndOnlyByDefault(t *testing.T) {
	for _, c := range []struct {
		metal       bool
		given, want time.Duration
	}{
		{false, 0, cloud.DefaultBootTimeout}, {true, 0, cloud.DefaultBootTimeout + 20*time.Minute}, {true, 5 * time.Minute, 5 * time.Minute},
	} {
		if got := plannerOf(func(s *cloud.Spec) { s.BootTimeout = c.given }).bootTimeout(InstanceType{Metal: c.metal}); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestAQuotaRulesOutTypesOfItsFamiliesThatAreNoSmaller(t *testing.T) {
	in := func(region, name string, vCPUs int, market cloud.Market) (c Candidate) {
		c.Offer, c.Kind.VCPUs = cloud.Offer{Region: region, Type: name, Market: market}, vCPUs
		return c
	}
	refused := in("us-east-1", "g5.2xlarge", 8, cloud.Spot)
	refusal := Refusal{Of: refused, Covers: (sameQuota | noSmaller).from(refused)}
	for _, c := range []struct {
		Candidate
		out bool
	}{
		{in("us-east-1", "g6.4xlarge", 16, cloud.Spot), true},
		{in("us-east-1", "g5.xlarge", 4, cloud.Spot), false},
		{in("us-east-1", "g5.2xlarge", 8, cloud.OnDemand), false},
		{in("us-east-1", "p4d.24xlarge", 96, cloud.Spot), false},
		{in("us-west-2", "g5.2xlarge", 8, cloud.Spot), false},
	} {
		if refusal.RulesOut(c.Candidate) != c.out {
			t.Errorf("%+v: ruled out is %t", c.Offer, !c.out)
		}
	}
}
