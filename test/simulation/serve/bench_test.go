package serve

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"
	"time"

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
			inSimulatedTime(b, func(w *world) { calls = w.quotaOfAnIdleHour() }, manyPools(10, gpu(3, warm))...)
			b.ReportMetric(float64(calls), "github-calls")
		})
	}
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
