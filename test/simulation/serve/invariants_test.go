package serve

import (
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/sandbox"
)

const (
	// takeover is up to two minutes for a dead session to lapse, and the rest for its successor to act.
	takeover = 5 * time.Minute
	// scheduleLag is how long after its deadline a machine's schedule ends it.
	scheduleLag = 10 * time.Minute
	// longestWarm is how long a machine may wait for a job.
	longestWarm = 12 * time.Hour
	// renewalTime is the longest that a renewal may take, from its look at the runner to its last write.
	renewalTime = time.Minute
)

// promises is what the invariants remember between steps.
type promises struct {
	overSince map[string]time.Time // by pool
	// outage excuses a pool that is over its limit, since nothing may be ended while GitHub or EC2 cannot be asked.
	outage   bool
	editedAt time.Time // when the pools file last changed
	// badFile is set while the file has a mistake, and so is not what the copies go by.
	badFile bool
	// gitHubErrs is set once the scale set service has been told to go wrong.
	gitHubErrs bool
}

func newPromises() promises { return promises{overSince: map[string]time.Time{}} }

func (w *world) broken(format string, args ...any) {
	w.t.Helper()
	w.t.Fatalf("broken: "+format, args...)
}

func (w *world) checkMachine(m *machine, now time.Time) {
	w.t.Helper()
	deadline, ending := tagTime(m.Instance, cloud.TagDeadline), m.Ending()
	if removal := m.Runner().State().Removal; removal != nil && removal.ByAPI && removal.Working {
		w.broken("[no working job is ended] the runner of %v was removed", m)
	}
	if ending != nil {
		if ending.Working && (ending.By == sandbox.ByAPI || ending.By == sandbox.BySchedule) && ending.At.Before(deadline) {
			w.broken("[no working job is ended] %v was, by %s, as %q", m, ending.By, ending.Tags[cloud.TagEnded])
		}
		return
	}

	// A hung machine whose launcher died before it made the schedule has only the next pass to end it.
	if _, scheduled := m.Schedule(); now.Sub(deadline) > scheduleLag+step && (scheduled || !m.hung) {
		w.broken("[no machine outlives its deadline] %v has, by %v", m, now.Sub(deadline))
	}
	if schedule, has := m.Schedule(); has && (schedule.At.Before(deadline) || schedule.At.After(m.created.Add(longestWarm+maxLifetime+scheduleLag+renewalTime))) {
		w.broken("[the schedule follows the deadline] %v has its deadline at %v, and its schedule at %v", m, deadline, schedule.At)
	}
	if deadline.After(m.created.Add(longestWarm + maxLifetime + renewalTime)) {
		w.broken("[no machine is warm for more than 12 hours] %v has its deadline at %v", m, deadline)
	}
	if deadline.Before(m.deadline) {
		w.broken("[a deadline never moves earlier] that of %v went from %v to %v", m, m.deadline, deadline)
	}
	if !m.jobSeen.IsZero() && deadline.After(m.jobSeen.Add(idleTimeout+maxLifetime+step)) {
		w.broken("[a job's deadline stays] that of %v went to %v, with a job since %v", m, deadline, m.jobSeen)
	}
	if m.jobSeen.IsZero() && m.Working() {
		if m.jobSeen = now; m.Tag(cloud.TagClaimed) != "" && deadline.Sub(now) < maxLifetime-renewalTime {
			w.broken("[a warm machine's job has its whole lifetime] that on %v has %v", m, deadline.Sub(now))
		}
	}
	m.deadline = deadline
}

// checkLimits counts only time in which some copy is running.
func (w *world) checkLimits(now time.Time) {
	w.t.Helper()
	for _, p := range w.pools {
		live := w.live(p.name)
		// No job is ended to make room, and a hung machine's job looks like any other until GitHub gives it up.
		spare := slices.ContainsFunc(live, func(m *machine) bool { return m.Runner().State().Job == nil })
		if len(live) <= p.MaxMachines || !spare || w.promises.outage || w.promises.badFile || len(w.running()) == 0 {
			w.promises.overSince[p.name] = now
		} else if over := now.Sub(w.promises.overSince[p.name]); over > takeover {
			w.broken("[a pool keeps to max-machines] %s has had %d for %v", p.name, len(live), over)
		}
	}
}

// settle checks that, with nothing wrong any more, every job runs and each pool comes to rest with its warm machines.
func (w *world) settle() {
	w.t.Helper()
	w.waitForJobs(maxLifetime + time.Hour)
	atRest := func() bool {
		return !slices.ContainsFunc(w.pools, func(p pool) bool { return len(w.live(p.name)) != p.Warm || len(w.idle(p.name)) != p.Warm })
	}
	var since time.Time
	w.waitFor("each pool has had just its warm machines for an idle timeout", 2*time.Hour, func() bool {
		if !atRest() || since.IsZero() {
			since = w.Now()
		}
		return w.Now().Sub(since) > idleTimeout+time.Minute
	})
}
