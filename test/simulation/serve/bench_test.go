package serve

import (
	"fmt"
	"net/http"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/internal/sandbox"
)

var (
	benchOptions = sandbox.Options{Latency: 50 * time.Millisecond, Throttle: true}

	launchCall    = sandbox.Match{Op: "RunInstances", Writes: true}
	terminateCall = sandbox.Match{Op: "TerminateInstances", Writes: true}
)

func manyPools(count int, like pool) (pools []pool) {
	for i := range count {
		like.name = fmt.Sprint("pool", i)
		pools = append(pools, like)
	}
	return pools
}

// serveInRealTime returns once serve waits for its first job.
func serveInRealTime(b *testing.B, boot sandbox.Boot) *world {
	w := newWorld(b, benchOptions, []pool{gpu(100, 0)})
	b.Cleanup(w.close)
	w.setBoot(boot)
	w.serve()
	w.wait(step)
	return w
}

// accepted waits until so many calls have succeeded, and returns when the last did.
func (w *world) accepted(count int, match sandbox.Match) time.Time {
	var calls sandbox.Calls
	w.waitFor(fmt.Sprint(count, " calls have succeeded"), 2*time.Minute, func() bool {
		calls = slices.DeleteFunc(w.Calls().Where(match), func(c sandbox.Call) bool { return c.Code != "" })
		return len(calls) >= count
	})
	return calls[count-1].Time
}

func BenchmarkOneJob(b *testing.B) {
	w := serveInRealTime(b, sandbox.Boot{After: time.Second})
	var toLaunch, toTerminate time.Duration
	for b.Loop() {
		w.ResetCalls()
		j := w.queue("gpu", 1, time.Hour)[0]
		toLaunch += w.accepted(1, launchCall).Sub(j.queued)
		completed := w.Now()
		j.Finish(sandbox.Success)
		toTerminate += w.accepted(1, terminateCall).Sub(completed)
	}
	b.ReportMetric(toLaunch.Seconds()/float64(b.N), "s-to-launch")
	b.ReportMetric(toTerminate.Seconds()/float64(b.N), "s-to-terminate")
}

func BenchmarkAHundredJobs(b *testing.B) {
	const jobs, burst, perSecond = 100, 5, 2.0 // EC2's bucket for RunInstances
	var took time.Duration
	for b.Loop() {
		w := serveInRealTime(b, sandbox.Boot{After: bootTime})
		queued := w.queue("gpu", jobs, time.Hour)[0].queued
		took += w.accepted(jobs, launchCall).Sub(queued)
	}
	b.ReportMetric(took.Seconds()/float64(b.N), "s-to-last-launch")
	b.ReportMetric(took.Seconds()/float64(b.N)/((jobs-burst)/perSecond), "of-the-throttle")
}

// inSimulatedTime lets a benchmark use synctest, which takes only a *testing.T.
func inSimulatedTime(b *testing.B, measure func(*world), pools ...pool) {
	test := testing.InternalTest{Name: b.Name(), F: func(t *testing.T) { playIn(t, benchOptions, measure, pools...) }}
	for b.Loop() {
		if !testing.RunTests(func(_, _ string) (bool, error) { return true, nil }, []testing.InternalTest{test}) {
			b.FailNow()
		}
	}
}

// quotaOfAnIdleHour counts the calls that GitHub charges for: all but the conditional reads that found no change.
func (w *world) quotaOfAnIdleHour() int {
	w.serve()
	w.wait(10 * time.Minute)
	w.ResetCalls()
	w.wait(time.Hour)
	return len(slices.DeleteFunc(w.Calls().Where(sandbox.Match{Service: sandbox.GitHub}), func(c sandbox.Call) bool { return c.Status == 304 }))
}

func TestAnIdleHourSpendsLittleOfGitHubsQuota(t *testing.T) {
	play(t, func(w *world) {
		if calls := w.quotaOfAnIdleHour(); calls == 0 || calls >= 200 {
			t.Errorf("it took %d calls", calls)
		}
	}, manyPools(10, gpu(3, 1))...)
}

func BenchmarkAnIdleHour(b *testing.B) {
	for _, warm := range []int{0, 1} {
		b.Run(fmt.Sprint("warm=", warm), func(b *testing.B) {
			var calls int
			var writes int
			inSimulatedTime(b, func(w *world) {
				calls = w.quotaOfAnIdleHour()
				writes = w.Calls().Count(sandbox.Match{Op: "PutParameter"})
			}, manyPools(100, gpu(3, warm))...)
			b.ReportMetric(float64(calls), "github-calls")
			b.ReportMetric(float64(writes), "ssm-writes")
		})
	}
}

// callsWhileAMatrixEnds ends 100 of a run's 256 jobs within a minute. It returns the calls to GitHub's API, and the slowest termination.
func (w *world) callsWhileAMatrixEnds(result sandbox.Conclusion) (calls int, slowest time.Duration) {
	w.truths.every = time.Hour
	w.serve()
	run := w.AddRun(sandbox.RunSpec{})
	jobs := lo.Times(256, func(i int) *job { return w.queueIn(run, fmt.Sprint("cell ", i), time.Hour, "gpu") })
	w.waitFor("all have started", 10*time.Minute, func() bool { return lo.EveryBy(jobs, func(j *job) bool { return !j.started.IsZero() }) })
	w.ResetCalls()
	for _, j := range jobs[:100] {
		j.Finish(result)
		time.Sleep(600 * time.Millisecond)
	}
	calls = w.Calls().Count(sandbox.Match{Service: sandbox.GitHub})
	time.Sleep(time.Minute)
	for _, j := range jobs[:100] {
		m, _ := lo.Find(w.machines, func(m *machine) bool { return m.Runner() == j.Runner() })
		slowest = max(slowest, m.Ending().At.Sub(j.Ended()))
	}
	return calls, slowest
}

func TestTheEndOfAMatrixTakesFewCalls(t *testing.T) {
	t.Parallel()
	playIn(t, benchOptions, func(w *world) {
		w.watch = time.Minute
		if calls, _ := w.callsWhileAMatrixEnds(sandbox.Success); calls >= 300 {
			t.Errorf("it took %d calls", calls)
		}
	}, gpu(256, 0))
}

func BenchmarkTheEndOfAMatrix(b *testing.B) {
	for _, result := range []sandbox.Conclusion{sandbox.Success, sandbox.Cancelled} {
		b.Run(string(result), func(b *testing.B) {
			inSimulatedTime(b, func(w *world) {
				calls, slowest := w.callsWhileAMatrixEnds(result)
				b.ReportMetric(float64(calls), "github-calls")
				b.ReportMetric(slowest.Seconds(), "s-to-terminate")
			}, gpu(256, 0))
		})
	}
}

func BenchmarkASilentRegion(b *testing.B) {
	inSimulatedTime(b, func(w *world) {
		w.serve()
		w.wait(time.Minute)
		w.Inject(sandbox.Match{Region: "us-east-1"}, sandbox.Fault{Hang: true})
		queued := w.queue("gpu", 1, time.Hour)[0].queued
		b.ReportMetric(w.accepted(1, sandbox.Match{Op: "RunInstances", Region: "us-east-2"}).Sub(queued).Seconds(), "s-to-launch")
	}, gpu(3, 0).with(inRegions("us-east-1", "us-east-2")))
}

// callsOfALockedOutHour counts all calls to GitHub's API, once serve has begun to be refused.
func (w *world) callsOfALockedOutHour(lockOut func()) int {
	w.serve()
	w.wait(time.Minute)
	lockOut()
	w.wait(20 * time.Minute)
	w.ResetCalls()
	w.wait(time.Hour)
	return len(lo.Reject(w.Calls().Where(sandbox.Match{Service: sandbox.GitHub}), func(c sandbox.Call, _ int) bool { return c.Status == http.StatusNotModified }))
}

func TestPoolsThatCannotSignInTryTogether(t *testing.T) {
	for name, lockOut := range map[string]func(*world){
		"a revoked token":   func(w *world) { w.RevokeToken(sandbox.Token) },
		"a lost permission": func(w *world) { w.Grant(sandbox.Administration, sandbox.NoAccess) },
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(w *world) {
				if calls := w.callsOfALockedOutHour(func() { lockOut(w) }); calls == 0 || calls >= 500 {
					t.Errorf("it took %d calls", calls)
				}
			}, manyPools(6, gpu(3, 0))...)
		})
	}
}

func BenchmarkALockedOutHour(b *testing.B) {
	inSimulatedTime(b, func(w *world) {
		b.ReportMetric(float64(w.callsOfALockedOutHour(func() { w.RevokeToken(sandbox.Token) })), "github-calls")
	}, manyPools(100, gpu(3, 0))...)
}

func liveMB() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the first only marks what pools hold
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc+stats.StackInuse) / 1e6
}

// BenchmarkAThousandMachines keeps 20 pools full, with jobs of one to two hours.
// The sandbox is in the same process, so serve's memory is what its exit sets free.
func BenchmarkAThousandMachines(b *testing.B) {
	defer debug.SetGCPercent(debug.SetGCPercent(100))
	const perPool = 50
	pools := manyPools(20, gpu(perPool, 0))
	for _, hours := range []time.Duration{4, 7, 24} {
		b.Run(fmt.Sprintf("%dh", hours), func(b *testing.B) {
			var held, launched, live float64
			inSimulatedTime(b, func(w *world) {
				w.watch = 5 * time.Minute
				p, queued := w.serve(), 0
				for ; w.Now().Sub(w.began) < hours*time.Hour; w.wait(time.Minute) {
					for _, pool := range pools {
						has := len(slices.DeleteFunc(slices.Clone(w.jobs), func(j *job) bool { return j.label != pool.name }))
						for range min(perPool-has, 2) {
							queued++
							w.queue(pool.name, 1, time.Hour+time.Duration(queued%55)*time.Minute)
						}
					}
					w.ResetCalls()
				}
				launched, live, held = float64(len(w.Instances())), float64(len(w.Live())), liveMB()
				p.kill()
				p.Controller = nil
				held -= liveMB()
			}, pools...)
			b.ReportMetric(held, "live-MB")
			b.ReportMetric(live, "machines-at-the-end")
			b.ReportMetric(launched, "launches")
		})
	}
}
