package simulation

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/cryptotest"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/runnerctl/runnerctl/internal/sandbox"
)

const defaultHistories = 1000

var (
	histories = flag.Int("histories", defaultHistories, "how many histories to simulate")
	onlyTheme = flag.String("theme", "", "play only those of them whose theme has this in its name")
)

func TestMain(m *testing.M) {
	// The seed is fixed so that nobody's change fails by luck. The command line overrides it.
	must(flag.Set("rapid.seed", "1"))
	must(flag.Set("rapid.nofailfile", "true"))
	flag.Parse()
	must(flag.Set("rapid.checks", strconv.Itoa(*histories)))
	debug.SetGCPercent(800) // next to nothing outlives a history
	runtime.GOMAXPROCS(1)   // calls go one at a time, and waking a second thread for each costs a fifth more
	os.Exit(m.Run())
}

func TestNoHistoryBreaksAnInvariant(t *testing.T) {
	seen, checks, drawn, played := tally{}, tally{}, 0, 0
	var firstFailure sync.Once
	rapid.Check(t, func(rt *rapid.T) {
		h := anyHistory.Draw(rt, "history")
		if drawn++; !strings.Contains(h.theme().name, *onlyTheme) {
			return
		}
		s := h.play(t)
		if s.violation != "" {
			firstFailure.Do(func() { t.Logf("history %d is the first to fail", drawn) })
			rt.Fatalf("%s\n%s", s.story(), s.violation)
		}
		seen.add(s.seen)
		checks.add(s.checks)
		played++
	})
	t.Logf("in how many of %d histories each situation arose:\n%s", played, seen)
	t.Logf("how often each check ran:\n%s", checks)
	if drawn < *histories || played == 0 {
		t.Fatalf("only %d of %d histories were played: check -timeout and -theme", played, *histories)
	}
	if missing := slices.Concat(seen.missing(expected), checks.missing(expectedChecks())); len(missing) > 0 && played >= defaultHistories && *onlyTheme == "" {
		t.Errorf("the histories have gone tame; none had:\n%s", strings.Join(missing, "\n"))
	}
}

// A real start polls on timers, and Go picks at random among those that fire together. So only other histories are exact.
func TestAHistoryWithoutARealStartPlaysTheSameEachTime(t *testing.T) {
	for seed, compared := 0, 0; compared < 20; seed++ {
		h := anyHistory.Example(seed)
		if first := h.play(t).story(); !strings.Contains(first, "with a real start") {
			if second := h.play(t).story(); first != second {
				t.Fatalf("%#v went\n%s\nand then\n%s", h, first, second)
			}
			compared++
		}
	}
}

// A history is a seed for the setting and one for each step, so that rapid can
// drop a step and leave the others as they were.
type history struct {
	Setting uint64
	Steps   []uint64
}

var anyHistory = rapid.Custom(func(t *rapid.T) history {
	// rapid favours small numbers, so that single draws would often repeat.
	seed := rapid.Custom(func(t *rapid.T) (seed uint64) {
		for range 3 {
			seed = seed*0x9e3779b97f4a7c15 + rapid.Uint64().Draw(t, "part")
		}
		return seed
	})
	return history{seed.Draw(t, "setting"), rapid.SliceOfN(seed, 2, 10).Draw(t, "steps")}
})

func (h history) theme() theme { return oneOf(newDice(0, h.Setting), themes...) }

func (h history) play(t *testing.T) *sim { return h.playAs(t, h.theme(), func(*sim) {}) }

// playAs ends with the caller's own checks, unless an invariant has been broken.
func (h history) playAs(t *testing.T, setting theme, lastly func(*sim)) (s *sim) {
	synctest.Test(t, func(t *testing.T) {
		cryptotest.SetGlobalRandom(t, h.Setting) // for the names of runners
		s = newSim(newDice(h.Setting, 0), setting)
		for _, seed := range h.Steps {
			if s.violation == "" && !s.playedOut() {
				s.dice = newDice(h.Setting, seed)
				s.step()
			}
		}
		s.finishPasses(0)
		if s.violation == "" {
			s.checkThatLeaksEnd()
		}
		if s.violation == "" {
			lastly(s)
		}
	})
	return s
}

// step is a few events, a while, and a pass, or some of these. Passes that are slow carry on through later steps.
func (s *sim) step() {
	for range oneOf(s.dice, 0, 1, 1, 2, 3) {
		s.happen()
	}
	if s.percent(75) {
		s.wait(s.span())
	}
	if s.percent(70) {
		s.reconcile()
	}
}

// playedOut reports whether there has been no machine, and no run that could bring one, for a whole step.
func (s *sim) playedOut() bool {
	wasEmpty := s.empty
	s.empty = !slices.ContainsFunc(s.machines, func(m *machine) bool { return !m.Ended() }) &&
		!slices.ContainsFunc(s.runs, func(r *run) bool {
			return r.Job("start") != nil && (r.Status() != sandbox.Completed || r.Attempt() <= r.retries)
		})
	return wasEmpty && s.empty
}

func (s *sim) span() time.Duration {
	return time.Duration(oneOf(s.dice, s.theme.spans...)) * time.Second
}

type dice struct{ *rand.Rand }

func newDice(a, b uint64) dice { return dice{rand.New(rand.NewPCG(a, b))} }

func (d dice) percent(n int) bool { return d.IntN(100) < n }

func (d dice) seconds(from, to int) time.Duration {
	return time.Duration(from+d.IntN(to-from+1)) * time.Second
}

func oneOf[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// A line of the story is put into words only if somebody reads it.
type line struct {
	at     time.Duration
	format string
	args   []any
}

func (s *sim) tell(format string, args ...any) {
	s.lines = append(s.lines, line{s.now().Sub(s.began), format, args})
}

func (s *sim) story() string {
	var text strings.Builder
	for _, l := range s.lines {
		fmt.Fprintf(&text, "%9s  %s\n", l.at, fmt.Sprintf(l.format, l.args...))
	}
	return text.String()
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
