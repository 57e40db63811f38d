package simulation

import (
	"context"
	"strings"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/launch"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/connect"
	"github.com/runnerctl/runnerctl/provision"
	"github.com/runnerctl/runnerctl/runner"
)

// maxCommands bounds how many run at once, beside the passes.
const maxCommands = 3

// commandStorms strike the calls at which a command has most to lose.
var commandStorms = map[command][]storm{
	startCommand: {
		{flaky, "RunInstances", 0}, {outage, "RunInstances", 0}, {lostReplies, "RunInstances", 0}, {lostReplies, "RunInstances", 0}, {lostReplies, "GenerateJITConfig", 0},
		{killed, "RunInstances", 0}, {killed, "ListRunners", 0}, {killed, "CreateSchedule", 0}, {githubDown, "ListRunners", 2}, {githubDown, "GetRunner", 0},
		{githubDown, "GetRunner", 0}, {outage, "ListJobs", 1}, {outage, "ListJobs", 1}, {githubDown, "GetRun", 0},
		{sluggish, "DescribeInstances", 1}, {frozen, "DescribeInstances", 1}, {outage, "TerminateInstances", 0},
	},
	stopCommand:   append([]storm{{githubDown, "", 0}, {githubDown, "DeleteRunner", 0}, {readOnly, "", 0}, {frozen, "DeleteRunner", 0}}, endingStorms...),
	adjustCommand: {{killed, "CreateTags", 0}, {killed, "GetSchedule", 0}, {killed, "UpdateSchedule", 0}, {outage, "UpdateSchedule", 0}},
}

// newCommand returns a process that half the time meets trouble.
func (s *sim) newCommand(c command) *process {
	p := &process{command: c, meddles: s.percent(50), lasts: oneOf(s.dice, 1, 3, 9, 1000)}
	if s.percent(50) {
		p.storm = oneOf(s.dice, oneOf(s.dice, commandStorms[c]...), storm{oneOf(s.dice, weathers...), "", s.IntN(oneOf(s.dice, 5, 25))})
	}
	return p
}

func (s *sim) mayCommand() bool {
	return !s.calm && len(s.processes)-s.passesUnderWay() < maxCommands
}

func scopeNamed(name string) runner.Scope {
	if name == org {
		return connect.Org
	}
	return connect.Repo
}

func (r *run) workflow() launch.Workflow {
	if r == nil {
		return launch.Workflow{}
	}
	return launch.Workflow{Run: runner.RunRef{Repo: connect.Repo, ID: r.ID}, Attempt: r.Attempt()}
}

// stop runs the real Stop on the machine, as a person or as a job of a run that has had to do with it.
func (s *sim) stop(m *machine) {
	p := s.newCommand(stopCommand)
	if p.run = oneOf(s.dice, nil, m.run, m.run, m.lastClaimer()); p.run == nil {
		p.selects = oneOf(s.dice, byID, byLabel)
	} else {
		p.selects = oneOf(s.dice, byID, byLabel, byRun)
	}
	opts := provision.StopOptions{Workflow: p.run.workflow(), Selection: provision.Selection{Scope: scopeNamed(m.scope), Regions: s.opts.Regions}}
	switch p.selects {
	case byID:
		opts.Query.IDs = []string{m.ID}
	case byLabel:
		opts.Query.Name = m.label
	default:
		opts.Query.Run = opts.Workflow.Run
	}
	opts.GitHub, opts.Cloud = s.newGitHub(), s.newCloud()
	s.tell("stop %s, from %v", p.selects, p.run)
	s.spawn(p, func(ctx context.Context) func() {
		result, err := provision.Stop(ctx, opts)
		return func() {
			for _, stopped := range result.Machines {
				s.tell("  %v: %s: spared %t: %s", p, stopped.Machine.ID, stopped.Spared, stopped.Detail)
				if stopped.Spared {
					s.saw("stop: spared a machine")
				} else if !p.failed {
					s.check(reportsAreTrue, stopped.Err != nil || s.machine(stopped.Machine.ID).Ended(), "%v says that it ended %s (%v)", p, stopped.Machine.ID, err)
				}
			}
		}
	})
}

// adjust runs the real hold, extend or drain.
func (s *sim) adjust(m *machine, change provision.Change) {
	p := s.newCommand(adjustCommand)
	p.hadSchedule = m.Tag(cloud.TagSchedule) != ""
	wasEarly, oldDeadline := m.scheduledEarly(), m.deadline
	opts := provision.AdjustOptions{
		Cloud: s.newCloud(), Change: change, Selection: provision.Selection{Scope: scopeNamed(m.scope), Regions: s.opts.Regions, Query: cloud.Query{IDs: []string{m.ID}}},
	}
	s.spawn(p, func(ctx context.Context) func() {
		result, err := provision.Adjust(ctx, opts)
		return func() {
			if s.tell("  %v returns %v", p, err); err == nil && len(result.Machines) == 1 && m.setBackBy == nil && !m.changedBeside(p) && !m.Ended() {
				leftAsFound := wasEarly && m.deadline.Equal(oldDeadline) // by a killed pass, which the next one mends
				s.check(workIsSafe, !m.scheduledEarly() || leftAsFound || !p.hadSchedule && s.passesUnderWay() > 0, "%v left %v scheduled to end before its deadline", p, m)
			}
		}
	})
}

func (m *machine) changedBeside(p *process) bool {
	return m.changedBy != p && !m.reprieved.Before(p.began) || p.overlapped
}

// judgeAdjustment takes the machine's new lifetime from the tags that a hold, extend or drain writes.
func (s *sim) judgeAdjustment(p *process, c sandbox.Call) func(sandbox.Call) {
	m := s.machine(c.Targets[0])
	p.overlapped = m.changedBeside(p)
	return func(c sandbox.Call) {
		if c.Status != 200 {
			return
		}
		s.saw("adjust: written")
		if deadline, err := time.Parse(time.RFC3339, m.Tag(cloud.TagDeadline)); err == nil {
			m.deadline, m.damaged = deadline, false
		}
		m.heldTil, _ = time.Parse(time.RFC3339, m.Tag(cloud.TagHoldUntil))
		m.drained, m.reprieved, m.changedBy = m.Tag(cloud.TagDrain) != "", s.now(), p
		if !m.Ended() && m.scheduledEarly() && m.setBackBy == nil && strings.Contains(strings.Join(c.TagKeys, " "), cloud.TagDeadline) {
			s.check(workIsSafe, !p.hadSchedule || p.overlapped, "%v moved the deadline of %v before its schedule", p, m)
			s.saw(twoChanges)
			m.setBackBy = p
		}
	}
}
