package reconcile

import (
	"fmt"
	"strings"
	"time"

	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/internal/history"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/runner"
)

// detail puts the evidence for a decision into words, so that a reader can
// check it without opening a console.
func detail(s snapshot, d decision, p Policy, now time.Time) string {
	m := s.Machine
	ago := func(t time.Time) string { return report.Span(now.Sub(t)) + " ago" }
	var parts []string
	add := func(format string, args ...any) { parts = append(parts, fmt.Sprintf(format, args...)) }

	switch d.reason {
	case Expired:
		add("its deadline passed %s", ago(m.Deadline))
		if s.Working != nil {
			add("with job %q in progress", s.Working.Name)
		}
	case Held:
		if s.FailureHoldEnd().After(now) {
			add("%s %s", history.JobEnding(*s.Last), ago(s.Last.Completed))
		}
		add("on hold for another %s", report.Span(s.HoldEnd().Sub(now)))
	case Stopped:
		add("EC2 shows it stopped")
	case Unmatched:
		if s.sharesARunner() {
			add("other machines have its Name too, so runner %s may not be its own", m.Tag("Name"))
		} else {
			add("no runner here is its own, so it may serve another repository")
		}
	case Quiet:
		add("CPU below %g%% for %s or more", p.MinCPU, report.Span(p.MinCPUFor))
		if s.Working != nil {
			add("with job %q in progress", s.Working.Name)
		}
	case Unknown:
		add("%s", report.FirstSentence(s.whyUnknown()))
	case Working:
		add("%s", s.workInWords())
	case Finished:
		if s.Last != nil {
			add("%s %s", history.JobEnding(*s.Last), ago(s.Last.Completed))
		}
		if s.runIsOver() && (s.Last == nil || m.ManyJobs) {
			add("%s", s.runEnding())
		}
		add("%s", s.runnerInWords())
	case Booting:
		add("launched %s, and has %s to come online", ago(m.Created), report.Span(m.BootTimeout))
	case Awaited:
		add("job %q is %s for it", s.Awaited.Name, s.Awaited.Status)
	case Warm:
		add("pool %s keeps it online for the next job, on a lease renewed %s", m.Pool, ago(m.Claimed))
	case Orphaned, Offline, Idle:
		add("%s", s.runnerInWords())
		if s.Last != nil {
			add("%s %s", history.JobEnding(*s.Last), ago(s.Last.Completed))
		} else if d.reason == Idle {
			add("no job")
		}
		if d.reason == Idle && !m.Drain.IsZero() {
			add("draining")
		}
		if workedSince := s.Last != nil && s.Last.Started.After(d.since); !d.since.IsZero() && d.since.Before(now) && !workedSince {
			add("first seen so %s", ago(d.since))
		}
	}
	text := strings.Join(parts, ", ")
	if d.action == Mark {
		text += "; ends in " + report.Span(d.due.Sub(now)) + " unless that changes"
	}
	return text
}

// whyUnknown is why the rules cannot be applied.
func (s snapshot) whyUnknown() error {
	if s.Machine.Damage != nil {
		return s.Machine.Damage
	}
	return s.Unknown
}

func (s snapshot) workInWords() string {
	if s.Working == nil {
		return "runner online and busy"
	}
	text := fmt.Sprintf("job %q in progress", s.Working.Name)
	switch {
	case len(s.Runners) == 0:
		return text + ", although its runner is gone"
	case !s.Online():
		return text + ", although GitHub shows it offline"
	case !s.Busy():
		return text + ", although GitHub shows it idle"
	}
	return text
}

func (s snapshot) runnerInWords() string {
	if len(s.Runners) == 0 {
		return "runner gone from GitHub"
	}
	text := "runner"
	if len(s.Runners) > 1 {
		text = report.Count(len(s.Runners), "runner")
	}
	switch {
	case s.Online():
		text += " online"
	case s.Last == nil && s.Runners[0].NeverConnected() && s.Machine.Pool == "": // a scale set's runners always look so
		text += " never came online"
	default:
		text += " offline"
	}
	if s.Busy() {
		text += " but still shown busy"
	}
	return text
}

func (s snapshot) runEnding() string {
	switch {
	case s.RunState == evidence.RunDeleted:
		return "its run was deleted"
	case s.LastAttempt.Conclusion == runner.Cancelled:
		return "its run was cancelled"
	}
	return "its run is complete"
}
