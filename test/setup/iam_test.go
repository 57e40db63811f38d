//go:build lab

package setup

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A request is one question to IAM. One call to AWS may ask several.
type request struct {
	action, resource string
	context          conditionKeys
}

type conditionKeys map[string][]string

// oneOrMore is a policy's string, or list of strings.
type oneOrMore []string

func (o *oneOrMore) UnmarshalJSON(data []byte) error {
	var one string
	if json.Unmarshal(data, &one) == nil {
		*o = oneOrMore{one}
		return nil
	}
	return json.Unmarshal(data, (*[]string)(o))
}

type statement struct {
	Sid, Effect      string
	Action, Resource oneOrMore
	Principal        struct{ AWS, Federated, Service string }
	Condition        map[string]map[string]oneOrMore // by operator, then key

	policy string
}

// A role is all the statements that apply to an identity.
type role []statement

// denials are the policy of a bucket or a secret, which holds whatever a role allows.
type denials []statement

func parsePolicy(t *testing.T, name, text string) role {
	t.Helper()
	return parseStatements(t, name, text, "Allow")
}

func parseDenials(t *testing.T, name, text string) denials {
	t.Helper()
	return parseStatements(t, name, text, "Deny")
}

// parseStatements fails on whatever part of IAM's language is not evaluated here.
func parseStatements(t *testing.T, name, text, effect string) []statement {
	t.Helper()
	var document struct {
		Version   string
		Statement []statement
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&document); err != nil || strings.ContainsAny(text, "<>") || strings.Contains(text, `\u003c`) {
		t.Fatalf("policy %s is unreadable or has a placeholder left: %v\n%s", name, err, text)
	}
	for i, s := range document.Statement {
		document.Statement[i].policy = name
		if s.Effect != effect {
			t.Fatalf("%s: the effect %q is not evaluated", name, s.Effect)
		}
		for operator := range s.Condition {
			if operators[operator] == nil {
				t.Fatalf("%s: the operator %s is not evaluated", name, operator)
			}
		}
	}
	return document.Statement
}

var operators = map[string]func(wanted, got []string) bool{
	"StringEquals": func(wanted, got []string) bool { return len(got) == 1 && slices.Contains(wanted, got[0]) },
	"StringLike":   func(wanted, got []string) bool { return len(got) == 1 && firstMatch(wanted, got[0]) != "" },
	"Null":         func(wanted, got []string) bool { return wanted[0] == fmt.Sprint(len(got) == 0) },
	// As in IAM, these hold where there are no values at all.
	"StringNotEquals": func(wanted, got []string) bool { return len(got) == 0 || !slices.Contains(wanted, got[0]) },
	"ForAllValues:StringEquals": func(wanted, got []string) bool {
		return !slices.ContainsFunc(got, func(value string) bool { return !slices.Contains(wanted, value) })
	},
}

func firstMatch(patterns []string, text string) string {
	for _, pattern := range patterns {
		if regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$").MatchString(text) {
			return pattern
		}
	}
	return ""
}

func (s statement) conditionHolds(context conditionKeys) bool {
	for operator, keys := range s.Condition {
		for key, wanted := range keys {
			if !operators[operator](wanted, context[key]) {
				return false
			}
		}
	}
	return true
}

func (s statement) allows(r request) bool {
	// An action is compared whole, so that a wildcard shows up as a grant that nothing uses.
	isTrust := s.Resource == nil
	return s.conditionHolds(r.context) && slices.Contains(s.Action, r.action) && (isTrust || firstMatch(s.Resource, r.resource) != "")
}

func (ro role) allows(r request) bool {
	return slices.ContainsFunc(ro, func(s statement) bool { return s.allows(r) })
}

func (d denials) deny(roleARN, action, resource string) bool {
	return slices.ContainsFunc(d, func(s statement) bool {
		return s.Principal.AWS == "*" && s.conditionHolds(conditionKeys{"aws:PrincipalArn": {roleARN}}) &&
			firstMatch(s.Action, action) != "" && firstMatch(s.Resource, resource) != ""
	})
}

// unused lists each action on a resource, and each tag key, that the role is
// granted and no request needs.
func (ro role) unused(requests []request) []string {
	var idle []string
	for _, s := range ro {
		allowed := slices.DeleteFunc(slices.Clone(requests), func(r request) bool { return !s.allows(r) })
		for _, action := range s.Action {
			for _, resource := range s.Resource {
				if !slices.ContainsFunc(allowed, func(r request) bool { return r.action == action && firstMatch(s.Resource, r.resource) == resource }) {
					idle = append(idle, fmt.Sprintf("%s/%s: %s on %s", s.policy, s.Sid, action, resource))
				}
			}
		}
		for _, key := range s.Condition["ForAllValues:StringEquals"]["aws:TagKeys"] {
			if !slices.ContainsFunc(allowed, func(r request) bool { return slices.Contains(r.context["aws:TagKeys"], key) }) {
				idle = append(idle, fmt.Sprintf("%s/%s: the tag %s", s.policy, s.Sid, key))
			}
		}
	}
	return idle
}
