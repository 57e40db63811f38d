package cloud

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Running machines hold these digests, and are no longer reused if one moves.
func TestTheShapeIsAsReleased(t *testing.T) {
	override := filepath.Join(t.TempDir(), "override.tf")
	if err := os.WriteFile(override, []byte("# override\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	everySetting := Spec{
		InstanceTypes: []string{"g6.xlarge", "g5.xlarge"}, Market: SpotFirst, Reservations: []string{"cr-1"},
		Image: ImageChoice{IDs: []string{"ami-1"}, Parameter: "/p", Pattern: "n*", Owners: []string{"self"}},
		Disk:  DiskChoice{ExtraGiB: new(2), Disk: Disk{SizeGiB: 1, Type: "io2", ThroughputMiBps: 3, IOPS: 4}},
		Guest: Guest{
			User: "u", PreRunnerScript: "s", Proxy: "p", NoProxy: "n", SwapMiB: 5, StopNotice: time.Minute, StallTimeout: time.Hour, SkipGPUCheck: true,
		},
		Subnets: []string{"subnet-1"}, SecurityGroups: []string{"sg-1"}, PublicIP: new(true), InstanceProfile: "i", KeyName: "k",
		ExtraLabels: []string{"x"}, RunnerGroup: "g", Tags: []Tag{{Key: "a", Value: "b"}}, TerraformOverride: override,
	}
	wantShape(t, "the defaults", Spec{}.Resolved().Shape, "91b7c4a0f2603e9e")
	wantShape(t, "every setting", everySetting.Resolved().Shape, "5cbb33f6d703d9e8")
	everySetting.Guest.Scratch, everySetting.Guest.Pull, everySetting.Guest.NoUsage, everySetting.Guest.HoldOnFailure = true, "redis:7", true, time.Hour
	wantShape(t, "the settings that count only when set", everySetting.Resolved().Shape, "76f69cb9684a9a19")
}

func TestANeedCountsInTheShapeAsItWasAskedFor(t *testing.T) {
	shapeOf := func(n Need) string { return Spec{Need: n}.Resolved().Resolved().Shape }
	wantShape(t, "a need", shapeOf(Need{GPUs: []string{"L4", "A10G"}, GPUMemoryGB: 24, GPUCount: 2, CPUs: 8, MemoryGB: 32}), "90ba1e1cad1e44d9")
	wantShape(t, "another order", shapeOf(Need{GPUs: []string{"L4", "T4"}}), shapeOf(Need{GPUs: []string{"T4", "L4"}, GPUCount: 1}))
	wantShape(t, "any", shapeOf(Need{GPUs: []string{"any"}, CPUs: 8}), shapeOf(Need{CPUs: 8}))
	seen := map[string]bool{}
	for _, n := range []Need{{}, {GPUCount: 1}, {GPUCount: 8}, {GPUs: []string{"L4"}}, {GPUMemoryGB: 8}, {CPUs: 8}, {MemoryGB: 8}} {
		if seen[shapeOf(n)] {
			t.Errorf("%+v has the shape of another need", n)
		}
		seen[shapeOf(n)] = true
	}
}

func TestTheShapeIgnoresOrderAndTimeouts(t *testing.T) {
	one := Spec{InstanceTypes: []string{"g5.xlarge", "g6.xlarge"}, Tags: []Tag{{Key: "a"}, {Key: "b"}}}
	other := Spec{InstanceTypes: []string{"g6.xlarge", "g5.xlarge"}, Tags: []Tag{{Key: "b"}, {Key: "a"}}, IdleTimeout: time.Hour, Engine: EC2}
	wantShape(t, "shape", one.Resolved().Shape, other.Resolved().Shape)
}

func wantShape(t *testing.T, of, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s: the shape is %s, not %s", of, got, want)
	}
}
