package reconcile

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/console"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/runner"
)

const consoleTailLines = 15

// Account is the story of one machine.
type Account struct {
	// For a machine that is gone, Action is empty and Reason is what its ender recorded, if anything.
	Verdict
	Timeline []Event
	Checks   cloud.StatusChecks

	FromLedger bool // EC2 no longer lists it with its tags
	Estimated  bool // its end, and so its cost

	GuardReason string // why the guard powered it off; empty if it has not
	GuardDetail string
	Usage       string   // what its last job used, as that job's log has it; empty if the console does not say
	LastWords   []string // the runner's last output, as the guard saved it
	ConsoleTail []string
}

// Event is a moment in a machine's life, past or planned.
type Event struct {
	At   time.Time
	What string
}

// Explanation is the result of Why.
type Explanation struct {
	At       time.Time
	Accounts []Account // oldest first; none where nothing matched
	// Jobs are those of the run in question that ran on machines which EC2 has forgotten.
	Jobs     []JobAccount
	Waiting  []WaitingJob // those of its jobs that are queued for a pool
	Notes    []string
	Problems []error
}

// Why explains the machines that an instance id, a runner name, a label or a
// run's URL or id stands for. Once EC2 has forgotten them the ledger answers,
// and without one a run's URL still gives GitHub's half of the story. It changes nothing.
func (r *Reconciler) Why(ctx context.Context, query string) Explanation {
	p := r.begin(ctx, true)
	p.fleet.addRenamed(ctx, r.opts.GitHub, p.report)
	f, e := p.fleet, explainer{p.fleet, r.opts.Cloud, p.assessor.observer, p.postmortem, p.report}
	p.assessor.userData.match(ctx, f)
	q := e.parseQuery(ctx, query)
	f.live = slices.DeleteFunc(slices.Concat(f.live, f.gone), func(m *machineState) bool { return !q.matches(m.Subject) })
	for i := range f.listed {
		m := &f.listed[i]
		switch _, ours := f.scopeOf(m); {
		case ours || !q.matches(evidence.Ours(m, runner.Scope{})):
		case m.Managed():
			e.report.note(fmt.Sprintf("%s belongs to %s: name that with --repo or --org", m.ID, m.Scope))
		default:
			e.report.note(m.ID + " was launched by a later runnerctl: upgrade to explain it")
		}
	}
	slices.SortFunc(f.live, oldestFirst)
	p.assessor.applyRules(f.live...) // this sets how far back the reading looks for an idle machine's jobs
	p.ender.ReadGitHub(ctx, readingsOf(f.live))
	p.assessor.applyRules(f.live...)
	accounts := e.fromLedger(ctx, r.opts.Ledger, q)
	if len(f.live) == 0 && !slices.ContainsFunc(accounts, func(a Account) bool { return a.Machine.Gone() }) {
		if f.live = e.untagged(ctx, q, r.opts.Regions); len(f.live) > 0 {
			accounts = nil // EC2 knows of an end that the ledger lacks
		}
	}

	for i, verdict := range r.finish(ctx, p).Machines {
		accounts = append(accounts, e.account(ctx, f.live[i], verdict))
	}
	slices.SortStableFunc(accounts, func(a, b Account) int { return a.Machine.Created.Compare(b.Machine.Created) })
	jobs, waiting := e.jobsOfForgottenMachines(ctx, q), e.waitingJobs(ctx, r.opts.GitHub, q)
	return Explanation{At: e.report.At, Accounts: accounts, Jobs: jobs, Waiting: waiting, Notes: e.report.Notes, Problems: e.report.Problems}
}

// explainer gathers what Why shows beyond a verdict.
type explainer struct {
	fleet      *fleet
	cloud      *cloud.Client
	observer   *evidence.Observer
	postmortem *postmortem
	report     *Report
}

func (e explainer) account(ctx context.Context, state *machineState, v Verdict) Account {
	m := state.Machine
	text, err := e.cloud.Console(ctx, *m)
	if text == "" && err == nil && m.Gone() && (m.Halted.IsZero() || e.fleet.now().Sub(m.Halted) < console.BlankAfterEnd) {
		err = errConsoleBlank
	}
	e.report.noteError(err)
	cause, err := e.postmortem.cause(ctx, state.snapshot, text)
	e.report.noteError(err)
	log := console.Parse(text)
	a := Account{
		Verdict:     v,
		Timeline:    timeline(state.snapshot),
		GuardReason: log.Reason,
		GuardDetail: log.Detail,
		LastWords:   log.LastWords,
		ConsoleTail: console.Tail(text, consoleTailLines),
	}
	if log.Usage != nil {
		a.Usage = log.Usage.String()
	}
	// A job that is going well has got over whatever the console shows.
	if m.Gone() || state.reason != Working || !state.Online() {
		a.Cause = cause
	}
	if m.Gone() {
		a.Action, a.Reason, a.Due, a.Detail = "", Reason(m.Ended), time.Time{}, ender(m, a.Cause)
		return a
	}
	a.Checks, err = e.cloud.StatusChecks(ctx, *m)
	e.report.noteError(err)
	return a
}

// ender says who ended a machine that is gone.
func ender(m *cloud.Machine, cause Cause) string {
	switch {
	case m.StateReason == cloud.PoweredItselfOff:
		return "it powered itself off"
	case m.StateReason == cloud.SpotReclaim:
		return "EC2 took it back"
	case m.Ended != "":
		return "runnerctl terminated it"
	case cause == CauseDeadline:
		return "it was terminated after its deadline, as its schedule does"
	case m.StateReason == cloud.TerminatedByCall && len(m.Tags) == 0:
		return "it was terminated; CloudTrail shows by whom"
	case m.StateReason == cloud.TerminatedByCall:
		return "it was terminated, and not by runnerctl; CloudTrail shows by whom"
	}
	return "EC2 ended it"
}

func timeline(s snapshot) []Event {
	m := s.Machine
	var events []Event
	add := func(at time.Time, what string) {
		if !at.IsZero() {
			events = append(events, Event{at, what})
		}
	}
	add(m.Created, "launched")
	for _, job := range []*runner.Job{s.Last, s.Working} {
		if job != nil {
			add(job.Started, fmt.Sprintf("job %q started", job.Name))
			add(job.Completed, jobEnding(*job))
		}
	}
	if m.Pool != "" {
		add(m.Claimed, "warm lease renewed")
	} else {
		add(m.Claimed, "claimed for a job")
	}
	add(m.Suspect.Since, "first seen "+m.Suspect.Reason)
	add(m.Drain, "told to drain")
	add(m.Halted, string(m.State))
	if !m.Gone() || m.Halted.After(m.Deadline) {
		add(s.holdEnd(), "hold ends")
		add(m.Deadline, "deadline")
	}
	slices.SortStableFunc(events, func(a, b Event) int { return a.At.Compare(b.At) })
	return events
}
