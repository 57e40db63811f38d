package input

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestContainerImagesAreReadAsPeopleWriteThem(t *testing.T) {
	pinned := "localhost:5000/ml/train@sha256:" + strings.Repeat("ab", 32)
	for given, want := range map[string][]string{
		"":                                     nil,
		"redis":                                {"redis"},
		"\ufeffredis:7\r\nghcr.io/a/b:RC1\r\n": {"redis:7", "ghcr.io/a/b:RC1"},
		"redis, postgres:16 redis,":            {"redis", "postgres:16"},
		`["redis", "docker://alpine:3"]`:       {"redis", "alpine:3"},
		`"redis", 'alpine'`:                    {"redis", "alpine"},
		"docker pull redis:7":                  {"redis:7"},
		pinned:                                 {pinned},
	} {
		if got, err := ContainerImages(given); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %q and %v, want %q", given, got, err, want)
		}
	}
}

func TestWhatDockerWouldNotPullIsRefusedWithTheCause(t *testing.T) {
	var many string
	for n := range MaxContainerImages + 1 {
		many += fmt.Sprint("image", n, ",")
	}
	for given, want := range map[string]string{
		"ghcr.io/Acme/ml":          "lower case",
		"https://ghcr.io/acme/ml":  "no https://",
		"ghcr.io/acme/ml:":         "not a container image",
		"--all-tags":               "not a container image",
		"redis;reboot":             "not a container image",
		"me:hunter2@ghcr.io/a/b:1": "not shown",
		many:                       "the limit is 20",
	} {
		if _, err := ContainerImages(given); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q in it", given, err, want)
		}
	}
}
