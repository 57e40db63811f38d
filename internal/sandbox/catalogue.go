package sandbox

import (
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
)

type instanceType struct {
	name        string
	arch        string
	vcpus       int
	memGiB      int
	localDiskGB int
	gpus        int // 0 for a share of one, as EC2 has it
	gpu         string
	gpuMiB      int
	price       float64 // dollars an hour, on demand
}

// realTypes have EC2's figures, and prices close to us-east-1's. Every type with a name in g or p is here.
var realTypes = []instanceType{
	{"g4ad.xlarge", "x86_64", 4, 16, 150, 1, "Radeon Pro V520", 8192, 0.37853},
	{"g4ad.2xlarge", "x86_64", 8, 32, 300, 1, "Radeon Pro V520", 8192, 0.54117},
	{"g4ad.4xlarge", "x86_64", 16, 64, 600, 1, "Radeon Pro V520", 8192, 0.867},
	{"g4ad.8xlarge", "x86_64", 32, 128, 1200, 2, "Radeon Pro V520", 8192, 1.734},
	{"g4ad.16xlarge", "x86_64", 64, 256, 2400, 4, "Radeon Pro V520", 8192, 3.468},
	{"g4dn.xlarge", "x86_64", 4, 16, 125, 1, "T4", 16384, 0.526},
	{"g4dn.2xlarge", "x86_64", 8, 32, 225, 1, "T4", 16384, 0.752},
	{"g4dn.4xlarge", "x86_64", 16, 64, 225, 1, "T4", 16384, 1.204},
	{"g4dn.8xlarge", "x86_64", 32, 128, 900, 1, "T4", 16384, 2.176},
	{"g4dn.12xlarge", "x86_64", 48, 192, 900, 4, "T4", 16384, 3.912},
	{"g4dn.16xlarge", "x86_64", 64, 256, 900, 1, "T4", 16384, 4.352},
	{"g4dn.metal", "x86_64", 96, 384, 1800, 8, "T4", 16384, 7.824},
	{"g5.xlarge", "x86_64", 4, 16, 250, 1, "A10G", 22888, 1.006},
	{"g5.2xlarge", "x86_64", 8, 32, 450, 1, "A10G", 22888, 1.212},
	{"g5.4xlarge", "x86_64", 16, 64, 600, 1, "A10G", 22888, 1.624},
	{"g5.8xlarge", "x86_64", 32, 128, 900, 1, "A10G", 22888, 2.448},
	{"g5.12xlarge", "x86_64", 48, 192, 3800, 4, "A10G", 22888, 5.672},
	{"g5.16xlarge", "x86_64", 64, 256, 1900, 1, "A10G", 22888, 4.096},
	{"g5.24xlarge", "x86_64", 96, 384, 3800, 4, "A10G", 22888, 8.144},
	{"g5.48xlarge", "x86_64", 192, 768, 7600, 8, "A10G", 22888, 16.288},
	{"g5g.xlarge", "arm64", 4, 8, 0, 1, "T4g", 16384, 0.42},
	{"g5g.2xlarge", "arm64", 8, 16, 0, 1, "T4g", 16384, 0.556},
	{"g5g.4xlarge", "arm64", 16, 32, 0, 1, "T4g", 16384, 0.828},
	{"g5g.8xlarge", "arm64", 32, 64, 0, 1, "T4g", 16384, 1.372},
	{"g5g.16xlarge", "arm64", 64, 128, 0, 2, "T4g", 16384, 2.744},
	{"g5g.metal", "arm64", 64, 128, 0, 2, "T4g", 16384, 2.744},
	{"g6.xlarge", "x86_64", 4, 16, 250, 1, "L4", 22888, 0.8048},
	{"g6.2xlarge", "x86_64", 8, 32, 450, 1, "L4", 22888, 0.9776},
	{"g6.4xlarge", "x86_64", 16, 64, 600, 1, "L4", 22888, 1.3232},
	{"g6.8xlarge", "x86_64", 32, 128, 900, 1, "L4", 22888, 2.0144},
	{"g6.12xlarge", "x86_64", 48, 192, 3760, 4, "L4", 22888, 4.6016},
	{"g6.16xlarge", "x86_64", 64, 256, 1880, 1, "L4", 22888, 3.3968},
	{"g6.24xlarge", "x86_64", 96, 384, 3760, 4, "L4", 22888, 6.6752},
	{"g6.48xlarge", "x86_64", 192, 768, 7520, 8, "L4", 22888, 13.3504},
	{"g6e.xlarge", "x86_64", 4, 32, 250, 1, "L40S", 45776, 1.861},
	{"g6e.2xlarge", "x86_64", 8, 64, 450, 1, "L40S", 45776, 2.24208},
	{"g6e.4xlarge", "x86_64", 16, 128, 600, 1, "L40S", 45776, 3.00424},
	{"g6e.8xlarge", "x86_64", 32, 256, 900, 1, "L40S", 45776, 4.52856},
	{"g6e.12xlarge", "x86_64", 48, 384, 3800, 4, "L40S", 45776, 10.49264},
	{"g6e.16xlarge", "x86_64", 64, 512, 1900, 1, "L40S", 45776, 7.57719},
	{"g6e.24xlarge", "x86_64", 96, 768, 3800, 4, "L40S", 45776, 15.06559},
	{"g6e.48xlarge", "x86_64", 192, 1536, 7600, 8, "L40S", 45776, 30.13118},
	{"g6f.large", "x86_64", 2, 8, 100, 0, "L4", 2861, 0.202},
	{"g6f.xlarge", "x86_64", 4, 16, 100, 0, "L4", 2861, 0.2375},
	{"g6f.2xlarge", "x86_64", 8, 32, 200, 0, "L4", 5722, 0.475},
	{"g6f.4xlarge", "x86_64", 16, 64, 450, 0, "L4", 11444, 0.95},
	{"g7e.2xlarge", "x86_64", 8, 64, 1900, 1, "RTX PRO Server 6000", 98304, 3.36312},
	{"g7e.4xlarge", "x86_64", 16, 128, 1900, 1, "RTX PRO Server 6000", 98304, 3.99816},
	{"g7e.8xlarge", "x86_64", 32, 256, 1900, 1, "RTX PRO Server 6000", 98304, 5.26824},
	{"g7e.12xlarge", "x86_64", 48, 512, 3800, 2, "RTX PRO Server 6000", 98304, 8.28608},
	{"g7e.24xlarge", "x86_64", 96, 1024, 7600, 4, "RTX PRO Server 6000", 98304, 16.57216},
	{"g7e.48xlarge", "x86_64", 192, 2048, 15200, 8, "RTX PRO Server 6000", 98304, 33.14432},
	{"gr6.4xlarge", "x86_64", 16, 128, 600, 1, "L4", 22888, 1.5392},
	{"gr6.8xlarge", "x86_64", 32, 256, 900, 1, "L4", 22888, 2.4464},
	{"gr6f.4xlarge", "x86_64", 16, 128, 450, 0, "L4", 11444, 1.066},
	{"p3.2xlarge", "x86_64", 8, 61, 0, 1, "V100", 16384, 3.06},
	{"p3.8xlarge", "x86_64", 32, 244, 0, 4, "V100", 16384, 12.24},
	{"p3.16xlarge", "x86_64", 64, 488, 0, 8, "V100", 16384, 24.48},
	{"p3dn.24xlarge", "x86_64", 96, 768, 1800, 8, "V100", 32768, 31.212},
	{"p4d.24xlarge", "x86_64", 96, 1152, 8000, 8, "A100", 40960, 21.9576},
	{"p4de.24xlarge", "x86_64", 96, 1152, 8000, 8, "A100", 81920, 27.44705},
	{"p5.4xlarge", "x86_64", 16, 256, 3800, 1, "H100", 81920, 6.88},
	{"p5.48xlarge", "x86_64", 192, 2048, 30400, 8, "H100", 81920, 55.04},
	{"p5e.48xlarge", "x86_64", 192, 2048, 30400, 8, "H200", 144384, 0}, // sold only as Capacity Blocks
	{"p5en.48xlarge", "x86_64", 192, 2048, 30400, 8, "H200", 144384, 63.296},
	{"p6-b200.48xlarge", "x86_64", 192, 2048, 30400, 8, "B200", 183359, 113.9328},
	{"p6-b300.48xlarge", "x86_64", 192, 4096, 30400, 8, "B300", 275040, 142.416},
	{"inf2.xlarge", "x86_64", 4, 16, 0, 0, "", 0, 0.7582},
	{"t3.micro", "x86_64", 2, 1, 0, 0, "", 0, 0.0104},
	{"t3.medium", "x86_64", 2, 4, 0, 0, "", 0, 0.0416},
	{"t3.large", "x86_64", 2, 8, 0, 0, "", 0, 0.0832},
	{"t4g.medium", "arm64", 2, 4, 0, 0, "", 0, 0.0336},
	{"m5.large", "x86_64", 2, 8, 0, 0, "", 0, 0.096},
	{"m6i.large", "x86_64", 2, 8, 0, 0, "", 0, 0.096},
	{"c5.xlarge", "x86_64", 4, 8, 0, 0, "", 0, 0.17},
	{"c6i.xlarge", "x86_64", 4, 8, 0, 0, "", 0, 0.17},
	{"c7g.xlarge", "arm64", 4, 8, 0, 0, "", 0, 0.145},
}

// catalogue is as large as EC2's, at about 1,200 types. Every region has the same.
var (
	catalogue  = lo.UniqBy(slices.Concat(realTypes, madeUpTypes()), func(t instanceType) string { return t.name })
	typeByName = lo.KeyBy(catalogue, func(t instanceType) string { return t.name })
)

// madeUpTypes stand for the many that have no GPU, so that a caller who lists every type pays for it.
func madeUpTypes() (types []instanceType) {
	for i, class := range []string{"c", "m", "r"} {
		for generation := 5; generation <= 8; generation++ {
			for _, variant := range []string{"a", "ad", "g", "gd", "gn", "i", "id", "in"} {
				for _, size := range []int{2, 3, 4, 6, 8, 9, 12, 16, 18, 24, 32, 48} {
					name, vcpus := fmt.Sprintf("%s%d%s.%dxlarge", class, generation, variant, size), 4*size
					arch := lo.Ternary(variant[0] == 'g', "arm64", "x86_64")
					types = append(types, instanceType{name: name, arch: arch, vcpus: vcpus, memGiB: vcpus * 2 << i, price: 0.05 * float64(vcpus)})
				}
			}
		}
	}
	return types
}

func (t instanceType) in(family string) bool { return strings.HasPrefix(t.name, family+".") }
func (t instanceType) metal() bool           { return strings.HasSuffix(t.name, ".metal") }

// share is how much of a GPU each of its GPUs is. Only L4s are shared.
func (t instanceType) share() float64 {
	if t.gpus > 0 {
		return 1
	}
	return float64(t.gpuMiB) / float64(typeByName["g6.xlarge"].gpuMiB)
}

// bootModes follows EC2: Arm boots by UEFI alone, and Xen, bare metal and a few older types never do.
func (t instanceType) bootModes() []string {
	switch {
	case t.arch == "arm64":
		return []string{"uefi"}
	case t.metal(), t.in("p3"), t.in("p4d"), t.in("p4de"), t.in("g4ad"):
		return []string{"legacy-bios"}
	}
	return []string{"legacy-bios", "uefi"}
}

func findType(name string) (instanceType, bool) {
	t, known := typeByName[name]
	return t, known
}

// SpotShare is the spot price as a share of the on-demand price, until SetSpotPrice says otherwise.
const SpotShare = 0.4

// Price is a type's on-demand price in dollars an hour until SetPrice says otherwise, or 0 if there is no such type.
func Price(instanceType string) float64 {
	t, _ := findType(instanceType)
	return t.price
}

// The codes of EC2's vCPU quotas.
const (
	QuotaOnDemandG        = "L-DB2E81BA"
	QuotaSpotG            = "L-3819A6DF"
	QuotaOnDemandP        = "L-417A185B"
	QuotaSpotP            = "L-7212CCBC"
	QuotaSpotP5           = "L-C4BD4855"
	QuotaOnDemandStandard = "L-1216C47A"
	QuotaSpotStandard     = "L-34B43A08"
)

var quotaNames = map[string]string{
	QuotaOnDemandG:        "Running On-Demand G and VT instances",
	QuotaSpotG:            "All G and VT Spot Instance Requests",
	QuotaOnDemandP:        "Running On-Demand P instances",
	QuotaSpotP:            "All P4, P3 and P2 Spot Instance Requests",
	QuotaSpotP5:           "All P5 Spot Instance Requests",
	QuotaOnDemandStandard: "Running On-Demand Standard (A, C, D, H, I, M, R, T, Z) instances",
	QuotaSpotStandard:     "All Standard (A, C, D, H, I, M, R, T, Z) Spot Instance Requests",
}

func quotaCode(instanceType string, market Market) string {
	onDemand, spot := QuotaOnDemandStandard, QuotaSpotStandard
	switch {
	case strings.HasPrefix(instanceType, "g"):
		onDemand, spot = QuotaOnDemandG, QuotaSpotG
	case strings.HasPrefix(instanceType, "p5"):
		onDemand, spot = QuotaOnDemandP, QuotaSpotP5
	case strings.HasPrefix(instanceType, "p"):
		onDemand, spot = QuotaOnDemandP, QuotaSpotP
	}
	if market == Spot {
		return spot
	}
	return onDemand
}
