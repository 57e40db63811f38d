package setup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/terraform"
)

// fromFlags are the modules' variables that a file may not set, with what does.
var fromFlags = map[string]string{
	"repo": "--repo", "org": "--org", "app_id": "--app-id", "name": "the scope", "config": ".github/runnerctl.yml",
}

// readVariables joins variable files, of which the later wins.
func readVariables(paths []string) (map[string]any, error) {
	all, known := map[string]any{}, slices.Concat(terraform.Setup.Variables(), terraform.Serve.Variables())
	var mistakes []error
	for _, path := range paths {
		text, err := input.File(path)
		if err != nil {
			return nil, input.Mistake(err)
		}
		values, err := terraform.ParseVariables(path, text)
		mistakes = append(mistakes, err)
		for _, name := range slices.Sorted(maps.Keys(values)) {
			if source, taken := fromFlags[name]; taken {
				mistakes = append(mistakes, fmt.Errorf("%s: setup takes %s from %s: leave it out", path, name, source))
			} else if !slices.Contains(known, name) {
				near := input.NearMiss(name, known)
				mistakes = append(mistakes, fmt.Errorf("%s: neither terraform/setup nor terraform/serve has a variable %s%s", path, name, lo.Ternary(near == "", "", ": did you mean "+near+"?")))
			}
		}
		maps.Copy(all, values)
	}
	return all, input.Mistake(errors.Join(mistakes...))
}

// takeVariables adds a file's values to the record. A null takes one out again. serve is nil without --serve.
func (r *record) takeVariables(values map[string]any, serve *serveRecord) error {
	var mistakes []error
	texts := func(name string) []string {
		list, isList := values[name].([]any)
		texts, areTexts := lo.FromAnySlice[string](list)
		if values[name] != nil && (!isList || !areTexts) {
			mistakes = append(mistakes, fmt.Errorf(`--var-file: write %s as a list: ["a", "b"]`, name))
		}
		return texts
	}
	r.Regions = lo.Union(r.Regions, texts("regions"))
	r.Repositories, r.Removed = lo.Union(r.Repositories, texts("repositories")), lo.Union(r.Removed, texts("removed_repositories"))
	if _, isBool := values["ledger"].(bool); !isBool && values["ledger"] != nil {
		mistakes = append(mistakes, errors.New("--var-file: ledger is true or false. To name its bucket, set ledger_bucket"))
	}

	for name, value := range lo.OmitByKeys(values, []string{"regions", "repositories", "removed_repositories", "create_oidc_provider"}) {
		into := r.Variables
		if !slices.Contains(terraform.Setup.Variables(), name) {
			if serve == nil {
				mistakes = append(mistakes, fmt.Errorf("--var-file: %s does nothing without --serve", name))
				continue
			}
			into = serve.Given
		}
		if into[name] = value; value == nil {
			delete(into, name)
		}
	}
	return input.Mistake(errors.Join(mistakes...))
}

// readImport reads a state that was applied by hand, and returns the variable files that Terraform would have found beside it.
// It returns none for a state that an earlier run has taken over.
func (p *Plan) readImport() (variableFiles []string, err error) {
	path := p.ImportState
	data, err := os.ReadFile(path) // a state can be larger than input.File allows
	if err != nil {
		return nil, input.Mistakef("--import-state: %v", err)
	}
	state, err := terraform.ParseState(data)
	scheduler := terraform.Output[string](state, "scheduler_role_arn")
	switch {
	case err != nil:
		return nil, input.Mistakef("--import-state: %s: %v", path, err)
	case !slices.Contains(roleNames(state), "runnerctl-scheduler"):
		return nil, input.Mistakef("--import-state: %s is not the state of terraform/setup, applied in its own folder", path)
	case scheduler != p.iamARN("role/runnerctl-scheduler"):
		return nil, input.Mistakef("--import-state: %s has %s, and these credentials are for account %s", path, scheduler, p.caller.AccountID)
	case state.Lineage == p.shared.Lineage:
		return nil, nil
	case len(p.shared.Resources) > 0:
		return nil, input.Mistakef("--import-state: %s has another state already: leave the flag out", p.store.address(setupStateKey))
	}
	p.imported, p.shared = data, state
	p.record.OwnsProvider = len(state.Managed(providerType)) > 0
	entries, err := os.ReadDir(filepath.Dir(path))
	var first, automatic []string
	for _, entry := range entries {
		switch name, file := strings.TrimSuffix(entry.Name(), ".json"), filepath.Join(filepath.Dir(path), entry.Name()); {
		case name == "terraform.tfvars":
			first = append(first, file)
		case strings.HasSuffix(name, ".auto.tfvars"):
			automatic = append(automatic, file)
		}
	}
	return append(first, automatic...), err
}

// checkImport refuses settings under which Terraform would destroy a part of the imported set-up.
func (p *Plan) checkImport(ctx context.Context) error {
	p.Progress("Comparing the imported state with the account.")
	tf, err := p.sharedStack().open(ctx, p.imported)
	if err != nil {
		return err
	}
	changes, err := tf.Plan(ctx, terraform.PlanOptions{})
	if lost := lo.FilterMap(changes, func(c terraform.Change, _ int) (string, bool) { return c.Address, c.Deletes }); len(lost) > 0 {
		err = input.Mistakef("these settings would destroy %s: give those that the state was applied with in --var-file", someOf(lost))
	}
	return errors.Join(err, tf.Close())
}
