package provision

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/awserr"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/report"
)

// Change is a change to a machine's lifetime. Hold, Extend and Drain make one.
type Change struct {
	// apply edits the record, and returns the tag beside the deadline that says so, if any.
	apply func(r *cloud.Record, now time.Time) []cloud.Tag
	// prolongs is set where the change is void unless the guard learns of it.
	prolongs bool
}

// Hold keeps a machine for that long from now, whatever it does, and raises
// its deadline to cover that. Zero lifts a hold.
func Hold(length time.Duration) Change {
	return Change{prolongs: length > 0, apply: func(r *cloud.Record, now time.Time) []cloud.Tag {
		r.HoldUntil = now.Add(length)
		if r.HoldUntil.After(r.Deadline) && length > 0 {
			r.Deadline = r.HoldUntil
		}
		return []cloud.Tag{cloud.TimeTag(cloud.TagHoldUntil, r.HoldUntil)}
	}}
}

// Extend moves a machine's deadline later.
func Extend(by time.Duration) Change {
	return Change{prolongs: true, apply: func(r *cloud.Record, _ time.Time) []cloud.Tag {
		r.Deadline = r.Deadline.Add(by)
		return nil
	}}
}

// Drain tells a machine's job to finish, and ends the machine once it has.
// Where within is above zero, the deadline comes no later than that.
func Drain(within time.Duration) Change {
	return Change{apply: func(r *cloud.Record, now time.Time) []cloud.Tag {
		r.Drain = now
		if within > 0 && now.Add(within).Before(r.Deadline) {
			r.Deadline = now.Add(within)
		}
		return []cloud.Tag{cloud.TimeTag(cloud.TagDrain, now)}
	}}
}

// AdjustOptions configures Adjust.
type AdjustOptions struct {
	Cloud *ec2.Client
	Selection
	Change Change
}

// Adjusted is one machine after a change, or as it remains where Err is set.
type Adjusted struct {
	Machine cloud.Machine
	Err     error
}

// AdjustResult is the result of Adjust.
type AdjustResult struct {
	At       time.Time
	Machines []Adjusted
	Notes    []string
}

// Adjust changes the lifetime of the selected machines, for the schedule, the
// reconciler and the guard alike. The result holds beside an error.
func Adjust(ctx context.Context, opts AdjustOptions) (AdjustResult, error) {
	found := opts.find(ctx, opts.Cloud, nil)
	result := AdjustResult{At: opts.Cloud.Now().Truncate(time.Second), Notes: found.notes}
	errs := []error{found.err}
	for _, m := range found.Live() {
		changed, err := opts.adjust(ctx, m, result.At)
		if err != nil {
			err = fmt.Errorf("%s: %w", m.ID, err)
		} else if !m.MetadataTags {
			result.Notes = append(result.Notes, m.ID+": "+guardCannotReadTags+", so its job is not told, and only the reconciler and the schedule act on this")
		}
		result.Machines, errs = append(result.Machines, Adjusted{changed, err}), append(errs, err)
	}
	return result, errors.Join(errs...)
}

const guardCannotReadTags = "its guard cannot read its tags (a tag key with a space or a slash turns that off)"

func (o AdjustOptions) adjust(ctx context.Context, old cloud.Machine, now time.Time) (cloud.Machine, error) {
	m := old
	tags := o.Change.apply(&m.Record, now)
	moved := !m.Deadline.Equal(old.Deadline)
	switch {
	case old.Deadline.IsZero():
		return old, old.Damage
	case o.Change.prolongs && !m.MetadataTags:
		return old, errors.New(guardCannotReadTags + ", and would end it as planned at launch. Nothing was changed")
	case m.Deadline.Sub(now) > input.MaxDuration:
		return old, fmt.Errorf("its deadline would be over %s away: ask for less", report.Span(input.MaxDuration))
	case moved:
		tags = append(tags, cloud.TimeTag(cloud.TagDeadline, m.Deadline))
	}

	// Move the schedule first. If only the tag moved, the schedule would end a job that was promised more time.
	if moved && m.Schedule != "" {
		if err := o.moveSchedule(ctx, m); err != nil {
			return old, fmt.Errorf("nothing was changed: %w", err)
		}
	}
	if err := o.Cloud.SetTags(ctx, []cloud.Machine{m}, tags...)[m.ID]; err != nil {
		// The write may have taken effect all the same, so the schedule is left at the later of the two times.
		if m.Schedule != "" && m.Deadline.Before(old.Deadline) {
			err = errors.Join(err, o.moveSchedule(ctx, old))
		}
		return old, err
	}
	// A schedule can exist before its tag does. Whoever may not read schedules is taken to have none.
	if moved && m.Schedule == "" {
		if err := o.moveSchedule(ctx, m); err != nil && !awserr.IsDenied(err) {
			return m, fmt.Errorf("its deadline was moved, but if it has a schedule, that was not: %w", err)
		}
	}
	return m, nil
}

func (o AdjustOptions) moveSchedule(ctx context.Context, m cloud.Machine) error {
	if err := o.Cloud.MoveSchedule(ctx, m, m.Deadline); !errors.Is(err, ec2.ErrNoSchedule) {
		return err
	}
	return nil
}
