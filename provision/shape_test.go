package provision

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
)

// Running machines hold these digests, and are no longer reused if one moves.
func TestTheShapeIsAsReleased(t *testing.T) {
	override := filepath.Join(t.TempDir(), "override.tf")
	if err := os.WriteFile(override, []byte("# override\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	everySetting := StartOptions{
		InstanceTypes: []string{"g6.xlarge", "g5.xlarge"}, Market: SpotFirst, Reservations: []string{"cr-1"},
		Image: Image{IDs: []string{"ami-1"}, Parameter: "/p", Pattern: "n*", Owners: []string{"self"}},
		Disk:  Disk{SizeGiB: 1, ExtraGiB: new(2), Type: "io2", ThroughputMiBps: 3, IOPS: 4},
		Guest: Guest{
			User: "u", PreRunnerScript: "s", Proxy: "p", NoProxy: "n", SwapMiB: 5, StopNotice: time.Minute, StallTimeout: time.Hour, SkipGPUCheck: true,
		},
		Subnets: []string{"subnet-1"}, SecurityGroups: []string{"sg-1"}, PublicIP: new(true), InstanceProfile: "i", KeyName: "k",
		ExtraLabels: []string{"x"}, RunnerGroup: "g", Tags: []cloud.Tag{{Key: "a", Value: "b"}}, TerraformOverride: override,
	}
	wantSame(t, "the defaults", StartOptions{}.withDefaults().shape(), "91b7c4a0f2603e9e")
	wantSame(t, "every setting", everySetting.withDefaults().shape(), "5cbb33f6d703d9e8")
	everySetting.Guest.Scratch, everySetting.Guest.Pull, everySetting.Guest.NoUsage, everySetting.Guest.HoldOnFailure = true, "redis:7", true, time.Hour
	wantSame(t, "the settings that count only when set", everySetting.withDefaults().shape(), "76f69cb9684a9a19")
}

func TestTheShapeIgnoresOrderAndTimeouts(t *testing.T) {
	one := StartOptions{InstanceTypes: []string{"g5.xlarge", "g6.xlarge"}, Tags: []cloud.Tag{{Key: "a"}, {Key: "b"}}}
	other := StartOptions{InstanceTypes: []string{"g6.xlarge", "g5.xlarge"}, Tags: []cloud.Tag{{Key: "b"}, {Key: "a"}}, IdleTimeout: time.Hour, Engine: EC2}
	wantSame(t, "shape", one.withDefaults().shape(), other.withDefaults().shape())
}
