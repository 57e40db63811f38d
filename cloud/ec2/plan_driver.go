package ec2

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// gpusBeforeTuring are EC2's GPUs that NVIDIA's open kernel driver does not support.
var gpusBeforeTuring = []string{"K520", "K80", "M60", "V100"}

// The names under which AWS and the distributions publish their images.
var (
	openDriverImage = regexp.MustCompile(`^Deep Learning .*(OSS Nvidia Driver|with Single CUDA)`)
	driverlessImage = regexp.MustCompile(`^(ubuntu(-minimal)?/images/|al2023-ami-(minimal-)?2023\.|debian-\d+-)`)
)

// hasDriver reports to f, and returns false, where the type's GPUs are sure never to answer under the image.
// Where they only might not, it warns.
func (p *Planner) hasDriver(kind InstanceType, image Image, f *findings) bool {
	// A script or a job that installs a driver is meant for the GPU that its author had in mind, and not for any that a need may come to.
	isNamed := !p.choosesByPrice() || len(p.spec.Need.GPUs) > 0 || kind.Name == p.spec.OnOOM
	// Anybody's own image may have any driver, whatever its name.
	if p.spec.Guest.SkipGPUCheck && (isNamed || specialDriver(kind) == "") || !image.Official && !p.spec.Image.IsDefault() {
		return true
	}
	name := "the default image"
	if !p.spec.Image.IsDefault() {
		name = fmt.Sprintf("image %q", image.Name)
	}
	const fix = "pass an --image that has it, install it in --pre-runner-script, or pass --skip-gpu-check if the job installs it"
	hasOpenDriver := p.spec.Image.IsDefault() || openDriverImage.MatchString(image.Name)
	hasScript := p.spec.Guest.PreRunnerScript != ""

	need := specialDriver(kind)
	switch lacks := need != "" && hasOpenDriver && !describesFamily(image, kind); {
	case lacks && hasScript && isNamed:
		p.log.Warn("%s needs %s, which %s lacks, so its boot fails unless --pre-runner-script installs it", kind.Name, need, name)
	case lacks && kind.Name == p.spec.OnOOM: // a retry has no other type to fall back on
		f.refuse("--on-oom %s needs %s, which %s lacks: %s", kind.Name, need, name, fix)
		return false
	case lacks:
		f.exclude("%s needs %s, which %s lacks: %s", kind.Name, need, name, fix)
		return false
	case hasScript:
	case kind.GPUs > 0 && driverlessImage.MatchString(image.Name):
		p.log.Warn("%s comes without an NVIDIA driver, so a %s is likely to fail its GPU check: %s", name, kind.Name, fix)
	case kind.OtherAccelerator != "" && hasOpenDriver:
		p.log.Warn("%s has no driver for the %s of a %s, so jobs get only its CPUs: %s", name, kind.OtherAccelerator, kind.Name, fix)
	}
	return true
}

// specialDriver names the driver of a type for which NVIDIA's open one does not do, and is "" for any other.
func specialDriver(kind InstanceType) string {
	switch {
	case kind.PartialGPU:
		return "NVIDIA's GRID driver for its share of a GPU"
	case slices.Contains(gpusBeforeTuring, kind.GPUName):
		return "NVIDIA's proprietary driver for its " + kind.GPUName
	}
	return ""
}

// describesFamily lets a later release of an image overrule what is known here.
// AWS describes its images as "Supported EC2 instances: G4dn, G5, ...".
func describesFamily(image Image, kind InstanceType) bool {
	family, _, _ := strings.Cut(kind.Name, ".")
	_, list, _ := strings.Cut(strings.ToLower(image.Description), "supported ec2 instances:")
	list, _, _ = strings.Cut(list, ".")
	return slices.Contains(strings.Fields(strings.ReplaceAll(list, ",", " ")), family)
}
