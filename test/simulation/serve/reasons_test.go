package serve

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/connect"
	"github.com/runnerctl/runnerctl/internal/status"
)

const (
	// silenceAllowed is how long a job may wait with no true reason.
	silenceAllowed = time.Minute
	// A refusal holds up a pool's launches for five minutes, and wasted machines for over an hour.
	refusalMemory, wasteMemory = 6 * time.Minute, 90 * time.Minute
)

// truths has when each reason was last true of each pool, going by the sandbox alone. The pool "" stands for all.
type truths struct {
	mu   sync.Mutex
	last map[[2]string]time.Time

	every   time.Duration // how often the published reasons are checked
	checked time.Time
	seen    map[status.Reason]int
	clients connect.Clients
}

func (t *truths) note(pool string, reason status.Reason, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.last[[2]string{pool, string(reason)}] = now
}

func (t *truths) since(pool string, reason status.Reason, now time.Time) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	return now.Sub(cloud.Later(t.last[[2]string{pool, string(reason)}], t.last[[2]string{"", string(reason)}]))
}

func (w *world) watchTruths() {
	w.truths = truths{last: map[[2]string]time.Time{}, every: time.Minute, seen: map[status.Reason]int{}, clients: must(connect.Through(w.World, w.Onlooker()))}
	w.After(sandbox.Match{Op: "AddSetRunner"}, func(c sandbox.Call) { w.truths.note("", status.Booting, c.Time) })
	w.After(sandbox.Match{Op: "CloseSession"}, func(c sandbox.Call) { w.truths.note("", status.NotServed, c.Time) })
	w.After(sandbox.Match{Op: "RunInstances"}, func(c sandbox.Call) {
		reason := map[string]status.Reason{"InsufficientInstanceCapacity": status.NoCapacity, "VcpuLimitExceeded": status.Quota}[c.Code]
		w.truths.note("", cmp.Or(reason, status.Booting), c.Time)
	})
}

// status is what `runnerctl status` would say now.
func (w *world) status() status.Report {
	c := w.truths.clients
	return status.Read(context.Background(), status.Question{GitHub: c.GitHub, Cloud: c.Cloud, Scope: w.scope, Regions: []string{"us-east-1"}})
}

func (w *world) reasonOf(j *job) status.WaitingJob {
	found, _ := lo.Find(w.status().Waiting, func(waiting status.WaitingJob) bool { return waiting.ID == j.ID })
	return found
}

func (w *world) noteTruths(now time.Time) {
	note := func(pool string, reason status.Reason, isTrue bool) {
		if isTrue {
			w.truths.note(pool, reason, now)
		}
	}
	for _, label := range lo.Union(lo.Map(w.jobs, func(j *job, _ int) string { return j.label }), lo.Map(w.pools, func(p pool, _ int) string { return p.name })) {
		live := w.live(label)
		p, inFile := lo.Find(w.pools, func(p pool) bool { return p.name == label })
		set := w.ScaleSet(label)
		isServed := inFile && set != nil && slices.ContainsFunc(w.running(), func(p *process) bool { return p.name == set.State().Listener })
		note(label, status.NotServed, !isServed)
		note(label, status.MaxMachines, inFile && len(live) >= p.MaxMachines)
		note(label, status.Booting, slices.ContainsFunc(live, func(m *machine) bool { return m.online.IsZero() }))
		note(label, status.FailedBoots, slices.ContainsFunc(live, func(m *machine) bool { return m.online.IsZero() && (m.hung || w.bootsFail()) }))
		note(label, status.UnusedIdlers, slices.ContainsFunc(live, func(m *machine) bool { return m.job == nil }))
	}
	note("", status.Error, w.promises.outage)
}

func (w *world) bootsFail() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.boot.Never || w.boot.PowerOff || w.boot.After > bootTimeout-time.Minute
}

// checkReasons holds that a job which has waited over a minute has a published reason, and that this is true, or was within the minute.
func (w *world) checkReasons(now time.Time) {
	w.t.Helper()
	w.noteTruths(now)
	waiting := lo.Filter(w.jobs, func(j *job, _ int) bool { return j.Status() == sandbox.Queued && now.Sub(j.queued) > silenceAllowed })
	if len(waiting) == 0 || now.Sub(w.truths.checked) < w.truths.every {
		return
	}
	w.truths.checked = now
	report := w.status()
	for _, j := range waiting {
		given, found := lo.Find(report.Waiting, func(waiting status.WaitingJob) bool { return waiting.ID == j.ID })
		isPool := slices.ContainsFunc(report.Pools, func(p status.PoolReport) bool { return p.Name == j.label })
		switch {
		case found && !w.isTrue(given, j, now):
			w.broken("[a published reason is true] a job for %s is said to wait for %s: %s", j.label, given.Reason, given.Detail)
		case !found && (isPool || w.truths.since(j.label, status.NotServed, now) > silenceAllowed):
			w.broken("[a job that waits has a published reason] one for %s has none; the problems are %v", j.label, report.Problems)
		}
		w.truths.seen[given.Reason]++
	}
}

func (w *world) isTrue(given status.WaitingJob, j *job, now time.Time) bool {
	within := func(reason status.Reason, d time.Duration) bool { return w.truths.since(j.label, reason, now) <= d }
	// What only a listing shows is known a watch later. So is a change of the file, once it has been read and planned.
	lag := silenceAllowed + w.watch
	isCutOff := within(status.Error, lag) // serve says what it knew, or nothing
	switch given.Reason {
	case status.Booting, status.MaxMachines:
		return within(given.Reason, lag) || isCutOff || w.promises.badFile || given.Reason == status.MaxMachines && within(status.Booting, lag)
	case status.NotServed:
		return within(given.Reason, silenceAllowed) || isCutOff || j.stranded || w.promises.badFile || strings.Contains(given.Detail, "GitHub") && w.promises.gitHubErrs
	case status.Error:
		return within(given.Reason, refusalMemory) || strings.Contains(given.Detail, "GitHub") && w.promises.gitHubErrs
	case status.NoCapacity, status.Quota, status.Budget:
		return within(given.Reason, refusalMemory)
	case status.FailedBoots:
		return within(given.Reason, wasteMemory) || within(status.Error, wasteMemory)
	case status.UnusedIdlers:
		return within(given.Reason, wasteMemory)
	}
	return given.Reason == status.Labels && !slices.Equal(given.Labels, []string{given.Pool})
}
