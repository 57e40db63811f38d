package controller

import (
	"testing"
	"time"
)

func TestThePauseDoublesWithEachRoundUpToItsLimit(t *testing.T) {
	b, now := newBackOffs().failedBoots, time.Unix(0, 0)
	b.fail(now, now.Add(time.Minute))
	if b.active() {
		t.Error("one failed boot was not taken for bad luck")
	}
	for _, seconds := range []time.Duration{30, 60, 120, 240, 480, 900, 900} {
		now = now.Add(time.Hour)
		b.fail(now.Add(-time.Minute), now)
		if pause := b.until.Sub(now); !b.active() || pause != seconds*time.Second {
			t.Errorf("round %d: the pause is %v, want %ds", b.rounds, pause, seconds)
		}
	}
}

func TestMachinesThatWereLaunchedTogetherFailAsOneRound(t *testing.T) {
	b, launched := newBackOffs().failedBoots, time.Unix(0, 0)
	for i := range time.Duration(8) {
		b.fail(launched, launched.Add(time.Minute+i*time.Second))
	}
	if b.rounds != 1 {
		t.Errorf("got %d rounds", b.rounds)
	}
}

func TestABackOffOutlastsARestartButNotALongCalm(t *testing.T) {
	b, now := newBackOffs().failedBoots, time.Unix(0, 0)
	b.resume(now.Add(-time.Minute), now)
	b.expire(now.Add(time.Hour), time.Hour)
	if !b.active() {
		t.Error("it was not restored")
	}
	b.expire(now.Add(time.Hour+time.Second), time.Hour)
	if b.active() {
		t.Error("it did not expire")
	}
}
