package why

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/internal/history"
	"github.com/runnerctl/runnerctl/internal/ledger"
	"github.com/runnerctl/runnerctl/runner"
)

// Event is a moment in a machine's life, past or planned.
type Event struct {
	At   time.Time
	What string
}

// Timeline is in order of time.
type Timeline []Event

// add leaves out what has no time.
func (t *Timeline) add(at time.Time, what string) {
	if !at.IsZero() {
		*t = append(*t, Event{at, what})
		slices.SortStableFunc(*t, func(a, b Event) int { return a.At.Compare(b.At) })
	}
}

func (t *Timeline) addJob(job runner.Job) {
	t.add(job.Started, fmt.Sprintf("job %q started", job.Name))
	t.add(job.Completed, history.JobEnding(job))
}

func timeline(r *evidence.Reading) (t Timeline) {
	m := r.Machine
	t.add(m.Created, "launched")
	t.addJob(lo.FromPtr(r.Last))
	t.addJob(lo.FromPtr(r.Working))
	if m.Pool != "" {
		t.add(m.Claimed, "warm lease renewed")
	} else {
		t.add(m.Claimed, "claimed for a job")
	}
	t.add(m.Suspect.Since, "first seen "+m.Suspect.Reason)
	t.add(m.Drain, "told to drain")
	t.add(m.Halted, string(m.State))
	if !m.Gone() || m.Halted.After(m.Deadline) {
		t.add(r.HoldEnd(), "hold ends")
		t.add(m.Deadline, "deadline")
	}
	return t
}

func recordedTimeline(entry *ledger.Entry) (t Timeline) {
	t.add(entry.Launched, "launched")
	t.add(entry.Online, "runner online")
	for _, h := range entry.Handovers {
		t.add(h.At, "charged from here to "+cmp.Or(h.Workflow, h.Run))
	}
	end := entry.End
	if end == nil {
		t.add(entry.Alive, "last recorded as running")
		t.add(entry.Deadline, "deadline")
		return t
	}
	for _, job := range end.Jobs {
		t.addJob(runner.Job{Name: job.Name, Conclusion: job.Conclusion, Started: job.Started, Completed: job.Completed})
	}
	what := string(cloud.Terminated)
	if end.Estimated {
		what += " (estimated)"
	}
	t.add(end.At, what)
	return t
}
