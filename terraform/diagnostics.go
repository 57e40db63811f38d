package terraform

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/runnerctl/runnerctl/internal/awserr"
)

// The provider hands errors to Terraform as prose, so this is the one place that
// matches on error text.
var (
	apiErrorText    = regexp.MustCompile(`(?s)api error ([\w.]+): (.*)`)
	stateReasonText = regexp.MustCompile(`(?s)unexpected state .*last error: (?:((?:Server|Client)\.[\w.]+): )?(.*)`)
	operationText   = regexp.MustCompile(`operation error ([\w ]+): (\w+),`)
	statusText      = regexp.MustCompile(`StatusCode: (\d+)`)
	instanceText    = regexp.MustCompile(`^[^:]*EC2 Instance \((i-[0-9a-f]+)\)`)
)

// readBackError is a failure of one of the calls with which the provider follows
// up a launch that EC2 has accepted.
type readBackError struct{ error }

func (e *readBackError) Unwrap() error { return e.error }

// callError is AWS's answer to one of the provider's calls. It has the methods
// of the SDK's own errors, so that both engines' errors are sorted and explained alike.
type callError struct {
	answer             *awserr.APIError
	service, operation string
	status             int
}

func newCallError(answer *awserr.APIError, text string) *callError {
	e := &callError{answer: answer, service: "EC2", operation: "RunInstances"}
	if m := operationText.FindStringSubmatch(text); m != nil {
		e.service, e.operation = m[1], m[2]
	}
	if m := statusText.FindStringSubmatch(text); m != nil {
		e.status, _ = strconv.Atoi(m[1]) // it is all digits
	}
	return e
}

func (e *callError) Error() string       { return e.answer.Error() }
func (e *callError) Unwrap() error       { return e.answer }
func (e *callError) Service() string     { return e.service }
func (e *callError) Operation() string   { return e.operation }
func (e *callError) HTTPStatusCode() int { return e.status }

// report is what a Terraform command said in its JSON log.
type report struct {
	instanceID string
	faults     []tfjson.Diagnostic
	secret     string
}

func readLog(log []byte, secret string) report {
	r := report{secret: secret}
	for line := range bytes.Lines(log) {
		var event struct {
			Diagnostic tfjson.Diagnostic `json:"diagnostic"`
			Hook       struct {
				ID string `json:"id_value"`
			} `json:"hook"`
		}
		if json.Unmarshal(line, &event) != nil {
			continue // Terraform prints complaints about its own configuration as plain text
		}
		if event.Hook.ID != "" {
			r.instanceID = event.Hook.ID
		}
		if event.Diagnostic.Severity == tfjson.DiagnosticSeverityError {
			r.faults = append(r.faults, event.Diagnostic)
		}
	}
	return r
}

// result turns the report, and how the command exited, into a launch's result.
func (r report) result(exit error) (instanceID string, err error) {
	switch {
	case exit == nil && r.instanceID == "":
		return "", errors.New("Terraform succeeded but named no instance") //nolint:staticcheck // a proper noun
	case exit == nil:
		return r.instanceID, nil
	case len(r.faults) == 0:
		return r.instanceID, fmt.Errorf("terraform: %s", hide(strings.TrimSpace(exit.Error()), r.secret))
	}

	var lines []string
	for _, fault := range r.faults {
		lines = append(lines, hide(describe(fault), r.secret))
	}
	text := strings.Join(lines, "\n")

	instanceID = r.instanceID
	if m := instanceText.FindStringSubmatch(text); m != nil {
		instanceID = m[1]
	}
	if m := stateReasonText.FindStringSubmatch(text); m != nil {
		if m[1] == "" {
			return instanceID, fmt.Errorf("terraform: %s", text)
		}
		return instanceID, &awserr.APIError{Code: m[1], Message: m[2]}
	}
	err = fmt.Errorf("terraform: %s", text)
	if m := apiErrorText.FindStringSubmatch(text); m != nil {
		err = newCallError(&awserr.APIError{Code: m[1], Message: m[2]}, text)
	}
	if instanceID != "" {
		err = &readBackError{err}
	}
	return instanceID, err
}

// blamesConfiguration tells a plan that is wrong from one that could not be
// made, for want of credentials say.
func (r report) blamesConfiguration() bool {
	return slices.ContainsFunc(r.faults, func(fault tfjson.Diagnostic) bool {
		aboutProvider := fault.Range != nil && fault.Range.Filename == providerFile
		return !aboutProvider && !apiErrorText.MatchString(fault.Summary+fault.Detail)
	})
}

// describe leaves out a diagnostic's snippet, which quotes values.
func describe(fault tfjson.Diagnostic) string {
	text := fault.Summary
	if fault.Detail != "" {
		text += ": " + fault.Detail
	}
	if fault.Range != nil && strings.HasPrefix(fault.Range.Filename, overrideFile) {
		text = fmt.Sprintf("line %d: %s", fault.Range.Start.Line, text)
	}
	return strings.Join(strings.Fields(text), " ")
}

// hide is needed because the provider quotes a value that it finds invalid,
// sensitive or not.
func hide(text, secret string) string {
	if secret == "" {
		return text
	}
	return strings.ReplaceAll(text, secret, "(user data)")
}
