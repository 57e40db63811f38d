package ledger

import (
	"cmp"
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/runner"
)

// Origin says whose work something was.
type Origin struct {
	Repo     string `json:"repo,omitempty"`
	Workflow string `json:"workflow,omitempty"`
	Actor    string `json:"actor,omitempty"`
}

func (o Origin) or(other Origin) Origin {
	return Origin{cmp.Or(o.Repo, other.Repo), cmp.Or(o.Workflow, other.Workflow), cmp.Or(o.Actor, other.Actor)}
}

// A Handover is another run claiming a machine, or beginning a job on it. That run pays from then until the next handover.
type Handover struct {
	At  time.Time `json:"at"`
	Run string    `json:"run"`
	Origin
}

func handoverTo(run runner.RunRef, at time.Time) Handover {
	return Handover{at.UTC(), runner.RunAttempt{RunRef: run}.String(), Origin{Repo: run.Repo.Name()}}
}

// FirstRun is the run that pays until the first handover: the launcher's or, without one, that of the first job.
func (e *Entry) FirstRun() runner.RunRef {
	if e.Run == "" && e.End != nil && len(e.End.Jobs) > 0 {
		return runner.ParseRunURL(e.End.Jobs[0].URL).RunRef
	}
	return runner.ParseRunURL(e.Run).RunRef
}

// handoversWithJobs adds a handover for each job that belongs to another run than the one that was paying.
func (e *Entry) handoversWithJobs() []Handover {
	var byJobs []Handover
	for _, job := range e.End.Jobs {
		if run := runner.ParseRunURL(job.URL).RunRef; run.ID != 0 {
			byJobs = append(byJobs, handoverTo(run, job.Started))
		}
	}
	all := mergeHandovers(e.Handovers, byJobs)
	// The first run needs no handover, but one that is recorded stays, since readers merge it back in.
	// Ids are compared, since a repository can be renamed while its machine runs.
	if len(all) > 0 && runner.ParseRunURL(all[0].Run).ID == e.FirstRun().ID && (e.Run != "" || len(e.Handovers) == 0) {
		return all[1:]
	}
	return all
}

// mergeHandovers keeps the earliest of those that go to one run in a row. Neither list is changed.
func mergeHandovers(a, b []Handover) (merged []Handover) {
	all := slices.Concat(a, b)
	slices.SortStableFunc(all, func(x, y Handover) int { return x.At.Compare(y.At) })
	for _, h := range all {
		if last := len(merged) - 1; last >= 0 && merged[last].Run == h.Run {
			merged[last].Origin = merged[last].or(h.Origin)
		} else if len(merged) < maxJobs {
			merged = append(merged, h)
		}
	}
	return merged
}

// A share is a stretch of a machine's billed time, and who pays for it.
type share struct {
	cloud.Period
	Origin
}

// shares divides a part of the billed time at the handovers, and leaves out what is empty.
func (e *Entry) shares(part cloud.Period) (shares []share) {
	rest := share{part, Origin{e.Repo, e.Workflow, e.Actor}}
	for _, h := range e.Handovers {
		shares = append(shares, share{cloud.Between(rest.Since, h.At).Within(part), rest.Origin})
		rest = share{cloud.Between(h.At, part.Until).Within(part), h.Origin}
	}
	return slices.DeleteFunc(append(shares, rest), func(s share) bool { return s.Hours() == 0 })
}
