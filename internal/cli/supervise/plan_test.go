package supervise

import (
	"encoding/json"
	"os"
	"slices"
	"testing"
)

// The guard's stop.py is held to the same table, by the lab.
func TestEachProcessGetsTheSignalInItsTurn(t *testing.T) {
	var cases []struct {
		Name      string
		Processes []struct {
			ID, Parent, Program string
			Catches, Rank       bool
			CatchesAll          bool `json:"catches_all"`
			Reads, Writes       []string
		}
		Steps []struct{ Ended, Tell, Hold []string }
	}
	table, err := os.ReadFile("testdata/stops.json")
	if err == nil {
		err = json.Unmarshal(table, &cases)
	}
	if err != nil || len(cases) == 0 {
		t.Fatalf("read %d cases: %v", len(cases), err)
	}
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			var names []string
			var processes []traits
			for id, p := range c.Processes {
				names = append(names, p.ID)
				processes = append(processes, traits{id, slices.Index(names, p.Parent), p.Program, p.Catches, p.CatchesAll, p.Rank, [2][]string{p.Reads, p.Writes}})
			}
			told, plan := map[int]bool{}, new(plan)
			for n, step := range c.Steps {
				processes = slices.DeleteFunc(processes, func(p traits) bool { return slices.Contains(step.Ended, names[p.id]) })
				plan = newPlan(processes, told, plan.held)
				var tell, hold []string
				for _, p := range processes {
					if plan.tells(p.id) {
						tell, told[p.id] = append(tell, names[p.id]), true
					}
					if slices.Contains(plan.held, p.id) {
						hold = append(hold, names[p.id])
					}
				}
				if !slices.Equal(tell, step.Tell) || !slices.Equal(hold, step.Hold) {
					t.Errorf("step %d tells %q and holds %q, want %q and %q", n, tell, hold, step.Tell, step.Hold)
				}
			}
		})
	}
}
