package cloud

import (
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/runner"
)

// A Query says which machines are meant. A machine must match every field that is set.
// The zero Query means all that any version of runnerctl has launched.
type Query struct {
	// IDs reach any instance, since one that has ended may have lost its tags.
	IDs []string
	// Name is what a person calls a machine: its runner's name or its label, in any letter case. With OrID it may be its id too.
	Name string
	OrID bool
	// Run launched the machine or has claimed it, in any attempt. Only its id counts, which outlasts a rename.
	Run runner.RunRef
	// These are the record's, exactly.
	Scope, Runner, Label, Shape, FromPool string
	// Adopt reaches other tools' machines, by their tags.
	Adopt []TagPattern
}

// A TagPattern matches a tag with this value or, with Prefix, any value that begins so.
type TagPattern struct {
	Key, Value string
	Prefix     bool
}

// ParseQuery reads a run's URL, or else a Name.
func ParseQuery(text string) Query {
	if run := runner.ParseRunURL(text); run.ID != 0 {
		return Query{Run: run.RunRef}
	}
	return Query{Name: text, OrID: true}
}

// TagPatterns returns the part of the query that a list of instances can be filtered by.
func (q Query) TagPatterns() []TagPattern {
	patterns := slices.Clone(q.Adopt)
	for _, tag := range []Tag{{TagScope, q.Scope}, {TagRunner, q.Runner}, {TagLabel, q.Label}, {TagShape, q.Shape}, {TagFromPool, q.FromPool}} {
		if tag.Value != "" {
			patterns = append(patterns, TagPattern{Key: tag.Key, Value: tag.Value})
		}
	}
	return patterns
}

// Matches applies the Name and the Run, which no filter of EC2's can.
func (q Query) Matches(m *Machine) bool {
	isName := func(name string) bool { return strings.EqualFold(name, q.Name) }
	isRun := func(run runner.RunAttempt) bool { return run.ID == q.Run.ID && run.Repo.Host == q.Run.Repo.Host }
	return (q.Name == "" || q.OrID && isName(m.ID) || isName(m.Runner) || isName(m.Label)) && (q.Run.ID == 0 || isRun(m.Run) || isRun(m.Claim.Run))
}

// A Listing is the answer to a Query, from several regions.
type Listing struct {
	Machines []Machine
	// Unread has the error of each region that could not be read in full. Such a region adds no machine.
	Unread map[string]error
}

// ByID returns the machine with that id.
func (l Listing) ByID(id string) (Machine, bool) {
	return lo.Find(l.Machines, func(m Machine) bool { return m.ID == id })
}

// Live returns the machines that are not Gone.
func (l Listing) Live() []Machine {
	return slices.DeleteFunc(slices.Clone(l.Machines), func(m Machine) bool { return m.Gone() })
}
