package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const switchVariable = "MUTATE_WITHOUT"

// switches is added to each package that is edited.
const switches = `package %s

import "os"

var mutateWithout = os.Getenv(%q)

func mutateTo[T any](off bool, mutant, original T) T {
	if off {
		return mutant
	}
	return original
}
`

// A safeguard is taken out by one edit or, where it is applied in several places, by a few.
type safeguard struct {
	name  string
	edits []edit
	theme string // where set, only these histories are played: the others would take long to show it
	serve bool   // it is the simulation of serve that must notice
}

func guard(name string, edits ...edit) safeguard { return safeguard{name: name, edits: edits} }

func (s safeguard) in(theme string) safeguard {
	return safeguard{name: s.name, edits: s.edits, theme: theme}
}

func (s safeguard) ofServe() safeguard { return safeguard{name: s.name, edits: s.edits, serve: true} }

// An edit replaces the part of site between « and ». The rest makes it unique in its file.
type edit struct {
	file, site string
	// In replacement, OFF is whether the safeguard is out, and OLD is the marked part.
	replacement string
}

func never(file, site string) edit  { return edit{file, site, "(!OFF && (OLD))"} }
func always(file, site string) edit { return edit{file, site, "(OFF || (OLD))"} }
func skip(file, site string) edit   { return edit{file, site, "if !OFF { OLD }"} }

func swap(file, site, value string) edit {
	return edit{file, site, "mutateTo(OFF, " + value + ", OLD)"}
}

// A splice is an edit that has been found in its file.
type splice struct {
	from, to int
	text     string
}

func (e edit) locate(source, name string) (splice, error) {
	before, rest, opened := strings.Cut(e.site, "«")
	old, after, closed := strings.Cut(rest, "»")
	if !opened || !closed {
		return splice{}, fmt.Errorf("%q: the site %q marks nothing with « and »", name, e.site)
	}
	if n := strings.Count(source, before+old+after); n != 1 {
		return splice{}, fmt.Errorf("%q: %s has %d matches for %q, not one: update test/simulation/mutate/safeguards.go", name, e.file, n, e.site)
	}
	from := strings.Index(source, before+old+after) + len(before)
	text := strings.NewReplacer("OFF", "(mutateWithout == "+strconv.Quote(name)+")", "OLD", old).Replace(e.replacement)
	return splice{from, from + len(old), text}, nil
}

// mutate returns the files of the overlay, by their paths in the module.
func mutate(root string, list []safeguard) (map[string]string, error) {
	var (
		files   = map[string]string{}
		splices = map[string][]splice{}
		errs    []error
	)
	for _, s := range list {
		for _, e := range s.edits {
			source, readErr := os.ReadFile(filepath.Join(root, e.file))
			files[e.file] = strings.ReplaceAll(string(source), "\r\n", "\n")
			found, err := e.locate(files[e.file], s.name)
			splices[e.file], errs = append(splices[e.file], found), append(errs, cmp.Or(readErr, err))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	for file, list := range splices {
		slices.SortFunc(list, func(a, b splice) int { return b.from - a.from })
		for i, s := range list {
			if i > 0 && s.to > list[i-1].from {
				return nil, fmt.Errorf("two edits of %s overlap: %s and %s", file, s.text, list[i-1].text)
			}
			files[file] = files[file][:s.from] + s.text + files[file][s.to:]
		}
		dir := path.Dir(file)
		files[dir+"/mutate.go"] = fmt.Sprintf(switches, path.Base(dir), switchVariable)
	}
	return files, nil
}

// writeOverlay returns the path to give to go's -overlay.
func writeOverlay(root, dir string) (string, error) {
	files, err := mutate(root, safeguards)
	if err != nil {
		return "", err
	}
	overlay := struct{ Replace map[string]string }{map[string]string{}}
	for i, file := range slices.Sorted(maps.Keys(files)) {
		edited := filepath.Join(dir, strconv.Itoa(i)+".go")
		if err := os.WriteFile(edited, []byte(files[file]), 0o600); err != nil {
			return "", err
		}
		overlay.Replace[filepath.Join(root, file)] = edited
	}
	text, err := json.Marshal(overlay)
	if err != nil {
		return "", err
	}
	name := filepath.Join(dir, "overlay.json")
	return name, os.WriteFile(name, text, 0o600)
}
