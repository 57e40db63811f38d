package ec2

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// Arch is a processor architecture, in EC2's words.
type Arch string

// The architectures that have a Linux runner.
const (
	X86 Arch = "x86_64"
	ARM Arch = "arm64"
)

// InstanceType is what a launch needs to know of a type.
type InstanceType struct {
	Name  string
	Arch  Arch // empty for a type that is neither X86 nor ARM, such as a Mac
	VCPUs int
	GPUs  int // NVIDIA's only; a share of one counts as one
	Metal bool

	MemoryMiB   int
	LocalDiskGB int // of all its NVMe instance store

	GPUName          string // such as "T4"
	GPUMemoryGB      int    // of each, as sold
	PartialGPU       bool   // it has a share of a GPU
	OtherAccelerator string // the name of one that is not NVIDIA's

	OnlyBootMode string // "legacy-bios" or "uefi", where it cannot do both
	NeedsENA     bool
}

// GPUText is "4 x L4 of 24 GB".
func (t InstanceType) GPUText() string {
	return fmt.Sprintf("%d x %s of %d GB", t.GPUs, t.GPUName, t.GPUMemoryGB)
}

// InstanceTypes returns those of the named types that the region has. A name may have wildcards.
func (c *Client) InstanceTypes(ctx context.Context, region string, names []string) ([]InstanceType, error) {
	if len(names) == 0 {
		return nil, nil
	}
	in := &sdk.DescribeInstanceTypesInput{Filters: where("instance-type", names...)}
	found, err := allPages(ctx, sdk.NewDescribeInstanceTypesPaginator(c.ec2(region), in),
		func(page *sdk.DescribeInstanceTypesOutput) []types.InstanceTypeInfo { return page.InstanceTypes })
	return convert(found, newInstanceType), failed("look up instance types", region, err)
}

// Offerings returns, for each of the named types, the zones that offer it. An
// offering says nothing about capacity.
func (c *Client) Offerings(ctx context.Context, region string, names []string) (map[string][]string, error) {
	in := &sdk.DescribeInstanceTypeOfferingsInput{LocationType: types.LocationTypeAvailabilityZone, Filters: where("instance-type", names...)}
	found, err := allPages(ctx, sdk.NewDescribeInstanceTypeOfferingsPaginator(c.ec2(region), in),
		func(page *sdk.DescribeInstanceTypeOfferingsOutput) []types.InstanceTypeOffering {
			return page.InstanceTypeOfferings
		})
	if err != nil {
		return nil, failed("look up which zones offer the instance types", region, err)
	}
	zones := map[string][]string{}
	for _, offering := range found {
		name := string(offering.InstanceType)
		zones[name] = append(zones[name], aws.ToString(offering.Location))
	}
	return zones, nil
}

func newInstanceType(in types.InstanceTypeInfo) InstanceType {
	t := InstanceType{Name: string(in.InstanceType), Metal: aws.ToBool(in.BareMetal)}
	for _, arch := range []Arch{X86, ARM} {
		if in.ProcessorInfo != nil && slices.Contains(in.ProcessorInfo.SupportedArchitectures, types.ArchitectureType(arch)) {
			t.Arch = arch
		}
	}
	if in.VCpuInfo != nil {
		t.VCPUs = int(aws.ToInt32(in.VCpuInfo.DefaultVCpus))
	}
	if in.MemoryInfo != nil {
		t.MemoryMiB = int(aws.ToInt64(in.MemoryInfo.SizeInMiB))
	}
	if len(in.SupportedBootModes) == 1 {
		t.OnlyBootMode = string(in.SupportedBootModes[0])
	}
	t.NeedsENA = in.NetworkInfo != nil && in.NetworkInfo.EnaSupport == types.EnaSupportRequired
	if store := in.InstanceStorageInfo; store != nil && store.NvmeSupport != types.EphemeralNvmeSupportUnsupported {
		t.LocalDiskGB = int(aws.ToInt64(store.TotalSizeInGB))
	}
	if in.NeuronInfo != nil && len(in.NeuronInfo.NeuronDevices) > 0 {
		t.OtherAccelerator = aws.ToString(in.NeuronInfo.NeuronDevices[0].Name)
	}
	if in.GpuInfo != nil {
		for _, gpu := range in.GpuInfo.Gpus {
			t.addGPU(gpu)
		}
	}
	return t
}

func (t *InstanceType) addGPU(gpu types.GpuDeviceInfo) {
	if !strings.EqualFold(aws.ToString(gpu.Manufacturer), "NVIDIA") {
		t.OtherAccelerator = aws.ToString(gpu.Name)
		return
	}
	// EC2 lists a share of a GPU with a count of 0, and has not always given a logical count.
	count, size := aws.ToInt32(gpu.Count), aws.ToFloat64(gpu.GpuPartitionSize)
	t.GPUs += int(cmp.Or(count, aws.ToInt32(gpu.LogicalGpuCount), 1))
	t.GPUName, t.PartialGPU = aws.ToString(gpu.Name), count == 0 || size > 0 && size < 1
	if gpu.MemoryInfo != nil {
		t.GPUMemoryGB = gigabytesAsSold(int(aws.ToInt32(gpu.MemoryInfo.SizeInMiB)))
	}
}

// gigabytesAsSold undoes EC2's mix of units. It lists a T4's 16 GB as 16,384 MiB, and an L4's 24 GB as 22,888, which is 24 billion bytes.
func gigabytesAsSold(mib int) int {
	if mib%1024 == 0 {
		return mib / 1024
	}
	return int(math.Round(float64(mib) * (1 << 20) / 1e9))
}
