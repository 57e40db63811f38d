package reconcile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/runner"
)

// Adoption recognises the machines that another tool launched, and their
// runners: by their tags or, failing that for "tag:", by their user data.
type Adoption struct {
	tags []cloud.TagPattern
	owns func(m *cloud.Machine, runnerName string) bool
	// repoTag and runTag name the tags that say whom the machine serves, where there are any.
	repoTag, runTag string
	tag             cloud.Tag // of "tag:KEY=VALUE"
}

// ParseAdoption reads "cml", "ec2-gha" or "tag:KEY=VALUE".
func ParseAdoption(text string) (Adoption, error) {
	tool, tag, _ := strings.Cut(strings.TrimSpace(text), ":")
	key, value, paired := strings.Cut(tag, "=")
	key, value = strings.TrimSpace(key), strings.TrimSpace(value)
	switch tool = strings.ToLower(strings.TrimSpace(tool)); {
	case tool == "cml" && tag == "":
		return Adoption{
			tags: []cloud.TagPattern{{Key: "Id", Value: "cml-", Prefix: true}},
			owns: func(m *cloud.Machine, name string) bool { return name == m.Tag("Id") || name == m.Tag("Name") },
		}, nil
	case tool == "ec2-gha" && tag == "":
		return Adoption{
			tags:    []cloud.TagPattern{{Key: "Repository", Prefix: true}, {Key: "Workflow", Prefix: true}, {Key: "URL", Prefix: true}},
			owns:    func(m *cloud.Machine, name string) bool { return strings.HasPrefix(name, "ec2-"+m.ID+"-") },
			repoTag: "Repository",
			runTag:  "URL",
		}, nil
	case tool == "tag" && paired && key != "":
		return Adoption{
			tags: []cloud.TagPattern{{Key: key, Value: value}},
			tag:  cloud.Tag{Key: key, Value: value},
			owns: func(m *cloud.Machine, name string) bool { return name == m.Tag("Name") || strings.Contains(name, m.ID) },
		}, nil
	}
	return Adoption{}, fmt.Errorf("%.80q is not a kind of machine that can be adopted: give cml, ec2-gha or tag:KEY=VALUE", text)
}

// adopted returns the machines, live or not, that an adoption recognises, given what each one's tags found.
func adopted(all []Adoption, lists [][]cloud.Machine, scopes []runner.Scope, report *Report) []evidence.Subject {
	var found []*cloud.Machine
	adoptions, withName := map[string][]Adoption{}, map[string]int{}
	for n, machines := range lists {
		for i := range machines {
			m := &machines[i]
			if m.Format != "" {
				continue
			}
			if adoptions[m.ID] == nil {
				found = append(found, m)
			}
			adoptions[m.ID] = append(adoptions[m.ID], all[n])
		}
	}
	for _, m := range found {
		if !m.Gone() {
			withName[m.Tag("Name")]++
		}
	}
	var subjects []evidence.Subject
	for _, m := range found {
		if s, ours := adopt(m, adoptions[m.ID], scopes); ours {
			s.HasNamesake = withName[m.Tag("Name")] > 1
			subjects = append(subjects, s)
		} else if !m.Gone() {
			report.OtherScopes++
		}
	}
	return subjects
}

func adopt(m *cloud.Machine, adoptions []Adoption, scopes []runner.Scope) (s evidence.Subject, ours bool) {
	s = evidence.Subject{Machine: m, Scopes: scopes, Owns: func(name string) bool {
		return slices.ContainsFunc(adoptions, func(a Adoption) bool { return a.owns(m, name) })
	}}
	for _, a := range adoptions {
		if a.repoTag == "" {
			continue
		}
		owner, name, _ := strings.Cut(m.Tag(a.repoTag), "/")
		s.Scopes = slices.DeleteFunc(slices.Clone(s.Scopes), func(scope runner.Scope) bool {
			// Some versions write the repository's name without its owner.
			return name != "" && !scope.Contains(runner.NewScope(scope.Host, owner, name))
		})
		run := runner.ParseRunURL(m.Tag(a.runTag)).RunRef
		if slices.ContainsFunc(s.Scopes, func(scope runner.Scope) bool { return scope.Contains(run.Repo) }) {
			s.Run = run
		}
	}
	return s, len(s.Scopes) > 0
}
