package controller

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/status"
)

// stalledAfter is how long a pool may be unable to serve before people are told.
const stalledAfter = 10 * time.Minute

// States lists every state, for metrics that should start at zero.
var States = []State{Starting, Idle, Working, Finished, Held, Lost}

// Status is one pool at one moment. Its figures are empty unless this process is listening.
type Status struct {
	status.Pool
	Listening bool
	Standby   bool // another process is
	IsOurs    bool // this process answers for it, even if it cannot listen
	Waiting   map[status.Reason]int
	Machines  map[State]int
	Hourly    *float64 // in US dollars; nil if a price is unknown
}

// Status describes every pool.
func (c *Controller) Status() []Status {
	return lo.FilterMap(c.allPools(), func(p *poolRunner, _ int) (described Status, isThere bool) {
		p.locked(func(s *state) { described, isThere = s.status(), !s.left })
		return described, isThere
	})
}

func (s *state) status() Status {
	f := s.facts()
	d := decide(s.Limits, f)
	described := Status{
		Pool:      status.Pool{Name: s.Name, Scope: s.scope, ExtraLabels: s.Spec.ExtraLabels, Regions: s.Spec.Regions, MaxMachines: s.MaxMachines, Booting: d.booting},
		Listening: s.listening(), Standby: s.standby, IsOurs: s.isOurs(), Waiting: map[status.Reason]int{}, Machines: map[State]int{}, Hourly: new(0.0),
	}
	if s.set.ID != 0 { // it is these that GitHub goes by
		described.ExtraLabels = lo.Without(s.set.LabelNames(), s.Name)
	}
	described.Reason, described.Detail = s.reason(d)
	described.PassedOver = slices.Sorted(maps.Keys(lo.PickByValues(lo.Assign(s.queue.excluded, s.queue.passedOver), []bool{true})))
	if !s.unableSince.IsZero() && s.now.Sub(s.unableSince) >= stalledAfter {
		described.StalledSince = s.unableSince.Truncate(time.Second)
	}
	if !described.Listening {
		return described
	}
	mislabelled := lo.CountBy(s.queue.jobs, func(w status.WaitingJob) bool { return w.Reason == status.Labels })
	described.Waiting[status.Labels], described.Waiting[status.NotServed] = mislabelled, len(s.queue.jobs)-mislabelled-len(s.servable())
	described.Waiting[status.Booting] = d.served
	if described.Reason != "" {
		described.Waiting[described.Reason] += s.heldUp(d)
	}
	var hourly cloud.Total
	for _, m := range f.machines {
		described.Machines[m.state]++
		hourly.Add(m.hourly)
	}
	described.Hourly = hourly.Whole()
	return described
}

// isOurs is false until it is known whether another copy has the pool.
func (s *state) isOurs() bool {
	return !s.standby && (s.set.ID != 0 || s.MaxMachines == 0 || s.plan.err != nil || s.sessionErr != nil)
}

// heldUp is how many jobs wait with no machine on its way. GitHub tells a listener nothing of the jobs beyond its capacity.
func (s *state) heldUp(d decision) int {
	return max(d.unserved+s.counts.Available, len(s.servable())-max(d.served, d.booting))
}

// fault is what keeps the pool from serving, whatever its jobs. It is nil if nothing does.
func (s *state) fault() error {
	switch {
	case s.exposed != nil:
		return s.exposed
	case s.plan.launcher == nil && s.plan.err != nil:
		return s.plan.err
	case s.sessionErr != nil:
		return s.sessionErr
	case s.listening() && !s.listed():
		return s.listErr
	}
	return nil
}

// reason is why a job would wait that has no machine on its way. It is empty if such a job would get one.
func (s *state) reason(d decision) (status.Reason, string) {
	switch fault := s.fault(); {
	case s.leaving:
		return status.NotServed, "the pool has been taken out of the pools file"
	case s.MaxMachines == 0, fault == nil && d.limit == status.MaxMachines:
		return status.MaxMachines, status.FullDetail(s.MaxMachines)
	case fault != nil:
		return status.Error, fault.Error()
	case s.standby:
		return "", ""
	case s.plan.launcher == nil, !s.listening(), !s.listed():
		return status.NotServed, "serve is still checking the pool's settings, or opening its session"
	case d.limit == status.UnusedIdlers:
		return d.limit, "machines have idled out or lost their runners, so beyond the jobs that GitHub names, one is launched at a time"
	case d.limit == status.FailedBoots:
		return d.limit, cmp.Or(s.lastBootFailure, "machines have failed to come online") + ". One is tried at a time"
	case d.limit != "":
		return d.limit, s.lastRefusal
	}
	return "", ""
}

// noteReason logs a change of reason, and keeps the time since which the pool has been unable to serve.
func (s *state) noteReason(d decision) {
	reason, detail := s.reason(d)
	waits := len(s.waiting)+len(s.servable()) > 0
	var unable bool
	switch reason {
	case status.MaxMachines:
		unable = waits && s.MaxMachines > 0 && !slices.ContainsFunc(s.live(), func(m *machine) bool { return m.state == Working })
	case "", status.UnusedIdlers:
		unable = waits && !s.standby
	default:
		unable = !s.leaving
	}
	if s.unableSince = cmp.Or(s.unableSince, s.now); !unable {
		s.unableSince = time.Time{}
	}

	switch {
	case reason != status.MaxMachines || d.unserved > 0:
	case !s.queue.asked.After(s.queue.lastNews): // the jobs that were seen waiting may have started
		return
	case s.heldUp(d) == 0:
		reason = ""
	}
	if !s.listening() || reason == status.NotServed || reason == s.loggedReason {
		return
	}
	switch s.loggedReason = reason; reason {
	case "":
	case status.MaxMachines:
		s.log.Info("pool is full", "reason", reason, "waiting", s.heldUp(d), "detail", detail)
	default:
		s.log.Warn("pool is backing off", "reason", reason, "waiting", s.heldUp(d), "detail", detail)
	}
}
