package runner

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/bradleyfalzon/ghinstallation/v2"
	"github.com/google/go-github/v57/github"
)

var (
	// ErrNotFound is a 404. Missing access gives one too, so it means "gone"
	// only if a list of the same kind has just succeeded.
	ErrNotFound = errors.New("not found")
	// ErrBusy is GitHub's refusal to remove a runner that it believes has a job.
	ErrBusy = errors.New("GitHub says that the runner is running a job")
	// ErrRunState is GitHub's refusal to re-run an unfinished run or to cancel a finished one.
	ErrRunState = errors.New("the run's state has changed")
)

// RateLimitError is a rate limit that lasts too long to wait for.
type RateLimitError struct{ Reset time.Time }

func (e *RateLimitError) Error() string {
	return fmt.Sprintf("GitHub's rate limit is spent until %s (in %s)",
		e.Reset.UTC().Format("15:04 MST"), time.Until(e.Reset).Round(time.Second))
}

// permission is what a call needs, in the words of GitHub's settings pages.
type permission int

const (
	public permission = iota
	installed
	manageRunners
	registerRunners // the same permission, which a policy can override
	readActions
	writeActions
	readChecks
	writeChecks
	readContents
	administer
)

func (p permission) advice(scope Scope) string {
	switch {
	case p == installed:
		return "Install the App there, and check --app-id."
	case (p == manageRunners || p == registerRunners) && scope.IsOrg():
		return `The token needs "Self-hosted runners: write" on the organization (classic: admin:org); a workflow's GITHUB_TOKEN never has it.`
	case p == manageRunners, p == registerRunners:
		return `The token needs "Administration: write" on the repository (classic: repo); a workflow's GITHUB_TOKEN never has it.`
	case p == administer && scope.IsOrg():
		return "This takes an owner of the organization, whose login has the scope admin:org: run `gh auth refresh --scopes admin:org`."
	case p == administer:
		return "This takes an administrator of the repository, whose login has the scope repo. Check the name too."
	case p == readActions:
		return `The token needs "Actions: read" on the repository.`
	case p == writeActions:
		return `The token needs "Actions: write" on the repository.`
	case p == readChecks:
		return `The token needs "Checks: read" on the repository, which an App or a classic token can have, and a fine-grained token cannot.`
	case p == writeChecks:
		return `Only an App can, with "Checks: write" on the repository.`
	case p == readContents:
		return `The token needs "Contents: read" on the repository.`
	}
	return ""
}

// refusal is an error status from GitHub.
type refusal struct {
	status    int
	message   string
	requestID string
	advice    string
	// forbidden is set where GitHub says that it is the token that lacks something.
	forbidden bool
}

func (e *refusal) Is(target error) bool {
	return target == ErrNotFound && e.status == http.StatusNotFound
}

// HTTPStatusCode lets a launch tell an outage from a refusal.
func (e *refusal) HTTPStatusCode() int { return e.status }

func (e *refusal) Error() string {
	text := fmt.Sprintf("GitHub answered %d", e.status)
	if e.message != "" && e.message != http.StatusText(e.status) {
		text += " (" + strings.TrimSuffix(e.message, ".") + ")"
	}
	switch {
	case e.advice != "":
		return text + ". " + e.advice + " See docs/setup.md."
	case e.requestID != "":
		return text + "; request " + e.requestID
	}
	return text
}

// appError is a failure on the way to an App's token. It never wraps GitHub's
// answer, so that its 404 cannot pass for that of the runner or run that was asked for.
type appError struct {
	text    string
	status  int
	network error // where GitHub gave no answer
}

func newAppError(text string, status int, cause error) *appError {
	e := &appError{text: text, status: status}
	if status == 0 {
		e.network = cause
	}
	return e
}

func (e *appError) Error() string       { return e.text }
func (e *appError) Unwrap() error       { return e.network }
func (e *appError) HTTPStatusCode() int { return e.status }

func status(err error) int {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.status
	}
	return 0
}

func (c call) failed(err error) error {
	if token, ok := errors.AsType[*ghinstallation.HTTPError](err); ok {
		err = tokenFailure(token)
	} else if reply, ok := errors.AsType[*github.ErrorResponse](err); ok {
		err = c.refused(reply)
	}
	return fmt.Errorf("cannot %s %s: %w", c.doing, c.scope.Name(), err)
}

func tokenFailure(token *ghinstallation.HTTPError) *appError {
	text, status := "the GitHub App got no token ("+token.Message+")", 0
	if token.Response != nil {
		status = token.Response.StatusCode
	}
	if status != 0 && status < http.StatusInternalServerError {
		text += ". Check --app-id, the key and this machine's clock"
	}
	return newAppError(text, status, token.RootCause)
}

const repositoryRunnersOff = "The organization's or enterprise's policy has disabled self-hosted runners on repositories. " +
	"Have an owner allow them, under Settings > Actions > General > Runners, or register with --org."

// otherCauses are the refusals that no permission on the token would mend, by words in GitHub's message.
var otherCauses = []struct{ words, advice string }{
	{"saml enforcement", "Authorize the token for the organization's single sign-on, in the token's settings."},
	{"ip allow list", "Run this from an address on the organization's IP allow list, which GitHub's hosted runners usually are not."},
	{"forbids access via", "Use a kind of token that the organization accepts, or a GitHub App."},
	{"runners are disabled", repositoryRunnersOff},
	{"archived", "Unarchive the repository."},
	{"suspended", "Have the suspension lifted, or use other credentials."},
}

func (c call) refused(reply *github.ErrorResponse) *refusal {
	r := &refusal{
		status:    reply.Response.StatusCode,
		message:   reply.Message,
		requestID: reply.Response.Header.Get("X-GitHub-Request-Id"),
		forbidden: strings.HasPrefix(reply.Message, "Resource not accessible") || strings.HasPrefix(reply.Message, "Must have"),
	}
	switch r.status {
	case http.StatusUnauthorized:
		r.advice = "The token or the App's key is wrong, expired or revoked; replace it."
	case http.StatusForbidden, http.StatusNotFound:
		r.advice = c.needs.advice(c.scope)
		// GitHub says what a token lacks, and says nothing when it refuses for this policy.
		if r.status == http.StatusForbidden && (reply.Message == "" || reply.Message == http.StatusText(r.status)) && c.needs == registerRunners && !c.scope.IsOrg() {
			r.advice = repositoryRunnersOff
		}
		for _, cause := range otherCauses {
			if strings.Contains(strings.ToLower(reply.Message), cause.words) {
				r.advice = cause.advice
				break
			}
		}
	}
	// "Validation Failed" has its reasons in a list.
	for _, detail := range reply.Errors {
		if reason := cmp.Or(detail.Message, strings.TrimSpace(detail.Field+" "+detail.Code)); reason != "" {
			r.message += ": " + reason
		}
	}
	return r
}
