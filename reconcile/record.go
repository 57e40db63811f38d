package reconcile

import (
	"cmp"
	"context"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/awserr"
	"github.com/runnerctl/runnerctl/internal/ending"
)

// claimGap spares EC2 a write in each of many quick passes.
const claimGap = time.Minute

// updateMarks starts the waits that have begun, and drops those that a sign of life has ended.
func (p pass) updateMarks(ctx context.Context) {
	// One time for all marks allows one call, and can only lengthen a wait. EC2's
	// clock could shorten one, since our copy trails by as long as EC2's last reply took.
	now := time.Now().Add(p.fleet.maxSkew)
	for _, reason := range []Reason{Orphaned, Offline, Idle} {
		unmarked := p.fleet.where(func(m *machineState) bool {
			return m.action == Mark && m.reason == reason && !m.markedAs(reason, p.Now())
		})
		noteFailures(unmarked, p.Cloud.SetTags(ctx, machinesOf(unmarked), cloud.Mark{Reason: string(reason), Since: now}.Tag()))
	}
	alive := p.fleet.where(func(m *machineState) bool { return m.clearsMark() && m.Machine.Tag(cloud.TagSuspect) != "" })
	noteFailures(alive, p.Cloud.ClearMark(ctx, machinesOf(alive)))
}

func noteFailures(machines []*machineState, failures cloud.Failures) {
	for _, m := range machines {
		m.err = cmp.Or(failures[m.Machine.ID], m.err)
	}
}

// renewClaims restarts the guard's idle timeout on each machine for which a job waits, since the guard cannot see that job.
// A pool's machine is left out: if it does not get the job, it is better replaced.
func (p pass) renewClaims(ctx context.Context) {
	awaited := p.fleet.where(func(m *machineState) bool {
		return m.reason == Awaited && !m.Adopted() && m.Machine.Pool == "" && m.Machine.Drain.IsZero() &&
			p.Now().Sub(m.Machine.Claimed) >= min(claimGap, m.Machine.IdleTimeout/4)
	})
	noteFailures(awaited, p.Cloud.RestartIdleTimeout(ctx, machinesOf(awaited)))
}

// addSchedules gives a schedule to each kept machine whose launch did not get as far.
func (p pass) addSchedules(ctx context.Context) {
	role := p.opts.SchedulerRole
	if role == "" {
		return
	}
	for _, m := range p.fleet.where(p.lacksSchedule) {
		err := p.addSchedule(ctx, m, role)
		if awserr.IsDenied(err) {
			p.NoteError(err)
			return
		}
		p.Problem(err)
	}
}

func (p pass) lacksSchedule(m *machineState) bool {
	return !m.outcome.Ended && !m.Machine.Gone() && !m.Adopted() && m.Machine.Schedule == "" && m.Machine.Deadline.After(p.Now())
}

// addSchedule needs evidence as fresh as a termination does, since a schedule at an outdated deadline ends a job.
func (p pass) addSchedule(ctx context.Context, m *machineState, role string) error {
	ctx, cancel := context.WithTimeout(ctx, ending.MaxAge)
	defer cancel()
	if err := p.ender.ReadRecords(ctx, readingsOf([]*machineState{m}))[m.Machine.ID]; err != nil || !p.lacksSchedule(m) {
		return err
	}
	return p.Cloud.AddSchedule(ctx, *m.Machine, role)
}
