package launch_test

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/launch"
	"github.com/runnerctl/runnerctl/internal/progress"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/connect"
)

// withLauncher gives the test one Launcher, as a function that launches a machine and returns its attempts.
// The tests of a single launch are those of provision.Start.
func withLauncher(t *testing.T, test func(t *testing.T, w *sandbox.World, launchOne func() []launch.Attempt)) {
	synctest.Test(t, func(t *testing.T) {
		w := sandbox.New(sandbox.Options{Boot: sandbox.BootAfter(time.Minute)})
		clients, err := connect.Through(w, w.Transport())
		if err != nil {
			t.Fatal(err)
		}
		launcher := launch.New(t.Context(), clients.Cloud, clients.GitHub)
		defer launcher.Close()
		test(t, w, func() []launch.Attempt {
			req := launch.Request{Log: new(progress.Log), Spec: cloud.Spec{Scope: connect.Repo, Regions: []string{connect.Region}, Count: 1, MaxLifetime: time.Hour, IdleTimeout: time.Hour}}
			req.Spec = req.Resolved()
			result, err := launcher.Launch(t.Context(), req, nil)
			if err != nil {
				t.Error(err)
			}
			return result.Attempts
		})
	})
}

func TestAPlacementThatLackedCapacityIsTriedLastForAFewMinutes(t *testing.T) {
	withLauncher(t, func(t *testing.T, w *sandbox.World, launchOne func() []launch.Attempt) {
		w.Refuse(sandbox.Refusal{Zone: "us-east-1a", Times: 1})
		got := [3]string{launchOne()[0].Zone, launchOne()[0].Zone}
		time.Sleep(3 * time.Minute)
		if got[2] = launchOne()[0].Zone; got != [3]string{"us-east-1a", "us-east-1b", "us-east-1a"} {
			t.Errorf("the launches began with %v", got)
		}
	})
}

func TestLaunchesAtOnceShareOnePoller(t *testing.T) {
	withLauncher(t, func(t *testing.T, w *sandbox.World, launchOne func() []launch.Attempt) {
		polls := func(launches int) int {
			w.ResetCalls()
			var all sync.WaitGroup
			for range launches {
				all.Go(func() { launchOne() })
			}
			all.Wait()
			return w.Calls().Count(sandbox.Match{Op: "ListRunners"}) + w.Calls().Count(sandbox.Match{Op: "DescribeInstances"})
		}
		if one, ten := polls(1), polls(10); ten > 2*one || len(w.Live()) != 11 {
			t.Errorf("one launch polled %d times, and ten %d times; %d machines run", one, ten, len(w.Live()))
		}
	})
}
