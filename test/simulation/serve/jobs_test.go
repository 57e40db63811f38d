package serve

import (
	"strings"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/controller"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/status"
)

func TestAJobGetsAMachineThatEndsWithIt(t *testing.T) {
	play(t, func(w *world) {
		w.serve()
		w.wait(time.Minute)
		expect(w, "machines before a job", len(w.Instances()), 0)

		j := w.queue("gpu", 1, 10*time.Minute)[0]
		w.wait(5 * time.Minute)
		m := w.live("gpu")[0]
		expect(w, "the wait", j.waited(), bootTime)
		expect(w, "the run tag", m.Tag(cloud.TagRun)+"/attempts/1", j.Run().URL())
		w.waitForJobs(10 * time.Minute)
		w.wait(time.Second)

		expect(w, "who ended it", m.Ending().By, sandbox.ByAPI)
		expect(w, "its reason", m.Tag(cloud.TagEnded), "finished")
		w.wait(time.Hour)
		expect(w, "machines", len(w.Instances()), 1)
		expect(w, "schedules", len(w.Schedules()), 0)
		expect(w, "warnings and errors", len(w.lines("level=WARN"))+len(w.lines("level=ERROR")), 0)
		story := strings.Join(w.lines("job ended"), "")
		for _, want := range []string{"result=succeeded", "queued=", "launched=", "online=", "started=", "ended=", "cost_usd=0.10"} {
			if !strings.Contains(story, want) {
				t.Errorf("%q lacks %q", story, want)
			}
		}
	}, gpu(3, 0))
}

func TestJobsBeyondTheLimitWaitTheirTurn(t *testing.T) {
	play(t, func(w *world) {
		p := w.serve()
		w.queue("gpu", 7, 10*time.Minute)
		w.wait(5 * time.Minute)
		expect(w, "machines", len(w.live("gpu")), 3)
		expect(w, "working", p.status("gpu").Machines[controller.Working], 3)
		expect(w, "jobs that wait for room", p.status("gpu").Waiting[status.MaxMachines], 4)
		expect(w, "dollars an hour", *p.status("gpu").Hourly, 3*sandbox.Price("g4dn.xlarge"))
		w.waitForJobs(31 * time.Minute)
		expect(w, "machines in all", len(w.Instances()), 7)
	}, gpu(3, 0))
}

func TestAJobTooShortToBeSeenCostsOneMachine(t *testing.T) {
	play(t, func(w *world) {
		w.serve()
		for range 5 {
			w.queue("gpu", 2, 0)
			w.waitForJobs(bootTime + 2*step)
		}
		w.settle()
		expect(w, "machines", len(w.Instances()), 10)
		expect(w, "warnings and errors", len(w.lines("level=WARN"))+len(w.lines("level=ERROR")), 0)
	}, gpu(10, 0))
}

func TestACancelledJobsMachineTakesTheNextOrIdlesOut(t *testing.T) {
	play(t, func(w *world) {
		w.serve()
		cancelled := w.queue("gpu", 2, time.Minute)
		w.wait(30 * time.Second)
		for _, j := range cancelled {
			j.Run().Cancel()
		}
		w.wait(5 * time.Minute)
		next := w.queue("gpu", 1, time.Minute)[0]
		w.settle()
		expect(w, "the next job's wait", next.waited(), step)
		expect(w, "machines", len(w.Instances()), 2)

		w.queue("gpu", 3, time.Minute)
		w.waitForJobs(bootTime + time.Minute + 2*step)
	}, gpu(3, 0))
}

func TestARefusedJobWaitsWithItsReasonAndHoldsUpNoOtherPool(t *testing.T) {
	cpu := pool{name: "cpu", Limits: controller.Limits{MaxMachines: 2}, change: func(o *cloud.Spec) { o.InstanceTypes = []string{"g5.xlarge"} }}
	for code, reason := range map[string]status.Reason{"InsufficientInstanceCapacity": status.NoCapacity, "VcpuLimitExceeded": status.Quota} {
		t.Run(code, func(t *testing.T) {
			play(t, func(w *world) {
				p := w.serve()
				lift := w.Refuse(sandbox.Refusal{Type: "g4dn.xlarge", Code: code})
				w.queue("gpu", 3, time.Minute)
				w.wait(time.Minute)
				other := w.queue("cpu", 1, time.Minute)[0]
				w.wait(time.Hour)
				expect(w, "the other pool's wait", other.waited(), bootTime)
				waiting := p.status("gpu").Waiting // GitHub does not tell of the jobs that it keeps back
				expect(w, "jobs wait for that reason alone", waiting[reason] > 0 && waiting[status.Booting] == 0, true)
				expect(w, "lines that give it", len(w.lines(`backing off" pool=gpu reason=`+string(reason))), 1)
				if left := len(w.Runners()); left > 1 {
					t.Errorf("%d runners are left registered", left)
				}
				lift()
				w.waitForJobs(6 * time.Minute)
			}, gpu(5, 0), cpu)
		})
	}
}

func TestASlowLaunchHoldsUpNeitherThePollNorAnEnding(t *testing.T) {
	play(t, func(w *world) {
		w.serve()
		first := w.queue("gpu", 1, time.Minute)[0]
		w.wait(2 * time.Minute)
		w.Inject(sandbox.Match{Op: "RunInstances"}, sandbox.Fault{Delay: 25 * time.Second})
		w.wait(20 * time.Second)
		w.queue("gpu", 1, time.Minute)
		w.waitFor("the first job is over", time.Minute, func() bool { return first.Status() == sandbox.Completed })
		w.wait(time.Second)
		expect(w, "who ended its machine", w.Instances()[0].Ending().By, sandbox.ByAPI)
		w.settle()
	}, gpu(3, 0))
}

func TestAFailedJobsMachineIsHeldAndKeepsItsPlace(t *testing.T) {
	held := gpu(1, 0)
	held.change = func(o *cloud.Spec) { o.Guest.HoldOnFailure = 30 * time.Minute }
	play(t, func(w *world) {
		p := w.serve()
		failing := w.queue("gpu", 1, time.Minute)[0]
		failing.result = sandbox.Failure
		w.waitForJobs(5 * time.Minute)
		m := w.live("gpu")[0]
		m.hung = true // so that it is serve that has to end it
		w.queue("gpu", 1, time.Minute)
		w.wait(10 * time.Minute)
		expect(w, "held machines", p.status("gpu").Machines[controller.Held], 1)

		p.terminate()
		w.serve()
		w.wait(19 * time.Minute)
		expect(w, "ended within the hold", m.Ended(), false)
		expect(w, "machines", len(w.Instances()), 1)
		w.waitFor("the hold is over", 3*time.Minute, m.Ended)
		w.waitForJobs(5 * time.Minute)
		w.wait(step)
		expect(w, "machines after a job that succeeded", len(w.live("gpu")), 0)
	}, held)
}

func TestAReclaimedJobIsRetriedOnAnotherMachine(t *testing.T) {
	spot := gpu(2, 0)
	spot.change = func(o *cloud.Spec) { o.Market, o.Retries = cloud.Spot, 1 }
	play(t, func(w *world) {
		w.serve()
		j := w.queue("gpu", 1, time.Hour)[0]
		w.wait(10 * time.Minute)
		w.live("gpu")[0].Reclaim()
		w.waitFor("the second attempt runs", 15*time.Minute, func() bool {
			return j.Run().Attempt() == 2 && j.Run().Job(j.Name).Status() == sandbox.InProgress
		})
		expect(w, "machines", len(w.Instances()), 2)
	}, spot)
}
