package main

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/spf13/pflag"

	"github.com/runnerctl/runnerctl/internal/budget"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/pool"
	"github.com/runnerctl/runnerctl/runner"
)

// poolChoice lets start and doctor take their settings from a pool.
type poolChoice struct {
	poolsFile
	name string
}

func (c *poolChoice) flags(flags *pflag.FlagSet) {
	defer under(flags, "Settings from a pools file")()
	label.flag(flags, &c.name, "pool", "", "take the settings that are not given from this pool")
	c.poolsFile.flags(flags)
}

// namesConfig does not count the variable, which may be meant for other commands.
func (a *app) namesConfig(flags *pflag.FlagSet) bool {
	return a.isGiven(flags.Lookup("config")) && !isSet(os.Getenv(variableFor("config")))
}

// loadPools reads the file from the disk or, in the action, from the default branch.
func (a *app) loadPools(ctx context.Context, o *launchOptions) (pools []pool.Pool, isFetched bool, err error) {
	if a.inputs == nil || o.fromPool.text != "" {
		pools, err = o.fromPool.load(nil)
		return pools, false, err
	}
	current, err := target{}.locate(ctx)
	if err != nil {
		return nil, true, err
	}
	github, err := a.githubClient(ctx, o.where, current.server)
	if err != nil {
		return nil, true, input.Mistake(err)
	}
	pools, err = o.fromPool.load(branchAt(ctx, github, current.scopes[0], ""))
	return pools, true, err
}

// applyPool fills in the flags that no flag, input or variable has set, or has replaced.
func (a *app) applyPool(ctx context.Context, o *launchOptions, flags *pflag.FlagSet) error {
	c, replaced := o.fromPool, a.settleNeedOrType(flags, &o.settings.Spec)
	if c.name == "" {
		if a.namesConfig(flags) {
			return input.Mistake(errors.New("--config would be ignored: say which of its pools to use with --pool"))
		}
		return nil
	}
	pools, isFetched, err := a.loadPools(ctx, o)
	if err != nil {
		return err
	}
	chosen, err := pool.Find(pools, c.name)
	if err != nil {
		return input.Mistake(err)
	}
	o.settings.Pool = chosen.Name
	for _, warning := range chosen.Warnings {
		a.warn(warning.Error())
	}
	own, _ := readPool(chosen)
	if o.poolBudgetUSD = own.budgetUSD; own.budgetUSD != nil && !o.ledger.hasLedger() {
		return input.Mistake(inPool(chosen, errBudgetNeedsLedger))
	}
	if own.MaxMachines == 0 && !a.isGiven(flags.Lookup("max-machines")) {
		return input.Mistakef("pool %s is paused: its max-machines is 0. Raise that, or pass --max-machines", chosen.Name)
	}
	var mistakes []error
	for _, s := range append([]pool.Setting{{Key: "max-machines", Value: defaultPoolLimit}}, chosen.Settings...) {
		switch f := flags.Lookup(s.Key); {
		case f == nil, !isSet(s.Value), a.isGiven(f), slices.Contains(replaced, s.Key): // only serve has the keys that are no flags
		case s.Key == "budget": // the flag of that name is the whole ledger's, and both apply
		case isFetched && namesCheckoutFile(s):
			mistakes = append(mistakes, s.Errorf("%s: the action takes no file from a checkout on a pool's word: pass it as an input", s.Key))
		default:
			mistakes = append(mistakes, f.Value.(*setting).store([]string{s.Value}))
		}
	}
	if err := errors.Join(mistakes...); err != nil {
		return input.Mistake(err)
	}
	return nil
}

func (o *launchOptions) withPoolBudget(a budget.Allowance, scope runner.Scope) budget.Allowance {
	if a.Book != nil {
		a.Scope, a.Pool, a.PoolUSD = scope, o.settings.Pool, o.poolBudgetUSD
	}
	return a
}
