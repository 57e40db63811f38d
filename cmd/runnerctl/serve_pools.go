package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/controller"
	"github.com/runnerctl/runnerctl/internal/pool"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/internal/retry"
	"github.com/runnerctl/runnerctl/reconcile"
)

// A warm machine's lease lasts its idle timeout. It has to survive a slow renewal, and to run out within the machine's 12 hours.
const shortestLease, longestLease = 3 * time.Minute, 6 * time.Hour

// connectPools is connect, except that no region need be set where every pool names its own.
func (a *app) connectPools(ctx context.Context, t target, file []pool.Pool) (*connection, error) {
	lacksRegion := func(p pool.Pool) bool {
		region, _ := p.Setting("region")
		return !isSet(region.Value)
	}
	if len(t.regions) == 0 && !slices.ContainsFunc(file, lacksRegion) {
		first, _ := readPool(file[0])
		t.regions = first.place.regions
	}
	return a.connect(ctx, t)
}

var flagInText = regexp.MustCompile(`--([a-z][a-z-]+)`)

// resolvePools finds the mistakes that lie between a pool's keys, and those that only serve has.
func (o *serveOptions) resolvePools(ctx context.Context, c *connection, file []pool.Pool) (pools []controller.Pool, _ error) {
	var mistakes []error
	for _, p := range file {
		s, _ := readPool(p) // load has reported the mistakes
		opts, err := s.options(c)
		if err == nil && len(s.place.regions) > 0 {
			opts.Regions, err = c.cloud.Regions(ctx, s.place.regions)
		}
		opts.Label, opts.SchedulerRole = p.Name, cmp.Or(opts.SchedulerRole, o.schedulerRole)
		spec := opts.Resolved()
		found := append(report.Errors(err), spec.Contradictions()...)

		refuse := func(wrong bool, format string, args ...any) {
			if wrong {
				found = append(found, fmt.Errorf(format, args...))
			}
		}
		refuse(opts.OnOOM != "", "--on-oom cannot work in serve, since a retry runs on any machine of the pool: leave it out, and name a larger pool in runs-on")
		key, lease := cloud.UnreadableTagKey(spec.Tags), spec.IdleTimeout
		refuse(s.warm > 0 && key != "", "--warm needs machines that can read their tags, which the key %q in --tags prevents: keep keys to letters, digits and + - = . , _ : @", key)
		refuse(s.warm > 0 && (lease < shortestLease || lease > longestLease), "--idle-timeout is the lease of a warm machine: give %s to %s", report.Span(shortestLease), report.Span(longestLease))
		for _, err := range found {
			mistakes = append(mistakes, inPool(p, err))
		}
		pools = append(pools, controller.Pool{Name: p.Name, Spec: spec, Limits: controller.Limits{MaxMachines: s.MaxMachines, Warm: s.warm, WarmHours: s.warmHours}})
	}
	return pools, pool.Join(mistakes)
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

// passLog leaves out what would be said again at every pass, and bury the jobs.
type passLog struct {
	log       *slog.Logger
	lastNotes []string
}

func (p *passLog) add(r reconcile.Report) {
	said := p.lastNotes
	p.lastNotes = r.Notes
	r.Notes = slices.DeleteFunc(slices.Clone(r.Notes), func(note string) bool { return slices.Contains(said, note) })
	r.Machines = slices.DeleteFunc(slices.Clone(r.Machines), func(v reconcile.Verdict) bool { return v.Action == reconcile.Mark })
	r.Runs = slices.DeleteFunc(slices.Clone(r.Runs), func(v retry.Verdict) bool { return !v.Rerun && v.Kind == retry.Failed })
	logFindings(p.log, r)
}
