package input

import (
	_ "crypto/sha256" // the reference package accepts a digest only if its hash is linked in
	"fmt"
	"strings"

	"github.com/distribution/reference"
)

// MaxContainerImages bounds the images that one machine pulls, which it does all at once.
const MaxContainerImages = 20

// ContainerImages reads the names of container images, as `docker pull` takes them or as a workflow's `uses:` has them.
func ContainerImages(s string) ([]string, error) {
	items, err := List(s)
	if err != nil {
		return nil, err
	}
	names := strings.Fields(strings.Join(items, " "))
	if len(names) > 2 && names[0] == "docker" && names[1] == "pull" {
		names = names[2:]
	}
	images, err := each(names, containerImage)
	if len(images) > MaxContainerImages {
		return nil, fmt.Errorf("there are %d images: the limit is %d", len(images), MaxContainerImages)
	}
	return images, err
}

func containerImage(s string) (string, error) {
	name := strings.TrimPrefix(strings.Trim(s, `"'`), "docker://")
	if _, err := reference.ParseNormalizedNamed(name); err == nil {
		return name, nil
	}
	if _, err := reference.ParseNormalizedNamed(strings.ToLower(name)); err == nil {
		return "", fmt.Errorf("%s has capitals, which Docker allows only in a tag: write the rest in lower case", quote(s))
	}
	return "", fmt.Errorf("%s is not a container image: give a name such as nvcr.io/nvidia/pytorch:25.01-py3, with no https:// and no password", quote(s))
}
