package ec2

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/pace"
)

const catalogueLife = time.Hour

// gpuFamilies matches every type that has an NVIDIA GPU. EC2 has no filter for GPUs.
var gpuFamilies = []string{"g*", "p*"}

// A catalogue has a region's types that a need can choose: x86-64, with whole GPUs of NVIDIA's.
type catalogue struct {
	types    []InstanceType      // smallest first
	zones    map[string][]string // by type; nil beside zonesErr
	zonesErr error
}

func (c *Client) catalogue(ctx context.Context, region string) (found catalogue, err error) {
	found.types, err = shared(ctx, &c.gpuTypes, region, catalogueLife, func() ([]InstanceType, error) {
		types, err := c.InstanceTypes(ctx, region, gpuFamilies)
		types = slices.DeleteFunc(types, func(t InstanceType) bool { return t.Arch != X86 || t.GPUs == 0 || t.PartialGPU })
		slices.SortFunc(types, func(a, b InstanceType) int { return cmp.Or(a.VCPUs-b.VCPUs, strings.Compare(a.Name, b.Name)) })
		return types, err
	})
	if len(found.types) > 0 {
		found.zones, found.zonesErr = shared(ctx, &c.gpuZones, region, catalogueLife, func() (map[string][]string, error) {
			return c.Offerings(ctx, region, namesOf(found.types))
		})
	}
	return found, err
}

func namesOf(types []InstanceType) []string {
	return convert(types, func(t InstanceType) string { return t.Name })
}

// shared lets all the plans of a Client use one answer for its life, but a failure for only a second.
func shared[K comparable, V any](ctx context.Context, answers *pace.Recent[K, V], key K, life time.Duration, ask func() (V, error)) (V, error) {
	value, err := answers.Get(ctx, key, life, ask)
	if err != nil && ctx.Err() == nil {
		return answers.Get(ctx, key, time.Second, ask)
	}
	return value, err
}

func (c catalogue) meeting(n cloud.Need) []InstanceType {
	return lo.Filter(c.types, func(t InstanceType, _ int) bool {
		return (len(n.GPUs) == 0 || slices.Contains(n.GPUs, input.GPUKey(t.GPUName))) &&
			t.GPUMemoryGB >= n.GPUMemoryGB && t.GPUs >= n.GPUCount && t.VCPUs >= n.CPUs && t.MemoryMiB >= n.MemoryGB<<10
	})
}

// unmet has a mistake for each GPU's name that none of the regions' types has, or else one for a need that none meets.
func unmet(n cloud.Need, regions []string, types []InstanceType) (mistakes []error) {
	where := strings.Join(regions, " or ")
	if len(types) == 0 {
		return []error{input.Mistakef("there is no type with a whole NVIDIA GPU in %s: choose another --region", where)}
	}
	names := slices.Compact(slices.Sorted(slices.Values(convert(types, func(t InstanceType) string { return t.GPUName }))))
	keys := convert(names, input.GPUKey)
	unknown := lo.Without(n.GPUs, keys...)
	for _, name := range unknown {
		fix := "check --gpu and --region"
		// A10 is short for A10G, and no slip for the far dearer A100.
		longer, _ := lo.Find(keys, func(key string) bool { return strings.TrimRightFunc(key, unicode.IsLetter) == name })
		if near := cmp.Or(longer, input.NearMiss(name, keys)); near != "" {
			fix = "did you mean " + names[slices.Index(keys, near)] + "?"
		}
		mistakes = append(mistakes, input.Mistakef("there is no GPU named %s in %s, only %s: %s", name, where, strings.Join(names, ", "), fix))
	}
	named := catalogue{types: types}.meeting(cloud.Need{GPUs: n.GPUs})
	if len(named) == 0 || len(catalogue{types: named}.meeting(n)) > 0 {
		return mistakes
	}
	most := func(amount func(InstanceType) int) int { return lo.Max(convert(named, amount)) }
	return append(mistakes, input.Mistakef("no type in %s has %s: the most that any%s has is --gpu-memory %d, --gpu-count %d, --cpus %d or --memory %d. Ask for less, or add a --region",
		where, n, lo.Ternary(len(n.GPUs) > 0, " with that GPU", ""),
		most(func(t InstanceType) int { return t.GPUMemoryGB }), most(func(t InstanceType) int { return t.GPUs }),
		most(func(t InstanceType) int { return t.VCPUs }), most(func(t InstanceType) int { return t.MemoryMiB >> 10 })))
}
