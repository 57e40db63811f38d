package provision_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/provision"
)

// scheduled adds a machine whose deadline and schedule are an hour away.
func (f fleet) scheduled() *sandbox.Instance {
	m := f.add(sandbox.MachineSpec{Deadline: time.Hour})
	m.AddSchedule(m.Runner().Name, f.Now().Add(62*time.Minute))
	return m
}

func (f fleet) adjust(m *sandbox.Instance, change provision.Change) error {
	selection := f.here(provision.Selection{Query: cloud.Query{IDs: []string{m.ID}}})
	_, err := provision.Adjust(f.t.Context(), provision.AdjustOptions{Cloud: f.Cloud, Selection: selection, Change: change})
	return err
}

// expectIn checks that a time is about that far away.
func (f fleet) expectIn(what string, got time.Time, want time.Duration) {
	f.t.Helper()
	if in := got.Sub(f.Now()); (in - want).Abs() > time.Minute {
		f.t.Errorf("%s is in %s, want %s", what, in.Round(time.Minute), want)
	}
}

func timeTag(m *sandbox.Instance, key string) time.Time {
	t, _ := time.Parse(time.RFC3339, m.Tag("runnerctl:"+key)) // a missing tag gives a time that no check accepts
	return t
}

func TestEachChangeReachesTheTagsAndTheSchedule(t *testing.T) {
	for _, c := range []struct {
		name     string
		change   provision.Change
		deadline time.Duration
		tag      string
		tagIn    time.Duration
	}{
		{"extend", provision.Extend(2 * time.Hour), 3 * time.Hour, "deadline", 3 * time.Hour},
		{"a hold past the deadline", provision.Hold(4 * time.Hour), 4 * time.Hour, "hold-until", 4 * time.Hour},
		{"a hold inside the deadline", provision.Hold(10 * time.Minute), time.Hour, "hold-until", 10 * time.Minute},
		{"lifting a hold", provision.Hold(0), time.Hour, "hold-until", 0},
		{"drain", provision.Drain(0), time.Hour, "drain", 0},
		{"drain within less than is left", provision.Drain(20 * time.Minute), 20 * time.Minute, "drain", 0},
		{"drain within more than is left", provision.Drain(5 * time.Hour), time.Hour, "drain", 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFleet(t)
			m, other := f.scheduled(), f.add(sandbox.MachineSpec{Deadline: time.Hour})
			if err := f.adjust(m, c.change); err != nil {
				t.Fatal(err)
			}
			f.expectIn("the deadline", timeTag(m, "deadline"), c.deadline)
			f.expectIn(c.tag, timeTag(m, c.tag), c.tagIn)
			f.expectIn("the schedule", f.Schedules()[0].At, c.deadline+2*time.Minute)
			f.expectIn("another machine's deadline", timeTag(other, "deadline"), time.Hour)
			if !slices.Equal(f.Schedules()[0].Terminates(), []string{m.ID}) {
				t.Error("the schedule lost its target")
			}
		})
	}
}

func TestAScheduleThatCannotBeMovedFailsTheChange(t *testing.T) {
	f := newFleet(t)
	m := f.scheduled()
	f.Deny("scheduler:UpdateSchedule")
	if err := f.adjust(m, provision.Extend(time.Hour)); err == nil || !strings.Contains(err.Error(), "scheduler:UpdateSchedule") {
		t.Errorf("got %v", err)
	}
	f.expectIn("the deadline", timeTag(m, "deadline"), time.Hour)
}

func TestAFailedDrainPutsTheScheduleBack(t *testing.T) {
	f := newFleet(t)
	m := f.scheduled()
	f.Deny("ec2:CreateTags")
	if err := f.adjust(m, provision.Drain(time.Minute)); err == nil {
		t.Error("it reported success")
	}
	f.expectIn("the schedule", f.Schedules()[0].At, 62*time.Minute)
}

func TestAScheduleWhoseTagWasLostIsMovedToo(t *testing.T) {
	f := newFleet(t)
	m := f.scheduled()
	m.DeleteTag("runnerctl:schedule")
	if err := f.adjust(m, provision.Extend(time.Hour)); err != nil {
		t.Fatal(err)
	}
	f.expectIn("the schedule", f.Schedules()[0].At, 122*time.Minute)
}

func TestMoreTimeIsRefusedWhereTheGuardWouldNotLearnOfIt(t *testing.T) {
	f := newFleet(t)
	// A bare instance is launched without tags in its metadata.
	m := f.AddInstance(sandbox.InstanceSpec{Tags: f.add(sandbox.MachineSpec{Deadline: time.Hour}).Tags()})
	if err := f.adjust(m, provision.Extend(time.Hour)); err == nil || !strings.Contains(err.Error(), "cannot read its tags") {
		t.Errorf("got %v", err)
	}
	f.expectIn("the deadline", timeTag(m, "deadline"), time.Hour)
}
