package ending

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/evidence"
)

const (
	// MaxAge is the oldest that evidence may be when it is acted on.
	MaxAge = 30 * time.Second
	// RenewAfter leaves ten of those seconds for the action itself.
	RenewAfter = 20 * time.Second
	// renewBeforeRemoval is shorter, since GitHub does not always refuse to remove a busy runner.
	renewBeforeRemoval = 3 * time.Second

	// StuckAfter is how long after its job a runner can rightly show busy. GitHub gives up on a silent one within ten minutes.
	StuckAfter = 15 * time.Minute

	removalBatch  = 20
	reasonTimeout = 2 * time.Second
)

var errTooOld = fmt.Errorf("evidence took over %s to read, which is too old to end a machine on", MaxAge)

// An Order asks for one machine's end.
type Order struct {
	// Reading is renewed in place as the need arises.
	Reading *evidence.Reading
	// Reason is asked after each renewal. An empty answer withdraws the order.
	Reason func() string
}

// An Outcome is what became of an Order.
type Outcome struct {
	Ended        bool // or, in a dry run, would have been
	KeptBy       Use  // where it has Unknown, the reading has the cause
	Deregistered bool
	Err          error // from the cloud

	// When it was terminated, and the reason that was recorded. Both are zero if it had ended already.
	At     time.Time
	Reason string
}

// Retire ends the machines that the policy does not keep, and returns an outcome for each order.
//
// A machine that no job can reach is checked and terminated. Any other is checked, has its
// runner removed so that no new job arrives, is checked again, and is then terminated.
// Every step can be repeated, so a caller may be killed anywhere.
func (e *Ender) Retire(ctx context.Context, orders []Order, policy Policy) []Outcome {
	r := retirement{e, policy}
	all := make(targets, len(orders))
	for i, o := range orders {
		all[i] = &target{reading: o.Reading, askReason: o.Reason}
		r.judge(all[i])
	}
	r.renewStale(ctx, all.due(r.unreachable), RenewAfter)
	r.terminate(ctx, all.due(r.unreachable))

	var removed targets
	size := removalBatch
	if e.Writes == nil {
		size += len(orders)
	}
	for batch := range slices.Chunk(all.due(r.reachable), size) {
		if e.Writes != nil && !e.DryRun {
			_ = e.Writes.WaitN(ctx, len(batch)) // it fails only with ctx, and then so does the removal
		}
		r.renewStale(ctx, batch, renewBeforeRemoval)
		r.deregister(ctx, batch.due(r.reachable))
		removed = append(removed, batch.due(func(t *target) bool { return t.outcome.Deregistered })...)
		r.terminate(ctx, batch.due(func(t *target) bool { return !t.outcome.Deregistered }))
	}
	r.checkAfterRemoval(ctx, removed)
	r.terminate(ctx, removed.due(anyTarget))

	outcomes := make([]Outcome, len(all))
	for i, t := range all {
		outcomes[i] = t.outcome
	}
	return outcomes
}

type retirement struct {
	ender  *Ender
	policy Policy
}

// target is an order in progress.
type target struct {
	reading   *evidence.Reading
	askReason func() string
	reason    string
	respects  Use  // the uses that would keep it
	notFound  bool // GitHub answered its runner's removal with a 404
	outcome   Outcome
}

type targets []*target

// due returns the targets that match and are still to be ended.
func (all targets) due(match func(*target) bool) targets {
	return slices.DeleteFunc(slices.Clone(all), func(t *target) bool {
		return t.reason == "" || t.outcome.KeptBy != Free || t.outcome.Ended || t.outcome.Err != nil || !match(t)
	})
}

func (all targets) readings() (readings []*evidence.Reading) {
	for _, t := range all {
		readings = append(readings, t.reading)
	}
	return readings
}

func (all targets) machines() []cloud.Machine { return evidence.Machines(all.readings()) }

// reachable reports whether a job could arrive after the last check, and would have to be spared.
func (r retirement) reachable(t *target) bool {
	reading := t.reading
	if reading.Machine.Pool != "" { // the scale set service has the last word, unless it has kept a runner busy for too long
		stuck := reading.OnlyJobIsOver() && reading.Busy() && r.ender.Cloud.Now().Sub(reading.Last.Completed) > StuckAfter
		return t.respects.Has(Working) && len(reading.Runners) > 0 && !stuck
	}
	canTakeJob := !reading.OnlyJobIsOver() || reading.MayHaveSecondJob() && !reading.Busy()
	return t.respects.Has(Busy) && canTakeJob &&
		slices.ContainsFunc(reading.Runners, func(reg evidence.Registration) bool { return reg.Online() || reg.NeverConnected() })
}

func (r retirement) unreachable(t *target) bool { return !r.reachable(t) }

func anyTarget(*target) bool { return true }

// judge is where it is decided that a machine may end: its caller has a reason, and the policy finds no use.
func (r retirement) judge(all ...*target) {
	for _, t := range all {
		t.reason = t.askReason()
		if t.reason != "" {
			t.respects = r.policy(t.reading, t.reason)
			t.outcome.KeptBy = InUse(t.reading, r.ender.Caller, r.ender.Cloud.Now()) & t.respects
		}
	}
}

// renewStale renews the readings that are partial or older than maxAge. A reading that
// waited out a rate limit is old as soon as it is done, so it gets a second, quicker one.
func (r retirement) renewStale(ctx context.Context, all targets, maxAge time.Duration) {
	for _, limit := range []time.Duration{maxAge, RenewAfter} {
		overdue := all.due(func(t *target) bool { return RestsOnCloud(t.reason) && t.reading.Age() > limit })
		for _, t := range overdue {
			t.reading.NeedsFullRead = true // its facts from GitHub stay old
		}
		r.rereadTagsAndResetAge(ctx, overdue)

		stale := all.due(func(t *target) bool {
			return !RestsOnCloud(t.reason) && t.reading.Unknown == nil && (t.reading.NeedsFullRead || t.reading.Age() > limit)
		})
		r.ender.Read(ctx, stale.readings())
		r.judge(stale...)
	}
	// GitHub is not asked again where it has failed, but a hold may have come while it was failing.
	r.rereadTags(ctx, all.due(func(t *target) bool { return t.reading.Unknown != nil && t.reading.Age() > RenewAfter }))
}

// rereadTagsAndResetAge is for machines about which GitHub can have nothing new to say.
func (r retirement) rereadTagsAndResetAge(ctx context.Context, all targets) {
	asked := evidence.WallClock()
	r.rereadTags(ctx, all)
	for _, t := range all {
		if t.reading.Unknown == nil {
			t.reading.At = asked
		}
	}
}

// rereadTags looks for a new hold, claim or deadline.
func (r retirement) rereadTags(ctx context.Context, all targets) {
	unread := r.ender.ReadRecords(ctx, all.readings())
	for _, t := range all {
		t.reading.Unknown = cmp.Or(unread[t.reading.Machine.ID], t.reading.Unknown)
	}
	r.judge(all...)
}

// withinMaxAge returns the targets that are still due, and a context that ends when their evidence gets too old.
func withinMaxAge(ctx context.Context, all targets) (targets, context.Context, context.CancelFunc) {
	left := MaxAge
	for _, t := range all {
		switch reading := t.reading; {
		case reading.Unknown != nil, t.respects == Free: // the policy does without the evidence
			left = min(left, max(MaxAge-reading.Age(), MaxAge-RenewAfter))
		case reading.Age() > MaxAge, reading.NeedsFullRead && !RestsOnCloud(t.reason):
			reading.Unknown, t.outcome.KeptBy = errTooOld, Unknown
		default:
			left = min(left, MaxAge-reading.Age())
		}
	}
	ctx, cancel := context.WithTimeout(ctx, left)
	return all.due(anyTarget), ctx, cancel
}

func (r retirement) terminate(ctx context.Context, all targets) {
	// The SDK repeats a failed call, and a failed batch is repeated singly, which together can take minutes.
	all, ctx, cancel := withinMaxAge(ctx, all)
	defer cancel()
	// A machine that is gone keeps the reason that it has. One whose launch reply was lost has no id yet.
	needsCall := func(t *target) bool {
		return !t.reading.Machine.Gone() && t.reading.Machine.ID != "" && !r.ender.DryRun
	}
	r.recordReasons(ctx, all.due(needsCall))
	failures := r.ender.Cloud.Terminate(ctx, all.due(needsCall).machines())
	for _, t := range all.due(anyTarget) {
		t.outcome.Err = failures[t.reading.Machine.ID]
		t.outcome.Ended = t.outcome.Err == nil
		if t.outcome.Ended && !t.reading.Machine.Gone() {
			t.outcome.At, t.outcome.Reason = r.ender.Cloud.Now(), t.recordedReason()
		}
	}
}

// recordReasons serves `why` and retries. A failure keeps only a machine that needsItsReason.
func (r retirement) recordReasons(ctx context.Context, all targets) {
	ctx, done := r.ender.Step(ctx)
	defer done()
	ctx, cancel := context.WithTimeout(ctx, reasonTimeout)
	defer cancel()
	byReason := map[string]targets{}
	for _, t := range all {
		byReason[t.recordedReason()] = append(byReason[t.recordedReason()], t)
	}
	var writes sync.WaitGroup
	for reason, group := range byReason {
		writes.Go(func() {
			failures := r.ender.Cloud.RecordReason(ctx, group.machines(), reason)
			for _, t := range group {
				if err := failures[t.reading.Machine.ID]; err != nil && t.needsItsReason(r.ender.Cloud.Now()) {
					t.outcome.Err = fmt.Errorf("it stays stopped until that is recorded, or its job could be retried: %w", err)
				}
			}
		})
	}
	writes.Wait()
}

// recordedReason is Stopped for a machine that somebody stopped before it expired or its job ended.
// Recording either of those would earn its job a retry.
func (t *target) recordedReason() string {
	state := t.reading.Machine.State
	if (state == cloud.Stopping || state == cloud.Stopped) && (t.reason == Expired || t.reason == Finished) {
		return Stopped
	}
	return t.reason
}

// needsItsReason reports whether a termination would erase the only sign that somebody stopped
// a job that has retries. Such a machine bills only for its disk, so it can wait until its deadline.
func (t *target) needsItsReason(now time.Time) bool {
	m := t.reading.Machine
	return t.recordedReason() == Stopped && t.respects != Free && HasRetries(m) && now.Before(m.Deadline)
}
