package retry

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/runner"
)

const (
	// strandedAfter lets a new machine show in EC2's listing before its job is called stranded.
	strandedAfter = 2 * time.Minute

	// maxSuspectRuns bounds the runs of one repository whose jobs a pass reads for this.
	maxSuspectRuns = 50
)

// FindStrandedJobs reports jobs that would wait a day for a runner that will never come.
func (r Retrier) FindStrandedJobs(ctx context.Context) (verdicts []Verdict) {
	if r.Partial {
		return nil // the machine could be in the region that we missed
	}
	labels := r.indexLabels(ctx)
	var rescuable []bool
	for _, ref := range r.suspectRuns(ctx) {
		jobs, err := r.Observer.Jobs(ctx, ref)
		r.Problem(err)
		for _, job := range jobs {
			if s, found := labels.strand(ref, job, r.Now()); found {
				verdicts = append(verdicts, Verdict{Kind: Stranded, Run: ref, Attempt: job.Attempt, Job: job.Name, Detail: s.words})
				rescuable = append(rescuable, s.rescuable)
				break // one line, and one rescue, for each run
			}
		}
	}
	// Together, since each can wait minutes for its cancel, and no pass begins meanwhile.
	pace.Each(len(verdicts), func(i int) {
		if rescuable[i] {
			r.rescue(ctx, &verdicts[i], labels)
		}
	})
	for _, v := range verdicts {
		r.Problem(v.Err)
	}
	return verdicts
}

// suspectRuns returns the unfinished runs that are worth a look: all of a
// quiet repository's, and in a busy one those that are queued, re-run or have a troubled machine.
func (r Retrier) suspectRuns(ctx context.Context) []runner.RunRef {
	troubled, known := r.troubledRuns(), map[runner.RunRef]bool{}
	for _, m := range r.Judged {
		known[m.Run] = true
	}
	repos := r.Repos()
	for _, ref := range slices.SortedFunc(maps.Keys(troubled), runner.RunRef.Compare) {
		if !slices.Contains(repos, ref.Repo) {
			repos = append(repos, ref.Repo)
		}
	}
	list := r.Observer.Unfinished
	if r.IsLargeAndHealthy() {
		list = r.Observer.Active
	}
	var refs []runner.RunRef
	for _, repo := range repos {
		active, err := list(ctx, repo)
		r.Problem(err)
		var suspects []runner.RunRef
		for _, id := range slices.Sorted(maps.Keys(active)) {
			ref, run := runner.RunRef{Repo: repo, ID: id}, active[id]
			waits := run.Attempt > 1 || run.Status == runner.Queued
			if troubled[ref] != nil || !known[ref] && (waits || len(active) <= evidence.Few) {
				suspects = append(suspects, ref)
			}
		}
		if len(suspects) > maxSuspectRuns {
			r.Note(fmt.Sprintf("only the oldest %d waiting runs of %s were checked for stranded jobs", maxSuspectRuns, repo.Name()))
			suspects = suspects[:maxSuspectRuns]
		}
		refs = append(refs, suspects...)
	}
	return refs
}

// labelIndex says what stands behind each label, in lower case.
type labelIndex struct {
	machines map[string][]*cloud.Machine
	runners  map[string][]evidence.Registration
	ended    map[string]bool // by this pass, so EC2's state for them is out of date
	unread   []runner.Scope
	asOf     time.Time // a job that was queued later may have a machine that is not here
}

func (r Retrier) indexLabels(ctx context.Context) labelIndex {
	index := labelIndex{machines: map[string][]*cloud.Machine{}, runners: map[string][]evidence.Registration{}, ended: map[string]bool{}}
	index.asOf = r.ListedAt
	for i := range r.Listed {
		m := &r.Listed[i]
		if m.Pool != "" { // serve makes machines for its jobs, so none is stranded
			continue
		}
		for _, label := range []string{strings.ToLower(m.Label), m.Runner} {
			index.machines[label] = append(index.machines[label], m)
		}
	}
	for _, m := range r.Judged {
		index.ended[m.Machine.Runner] = m.Outcome.Ended
	}
	for _, scope := range r.Scopes {
		list, err := r.Observer.Runners(ctx, scope)
		if err != nil {
			index.unread = append(index.unread, scope)
		}
		for _, listed := range list.Items {
			for _, l := range listed.Labels {
				if label := strings.ToLower(l.Name); index.isOurs(label) {
					index.runners[label] = append(index.runners[label], evidence.Registration{Runner: listed, Scope: scope})
				}
			}
		}
	}
	return index
}

func (x labelIndex) isOurs(label string) bool {
	return strings.HasPrefix(label, runner.Prefix) || x.machines[label] != nil
}

func (x labelIndex) alive(m *cloud.Machine) bool { return !m.Gone() && !x.ended[m.Runner] }

type stranding struct {
	words     string
	rescuable bool // the machine is what is missing, and this run knows how to start one
}

func (x labelIndex) strand(ref runner.RunRef, job runner.Job, now time.Time) (stranding, bool) {
	i := slices.IndexFunc(job.Labels, func(l string) bool { return x.isOurs(strings.ToLower(l)) })
	unread := slices.ContainsFunc(x.unread, func(s runner.Scope) bool { return s.Contains(ref.Repo) })
	if i < 0 || unread || job.Status != runner.Queued || job.Assigned() || x.asOf.Sub(job.Created) < strandedAfter {
		return stranding{}, false
	}
	label := strings.ToLower(job.Labels[i])

	var lacking []string
	for _, r := range x.runners[label] {
		if !r.Scope.Contains(ref.Repo) || !x.mayCome(r, now) {
			continue
		}
		lacking = r.Lacks(job.Labels)
		if len(lacking) == 0 {
			return stranding{}, false
		}
	}
	queued := "queued " + report.Span(now.Sub(job.Created))
	if lacking != nil {
		return stranding{words: fmt.Sprintf("%s for %s, whose runner lacks the label %s: take that out of runs-on, or add it to extra-labels",
			queued, job.Labels[i], strings.Join(lacking, ", "))}, true
	}
	if slices.ContainsFunc(x.machines[label], x.alive) {
		return stranding{}, false
	}
	// A chosen label may belong to a pool that some other workflow starts.
	launchedHere := slices.ContainsFunc(x.machines[label], func(m *cloud.Machine) bool { return withClaimSettings(ref, m).Run.RunRef == ref })
	words := fmt.Sprintf("%s for %s, whose machine is gone", queued, job.Labels[i])
	if !launchedHere && !strings.HasPrefix(label, runner.Prefix) {
		return stranding{words: words + ": start one with that label"}, true
	}
	return stranding{words, true}, true
}

// mayCome reports whether the runner could yet take a job. Its machine may be out of our sight.
func (x labelIndex) mayCome(r evidence.Registration, now time.Time) bool {
	if machines := x.machines[r.Name]; machines != nil {
		return slices.ContainsFunc(machines, x.alive)
	}
	made, ourName := runner.NameTime(r.Name)
	return r.Online() || ourName && now.Sub(made) < evidence.UnseenMachineFor
}
