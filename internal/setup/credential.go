package setup

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/runner"
	"github.com/runnerctl/runnerctl/terraform"
)

// What the workflows read.
const appIDVariable = "RUNNERCTL_APP_ID"

var (
	secretNames   = map[Auth]string{AsApp: "RUNNERCTL_APP_PRIVATE_KEY", WithToken: "RUNNERCTL_GITHUB_TOKEN"}
	variableNames = []string{"RUNNERCTL_ROLE", "RUNNERCTL_CLEANUP_ROLE", "RUNNERCTL_SCHEDULER_ROLE", "RUNNERCTL_LEDGER", appIDVariable}
)

func (p *Plan) makesApp() bool { return p.app != nil && p.app.ID == 0 }

// credential is what the record says of a place once it has this run's credential.
func (p *Plan) credential() storedCredential {
	return storedCredential{Stored: true, AppID: cmp.Or(p.app, new(appRecord)).ID}
}

// chooseCredential settles which App is meant, and where its key or the token goes.
func (p *Plan) chooseCredential(ctx context.Context) error {
	if p.Auth == AsApp {
		p.chooseApp()
		if p.makesApp() && p.Secret != nil {
			return input.Mistakef("--app-private-key needs --app-id, since no App is recorded for %s", p.owner.Login)
		}
	}
	if err := p.chooseOrgSecret(ctx); err != nil {
		return err
	}
	if err := p.noteStrayToken(ctx); err != nil {
		return err
	}
	if p.Secret != nil {
		return p.checkSecret(ctx)
	}
	if p.lacksSecret() && !p.makesApp() && p.AskSecret == nil {
		return input.Mistakef("%s Then pass it as %s", p.whereToGetSecret(),
			lo.Ternary(p.Auth == AsApp, "--app-private-key FILE. If that App has been deleted, pass --new-app", "RUNNERCTL_GITHUB_TOKEN"))
	}
	return nil
}

func (p *Plan) chooseApp() {
	key := appKey(p.scope())
	p.app = cmp.Or(p.record.Apps[key], new(appRecord))
	byHand, _ := strconv.ParseInt(lo.FirstOrEmpty(p.repos).variables[appIDVariable], 10, 64)
	switch {
	case p.app.ID != 0 && (p.NewApp || p.AppID != 0 && p.AppID != p.app.ID):
		p.note("another App takes the place of %s. Once nothing uses that one, delete it at %s", p.app.name(), p.app.Settings)
		p.app = &appRecord{App: runner.App{ID: p.AppID}}
	case p.AppID != 0:
		p.app.ID = p.AppID
	case p.app.ID == 0 && p.app.Proposed != "":
		p.note("an earlier run may have made the App %s, and lost its key. If %s shows it, either delete it, "+
			"or generate a key there and run setup with --app-id and --app-private-key", p.app.Proposed, p.appsURL())
	case p.app.ID == 0 && !p.NewApp && p.Serve == nil && p.Org.Owner == "":
		p.app.ID = byHand
	}
	p.app.Settings = cmp.Or(p.app.Settings, p.appsURL())
	p.record.Apps[key] = p.app
}

// chooseOrgSecret leaves alone an organization's secret that setup did not store, which other repositories may be using.
// On GitHub's free plan, one would not reach private repositories.
func (p *Plan) chooseOrgSecret(ctx context.Context) (err error) {
	if p.Org.Owner == "" || p.Serve != nil {
		return nil
	}
	s := p.recorded()
	if p.orgHasSecret, err = p.GitHub.HasSecret(ctx, p.Org, secretNames[p.Auth]); err == nil && s.OrgSecret == nil && !p.orgHasSecret && p.owner.Plan.Name != "free" {
		s.OrgSecret = new(storedCredential)
	}
	return err
}

// noteStrayToken looks for the token that a set-up by hand gave to the workflows of a scope that only uses serve.
func (p *Plan) noteStrayToken(ctx context.Context) error {
	if p.Serve == nil {
		return nil
	}
	if len(p.recorded().Workflows) > 0 {
		p.note("the workflows of %s keep the role and the secret that they were given for the action. To take those away, uninstall first", someOf(lo.Keys(p.recorded().Workflows)))
		return nil
	}
	name := secretNames[WithToken]
	for _, scope := range lo.Union(p.scopes(), p.Repos) {
		if has, err := p.GitHub.HasSecret(ctx, scope, name); err != nil && !runner.IsDenied(err) {
			return err
		} else if has {
			p.note("workflows can read the secret %s of %s, which serve does not need. Unless one of them uses the action: gh secret delete %[1]s --%[3]s %[2]s",
				name, scope.Name(), lo.Ternary(scope.IsOrg(), "org", "repo"))
		}
	}
	return nil
}

// usesOrgSecret is false for a repository that has a secret of the same name, which hides the organization's.
func (p *Plan) usesOrgSecret(r repository) bool { return p.recorded().OrgSecret != nil && !r.hasSecret }

// lacksSecret reports whether some place that needs the credential does not have it.
func (p *Plan) lacksSecret() bool {
	if p.Serve != nil {
		return p.makesApp() || p.recorded().Serve.Credential != p.credential()
	}
	return p.makesApp() || slices.ContainsFunc(p.repos, func(r repository) bool {
		if p.usesOrgSecret(r) {
			return !p.orgHasSecret || *p.recorded().OrgSecret != p.credential()
		}
		// The App's id is stored after its key, and so says whose the key is.
		return !r.hasSecret || p.app != nil && r.variables[appIDVariable] != strconv.FormatInt(p.app.ID, 10)
	})
}

func (p *Plan) whereToGetSecret() string {
	if p.Auth == AsApp {
		return fmt.Sprintf("A stored key cannot be read back, so this needs another key of %s. Generate one at %s and keep the old ones.", p.app.name(), p.app.Settings)
	}
	return fmt.Sprintf("Your own login is never stored. Make a fine-grained token for %s at %s/settings/personal-access-tokens/new with %s.",
		p.owner.Login, p.Server, lo.Ternary(p.Org.Owner == "", `"Administration: write"`, `"Self-hosted runners: write"`)+` and "Actions: read"`)
}

// obtainSecret asks for the credential where one is needed, before anything is made.
func (p *Plan) obtainSecret(ctx context.Context) (err error) {
	if p.Secret != nil || p.makesApp() || !p.lacksSecret() {
		return nil
	}
	p.Progress("%s", p.whereToGetSecret())
	if p.Secret, err = p.AskSecret(ctx, lo.Ternary(p.Auth == AsApp, "The path of the key's file", "The token")); err != nil {
		return err
	}
	return p.checkSecret(ctx)
}

// checkSecret keeps a wrong credential from replacing one that works.
func (p *Plan) checkSecret(ctx context.Context) error {
	client, err := p.SignIn(p.credential().AppID, p.Secret)
	if err != nil {
		return input.Mistake(err)
	}
	if p.app != nil {
		app, err := client.App(ctx, p.scope())
		if err == nil {
			p.knowApp(app)
		}
		return err
	}
	for _, scope := range p.scopes() {
		if _, err := client.RegistrationToken(ctx, scope); err != nil {
			return fmt.Errorf("the token to be stored does not work: %w", err)
		}
	}
	return nil
}

// storeForWorkflows stores every secret before any variable, since the key is lost if the run ends first.
func (p *Plan) storeForWorkflows(ctx context.Context) error {
	if err := p.storeSecrets(ctx); err != nil {
		return err
	}
	byEntry := terraform.Output[map[string]map[string]string](p.shared, "workflow_variables")
	for _, r := range p.repos {
		entry, _ := p.record.entryFor(r.FullName)
		wanted := lo.Assign(byEntry[entry])
		if p.app != nil {
			wanted[appIDVariable] = strconv.FormatInt(p.app.ID, 10)
		}
		for _, name := range variableNames {
			var err error
			switch value := wanted[name]; {
			case value != "" && value != r.variables[name]:
				err = p.GitHub.SetVariable(ctx, r.Scope, name, value)
			case value == "" && strings.HasPrefix(r.variables[name], "s3://"+p.ledgerBucket().name+"/"): // the ledger has been turned off
				err = p.GitHub.DeleteVariable(ctx, r.Scope, name)
			}
			if err != nil {
				return err
			}
		}
		p.Progress("  %s", r.FullName)
	}
	return nil
}

func (p *Plan) storeSecrets(ctx context.Context) error {
	s, name := p.recorded(), secretNames[p.Auth]
	if s.OrgSecret != nil && p.Secret != nil {
		if err := p.GitHub.SetSecret(ctx, p.Org, name, p.Secret, slices.Sorted(maps.Values(s.Workflows))); err != nil {
			return err
		}
		*s.OrgSecret = p.credential()
		if err := p.save(ctx); err != nil {
			return err
		}
	}
	for _, r := range p.repos {
		var err error
		switch shared := p.usesOrgSecret(r); {
		case shared && p.Secret == nil:
			err = p.GitHub.ShareSecret(ctx, p.Org, name, r.ID)
		case !shared && p.Secret != nil:
			err = p.GitHub.SetSecret(ctx, r.Scope, name, p.Secret, nil)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
