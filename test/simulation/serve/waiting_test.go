package serve

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/internal/controller"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/connect"
	"github.com/runnerctl/runnerctl/internal/status"
	"github.com/runnerctl/runnerctl/runner"
)

func TestAJobThatIsNeverAnnouncedGetsOneMachine(t *testing.T) {
	for _, warm := range []int{0, 1} {
		t.Run(fmt.Sprint("warm=", warm), func(t *testing.T) {
			play(t, func(w *world) {
				w.serve()
				w.wait(5 * time.Minute)
				j := w.queueStranded("gpu")
				w.settle()
				expect(w, "it waited a boot and a minute at most", j.waited() <= bootTime+time.Minute+step, true)
				expect(w, "machines", len(w.Instances()), 1+warm)
			}, gpu(3, warm))
		})
	}
}

func TestAJobThatGitHubKeepsFromThePoolCostsOneMachineAtMost(t *testing.T) {
	for want, group := range []sandbox.RunnerGroup{
		{Name: "research", Repos: []string{"acme/web"}},
		{Name: "research", Workflows: []string{"acme/ml/.github/workflows/other.yml@refs/heads/main"}},
	} {
		t.Run(fmt.Sprint(want), func(t *testing.T) {
			play(t, func(w *world) {
				w.scope = connect.Org
				w.AddRunnerGroup("acme", group)
				w.serve()
				j := w.queue("gpu", 1, time.Minute)[0]
				j.stranded = true
				w.wait(2 * time.Hour)
				expect(w, "machines", len(w.Instances()), want)
				expect(w, "its reason names the group", strings.Contains(w.reasonOf(j).Detail, "runner group"), true)
				expect(w, "notices", len(w.lines("announces")), 0)
			}, gpu(3, 0).with(inGroup("research")))
		})
	}
}

func TestAWrongLabelIsNamedAndAnotherFleetsJobIsLeftAlone(t *testing.T) {
	h100 := pool{name: "h100", Limits: controller.Limits{MaxMachines: 1}}
	for _, scope := range []runner.Scope{connect.Repo, connect.Org} {
		t.Run(scope.Name(), func(t *testing.T) {
			play(t, func(w *world) {
				w.scope = scope
				w.AddRunner(sandbox.RunnerSpec{Labels: []string{"gpu", "on-prem"}, Busy: true})
				w.serve()
				wanted := map[string]string{
					"self-hosted,gpu": "pool gpu lacks the label self-hosted", "h1000": "if h100 is meant", "GUP": "if gpu is meant", "gpu,h100": "names the pools",
					"gpu,on-prem": "", "a100": "", "cpu": "", "ubuntu-latest": "",
				}
				jobs := map[string]*job{}
				for labels := range wanted {
					jobs[labels] = &job{Job: w.AddRun(sandbox.RunSpec{}).AddJob(sandbox.JobSpec{Labels: strings.Split(labels, ",")})}
				}
				w.wait(w.watch + step)
				expect(w, "lines after one pass", len(w.lines("job fits no pool")), 4)
				w.wait(10 * time.Minute)
				for labels, want := range wanted {
					if got := w.reasonOf(jobs[labels]); !strings.Contains(got.Detail, want) || (got.Reason == status.Labels) != (want != "") {
						t.Errorf("%s: %s: %s", labels, got.Reason, got.Detail)
					}
				}
				expect(w, "lines later", len(w.lines("job fits no pool")), 4)
				expect(w, "machines", len(w.Instances()), 0)
			}, gpu(3, 0), h100)
		})
	}
}

func TestACommitGetsOneCheckAfterFiveMinutesOfWaitingForAnythingButABoot(t *testing.T) {
	play(t, func(w *world) {
		w.asApp = true
		first := w.serve()
		w.setBoot(sandbox.Boot{After: 8 * time.Minute})
		w.queue("gpu", 1, time.Minute)
		w.waitForJobs(10 * time.Minute)
		w.Refuse(sandbox.Refusal{Code: "VcpuLimitExceeded"})
		w.queueIn(w.AddRun(sandbox.RunSpec{}), "@team ```", time.Minute, "gpu")
		w.queue("gpu", 2, time.Minute)
		w.wait(5*time.Minute - step)
		expect(w, "checks before five minutes", len(w.CheckRuns()), 0)
		w.wait(time.Minute)
		first.terminate()
		w.serve()
		w.wait(10 * time.Minute)

		checks := w.CheckRuns()
		expect(w, "checks", len(checks), 1)
		c := checks[0]
		expect(w, "the check", fmt.Sprint(c.Name, " ", c.Status, " ", c.Conclusion, " ", c.Output.Title), "runnerctl completed neutral A job is waiting: quota")
		if strings.ContainsAny(c.Output.Summary, "0123456789$") || strings.Count(c.Output.Summary, "```") != 2 {
			t.Errorf("its summary is %q", c.Output.Summary)
		}
	}, gpu(3, 0))
}

func TestATokenThatCannotAddChecksIsNotTriedOverAndOver(t *testing.T) {
	play(t, func(w *world) {
		w.serve()
		w.queue("gpu", 3, time.Hour)
		w.wait(30 * time.Minute)
		expect(w, "tries", w.Calls().Count(sandbox.Match{Op: "CreateCheckRun"}), 1)
	}, gpu(1, 0))
}

func TestAStallIsAnnouncedAfterTenMinutesAndSoIsItsEnd(t *testing.T) {
	fail := func(m sandbox.Match) func(*world) func() {
		return func(w *world) func() { return w.Inject(m, sandbox.Fault{Status: 503}) }
	}
	for name, trouble := range map[string]func(*world) (mend func()){
		"no capacity":             func(w *world) func() { return w.Refuse(sandbox.Refusal{}) },
		"EC2 is down":             fail(sandbox.Match{Service: sandbox.EC2}),
		"the service is down":     fail(sandbox.Match{Service: sandbox.ScaleSets}),
		"the AWS key has expired": func(w *world) func() { w.ExpireKey(w.accessKey()); return w.renewKey },
		"the token is revoked": func(w *world) func() {
			w.RevokeToken(sandbox.Token)
			return func() { w.AddToken(sandbox.Token, nil) }
		},
		"boots fail": func(w *world) func() {
			w.setBoot(sandbox.Boot{PowerOff: true, After: 30 * time.Second})
			return func() { w.setBoot(sandbox.Boot{After: bootTime}) }
		},
		"runners get no work": func(w *world) func() {
			w.SetScaleSetTroubles(sandbox.ScaleSetTroubles{OutdatedRunners: true})
			return func() { w.SetScaleSetTroubles(sandbox.ScaleSetTroubles{}) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(w *world) {
				p := w.serve()
				w.wait(14 * time.Minute)
				mend := trouble(w)
				if name == "the token is revoked" { // the onlooker has the same one, and a sign-in lasts a while
					w.truths.every = 24 * time.Hour
					w.truths.checked = w.Now()
					w.wait(2 * time.Minute)
				}
				w.queue("gpu", 1, time.Minute)
				w.wait(8 * time.Minute)
				expect(w, "notices before ten minutes", len(w.lines("announces")), 0)
				w.wait(4 * time.Minute)
				expect(w, "notices of a stall", len(w.lines("announces: 1 pool unable to serve")), 1)
				expect(w, "the signal is on", p.status("gpu").StalledSince.IsZero(), false)
				mend()
				w.waitForJobs(20 * time.Minute)
				w.wait(time.Minute)
				expect(w, "notices of the recovery", len(w.lines("announces: 1 pool recovered")), 1)
				expect(w, "notices in all", len(w.lines("announces")), 2)
			}, gpu(3, 0))
		})
	}
}

func TestAPoolThatIsFullOfWorkIsNoStallAndIsLoggedOnlyOnceAJobWaits(t *testing.T) {
	play(t, func(w *world) {
		w.serve()
		w.queue("gpu", 2, time.Hour)
		w.wait(10 * time.Minute)
		expect(w, "lines with no job waiting", len(w.lines("pool is full")), 0)
		j := w.queue("gpu", 1, time.Minute)[0]
		w.wait(30 * time.Minute)
		expect(w, "lines", len(w.lines("pool is full")), 1)
		expect(w, "its reason", w.reasonOf(j).Reason, status.MaxMachines)
		expect(w, "notices", len(w.lines("announces")), 0)
	}, gpu(2, 0))
}

func TestAJobIsNotServedWithinAMinuteOfServesEnd(t *testing.T) {
	for name, end := range map[string]func(*process){"stopped at": (*process).terminate, "not been heard from": (*process).kill} {
		t.Run(name, func(t *testing.T) {
			play(t, func(w *world) {
				p := w.serve()
				w.wait(time.Minute)
				end(p)
				j := w.queue("gpu", 1, time.Minute)[0]
				w.wait(time.Minute)
				got := w.reasonOf(j)
				expect(w, "its reason", got.Reason == status.NotServed && strings.Contains(got.Detail, name), true)
			}, gpu(1, 0))
		})
	}
}

func TestServeWorksOnIfItMayNotPublish(t *testing.T) {
	play(t, func(w *world) {
		w.Deny("ssm:PutParameter")
		w.serve()
		jobs := w.queue("gpu", 2, 5*time.Minute)
		w.wait(3 * time.Minute)
		expect(w, "the reason that the machines show", w.reasonOf(jobs[1]).Reason, status.MaxMachines)
		w.waitForJobs(15 * time.Minute)
		expect(w, "warnings", len(w.lines("status not published")), 1)
	}, gpu(1, 0))
}

func TestAWarmMachineMakesRoomForAJobThatWasNeverAnnounced(t *testing.T) {
	play(t, func(w *world) {
		w.serve()
		w.wait(5 * time.Minute)
		w.queueStranded("gpu")
		w.waitForJobs(idleTimeout + 10*time.Minute)
	}, gpu(1, 1))
}
