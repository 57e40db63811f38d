package provision

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/runner"
)

// Selection names machines of one scope: those that match any of its fields.
type Selection struct {
	Scope   runner.Scope
	Regions []string

	IDs   []string
	Label string        // a launch's label, or one machine's own
	Run   runner.RunRef // the machines that it launched or claimed, in any attempt; never a pool's
	All   bool
}

func (s Selection) matches(m *cloud.Machine) bool {
	subject := evidence.Ours(m, s.Scope)
	return s.All || slices.Contains(s.IDs, m.ID) || s.Run.ID != 0 && m.Pool == "" && (subject.Run == s.Run || subject.Claimer() == s.Run) ||
		s.Label != "" && (strings.EqualFold(m.Label, s.Label) || strings.EqualFold(m.Runner, s.Label))
}

// selected is what a Selection comes to.
type selected struct {
	github   *runner.Client
	machines []cloud.Machine // terminated ones too
	notes    []string
	err      error // a region that was asked for could not be read
}

// find looks in the selection's regions and, if that leaves something
// unfound, in all the others: a launch may have fallen back to one of them.
// With a client for GitHub, it also finds those that were launched under another name of the scope.
func (s Selection) find(ctx context.Context, aws *cloud.Client, github *runner.Client) selected {
	found := selected{github: github}
	found.err = found.add(ctx, aws, s, s.Regions)
	if !s.All && !found.complete(s) {
		regions, err := aws.Regions(ctx, append([]string{cloud.AllRegions}, s.Regions...))
		if err == nil {
			err = found.add(ctx, aws, s, slices.DeleteFunc(regions, func(r string) bool { return slices.Contains(s.Regions, r) }))
		}
		// Many accounts forbid most regions, so this is no failure.
		if err != nil && found.err == nil {
			first, _, _ := strings.Cut(err.Error(), "\n")
			found.notes = append(found.notes, "not every other region could be searched: "+first)
		}
	}
	for _, id := range s.IDs {
		if !found.has(id) {
			found.notes = append(found.notes, id+" is not a runnerctl machine of "+s.Scope.Name()+", or has ended and EC2 has dropped its tags")
		}
	}
	return found
}

func (found *selected) add(ctx context.Context, aws *cloud.Client, s Selection, regions []string) error {
	machines, err := aws.Inventory(ctx, regions, cloud.HasTag(cloud.TagSchema))
	// A run's id is unique on its host, so this keeps those of the run under any name.
	machines = slices.DeleteFunc(machines, func(m cloud.Machine) bool {
		subject := evidence.Ours(&m, s.Scope)
		return !s.matches(&m) && (s.Run.ID == 0 || subject.Run.ID != s.Run.ID && subject.Claimer().ID != s.Run.ID)
	})
	if found.github != nil {
		evidence.FollowRenames(ctx, found.github, []runner.Scope{s.Scope}, machines)
	}
	for _, m := range machines {
		switch {
		case !s.matches(&m):
		case m.Managed() && m.Scope == s.Scope.String():
			found.machines = append(found.machines, m)
		case m.Gone() || s.All:
		case m.LaterFormat():
			found.notes = append(found.notes, m.ID+" was left alone: a later runnerctl launched it")
		default:
			found.notes = append(found.notes, fmt.Sprintf("%s was left alone: it belongs to %s, so name that with --repo or --org", m.ID, m.Scope))
		}
	}
	return err
}

func (found *selected) complete(s Selection) bool {
	if len(s.IDs) > 0 {
		return !slices.ContainsFunc(s.IDs, func(id string) bool { return !found.has(id) })
	}
	// A terminated one proves nothing: it may be the refused attempt before a fallback.
	return len(found.live()) > 0
}

func (found *selected) has(id string) bool {
	return slices.ContainsFunc(found.machines, func(m cloud.Machine) bool { return m.ID == id })
}

func (found *selected) live() []cloud.Machine {
	return slices.DeleteFunc(slices.Clone(found.machines), func(m cloud.Machine) bool { return m.Gone() })
}
