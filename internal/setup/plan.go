package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/runner"
	"github.com/runnerctl/runnerctl/terraform"
)

// A Request says what to set up.
type Request struct {
	// Org is where the runners register. Where it is zero, each of Repos is a scope of its own. All have one owner.
	Org     runner.Scope
	Repos   []runner.Scope
	Regions []string
	Auth    Auth
	Serve   *Serve // nil for the action

	VarFiles    []string
	ImportState string // a file's path

	// Secret is the token or the App's key, where the person has given one.
	Secret []byte
	AppID  int64 // of an App that exists
	NewApp bool  // in place of the one in the record
	// AskSecret is nil where there is no terminal.
	AskSecret func(ctx context.Context, prompt string) ([]byte, error)
	// SignIn returns a client that acts as an App or, for id 0, has a token.
	SignIn func(appID int64, secret []byte) (*runner.Client, error)
	// Browse shows the person a page that is served on a port of this machine.
	Browse func(address string, port int)
	Port   int // of that page; 0 for any
}

// A Plan is a Request that nothing is known to stand in the way of.
type Plan struct {
	*Account
	Request
	// Notes are what the person should know beforehand.
	Notes []string

	owner    runner.Owner
	repos    []repository
	app      *appRecord // nil for a token
	shared   terraform.State
	imported []byte // the state to take over, if any
	// orgHasSecret is whether GitHub has the secret that the record says the organization holds.
	orgHasSecret bool
}

type repository struct {
	runner.Scope
	runner.Repository
	variables map[string]string
	hasSecret bool // of its own
}

func (p *Plan) scopes() []runner.Scope {
	if p.Org.Owner != "" {
		return []runner.Scope{p.Org}
	}
	return p.Repos
}

// scope is the only scope, of a request that is for an organization or for serve.
func (p *Plan) scope() runner.Scope { return p.scopes()[0] }

func (p *Plan) recorded() *scopeRecord { return p.record.Scopes[p.scope().String()] }

// Prepare looks for whatever would stop the request halfway. It changes nothing outside the Account.
func (a *Account) Prepare(ctx context.Context, r Request) (*Plan, error) {
	p := &Plan{Account: a, Request: r}
	for _, stage := range []func(context.Context) error{p.readGitHub, p.updateRecord, p.chooseCredential, p.checkAWS} {
		if err := stage(ctx); err != nil {
			return nil, err
		}
	}
	if p.imported != nil {
		return p, p.checkImport(ctx)
	}
	return p, nil
}

func (p *Plan) note(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}

func (p *Plan) readGitHub(ctx context.Context) (err error) {
	p.repos = make([]repository, len(p.Repos))
	errs := make([]error, len(p.Repos))
	pace.Each(len(p.Repos), func(i int) { p.repos[i], errs[i] = p.readRepository(ctx, p.Repos[i]) })
	if err := errors.Join(lo.Take(lo.Compact(errs), 5)...); err != nil {
		return err
	}
	if p.Org.Owner == "" {
		p.owner = p.repos[0].Repository.Owner
		return nil
	}
	if p.owner, err = p.GitHub.Organization(ctx, p.Org); err == nil {
		_, err = p.GitHub.Groups(ctx, p.Org) // which only those can read who may manage its runners
	}
	return err
}

func (p *Plan) readRepository(ctx context.Context, scope runner.Scope) (r repository, err error) {
	r.Scope = scope
	r.Repository, err = p.GitHub.Repository(ctx, scope)
	switch {
	case err != nil:
		return r, err
	case !strings.EqualFold(r.FullName, scope.Name()):
		return r, input.Mistakef("%s is now %s: name that with --repo, or change the git remote", scope.Name(), r.FullName)
	case !r.Permissions.Admin:
		return r, input.Mistakef("you are not an administrator of %s: have one run setup, or sign in as one with `gh auth login`", r.FullName)
	}
	if r.variables, err = p.GitHub.Variables(ctx, scope); err == nil {
		r.hasSecret, err = p.GitHub.HasSecret(ctx, scope, secretNames[p.Auth])
	}
	return r, err
}

// updateRecord makes the record what it will be.
func (p *Plan) updateRecord(ctx context.Context) (err error) {
	if p.shared, err = p.state(ctx, setupStateKey); err != nil {
		return err
	}
	var files []string
	if p.ImportState != "" {
		if files, err = p.readImport(); err != nil {
			return err
		}
	}
	values, err := readVariables(append(files, p.VarFiles...))
	if err != nil {
		return err
	}
	if p.imported != nil && values["regions"] == nil {
		return input.Mistakef("--import-state needs the settings that the state was applied with, and there is no terraform.tfvars beside it: name their file with --var-file")
	}
	for _, scope := range p.scopes() {
		s := cmp.Or(p.record.Scopes[scope.String()], &scopeRecord{})
		s.Regions, s.Auth, p.record.Scopes[scope.String()] = p.Regions, p.Auth, s
	}
	issuer := cmp.Or(p.record.text("oidc_issuer"), publicIssuer)
	if len(p.record.trusted()) == 0 && p.record.Variables["oidc_issuer"] == nil {
		p.record.Variables["oidc_issuer"] = issuerOf(p.Server)
	} else if other, found := lo.FindKeyBy(p.record.Scopes, func(name string, _ *scopeRecord) bool { return !strings.HasPrefix(name, p.scope().Host+"/") }); found && p.Serve == nil {
		return input.Mistakef("the account is set up for %s, and its roles can trust only %s: use another account, or --serve", other, issuer)
	}

	before, removed := maps.Clone(p.record.Variables), slices.Clone(p.record.Removed)
	if p.Serve != nil {
		err = p.recordServe(values)
	} else {
		err = errors.Join(p.record.takeVariables(values, nil), p.recordWorkflows())
	}
	p.record.Regions = lo.Union(p.record.Regions, p.Regions)
	p.noteSharedChanges(before)
	for _, entry := range lo.Without(p.record.Removed, removed...) {
		repo, _ := runner.ParseScope(p.scope().Host + "/" + nameOf(entry))
		if _, hasCredential := p.record.scopeOfWorkflows(repo); hasCredential {
			return input.Mistakef("removed_repositories would leave %s its credential: take it out with `runnerctl uninstall --repo %[1]s`", repo.Name())
		}
	}
	return err
}

// noteSharedChanges says whom else a --var-file reaches.
func (p *Plan) noteSharedChanges(before map[string]any) {
	changed := lo.Filter(lo.Union(lo.Keys(before), lo.Keys(p.record.Variables)), func(name string, _ int) bool {
		return !reflect.DeepEqual(before[name], p.record.Variables[name])
	})
	others := lo.Without(lo.Map(p.record.trusted(), func(entry string, _ int) string { return nameOf(entry) }), namesOf(p.Repos)...)
	if len(changed) > 0 && len(others) > 0 {
		p.note("the account's roles are shared, so the change of %s applies to %s too. Run setup in their clones to update their variables", someOf(changed), someOf(others))
	}
}

func (p *Plan) recordWorkflows() error {
	for _, r := range p.repos {
		own := cmp.Or(p.Org, r.Scope).String()
		if other, has := p.record.scopeOfWorkflows(r.Scope); has && other != own {
			return input.Mistakef("%s is set up for the runners of %s, and its workflows can have only one credential: keep to that scope with %s, or uninstall it first",
				r.FullName, other, lo.Ternary(p.Org.Owner == "", "--org "+r.Scope.Owner, "--repo alone"))
		}
		s := p.record.Scopes[own]
		s.Workflows = lo.Assign(s.Workflows, map[string]int64{r.Name(): r.ID})
		if _, trusted := p.record.entryFor(r.FullName); !trusted {
			p.record.trust(r.FullName)
		}
	}
	return nil
}

// Summary says what Apply will do, a line for each thing.
func (p *Plan) Summary() []string {
	verb := "Make"
	if p.imported != nil {
		verb = "Take over from " + p.ImportState + ", and update,"
	} else if len(p.shared.Resources) > 0 {
		verb = "Update"
	}
	lines := []string{
		fmt.Sprintf("%s the private bucket %s, for the settings and Terraform's state.", lo.Ternary(p.store.exists, "Use", "Make"), p.store.name),
		fmt.Sprintf("%s the role that ends overdue machines, and a closed security group in %s.", verb, strings.Join(p.record.Regions, ", ")),
	}
	if p.record.hasLedger() {
		lines = append(lines, "Keep the ledger of costs in the private bucket "+p.ledgerBucket().name+".")
	}
	repos := someOf(lo.Map(p.repos, func(r repository, _ int) string { return r.FullName }))
	if p.Serve == nil {
		lines = append(lines, fmt.Sprintf("Let the workflows of %s launch and end machines, through roles and %s.",
			repos, lo.Ternary(p.record.OwnsProvider, "an OIDC provider for GitHub", "the OIDC provider that the account has")))
	}
	if p.makesApp() {
		lines = append(lines, fmt.Sprintf("Make a private GitHub App for %s, which you confirm and install in a browser. Its permissions are %s.", p.owner.Login, describePermissions(p.scope())))
	}
	credential := lo.Ternary(p.Auth == AsApp, "the App's key", "the token")
	switch {
	case p.Serve != nil:
		s := p.recorded().Serve
		lines = append(lines, fmt.Sprintf("Run serve for %s on Fargate in %s, from %s, with %s in Secrets Manager. No workflow gets a role or a secret.",
			p.scope().Name(), s.Region, p.serveImage(), credential))
	case p.Secret != nil || p.lacksSecret():
		lines = append(lines, fmt.Sprintf("Store variables in %s, and %s as the secret %s. Their workflows can read it.", repos, credential, secretNames[p.Auth]))
	default:
		lines = append(lines, fmt.Sprintf("Update the variables of %s. The credential stays as it is.", repos))
	}
	return lines
}

// Cost says what the set-up costs while no machine runs.
func (p *Plan) Cost() string {
	if p.Serve != nil {
		return "At the smallest size, serve costs about $13 a month. Machines are paid for while they run."
	}
	return "That costs less than a cent a month. Machines are paid for while they run."
}

func (a *Account) ledgerBucket() *bucket {
	return a.bucket(cmp.Or(a.record.text("ledger_bucket"), "runnerctl-ledger-"+a.caller.AccountID))
}

var moduleRole = regexp.MustCompile(`^runnerctl((-cleanup)?(-\d+)?|-scheduler|-machine)$`)

// checkAWS sees that every name which the modules will take is free, or ours. A later run relies on that when it adopts strays.
func (p *Plan) checkAWS(ctx context.Context) error {
	roles, err := p.roles(ctx)
	if err != nil {
		return err
	}
	if len(p.record.trusted()) > 0 {
		exists, err := p.hasProvider(ctx)
		if err != nil {
			return err
		}
		// One that an earlier run meant to make may since have been made by somebody else.
		p.record.OwnsProvider = !exists || len(p.shared.Managed(providerType)) > 0 || p.record.OwnsProvider && p.sharedStack().isUnfinished()
	}
	if !p.sharedStack().isUnfinished() {
		if err := errors.Join(p.checkNames(ctx, roles), p.checkLedger(ctx)); err != nil {
			return err
		}
	}
	note, err := p.checkPermissions(ctx, roles, p.neededPermissions())
	p.Notes = lo.Compact(append(p.Notes, note))
	return err
}

func (p *Plan) checkNames(ctx context.Context, roles []role) error {
	ours := roleNames(p.shared)
	taken := lo.FilterMap(roles, func(r role, _ int) (string, bool) {
		return "the role " + r.name, moduleRole.MatchString(r.name) && !slices.Contains(ours, r.name)
	})
	covered := lo.Map(p.shared.Managed("aws_security_group"), func(g terraform.Attributes, _ int) string { return g.Text("region") })
	for _, region := range lo.Without(p.record.Regions, covered...) {
		groups, err := p.Cloud.SecurityGroupsNamed(ctx, region, "runnerctl")
		if err != nil {
			return err
		}
		if len(groups) > 0 {
			taken = append(taken, "the security group runnerctl in "+region)
		}
	}
	if len(taken) > 0 {
		return input.Mistakef("the account has %s, of which the bucket %s has no record. If terraform/setup did, take it over with --import-state PATH/terraform.tfstate. If setup did, with a --state-bucket, give that. Otherwise delete or rename them", someOf(taken), p.store.name)
	}
	return nil
}

// checkLedger refuses a bucket that has other uses, since uninstall would delete them with it.
func (p *Plan) checkLedger(ctx context.Context) error {
	b := p.ledgerBucket()
	if b.name == p.store.name {
		return input.Mistakef("workflows can write to the ledger, so it may not share %s with the state: choose another ledger_bucket", b.name)
	}
	if !p.record.hasLedger() || lo.SomeBy(p.shared.Managed(bucketType), func(r terraform.Attributes) bool { return r.Text("bucket") == b.name }) {
		return nil
	}
	if err := b.find(ctx); err != nil {
		return fmt.Errorf("%w. If another account has taken that name, set ledger_bucket in a --var-file", err)
	}
	names, err := b.topLevel(ctx)
	if len(lo.Without(names, "ledger/")) > 0 {
		return input.Mistakef("the bucket %s holds more than a ledger: set ledger_bucket to a new one in a --var-file", b.name)
	}
	return err
}

// neededPermissions has the first call of each kind, by resource.
func (p *Plan) neededPermissions() map[string][]string {
	needed := map[string][]string{
		p.iamARN("role/runnerctl-scheduler"):                  {"iam:CreateRole", "iam:PutRolePolicy"},
		"arn:" + p.caller.Partition + ":s3:::" + p.store.name: {"s3:CreateBucket", "s3:PutBucketVersioning", "s3:PutBucketPublicAccessBlock"},
		"*": {"ec2:CreateSecurityGroup"},
	}
	if p.record.OwnsProvider && len(p.record.trusted()) > 0 {
		needed[p.providerARN()] = []string{"iam:CreateOpenIDConnectProvider"}
	}
	if p.Serve != nil {
		needed[p.iamARN("role/"+p.recorded().Serve.Name)] = []string{"iam:CreateRole", "iam:PassRole"}
		needed["*"] = append(needed["*"], "ecs:CreateCluster", "ecs:CreateService", "ecs:RegisterTaskDefinition",
			"logs:CreateLogGroup", "secretsmanager:CreateSecret", "secretsmanager:PutSecretValue")
	}
	return needed
}
