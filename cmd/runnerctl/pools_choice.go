package main

import (
	"context"
	"errors"
	"os"

	"github.com/spf13/pflag"

	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/pool"
)

// poolChoice lets start and doctor take their settings from a pool.
type poolChoice struct {
	poolsFile
	name string
}

func (c *poolChoice) flags(flags *pflag.FlagSet) {
	label.flag(flags, &c.name, "pool", "", "take the settings that are not given from this pool")
	c.poolsFile.flags(flags)
}

// applyPool fills in the flags that no flag, input or variable has set.
func (a *app) applyPool(ctx context.Context, o *launchOptions, flags *pflag.FlagSet) (err error) {
	c := o.fromPool
	if c.name == "" {
		// The variable may be meant for other commands.
		if a.isGiven(flags.Lookup("config")) && !isSet(os.Getenv(variableFor("config"))) {
			return input.Mistake(errors.New("--config would be ignored: say which of its pools to use with --pool"))
		}
		return nil
	}
	var branch *defaultBranch
	if a.inputs != nil && c.text == "" {
		if branch, err = a.defaultBranch(ctx, o.where); err != nil {
			return input.Mistake(err)
		}
	}
	pools, err := c.load(branch)
	if err != nil {
		return err
	}
	chosen, err := pool.Find(pools, c.name)
	if err != nil {
		return input.Mistake(err)
	}
	o.settings.Pool = chosen.Name
	var mistakes []error
	for _, s := range append([]pool.Setting{{Key: "max-machines", Value: defaultPoolLimit}}, chosen.Settings...) {
		switch f := flags.Lookup(s.Key); {
		case f == nil, !isSet(s.Value), a.isGiven(f): // only serve has the keys that are no flags
		case branch != nil && namesCheckoutFile(s):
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
