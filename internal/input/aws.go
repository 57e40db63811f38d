package input

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// These check a name's shape only: AWS adds regions and types all the time.
// These limits stay out of the patterns, since a large repeat count takes a megabyte to compile.
const longestParameter, longestImageName, longestRoleARN = 1000, 255, 620

var (
	regionAndZone = regexp.MustCompile(`^([a-z]{2,4}(?:-[a-z]{2,16}){1,2}-\d{1,2})([a-z]|-[a-z0-9-]{1,30})?$`)
	instanceType  = regexp.MustCompile(`^[a-z][a-z0-9-]{0,30}\.[a-z0-9-]{1,30}$`)
	idDigits      = regexp.MustCompile(`^(?:[0-9a-f]{8}|[0-9a-f]{17})$`)
	parameterName = regexp.MustCompile(`^[\w./:-]+$`)
	imagePattern  = regexp.MustCompile(`^[\w ()\[\]./'@*?+-]+$`)
	// meantAsImageID tells a mistyped id from a name that starts with "ami-".
	meantAsImageID = regexp.MustCompile(`^ami-[0-9a-z]*(?:\s|$)`)
)

// Regions reads a list of AWS regions. A list with "all" in it is just that.
func Regions(s string) ([]string, error) {
	regions, err := words(s, region)
	if slices.Contains(regions, "all") {
		return []string{"all"}, nil
	}
	return regions, err
}

func region(s string) (string, error) {
	match := regionAndZone.FindStringSubmatch(s)
	switch {
	case s == "all", match != nil && match[2] == "":
		return s, nil
	case match != nil:
		return "", fmt.Errorf("%q is a zone, not a region: write %s, and choose a zone by its subnet", s, match[1])
	case regionAndZone.MatchString(s + "-1"):
		return "", fmt.Errorf("%s lacks the region's number: write it like %s-1", quote(s), s)
	}
	return "", fmt.Errorf("%s is not a region: write it like us-east-2", quote(s))
}

// InstanceTypes reads a list of EC2 instance types.
func InstanceTypes(s string) ([]string, error) {
	return words(s, func(word string) (string, error) {
		if !instanceType.MatchString(word) {
			return "", fmt.Errorf("%s is not an instance type: write a family, a dot and a size, like g5.xlarge", quote(word))
		}
		return word, nil
	})
}

// IDs reads a list of EC2 ids that start with prefix, such as "subnet" or "i".
func IDs(s, prefix string) ([]string, error) {
	return words(s, func(word string) (string, error) {
		if digits, ok := strings.CutPrefix(word, prefix+"-"); !ok || !idDigits.MatchString(digits) {
			return "", fmt.Errorf("%s is not an id of this kind: write %s- and 8 or 17 hexadecimal digits", quote(word), prefix)
		}
		return word, nil
	})
}

// Image says which machine image to use. Exactly one field is set.
type Image struct {
	ID string
	// Parameter is the name or ARN of an SSM parameter that holds an id.
	Parameter string
	// Pattern is an image's name, in which * and ? are wildcards.
	Pattern string
}

// Images reads one SSM parameter, one name pattern, or any number of image
// ids, since an id holds in one region only.
func Images(s string) ([]Image, error) {
	items, err := List(s)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(items, func(item string) bool { return !meantAsImageID.MatchString(strings.ToLower(item)) }) {
		if len(items) > 1 {
			return nil, errors.New("only image ids can be listed, one for each region: give an SSM parameter or a name pattern alone")
		}
		return each(items, namedImage)
	}
	ids, err := IDs(s, "ami")
	if err != nil {
		return nil, err
	}
	return each(ids, func(id string) (Image, error) { return Image{ID: id}, nil })
}

func namedImage(s string) (Image, error) {
	name, resolve := strings.CutPrefix(strings.TrimPrefix(strings.Trim(s, "{}"), "resolve:"), "ssm:")
	if resolve || strings.HasPrefix(name, "/") || strings.HasPrefix(name, "arn:") && strings.Contains(name, ":parameter/") {
		if len(name) > longestParameter || !parameterName.MatchString(name) {
			return Image{}, fmt.Errorf("%s is not an SSM parameter: write it like /my/images/gpu", quote(s))
		}
		return Image{Parameter: name}, nil
	}
	if len(s) > longestImageName || !imagePattern.MatchString(s) {
		return Image{}, fmt.Errorf(`%s is not an image: give an id (ami-...), an SSM parameter (/...) or a name such as "Deep Learning Base*"`, quote(s))
	}
	return Image{Pattern: s}, nil
}
