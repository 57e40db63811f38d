package reconcile

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/internal/history"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/internal/retry"
	"github.com/runnerctl/runnerctl/runner"
)

// Action is what a pass does about a machine, or in a dry run would do.
type Action string

// The actions.
const (
	Keep  Action = "keep"
	Mark  Action = "mark" // kept for now, while a wait runs
	End   Action = "end"
	Defer Action = "defer" // due to end, but beyond Policy.MaxTerminations
)

// Reason names the rule that decided.
type Reason string

// The reasons, in the order of their rules.
const (
	Expired   Reason = ending.Expired
	Held      Reason = "held"
	Stopped   Reason = ending.Stopped
	Unmatched Reason = "unmatched"
	Quiet     Reason = ending.Quiet
	Unknown   Reason = "unknown"
	Working   Reason = "working"
	Finished  Reason = ending.Finished
	Booting   Reason = "booting"
	Orphaned  Reason = ending.Orphaned
	Offline   Reason = ending.Offline
	Awaited   Reason = "awaited"
	Warm      Reason = "warm"
	Idle      Reason = ending.Idle
)

// restsOnEC2 reports whether the rule ends a machine on EC2's word alone.
func (r Reason) restsOnEC2() bool { return ending.RestsOnCloud(string(r)) }

// Verdict is a pass's result for one machine.
type Verdict struct {
	Machine cloud.Machine
	Adopted bool
	Action  Action
	Reason  Reason
	Detail  string        // the evidence, in words
	Due     time.Time     // for Mark: when the wait is over
	Job     *runner.Job   // the job in progress or, failing that, the last one
	Cause   history.Cause // for a machine that was ended: what had gone wrong, where that shows
	Cost    cloud.Cost
	Err     error // why the action could not be carried out
	// WasLeaving is set where its job had only just ended, and its runner with it, so its guard or serve was about to end it.
	WasLeaving bool
	// Actor set off the run of its job, or else the run that launched it. Only List looks that up.
	Actor string
}

// EndedALeak reports whether the pass ended a machine that would otherwise have gone on billing.
func (v Verdict) EndedALeak() bool { return v.Action == End && v.Err == nil && !v.WasLeaving }

// Run is the run of the machine's job, or else the run that claimed or launched it. It is zero where there is none.
func (v Verdict) Run() runner.RunRef {
	return cmp.Or(lo.FromPtr(v.Job).Run(), v.Machine.Claim.Run.RunRef, v.Machine.Run.RunRef)
}

// Removal is a dead registration that a pass removed, or in a dry run would remove.
type Removal struct {
	Scope  runner.Scope
	Name   string
	Detail string
	Err    error
}

// Report is the result of one pass.
type Report struct {
	At       time.Time
	DryRun   bool
	Machines []Verdict // oldest first
	Removals []Removal
	Runs     []retry.Verdict

	// Partial is set where a region could not be read, so that machines may be missing.
	Partial bool

	// Live runnerctl machines that the pass had no business with.
	OtherScopes int
	LaterFormat int
	// OtherScopeNames are those other scopes, sorted, such as "github.com/acme/web".
	OtherScopeNames []string

	report.Remarks
}

// Leaks counts the machines that the pass ended, or would end.
func (r *Report) Leaks() int {
	n := 0
	for i := range r.Machines {
		if action := r.Machines[i].Action; action == End || action == Defer {
			n++
		}
	}
	return n
}

// leftAlone counts a live machine of a scope that the pass was not asked about.
func (r *Report) leftAlone(scope string) {
	r.OtherScopes++
	if i, known := slices.BinarySearch(r.OtherScopeNames, scope); !known && scope != "" {
		r.OtherScopeNames = slices.Insert(r.OtherScopeNames, i, scope)
	}
}

// add takes in what the ledger's updates have found.
func (r *Report) add(found history.Findings) {
	r.Problem(errors.Join(found.Problems...))
	for _, note := range found.Notes {
		r.Note(note)
	}
	for _, lost := range found.Lost {
		detail := "cause: " + report.Words(lost.Cause) + "; it has no --retries"
		r.Runs = append(r.Runs, retry.Verdict{Kind: retry.Failed, Run: lost.Job.Run(), Attempt: lost.Job.Attempt, Job: lost.Job.Name, Lost: true, Detail: detail})
	}
}
