package input

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
)

const (
	// MaxPrice bounds an hourly price, in US dollars.
	MaxPrice = 10_000
	// MaxSizeGiB bounds a size; it is that of the largest EBS volume.
	MaxSizeGiB = 64 << 10
)

var (
	pricePattern   = regexp.MustCompile(`^(?:\$|usd)?\s*` + decimal + `\s*(?:\$|usd)?\s*(?:(?:/|per)\s*(?:h|hr|hour))?$`)
	percentPattern = regexp.MustCompile(`^` + decimal + `\s*%?$`)
	sizePattern    = regexp.MustCompile(`^(\+)?\s*` + decimal + `\s*(?:([mgt])i?b?)?$`)
)

// Count reads a whole number from least to most.
func Count(s string, least, most int) (int, error) {
	s, err := Text(s)
	if err != nil {
		return 0, err
	}
	n, err := strconv.Atoi(s)
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("%s is not allowed: write a whole number from %d to %d", quote(s), least, most)
	}
	return n, nil
}

// Price reads US dollars an hour, such as "1.5", "$1.50" or "1.5/h".
func Price(s string) (float64, error) {
	return bounded(s, pricePattern, MaxPrice, "an hourly price in US dollars", "1.50")
}

// Percent reads a number from 0 to 100, such as "5" or "2.5%".
func Percent(s string) (float64, error) {
	return bounded(s, percentPattern, 100, "a percentage", "5%")
}

func bounded(s string, pattern *regexp.Regexp, most float64, kind, example string) (float64, error) {
	s, err := lower(s)
	if err != nil {
		return 0, err
	}
	match := pattern.FindStringSubmatch(s)
	if match == nil || number(match[1]) > most {
		return 0, fmt.Errorf("%s is not %s from 0 to %g: write it like %s", quote(s), kind, most, example)
	}
	return number(match[1]), nil
}

// SizeMiB reads a size such as "512MB" or "16 GiB"; a bare number is in GiB.
func SizeMiB(s string) (int, error) {
	mib, plus, err := size(s, "16GB or 512MB")
	if err != nil {
		return 0, err
	}
	if plus {
		return 0, fmt.Errorf("%s has nothing to be added to: leave out the +", quote(trim(s)))
	}
	return mib, nil
}

// DiskSize is the size of a root volume.
type DiskSize struct {
	GiB int
	// Relative means that GiB is added to the image's own size.
	Relative bool
}

// Disk reads "92", "100GB" or "100 GiB", or "+10" for the image's size plus
// 10 GiB. "0" is the image's size, as "+0" is.
func Disk(s string) (DiskSize, error) {
	mib, plus, err := size(s, "100GB, or +10 for that much more than the image")
	if err != nil {
		return DiskSize{}, err
	}
	return DiskSize{GiB: (mib + 1023) / 1024, Relative: plus || mib == 0}, nil
}

// size reads GB as GiB, as EC2's console and its users do, and rounds up.
func size(s, example string) (mib int, plus bool, err error) {
	if s, err = lower(s); err != nil {
		return 0, false, err
	}
	match := sizePattern.FindStringSubmatch(s)
	if match == nil {
		return 0, false, fmt.Errorf("%s is not a size: write it like %s", quote(s), example)
	}
	n := number(match[2])
	switch match[3] {
	case "", "g":
		n *= 1 << 10
	case "t":
		n *= 1 << 20
	}
	if n > MaxSizeGiB<<10 {
		return 0, false, fmt.Errorf("%s is too large: the limit is %d GiB, and a number with no unit is in GiB", quote(s), MaxSizeGiB)
	}
	return int(math.Ceil(n)), match[1] != "", nil
}
