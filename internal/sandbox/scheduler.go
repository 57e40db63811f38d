package sandbox

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"
)

// A Schedule is a one-time schedule of EventBridge Scheduler. The fields after At are as the API has them.
type Schedule struct {
	Region string    `json:"-"`
	At     time.Time `json:"-"`

	Name                       string
	Arn                        string
	GroupName                  string
	Description                string `json:",omitempty"`
	State                      string
	ScheduleExpression         string
	ScheduleExpressionTimezone string
	ActionAfterCompletion      string
	FlexibleTimeWindow         struct{ Mode string }
	Target                     struct {
		Arn, RoleArn, Input string
		RetryPolicy         *struct{ MaximumEventAgeInSeconds, MaximumRetryAttempts *int } `json:",omitempty"`
	}
	ClientToken string `json:",omitempty"`
}

const terminateTarget = "arn:aws:scheduler:::aws-sdk:ec2:terminateInstances"

// Terminates returns the instances that the schedule will end: none if it is disabled, or its target or input is wrong.
func (s Schedule) Terminates() []string {
	var input map[string]json.RawMessage // A struct would match the key in any case, which AWS does not.
	var ids []string
	if s.State != "ENABLED" || s.Target.Arn != terminateTarget ||
		json.Unmarshal([]byte(s.Target.Input), &input) != nil || json.Unmarshal(input["InstanceIds"], &ids) != nil {
		return nil
	}
	return ids
}

// Schedules returns those that exist, by region and name.
func (w *World) Schedules() []Schedule {
	defer w.lock()()
	var all []Schedule
	for _, name := range slices.Sorted(maps.Keys(w.regions)) {
		schedules := w.regions[name].schedules
		for _, key := range slices.Sorted(maps.Keys(schedules)) {
			all = append(all, *schedules[key])
		}
	}
	return all
}

// AddSchedule gives the instance a self-deleting schedule that terminates it, and a runnerctl:schedule tag.
func (i *Instance) AddSchedule(name string, at time.Time) {
	defer i.w.lock()()
	s := &Schedule{Name: name, At: at, ScheduleExpression: at.UTC().Format(atExpression), ActionAfterCompletion: "DELETE"}
	s.FlexibleTimeWindow.Mode = "OFF"
	s.Target.Arn, s.Target.RoleArn = terminateTarget, "arn:aws:iam::"+Account+":role/runnerctl-scheduler"
	s.Target.Input = fmt.Sprintf(`{"InstanceIds":[%q]}`, i.ID)
	i.w.schedule(i.region, s)
	i.tags["runnerctl:schedule"] = name
}

// Schedule returns the schedule that will terminate the instance.
func (i *Instance) Schedule() (Schedule, bool) {
	defer i.w.lock()()
	if s := i.ownSchedule(); s != nil {
		return *s, true
	}
	return Schedule{}, false
}

// MoveSchedule gives the instance's schedule, if it has one, another time. It writes no tag.
func (i *Instance) MoveSchedule(at time.Time) {
	defer i.w.lock()()
	if s := i.ownSchedule(); s != nil {
		moved := *s
		moved.At, moved.ScheduleExpression = at, at.UTC().Format(atExpression)
		i.w.schedule(i.region, &moved)
	}
}

func (i *Instance) ownSchedule() *Schedule {
	for _, s := range i.region.everScheduled[i.ID] {
		if i.region.schedules[scheduleKey(s.GroupName, s.Name)] == s {
			return s
		}
	}
	return nil
}

func scheduleKey(group, name string) string { return cmp.Or(group, "default") + "/" + name }

func (w *World) schedule(r *region, s *Schedule) {
	key := scheduleKey(s.GroupName, s.Name)
	s.Region, s.Arn = r.name, "arn:aws:scheduler:"+r.name+":"+Account+":schedule/"+key
	s.GroupName, s.State = cmp.Or(s.GroupName, "default"), cmp.Or(s.State, "ENABLED")
	s.ScheduleExpressionTimezone, s.ActionAfterCompletion = cmp.Or(s.ScheduleExpressionTimezone, "UTC"), cmp.Or(s.ActionAfterCompletion, "NONE")
	r.schedules[key] = s
	for _, id := range s.Terminates() {
		r.everScheduled[id] = append(r.everScheduled[id], s)
	}
	w.after(max(s.At.Sub(w.now), 0), func() {
		if r.schedules[key] != s || s.State != "ENABLED" {
			return
		}
		for _, id := range s.Terminates() {
			if i := w.instance[id]; i != nil && i.region == r && !i.protected {
				i.terminate(BySchedule, "", "Client.UserInitiatedShutdown")
			}
		}
		if s.ActionAfterCompletion == "DELETE" {
			delete(r.schedules, key)
		}
	})
}

const atExpression = "at(2006-01-02T15:04:05)"

var (
	scheduleName = regexp.MustCompile(`^[0-9a-zA-Z_.-]{1,64}$`)
	roleARN      = regexp.MustCompile(`^arn:aws[a-z-]*:iam::\d{12}:role/[\w+=,.@/-]+$`)
)

// putSchedule creates or updates. An update replaces the whole schedule, so what it leaves out is lost.
func (c *awsCall) putSchedule() *awsError {
	s := &Schedule{}
	if err := readJSON(c, s); err != nil {
		return err
	}
	var badTime error
	s.Name = c.Targets[0]
	s.At, badTime = time.Parse(atExpression, s.ScheduleExpression)
	switch old := c.region.schedules[scheduleKey(s.GroupName, s.Name)]; {
	case !scheduleName.MatchString(s.Name):
		return fail("ValidationException", "The name must match %s.", scheduleName)
	case badTime != nil || !wants(s.ScheduleExpressionTimezone, "UTC"):
		return fail("ValidationException", "Invalid Schedule Expression %s: the sandbox takes only at(...), in UTC.", s.ScheduleExpression)
	case !roleARN.MatchString(s.Target.RoleArn):
		return fail("ValidationException", "The target's roleArn must match %s.", roleARN)
	case old == nil && c.Op == "UpdateSchedule":
		return c.noSuchSchedule()
	case old == nil || c.Op == "UpdateSchedule":
		c.w.schedule(c.region, s)
	case s.ClientToken != "" && old.ClientToken == s.ClientToken:
		s = old
	default:
		return fail("ConflictException", "Schedule %s already exists.", s.Name)
	}
	return writeJSON(c, struct{ ScheduleArn string }{s.Arn})
}

func (c *awsCall) noSuchSchedule() *awsError {
	return fail("ResourceNotFoundException", "Schedule %s does not exist.", c.Targets[0])
}

func (c *awsCall) getSchedule() *awsError {
	s := c.region.schedules[scheduleKey(c.form.get("groupName"), c.Targets[0])]
	if s == nil {
		return c.noSuchSchedule()
	}
	return writeJSON(c, s)
}

func (c *awsCall) deleteSchedule() *awsError {
	key := scheduleKey(c.form.get("groupName"), c.Targets[0])
	if c.region.schedules[key] == nil {
		return c.noSuchSchedule()
	}
	delete(c.region.schedules, key)
	return writeJSON(c, struct{}{})
}
