package input

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
)

// MaxBudget bounds a month's budget, in US dollars.
const MaxBudget = 100_000_000

// maxPrefixBytes leaves room, in S3's 1,024 for a key, for the ledger's own names.
const maxPrefixBytes = 900

// LedgerAddress is a prefix in a bucket or, with no Bucket, a folder. The zero address is no ledger.
type LedgerAddress struct{ Bucket, Path string }

func (a LedgerAddress) String() string {
	if a.Bucket == "" {
		return a.Path
	}
	return strings.TrimSuffix("s3://"+a.Bucket+"/"+a.Path, "/")
}

var (
	bucketName  = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$`)
	inS3        = regexp.MustCompile(`(?i)^(?:s3://|arn:[a-z-]+:s3:::)(.*)$`)
	otherScheme = regexp.MustCompile(`(?i)^(?:[a-z][a-z0-9+.-]+://|s3:|s3//|arn:)`)
)

// Ledger reads "s3://BUCKET/PREFIX", a bucket's ARN, or a folder's path.
func Ledger(s string) (LedgerAddress, error) {
	s, err := Text(s)
	if err != nil {
		return LedgerAddress{}, err
	}
	s = unquoted(s) // as `terraform output` prints it
	if m := inS3.FindStringSubmatch(s); m != nil {
		bucket, prefix, _ := strings.Cut(m[1], "/")
		switch {
		case !bucketName.MatchString(bucket):
			return LedgerAddress{}, fmt.Errorf("%s is not a bucket's name, which has 3 to 63 small letters, digits, dots and hyphens: write s3://BUCKET/PREFIX", quote(bucket))
		case len(prefix) > maxPrefixBytes:
			return LedgerAddress{}, fmt.Errorf("the prefix is %d bytes long: the limit is %d", len(prefix), maxPrefixBytes)
		}
		return LedgerAddress{bucket, strings.Trim(path.Clean("/"+prefix), "/")}, nil
	}
	s = strings.TrimPrefix(s, "file://")
	if s == "" || otherScheme.MatchString(s) {
		return LedgerAddress{}, fmt.Errorf("%s is not a ledger's address: write s3://BUCKET/PREFIX, or a folder's path", quote(s))
	}
	if rest, atHome := strings.CutPrefix(s, "~/"); atHome { // no shell expands it in a variable or an input
		home, err := os.UserHomeDir()
		if err != nil {
			return LedgerAddress{}, fmt.Errorf("%w: write the folder's whole path", err)
		}
		s = filepath.Join(home, rest)
	}
	return LedgerAddress{Path: filepath.Clean(s)}, nil
}

func unquoted(s string) string {
	for _, mark := range []string{`"`, `'`} {
		if len(s) > 1 && strings.HasPrefix(s, mark) && strings.HasSuffix(s, mark) {
			return s[1 : len(s)-1]
		}
	}
	return s
}

var (
	budgetPattern = regexp.MustCompile(`^(?:\$|usd|us\$)?\s*([1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?|\d+(?:\.\d*)?|\.\d+)\s*(k)?\s*(?:\$|usd|dollars)?\s*(?:(?:/|per|a)\s*(?:mo|month))?$`)
	dottedGroups  = regexp.MustCompile(`^[1-9]\d{0,2}\.\d{3}$`)
)

// Budget reads US dollars a month, such as "500", "$1,500" or "2.5k".
func Budget(s string) (float64, error) {
	s, err := lower(s)
	if err != nil {
		return 0, err
	}
	m := budgetPattern.FindStringSubmatch(s)
	if m == nil {
		return 0, fmt.Errorf("%s is not an amount of US dollars for a month: write it like 500 or $1,500", quote(s))
	}
	usd := number(strings.ReplaceAll(m[1], ",", ""))
	switch {
	case m[2] != "":
		usd *= 1000
	case dottedGroups.MatchString(m[1]):
		return 0, fmt.Errorf("%s can be read in two ways: write %s, or %.2f", quote(s), strings.ReplaceAll(m[1], ".", ""), usd)
	}
	if usd > MaxBudget {
		return 0, fmt.Errorf("%s is too large: the limit is %d", quote(s), MaxBudget)
	}
	return usd, nil
}

var tagChoice = regexp.MustCompile(`(?i)^tags?\s*(?:[:=\s]\s*(.*))?$`)

// TagChoice returns the key of "tag:KEY", and "" for a value that names no tag.
func TagChoice(s string) (key string, err error) {
	if s, err = Text(s); err != nil {
		return "", err
	}
	m := tagChoice.FindStringSubmatch(s)
	switch {
	case m == nil:
		return "", nil
	case unquoted(m[1]) == "":
		return "", errors.New("the tag has no key: write it like tag:team")
	case strings.Contains(m[1], "="):
		return "", fmt.Errorf("%s has a value: give the key alone, like tag:team, and each value gets a row", quote(s))
	}
	tag, err := checkTag(Tag{Key: unquoted(m[1])})
	return tag.Key, err
}

// Webhook reads a URL that is a secret, so no error repeats it.
func Webhook(s string) (string, error) {
	s, err := Text(s)
	if err != nil {
		return "", err
	}
	s = unquoted(s)
	u, err := url.Parse(s)
	if err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http" || strings.Contains(s, " ") {
		return "", errors.New("the value is not a webhook's URL: give all of it, from https:// on")
	}
	return s, nil
}
