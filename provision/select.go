package provision

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/runner"
)

// Selection names machines of one scope. A Query for a Run never means a pool's machines, which no run owns.
type Selection struct {
	Scope   runner.Scope
	Regions []string
	Query   cloud.Query
}

// isAll reports whether the selection is every machine of the scope.
func (s Selection) isAll() bool {
	return len(s.Query.IDs) == 0 && s.Query.Name == "" && s.Query.Run.ID == 0
}

// selected is what a Selection comes to, terminated machines included.
type selected struct {
	cloud.Listing
	notes []string
	err   error // a region that was asked for could not be read
}

// find looks in the selection's regions and, if that leaves something unfound, in all the others.
// With a client for GitHub, it also finds those that were launched under another name of the scope.
func (s Selection) find(ctx context.Context, aws *ec2.Client, github *runner.Client) (found selected) {
	search := func(regions []string) error {
		listed, err := aws.List(ctx, regions, s.Query)
		if github != nil {
			evidence.FollowRenames(ctx, github, []runner.Scope{s.Scope}, listed.Machines)
		}
		found.add(s, listed.Machines)
		return err
	}
	found.err = search(s.Regions)
	// A terminated machine proves nothing: it may be the refused attempt before a fallback.
	if len(found.missing(s)) > 0 || !s.isAll() && len(s.Query.IDs) == 0 && len(found.Live()) == 0 {
		regions, err := aws.OtherRegions(ctx, s.Regions)
		// Many accounts forbid most regions, so this is no failure.
		err = cmp.Or(err, search(regions))
		if err != nil && found.err == nil {
			found.notes = append(found.notes, "not every other region could be searched: "+report.Errors(err)[0].Error())
		}
	}
	for _, id := range found.missing(s) {
		found.notes = append(found.notes, id+" is not a runnerctl machine of "+s.Scope.Name()+", or has ended and EC2 has dropped its tags")
	}
	return found
}

func (found *selected) add(s Selection, machines []cloud.Machine) {
	for _, m := range machines {
		switch {
		case m.Format == "", s.Query.Run.ID != 0 && m.Pool != "":
		case m.Managed() && m.Scope == s.Scope.String():
			found.Machines = append(found.Machines, m)
		case m.Gone() || s.isAll():
		case m.LaterFormat():
			found.notes = append(found.notes, m.ID+" was left alone: a later runnerctl launched it")
		default:
			found.notes = append(found.notes, fmt.Sprintf("%s was left alone: it belongs to %s, so name that with --repo or --org", m.ID, m.Scope))
		}
	}
}

func (found *selected) missing(s Selection) []string {
	return slices.DeleteFunc(slices.Clone(s.Query.IDs), func(id string) bool {
		_, has := found.ByID(id)
		return has
	})
}
