package main

import (
	"github.com/spf13/pflag"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/provision"
)

// selector is the settings that pick machines.
type selector struct {
	ids   []string
	label string
}

func instanceIDs(s string) ([]string, error) { return input.IDs(s, "i") }

func (s *selector) flags(flags *pflag.FlagSet) {
	label.flag(flags, &s.label, "label", "", "the machines that carry this label")
	listOf("LIST", instanceIDs).flag(flags, &s.ids, "instance-id", "", "these machines; the same as giving ids as arguments")
}

// addArguments takes in the instance ids among a command's arguments.
func (s *selector) addArguments(args []string) error {
	for _, arg := range args {
		ids, err := instanceIDs(arg)
		if err != nil {
			return input.Mistakef("%w. For a label, use --label", err)
		}
		s.ids = append(s.ids, ids...)
	}
	return nil
}

func (s *selector) empty() bool { return s.label == "" && len(s.ids) == 0 }

func (s *selector) selection(c *connection) (provision.Selection, error) {
	scope, err := c.scope()
	selection := provision.Selection{Scope: scope, Regions: c.regions, Query: cloud.Query{IDs: s.ids}}
	// Workflows written for other tools pass both, and a chosen label may cover more machines than the ids.
	if len(s.ids) == 0 {
		selection.Query.Name = s.label
	}
	return selection, err
}
