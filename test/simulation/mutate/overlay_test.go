package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAnEditThatDoesNotFitIsRefused(t *testing.T) {
	const file = "code.go"
	root := t.TempDir()
	if err := os.WriteFile(filepath.Join(root, file), []byte("package reconcile\nreturn\nreturn\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for want, edits := range map[string][]edit{
		"has 0 matches": {never(file, "«no such code»")},
		"not one":       {never(file, "«return»")},
		"marks nothing": {never(file, "package reconcile")},
		"overlap":       {never(file, "«package reconcile»"), never(file, "package «reconcile»")},
	} {
		if _, err := mutate(root, []safeguard{guard("stale", edits...)}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want an error that says %q", edits, err, want)
		}
	}
}
