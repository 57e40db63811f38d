package cloud

import (
	"math"
	"testing"
	"time"
)

func TestAMachineIsBilledForAtLeastAMinute(t *testing.T) {
	launched, hourly := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), 60.0
	for lasted, usd := range map[time.Duration]float64{-time.Second: 1, 5 * time.Second: 1, 90 * time.Second: 1.5, time.Hour: 60} {
		if got := *Billed(launched, launched.Add(lasted)).Cost(&hourly); math.Abs(got-usd) > 1e-9 {
			t.Errorf("%v costs $%v, want $%v", lasted, got, usd)
		}
	}
}

func TestATotalWithAnUnknownPartHasNoWhole(t *testing.T) {
	var total Total
	total.Add(new(2.0))
	if whole := total.Whole(); whole == nil || *whole != 2 {
		t.Errorf("got %+v", total)
	}
	total.Add(nil)
	if total.Whole() != nil || total.USD != 2 {
		t.Errorf("got %+v", total)
	}
}
