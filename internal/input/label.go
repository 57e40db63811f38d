package input

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/samber/lo"
)

const (
	// MaxLabelLength is the longest value that an EC2 filter can search for.
	MaxLabelLength = 255
	// MaxLabels leaves room for our own in the 100 that a runner may have.
	MaxLabels = 90
)

// A label is searched for with EC2 filters, where * and ? are wildcards, and
// is written into comma-separated lists.
var labelPattern = regexp.MustCompile(`^[\w.:/=+@-]+$`)

// Label reads one runner label.
func Label(s string) (string, error) {
	s, err := Text(s)
	switch {
	case err != nil:
		return "", err
	case len(s) > MaxLabelLength:
		return "", fmt.Errorf("the label is %d characters long: the limit is %d", len(s), MaxLabelLength)
	case !labelPattern.MatchString(s):
		return "", fmt.Errorf("%s is not a label: use only letters, digits and . _ - : / = + @", quote(s))
	}
	return s, nil
}

// Labels reads a list of runner labels. GitHub ignores their letter case, so
// only the first spelling of each is kept.
func Labels(s string) ([]string, error) {
	items, err := List(s)
	if err != nil {
		return nil, err
	}
	labels, err := each(items, Label)
	labels = lo.UniqBy(labels, strings.ToLower)
	if len(labels) > MaxLabels {
		return nil, fmt.Errorf("there are %d labels: the limit is %d", len(labels), MaxLabels)
	}
	return labels, err
}
