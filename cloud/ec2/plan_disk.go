package ec2

import (
	"fmt"
	"strings"

	"github.com/runnerctl/runnerctl/cloud"
)

const (
	// defaultExtraGiB is added to the image's size for jobs that work on the root disk. It costs about a cent an hour.
	defaultExtraGiB = 100
	// roomForMLGiB holds one framework's container image, unpacked, and a small model.
	roomForMLGiB = 30
	// deepLearningUsedPercent is about how much of its own volume a Deep Learning image fills.
	deepLearningUsedPercent = 80
)

func (p *Planner) diskFor(kind InstanceType, image Image) cloud.Disk {
	want := p.spec.Disk
	size := want.SizeGiB
	switch {
	case size > 0:
	case want.ExtraGiB != nil:
		size = image.RootGiB + *want.ExtraGiB
	case p.spec.Guest.Scratch && kind.LocalDiskGB > 0:
		size = image.RootGiB
	default:
		size = image.RootGiB + defaultExtraGiB
	}
	if size < image.RootGiB {
		p.log.Note("the disk is raised from %d to %d GiB, which the image needs; --disk-size +%[1]d would add to that", size, image.RootGiB)
		size = image.RootGiB
	}
	want.Device, want.SizeGiB = image.RootDevice, size
	return want.Disk
}

// noteDiskSpace says when --scratch will do nothing, and when a GPU job or a pull has little room on the root disk.
func (p *Planner) noteDiskSpace(kind InstanceType, image Image, disk cloud.Disk) {
	guest := p.spec.Guest
	if guest.Scratch && kind.LocalDiskGB > 0 {
		return
	}
	if guest.Scratch {
		p.log.Note("%s has no local disk, so --scratch leaves its jobs on the root disk", kind.Name)
	}
	// EC2 does not say how full an image is. Any other than these is taken to be empty, so that the note is never a false alarm.
	free := disk.SizeGiB - guest.SwapMiB>>10
	if p.spec.Image.IsDefault() || image.Official && strings.HasPrefix(image.Name, "Deep Learning") {
		free -= image.RootGiB * deepLearningUsedPercent / 100
	}
	if free >= roomForMLGiB || kind.GPUs == 0 && guest.Pull == "" {
		return
	}
	fix := "--disk-size +100"
	if kind.LocalDiskGB > 0 {
		fix = fmt.Sprintf("--scratch, which uses the instance's local disks at no cost, or %s", fix)
	}
	p.log.Note("the root disk will have about %d GiB free at most, which a container image and a model can fill: pass %s", max(free, 0), fix)
}
