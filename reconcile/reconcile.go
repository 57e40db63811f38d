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

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/internal/history"
	"github.com/runnerctl/runnerctl/internal/ledger"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/internal/retry"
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
	Cloud   *ec2.Client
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

	// Ledger, where set, records each machine, and serves `why` and retries once EC2 has forgotten it. It ends none.
	Ledger *ledger.Ledger
	// Interval is how soon the caller wants the next pass, if it wants one. A pass waits no longer for the ledger.
	Interval time.Duration
}

// Reconciler looks after the machines of some scopes in some regions.
type Reconciler struct {
	opts   Options
	writes *rate.Limiter // to GitHub, across passes
	keeper *history.Keeper
}

// New returns a Reconciler. It makes no call.
func New(opts Options) *Reconciler {
	return &Reconciler{opts: opts, writes: ending.NewPacer(), keeper: &history.Keeper{Ledger: opts.Ledger}}
}

// Pass reconciles once. One machine's, scope's or region's failure never
// stops the rest; failures are in the report.
func (r *Reconciler) Pass(ctx context.Context) Report {
	began, p := time.Now(), r.begin(ctx, r.opts.DryRun)
	// Overdue machines need nothing from GitHub, so they do not wait for it.
	p.endExpiredOrStopped(ctx, p.fleet.live)
	p.endExpiredOrStopped(ctx, p.fleet.addRenamed(ctx, r.opts.GitHub, p.report))
	p.assessAll(ctx)
	p.endUnused(ctx)

	// The billing has stopped, so the rest may take its time.
	if !r.opts.DryRun {
		p.updateMarks(ctx)
		p.renewClaims(ctx)
		p.addSchedules(ctx)
	}
	p.tidyAfterEnded(ctx)
	(&sweeper{pass: p}).sweep(ctx)
	p.Judged = p.fleet.judged()
	finishLedger := r.keeper.Recall(ctx, p.Pass, r.nextPass(began, p.fleet))
	retrier := retry.Retrier{Pass: p.Pass, Writes: r.writes, Rescue: r.opts.Rescue}
	retried, decided := retrier.RetryLostJobs(ctx)
	p.report.Runs = slices.Concat(retried, retrier.FindStrandedJobs(ctx))

	prices := p.addVerdicts(ctx)
	p.report.add(finishLedger(history.Result{Prices: prices, Decided: decided}))
	return *p.report
}

// nextPass is when the caller will want another pass, and zero if it will not.
func (r *Reconciler) nextPass(began time.Time, f *fleet) time.Time {
	if r.opts.Interval == 0 {
		return time.Time{}
	}
	left := r.opts.Interval - time.Since(began)
	for _, m := range f.live {
		if m.action == Mark {
			left = min(left, m.due.Sub(f.Now()))
		}
	}
	return time.Now().Add(left)
}

// List returns each live machine with the verdict that the rules give it now,
// and changes nothing.
func (r *Reconciler) List(ctx context.Context) Report {
	p := r.begin(ctx, true)
	p.fleet.addRenamed(ctx, r.opts.GitHub, p.report)
	p.assessAll(ctx)
	doubtful := lo.Take(p.fleet.where(func(m *machineState) bool {
		return m.action == End && (m.NeedsFullRead || m.reason == Quiet) || m.NeedsFullRead && len(m.Runners) == 0 && m.MayBeHeldUnseen()
	}), minSuspectsRead)
	p.ender.Read(ctx, readingsOf(doubtful))
	p.applyRules(doubtful...)
	p.addVerdicts(ctx)
	pace.Each(len(p.report.Machines), func(i int) {
		v := &p.report.Machines[i]
		v.Actor = p.Observer.Actor(ctx, v.Run(), i < minSuspectsRead)
	})
	return *p.report
}

// An Inspection is a pass that changes nothing, and judges only the machines that it is asked about.
type Inspection struct {
	pass
	Ledger *ledger.Ledger // nil where there is none
}

// Inspect lists the fleet.
func (r *Reconciler) Inspect(ctx context.Context) Inspection {
	p := r.begin(ctx, true)
	p.fleet.addRenamed(ctx, r.opts.GitHub, p.report)
	p.matchByUserData(ctx)
	return Inspection{p, r.opts.Ledger}
}

// Judge reads all that is known of the matching machines, live or not, and returns each one's verdict and reading, oldest first.
func (i Inspection) Judge(ctx context.Context, matches func(evidence.Subject) bool) ([]Verdict, []*evidence.Reading) {
	f := i.fleet
	f.live = slices.DeleteFunc(slices.Concat(f.live, f.gone), func(m *machineState) bool { return !matches(m.Subject) })
	slices.SortFunc(f.live, oldestFirst)
	i.applyRules(f.live...) // this sets how far back the reading looks for an idle machine's jobs
	i.ender.ReadGitHub(ctx, readingsOf(f.live))
	i.applyRules(f.live...)
	i.addVerdicts(ctx)
	return i.report.Machines, readingsOf(f.live)
}

// pass is one pass. Its steps are in the files beside this one.
type pass struct {
	*history.Pass
	opts   Options
	fleet  *fleet
	report *Report
	ender  *ending.Ender
}

// begin reads EC2. GitHub is read afterwards, so that the evidence for keeping a machine is the fresher.
func (r *Reconciler) begin(ctx context.Context, dryRun bool) pass {
	opts, report := r.opts, &Report{DryRun: dryRun}
	f, observer := readFleet(ctx, opts, report), evidence.NewObserver(opts.GitHub)
	return pass{
		Pass: &history.Pass{
			Fleet: f.Fleet, Remarks: &report.Remarks, Reader: &history.Reader{Cloud: opts.Cloud, GitHub: opts.GitHub},
			Observer: observer, Regions: opts.Regions, DryRun: dryRun,
		},
		opts: opts, fleet: f, report: report,
		ender: &ending.Ender{Cloud: opts.Cloud, GitHub: opts.GitHub, Observer: observer, Writes: r.writes, Step: ending.StepsOf(readTimeout), DryRun: dryRun},
	}
}

// Prices notes a price that cannot be looked up.
func (p pass) Prices(ctx context.Context, machines ...cloud.Machine) cloud.Prices {
	ctx, cancel := context.WithTimeout(ctx, priceTimeout)
	defer cancel()
	prices, err := p.Cloud.Prices(ctx, cloud.Offers(machines)...)
	p.NoteError(err)
	return prices
}

// addVerdicts completes the report, and returns the prices in it.
func (p pass) addVerdicts(ctx context.Context) cloud.Prices {
	prices := p.Prices(ctx, machinesOf(p.fleet.live)...)
	p.report.At = p.Now()
	p.report.Machines = make([]Verdict, len(p.fleet.live))
	for i, m := range p.fleet.live {
		p.report.Machines[i] = m.verdict(p.opts.Policy, prices, p.report.At)
		p.Problem(m.Unknown)
		p.Problem(m.err)
		if m.Machine.Damage != nil && m.reason == Unknown {
			p.Problem(fmt.Errorf("%s: %w", m.Machine.ID, m.Machine.Damage))
		}
	}
	return prices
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
	v.WasLeaving = m.OnlyJobIsOver() && now.Sub(m.Last.Completed) < finishGrace && len(m.Runners) == 0 &&
		slices.Contains([]history.Cause{"", history.CauseCancelled, history.CauseTimedOut}, m.cause)
	v.Machine.IdleTimeout = m.idleTimeout(policy)
	if v.Detail == "" {
		v.Detail = detail(m.snapshot, m.decision, policy, now)
	}
	if m.reason == Held {
		v.Machine.HoldUntil = m.HoldEnd()
		if hourly := v.Cost.Hourly; hourly != nil {
			v.Detail += ", which will cost " + report.Dollars(cloud.Between(now, m.HoldEnd()).Cost(hourly))
		}
	}
	if m.action == Mark {
		v.Due = m.due
	}
	return v
}
