package controller

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/status"
)

// noon is on a Monday.
var noon = time.Date(2026, 11, 2, 12, 0, 0, 0, time.UTC)

const idleTimeout = 15 * time.Minute

// aged returns a machine that has been in its state since its launch.
func aged(id string, state State, age time.Duration) *machine {
	m := &machine{state: state, since: noon.Add(-age)}
	m.ID, m.Created, m.IdleTimeout, m.PoolSettings = id, m.since, idleTimeout, "digest"
	return m
}

func leased(id string, age, ago time.Duration) *machine {
	m := aged(id, Idle, age)
	m.Claimed = noon.Add(-ago)
	return m
}

func outdated(m *machine) *machine {
	m.outdated = true
	return m
}

func (d decision) String() string {
	words := []string{fmt.Sprint("launch ", d.launch)}
	for _, m := range d.renew {
		words = append(words, "renew "+m.ID)
	}
	for _, r := range d.retire {
		words = append(words, "retire "+r.machine.ID+" as "+r.reason)
	}
	if d.limit != "" {
		words = append(words, fmt.Sprintf("%d wait for %s", d.unserved, d.limit))
	}
	return strings.Join(words, ", ")
}

func TestDecide(t *testing.T) {
	nights, err := input.WeeklyHours("Mon-Fri 20:00-06:00 UTC")
	if err != nil {
		t.Fatal(err)
	}
	type machines = []*machine
	var (
		cold, warm   = Limits{MaxMachines: 4}, Limits{MaxMachines: 4, Warm: 1}
		paused, over = backOff{rounds: 1, until: noon.Add(time.Second)}, backOff{rounds: 1, until: noon}
	)
	for name, test := range map[string]struct {
		Limits
		facts
		want string
	}{
		"no jobs":                      {cold, facts{}, "launch 0"},
		"a job each, and one warm":     {warm, facts{assigned: 2}, "launch 3"},
		"machines on their way count":  {cold, facts{assigned: 3, launching: 1, machines: machines{aged("a", Starting, 0)}}, "launch 1"},
		"a running job needs no other": {cold, facts{assigned: 1, machines: machines{aged("a", Working, time.Hour)}}, "launch 0"},
		"a lost machine takes no job":  {cold, facts{assigned: 1, machines: machines{aged("a", Lost, time.Hour)}}, "launch 1"},
		"more jobs than room":          {cold, facts{assigned: 6}, "launch 4, 2 wait for max-machines"},
		"a crowd leaves others a turn": {Limits{MaxMachines: 100}, facts{assigned: 100}, "launch 10"},

		"a count of zero beside a message": {cold, facts{announced: 1, justAnnounced: 1}, "launch 1"},
		"a count of zero ends nothing":     {cold, facts{machines: machines{aged("a", Working, time.Hour), aged("b", Idle, idleTimeout-1)}}, "launch 0"},
		"an idle timeout does":             {cold, facts{machines: machines{aged("a", Idle, idleTimeout)}}, "launch 0, retire a as idle"},
		"and a job's end":                  {cold, facts{machines: machines{aged("a", Finished, 0)}}, "launch 0, retire a as finished"},
		"over the limit, the newest without a job goes": {Limits{MaxMachines: 2},
			facts{machines: machines{aged("a", Idle, 3), aged("b", Starting, 2), aged("c", Working, 1)}}, "launch 0, retire b as idle, 0 wait for max-machines"},

		"a fresh lease is left":      {warm, facts{machines: machines{leased("a", time.Hour, time.Minute)}}, "launch 0"},
		"only one lease is renewed":  {warm, facts{machines: machines{leased("a", time.Hour, 7*time.Minute), leased("b", time.Hour, 6*time.Minute)}}, "launch 0, renew b"},
		"none past twelve hours":     {warm, facts{machines: machines{leased("a", 12*time.Hour-idleTimeout+1, 6*time.Minute)}}, "launch 0"},
		"an outdated one makes way":  {warm, facts{machines: machines{outdated(leased("a", time.Hour, 6*time.Minute))}}, "launch 1, retire a as idle"},
		"none outside of warm hours": {Limits{4, 1, nights}, facts{machines: machines{leased("a", time.Hour, 6*time.Minute)}}, "launch 0"},

		"a job that only REST shows gets one": {warm, facts{unheard: true, machines: machines{leased("a", time.Hour, time.Minute)}}, "launch 1"},
		"but not soon after one was unused":   {cold, facts{unheard: true, nextProbe: noon.Add(1)}, "launch 0, 0 wait for unused-machines"},
		"in a full pool a warm machine makes room for it": {Limits{MaxMachines: 1, Warm: 1},
			facts{unheard: true, machines: machines{leased("a", time.Hour, idleTimeout)}}, "launch 0, retire a as idle, 0 wait for max-machines"},
		"but a working one does not": {Limits{MaxMachines: 1, Warm: 1},
			facts{unheard: true, assigned: 1, machines: machines{aged("a", Working, time.Hour)}}, "launch 0, 0 wait for max-machines"},
		"nor a warm one soon after one was unused": {Limits{MaxMachines: 1, Warm: 1},
			facts{unheard: true, nextProbe: noon.Add(1), machines: machines{leased("a", time.Hour, idleTimeout)}}, "launch 0, renew a, 0 wait for max-machines"},
		"jobs in an unread region keep room": {cold, facts{assigned: 5, running: 3, partlyListed: true}, "launch 1, 1 wait for max-machines"},
		"a lost machine gives up its place":  {Limits{MaxMachines: 1}, facts{assigned: 1, machines: machines{aged("a", Lost, 0)}}, "launch 0, retire a as idle, 1 wait for max-machines"},
		"a paused pool keeps only its jobs":  {Limits{Warm: 1}, facts{assigned: 2, machines: machines{aged("a", Working, 2), aged("b", Idle, 1)}}, "launch 0, retire b as idle, 0 wait for max-machines"},

		"after failed boots, a pause":      {cold, facts{assigned: 3, backOffs: backOffs{failedBoots: paused}}, "launch 0, 3 wait for failed-boots"},
		"and then one at a time":           {cold, facts{assigned: 3, backOffs: backOffs{failedBoots: over}}, "launch 1, 3 wait for failed-boots"},
		"a refused job waits while we try": {cold, facts{assigned: 1, backOffs: backOffs{refusals: over, refusedFor: status.Quota}}, "launch 1, 1 wait for quota"},
		"named jobs pass a wrong count":    {cold, facts{assigned: 4, announced: 2, backOffs: backOffs{unused: paused}}, "launch 2, 2 wait for unused-machines"},
		"lost runners stop warm launches":  {warm, facts{assigned: 1, announced: 1, backOffs: backOffs{lostRunners: paused}}, "launch 1, 0 wait for unused-machines"},
	} {
		test.now, test.current, test.mayLaunch = noon, true, true
		if got := decide(test.Limits, test.facts).String(); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
		test.current = false
		if d := decide(test.Limits, test.facts); d.launch+len(d.renew)+len(d.retire) > 0 {
			t.Errorf("%s, with old facts: %s", name, d)
		}
	}
}

func TestAPoolAdvertisesWhatItWouldLaunchAndNeverNothing(t *testing.T) {
	for want, f := range map[int]facts{
		4: {},
		1: {machines: slices.Repeat([]*machine{aged("a", Held, time.Hour)}, 4)},
		3: {machines: []*machine{aged("a", Held, time.Hour)}},
		2: {machines: []*machine{aged("a", Working, time.Hour)}, backOffs: backOffs{refusals: backOff{rounds: 1}}},
	} {
		f.mayLaunch = true
		if got := decide(Limits{MaxMachines: 4}, f).capacity; got != want {
			t.Errorf("got %d, want %d", got, want)
		}
	}
}
