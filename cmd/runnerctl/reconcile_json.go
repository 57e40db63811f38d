package main

import (
	"time"

	"github.com/runnerctl/runnerctl/internal/cli/render"
	"github.com/runnerctl/runnerctl/internal/history"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/internal/retry"
	"github.com/runnerctl/runnerctl/reconcile"
)

// fleetJSON is the report of list, and the first part of reconcile's.
type fleetJSON struct {
	Schema      int           `json:"schema"`
	Time        time.Time     `json:"time"`
	Machines    []verdictJSON `json:"machines"`
	HourlyUSD   *float64      `json:"hourly_usd"` // of the machines that still run
	OtherScopes int           `json:"other_scopes"`
	LaterFormat int           `json:"later_format"`
	remarksJSON
}

type passJSON struct {
	fleetJSON
	DryRun        bool          `json:"dry_run"`
	Leaks         int           `json:"leaks"`
	Registrations []removalJSON `json:"registrations"`
	Runs          []runJSON     `json:"runs"`
}

type verdictJSON struct {
	machineJSON
	Adopted    bool             `json:"adopted,omitempty"`
	Action     reconcile.Action `json:"action,omitempty"`
	Reason     reconcile.Reason `json:"reason,omitempty"`
	Detail     string           `json:"detail"`
	Due        time.Time        `json:"due,omitzero"`
	Cause      history.Cause    `json:"cause,omitempty"`
	Job        string           `json:"job,omitempty"`
	JobURL     string           `json:"job_url,omitempty"`
	Repository string           `json:"repository,omitempty"`
	Actor      string           `json:"actor,omitempty"`
	costJSON
	Error string `json:"error,omitempty"`
}

type removalJSON struct {
	Scope  string `json:"scope"`
	Name   string `json:"name"`
	Detail string `json:"detail"`
	Error  string `json:"error,omitempty"`
}

type runJSON struct {
	Kind   retry.Kind `json:"kind"`
	Run    string     `json:"run"`
	Job    string     `json:"job"`
	Rerun  bool       `json:"rerun"`
	Detail string     `json:"detail"`
	Error  string     `json:"error,omitempty"`
}

func newVerdictJSON(v reconcile.Verdict) verdictJSON {
	j := verdictJSON{
		machineJSON: newMachineJSON(v.Machine), Adopted: v.Adopted, Action: v.Action, Reason: v.Reason, Detail: v.Detail,
		Due: v.Due.Truncate(time.Second), Cause: v.Cause, Repository: repositoryOf(v), Actor: v.Actor, costJSON: newCostJSON(v.Cost), Error: errorText(v.Err),
	}
	if v.Job != nil {
		j.Job, j.JobURL = v.Job.Name, v.Job.URL
	}
	return j
}

func newFleetJSON(r reconcile.Report, running costTotals) fleetJSON {
	j := fleetJSON{
		Schema: render.Schema, Time: r.At.Truncate(time.Second), Machines: []verdictJSON{}, HourlyUSD: report.Rounded(running.hourly.Whole()),
		OtherScopes: r.OtherScopes, LaterFormat: r.LaterFormat, remarksJSON: newRemarksJSON(r.Notes, r.Problems...),
	}
	for _, v := range r.Machines {
		j.Machines = append(j.Machines, newVerdictJSON(v))
	}
	return j
}

func newPassJSON(r reconcile.Report) passJSON {
	j := passJSON{newFleetJSON(r, stillRunning(r)), r.DryRun, r.Leaks(), []removalJSON{}, []runJSON{}}
	for _, x := range r.Removals {
		j.Registrations = append(j.Registrations, removalJSON{x.Scope.String(), x.Name, x.Detail, errorText(x.Err)})
	}
	for _, x := range r.Runs {
		j.Runs = append(j.Runs, runJSON{x.Kind, x.Run.URL(x.Attempt), x.Job, x.Rerun, x.Detail, errorText(x.Err)})
	}
	return j
}

// ledgerOf is empty, but for what an unread region may be burning.
func ledgerOf(r reconcile.Report) (l costTotals) {
	if r.Partial {
		l.hourly.Add(nil)
	}
	return l
}

// stillRunning sums up the machines that bill after the pass.
func stillRunning(r reconcile.Report) costTotals {
	running := ledgerOf(r)
	for _, v := range r.Machines {
		if r.DryRun || v.Action != reconcile.End || v.Err != nil {
			running.add(&v.Machine, v.Cost)
		}
	}
	return running
}
