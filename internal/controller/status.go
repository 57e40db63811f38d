package controller

import (
	"github.com/runnerctl/runnerctl/cloud"
)

// Reasons and States list every value, for metrics that should start at zero.
var (
	Reasons = []Reason{Booting, MaxMachines, NoCapacity, Quota, Budget, FailedBoots, UnusedIdlers, LaunchError}
	States  = []State{Starting, Idle, Working, Finished, Held, Lost}
)

// Status is one pool at one moment. Its figures are empty unless this process is listening.
type Status struct {
	Pool      string
	Listening bool
	Standby   bool // another process is
	Waiting   map[Reason]int
	Machines  map[State]int
	Hourly    *float64 // in US dollars; nil if a price is unknown
}

// Status describes every pool.
func (c *Controller) Status() []Status {
	all := make([]Status, len(c.pools))
	for i, p := range c.pools {
		p.locked(func(s *state) { all[i] = s.status() })
	}
	return all
}

func (s *state) status() Status {
	status := Status{Pool: s.Name, Listening: s.listening(), Standby: s.standby, Waiting: map[Reason]int{}, Machines: map[State]int{}, Hourly: new(0.0)}
	if !status.Listening {
		return status
	}
	f := s.facts()
	d := decide(s.Limits, f)
	status.Waiting[Booting] = d.served
	if d.limit != "" {
		// GitHub tells a listener nothing of the jobs beyond its capacity, but a pass may have seen them.
		status.Waiting[d.limit] = max(d.unserved+s.counts.Available, s.queuedUnseen-d.served)
	}
	var hourly cloud.Total
	for _, m := range f.machines {
		status.Machines[m.state]++
		hourly.Add(m.hourly)
	}
	status.Hourly = hourly.Whole()
	return status
}
