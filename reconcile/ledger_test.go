package reconcile_test

import (
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/ledger"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/s3"
	"github.com/runnerctl/runnerctl/internal/why"
	r "github.com/runnerctl/runnerctl/reconcile"
	"github.com/runnerctl/runnerctl/runner"
)

// withLedger runs a test on a simulated clock, in a scene whose passes keep a ledger.
func withLedger(t *testing.T, test func(*testing.T, *scene, *s3.Bucket)) {
	synctest.Test(t, func(t *testing.T) {
		s, bucket := newBubbleScene(t, sandbox.Options{}), s3.New(s3.Options{})
		s.opts.Ledger = ledgerIn(t, bucket)
		test(t, s, bucket)
	})
}

func ledgerIn(tb testing.TB, bucket *s3.Bucket) *ledger.Ledger {
	tb.Helper()
	book, err := ledger.Open(tb.Context(), input.LedgerAddress{Bucket: s3.Name}, ledger.Options{AWS: bucket.Config()})
	if err != nil {
		tb.Fatal(err)
	}
	return book
}

func (s *scene) entry(m *sandbox.Instance) ledger.Entry {
	s.t.Helper()
	found, _, err := s.opts.Ledger.Find(s.t.Context(), s.Now(), func(e *ledger.Entry) bool { return e.ID == m.ID })
	if err != nil || len(found) != 1 {
		s.t.Fatalf("the ledger has %d entries for %s: %v", len(found), m.ID, err)
	}
	return found[0]
}

func isClosed(bucket *s3.Bucket, m *sandbox.Instance) bool {
	for key := range bucket.Objects() {
		if strings.HasSuffix(key, m.ID+".closed.json") {
			return true
		}
	}
	return false
}

func TestWhichFailuresAreRunAgainOnTheLedgersWord(t *testing.T) {
	const untagged, forgotten = 30 * minute, 5 * hour
	for _, c := range []struct {
		name      string
		fail      func(workflow)
		firstPass time.Duration // after the failure. The run finishes a day later
		rerun     bool
	}{
		{"a reclaim, seen at once", func(w workflow) { w.m.Reclaim() }, minute, true},
		{"a reclaim, seen without its tags", func(w workflow) { w.m.Reclaim() }, untagged, true},
		{"a shutdown that nobody saw, and may have been a person's", func(w workflow) { w.m.Reclaim() }, forgotten, false},
		{"the same, where it failed a step", func(w workflow) { w.m.Terminate(); w.train.Finish(sandbox.Failure, sandbox.ShutdownSignal) }, forgotten, false},
		{"exit 75 that nobody saw", func(w workflow) { w.exit(sandbox.ExitCode(75)) }, forgotten, true},
		{"a silent runner that nobody saw", func(w workflow) { w.m.Crash(); w.m.Reclaim() }, forgotten, true},
		{"its own failure that nobody saw", func(w workflow) { w.exit(sandbox.ExitCode(1)) }, forgotten, false},
		{"a stall, which only the console shows", func(w workflow) { w.m.PowerOff("runnerctl: ended reason=stall\n") }, untagged, false},
		{"a forced stop, seen at once", func(w workflow) { w.m.SetTag("runnerctl:ended", "stop"); w.m.Crash(); w.m.Terminate() }, minute, false},
		{"a forced stop, seen without its tags", func(w workflow) { w.m.SetTag("runnerctl:ended", "stop"); w.m.Crash(); w.m.Terminate() }, untagged, false},
		{"a forced stop that nobody saw", func(w workflow) { w.m.SetTag("runnerctl:ended", "stop"); w.m.Terminate() }, forgotten, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			withLedger(t, func(t *testing.T, s *scene, bucket *s3.Bucket) {
				w := s.workflow(spec{Retries: 1})
				other := w.run.AddJob(sandbox.JobSpec{Name: "docs", Hosted: true})
				s.pass()
				c.fail(w)
				time.Sleep(c.firstPass)
				s.pass()
				time.Sleep(24 * hour)
				s.pass()
				other.Finish(sandbox.Success)
				w.run.Complete(w.train.Conclusion())
				time.Sleep(2 * minute)
				s.pass()
				s.pass()
				if rerun := w.run.Attempt() == 2; rerun != c.rerun || !isClosed(bucket, w.m) {
					t.Errorf("the run is at attempt %d, and closed is %t", w.run.Attempt(), isClosed(bucket, w.m))
				}
			})
		})
	}
}

func TestTheLedgerKeepsRetriesForAWeekendAndNoLonger(t *testing.T) {
	for absence, attempts := range map[time.Duration]int{64 * hour: 2, 7 * 24 * hour: 1} {
		withLedger(t, func(t *testing.T, s *scene, _ *s3.Bucket) {
			s.opts.Scopes = []runner.Scope{runner.NewScope("github.com", "acme", "*")} // which EC2 no longer helps to expand
			w := s.workflow(spec{Retries: 1})
			s.pass()
			w.exit(sandbox.ExitCode(75))
			w.run.Complete(sandbox.Failure)
			time.Sleep(absence)
			if s.pass(); w.run.Attempt() != attempts {
				t.Errorf("after %v the run is at attempt %d", absence, w.run.Attempt())
			}
		})
	}
}

func TestAnEndThatEC2HasForgottenIsEstimatedFromItsJob(t *testing.T) {
	withLedger(t, func(t *testing.T, s *scene, bucket *s3.Bucket) {
		w := s.workflow(spec{})
		s.pass()
		time.Sleep(hour)
		w.exit(sandbox.ExitCode(1))
		time.Sleep(3 * hour)
		s.pass()
		e := s.entry(w.m)
		if !e.End.Estimated || math.Abs(e.End.At.Sub(w.m.Ending().At).Seconds()) > 1 || !isClosed(bucket, w.m) || e.Workflow != "gpu" || e.Actor != sandbox.Actor {
			t.Errorf("got %+v, %+v", e, e.End)
		}
		if a := why.Explain(t.Context(), s.reconciler(), w.m.ID).Accounts; len(a) != 1 || !a[0].FromLedger || !a[0].Estimated {
			t.Errorf("got %+v", a)
		}
	})
}

func TestAnEntryStaysOpenWhileItsMachineMayStillRun(t *testing.T) {
	for name, hide := range map[string]func(*scene, *sandbox.Instance){
		"in a region that fails": func(s *scene, _ *sandbox.Instance) {
			s.Inject(sandbox.Match{Op: "DescribeInstances"}, sandbox.Fault{Status: http.StatusServiceUnavailable})
		},
		"in a region that the pass does not read": func(s *scene, _ *sandbox.Instance) { s.opts.Regions = []string{"us-west-2"} },
		"in another account":                      func(_ *scene, m *sandbox.Instance) { m.HideFor(24 * hour) },
		"without its tags":                        func(_ *scene, m *sandbox.Instance) { m.DeleteTag("runnerctl:schema") },
	} {
		t.Run(name, func(t *testing.T) {
			withLedger(t, func(t *testing.T, s *scene, _ *s3.Bucket) {
				w := s.workflow(spec{})
				s.pass()
				hide(s, w.m)
				time.Sleep(2 * hour)
				if s.reconciler().Pass(t.Context()); s.entry(w.m).End != nil {
					t.Errorf("got %+v", s.entry(w.m).End)
				}
			})
		})
	}
}

func TestAnExtendedDeadlineReachesTheLedger(t *testing.T) {
	withLedger(t, func(t *testing.T, s *scene, _ *s3.Bucket) {
		w := s.workflow(spec{})
		s.pass()
		time.Sleep(minute)
		w.m.SetTag("runnerctl:deadline", s.in(20*hour))
		if s.pass(); !s.entry(w.m).Deadline.Equal(s.Now().Add(20 * hour)) {
			t.Errorf("got %+v", s.entry(w.m))
		}
	})
}

func TestAMachineIsBilledFromItsFirstLaunchHoweverLongBeforeThatItWasTagged(t *testing.T) {
	withLedger(t, func(t *testing.T, s *scene, _ *s3.Bucket) {
		w, launched := s.workflow(spec{Age: 10 * minute}), s.Now().Add(-10*minute)
		w.m.SetTag("runnerctl:created", s.in(-hour))
		s.pass()
		time.Sleep(hour)
		w.m.Stop()
		w.m.Restart()
		w.m.Terminate()
		if s.pass(); !s.entry(w.m).Launched.Equal(launched) {
			t.Errorf("it counts from %v, want %v", s.entry(w.m).Launched, launched)
		}
	})
}

func TestASlowPassVouchesForAMachineOnlyUntilItListedIt(t *testing.T) {
	withLedger(t, func(t *testing.T, s *scene, _ *s3.Bucket) {
		w, listed := s.workflow(spec{}), s.Now()
		s.AfterNext(sandbox.Match{Op: "ListRunners"}, func(sandbox.Call) { time.Sleep(20 * time.Second) })
		if s.pass(); !s.entry(w.m).Alive.Equal(listed) {
			t.Errorf("it is said to have run until %v, want %v", s.entry(w.m).Alive, listed)
		}
	})
}

func TestAPassThatCannotReadEC2sClockRollsUpNoDay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(hour) // into a day that EC2's clock has not reached
		s, bucket := newBubbleScene(t, sandbox.Options{Start: time.Now().Add(-3 * hour)}), s3.New(s3.Options{})
		s.opts.Ledger = ledgerIn(t, bucket)
		w := s.workflow(spec{})
		s.pass()
		mend := s.Inject(sandbox.Match{Service: sandbox.EC2}, sandbox.Fault{Drop: true})
		s.failingPass("cannot list instances")
		mend()
		w.m.Terminate()
		if s.pass(); s.entry(w.m).End == nil {
			t.Errorf("its end is hidden: %v", slices.Collect(maps.Keys(bucket.Objects())))
		}
	})
}

func TestTheEndOfAStoppedMachineIsEstimatedOnceItsTerminationHidesIt(t *testing.T) {
	withLedger(t, func(t *testing.T, s *scene, bucket *s3.Bucket) {
		seen, stoppedAt := s.workflow(spec{}).m, s.Now()
		seen.Stop()
		time.Sleep(10 * minute)
		s.pass()
		unseen := s.workflow(spec{}).m
		unseen.Stop()
		bucket.Inject(s3.Put, s3.Fault{Status: http.StatusForbidden})
		s.failingPass("s3:PutObject")
		bucket.Mend()
		s.pass()
		if end := s.entry(seen).End; end.Estimated || !end.At.Equal(stoppedAt) || !s.entry(unseen).End.Estimated {
			t.Errorf("the ends are %+v and %+v", end, s.entry(unseen).End)
		}
	})
}

func TestAnEntryStaysOpenForAPriceOnlyWhileItsLookupMayYetSucceed(t *testing.T) {
	for name, c := range map[string]struct {
		fault    sandbox.Fault
		lasts    time.Duration
		hasPrice bool
	}{
		"an outage":          {sandbox.Fault{Status: http.StatusServiceUnavailable}, hour, true},
		"late replies":       {sandbox.Fault{Delay: minute}, hour, true},
		"an outage of a day": {sandbox.Fault{Status: http.StatusServiceUnavailable}, 25 * hour, false},
		"a denial":           {sandbox.Fault{Code: "AccessDeniedException"}, 10 * minute, false},
	} {
		withLedger(t, func(t *testing.T, s *scene, bucket *s3.Bucket) {
			mend := s.Inject(sandbox.Match{Op: "GetProducts"}, c.fault)
			w := s.workflow(spec{})
			w.exit(sandbox.ExitCode(1))
			w.run.Complete(sandbox.Failure)
			s.pass()
			time.Sleep(c.lasts)
			s.pass()
			mend()
			if s.pass(); !isClosed(bucket, w.m) || (s.entry(w.m).Hourly != nil) != c.hasPrice {
				t.Errorf("%s: closed is %t, and the prices are %+v", name, isClosed(bucket, w.m), s.entry(w.m).Prices)
			}
		})
	}
}

func TestALedgerThatHangsNeverDelaysTheNextPass(t *testing.T) {
	for _, op := range []s3.Op{s3.List, s3.Put} {
		withLedger(t, func(t *testing.T, s *scene, bucket *s3.Bucket) {
			s.opts.Interval = 10 * time.Second
			w, reconciler := s.workflow(spec{}), s.reconciler()
			bucket.Inject(op, s3.Fault{Hang: true})
			var last r.Report
			passes := func() {
				for range 20 {
					next := time.Now().Add(s.opts.Interval)
					if last = reconciler.Pass(t.Context()); time.Now().After(next) {
						t.Fatalf("%s: a pass ran %v over", op, time.Since(next))
					}
					time.Sleep(time.Until(next))
				}
			}
			if passes(); len(last.Problems) != 1 {
				t.Fatalf("%s: the problems are %v", op, last.Problems)
			}
			bucket.Mend()
			if passes(); len(last.Problems) > 0 || s.entry(w.m).Hourly == nil {
				t.Errorf("%s: the problems are %v", op, last.Problems)
			}
		})
	}
}

func TestSettleEndsAMachineOnTimeAndThenWaitsForTheLedger(t *testing.T) {
	withLedger(t, func(t *testing.T, s *scene, bucket *s3.Bucket) {
		s.opts.Interval = r.SettleInterval
		m, _ := s.machine(spec{Runner: sandbox.RunnerOffline, Tags: s.marked("offline", 5*minute-10*time.Second)})
		bucket.Inject(s3.List, s3.Fault{Hang: true})
		began, reconciler := s.Now(), s.reconciler()
		report := reconciler.Settle(t.Context(), reconciler.Pass(t.Context()), func(int, time.Time) {})
		if !m.Ended() || m.Ending().At.Sub(began) > 12*time.Second || len(report.Problems) != 1 {
			t.Errorf("it ended as %+v, with problems %v", m.Ending(), report.Problems)
		}
	})
}

// extraCalls is what a ledger adds to a pass over healthy machines that it has already.
func extraCalls(tb testing.TB, machines int, latency time.Duration, measure func(pass func())) (github, others int) {
	s, bucket := newBubbleScene(tb, sandbox.Options{}), s3.New(s3.Options{Latency: latency})
	for range machines {
		s.AddMachine(spec{Working: true})
	}
	calls := func(book *ledger.Ledger, measure func(pass func())) (github, all int) {
		before, toBucket := len(s.Calls()), bucket.Calls(s3.Any)
		s.opts.Ledger = book
		measure(func() { s.pass() })
		made := s.Calls()[before:]
		return made.Count(sandbox.Match{Service: sandbox.GitHub}), len(made) + bucket.Calls(s3.Any) - toBucket
	}
	calls(ledgerIn(tb, bucket), once)
	githubWithout, allWithout := calls(nil, once)
	githubWith, allWith := calls(ledgerIn(tb, bucket), measure)
	return githubWith - githubWithout, allWith - githubWith - (allWithout - githubWithout)
}

func once(pass func()) { pass() }

func TestALedgerAddsFewCallsToAPassOverHealthyMachines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if github, others := extraCalls(t, 1000, 0, once); github != 0 || others < 1 || others > 10 {
			t.Errorf("it adds %d calls to GitHub, and %d others", github, others)
		}
	})
}

func BenchmarkLedger(b *testing.B) {
	github, others := extraCalls(b, 1000, callLatency, func(pass func()) {
		b.ResetTimer()
		pass()
		b.StopTimer()
	})
	b.ReportMetric(float64(github), "more-github-calls")
	b.ReportMetric(float64(others), "more-other-calls")
}
