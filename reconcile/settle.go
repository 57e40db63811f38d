package reconcile

import (
	"context"
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/retry"
	"github.com/runnerctl/runnerctl/runner"
)

// SettleInterval is the Options.Interval for a Reconciler that is to Settle. It is the longest pause
// between two of its passes, so that a machine which comes back to life is noticed long before its wait is over.
const SettleInterval = 30 * time.Second

// Settle goes on from a pass until each machine that it marked is ended or
// cleared, or can no longer be judged, and each retry that waited for a console
// is decided. It returns the last pass's report with all that the earlier ones
// did. Policy.MaxTerminations bounds them all together. waiting is told
// whenever fewer are left.
func (r *Reconciler) Settle(ctx context.Context, report Report, waiting func(marked int, due time.Time)) Report {
	// Later marks are not waited for, or a busy fleet would keep us for ever.
	awaited := map[string]bool{}
	for _, v := range report.Machines {
		awaited[v.Machine.ID] = v.Action == Mark
	}
	undecided := map[runner.RunRef]bool{}
	for _, v := range report.Runs {
		undecided[v.Run] = !v.Due.IsZero()
	}
	for told := 0; !report.DryRun; {
		var dues []time.Time
		for _, v := range report.Machines {
			awaited[v.Machine.ID] = awaited[v.Machine.ID] && v.Action == Mark && v.Err == nil
			if awaited[v.Machine.ID] {
				dues = append(dues, v.Due)
			}
		}
		marked := len(dues)
		for _, v := range report.Runs {
			if undecided[v.Run] && !v.Due.IsZero() {
				dues = append(dues, v.Due)
			}
		}
		if len(dues) == 0 {
			break
		}
		due := slices.MinFunc(dues, time.Time.Compare)
		if len(dues) != told {
			told = len(dues)
			waiting(marked, due)
		}
		if err := pace.Pause(ctx, min(max(due.Sub(r.opts.Cloud.Now()), time.Second), SettleInterval)); err != nil {
			report.Problem(err)
			break
		}
		next := *r
		next.opts.Policy.MaxTerminations -= report.capped()
		report = next.Pass(ctx).after(report)
	}
	report.add(r.keeper.Flush())
	return report
}

// capped counts the machines whose end counts towards Policy.MaxTerminations.
func (r Report) capped() (n int) {
	for _, v := range r.Machines {
		if v.Action == End && v.Err == nil && !v.Reason.restsOnEC2() {
			n++
		}
	}
	return n
}

// after adds to a report what an earlier pass did, which this one can no longer see.
func (r Report) after(earlier Report) Report {
	for _, v := range earlier.Machines {
		again := func(now Verdict) bool { return now.Machine.ID == v.Machine.ID }
		if v.Action == End && v.Err == nil && !slices.ContainsFunc(r.Machines, again) {
			r.Machines = append(r.Machines, v)
		}
	}
	slices.SortStableFunc(r.Machines, func(a, b Verdict) int { return a.Machine.Created.Compare(b.Machine.Created) })
	r.Removals = append(slices.DeleteFunc(earlier.Removals, func(x Removal) bool { return x.Err != nil }), r.Removals...)
	toldAgain := func(x retry.Verdict) bool {
		return slices.ContainsFunc(r.Runs, func(now retry.Verdict) bool { return now.Run == x.Run })
	}
	r.Runs = append(slices.DeleteFunc(earlier.Runs, func(x retry.Verdict) bool { return !x.Rerun && (!x.Lost || toldAgain(x)) }), r.Runs...)
	return r
}
