package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/report"
)

// The kinds of value that several commands take.
var (
	boolean  = kind[bool]{name: "bool", parse: input.Bool}
	text     = kind[string]{name: "TEXT", parse: input.Text}
	label    = kind[string]{name: "LABEL", parse: input.Label}
	duration = kind[time.Duration]{name: "DURATION", parse: input.Duration}
	roleARN  = kind[string]{name: "ARN", parse: input.RoleARN}
)

// listOf is a list that can also be given by repeating its flag.
func listOf[T comparable](name string, parse func(string) ([]T, error)) kind[[]T] {
	return kind[[]T]{name: name, parse: parse, merge: func(list, more []T) ([]T, error) {
		return joined(list, slices.DeleteFunc(more, func(item T) bool { return slices.Contains(list, item) }))
	}}
}

func joined[T any](earlier, later []T) ([]T, error) {
	if len(earlier)+len(later) > input.MaxItems {
		return nil, fmt.Errorf("the list is too long: the limit is %d items", input.MaxItems)
	}
	return append(earlier, later...), nil
}

// each makes a parser of lists from a parser of items.
func each[T any](parse func(string) (T, error)) func(string) ([]T, error) {
	return func(s string) ([]T, error) {
		items, err := input.List(s)
		if err != nil {
			return nil, err
		}
		values := make([]T, len(items))
		for i, item := range items {
			if values[i], err = parse(item); err != nil {
				return nil, err
			}
		}
		return values, nil
	}
}

// optional is nil unless a value is given, for a setting whose zero is a value too.
func optional[T any](k kind[T]) kind[*T] {
	return kind[*T]{name: k.name, parse: func(s string) (*T, error) {
		value, err := k.parse(s)
		return &value, err
	}}
}

func count(least, most int) kind[int] {
	return kind[int]{name: "N", parse: func(s string) (int, error) { return input.Count(s, least, most) }}
}

func choice[T ~string](choices ...T) kind[T] {
	names := make([]string, len(choices))
	for i, c := range choices {
		names[i] = string(c)
	}
	return kind[T]{name: strings.Join(names, "|"), parse: func(s string) (T, error) {
		name, err := input.Choice(s, names...)
		return T(name), err
	}}
}

func durationOfAtLeast(least time.Duration) kind[time.Duration] {
	return kind[time.Duration]{name: duration.name, parse: func(s string) (time.Duration, error) {
		d, err := input.Duration(s)
		if err == nil && d < least {
			err = fmt.Errorf("%s is too short: give %s or more", d, report.Span(least))
		}
		return d, err
	}}
}

func jsonFlag(flags *pflag.FlagSet, target *bool) {
	boolean.flag(flags, target, "json", "", "print the result as JSON")
}
