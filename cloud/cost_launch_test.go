package cloud

import (
	"math"
	"testing"
	"time"
)

func TestACostBeginsAtTheLaunchUnlessThatWasARestart(t *testing.T) {
	created := time.Date(2026, 11, 3, 9, 0, 0, 0, time.UTC)
	for launchedAfter, minutes := range map[time.Duration]float64{0: 60, 2 * time.Minute: 58, 40 * time.Minute: 60} {
		m := Machine{Record: Record{Created: created, BootTimeout: DefaultBootTimeout}, State: Running, Launched: created.Add(launchedAfter)}
		cost := Prices{m.Offer(): 60}.Cost(&m, created, created.Add(time.Hour))
		if math.Abs(*cost.SoFar-minutes) > 1e-9 || *cost.Wasted != *cost.SoFar {
			t.Errorf("launched after %v, it cost %v and wasted %v", launchedAfter, *cost.SoFar, *cost.Wasted)
		}
	}
}
