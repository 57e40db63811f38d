package main

import (
	"os"
	"strconv"
	"strings"

	"github.com/samber/lo"
	"github.com/spf13/pflag"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/input"
)

const mostGPUs, mostCPUs = 1000, 10_000

// The two ways to say which machine. One that is given replaces the other where that is only inherited.
var (
	needKeys = []string{"gpu", "gpu-memory", "gpu-count", "cpus", "memory"}
	typeKeys = []string{"instance-type"}
)

func needFlags(flags *pflag.FlagSet, n *cloud.Need) {
	defer under(flags, "Asking for a GPU")()
	gigabytes := kind[int]{name: "SIZE", parse: input.MemoryGB}
	listOf("LIST", input.GPUs).flag(flags, &n.GPUs, "gpu", "", "GPUs that will do, such as L4,A10G or any; the cheapest that can be had is chosen")
	gigabytes.flag(flags, &n.GPUMemoryGB, "gpu-memory", "", "at least this memory on each GPU, in GB as sold: an L4 has 24")
	count(1, mostGPUs).flag(flags, &n.GPUCount, "gpu-count", "", "at least this many GPUs (default: 1)")
	count(1, mostCPUs).flag(flags, &n.CPUs, "cpus", "", "at least this many vCPUs beside the GPU")
	gigabytes.flag(flags, &n.MemoryGB, "memory", "", "at least this much main memory beside the GPU, in GiB")
}

// needSettings spells a need as its settings, each a key and a value.
func needSettings(n cloud.Need) [][2]string {
	values := []string{strings.Join(n.GPUs, ","), strconv.Itoa(n.GPUMemoryGB), strconv.Itoa(n.GPUCount), strconv.Itoa(n.CPUs), strconv.Itoa(n.MemoryGB)}
	return lo.FilterMap(values, func(value string, i int) ([2]string, bool) {
		return [2]string{needKeys[i], value}, value != "" && value != "0"
	})
}

// A level is where a setting was given. A higher one overrides a lower, and all of them a pool.
type level int

const (
	notGiven level = iota
	asVariable
	asInput
	asFlag
)

// levelOf returns the highest level at which any of the settings was given.
func (a *app) levelOf(flags *pflag.FlagSet, names []string) level {
	return lo.Max(lo.Map(names, func(name string, _ int) level {
		switch {
		case len(flags.Lookup(name).Value.(*setting).given) > 0:
			return asFlag
		case lo.HasKey(a.inputs, name):
			return asInput
		case isSet(os.Getenv(variableFor(name))):
			return asVariable
		}
		return notGiven
	}))
}

// settleNeedOrType keeps whichever was given at the higher level, and returns the keys that a pool may then not fill in.
// At the same level both stay, and contradict each other.
func (a *app) settleNeedOrType(flags *pflag.FlagSet, s *cloud.Spec) (replaced []string) {
	switch need, types := a.levelOf(flags, needKeys), a.levelOf(flags, typeKeys); {
	case need > types:
		s.InstanceTypes = nil
		return typeKeys
	case types > need:
		s.Need = cloud.Need{}
		return needKeys
	}
	return nil
}
