package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/pool"
)

const defaultPoolLimit = "10"

// poolSettings are one pool's keys: start's flags, its regions, its budget, and those of warm machines.
type poolSettings struct {
	startSettings
	place     target
	warm      int
	warmHours input.Hours
	budgetUSD *float64
}

const (
	notInPools    = "a pool's machines each take one job, under the pool's name: leave it out"
	scopeStaysOut = "all pools have the scope that the command is given: pass it as a flag"
)

var refusedKeys = []pool.RefusedKey{
	{Key: "count", Why: notInPools}, {Key: "label", Why: notInPools}, {Key: "jobs", Why: notInPools},
	{Key: "reuse-idle", Why: notInPools}, {Key: "min-time-left", Why: notInPools},
	{Key: "repo", Why: scopeStaysOut}, {Key: "org", Why: scopeStaysOut},
	{Key: "ledger", Why: "all pools share one ledger: pass it as a flag"},
	{Key: "force", Why: "a pool's rollback never ends a working job: leave it out"},
}

// keyFlags returns a flag for each key, with the defaults that a pool has.
func (s *poolSettings) keyFlags() *pflag.FlagSet {
	all, keys := pflag.NewFlagSet("", pflag.ContinueOnError), pflag.NewFlagSet("", pflag.ContinueOnError)
	s.flags(all)
	s.place.placeFlags(all)
	count(0, mostMachines).flag(all, &s.warm, "warm", "0", "serve keeps this many idle machines online")
	kind[input.Hours]{name: "HOURS", parse: input.WeeklyHours}.flag(all, &s.warmHours, "warm-hours", "", "when to keep them, such as Mon-Fri 08:00-19:00 Europe/Berlin (default: always)")
	optional(kind[float64]{name: "USD", parse: input.Budget}).flag(all, &s.budgetUSD, "budget", "", "launch nothing that could take the pool's cost in a month past this; the command's budget applies too")
	redefine := func(name, fallback, usage string) {
		f := all.Lookup(name)
		f.Value.(*setting).fallback, f.DefValue, f.Usage = fallback, fallback, usage
	}
	all.Lookup("max-machines").Value.(*setting).store = count(0, mostMachines).storeIn(&s.MaxMachines)
	redefine("max-machines", defaultPoolLimit, "allow the pool at most this many machines; 0 pauses it")
	redefine("engine", "ec2", "launch through Terraform, or call EC2 directly; start keeps its own default")
	redefine("region", "", "AWS regions, best first (default: the command's)")
	keys.SortFlags = false
	all.VisitAll(func(f *pflag.Flag) {
		if !slices.ContainsFunc(refusedKeys, func(k pool.RefusedKey) bool { return k.Key == f.Name }) {
			keys.AddFlag(f)
		}
	})
	return keys
}

func poolKeys() pool.Keys {
	keys := pool.Keys{Refused: refusedKeys, Alternatives: [2][]string{needKeys, typeKeys}}
	new(poolSettings).keyFlags().VisitAll(func(f *pflag.Flag) { keys.Known = append(keys.Known, f.Name) })
	return keys
}

func takesList(f *pflag.Flag) bool {
	return slices.Contains([]string{"LIST", "IMAGE", "TAGS", "HOURS"}, f.Value.Type())
}

// readPool gives each of a pool's values to its flag's parser.
func readPool(p pool.Pool) (*poolSettings, []error) {
	var (
		s        poolSettings
		mistakes []error
	)
	s.keyFlags().VisitAll(func(f *pflag.Flag) {
		flag := f.Value.(*setting)
		given, _ := p.Setting(f.Name)
		texts := slices.DeleteFunc([]string{given.Value, flag.fallback}, func(text string) bool { return !isSet(text) })
		if given.IsJSON && !takesList(f) {
			mistakes = append(mistakes, given.Errorf("%s: it takes one value, not a list or a map: write it after the colon, or as lines after a |", f.Name))
		} else if err := flag.store(texts[:min(len(texts), 1)]); err != nil {
			mistakes = append(mistakes, given.Errorf("%s: %w", f.Name, err))
		}
	})
	refuse := func(wrong bool, key, why string) {
		if given, _ := p.Setting(key); wrong {
			mistakes = append(mistakes, given.Errorf("%s: %s", key, why))
		}
	}
	refuse(strings.Contains(s.Guest.Proxy, "@"), "proxy", "it has a password in it, and a file in the repository is no place for that: use a proxy that needs none")
	refuse(s.MaxMachines > 0 && s.warm > s.MaxMachines, "warm", fmt.Sprintf("%d is more than the max-machines of pool %s, which is %d: change one of them", s.warm, p.Name, s.MaxMachines))
	return &s, mistakes
}
