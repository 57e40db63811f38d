package serve

import (
	"fmt"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/internal/controller"
	"github.com/runnerctl/runnerctl/internal/sandbox"
)

func TestSIGTERMLeavesEverythingToTheNextCopy(t *testing.T) {
	play(t, func(w *world) {
		first := w.serve()
		working := w.queue("gpu", 1, 20*time.Minute)[0]
		w.wait(5 * time.Minute)
		booting := w.queue("gpu", 1, 20*time.Minute)[0]
		w.wait(20 * time.Second)
		first.terminate()
		expect(w, "the listener", w.ScaleSet("gpu").State().Listener, "")
		expect(w, "machines", len(w.live("gpu")), 2)

		queued := w.queue("gpu", 1, time.Minute)[0]
		w.serve()
		w.settle()
		for _, j := range []*job{working, booting, queued} {
			expect(w, "a job", j.Conclusion(), sandbox.Success)
		}
		expect(w, "machines in all", len(w.Instances()), 3)
	}, gpu(5, 0))
}

func TestASecondCopyWaitsAndTakesOver(t *testing.T) {
	play(t, func(w *world) {
		first := w.serve()
		w.wait(time.Minute)
		second := w.serve()
		w.queue("gpu", 1, time.Minute)
		w.wait(30 * time.Minute)
		expect(w, "the second stands by", second.status("gpu").Standby, true)
		expect(w, "machines", len(w.Instances()), 2)

		first.kill()
		w.waitFor("the second listens", takeover, func() bool { return second.status("gpu").Listening })
		w.wait(time.Hour)
		expect(w, "machines, with the warm one taken over", len(w.Instances()), 2)
		expect(w, "idle machines", len(w.idle("gpu")), 1)
	}, gpu(3, 1))
}

func TestACopyThatWakesAfterATakeoverGivesWay(t *testing.T) {
	play(t, func(w *world) {
		first := w.serve()
		w.wait(time.Minute)
		w.serve()
		first.freeze(10 * time.Minute)
		w.queue("gpu", 2, 30*time.Minute)
		w.wait(12 * time.Minute)
		expect(w, "the first stands by", first.status("gpu").Standby, true)
		w.settle()
		expect(w, "machines", len(w.Instances()), 2)
	}, gpu(4, 0))
}

func TestAKillAtAnyCallLosesNoJobAndLeaksNothing(t *testing.T) {
	t.Parallel()
	for call, killed := int64(1), true; killed; call++ {
		t.Run(fmt.Sprint(call), func(t *testing.T) {
			playIn(t, sandbox.Options{}, func(w *world) {
				w.watch = 2 * time.Minute
				first := w.serve()
				first.callsToLive.Store(call)
				j := w.queue("gpu", 1, 10*time.Second)[0]
				w.wait(bootTime + 25*time.Second)
				killed = first.dead.Load()
				first.kill()

				w.serve()
				w.waitForJobs(takeover + bootTime)
				w.waitFor("nothing is left", time.Hour, func() bool { return len(w.Live())+len(w.Runners()) == 0 })
				expect(w, "the job", j.Conclusion(), sandbox.Success)
				expect(w, "machines", len(w.Instances()), 1)
			}, gpu(3, 0))
		})
		if t.Failed() {
			return
		}
	}
}

func TestSIGTERMInsideAnyCallDelaysNoJob(t *testing.T) {
	t.Parallel()
	for call, struck := int64(1), true; struck && !t.Failed(); call++ {
		t.Run(fmt.Sprint(call), func(t *testing.T) {
			playIn(t, sandbox.Options{}, func(w *world) {
				w.watch = 2 * time.Minute
				first := w.serve()
				w.wait(step)
				first.callsToSIGTERM.Store(call)
				j := w.queue("gpu", 1, 10*time.Second)[0]
				w.wait(10 * time.Second)
				struck = first.terminated.Load()
				first.terminate()

				w.serve()
				w.waitForJobs(bootTime + 2*time.Minute)
				expect(w, "the job", j.Conclusion(), sandbox.Success)
				expect(w, "back-offs", len(w.lines("backing off")), 0)
			}, gpu(1, 0))
		})
	}
}

func TestAStandbyReconcilesARegionOfItsOwn(t *testing.T) {
	play(t, func(w *world) {
		w.serve()
		w.wait(time.Minute)
		w.adjust = func(o *controller.Options) { o.Regions = []string{"eu-west-1"} }
		standby := w.serve()
		w.wait(time.Minute)
		overdue := w.AddMachine(sandbox.MachineSpec{Region: "eu-west-1", Age: 24 * time.Hour})
		w.wait(time.Minute)
		expect(w, "it stands by", standby.status("gpu").Standby, true)
		expect(w, "the overdue machine has ended", overdue.Ended(), true)
	}, gpu(1, 0))
}
