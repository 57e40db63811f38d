package input

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// MaxItems bounds every list.
const MaxItems = 1000

// List reads items parted by commas or newlines, or a JSON array. It drops
// repeats, and the empty items that unset variables leave, and keeps the order.
func List(s string) ([]string, error) {
	s, err := clean(s, MaxBytes)
	if err != nil {
		return nil, err
	}
	var items []string
	if !strings.HasPrefix(s, "[") {
		items = strings.FieldsFunc(s, func(r rune) bool { return r == ',' || r == '\n' })
	} else if json.Unmarshal([]byte(s), &items) != nil {
		return nil, fmt.Errorf(`%s is not a JSON list of strings: write ["a", "b"], or just a, b`, quote(s))
	}
	return each(items, Text)
}

// words reads a list whose items never hold a space, so that a space parts
// them too, as it does in YAML's folded text. They reach parse in lower case.
func words(s string, parse func(string) (string, error)) ([]string, error) {
	items, err := List(s)
	if err != nil {
		return nil, err
	}
	return each(strings.Fields(strings.ToLower(strings.Join(items, " "))), parse)
}

// each parses the items that are not empty, and drops repeated results.
func each[T comparable](items []string, parse func(string) (T, error)) ([]T, error) {
	var parsed []T
	for _, item := range items {
		if trim(item) == "" {
			continue
		}
		value, err := parse(item)
		if err != nil {
			return nil, err
		}
		if slices.Contains(parsed, value) {
			continue
		}
		if len(parsed) == MaxItems {
			return nil, fmt.Errorf("the list is too long: the limit is %d items", MaxItems)
		}
		parsed = append(parsed, value)
	}
	return parsed, nil
}

// Commands reads shell commands, one to a line. A final backslash continues a
// line. Repeats are kept, since two workers may well be started alike.
func Commands(s string) ([]string, error) {
	s, err := clean(s, MaxBytes)
	if err != nil {
		return nil, err
	}
	var commands []string
	for line := range strings.Lines(strings.ReplaceAll(s, "\\\n", "")) {
		line = trim(line)
		if line != "" && !strings.HasPrefix(line, "#") {
			commands = append(commands, line)
		}
	}
	if len(commands) > MaxItems {
		return nil, fmt.Errorf("there are %d commands: the limit is %d", len(commands), MaxItems)
	}
	return commands, nil
}
