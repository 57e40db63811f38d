package controller

import (
	"time"

	"github.com/runnerctl/runnerctl/internal/status"
)

const (
	firstWastePause, longestWastePause = 30 * time.Second, 15 * time.Minute
	// A refused launch costs nothing, so it is tried again sooner.
	firstRefusalPause, longestRefusalPause = 5 * time.Second, time.Minute

	// keptRunnerAfter is how long a runner must stay online to show that GitHub has stopped removing idle ones.
	keptRunnerAfter = 10 * time.Minute
)

// backOffs keep a pool from paying, again and again, for machines that do no work.
type backOffs struct {
	failedBoots backOff // until a machine comes online
	lostRunners backOff // until an idle runner lasts
	unused      backOff // until GitHub's count agrees with its messages, or a job that only the count knew of starts
	refusals    backOff // until EC2 accepts a launch
	refusedFor  status.Reason
}

// backOff counts rounds of failures. Machines that were launched together fail together, and are one round.
type backOff struct {
	tolerated    int // rounds that are taken for bad luck
	first, limit time.Duration

	rounds      int
	roundBegan  time.Time
	last, until time.Time
}

func newBackOffs() backOffs {
	waste := func(tolerated int) backOff {
		return backOff{tolerated: tolerated, first: firstWastePause, limit: longestWastePause}
	}
	return backOffs{failedBoots: waste(1), lostRunners: waste(1), unused: waste(0), refusals: backOff{first: firstRefusalPause, limit: longestRefusalPause}}
}

func (b backOff) active() bool { return b.rounds > b.tolerated }

// fail notes the failure of something that was launched at that time.
func (b *backOff) fail(launched, now time.Time) {
	if b.rounds == 0 || !launched.Before(b.roundBegan) {
		b.rounds, b.roundBegan = b.rounds+1, now.Truncate(time.Second) // as a machine's tags have it
	}
	const mostDoublings = 10
	doublings := min(max(b.rounds-b.tolerated-1, 0), mostDoublings)
	b.last, b.until = now, now.Add(min(b.first<<doublings, b.limit))
}

// resume restores a back-off after a restart. EC2 lists only the last one or two failed boots, so the first already counts.
func (b *backOff) resume(launched, now time.Time) {
	b.rounds = max(b.rounds, b.tolerated)
	b.fail(launched, now)
}

func (b *backOff) clear() { b.rounds = 0 }

// expire forgets trouble that has had no sequel, such as that of last night's final job.
func (b *backOff) expire(now time.Time, after time.Duration) {
	if now.Sub(b.last) > after {
		b.clear()
	}
}
