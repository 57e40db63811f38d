package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/samber/lo"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/setup"
	"github.com/runnerctl/runnerctl/runner"
)

// accountOptions are what setup and uninstall have in common.
type accountOptions struct {
	consent
	where             target
	bucket, terraform string
}

func (o *accountOptions) scopeFlags(flags *pflag.FlagSet, repoUsage, orgUsage string) {
	flags.SortFlags = false
	listOf("OWNER/NAME", each(input.RepositoryOrAll)).flag(flags, &o.where.repos, "repo", "", repoUsage+", or OWNER/* (default: the git remote)")
	listOf("NAME", each(input.Organization)).flag(flags, &o.where.orgs, "org", "", orgUsage)
}

func (o *accountOptions) flags(flags *pflag.FlagSet) {
	boolean.flag(flags, &o.dryRun, "dry-run", "", "show the plan, and change nothing")
	boolean.flag(flags, &o.yes, "yes", "", "do not ask")
	defer under(flags, "Terraform")()
	text.flag(flags, &o.terraform, "terraform", "", "the Terraform or OpenTofu to use (default: one on PATH, or else a download)")
	text.flag(flags, &o.bucket, "state-bucket", "", "the bucket for the settings and the state (default: runnerctl-setup-ACCOUNT)")
}

// openAccount signs in to GitHub as the person, and reads what the AWS account has.
func (a *app) openAccount(ctx context.Context, o *accountOptions) (c *connection, _ *setup.Account, err error) {
	if err := o.check(); err != nil {
		return nil, nil, err
	}
	if c, err = o.where.locate(ctx); err != nil {
		return nil, nil, err
	}
	if c.github, err = a.githubClient(ctx, target{}, c.server); err != nil {
		return nil, nil, input.Mistakef("you are not signed in to GitHub: run `gh auth login`, or set GH_TOKEN")
	}
	if c.cloud, err = ec2.New(ctx, ec2.Options{CacheDir: cacheDir()}); err != nil {
		return nil, nil, input.Mistake(err)
	}
	if slices.Contains(o.where.regions, ec2.AllRegions) {
		return nil, nil, input.Mistakef(`--region: "all" gives no order to launch in: list the regions, best first`)
	}
	c.regions, _ = c.cloud.Regions(ctx, o.where.regions) // with none, the account's record may have some
	account, err := setup.Open(ctx, setup.Options{
		Server: c.server, GitHub: c.github, Cloud: c.cloud, Region: lo.FirstOrEmpty(c.regions), Bucket: o.bucket, Terraform: o.terraform, Progress: a.say,
	})
	return c, account, err
}

type setupOptions struct {
	accountOptions
	action  string
	serve   *bool
	webhook string
	setup.Request
}

func (a *app) setupCommand() *cobra.Command {
	var o setupOptions
	cmd := &cobra.Command{
		Use:   "setup",
		Short: "Make all that a first GPU job needs, in AWS and on GitHub",
		Long: `Make the roles, the ledger and a GitHub App, store the variables and the secret,
and write the workflows. Run it in a clone, with an AWS administrator's
credentials and gh's login or GH_TOKEN. It shows its plan, and asks once.

Run it again to resume, upgrade, add a repository or replace the credential.
It remembers each scope's --region, --auth and --serve, and the account's
--var-file.`,
		Example: `  runnerctl setup --region us-east-2
  runnerctl setup --serve
  runnerctl setup --org acme --repo 'acme/*' --dry-run`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.setUp(cmd.Context(), &o) },
	}
	flags := cmd.Flags()
	o.scopeFlags(flags, "the repositories to set up", "register the runners with this organization, not with each repository")
	listOf("LIST", input.Regions).flag(flags, &o.where.regions, "region", "", "the regions to launch in, best first (default: the AWS configuration's)")
	optional(boolean).flag(flags, &o.serve, "serve", "", "run serve on Fargate, and give the workflows no role and no secret")
	kind[string]{name: "OWNER/runnerctl@REF", parse: actionRef}.flag(flags, &o.action, "action", "", "where the workflows get the action (default: where the others do, or this release)")
	kind[string]{name: "URL", parse: input.Webhook}.flag(flags, &o.webhook, "notify", "", "a webhook for serve's notices, to be stored as a secret")
	o.flags(flags)
	done := under(flags, "Terraform")
	paths := listOf("PATH", func(s string) ([]string, error) { path, err := input.Text(s); return []string{path}, err })
	paths.flag(flags, &o.VarFiles, "var-file", "", "variables of terraform/setup and terraform/serve")
	kind[string]{name: "PATH", parse: input.Text}.flag(flags, &o.ImportState, "import-state", "", "take over this state of terraform/setup, with the .tfvars beside it")
	done()
	defer under(flags, "The credential to store")()
	choice(setup.AsApp, setup.WithToken).flag(flags, &o.Auth, "auth", "", "whether workflows and serve reach GitHub as an App or with a token (default: app)")
	kind[string]{name: "TOKEN", parse: input.Secret}.flag(flags, &o.where.token, "github-token", "", "with --auth token, the token (default: ask for it)")
	count(1, math.MaxInt32).flag(flags, &o.where.appID, "app-id", "", "use this App, which exists, and make none")
	kind[[]byte]{name: "KEY", parse: input.AppKey}.flag(flags, &o.Secret, "app-private-key", "", "a new key of the App: PEM, base64 or a file's path")
	boolean.flag(flags, &o.NewApp, "new-app", "", "make an App in place of the one that is in use")
	count(1, math.MaxUint16).flag(flags, &o.Port, "port", "", "of the page at 127.0.0.1 that makes the App (default: any)")
	return cmd
}

func (a *app) setUp(ctx context.Context, o *setupOptions) error {
	c, account, err := a.openAccount(ctx, &o.accountOptions)
	if err != nil {
		return err
	}
	if err := o.chooseScopes(ctx, c); err != nil {
		return err
	}
	remembered := account.Remembered(cmp.Or(o.Org, lo.FirstOrEmpty(o.Repos)))
	if len(o.where.regions) == 0 && remembered.Regions != nil {
		c.regions = remembered.Regions
	}
	if o.Regions = c.regions; len(o.Regions) == 0 {
		return input.Mistake(ec2.ErrNoRegion)
	}
	if err := a.chooseCredential(ctx, o, c, remembered.Auth); err != nil {
		return err
	}
	files, err := o.planFiles(ctx, c, remembered)
	if err != nil {
		return input.Mistake(err)
	}
	plan, err := account.Prepare(ctx, o.Request)
	if err != nil {
		return err
	}
	shortfall, err := plan.CheckFirstJob(ctx)
	if err != nil {
		return err
	}

	var proposal page
	proposal.prose(append([]string{"In AWS account " + account.ID() + " and on " + c.server.Host + ", setup will:"}, bullets(append(plan.Summary(), files.summary()...))...)...)
	proposal.prose(plan.Cost())
	proposal.prose(lo.Map(plan.Notes, func(note string, _ int) string { return "Note: " + note })...)
	if err := o.obtain(ctx, a, proposal); err != nil {
		return err
	}
	toDo, err := plan.Apply(ctx)
	if err != nil {
		return err
	}
	if err := writeAll(files.missing, false); err != nil {
		return fmt.Errorf("all is made but the workflows: %s", err.Error())
	}
	a.finish("Set-up is done.", written(files.missing), slices.Concat(toDo, a.offerQuota(ctx, o, c, shortfall), files.toDo(o), o.liveCheck(plan)))
	return nil
}

// liveCheck spells doctor's flags out, since doctor does not read what setup has stored.
func (o *setupOptions) liveCheck(plan *setup.Plan) []string {
	scope := lo.Ternary(o.Org.Owner == "", "--repo "+lo.FirstOrEmpty(o.Repos).Name(), "--org "+o.Org.Owner)
	return []string{fmt.Sprintf("If you like, try one real machine for a few cents: runnerctl doctor --live %s --region %s --scheduler-role %s",
		scope, strings.Join(o.Regions, ","), plan.SchedulerRole())}
}

// finish prints the end of setup or uninstall.
func (a *app) finish(verdict string, facts, toDo []string) {
	var result page
	result.prose(append(facts, verdict)...)
	for i, line := range toDo {
		toDo[i] = fmt.Sprintf("%d. %s", i+1, line)
	}
	if len(toDo) > 0 {
		result.prose(append([]string{"Left for you:"}, toDo...)...)
	}
	fmt.Fprint(a.stdout, result.text(a.screen))
}

func (o *setupOptions) chooseScopes(ctx context.Context, c *connection) error {
	for _, scope := range c.scopes {
		switch {
		case scope.Owner != c.scopes[0].Owner:
			return input.Mistakef("a private App serves only its owner: set up %s and %s in a run each", c.scopes[0].Owner, scope.Owner)
		case scope.IsOrg():
			o.Org = scope
		case scope.Repo == "*":
			all, err := c.github.ActiveRepositories(ctx, scope.Org(), math.MaxInt)
			if err != nil {
				return err
			}
			o.Repos = lo.Union(o.Repos, all)
		default:
			o.Repos = lo.Union(o.Repos, []runner.Scope{scope})
		}
	}
	if len(o.where.repos) == 0 && len(o.Repos) == 0 {
		o.Repos = lo.Compact([]runner.Scope{repositoryIn(ctx, o.Org, c.server)})
	}
	c.scopes = []runner.Scope{cmp.Or(o.Org, lo.FirstOrEmpty(o.Repos))}
	return nil
}

// chooseCredential never stores the person's own login, which can do far more than a workflow needs.
func (a *app) chooseCredential(ctx context.Context, o *setupOptions, c *connection, remembered setup.Auth) error {
	namesApp := o.Secret != nil || o.where.appID != 0 || o.NewApp
	if o.Auth == "" && !namesApp && o.ImportState != "" && len(o.Repos) > 0 {
		hasToken, _ := c.github.HasSecret(ctx, o.Repos[0], variableFor("github-token")) // Prepare reports a failure
		o.Auth = lo.Ternary(hasToken, setup.WithToken, "")
	}
	o.Auth, o.AppID = cmp.Or(o.Auth, lo.Ternary(namesApp, setup.AsApp, remembered), setup.AsApp), int64(o.where.appID)
	switch {
	case o.Auth == setup.WithToken && namesApp:
		return input.Mistakef("--auth token has no use for --app-id, --app-private-key or --new-app: leave one out")
	case o.NewApp && (o.Secret != nil || o.AppID != 0):
		return input.Mistakef("--new-app makes an App, so it has no use for --app-id or --app-private-key: leave one out")
	case o.Auth == setup.WithToken && o.where.token != "":
		o.Secret = []byte(o.where.token)
	}
	o.Browse = a.browse
	o.SignIn = func(appID int64, secret []byte) (*runner.Client, error) {
		if appID == 0 {
			return a.githubClient(ctx, target{token: string(secret)}, c.server)
		}
		return a.githubClient(ctx, target{appID: int(appID), appKey: func() ([]byte, error) { return secret, nil }}, c.server)
	}
	if hasTerminal() || o.dryRun { // which never gets as far as asking
		o.AskSecret = func(ctx context.Context, prompt string) ([]byte, error) { return a.askCredential(ctx, prompt, o.Auth) }
	}
	return nil
}

func (a *app) askCredential(ctx context.Context, prompt string, auth setup.Auth) ([]byte, error) {
	answer, err := a.ask(ctx, prompt+":", auth == setup.WithToken)
	if err != nil || answer == "" {
		return nil, cmp.Or(err, input.Mistake(errors.New("none was given, so nothing was changed")))
	}
	if auth == setup.AsApp {
		key, err := input.AppKey(answer)
		return key, input.Mistake(err)
	}
	token, err := input.Secret(answer)
	return []byte(token), input.Mistake(err)
}

// offerQuota asks only a person, since the request goes to AWS's support in their name. It returns what is left to do.
func (a *app) offerQuota(ctx context.Context, o *setupOptions, c *connection, s *setup.Shortfall) []string {
	if s == nil {
		return nil
	}
	if !o.yes {
		if agreed, _ := a.agrees(ctx, fmt.Sprintf("\n%s. Ask AWS for %d? That is free.", s, s.Wanted)); agreed {
			err := c.cloud.RequestQuota(ctx, s.Region, s.Quota, s.Wanted)
			if err == nil {
				return []string{"Wait for AWS to raise the GPU quota, which takes minutes to days: " + s.URL(s.Region)}
			}
			a.warn(err.Error())
		}
	}
	return []string{fmt.Sprintf("Ask AWS for %d vCPUs of GPU quota, since %s: %s", s.Wanted, s, s.URL(s.Region))}
}
