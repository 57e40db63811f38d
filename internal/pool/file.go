// Package pool reads the pools file into settings as text, each with its line. What a key
// means is left to the flag of that name, so that the file and the flags cannot disagree.
package pool

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/report"
)

// The limits of a file.
const (
	MaxBytes = 1 << 20
	MaxPools = 100
	// maxMistakes keeps a file that is wrong throughout from filling the screen.
	maxMistakes = 20
)

// Keys are those that a pool may have.
type Keys struct {
	Known []string
	// Refused are flags that a pool cannot have, each with the reason and the fix.
	Refused []RefusedKey
	// Alternatives are two sets of keys that say the same thing. A pool that has one gets none of the other from the defaults.
	Alternatives [2][]string
}

// rivalOf returns the pool's setting, if it has one, from the alternative to the key's set.
func (k Keys) rivalOf(key string, p Pool) (Setting, bool) {
	return lo.Find(p.Settings, func(s Setting) bool {
		one, other := k.Alternatives[0], k.Alternatives[1]
		return strings.TrimSpace(s.Value) != "" &&
			(slices.Contains(one, key) && slices.Contains(other, s.Key) || slices.Contains(other, key) && slices.Contains(one, s.Key))
	})
}

// looksSecret matches the keys under which people would put a credential.
var looksSecret = regexp.MustCompile(`token|secret|password|(private|access)-key|^app-id$|^notify$`)

// refusal returns why the file cannot have a key, or "" if it has no reason ready.
func (k Keys) refusal(key string) string {
	key = plainSpelling(key)
	if i := slices.IndexFunc(k.Refused, func(r RefusedKey) bool { return r.Key == key }); i >= 0 {
		return k.Refused[i].Why
	}
	if looksSecret.MatchString(key) {
		return "a file in the repository is no place for credentials: pass them as flags or variables"
	}
	return ""
}

// RefusedKey is a flag that is no key.
type RefusedKey struct{ Key, Why string }

// A Place is a line of the file.
type Place struct {
	File string
	Line int
}

// Errorf returns an error that begins with the place.
func (p Place) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s:%d: %w", p.File, p.Line, fmt.Errorf(format, args...))
}

// Pool is one pool, with the file's defaults filled in.
type Pool struct {
	Place
	Name     string
	Settings []Setting
	// Warnings are about what is allowed, but probably not meant.
	Warnings []error
}

// Setting is one key.
type Setting struct {
	Place
	Key, Value string
	// IsJSON is set for a list or a map. The flags that take one read it as JSON too.
	IsJSON bool
	isBare bool // it has nothing after its colon, not even ""
}

// Setting returns the pool's setting for a key.
func (p Pool) Setting(key string) (Setting, bool) {
	if i := slices.IndexFunc(p.Settings, func(s Setting) bool { return s.Key == key }); i >= 0 {
		return p.Settings[i], true
	}
	return Setting{}, false
}

// Find returns the pool of that name. Like any label, a name has no letter case.
func Find(pools []Pool, name string) (Pool, error) {
	var names []string
	for _, p := range pools {
		names = append(names, p.Name)
		if strings.EqualFold(p.Name, name) {
			return p, nil
		}
	}
	return Pool{}, fmt.Errorf("%s has no pool %q: %s", pools[0].File, name, suggestion(name, names, "it has "+strings.Join(names, ", ")))
}

// Join lists mistakes, each of them once: one in the defaults is found in every pool.
func Join(mistakes []error) error {
	var distinct []error
	for _, err := range report.Errors(mistakes...) {
		if len(distinct) < maxMistakes && !slices.ContainsFunc(distinct, func(other error) bool { return other.Error() == err.Error() }) {
			distinct = append(distinct, err)
		}
	}
	return errors.Join(distinct...)
}

// Parse reads a file that has at least one pool. The name is for its errors.
func Parse(name string, data []byte, keys Keys) ([]Pool, error) {
	if len(data) > MaxBytes {
		return nil, fmt.Errorf("%s is too large: the limit is %d bytes", name, MaxBytes)
	}
	pools, err := parse(name, data, keys)
	if at := falseSpace.FindIndex(data); at != nil && err != nil {
		line := 1 + bytes.Count(data[:at[1]], []byte("\n"))
		return nil, Place{name, line}.Errorf("this line has a no-break space, or the like, which YAML takes for a letter: " +
			"they come with text that is pasted from a web page or a chat, so type its spaces again")
	}
	return pools, err
}

// falseSpace matches what looks like a space in a line's indentation, or after its key or dash.
var falseSpace = regexp.MustCompile(`(?m)^[ \t]*(?:-|[\w./-]+:?)?[\x{a0}\x{2000}-\x{200b}\x{202f}\x{3000}]`)

func parse(name string, data []byte, keys Keys) ([]Pool, error) {
	root, err := decode(name, data)
	if err != nil {
		return nil, err
	}
	if root != nil {
		if line := findOverflow(root, 0, new(maxExpandedBytes)); line > 0 {
			return nil, Place{name, line}.Errorf("with its aliases written out, the file has over %d bytes or %d levels: use fewer anchors", maxExpandedBytes, maxDepth)
		}
	}
	r := reader{file: name, keys: keys}
	var defaults, pools *yaml.Node
	for _, e := range r.entries(root, "the file") {
		switch {
		case len(r.mistakes) >= maxMistakes:
		case e.key == "defaults":
			defaults = e.value
		case e.key == "pools":
			pools = e.value
		case slices.Contains(keys.Known, e.key):
			r.mistake(e.line, "%s belongs under defaults, or under a pool's name in pools", e.key)
		case keys.refusal(e.key) != "":
			r.mistake(e.line, "%.60s: %s", e.key, keys.refusal(e.key))
		default:
			r.mistake(e.line, "%.60q is not a key of the file, which has defaults and pools: %s", e.key, suggestion(e.key, []string{"pools", "defaults"}, "put it under one of those"))
		}
	}
	found := r.pools(pools, r.settings(defaults, "defaults"))
	if len(found) == 0 && len(r.mistakes) == 0 {
		r.mistake(1, "there is no pool: `runnerctl init --serve` writes a first one")
	}
	return found, Join(r.mistakes)
}

var yamlError = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

// decode returns nil for a file with no content.
func decode(name string, data []byte) (root *yaml.Node, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			if where := yamlError.FindStringSubmatch(err.Error()); where != nil && where[1] != "" {
				name += ":" + where[1]
			}
			return nil, fmt.Errorf("%s: this is not YAML (%.200s): indent with spaces, quote a value that has a colon, and save it as UTF-8",
				name, yamlError.ReplaceAllString(err.Error(), ""))
		case isEmpty(document.Content[0]):
		case root != nil:
			return nil, Place{name, document.Line}.Errorf("a second document begins here: put all pools under one pools key")
		default:
			root = document.Content[0]
		}
	}
}

type reader struct {
	file     string
	keys     Keys
	mistakes []error
}

func (r *reader) mistake(line int, format string, args ...any) {
	if len(r.mistakes) < maxMistakes {
		r.mistakes = append(r.mistakes, Place{r.file, line}.Errorf(format, args...))
	}
}

func (r *reader) pools(node *yaml.Node, defaults []Setting) (pools []Pool) {
	entries := r.entries(node, "pools")
	if len(entries) > MaxPools {
		r.mistake(entries[MaxPools].line, "there are %d pools: the limit is %d", len(entries), MaxPools)
		return nil
	}
	for _, e := range entries {
		name, err := input.Label(e.key)
		switch twin := slices.IndexFunc(pools, func(p Pool) bool { return strings.EqualFold(p.Name, name) }); {
		case err != nil:
			r.mistake(e.line, "a pool's name is its label, and %v", err)
		case twin >= 0:
			r.mistake(e.line, "pool %s is on line %d too: labels have no letter case, so rename one", name, pools[twin].Line)
		case name == "defaults":
			r.mistake(e.line, "defaults belongs beside pools, not under it: take its indentation away")
		case slices.Contains(r.keys.Known, name) && e.value.Kind != yaml.MappingNode && !isEmpty(e.value) && e.value.Line == e.line: // gpu is a key, and also the commonest name for a pool
			r.mistake(e.line, "%s is a setting, where a pool's name should be: indent it under one", name)
		default:
			pools = append(pools, r.withDefaults(Pool{Place: Place{r.file, e.line}, Name: name, Settings: r.settings(e.value, "pool "+name)}, defaults))
		}
	}
	return pools
}

func (r *reader) withDefaults(written Pool, defaults []Setting) Pool {
	p := written
	for _, s := range defaults {
		_, isReplaced := r.keys.rivalOf(s.Key, written)
		switch own, has := written.Setting(s.Key); {
		case isReplaced:
		case !has:
			p.Settings = append(p.Settings, s)
		case own.isBare && s.Value != "":
			p.Warnings = append(p.Warnings, own.Errorf(`%s has no value, so pool %s does not get the one on line %d: give it one, delete it, or write "" if you mean that`, s.Key, p.Name, s.Line))
		}
	}
	for _, s := range p.Settings {
		if rival, has := r.keys.rivalOf(s.Key, p); has && strings.TrimSpace(s.Value) != "" && slices.Contains(r.keys.Alternatives[0], s.Key) {
			r.mistake(s.Line, "%s cannot go with %s, on line %d, since each says which machine to get: keep one", s.Key, rival.Key, rival.Line)
		}
	}
	return p
}

func (r *reader) settings(node *yaml.Node, owner string) (settings []Setting) {
	for _, e := range r.entries(node, owner) {
		switch value := r.text(e.value, e.key); {
		case len(r.mistakes) >= maxMistakes:
			return settings
		case r.keys.refusal(e.key) != "":
			r.mistake(e.line, "%.60s: %s", e.key, r.keys.refusal(e.key))
		case !slices.Contains(r.keys.Known, e.key):
			r.mistake(e.line, "%.60q is not a key of %s: %s", e.key, owner, suggestion(e.key, r.keys.Known, "`runnerctl start --help` lists the keys, as flags"))
		case strings.Contains(value, "${{"):
			r.mistake(e.line, "%s: only a workflow fills in ${{ }}: write the value itself", e.key)
		default:
			settings = append(settings, Setting{Place{r.file, e.line}, e.key, value, e.value.Kind != yaml.ScalarNode, isEmpty(e.value)})
		}
	}
	return settings
}

func plainSpelling(key string) string {
	const longestCompared = 64
	return strings.ReplaceAll(strings.ToLower(key[:min(len(key), longestCompared)]), "_", "-")
}

// suggestion offers a near miss, or a name that is most of the word, as instance-type is of ec2-instance-type. Otherwise it gives the fix.
func suggestion(word string, names []string, fix string) string {
	name, word := input.NearMiss(word, names), plainSpelling(word)
	if name == "" {
		parts := lo.Filter(names, func(name string, _ int) bool {
			return strings.HasSuffix(word, "-"+name) || strings.HasSuffix(name, "-"+word) || strings.HasPrefix(name, word+"-")
		})
		name = lo.MaxBy(parts, func(a, b string) bool { return len(a) > len(b) })
	}
	if name == "" {
		return fix
	}
	return "did you mean " + name + "?"
}
