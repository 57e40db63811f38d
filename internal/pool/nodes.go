package pool

import (
	"encoding/json"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Aliases may refer to each other, and to themselves, so a small file can stand for an endless one.
const maxExpandedBytes, maxDepth = 4 * MaxBytes, 32

// findOverflow follows every alias, and returns the line at which the file passes these limits, or 0.
func findOverflow(node *yaml.Node, depth int, bytesLeft *int) (line int) {
	target := resolved(node)
	*bytesLeft -= 1 + len(target.Value)
	if *bytesLeft < 0 || depth > maxDepth {
		return node.Line
	}
	for _, child := range target.Content {
		line = findOverflow(child, depth+1, bytesLeft)
		if line == 0 {
			continue
		}
		if node.Kind == yaml.AliasNode {
			return node.Line
		}
		return line
	}
	return 0
}

func resolved(node *yaml.Node) *yaml.Node {
	if node != nil && node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isEmpty(node *yaml.Node) bool { return node == nil || node.Tag == "!!null" }

type entry struct {
	key   string
	line  int
	value *yaml.Node
}

// entries returns a map's keys, followed by those that it merges in with <<.
func (r *reader) entries(node *yaml.Node, owner string) (all []entry) {
	node = resolved(node)
	if isEmpty(node) {
		return nil
	}
	if node.Kind != yaml.MappingNode {
		r.mistake(node.Line, "%s must hold lines such as name: value, each with a space after its colon and no dash", owner)
		return nil
	}
	var merged []*yaml.Node
	lines := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := resolved(pair[0]), resolved(pair[1])
		switch first, twice := lines[key.Value]; {
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.Tag == "!!merge":
			merged = append(merged, value)
		case twice:
			r.mistake(key.Line, "%.60q is on line %d too: keep one", key.Value, first)
		default:
			lines[key.Value], all = key.Line, append(all, entry{key.Value, key.Line, value})
		}
	}
	for _, other := range merged {
		for _, e := range r.entries(other, owner) {
			if _, overridden := lines[e.key]; !overridden {
				lines[e.key], all = e.line, append(all, e)
			}
		}
	}
	return all
}

// text gives a scalar as it was typed, so that 012345678901 and 1.10 keep their digits, and a list or map as JSON.
func (r *reader) text(node *yaml.Node, owner string) string {
	var items []string
	switch node = resolved(node); {
	case isEmpty(node):
		return ""
	case node.Kind == yaml.SequenceNode:
		for _, item := range node.Content {
			items = append(items, r.json(item, owner))
		}
		return "[" + strings.Join(items, ",") + "]"
	case node.Kind == yaml.MappingNode:
		for _, e := range r.entries(node, owner) {
			items = append(items, jsonString(e.key)+":"+r.json(e.value, owner))
		}
		return "{" + strings.Join(items, ",") + "}"
	}
	return node.Value
}

func (r *reader) json(node *yaml.Node, owner string) string {
	if resolved(node).Kind == yaml.ScalarNode {
		return jsonString(r.text(node, owner))
	}
	return r.text(node, owner)
}

func jsonString(s string) string {
	quoted, _ := json.Marshal(s) // a string always encodes
	return string(quoted)
}
