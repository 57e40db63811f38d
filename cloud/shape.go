package cloud

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/runnerctl/runnerctl/internal/input"
)

// The digest covers the names and the order of these types' fields, and running machines hold it. So they are
// copies that never change, except to gain a field with the tag `json:",omitzero"`.
type (
	shapeImage struct {
		IDs       []string
		Parameter string
		Pattern   string
		Owners    []string
	}
	shapeDisk struct {
		SizeGiB         int
		ExtraGiB        int
		Type            string
		ThroughputMiBps int
		IOPS            int
	}
	shapeGuest struct {
		User            string
		PreRunnerScript string
		Proxy, NoProxy  string
		SwapMiB         int
		StopNotice      time.Duration
		StallTimeout    time.Duration
		SkipGPUCheck    bool
		Scratch         bool          `json:",omitzero"`
		Pull            string        `json:",omitzero"`
		NoUsage         bool          `json:",omitzero"`
		HoldOnFailure   time.Duration `json:",omitzero"`
	}
	shapeTag  struct{ Key, Value string }
	shapeNeed struct {
		GPUs                                  []string
		GPUMemoryGB, GPUCount, CPUs, MemoryGB int
	}
)

// shape digests the settings that a job could tell apart. An image counts as it
// was asked for, so that a new release of it does not stop the reuse of running machines.
func (s Spec) shape() string {
	sorted := func(list []string) []string { return slices.Sorted(slices.Values(list)) }
	var tags []shapeTag
	for _, t := range slices.SortedFunc(slices.Values(s.Tags), func(a, b Tag) int { return strings.Compare(a.Key, b.Key) }) {
		tags = append(tags, shapeTag(t))
	}
	i, d, g := s.Image, s.Disk, s.Guest
	override, _ := input.File(s.TerraformOverride) // the engine reports one that cannot be read
	parts := []any{
		sorted(s.InstanceTypes), s.Market, sorted(s.Reservations),
		shapeImage(i),
		shapeDisk{d.SizeGiB, *cmp.Or(d.ExtraGiB, new(0)), d.Type, d.ThroughputMiBps, d.IOPS},
		shapeGuest{g.User, g.PreRunnerScript, g.Proxy, g.NoProxy, g.SwapMiB, g.StopNotice, g.StallTimeout, g.SkipGPUCheck, g.Scratch, g.Pull, g.NoUsage, g.HoldOnFailure},
		sorted(s.Subnets), sorted(s.SecurityGroups), s.PublicIP, s.InstanceProfile, s.KeyName,
		sorted(s.ExtraLabels), s.RunnerGroup, tags, override,
	}
	if s.Need.IsSet() { // as it was asked for too, so that a change of prices replaces no machine
		parts = append(parts, shapeNeed(s.Need))
	}
	return digest(parts...)
}

// PoolDigest covers the Shape, and the other settings that are fixed on a machine at its launch.
// An idle machine whose digest is not its pool's makes way for a new one.
func (s Spec) PoolDigest() string { return digest(s.Shape, s.MaxLifetime, s.IdleTimeout, s.Retries) }

func digest(parts ...any) string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(parts) // plain data, into a writer that cannot fail
	return hex.EncodeToString(hash.Sum(nil)[:8])
}
