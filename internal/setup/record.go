package setup

import (
	"regexp"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/runner"
)

// The keys in the bucket, beside a state for each serve.
const (
	recordKey     = "settings.json"
	setupStateKey = "setup.tfstate"
)

const recordFormat = 1

// Auth is how workflows and serve reach GitHub.
type Auth string

// The kinds of credential.
const (
	AsApp     Auth = "app"
	WithToken Auth = "token"
)

// record is all that a later run needs to know. It is a stored format.
type record struct {
	Format int `json:"format"`

	// These become terraform/setup's variables. A repository never leaves its place in the list, which decides its role.
	Regions      []string       `json:"regions"`
	Repositories []string       `json:"repositories"`
	Removed      []string       `json:"removed_repositories"`
	OwnsProvider bool           `json:"owns_oidc_provider"`
	Variables    map[string]any `json:"variables"`

	// Unfinished has the keys of the states that may lack what a killed Terraform made.
	Unfinished []string                `json:"unfinished"`
	Apps       map[string]*appRecord   `json:"apps"` // by appKey
	Scopes     map[string]*scopeRecord `json:"scopes"`
}

func newRecord() record {
	return record{Format: recordFormat, Variables: map[string]any{}, Apps: map[string]*appRecord{}, Scopes: map[string]*scopeRecord{}}
}

type appRecord struct {
	runner.App
	// Proposed is the name that a browser was sent off with. While ID is 0, that App may or may not exist.
	Proposed  string   `json:"proposed,omitempty"`
	Settings  string   `json:"settings_url,omitempty"`
	Installed []string `json:"installed,omitempty"` // the scopes on which it has been seen
}

// appKey says which scopes share an App: all of an owner's repositories. An organization's needs other permissions.
func appKey(scope runner.Scope) string {
	if !scope.IsOrg() {
		scope.Repo = "*"
	}
	return scope.String()
}

type scopeRecord struct {
	Regions []string `json:"regions"`
	Auth    Auth     `json:"auth"`
	// Workflows has the ids of the repositories that use the action, by their names in lower case.
	Workflows map[string]int64 `json:"workflows,omitempty"`
	// OrgSecret is set where the organization holds the credential for those.
	OrgSecret *storedCredential `json:"org_secret,omitempty"`
	Serve     *serveRecord      `json:"serve,omitempty"`
}

// storedCredential says what was last stored in a place from which nothing can be read back.
type storedCredential struct {
	Stored bool  `json:"stored"`
	AppID  int64 `json:"app_id"` // 0 for a token
}

type serveRecord struct {
	Name       string           `json:"name"`
	Region     string           `json:"region"`
	Given      map[string]any   `json:"given"`     // by --var-file
	Variables  map[string]any   `json:"variables"` // all that terraform/serve last got
	Pools      []string         `json:"pools"`     // all that it has had
	Credential storedCredential `json:"credential"`
	HasWebhook bool             `json:"has_webhook"`
	// SecretVersion is in the task's environment, so that a new credential is a new deployment.
	SecretVersion string `json:"secret_version"`
}

func (s *serveRecord) stateKey() string { return s.Name + ".tfstate" }

var pinnedID = regexp.MustCompile(`@\d+`)

// nameOf returns the repository, or OWNER/*, that an entry of Repositories stands for.
func nameOf(entry string) string { return strings.ToLower(pinnedID.ReplaceAllString(entry, "")) }

func (r *record) trusted() []string { return lo.Without(r.Repositories, r.Removed...) }

// entryFor returns the entry under which a repository is trusted.
func (r *record) entryFor(repo string) (string, bool) {
	owner, _, _ := strings.Cut(nameOf(repo), "/")
	return lo.Find(r.trusted(), func(entry string) bool { return nameOf(entry) == nameOf(repo) || nameOf(entry) == owner+"/*" })
}

func (r *record) trust(entry string) {
	r.Removed = lo.Without(r.Removed, entry)
	if !slices.Contains(r.Repositories, entry) {
		r.Repositories = append(r.Repositories, entry)
	}
}

// scopeOfWorkflows returns the name of the scope whose variables and credential a repository has.
func (r *record) scopeOfWorkflows(repo runner.Scope) (string, bool) {
	return lo.FindKeyBy(r.Scopes, func(_ string, s *scopeRecord) bool { return lo.HasKey(s.Workflows, repo.Name()) })
}

// moduleVariables are those of terraform/setup.
func (r *record) moduleVariables() map[string]any {
	return lo.Assign(map[string]any{"ledger": true}, r.Variables, map[string]any{
		"regions":              r.Regions,
		"repositories":         append([]string{}, r.Repositories...),
		"removed_repositories": append([]string{}, r.Removed...),
		// With nobody to trust the module makes none, and then must not look for one.
		"create_oidc_provider": r.OwnsProvider || len(r.trusted()) == 0,
	})
}

func (r *record) text(variable string) string {
	value, _ := r.Variables[variable].(string)
	return value
}

func (r *record) hasLedger() bool { return r.Variables["ledger"] != false }
