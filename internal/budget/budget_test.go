package budget_test

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/budget"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/ledger"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/connect"
	"github.com/runnerctl/runnerctl/internal/sandbox/s3"
	"github.com/runnerctl/runnerctl/runner"
)

const (
	gpu = "g4dn.xlarge"
	// An hour costs $1.20 with a disk of 175 GiB and an address.
	hourly, machineHourly = 1.2, 1.2 - 0.005 - 0.08*175/730
)

// world is EC2 and a ledger, at midnight on 1 January 2000 until the test sleeps.
type world struct {
	*sandbox.World
	t      *testing.T
	bucket *s3.Bucket
	budget.Allowance
}

func play(t *testing.T, usd float64, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{World: sandbox.New(sandbox.Options{}), t: t, bucket: s3.New(s3.Options{})}
		w.SetPrice("us-east-1", gpu, machineHourly)
		w.SetPrice("us-west-2", gpu, machineHourly)
		clients, err := connect.Through(w.World, w.Transport())
		w.must(err)
		book, err := ledger.Open(t.Context(), input.LedgerAddress{Bucket: s3.Name}, ledger.Options{AWS: w.bucket.Config()})
		w.must(err)
		w.USD, w.Scope = &usd, connect.Repo
		w.Book = &budget.Book{Ledger: book, Cloud: clients.Cloud, Scopes: []runner.Scope{connect.Repo}, Regions: []string{"us-east-1"}}
		time.Sleep(10 * 24 * time.Hour)
		test(w)
	})
}

func (w *world) must(err error) {
	if w.t.Helper(); err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) refuses(err error, reached bool, words ...string) {
	w.t.Helper()
	if err == nil || errors.Is(err, budget.ErrReached) != reached {
		w.t.Fatalf("got %v, want a refusal with reached %t", err, reached)
	}
	for _, text := range words {
		if !strings.Contains(err.Error(), text) {
			w.t.Errorf("%q lacks %q", err, text)
		}
	}
}

func (w *world) ask(runnerName string, lifetime time.Duration) budget.Ask {
	offer := cloud.Offer{Region: "us-east-1", Type: gpu, Market: cloud.OnDemand}
	return budget.Ask{Offer: offer, Deadline: w.Book.Cloud.Now().Add(lifetime), Runner: runnerName}
}

func (w *world) admit(runnerName string, lifetime time.Duration) error {
	return w.Admit(w.t.Context(), w.ask(runnerName, lifetime))
}

// record writes an entry that was launched an hour ago, and has two hours left.
func (w *world) record(change func(*ledger.Entry)) {
	e := ledger.Entry{
		ID: fmt.Sprint("i-", len(w.bucket.Objects())), Region: "us-east-1", Type: gpu, Market: cloud.OnDemand, Scope: connect.Repo.String(),
		Prices: ledger.Prices{Hourly: new(machineHourly)}, Launched: w.Now().Add(-time.Hour), Deadline: w.Now().Add(2 * time.Hour),
	}
	change(&e)
	w.must(w.Book.Ledger.Record(w.t.Context(), w.Now(), ledger.Launch, e))
}

// run adds a machine of the same age and deadline to EC2.
func (w *world) run(spec sandbox.MachineSpec) *sandbox.Instance {
	spec.Age, spec.Deadline = time.Hour, 2*time.Hour
	return w.AddMachine(spec)
}

func TestTheSumsCountEachMachineOnceAndForAsLongAsItCanRun(t *testing.T) {
	for name, test := range map[string]struct {
		world            func(*world)
		spent, committed float64 // in hours
	}{
		"EC2 has it and the ledger does not": {func(w *world) { w.run(sandbox.MachineSpec{}) }, 1, 2},
		"both have it, and a person has extended it": {func(w *world) {
			m := w.run(sandbox.MachineSpec{})
			w.record(func(e *ledger.Entry) { e.ID, e.Deadline = m.ID, w.Now() })
		}, 1, 2},
		"it has ended, and no pass has seen that": {func(w *world) {
			m := w.run(sandbox.MachineSpec{})
			w.record(func(e *ledger.Entry) { e.ID = m.ID })
			m.Terminate()
			time.Sleep(10 * time.Minute)
		}, 1, 0},
		"it is past its deadline":          {func(w *world) { w.run(sandbox.MachineSpec{}); time.Sleep(3 * time.Hour) }, 4, 0},
		"EC2 has forgotten it":             {func(w *world) { w.record(func(*ledger.Entry) {}) }, 1, 0},
		"EC2 does not list it yet":         {func(w *world) { w.record(func(e *ledger.Entry) { e.Launched = w.Now() }) }, 0, 2},
		"another scope shares the ledger":  {func(w *world) { w.record(func(e *ledger.Entry) { e.Scope = "github.com/acme/web" }) }, 1, 2},
		"another scope shares the account": {func(w *world) { w.AddScope("acme/web"); w.run(sandbox.MachineSpec{Scope: "acme/web"}) }, 0, 0},
		"it runs in a region that was not named": {func(w *world) {
			m := w.run(sandbox.MachineSpec{Region: "us-west-2"})
			w.record(func(e *ledger.Entry) { e.ID, e.Region = m.ID, "us-west-2" })
		}, 1, 2},
		"its region does not answer": {func(w *world) {
			w.record(func(e *ledger.Entry) { e.Region = "us-west-2" })
			w.Inject(sandbox.Match{Region: "us-west-2"}, sandbox.Fault{Hang: true})
		}, 1, 2},
		"the ledger lacks its price": {func(w *world) {
			w.record(func(e *ledger.Entry) { e.Hourly, e.End = nil, &ledger.End{At: w.Now()} })
		}, 1, 0},
		"it began last month": {func(w *world) {
			w.record(func(e *ledger.Entry) {
				e.Launched, e.End = w.Now().AddDate(0, 0, -11), &ledger.End{At: w.Now().AddDate(0, 0, -10).Add(3 * time.Hour)}
			})
		}, 3, 0},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, 100, func(w *world) {
				test.world(w)
				months, err := w.Read(w.t.Context(), 0)
				w.must(err)
				if m := months[0]; math.Abs(m.Spent-hourly*test.spent) > 0.03 || math.Abs(m.Committed-hourly*test.committed) > 0.03 {
					w.t.Errorf("got %v, want %g hours spent and %g to come", m, test.spent, test.committed)
				}
			})
		})
	}
}

func TestLaunchesAtOneMomentCannotTakeTheSameRoom(t *testing.T) {
	play(t, 3, func(w *world) {
		var (
			all      sync.WaitGroup
			admitted atomic.Int32
		)
		for i := range 50 {
			all.Go(func() {
				if w.admit(fmt.Sprint("runner-", i), time.Hour) == nil {
					admitted.Add(1)
				}
			})
		}
		if all.Wait(); admitted.Load() != 2 {
			w.t.Errorf("$3 paid for %d hours at $1.20", admitted.Load())
		}
		w.refuses(w.admit("late", time.Hour), true, "January has cost $0.00, running machines can add $2.40, and this one could add $1.20", "budget of $3.00", "max-lifetime of 30m")
		w.must(w.admit("late", 29*time.Minute))
		w.Release("late")
		w.must(w.admit("later", 29*time.Minute))

		time.Sleep(6 * time.Minute) // none of them has appeared in EC2
		if err := w.Check(w.t.Context(), w.ask("", time.Hour), 2); err != nil || w.Room(w.t.Context(), w.ask("", time.Hour)) != 2 {
			w.t.Errorf("the room is not given back: %v", err)
		}
	})
}

func TestARenewalAddsOnlyItsExtension(t *testing.T) {
	play(t, 4.3, func(w *world) {
		name := w.run(sandbox.MachineSpec{}).Tag(cloud.TagRunner)
		w.must(w.admit(name, 2*time.Hour+30*time.Minute))
		w.refuses(w.admit(name, 3*time.Hour), true, "this one could add $0.60")
		*w.USD = 1
		w.must(w.admit(name, time.Hour)) // which extends nothing
	})
}

func TestEveryMonthThatAMachineReachesMustFit(t *testing.T) {
	play(t, 10, func(w *world) {
		time.Sleep(21*24*time.Hour - time.Hour)
		w.refuses(w.admit("long", 12*time.Hour), true, "February has cost $0.00", "max-lifetime of 9h")
		w.must(w.admit("fits", 9*time.Hour)) // $10.80 in all
	})
}

func TestAPoolsBudgetCountsItsOwnMachinesAndBothBudgetsApply(t *testing.T) {
	play(t, 9, func(w *world) {
		w.Pool, w.PoolUSD = "big", new(5.0)
		w.run(sandbox.MachineSpec{Tags: sandbox.Tags{cloud.TagFromPool: "big"}})
		w.refuses(w.admit("a", 2*time.Hour), true, "pool big's budget of $5.00", "pools file")
		w.must(w.admit("a", time.Hour))
		w.Pool = "small"
		w.refuses(w.admit("b", 4*time.Hour), true, "the budget of $9.00", "--budget")
		w.must(w.admit("b", 3*time.Hour))
	})
}

func TestWhatCannotBeCountedRefuses(t *testing.T) {
	denied := s3.Fault{Status: http.StatusForbidden}
	for cause, breakIt := range map[string]func(*world){
		"s3:ListBucket":       func(w *world) { w.bucket.Inject(s3.List, denied) },
		"s3:PutObject":        func(w *world) { w.bucket.Inject(s3.Put, denied) },
		"pricing:GetProducts": func(w *world) { w.Deny("pricing:GetProducts") },
		"a z9.huge, is unknown": func(w *world) {
			w.record(func(e *ledger.Entry) { e.Hourly, e.Type = nil, "z9.huge" })
		},
		"has no deadline": func(w *world) { w.run(sandbox.MachineSpec{}).SetTag(cloud.TagDeadline, "soon") },
	} {
		t.Run(cause, func(t *testing.T) {
			play(t, 1000, func(w *world) {
				breakIt(w)
				w.refuses(w.admit("a", time.Hour), false, "cannot be checked", cause)
			})
		})
	}
}

func TestWatchingSparesALaunchTheReadingAndReadsNoObjectTwice(t *testing.T) {
	play(t, 100, func(w *world) {
		w.Book.ReadOnly = true
		w.record(func(*ledger.Entry) {})
		go w.Watch(w.t.Context())
		time.Sleep(time.Second)
		reads := w.bucket.Calls(s3.Get)
		time.Sleep(time.Hour)
		before := w.bucket.Calls(s3.Any)
		if w.must(w.admit("a", time.Hour)); w.bucket.Calls(s3.Any) != before || w.bucket.Calls(s3.Get) != reads {
			w.t.Errorf("the launch made %d calls, and the hour %d reads", w.bucket.Calls(s3.Any)-before, w.bucket.Calls(s3.Get)-reads)
		}
	})
}
