package serve

import (
	"context"
	"testing"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/ledger"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/s3"
	"github.com/runnerctl/runnerctl/internal/status"
)

// raceWindow is how long one copy's launch or renewal can be unknown to another: the age of a reading, and EC2's lag.
const raceWindow = 90 * time.Second

// oneMachine is a little over the most that a machine can cost when it is launched.
var oneMachine = (sandbox.Price("g4dn.xlarge") + 0.03) * maxLifetime.Hours()

// spending is the budget that copies are started with, and what excuses passing it. The world's mu guards it.
type spending struct {
	usd    *float64
	bucket *s3.Bucket
	// lastLaunch is each copy's last launch call. races counts those that followed another copy's too closely.
	lastLaunch map[*process]time.Time
	races      int
}

// setBudget applies to the copies that are started from then on.
func (w *world) setBudget(usd float64) {
	w.spending = spending{usd: &usd, bucket: s3.New(s3.Options{}), lastLaunch: map[*process]time.Time{}}
}

// openLedger returns nil in a world without a budget.
func (w *world) openLedger() *ledger.Ledger {
	if w.spending.bucket == nil {
		return nil
	}
	return must(ledger.Open(context.Background(), input.LedgerAddress{Bucket: s3.Name}, ledger.Options{AWS: w.spending.bucket.Config()}))
}

func (w *world) noteLaunchCall(by *process) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if s := &w.spending; s.lastLaunch != nil {
		s.races += len(lo.PickBy(s.lastLaunch, func(p *process, at time.Time) bool { return p != by && time.Since(at) < raceWindow }))
		s.lastLaunch[by] = time.Now()
	}
}

// mostCost leaves out time past a deadline, which is a machine that could not be ended.
func (w *world) mostCost(pool string) float64 {
	return lo.SumBy(w.Instances(), func(i *sandbox.Instance) float64 {
		return lo.Ternary(pool == "" || i.Launch().Tags["runnerctl:pool"] == pool, i.MostCost(), 0)
	})
}

func (w *world) checkBudgets(now time.Time) {
	w.t.Helper()
	w.mu.Lock()
	s := w.spending
	w.mu.Unlock()
	check := func(pool string, usd *float64) {
		if usd == nil {
			return
		}
		most := w.mostCost(pool)
		if most > *usd+float64(s.races)*oneMachine {
			w.broken("[no budget is passed] the machines can cost $%.3f of $%.2f, after %d races", most, *usd, s.races)
		}
		if most+2*oneMachine > *usd { // a machine whose end no pass has seen yet counts as if it had run until now
			w.truths.note(pool, status.Budget, now)
		}
	}
	check("", s.usd)
	for _, p := range w.pools {
		check(p.name, p.budgetUSD)
	}
}

// liftBudget restarts the copies without one, since a flag cannot change.
func (w *world) liftBudget() {
	w.mu.Lock()
	w.spending.usd = nil
	w.mu.Unlock()
	for _, p := range w.copies {
		p.kill()
	}
	w.serve()
}

func TestWhenTheBudgetIsSpentOneOfTenJobsIsAssigned(t *testing.T) {
	play(t, func(w *world) {
		w.setBudget(0.5)
		jobs := w.queue("gpu", 10, time.Minute)
		w.serve()
		for range 48 {
			w.wait(step)
			expect(w, "the jobs that GitHub may assign", w.ScaleSet("gpu").State().Capacity, 1)
		}
		expect(w, "the last job's reason", w.reasonOf(jobs[9]).Reason, status.Budget)
		expect(w, "machines", len(w.Instances()), 0)
		expect(w, "registrations", len(w.Runners()), 0)
		w.liftBudget()
		w.settle()
	}, gpu(10, 0))
}

func TestACrowdOfJobsGetsExactlyTheMachinesThatFitAndMoreAsThoseEnd(t *testing.T) {
	play(t, func(w *world) {
		w.setBudget(7.5 * oneMachine)
		w.serve()
		w.queue("gpu", 20, 10*time.Minute)
		w.queue("big", 20, 10*time.Minute)
		w.wait(5 * time.Minute)
		expect(w, "machines", len(w.Instances()), 7)
		w.waitForJobs(4 * time.Hour)
	}, gpu(30, 0), pool{name: "big", Limits: gpu(30, 0).Limits})
}

func TestAWarmMachineIsRenewedUntilTheBudgetIsReachedAndNoJobIsEnded(t *testing.T) {
	play(t, func(w *world) {
		w.setBudget(2.3 * oneMachine)
		p := w.serve()
		long := w.queue("gpu", 1, 110*time.Minute)[0]
		w.wait(20 * time.Minute)
		expect(w, "machines", len(w.live("gpu")), 2)
		w.wait(time.Hour)
		expect(w, "machines, once the warm one's lease has run out", len(w.live("gpu")), 1)
		w.queue("gpu", 1, time.Minute)
		w.wait(time.Hour)
		expect(w, "the job that was running", long.Conclusion(), sandbox.Success)
		expect(w, "jobs that wait for the budget", p.status("gpu").Waiting[status.Budget], 1)
	}, gpu(3, 1))
}

func TestAPoolsOwnBudgetHoldsUpNoOtherPoolAndIsRaisedInTheFile(t *testing.T) {
	capped, other := gpu(5, 0), pool{name: "big", Limits: gpu(5, 0).Limits}
	capped.budgetUSD = new(1.5 * oneMachine)
	play(t, func(w *world) {
		w.setBudget(0)
		w.spending.usd = nil
		w.serve()
		second := w.queue("gpu", 2, time.Hour)[1]
		w.queue("big", 3, time.Hour)
		w.wait(4 * time.Minute)
		expect(w, "machines of the pool with a budget", len(w.live("gpu")), 1)
		expect(w, "machines of the other", len(w.live("big")), 3)
		expect(w, "the reason", w.reasonOf(second).Reason, status.Budget)
		capped.budgetUSD = new(100.0)
		w.edit(capped, other)
		w.waitFor("the second job runs", 4*time.Minute, func() bool { return second.Runner() != nil })
	}, capped, other)
}
