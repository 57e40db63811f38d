package sandbox

import (
	"slices"
	"strings"
)

type instanceType struct {
	name   string
	arch   string
	vcpus  int
	memGiB int
	gpus   int
	gpu    string
	gpuGiB int
	price  float64 // dollars an hour, on demand
}

// catalogue is close to us-east-1's. Every region has the same.
var catalogue = []instanceType{
	{"g4dn.xlarge", "x86_64", 4, 16, 1, "T4", 16, 0.526},
	{"g4dn.2xlarge", "x86_64", 8, 32, 1, "T4", 16, 0.752},
	{"g4dn.4xlarge", "x86_64", 16, 64, 1, "T4", 16, 1.204},
	{"g4dn.12xlarge", "x86_64", 48, 192, 4, "T4", 16, 3.912},
	{"g4ad.xlarge", "x86_64", 4, 16, 1, "Radeon Pro V520", 8, 0.37853},
	{"g4dn.metal", "x86_64", 96, 384, 8, "T4", 16, 7.824},
	{"g5.xlarge", "x86_64", 4, 16, 1, "A10G", 24, 1.006},
	{"g5.2xlarge", "x86_64", 8, 32, 1, "A10G", 24, 1.212},
	{"g5.4xlarge", "x86_64", 16, 64, 1, "A10G", 24, 1.624},
	{"g5.12xlarge", "x86_64", 48, 192, 4, "A10G", 24, 5.672},
	{"g5.48xlarge", "x86_64", 192, 768, 8, "A10G", 24, 16.288},
	{"g5g.xlarge", "arm64", 4, 8, 1, "T4g", 16, 0.42},
	{"g5g.2xlarge", "arm64", 8, 16, 1, "T4g", 16, 0.556},
	{"g6.xlarge", "x86_64", 4, 16, 1, "L4", 24, 0.8048},
	{"g6.2xlarge", "x86_64", 8, 32, 1, "L4", 24, 0.9776},
	{"g6.12xlarge", "x86_64", 48, 192, 4, "L4", 24, 4.6016},
	{"g6f.xlarge", "x86_64", 4, 16, 1, "L4", 3, 0.2375},
	{"g6e.xlarge", "x86_64", 4, 32, 1, "L40S", 48, 1.861},
	{"p3.2xlarge", "x86_64", 8, 61, 1, "V100", 16, 3.06},
	{"p4d.24xlarge", "x86_64", 96, 1152, 8, "A100", 40, 21.9576},
	{"p5.48xlarge", "x86_64", 192, 2048, 8, "H100", 80, 55.04},
	{"inf2.xlarge", "x86_64", 4, 16, 0, "", 0, 0.7582},
	{"t3.micro", "x86_64", 2, 1, 0, "", 0, 0.0104},
	{"t3.medium", "x86_64", 2, 4, 0, "", 0, 0.0416},
	{"t3.large", "x86_64", 2, 8, 0, "", 0, 0.0832},
	{"t4g.medium", "arm64", 2, 4, 0, "", 0, 0.0336},
	{"m5.large", "x86_64", 2, 8, 0, "", 0, 0.096},
	{"m6i.large", "x86_64", 2, 8, 0, "", 0, 0.096},
	{"c5.xlarge", "x86_64", 4, 8, 0, "", 0, 0.17},
	{"c6i.xlarge", "x86_64", 4, 8, 0, "", 0, 0.17},
	{"c7g.xlarge", "arm64", 4, 8, 0, "", 0, 0.145},
}

// localDiskGB is the instance store of the types that have any.
var localDiskGB = map[string]int{
	"g4dn.xlarge": 125, "g4dn.2xlarge": 225, "g4dn.4xlarge": 225, "g4dn.12xlarge": 900, "g4dn.metal": 1800, "g4ad.xlarge": 150,
	"g5.xlarge": 250, "g5.2xlarge": 450, "g5.4xlarge": 600, "g5.12xlarge": 3800, "g5.48xlarge": 7600,
	"g6.xlarge": 250, "g6.2xlarge": 450, "g6.12xlarge": 3760, "g6f.xlarge": 100, "g6e.xlarge": 250,
	"p4d.24xlarge": 8000, "p5.48xlarge": 30400,
}

func (t instanceType) in(family string) bool { return strings.HasPrefix(t.name, family+".") }
func (t instanceType) metal() bool           { return strings.HasSuffix(t.name, ".metal") }

// bootModes follows EC2: Arm boots by UEFI alone, and Xen and bare metal types never do.
func (t instanceType) bootModes() []string {
	switch {
	case t.arch == "arm64":
		return []string{"uefi"}
	case t.metal(), t.in("p3"):
		return []string{"legacy-bios"}
	}
	return []string{"legacy-bios", "uefi"}
}

func findType(name string) (instanceType, bool) {
	i := slices.IndexFunc(catalogue, func(t instanceType) bool { return t.name == name })
	if i < 0 {
		return instanceType{}, false
	}
	return catalogue[i], true
}

// SpotShare is the spot price as a share of the on-demand price, until SetSpotPrice says otherwise.
const SpotShare = 0.4

// Price is a type's on-demand price in dollars an hour, or 0 if there is no such type.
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
