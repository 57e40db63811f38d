package serve

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/controller"
	"github.com/runnerctl/runnerctl/internal/sandbox"
)

var (
	histories   = flag.Int("histories", 30, "how many histories to simulate")
	onlyHistory = flag.Int("history", 0, "play only this one, and show its log")
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(400)
	os.Exit(m.Run())
}

// history is a world in which things happen at random.
type history struct {
	*world
	*rand.Rand
	queuedJobs []*job
	firstFile  []pool
	budgeted   bool
}

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func TestNoHistoryBreaksAnInvariant(t *testing.T) {
	t.Parallel()
	first, last := 1, *histories
	if *onlyHistory > 0 {
		first, last = *onlyHistory, *onlyHistory
	}
	happened := map[string]int{}
	for number := first; number <= last; number++ {
		r := rand.New(rand.NewPCG(uint64(number), 0))
		pools := []pool{
			gpu(oneOf(r, 1, 2, 4), oneOf(r, 0, 0, 1)).with(inRegions([]string{"us-east-1", "us-east-2"}[:oneOf(r, 1, 2)]...)),
			{name: "big", Limits: controller.Limits{MaxMachines: 3, Warm: oneOf(r, 0, 2)}, change: func(o *cloud.Spec) { o.Guest.HoldOnFailure = 20 * time.Minute }},
		}[:oneOf(r, 1, 1, 2)]
		opts := sandbox.Options{
			Seed: uint64(number), Latency: oneOf(r, 0, 50*time.Millisecond, 2*time.Second),
			VisibleAfter: oneOf(r, 0, 0, 20*time.Second), OfflineAfter: oneOf(r, 0, 90*time.Second),
		}
		t.Run(fmt.Sprint(number), func(t *testing.T) {
			playIn(t, opts, func(w *world) {
				(&history{world: w, Rand: r, firstFile: pools, budgeted: number%3 == 0}).play(happened)
			}, pools...)
		})
	}
	t.Logf("how often each event happened: %v", happened)
	if len(happened) < len(events) && last-first > 25 {
		t.Errorf("of %d kinds of event, only %d happened", len(events), len(happened))
	}
}

func (h *history) play(happened map[string]int) {
	h.watch = oneOf(h.Rand, 30*time.Second, 2*time.Minute)
	if h.budgeted {
		h.setBudget(oneOf(h.Rand, 1.2, 2.5, 4) * oneMachine)
	}
	h.tell("pools %+v, watch %v", h.pools, h.watch)
	h.serve()
	h.wait(20 * time.Second)
	names := slices.Sorted(maps.Keys(events))
	for range 6 + h.IntN(15) {
		name := oneOf(h.Rand, "jobs arrive", oneOf(h.Rand, names...), oneOf(h.Rand, names...), oneOf(h.Rand, names...))
		if h.tell("%s", name); events[name](h) {
			happened[name]++
		}
		h.wait(oneOf(h.Rand, 0, time.Second, 20*time.Second, 80*time.Second, 5*time.Minute, 14*time.Minute))
	}

	h.tell("faults stop")
	h.calm()
	for _, p := range h.copies {
		p.callsToLive.Store(0)
		p.callsToSIGTERM.Store(0)
	}
	h.edit(h.firstFile...)
	h.promises.badFile = false
	if h.budgeted {
		h.liftBudget()
	}
	h.wait(30 * time.Second) // a copy may be about to exit for a mistake
	if len(h.running()) == 0 {
		h.serve()
	}
	h.settle()
	for _, j := range h.queuedJobs {
		if j.started.IsZero() && j.Conclusion() != sandbox.Cancelled {
			h.broken("[every job runs] one ended as %s without having started", j.Conclusion())
		}
	}
	h.waitFor("only the warm machines have runners", time.Hour, func() bool { return len(h.Runners()) == len(h.Live()) })
}

func (h *history) calm() bool {
	h.ClearFaults()
	h.renewKey()
	h.SetScaleSetTroubles(sandbox.ScaleSetTroubles{})
	h.setBoot(sandbox.Boot{After: bootTime})
	h.promises.outage = false
	return true
}
