package serve

import (
	"fmt"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/internal/sandbox/connect"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/status"
	"github.com/runnerctl/runnerctl/runner"
)

func TestJobsRunDespite(t *testing.T) {
	for name, troubles := range map[string]sandbox.ScaleSetTroubles{
		"a count of zero":                {ZeroAssigned: true},
		"lost messages":                  {LoseMessages: true},
		"repeated messages":              {RepeatMessages: true},
		"late completions":               {LateCompletions: true},
		"refreshes that all fail":        {NoRefresh: true},
		"late starts":                    {LateStarts: true},
		"removals that are not refused":  {RemoveBusyRunners: true},
		"having to be acquired":          {Acquiring: true},
		"lost offers":                    {Acquiring: true, LoseMessages: true},
		"a count of zero and late start": {ZeroAssigned: true, LateStarts: true},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(w *world) {
				w.SetScaleSetTroubles(troubles)
				w.serve()
				jobs := w.queue("gpu", 3, 40*time.Minute)
				w.settle()
				for _, j := range jobs {
					expect(w, "a job", j.Conclusion(), sandbox.Success)
					if j.waited() > bootTime+2*time.Minute {
						t.Errorf("a job waited %v", j.waited())
					}
				}
				expect(w, "machines", len(w.Instances()), 3)
			}, gpu(10, 0))
		})
	}
}

func TestJobsRunAfter(t *testing.T) {
	passing := func(troubles sandbox.ScaleSetTroubles) func(*world) {
		return func(w *world) {
			w.SetScaleSetTroubles(troubles)
			w.ScaleSet("gpu").DropSession()
			w.ResetCalls()
			w.wait(10 * time.Minute)
			if calls := w.Calls().Count(sandbox.Match{Service: sandbox.ScaleSets}); calls > 200 {
				w.t.Errorf("%d calls in ten minutes are no back-off", calls)
			}
			w.SetScaleSetTroubles(sandbox.ScaleSetTroubles{})
		}
	}
	outage := func(service sandbox.Service) func(*world) {
		return func(w *world) {
			defer w.Inject(sandbox.Match{Service: service}, sandbox.Fault{Status: 503})()
			w.wait(20 * time.Minute)
		}
	}
	for name, trouble := range map[string]func(*world){
		"the set is deleted":       func(w *world) { w.ScaleSet("gpu").Delete() },
		"the session is dropped":   func(w *world) { w.ScaleSet("gpu").DropSession() },
		"an unreadable message":    func(w *world) { w.ScaleSet("gpu").SendUnreadable() },
		"polls with no body":       passing(sandbox.ScaleSetTroubles{EmptyPolls: true}),
		"sessions with no queue":   passing(sandbox.ScaleSetTroubles{NoQueue: true}),
		"an outage of the service": outage(sandbox.ScaleSets),
		"an outage of the API":     outage(sandbox.GitHub),
		"an outage of EC2":         outage(sandbox.EC2),
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(w *world) {
				w.serve()
				working := w.queue("gpu", 1, time.Hour)[0]
				w.wait(5 * time.Minute)
				trouble(w)
				later := w.queue("gpu", 2, time.Minute)
				w.settle()
				expect(w, "the job that was working", working.Conclusion(), sandbox.Success)
				for _, j := range later {
					if j.Conclusion() != sandbox.Success || j.waited() > bootTime+2*time.Minute {
						t.Errorf("a later job waited %v, for %s", j.waited(), j.Conclusion())
					}
				}
			}, gpu(5, 1))
		})
	}
}

func TestAFalseCompletionEndsNoJob(t *testing.T) {
	play(t, func(w *world) {
		w.SetScaleSetTroubles(sandbox.ScaleSetTroubles{RemoveBusyRunners: true})
		w.serve()
		j := w.queue("gpu", 1, time.Hour)[0]
		w.wait(5 * time.Minute)
		j.Runner().SetBusy(false)
		w.ScaleSet("gpu").Announce("JobCompleted", j.Job, j.Runner())
		w.settle()
		expect(w, "the job", j.Conclusion(), sandbox.Success)
		expect(w, "machines", len(w.Instances()), 1)
	}, gpu(3, 0))
}

func TestAMachineThatNeverConnectsIsReplacedAtTheBootTimeout(t *testing.T) {
	play(t, func(w *world) {
		w.setBoot(sandbox.Boot{Never: true})
		w.serve()
		j := w.queue("gpu", 1, time.Minute)[0]
		w.wait(time.Minute)
		w.live("gpu")[0].hang()
		w.setBoot(sandbox.Boot{After: bootTime})
		w.waitForJobs(bootTimeout + bootTime + 2*time.Minute)
		expect(w, "the job", j.Conclusion(), sandbox.Success)
	}, gpu(1, 0))
}

// The bound that docs/serve.md states: two rounds of a full pool, and then under one machine.
func TestWasteIsBounded(t *testing.T) {
	const maxMachines = 8
	for name, c := range map[string]struct {
		troubles   sandbox.ScaleSetTroubles
		boot       sandbox.Boot
		jobs, warm int
		reason     status.Reason
	}{
		"a count that is too high":  {troubles: sandbox.ScaleSetTroubles{ExtraAssigned: 50}, reason: status.UnusedIdlers},
		"an image that never boots": {boot: sandbox.Boot{Never: true}, jobs: 20, reason: status.FailedBoots},
		"a boot that fails at once": {boot: sandbox.Boot{PowerOff: true, After: 20 * time.Second}, warm: maxMachines, reason: status.FailedBoots},
		"idle runners removed":      {troubles: sandbox.ScaleSetTroubles{DropIdleRunners: time.Minute}, warm: maxMachines, reason: status.UnusedIdlers},
		"runners that get no work":  {troubles: sandbox.ScaleSetTroubles{OutdatedRunners: true}, jobs: 20, reason: status.UnusedIdlers},
	} {
		for how, restartEvery := range map[string]time.Duration{"": 4 * time.Hour, ", with restarts": 20 * time.Minute} {
			t.Run(name+how, func(t *testing.T) {
				play(t, func(w *world) {
					w.watch, w.truths.every = time.Minute, 13*time.Minute
					if w.SetScaleSetTroubles(c.troubles); c.boot.Never || c.boot.PowerOff {
						w.setBoot(c.boot)
					}
					w.queue("gpu", c.jobs, time.Minute)
					for w.Now().Sub(w.began) < 4*time.Hour {
						p := w.serve()
						w.wait(restartEvery)
						p.terminate()
					}
					all, later := w.machineHours(w.began), w.machineHours(w.began.Add(time.Hour))/3
					t.Logf("%.1f machine-hours in four hours, and %.2f an hour after the first", all, later)
					if rounds := 2 * maxMachines * (bootTimeout + idleTimeout).Hours(); later >= 1 || all > rounds+4 {
						t.Error("that is over the bound")
					}
					if len(w.lines(`backing off" pool=gpu reason=`+string(c.reason))) == 0 {
						t.Errorf("the log does not give %s as a reason", c.reason)
					}

					w.SetScaleSetTroubles(sandbox.ScaleSetTroubles{})
					w.setBoot(sandbox.Boot{After: bootTime})
					w.serve()
					w.settle()
				}, gpu(maxMachines, c.warm))
			})
		}
	}
}

func TestAWrongCountDelaysNoRealJob(t *testing.T) {
	play(t, func(w *world) {
		w.SetScaleSetTroubles(sandbox.ScaleSetTroubles{ExtraAssigned: 50})
		w.serve()
		w.wait(2 * time.Hour)
		w.queue("gpu", 6, time.Minute)
		w.waitForJobs(bootTime + time.Minute + 3*step)
	}, gpu(8, 0))
}

func TestASecondJobAfterACancelIsKept(t *testing.T) {
	for _, scope := range []runner.Scope{connect.Repo, connect.Org} {
		for _, shown := range []sandbox.Status{sandbox.Online, sandbox.Offline} {
			t.Run(fmt.Sprint(scope.Name(), " ", shown), func(t *testing.T) {
				play(t, func(w *world) {
					w.scope = scope
					w.serve()
					first := w.queue("gpu", 1, time.Hour)[0]
					second := w.queueIn(w.AddRun(sandbox.RunSpec{Repo: lo.Ternary(scope.IsOrg(), "acme/web", "")}), "train", time.Hour, "gpu")
					w.Inject(sandbox.Match{Op: "ListRepositories"}, sandbox.Fault{Status: 502}) // so that nothing finds the second job
					w.wait(bootTime + step)
					on := lo.CoalesceOrEmpty(first.Runner(), second.Runner())
					on.TakeSecondJob()
					on.SetStatus(shown)
					w.waitForJobs(time.Hour + time.Minute)
					expect(w, "the second job", second.Conclusion(), sandbox.Success)
					expect(w, "its runner", second.Runner(), on)
				}, gpu(1, 0))
			})
		}
	}
}

func TestARunnerThatStaysBusyAfterACancelGivesUpItsPlace(t *testing.T) {
	for _, scope := range []runner.Scope{connect.Repo, connect.Org} {
		t.Run(scope.Name(), func(t *testing.T) {
			play(t, func(w *world) {
				w.scope = scope
				w.serve()
				jobs := w.queue("gpu", 2, time.Hour)
				w.wait(5 * time.Minute)
				stuck, _ := lo.Find(w.live("gpu"), func(m *machine) bool { return m.Runner() == jobs[0].Runner() })
				stuck.hung = true // its guard sees a worker that never exits
				stuck.Runner().StickBusy()
				jobs[0].Run().Cancel()
				w.wait(14 * time.Minute)
				expect(w, "it has ended while another job could be on it", stuck.Ended(), false)
				w.waitFor("it has ended", 8*time.Minute, stuck.Ended)
				w.waitForJobs(time.Hour)
				expect(w, "the other job", jobs[1].Conclusion(), sandbox.Success)
			}, gpu(2, 0))
		})
	}
}

func TestOneRegionsTroubleStopsNoLaunch(t *testing.T) {
	for name, c := range map[string]struct {
		region  string
		fault   sandbox.Fault
		atStart bool
	}{
		"the second fails from the start": {"us-east-2", sandbox.Fault{Status: 503}, true},
		"the first hangs from the start":  {"us-east-1", sandbox.Fault{Hang: true}, true},
		"the first begins to hang":        {"us-east-1", sandbox.Fault{Hang: true}, false},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(w *world) {
				if !c.atStart {
					w.serve()
					w.wait(time.Minute)
				}
				mend := w.Inject(sandbox.Match{Region: c.region}, c.fault)
				if c.atStart {
					w.serve()
				}
				w.queue("gpu", 1, time.Minute)
				w.waitFor("a machine is launched", time.Minute-step, func() bool { return len(w.Instances()) == 1 })
				w.waitForJobs(5 * time.Minute)
				mend()
				w.wait(4 * time.Minute)
				w.queue("gpu", 1, time.Minute)
				w.waitForJobs(5 * time.Minute)
				expect(w, "the region once it is back", w.Instances()[1].Launch().Region, "us-east-1")
			}, gpu(3, 0).with(inRegions("us-east-1", "us-east-2")))
		})
	}
}
