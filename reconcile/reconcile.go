// Package reconcile compares EC2 with GitHub, and ends the machines that are
// dead, idle or overdue.
//
// The rules are in decide.go, as a pure function, and internal/ending carries
// them out. A pass needs no state outside the machines' tags, so it can be
// killed anywhere, and two can run at once.
package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/ec2fleet"
	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/internal/ledger"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/runner"
)

const (
	// readTimeout bounds one reading of GitHub. What is still unread by then is unknown.
	readTimeout = 3 * time.Minute
	// priceTimeout is for networks that reach EC2 and not the Pricing API.
	priceTimeout = 10 * time.Second
)

// Options configures a Reconciler.
type Options struct {
	GitHub  *runner.Client
	Cloud   *cloud.Client
	Scopes  []runner.Scope // the Repo "*" stands for each of the owner's repositories that has a machine
	Regions []string
	Policy  Policy

	// DryRun decides everything and writes nothing.
	DryRun bool
	// Adopt names other tools' machines to look after as well.
	Adopt []Adoption
	// SchedulerRole, an ARN, lets a pass give a schedule to machines that lack one.
	SchedulerRole string
	// Rescue cancels and re-runs a run whose job waits for a machine that is gone.
	Rescue bool

	// Ledger, where set, records each machine, and serves Why and retries once EC2 has forgotten it. It ends none.
	Ledger *ledger.Ledger
	// Interval is how soon the caller wants the next pass, if it wants one. A pass waits no longer for the ledger.
	Interval time.Duration
}

// Reconciler looks after the machines of some scopes in some regions.
type Reconciler struct {
	opts   Options
	writes *rate.Limiter // to GitHub, across passes
	memory *recordMemory
	books  *bookkeeper // nil without a ledger
}

// New returns a Reconciler. It makes no call.
func New(opts Options) *Reconciler {
	r := &Reconciler{opts: opts, writes: ending.NewPacer(), memory: new(recordMemory)}
	if opts.Ledger != nil {
		r.books = new(bookkeeper)
	}
	return r
}

// Pass reconciles once. One machine's, scope's or region's failure never
// stops the rest; failures are in the report.
func (r *Reconciler) Pass(ctx context.Context) Report {
	began, p := time.Now(), r.begin(ctx, r.opts.DryRun)
	// Overdue machines need nothing from GitHub, so they do not wait for it.
	p.terminator.endExpiredOrStopped(ctx, p.fleet.live)
	p.terminator.endExpiredOrStopped(ctx, p.fleet.addRenamed(ctx, r.opts.GitHub, p.report))
	p.assessor.assessAll(ctx)
	p.terminator.endUnused(ctx, r.opts.Policy.MaxTerminations)

	// The billing has stopped, so the rest may take its time.
	if !r.opts.DryRun {
		p.recorder.updateMarks(ctx)
		p.recorder.renewClaims(ctx)
		p.recorder.addSchedules(ctx, r.opts.SchedulerRole)
	}
	p.cleaner.tidyAfterEnded(ctx)
	p.cleaner.sweep(ctx)
	update, next := r.books.begin(ctx, r.opts, p), r.nextPass(began, p.fleet)
	recalled, err := r.memory.recall(ctx, r.opts.Cloud, p.fleet.listed)
	p.report.problem(err)
	p.fleet.listed = slices.Concat(p.fleet.listed, recalled)
	p.fleet.addRecalled(r.books.recall(update, next), r.opts.Scopes)
	p.retrier.retryLostJobs(ctx)
	p.rescuer.findStrandedJobs(ctx)
	result := r.finish(ctx, p)
	r.books.finish(update, &result, next)
	return result
}

// List returns each live machine with the verdict that the rules give it now,
// and changes nothing.
func (r *Reconciler) List(ctx context.Context) Report {
	p := r.begin(ctx, true)
	p.fleet.addRenamed(ctx, r.opts.GitHub, p.report)
	p.assessor.assessAll(ctx)
	doubtful := atMost(minSuspectsRead, p.fleet.where(func(m *machineState) bool {
		return m.action == End && (m.Partial || m.reason == Quiet) || m.Partial && len(m.Runners) == 0 && m.MayBeHeldUnseen()
	}))
	p.ender.Read(ctx, readingsOf(doubtful))
	p.assessor.applyRules(doubtful...)
	return r.finish(ctx, p)
}

// pass is the parts of one pass.
type pass struct {
	fleet      *fleet
	report     *Report
	ender      *ending.Ender
	postmortem *postmortem
	assessor   assessor
	terminator terminator
	recorder   recorder
	cleaner    *cleaner
	retrier    retrier
	rescuer    rescuer
}

// begin reads EC2. GitHub is read afterwards, so that the evidence for keeping a machine is the fresher.
func (r *Reconciler) begin(ctx context.Context, dryRun bool) pass {
	opts, report := r.opts, &Report{DryRun: dryRun}
	f, aws, observer := readFleet(ctx, opts, report), ec2fleet.Fleet{Client: opts.Cloud}, evidence.NewObserver(opts.GitHub)
	p := pass{fleet: f, report: report, postmortem: &postmortem{cloud: opts.Cloud, github: opts.GitHub, report: report}}
	p.ender = &ending.Ender{Cloud: aws, GitHub: opts.GitHub, Observer: observer, Writes: r.writes, Step: ending.StepsOf(readTimeout), DryRun: dryRun}
	p.assessor = assessor{f, opts.Policy, opts.Cloud, observer, userDataMatcher{opts.Adopt, opts.Cloud, observer, report}, report}
	p.terminator = terminator{f, p.assessor, p.ender, p.postmortem}
	p.recorder = recorder{f, aws, p.ender, report}
	p.cleaner = &cleaner{fleet: f, cloud: opts.Cloud, ender: p.ender, postmortem: p.postmortem, report: report}
	reruns := rerunner{opts.GitHub, r.writes, dryRun}
	p.retrier = retrier{f, opts.Cloud, opts.GitHub, observer, p.postmortem, reruns, report, map[string]bool{}}
	p.rescuer = rescuer{f, opts.GitHub, observer, reruns, opts.Rescue, report}
	return p
}

func (r *Reconciler) finish(ctx context.Context, p pass) Report {
	ctx, cancel := context.WithTimeout(ctx, priceTimeout)
	defer cancel()
	prices, err := r.opts.Cloud.Prices(ctx, machinesOf(p.fleet.live))
	p.report.noteError(err)
	p.report.At = p.fleet.now()
	p.report.Machines = make([]Verdict, len(p.fleet.live))
	for i, m := range p.fleet.live {
		p.report.Machines[i] = m.verdict(r.opts.Policy, prices, p.report.At)
		p.report.problem(m.Unknown)
		p.report.problem(m.err)
		if m.Machine.Damage != nil && m.reason == Unknown {
			p.report.problem(fmt.Errorf("%s: %w", m.Machine.ID, m.Machine.Damage))
		}
	}
	return *p.report
}

func (m *machineState) verdict(policy Policy, prices cloud.Prices, now time.Time) Verdict {
	v := Verdict{
		Machine: *m.Machine,
		Adopted: m.Adopted(),
		Action:  m.action,
		Reason:  m.reason,
		Detail:  m.refusal,
		Job:     cmp.Or(m.Working, m.Last),
		Cause:   m.cause,
		Cost:    prices.Cost(m.Machine, m.LastWorked(now), now),
		Err:     m.err,
	}
	v.Machine.IdleTimeout = m.idleTimeout(policy)
	if v.Detail == "" {
		v.Detail = detail(m.snapshot, m.decision, policy, now)
	}
	if m.reason == Held {
		v.Machine.HoldUntil = m.holdEnd()
		if hourly := v.Cost.Hourly; hourly != nil {
			v.Detail += ", which will cost " + report.Dollars(new(*hourly*m.holdEnd().Sub(now).Hours()))
		}
	}
	if m.action == Mark {
		v.Due = m.due
	}
	return v
}
