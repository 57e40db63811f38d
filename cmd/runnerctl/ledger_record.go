package main

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/launch"
	"github.com/runnerctl/runnerctl/internal/ledger"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/provision"
)

const (
	// recordTimeout is how long a command that has done its work waits for the ledger. A pass makes good what it misses.
	recordTimeout = 15 * time.Second
	// recordGrace is how much of that is left after a signal.
	recordGrace = time.Second
)

func recording(ctx context.Context) (context.Context, func()) {
	graced, release := pace.Grace(context.WithoutCancel(ctx), ctx, recordGrace)
	limited, cancel := context.WithTimeout(graced, recordTimeout)
	return limited, func() { cancel(); release() }
}

// launchOrder is what only a machine's launcher can tell the ledger.
type launchOrder struct {
	at              time.Time // by EC2's clock
	workflow, actor string
}

// poolRecorder records serve's launches. Its passes add each machine's run, workflow and end.
func (b ledgerServices) poolRecorder(aws *ec2.Client, warn func(string)) func(context.Context, launch.Started, time.Time) {
	return func(ctx context.Context, m launch.Started, began time.Time) {
		attempt := launch.Attempt{Placement: cloud.Placement{Offer: m.Offer(), Disk: m.Disk}, InstanceID: m.ID}
		result := launch.Result{Machines: []launch.Started{m}, Attempts: []launch.Attempt{attempt}}
		if err := b.recordLaunch(ctx, aws, launchOrder{at: began}, result); err != nil {
			warn(unrecorded(err))
		}
	}
}

// recordLaunch records each machine that a launch made or claimed, those that it took away again included.
func (b ledgerServices) recordLaunch(ctx context.Context, aws *ec2.Client, order launchOrder, result launch.Result) error {
	if b.ledger == nil {
		return nil
	}
	ctx, done := recording(ctx)
	defer done()
	now := aws.Now().Truncate(time.Second)
	made := slices.DeleteFunc(slices.Clone(result.Attempts), func(a launch.Attempt) bool { return a.InstanceID == "" })
	listed, disks := lookUpLaunched(ctx, aws, made)

	var entries, ended []ledger.Entry
	launched := func(m cloud.Machine) ledger.Entry {
		e := ledger.FromMachine(&m)
		e.Disk, e.Requested, e.Workflow, e.Actor = ledger.DiskHourly(disks[m.ID]), order.at.Truncate(time.Second), order.workflow, order.actor
		return e
	}
	for _, started := range result.Machines {
		m, found := listed[started.ID]
		if delete(listed, started.ID); !found {
			m = started.Machine
		}
		e := launched(m)
		e.Online = now
		if started.Reused {
			e = ledger.FromMachine(&m)
			for i := range e.Handovers {
				e.Handovers[i].Workflow, e.Handovers[i].Actor = order.workflow, order.actor
			}
		}
		entries = append(entries, e)
	}
	for _, m := range listed {
		if m.Gone() {
			ended = append(ended, launched(m).Ended(ledger.Evidence{Machine: &m}, now))
		} else {
			entries = append(entries, launched(m))
		}
	}
	ledger.AddPrices(ctx, aws, entries)
	ledger.AddPrices(ctx, aws, ended)
	return cmp.Or(b.ledger.Record(ctx, now, ledger.Launch, entries...), b.ledger.Record(ctx, now, ledger.Ending, ended...))
}

// lookUpLaunched finds, by id, what a launch's result does not say. What cannot be found stays unknown.
func lookUpLaunched(ctx context.Context, aws *ec2.Client, made []launch.Attempt) (map[string]cloud.Machine, map[string]cloud.Disk) {
	ctx, cancel := context.WithTimeout(ctx, recordTimeout/3)
	defer cancel()
	var machines []cloud.Machine
	disks := map[string]cloud.Disk{}
	for _, a := range made {
		machines, disks[a.InstanceID] = append(machines, cloud.Machine{ID: a.InstanceID, Region: a.Region}), a.Disk
	}
	found, _ := aws.Reread(ctx, machines...)
	listed := map[string]cloud.Machine{}
	for _, m := range found.Machines {
		if m.Managed() {
			listed[m.ID] = m
		}
	}
	return listed, disks
}

// recordStop notes ends at once, so that they do not depend on a pass coming before EC2 forgets them. A pass adds the jobs and the cause.
func (s *ledgerSettings) recordStop(ctx context.Context, result provision.StopResult) error {
	ctx, done := recording(ctx)
	defer done()
	book, err := s.openLedger(ctx, ledger.Options{})
	if book == nil {
		return err
	}
	var entries []ledger.Entry
	for _, stopped := range result.Machines {
		evidence := ledger.Evidence{Machine: &stopped.Machine, Reason: stopped.Reason, LastWorked: stopped.Cost.LastWorked}
		if stopped.Reason != "" {
			evidence.Terminated = result.At
		} else if !stopped.Machine.Gone() {
			continue
		}
		e := ledger.FromMachine(&stopped.Machine)
		e.Hourly = stopped.Cost.Hourly
		entries = append(entries, e.Ended(evidence, result.At))
	}
	return book.Record(ctx, result.At, ledger.Ending, entries...)
}

// unrecorded words a failure to record, which is only a warning: the command has done its work.
func unrecorded(err error) string {
	return err.Error() + ". A reconcile with this ledger records what it can still see"
}
