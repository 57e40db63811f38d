package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/controller"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/pool"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/runner"
)

// A warm machine's lease lasts its idle timeout. It has to survive a slow renewal, and to run out within the machine's 12 hours.
const shortestLease, longestLease = 3 * time.Minute, 6 * time.Hour

// poolSource gives serve its pools, at the start and at each reload.
type poolSource struct {
	*connection
	*serveOptions
}

// poolSource makes a connection whose regions are empty where none is set. Every pool must then name its own.
func (a *app) poolSource(ctx context.Context, o *serveOptions) (s poolSource, err error) {
	s.serveOptions = o
	if o.configRepo.Name != "" && o.text != "" {
		return s, input.Mistakef("with --config-repo, --config is a path in that repository, and not the file's text: leave one out")
	}
	if o.configRepo.Name == "" { // its mistakes come before those of the credentials
		if _, err := o.load(nil); err != nil {
			return s, err
		}
	}
	if s.connection, err = a.connectGitHub(ctx, o.target); err != nil {
		return s, err
	}
	if s.cloud, err = ec2.New(ctx, ec2.Options{CacheDir: cacheDir()}); err != nil {
		return s, input.Mistake(err)
	}
	if s.connection.regions, err = s.cloud.Regions(ctx, o.target.regions); errors.Is(err, ec2.ErrNoRegion) {
		err = nil
	}
	return s, err
}

// interval is short enough for a change to be planned and taken up within 30 seconds. A fetch that finds no change costs no quota.
func (s poolSource) interval() time.Duration {
	return lo.Ternary(s.configRepo.Name == "", 4*time.Second, time.Minute)
}

func (s poolSource) read(ctx context.Context) ([]controller.Pool, error) {
	file, err := s.file(ctx)
	if err != nil {
		return nil, err
	}
	return resolvePools(ctx, s.connection, file, s.schedulerRole, s.hasLedger())
}

func (s poolSource) file(ctx context.Context) ([]pool.Pool, error) {
	if s.configRepo.Name == "" {
		return s.load(nil)
	}
	file, err := s.fetchPools(ctx, s.github, runner.NewScope(s.server.Host, s.configRepo.Owner, s.configRepo.Name))
	mistakes := []error{err}
	for _, p := range file {
		for _, key := range []string{"terraform", "terraform-override"} {
			if given, _ := p.Setting(key); isSet(given.Value) {
				mistakes = append(mistakes, input.Mistake(given.Errorf("%s: a file from --config-repo may not run code beside serve's credentials: leave it out, or use a local file", key)))
			}
		}
	}
	return file, pool.Join(mistakes)
}

var flagInText = regexp.MustCompile(`--([a-z][a-z-]+)`)

// resolvePools finds the mistakes that lie between a pool's keys, and those that only serve has.
func resolvePools(ctx context.Context, c *connection, file []pool.Pool, schedulerRole string, hasLedger bool) (pools []controller.Pool, _ error) {
	var mistakes []error
	for _, p := range file {
		s, _ := readPool(p) // load has reported the mistakes
		opts, err := s.options(c)
		if err == nil && len(s.place.regions) > 0 {
			opts.Regions, err = c.cloud.Regions(ctx, s.place.regions)
		}
		opts.MaxMachines = 0 // the pool keeps that limit, so a change of it is no change of the Spec
		opts.Label, opts.SchedulerRole = p.Name, cmp.Or(opts.SchedulerRole, schedulerRole)
		spec := opts.Resolved()
		found := append(report.Errors(err), spec.Contradictions()...)

		refuse := func(wrong bool, format string, args ...any) {
			if wrong {
				found = append(found, fmt.Errorf(format, args...))
			}
		}
		refuse(opts.OnOOM != "", "--on-oom cannot work in serve, since a retry runs on any machine of the pool: leave it out, and name a larger pool in runs-on")
		refuse(len(spec.Regions) == 0 && err == nil, "no AWS region is set: give the pool a --region, or set AWS_REGION")
		refuse(s.budgetUSD != nil && !hasLedger, "%w", errBudgetNeedsLedger)
		for _, label := range spec.ExtraLabels {
			other, err := pool.Find(file, label)
			refuse(err == nil && other.Name != p.Name, "--extra-labels has %s, which is another pool's name, so GitHub could give that pool's jobs to either: leave it out", label)
		}
		key, lease := cloud.UnreadableTagKey(spec.Tags), spec.IdleTimeout
		refuse(s.warm > 0 && key != "", "--warm needs machines that can read their tags, which the key %q in --tags prevents: keep keys to letters, digits and + - = . , _ : @", key)
		refuse(s.warm > 0 && (lease < shortestLease || lease > longestLease), "--idle-timeout is the lease of a warm machine: give %s to %s", report.Span(shortestLease), report.Span(longestLease))
		for _, err := range found {
			mistakes = append(mistakes, inPool(p, err))
		}
		limits := controller.Limits{MaxMachines: s.MaxMachines, Warm: s.warm, WarmHours: s.warmHours}
		pools = append(pools, controller.Pool{Name: p.Name, Spec: spec, Limits: limits, BudgetUSD: s.budgetUSD, Warnings: errorTexts(p.Warnings...)})
	}
	return pools, input.Mistake(pool.Join(mistakes))
}

// inPool rewords an error about flags as one about keys, on the line of the first that the pool has.
func inPool(p pool.Pool, err error) error {
	place := p.Place
	for _, named := range slices.Backward(flagInText.FindAllStringSubmatch(err.Error(), -1)) {
		if s, has := p.Setting(named[1]); has {
			place = s.Place
		}
	}
	known := poolKeys().Known
	return place.Errorf("pool %s: %s", p.Name, flagInText.ReplaceAllStringFunc(err.Error(), func(flag string) string {
		if key := strings.TrimPrefix(flag, "--"); slices.Contains(known, key) {
			return key
		}
		return flag
	}))
}
