package reconcile

import (
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/internal/report"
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
	Detail  string      // the evidence, in words
	Due     time.Time   // for Mark: when the wait is over
	Job     *runner.Job // the job in progress or, failing that, the last one
	Cause   Cause       // for a machine that was ended: what had gone wrong, where that shows
	Cost    cloud.Cost
	Err     error // why the action could not be carried out
}

// Removal is a dead registration that a pass removed, or in a dry run would remove.
type Removal struct {
	Scope  runner.Scope
	Name   string
	Detail string
	Err    error
}

// RunKind tells why a run is in the report.
type RunKind string

// The kinds of run.
const (
	Failed   RunKind = "failed"   // a job failed on a machine with retries, or a ledger shows that it lost its machine
	Stranded RunKind = "stranded" // a job is queued for one of our labels, and nothing can take it
)

// RunVerdict says whether a run was run again, and why or why not.
type RunVerdict struct {
	Kind    RunKind
	Run     runner.RunRef
	Attempt int
	Job     string
	Lost    bool // its machine's end cut the job off, or the job asked to be resumed
	Rerun   bool // in a dry run: it would have been
	Detail  string
	Err     error

	due     time.Time // set while the answer waits for a console
	ongoing bool      // the run has not finished
}

// Report is the result of one pass.
type Report struct {
	At       time.Time
	DryRun   bool
	Machines []Verdict // oldest first
	Removals []Removal
	Runs     []RunVerdict
	// Waiting are the queued jobs of pools, as far as the pass read them.
	Waiting []WaitingJob

	// Partial is set where a region could not be read, so that machines may be missing.
	Partial bool

	// Live runnerctl machines that the pass had no business with.
	OtherScopes int
	LaterFormat int
	// OtherScopeNames are those other scopes, sorted, such as "github.com/acme/web".
	OtherScopeNames []string

	// Notes are optional look-ups that failed, and work left to a later pass.
	Notes []string
	// Problems are what could not be read or done, each cause once.
	Problems []error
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

// maxProblems keeps an outage from filling the report with a line for each
// machine. The verdicts still say which machines were affected.
const maxProblems = 20

func (r *Report) problem(err error) {
	for _, each := range report.Errors(err) {
		known := slices.ContainsFunc(r.Problems, func(known error) bool { return known.Error() == each.Error() })
		if !known && len(r.Problems) < maxProblems {
			r.Problems = append(r.Problems, each)
		}
	}
}

func (r *Report) note(text string) {
	if !slices.Contains(r.Notes, text) && len(r.Notes) < maxProblems {
		r.Notes = append(r.Notes, text)
	}
}

func (r *Report) noteError(err error) {
	for _, each := range report.Errors(err) {
		r.note(each.Error())
	}
}
