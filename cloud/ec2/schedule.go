package ec2

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/scheduler"
	"github.com/aws/aws-sdk-go-v2/service/scheduler/types"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/awserr"
)

// scheduleMargin lets the guard act first: it leaves its reason on the
// console, and the schedule leaves none.
const scheduleMargin = 2 * time.Minute

// ErrNoSchedule means that the machine has no schedule to move.
var ErrNoSchedule = errors.New("the machine has no schedule")

// scheduleName is derived from the record, so that a schedule can be found
// even when the write of its tag was lost.
func scheduleName(m cloud.Machine) string { return cmp.Or(m.Schedule, m.Runner) }

// scheduleAt returns the expression for a deadline. Such expressions sort as their times do.
func scheduleAt(deadline time.Time) string {
	return deadline.Add(scheduleMargin).UTC().Format("at(2006-01-02T15:04:05)")
}

func (c *Client) scheduler(region string) *scheduler.Client {
	return scheduler.NewFromConfig(c.config(region))
}

// AddSchedule has EventBridge Scheduler terminate the machine just after its
// deadline, acting as role, and notes the schedule in the machine's tags. A
// schedule that exists already is moved only if it would come too early.
func (c *Client) AddSchedule(ctx context.Context, m cloud.Machine, role string) error {
	parsed, err := arn.Parse(role)
	if err != nil {
		return fmt.Errorf("the scheduler role %q is not an ARN: use the scheduler_role_arn output of terraform/setup", role)
	}
	if err := c.in(m.Region).paced.writes.Wait(ctx); err != nil {
		return err
	}
	_, err = c.scheduler(m.Region).CreateSchedule(ctx, &scheduler.CreateScheduleInput{
		Name:                  aws.String(scheduleName(m)),
		Description:           aws.String("runnerctl: terminate " + m.ID + " after its deadline"),
		ScheduleExpression:    aws.String(scheduleAt(m.Deadline)),
		ActionAfterCompletion: types.ActionAfterCompletionDelete,
		FlexibleTimeWindow:    &types.FlexibleTimeWindow{Mode: types.FlexibleTimeWindowModeOff},
		Target: &types.Target{
			Arn:     aws.String("arn:" + parsed.Partition + ":scheduler:::aws-sdk:ec2:terminateInstances"),
			RoleArn: &role,
			Input:   aws.String(fmt.Sprintf(`{"InstanceIds":[%q]}`, m.ID)),
		},
	})
	covered := m.Deadline
	if awserr.Code(err) == "ConflictException" {
		covered = time.Time{}
	} else if err != nil {
		return failed("create the schedule", m.Region, err)
	}
	// The tag comes last, so that whatever a killed process left undone is done by the next.
	if err := c.followDeadline(ctx, m, covered); err != nil {
		return err
	}
	return c.SetTags(ctx, []cloud.Machine{m}, cloud.Tag{Key: cloud.TagSchedule, Value: scheduleName(m)})[m.ID]
}

// followDeadline puts the schedule off until it covers the machine's latest
// deadline. An earlier `extend` may have found no schedule to move.
func (c *Client) followDeadline(ctx context.Context, m cloud.Machine, covered time.Time) error {
	for {
		found, err := c.Reread(ctx, m)
		latest, listed := found.ByID(m.ID)
		if !listed || !latest.Deadline.After(covered) {
			return err
		}
		covered = latest.Deadline
		// An `extend` moves the schedule before the tag, so never move a schedule earlier.
		if err := c.PostponeSchedule(ctx, m, covered); err != nil {
			return err
		}
	}
}

// MoveSchedule points the machine's schedule at a new deadline.
func (c *Client) MoveSchedule(ctx context.Context, m cloud.Machine, deadline time.Time) error {
	return c.reschedule(ctx, m, func(string) string { return scheduleAt(deadline) })
}

// PostponeSchedule is MoveSchedule, except that it never makes the schedule earlier.
func (c *Client) PostponeSchedule(ctx context.Context, m cloud.Machine, deadline time.Time) error {
	return c.reschedule(ctx, m, func(old string) string { return max(old, scheduleAt(deadline)) })
}

func (c *Client) reschedule(ctx context.Context, m cloud.Machine, change func(expression string) string) error {
	api := c.scheduler(m.Region)
	// An update replaces the whole schedule, so start from what is there.
	old, err := api.GetSchedule(ctx, &scheduler.GetScheduleInput{Name: aws.String(scheduleName(m))})
	if err == nil {
		was := aws.ToString(old.ScheduleExpression)
		if change(was) == was {
			return nil
		}
		_, err = api.UpdateSchedule(ctx, &scheduler.UpdateScheduleInput{
			Name:                  aws.String(scheduleName(m)),
			Description:           old.Description,
			ScheduleExpression:    aws.String(change(was)),
			ActionAfterCompletion: types.ActionAfterCompletionDelete,
			FlexibleTimeWindow:    old.FlexibleTimeWindow,
			Target:                old.Target,
		})
	}
	if isNotFound(err) {
		return ErrNoSchedule
	}
	return failed("move the schedule", m.Region, err)
}

// RemoveSchedule deletes the machine's schedule, if it has one.
func (c *Client) RemoveSchedule(ctx context.Context, m cloud.Machine) error {
	if m.Schedule == "" {
		return nil
	}
	if err := c.in(m.Region).paced.writes.Wait(ctx); err != nil {
		return err
	}
	_, err := c.scheduler(m.Region).DeleteSchedule(ctx, &scheduler.DeleteScheduleInput{Name: &m.Schedule})
	if isNotFound(err) {
		return nil
	}
	return failed("remove the schedule", m.Region, err)
}
