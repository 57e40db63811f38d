package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/internal/controller"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/internal/status"
	"github.com/runnerctl/runnerctl/provision"
	"github.com/runnerctl/runnerctl/runner"
	"github.com/runnerctl/runnerctl/terraform"
)

// UninstallRequest says what to remove.
type UninstallRequest struct {
	Scopes       []runner.Scope // OWNER/* stands for each of the owner's repositories that is set up
	Force        bool
	DeleteLedger bool
	// Stopped is told of the machines that were ended, for the ledger at that address.
	Stopped func(ctx context.Context, ledger string, result provision.StopResult)
}

// A Removal is an UninstallRequest that nothing is known to stand in the way of.
type Removal struct {
	*Account
	UninstallRequest
	scopes   []runner.Scope
	members  []runner.Scope // repositories that leave an organization whose set-up stays
	entries  []string       // of the record's Repositories
	regions  []string       // every one that is enabled
	ledger   string
	history  *bucket // the ledger's; nil where there is none
	machines int
	// others says what still needs the roles and the security group. With none, they go.
	others []string
}

// ErrNotSetUp means that there is nothing to remove.
var ErrNotSetUp = errors.New("setup has made nothing")

// PrepareRemoval finds what would go. It changes nothing.
func (a *Account) PrepareRemoval(ctx context.Context, request UninstallRequest) (*Removal, error) {
	r := &Removal{Account: a, UninstallRequest: request}
	if !a.store.exists {
		return nil, fmt.Errorf("%w in account %s, which has no bucket %s. If setup was given --state-bucket, give that here too", ErrNotSetUp, a.caller.AccountID, a.store.name)
	}
	r.choose()
	if len(r.scopes)+len(r.entries) == 0 && len(r.others) > 0 {
		return nil, fmt.Errorf("%w for %s. The account has %s", ErrNotSetUp, someOf(namesOf(r.Scopes)), someOf(r.others))
	}
	shared, err := a.state(ctx, setupStateKey)
	if err != nil {
		return nil, err
	}
	r.ledger = terraform.Output[string](shared, "ledger")
	if err := errors.Join(r.checkRights(ctx), r.findLedger(ctx)); err != nil {
		return nil, err
	}
	return r, errors.Join(r.survey(ctx), r.checkServes(ctx))
}

// choose finds the scopes that are meant. An imported state's repositories have an entry, and no record of their own.
func (r *Removal) choose() {
	isMeant := func(scope runner.Scope) bool {
		return slices.ContainsFunc(r.Scopes, func(named runner.Scope) bool {
			return named == scope || named.Repo == "*" && named.String() == appKey(scope)
		})
	}
	for _, name := range slices.Sorted(maps.Keys(r.record.Scopes)) {
		if scope, _ := runner.ParseScope(name); isMeant(scope) {
			r.scopes = append(r.scopes, scope)
		} else {
			r.others = append(r.others, scope.Name())
		}
	}
	for _, entry := range r.record.trusted() {
		repo, _ := runner.ParseScope(r.Scopes[0].Host + "/" + nameOf(entry))
		holder, isHeld := r.record.scopeOfWorkflows(repo)
		scope, _ := runner.ParseScope(cmp.Or(holder, repo.String()))
		switch {
		case isMeant(scope):
			r.entries = append(r.entries, entry)
			if scope.Repo != "*" {
				r.scopes = lo.Union(r.scopes, []runner.Scope{scope})
			}
		case slices.Contains(r.Scopes, repo):
			r.entries, r.members = append(r.entries, entry), append(r.members, repo)
		case !isHeld:
			r.others = lo.Union(r.others, []string{repo.Name()})
		}
	}
}

// recordOf also stands in for a scope that has only an entry.
func (r *Removal) recordOf(scope runner.Scope) *scopeRecord {
	s := *cmp.Or(r.record.Scopes[scope.String()], new(scopeRecord))
	if slices.ContainsFunc(r.entries, func(entry string) bool { return nameOf(entry) == scope.Name() }) {
		s.Workflows = map[string]int64{scope.Name(): 0}
	}
	return &s
}

func (r *Removal) workflowsOf(scope runner.Scope) []runner.Scope {
	return lo.Map(slices.Sorted(maps.Keys(r.recordOf(scope).Workflows)), func(name string, _ int) runner.Scope {
		repo, _ := runner.ParseScope(scope.Host + "/" + name)
		return repo
	})
}

// findLedger also finds one that has been turned off, since its bucket is then kept.
func (r *Removal) findLedger(ctx context.Context) error {
	b := r.ledgerBucket()
	err := b.find(ctx)
	if r.record.hasLedger() {
		r.history = b
		return lo.Ternary(r.DeleteLedger, err, nil)
	}
	if names, err := b.topLevel(ctx); b.exists && err == nil && len(lo.Without(names, "ledger/")) == 0 {
		r.history = b
	}
	return nil
}

// checkRights comes first, since GitHub answers 404 both for a secret that is gone and for one that may not be seen.
func (r *Removal) checkRights(ctx context.Context) error {
	for _, scope := range lo.Union(r.scopes, lo.Map(r.members, func(repo runner.Scope, _ int) runner.Scope { return repo.Org() })) {
		if _, err := r.GitHub.Runners(ctx, scope); err != nil && !r.Force {
			return fmt.Errorf("%w If it has been deleted, pass --force", err)
		}
	}
	return nil
}

// checkServes finds a serve that setup did not start. It would launch again whatever is ended, and needs the scheduler's role.
func (r *Removal) checkServes(ctx context.Context) error {
	for _, scope := range r.scopes {
		if _, listens, _ := status.Published(ctx, r.Cloud, r.regions, scope); listens && r.recordOf(scope).Serve == nil {
			return input.Mistakef("a serve that setup did not start is running for %s: stop it first", scope.Name())
		}
	}
	roles, err := r.roles(ctx)
	for _, role := range roles {
		_, isOurs := lo.FindKeyBy(r.record.Scopes, func(_ string, s *scopeRecord) bool { return s.Serve != nil && s.Serve.Name == role.name })
		if strings.HasSuffix(role.description, "for runnerctl serve") && !isOurs {
			r.others = append(r.others, "the serve with the role "+role.name)
		}
	}
	return err
}

// Summary says what Apply will do, a line for each thing.
func (r *Removal) Summary() (lines []string) {
	workflows := slices.Clone(r.members)
	for _, scope := range r.scopes {
		if r.recordOf(scope).Serve != nil {
			lines = append(lines, fmt.Sprintf("Stop the serve of %s, and delete it with its credential, its log and its scale sets.", scope.Name()))
		}
		workflows = append(workflows, r.workflowsOf(scope)...)
	}
	if r.machines > 0 {
		lines = append(lines, fmt.Sprintf("End %s%s.", report.Count(r.machines, "machine"), lo.Ternary(r.Force, ", working or not", "")))
	}
	if len(workflows) > 0 {
		lines = append(lines, fmt.Sprintf("Delete the variables and the secret of %s, whose workflows lose the roles.", someOf(namesOf(workflows))))
	}
	if len(r.others) > 0 {
		return append(lines, fmt.Sprintf("Keep the roles, the security group and the ledger, for %s.", someOf(r.others)))
	}
	lines = append(lines, fmt.Sprintf("Delete the roles, the security group and the bucket %s.", r.store.name))
	if r.record.OwnsProvider {
		lines = append(lines, "Delete GitHub's OIDC provider, unless another role trusts it.")
	}
	if r.history != nil {
		lines = append(lines, fmt.Sprintf("%s the ledger's bucket %s.", lo.Ternary(r.DeleteLedger, "Delete, with all its history,", "Keep"), r.history.name))
	}
	return lines
}

// Apply carries the removal out, and returns what is left for the person to do.
func (r *Removal) Apply(ctx context.Context) (toDo []string, err error) {
	for key, app := range r.unusedApps() {
		if app.ID == 0 {
			toDo = append(toDo, fmt.Sprintf("If the App %s of %s exists, delete it: %s", app.Proposed, key, app.Settings))
		} else {
			toDo = append(toDo, fmt.Sprintf("Delete %s, which no API can: %s", app.name(), app.Settings+lo.Ternary(app.Slug == "", "", "/advanced")))
		}
	}
	if slices.ContainsFunc(r.scopes, func(scope runner.Scope) bool { return r.recordOf(scope).Auth == WithToken }) {
		toDo = append(toDo, "Revoke the token, unless something else uses it.")
	}
	if name := r.record.text("ledger_bucket"); name != "" && len(r.others) == 0 && !r.DeleteLedger {
		toDo = append(toDo, fmt.Sprintf("For a later setup to take the ledger up again, give it ledger_bucket = %q in a --var-file.", name))
	}
	steps := []step{
		{"stopping serve", r.forEachServe(func(ctx context.Context, _ runner.Scope, s *serveRecord) error {
			return r.serveStack(s).remove(ctx, serviceAddress)
		})},
		{"ending the machines", r.endMachines},
		{"deleting serve", r.forEachServe(r.removeServe)},
		{"deleting the variables and secrets", r.removeFromGitHub},
		{lo.Ternary(len(r.others) > 0, "updating the roles", "deleting what the scopes shared"), r.removeFromAWS},
	}
	steps = lo.Filter(steps, func(s step, _ int) bool { return s.do != nil })
	return toDo, r.locked(ctx, func(ctx context.Context) error { return r.take(ctx, steps) })
}

func (r *Removal) unusedApps() map[string]*appRecord {
	return lo.OmitBy(r.record.Apps, func(key string, _ *appRecord) bool {
		return lo.SomeBy(lo.Keys(r.record.Scopes), func(name string) bool {
			scope, _ := runner.ParseScope(name)
			return appKey(scope) == key && !slices.Contains(r.scopes, scope)
		})
	})
}

// forEachServe returns nil where none of the scopes has one.
func (r *Removal) forEachServe(do func(context.Context, runner.Scope, *serveRecord) error) func(context.Context) error {
	served := lo.Filter(r.scopes, func(scope runner.Scope, _ int) bool { return r.recordOf(scope).Serve != nil })
	if len(served) == 0 {
		return nil
	}
	return func(ctx context.Context) error {
		for _, scope := range served {
			if err := do(ctx, scope, r.recordOf(scope).Serve); err != nil {
				return err
			}
		}
		return nil
	}
}

func (r *Removal) removeServe(ctx context.Context, _ runner.Scope, s *serveRecord) error {
	if err := r.serveStack(s).remove(ctx); err != nil {
		return err
	}
	return r.store.delete(ctx, s.stateKey())
}

func (r *Removal) removeMember(ctx context.Context, repo runner.Scope) error {
	org := repo.Org()
	if s := r.recordOf(org); s.OrgSecret != nil {
		if err := r.GitHub.UnshareSecret(ctx, org, secretNames[s.Auth], s.Workflows[repo.Name()]); err != nil {
			return err
		}
	}
	return r.removeSettings(ctx, repo)
}

func (r *Removal) removeFromGitHub(ctx context.Context) error {
	for _, repo := range r.members {
		if err := r.removeMember(ctx, repo); err != nil {
			return err
		}
	}
	for _, scope := range r.scopes {
		if err := r.removeScaleSets(ctx, scope); err != nil {
			return err
		}
		holders := r.workflowsOf(scope)
		if s := r.recordOf(scope); s.OrgSecret != nil {
			holders = append(holders, scope)
		}
		for _, holder := range holders {
			if err := r.removeSettings(ctx, holder); err != nil {
				return err
			}
		}
	}
	return nil
}

// removeScaleSets erases serve's notices last, since they name the pools.
func (r *Removal) removeScaleSets(ctx context.Context, scope runner.Scope) error {
	pools, _, err := status.Published(ctx, r.Cloud, r.regions, scope)
	if err != nil && !r.Force {
		return err
	}
	for _, pool := range lo.Union(pools, cmp.Or(r.recordOf(scope).Serve, new(serveRecord)).Pools) {
		_, err := controller.Remove(ctx, r.GitHub, scope, pool)
		if isGone := errors.Is(err, controller.ErrNoSet) || r.Force && runner.IsDenied(err); err != nil && !isGone {
			return err
		}
	}
	if err := status.Erase(ctx, r.Cloud, r.regions, scope); err != nil && !r.Force {
		return err
	}
	return nil
}

func (r *Removal) removeSettings(ctx context.Context, holder runner.Scope) error {
	if holder.IsOrg() {
		return r.GitHub.DeleteSecret(ctx, holder, secretNames[r.recordOf(holder).Auth])
	}
	for _, name := range secretNames {
		if err := r.GitHub.DeleteSecret(ctx, holder, name); err != nil {
			return err
		}
	}
	for _, name := range variableNames {
		if err := r.GitHub.DeleteVariable(ctx, holder, name); err != nil {
			return err
		}
	}
	r.Progress("  %s", holder.Name())
	return nil
}

// removeFromAWS leaves the scopes in the stored record until all else is done, so that a second run finds them.
func (r *Removal) removeFromAWS(ctx context.Context) error {
	if len(r.others) == 0 {
		return r.removeShared(ctx)
	}
	after := r.record
	after.Removed = lo.Union(after.Removed, r.entries)
	shared := r.sharedStack()
	shared.variables = after.moduleVariables()
	if err := shared.apply(ctx); err != nil {
		return err
	}
	r.record.Removed, r.record.Apps = after.Removed, lo.OmitByKeys(r.record.Apps, lo.Keys(r.unusedApps()))
	for _, scope := range r.scopes {
		delete(r.record.Scopes, scope.String())
	}
	for _, repo := range r.members {
		delete(r.recordOf(repo.Org()).Workflows, repo.Name())
	}
	for _, app := range r.record.Apps {
		app.Installed = lo.Reject(app.Installed, func(name string, _ int) bool {
			return lo.SomeBy(r.scopes, func(s runner.Scope) bool { return s.String() == name })
		})
	}
	return r.save(ctx)
}

func (r *Removal) removeShared(ctx context.Context) error {
	if len(r.record.Regions) > 0 { // there is no record if the first run, or the last, was killed over the bucket
		if err := r.sharedStack().remove(ctx); err != nil {
			return err
		}
		if r.DeleteLedger && r.history != nil {
			if err := r.history.remove(ctx); err != nil {
				return err
			}
		}
	}
	return r.store.remove(ctx)
}
