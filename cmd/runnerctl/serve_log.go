package main

import (
	"log/slog"
	"slices"

	"github.com/runnerctl/runnerctl/internal/retry"
	"github.com/runnerctl/runnerctl/reconcile"
)

// passLog leaves out what would be said again at every pass, and bury the jobs.
type passLog struct {
	log       *slog.Logger
	lastNotes []string
}

func (p *passLog) add(r reconcile.Report) {
	said := p.lastNotes
	p.lastNotes = r.Notes
	r.Notes = slices.DeleteFunc(slices.Clone(r.Notes), func(note string) bool { return slices.Contains(said, note) })
	r.Machines = slices.DeleteFunc(slices.Clone(r.Machines), func(v reconcile.Verdict) bool { return v.Action == reconcile.Mark })
	r.Runs = slices.DeleteFunc(slices.Clone(r.Runs), func(v retry.Verdict) bool { return !v.Rerun && v.Kind == retry.Failed })
	logFindings(p.log, r)
}
