package ec2

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
)

// defaultImage has the NVIDIA driver, Docker and the container toolkit, and no frameworks.
func defaultImage(arch Arch) string {
	return fmt.Sprintf("/aws/service/deeplearning/ami/%s/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id", arch)
}

// findImages returns the images that the setting could mean in the region, best first.
func (p *Planner) findImages(ctx context.Context, res *regionResources) ([]Image, error) {
	want := p.spec.Image
	if want.Pattern != "" {
		return p.aws.ImagesNamed(ctx, res.region, want.Pattern, want.Owners)
	}
	ids := slices.Clone(want.IDs)
	for _, parameter := range imageParameters(want, res) {
		id, err := p.aws.ImageParameter(ctx, res.region, parameter)
		if err != nil {
			return nil, err
		}
		if id != "" {
			ids = append(ids, id)
		}
	}
	if len(ids) == 0 {
		return nil, nil
	}
	images, err := p.aws.Images(ctx, res.region, ids)
	sortLike(images, ids, func(image Image) string { return image.ID })
	return images, err
}

func imageParameters(want cloud.ImageChoice, res *regionResources) []string {
	if want.Parameter != "" {
		return []string{want.Parameter}
	}
	var names []string
	for _, t := range res.types {
		if name := defaultImage(t.Arch); want.IsDefault() && t.Arch != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// imageFor chooses the image for a type, or reports to f why there is none.
func (p *Planner) imageFor(res *regionResources, kind InstanceType, f *findings) (Image, bool) {
	want := p.spec.Image
	image, found := lo.Find(res.images, func(image Image) bool { return image.Arch == kind.Arch })
	switch {
	case !found && want.IsDefault():
		f.exclude("%s has no Deep Learning Base GPU image for %s (%s): pass --image", res.region, kind.Arch, defaultImage(kind.Arch))
	case !found && len(res.images) > 0:
		f.refuse("%s is %s and image %s is %s: choose an image and a type of the same architecture",
			kind.Name, kind.Arch, res.images[0].ID, res.images[0].Arch)
	case !found && want.Pattern != "":
		f.exclude("no image in %s is named %q and owned by %s: check --image and --image-owner (\"self\" is your own account)",
			res.region, want.Pattern, strings.Join(want.Owners, " or "))
	case !found && want.Parameter != "":
		f.exclude("SSM parameter %s names no image in %s: check --image and --region", want.Parameter, res.region)
	case !found:
		f.mention("none of the images is in %s: add one to --image", res.region)
	case image.Windows:
		f.refuse("image %s is Windows, and runnerctl runs Linux only: choose an Ubuntu, Amazon Linux or RHEL-like image", image.ID)
	case image.State != "available":
		f.refuse("image %s is %s: wait until it is available, or choose another", image.ID, image.State)
	case image.RootGiB == 0:
		f.refuse("image %s has no EBS root volume: choose one that has", image.ID)
	// EC2 would refuse these two at no cost, but as a bad request, which ends the fallback to other types.
	case image.BootMode != "" && kind.OnlyBootMode != "" && image.BootMode != kind.OnlyBootMode:
		f.exclude("image %s boots by %s, and a %s only by %s: choose another --image or --instance-type", image.ID, image.BootMode, kind.Name, kind.OnlyBootMode)
	case image.LacksENA && kind.NeedsENA:
		f.exclude("image %s is not marked for ENA networking, which a %s needs: register it again with --ena-support, or choose another --image", image.ID, kind.Name)
	default:
		return image, p.hasDriver(kind, image, f)
	}
	return Image{}, false
}
