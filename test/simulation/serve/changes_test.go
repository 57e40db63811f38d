package serve

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/controller"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/connect"
	"github.com/runnerctl/runnerctl/internal/status"
)

const imageParameter = "/runnerctl/image"

func TestAChangeReplacesIdleMachinesAndHarmsNoJob(t *testing.T) {
	warm := gpu(3, 1).with(func(s *cloud.Spec) { s.Image.Parameter = imageParameter })
	newImage := func(w *world) {
		for _, region := range []string{"us-east-1", "us-east-2"} {
			w.SetParameter(region, imageParameter, w.AddImage(sandbox.Image{Region: region}))
		}
	}
	edit := func(change func(*cloud.Spec)) func(*world) { return func(w *world) { w.edit(warm.with(change)) } }
	for name, change := range map[string]func(*world){
		"its type":              edit(ofType("g5.xlarge")),
		"its max-lifetime":      edit(func(s *cloud.Spec) { s.MaxLifetime += time.Second }),
		"its region":            edit(inRegions("us-east-2")),
		"its labels":            edit(labelled("self-hosted")),
		"its image's parameter": newImage,
	} {
		for how, restarts := range map[string]bool{"": false, ", at a restart": true} {
			t.Run(name+how, func(t *testing.T) {
				play(t, func(w *world) {
					newImage(w)
					p := w.serve()
					working := w.queue("gpu", 1, 30*time.Minute)[0]
					w.wait(10 * time.Minute)
					old := w.idle("gpu")[0]
					if restarts {
						p.terminate()
					}
					if change(w); restarts {
						w.serve()
					}
					w.waitFor("the idle machine has ended", time.Minute+step, old.Ended)
					w.settle()
					expect(w, "the job that was working", working.Conclusion(), sandbox.Success)
					expect(w, "machines in all", len(w.Instances()), 3)
					expect(w, "a set that was set aside", w.ScaleSet("gpu-replaced"), nil)
					expect(w, "back-offs", len(w.lines("backing off")), 0)
				}, warm)
			})
		}
	}
}

func TestALabelThatIsTakenOutBuysNoMoreMachines(t *testing.T) {
	play(t, func(w *world) {
		w.serve()
		w.queue("gpu", 1, time.Hour)
		w.wait(5 * time.Minute)
		w.edit(gpu(3, 0))
		w.wait(30 * time.Second)
		w.AddRun(sandbox.RunSpec{}).AddJob(sandbox.JobSpec{Labels: []string{"linux"}})
		w.wait(10 * time.Minute)
		expect(w, "the set's labels", fmt.Sprint(w.ScaleSet("gpu").State().Labels), "[gpu]")
		expect(w, "machines", len(w.Instances()), 1)
	}, gpu(3, 0).with(labelled("linux")))
}

func TestAServerThatDropsLabelsGetsOneNewSetAndAWarning(t *testing.T) {
	play(t, func(w *world) {
		w.SetScaleSetTroubles(sandbox.ScaleSetTroubles{DropExtraLabels: true})
		w.serve()
		w.wait(time.Hour)
		expect(w, "sets made", w.Calls().Count(sandbox.Match{Op: "CreateScaleSet"}), 2)
		expect(w, "warnings", len(w.lines("labels differ")), 1)
	}, gpu(3, 0).with(labelled("linux")))
}

func TestAMistakeChangesNothingAndIsReportedOnce(t *testing.T) {
	play(t, func(w *world) {
		w.serve()
		w.wait(5 * time.Minute)
		w.edit(gpu(0, 0), pool{name: "big", Limits: controller.Limits{MaxMachines: 1}, change: ofType("g5.xlarg")})
		w.promises.badFile = true
		w.wait(20 * time.Minute)
		expect(w, "warm machines", len(w.idle("gpu")), 1)
		expect(w, "notices", len(w.lines("announces: The pools file is not taken up")), 1)
		expect(w, "the status names it", strings.Contains(fmt.Sprint(w.status().ServesErrors), "no instance type g5.xlarg"), true)

		w.edit(gpu(3, 1))
		w.wait(30 * time.Second)
		expect(w, "errors once it is mended", len(w.status().ServesErrors), 0)
	}, gpu(3, 1))
}

func TestOnePoolsMistakeRefusesTheStartUnlessItIsPaused(t *testing.T) {
	wrong := pool{name: "big", Limits: controller.Limits{MaxMachines: 1}, change: ofType("g5.xlarg")}
	play(t, func(w *world) {
		p := w.serve()
		w.waitFor("it has exited", 30*time.Second, p.hasExited)
		expect(w, "it is a mistake that names the pool", input.IsMistake(p.err) && strings.HasPrefix(p.err.Error(), "pool big: "), true)
		expect(w, "writes", len(w.Calls().Writes()), 0)

		wrong.MaxMachines = 0
		w.edit(gpu(1, 0), wrong)
		w.serve()
		w.queue("gpu", 1, time.Minute)
		w.waitForJobs(5 * time.Minute)
	}, gpu(1, 0), wrong)
}

func TestAPausedPoolKeepsItsJobsAndResumes(t *testing.T) {
	play(t, func(w *world) {
		w.serve()
		working := w.queue("gpu", 1, 20*time.Minute)[0]
		w.wait(5 * time.Minute)
		w.edit(gpu(0, 1))
		w.wait(30 * time.Second)
		expect(w, "machines", len(w.live("gpu")), 1)
		waiting := w.queue("gpu", 1, time.Minute)[0]
		w.wait(time.Hour)
		expect(w, "the job that was working", working.Conclusion(), sandbox.Success)
		expect(w, "the other's reason", w.reasonOf(waiting).Detail, "the pool is paused: its max-machines is 0")
		expect(w, "notices", len(w.lines("announces")), 0)
		w.edit(gpu(3, 1))
		w.waitForJobs(5 * time.Minute)
	}, gpu(3, 1))
}

func TestARemovedPoolFinishesItsJobsAndLeavesNothing(t *testing.T) {
	other := pool{name: "big", Limits: controller.Limits{MaxMachines: 1}}
	play(t, func(w *world) {
		w.serve()
		working := w.queue("gpu", 1, 20*time.Minute)[0]
		w.wait(5 * time.Minute)
		w.edit(other)
		w.wait(30 * time.Second)
		expect(w, "machines", len(w.live("gpu")), 1)
		w.waitForJobs(20 * time.Minute)
		w.wait(time.Minute)
		expect(w, "the job", working.Conclusion(), sandbox.Success)
		expect(w, "its set", w.ScaleSet("gpu"), nil)
		expect(w, "pools in the status", len(w.status().Pools), 1)
	}, gpu(3, 1), other)
}

func TestAnIdleMachineEndsAfterItsPoolWasRemovedAtARestart(t *testing.T) {
	play(t, func(w *world) {
		first := w.serve()
		w.wait(5 * time.Minute)
		first.terminate()
		left := w.live("gpu")[0]
		left.hung = true // so that it is not its guard that ends it
		w.edit(pool{name: "big", Limits: controller.Limits{MaxMachines: 1}})
		w.serve()
		w.queue("gpu", 1, time.Minute)
		w.waitFor("it has ended", 2*idleTimeout+2*time.Minute, left.Ended)
		expect(w, "lines that name it", len(w.lines("pool gpu has machines, and is not in the file")), 1)
	}, gpu(3, 1))
}

func inGroup(name string) func(*cloud.Spec) { return func(s *cloud.Spec) { s.RunnerGroup = name } }

func TestASetFollowsItsPoolToAnotherGroup(t *testing.T) {
	play(t, func(w *world) {
		w.scope = connect.Org
		research := w.AddRunnerGroup("acme", sandbox.RunnerGroup{Name: "research"})
		w.serve()
		w.wait(time.Minute)
		id := w.ScaleSet("gpu").ID
		w.edit(gpu(1, 0).with(inGroup("research")))
		w.wait(30 * time.Second)
		expect(w, "the set", w.ScaleSet("gpu").ID, id)
		expect(w, "its group", w.ScaleSet("gpu").State().GroupID, research)
		w.queue("gpu", 1, time.Minute)
		w.waitForJobs(5 * time.Minute)
	}, gpu(1, 0))
}

func TestASetThatAnotherListenerHasIsLeftAndNamed(t *testing.T) {
	play(t, func(w *world) {
		w.scope = connect.Org
		w.AddRunnerGroup("acme", sandbox.RunnerGroup{Name: "research"})
		w.adjust = func(o *controller.Options) { o.Reload = nil }
		first := w.serve()
		w.wait(time.Minute)
		w.edit(gpu(1, 0).with(inGroup("research")))
		w.serve()
		w.wait(time.Minute)
		expect(w, "the first set's listener", w.ScaleSet("gpu").State().Listener, first.name)
		expect(w, "lines that name it", len(w.lines("has a scale set named gpu too")), 1)

		first.terminate()
		expect(w, "sets that --remove deletes", must(controller.Remove(w.t.Context(), w.truths.clients.GitHub, w.scope, "gpu")), 1)
		expect(w, "the listener of the set that is left", w.ScaleSet("gpu").State().Listener, "serve2")
	}, gpu(1, 0))
}

func TestWarmMachinesGoAsSoonAsTheRepositoryIsPublic(t *testing.T) {
	play(t, func(w *world) {
		w.serve()
		w.wait(5 * time.Minute)
		w.MakePublic("acme/ml")
		w.wait(w.watch + step)
		expect(w, "machines", len(w.live("gpu")), 0)
		w.wait(5 * time.Minute)
		expect(w, "machines in all", len(w.Instances()), 1)
		expect(w, "the reason", w.status().Pools[0].Reason, status.Error)
	}, gpu(3, 1))
}
