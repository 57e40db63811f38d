package serve

import (
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/sandbox"
)

// machine is an instance with a model of its guard, which follows internal/guest/machine/rules.py.
type machine struct {
	*sandbox.Instance
	pool    string
	created time.Time
	hung    bool // the guard does not run

	online, lastWorked time.Time
	job                *sandbox.Job

	// For the invariants.
	deadline, jobSeen time.Time
}

func newMachine(i *sandbox.Instance) *machine {
	return &machine{Instance: i, pool: i.Tag(cloud.TagPool), created: tagTime(i, cloud.TagCreated)}
}

// tagTime is zero without the tag.
func tagTime(i *sandbox.Instance, key string) time.Time {
	t, _ := time.Parse(time.RFC3339, i.Tag(key))
	return t
}

func (m *machine) hang() {
	m.hung = true
	m.Crash()
}

func (m *machine) guard(now time.Time) {
	if m.hung || m.Ended() {
		return
	}
	if reason := m.verdict(now); reason != "" {
		m.PowerOff("runnerctl: ended reason=" + reason + "\n")
	}
}

func (m *machine) verdict(now time.Time) string {
	runner := m.Runner().State()
	if runner.Alive && m.online.IsZero() {
		m.online, m.lastWorked = now, now
	}
	if runner.Working {
		m.job, m.lastWorked = runner.Job, now
	}
	switch {
	case !now.Before(tagTime(m.Instance, cloud.TagDeadline)):
		return "deadline"
	case runner.Working:
		return ""
	case m.job != nil && m.job.Conclusion() == sandbox.Failure && now.Sub(m.lastWorked) < m.holdOnFailure():
		return ""
	case m.online.IsZero() && now.Sub(m.created) >= bootTimeout:
		return "boot-timeout"
	case m.online.IsZero():
		return ""
	case !runner.Alive:
		return "runner-exit"
	case min(now.Sub(m.lastWorked), now.Sub(tagTime(m.Instance, cloud.TagClaimed))) >= idleTimeout:
		return "idle"
	}
	return ""
}

func (m *machine) holdOnFailure() time.Duration {
	hold, _ := time.ParseDuration(m.Tag(cloud.TagHoldOnFailure)) // zero without the tag
	return hold
}
