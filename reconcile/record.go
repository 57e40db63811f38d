package reconcile

import (
	"cmp"
	"context"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/ec2fleet"
	"github.com/runnerctl/runnerctl/internal/ending"
)

// claimGap spares EC2 a write in each of many quick passes.
const claimGap = time.Minute

// recorder writes the marks, claims and schedules of the machines that are kept.
type recorder struct {
	fleet  *fleet
	cloud  ec2fleet.Fleet
	ender  *ending.Ender
	report *Report
}

// updateMarks starts the waits that have begun, and drops those that a sign of life has ended.
func (r recorder) updateMarks(ctx context.Context) {
	// One time for all marks allows one call, and can only lengthen a wait. EC2's
	// clock could shorten one, since our copy trails by as long as EC2's last reply took.
	now := time.Now().Add(r.fleet.maxSkew)
	for _, reason := range []Reason{Orphaned, Offline, Idle} {
		unmarked := r.fleet.where(func(m *machineState) bool {
			return m.action == Mark && m.reason == reason && !m.markedAs(reason, r.fleet.now())
		})
		noteFailures(unmarked, r.cloud.SetTags(ctx, machinesOf(unmarked), cloud.Mark{Reason: string(reason), Since: now}.Tag()))
	}
	alive := r.fleet.where(func(m *machineState) bool { return m.clearsMark() && m.Machine.Tag(cloud.TagSuspect) != "" })
	noteFailures(alive, r.cloud.ClearMark(ctx, machinesOf(alive)))
}

func noteFailures(machines []*machineState, failures cloud.Failures) {
	for _, m := range machines {
		m.err = cmp.Or(failures[m.Machine.ID], m.err)
	}
}

// renewClaims restarts the guard's idle timeout on each machine for which a job waits, since the guard cannot see that job.
// A pool's machine is left out: if it does not get the job, it is better replaced.
func (r recorder) renewClaims(ctx context.Context) {
	awaited := r.fleet.where(func(m *machineState) bool {
		return m.reason == Awaited && !m.Adopted() && m.Machine.Pool == "" && m.Machine.Drain.IsZero() &&
			r.fleet.now().Sub(m.Machine.Claimed) >= min(claimGap, m.Machine.IdleTimeout/4)
	})
	noteFailures(awaited, r.cloud.RestartIdleTimeout(ctx, machinesOf(awaited)))
}

// addSchedules gives a schedule to each kept machine whose launch did not get as far.
func (r recorder) addSchedules(ctx context.Context, role string) {
	if role == "" {
		return
	}
	for _, m := range r.fleet.where(r.lacksSchedule) {
		err := r.addSchedule(ctx, m, role)
		if cloud.IsDenied(err) {
			r.report.noteError(err)
			return
		}
		r.report.problem(err)
	}
}

func (r recorder) lacksSchedule(m *machineState) bool {
	return !m.ended && !m.Machine.Gone() && !m.Adopted() && m.Machine.Schedule == "" && m.Machine.Deadline.After(r.fleet.now())
}

// addSchedule needs evidence as fresh as a termination does, since a schedule at an outdated deadline ends a job.
func (r recorder) addSchedule(ctx context.Context, m *machineState, role string) error {
	ctx, cancel := context.WithTimeout(ctx, ending.MaxAge)
	defer cancel()
	if err := r.ender.ReadRecords(ctx, readingsOf([]*machineState{m}))[m.Machine.ID]; err != nil || !r.lacksSchedule(m) {
		return err
	}
	return r.cloud.AddSchedule(ctx, *m.Machine, role)
}
