package simulation

import (
	"slices"
	"strings"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/provision"
)

// An event is something that the world does, between passes or between two
// calls of one. It reports false where it found nothing to happen to.
type event struct {
	name   string
	weight int
	do     func(*sim) bool
}

var events = []event{
	{"a workflow starts", 1, always(func(s *sim) { s.startWorkflow() })},
	{"a pool machine starts", 1, always((*sim).startPool)},
	{"another tool launches", 1, always(func(s *sim) { s.launchByAnotherTool() })},
	{"a foreign machine appears", 3, betweenPasses((*sim).launchForeign)},
	{"another account launches", 1, betweenPasses((*sim).launchRemote)},

	{"a job is queued", 4, toMachine(notForeign, func(s *sim, m *machine) { s.queueFor(m); s.mayDispatch() })},
	{"a short job comes and goes", 1, toMachine((*machine).alive, func(s *sim, m *machine) {
		s.queueFor(m)
		if s.dispatch(); m.Working() {
			m.working().Finish(sandbox.Success)
		}
	})},
	{"queued jobs start", 2, always((*sim).dispatch)},
	{"a job succeeds", 4, toJob(func(_ *sim, j *job) { j.Finish(sandbox.Success) })},
	{"a job exits 75", 3, toJob(func(_ *sim, j *job) {
		j.leftOnNotice = true
		j.Finish(sandbox.Failure, sandbox.ExitCode(75))
	})},
	{"a job exits 75 through exec", 1, toJob(func(_ *sim, j *job) {
		j.leftOnNotice = true
		j.on.WriteConsole("runnerctl: resume\n")
		j.Report(failedStep(sandbox.Annotation{Level: "notice", Message: sandbox.AskedToBeResumed}))
	})},
	{"a job leaves on a spot notice", 1, toMachine(atWork, func(_ *sim, m *machine) {
		m.working().leftOnNotice = true
		m.working().Report(failedStep(sandbox.Annotation{Level: "notice", Message: "EC2 gave notice that it takes this spot machine back."}))
		m.GuardPowersOff("spot-notice", "ended reason=runner-exit")
	})},
	{"a worker is killed", 1, toJob(func(_ *sim, j *job) { j.Report(sandbox.Report{Conclusion: sandbox.Failure}) })},
	{"a job times out", 1, toJob(func(_ *sim, j *job) {
		j.failure = ownFault
		j.Finish(sandbox.Cancelled, "The job has exceeded the maximum execution time of 6h0m0s")
	})},
	{"a job fails", 2, toJob(func(s *sim, j *job) {
		j.failure = ownFault
		j.Finish(sandbox.Failure, oneOf(s.dice, sandbox.ExitCode(1), "No space left on device"))
	})},
	{"a job is killed for its memory", 1, toJob(func(_ *sim, j *job) {
		j.failure = killedForMemory
		j.Finish(sandbox.Failure, "runnerctl: out of memory")
	})},
	{"a job exhausts memory", 1, toJob(func(_ *sim, j *job) {
		j.on.failJobsWith(starved)
		j.on.SetConsole("runnerctl: oom-kill oom-kills=1\n")
		j.on.Crash()
	})},

	{"a run is cancelled", 2, toRun(false, (*sim).cancel)},
	{"a run is deleted", 1, toRun(false, func(_ *sim, r *run) { r.Delete(); r.deleted = true })},
	{"all jobs are re-run", 1, toRun(true, func(_ *sim, r *run) { r.Rerun() })},
	{"a run is re-run and cancelled", 1, toRun(true, func(s *sim, r *run) { r.Rerun(); s.cancel(r) })},
	{"a run is cancelled and re-run", 1, toRun(false, func(s *sim, r *run) { s.cancel(r); r.Rerun() })},
	{"a run waits for approval", 2, func(s *sim) bool { return s.moveRun(sandbox.InProgress, sandbox.Waiting) }},
	{"failed jobs are re-run", 2, toRun(true, func(_ *sim, r *run) { r.RerunFailed() })},
	{"a branch gets a newer run", 1, (*sim).push},

	{"a guest hangs", 2, toMachine(notForeign, func(_ *sim, m *machine) { m.Crash(); m.up = true })},
	{"EC2 reclaims a machine", 3, toMachine(running, func(s *sim, m *machine) { s.shutDown(m, m.Reclaim) })},
	{"a machine is stopped", 1, toMachine(notForeign, func(_ *sim, m *machine) {
		if m.Working() {
			m.failJobsWith(onPurpose)
		}
		m.Stop()
	})},
	{"a stopped machine is started again", 1, toMachine(
		func(m *machine) bool { return m.adopted && m.State() == sandbox.Stopped && len(m.jobs) == 0 },
		func(s *sim, m *machine) {
			m.Restart()
			for _, r := range m.runners() {
				r.Connect()
			}
			m.first, m.reprieved = [looks]time.Time{}, s.now()
		})},
	{"a guard powers off", 1, toMachine(
		func(m *machine) bool { return m.ours() && m.alive() && len(m.jobs) == 0 },
		func(_ *sim, m *machine) { m.GuardPowersOff("ended reason=idle") })},
	{"stop --force", 2, toMachine(atWork, func(s *sim, m *machine) {
		m.failJobsWith(onPurpose)
		m.SetTag(cloud.TagEnded, ending.Stop)
		s.shutDown(m, m.Terminate)
	})},
	{"somebody terminates a machine", 1, toMachine(atWork, func(s *sim, m *machine) {
		if s.now().Before(m.deadline) { // afterwards, it looks like the schedule's doing
			m.failJobsWith(onPurpose)
		}
		s.shutDown(m, m.Terminate)
	})},
	{"somebody removes a runner", 1, toMachine(registered, func(_ *sim, m *machine) { m.Runner().Remove() })},
	{"somebody mistypes a deadline", 1, toMachine(
		func(m *machine) bool { return m.ours() && m.reprieved.IsZero() },
		func(s *sim, m *machine) {
			m.SetTag(cloud.TagDeadline, "tomorrow")
			m.damaged, m.reprieved = true, s.now()
		})},
	{"a mark is postdated", 1, toMachine(
		func(m *machine) bool { return m.Tag(cloud.TagSuspect) != "" },
		func(s *sim, m *machine) {
			reason, _, _ := strings.Cut(m.Tag(cloud.TagSuspect), " ")
			m.SetTag(cloud.TagSuspect, cloud.Mark{Reason: reason, Since: s.now().Add(24 * time.Hour)}.Tag().Value)
		})},

	// These three are instant, so that they can fall between any two calls. The real commands follow.
	{"hold", 2, toMachine(sound, func(s *sim, m *machine) {
		m.heldTil = latest(m.heldTil, s.now().Add(oneOf(s.dice, 10*time.Minute, 2*time.Hour)).Truncate(time.Second))
		m.tag(cloud.TagHoldUntil, m.heldTil)
		s.extend(m, m.heldTil)
	})},
	{"extend", 2, toMachine(sound, func(s *sim, m *machine) { s.extend(m, latest(m.deadline, s.now()).Add(time.Hour)) })},
	{"drain", 2, toMachine(sound, func(s *sim, m *machine) { m.tag(cloud.TagDrain, s.now()); m.drained = true })},

	{"runnerctl start", 1, asCommand(always(func(s *sim) { s.startRealWorkflow(false) }))},
	{"runnerctl start --reuse-idle", 1, asCommand(always(func(s *sim) {
		for range oneOf(s.dice, 1, 2) {
			s.startRealWorkflow(true)
		}
	}))},
	{"zones run out of capacity", 1, always((*sim).fillZones)},
	{"runnerctl stop", 2, asCommand(toMachine((*machine).ours, (*sim).stop))},
	{"runnerctl hold", 1, asCommand(toMachine(sound, func(s *sim, m *machine) { s.adjust(m, provision.Hold(oneOf(s.dice, 10*time.Minute, 2*time.Hour))) }))},
	{"runnerctl extend", 1, asCommand(toMachine(sound, func(s *sim, m *machine) { s.adjust(m, provision.Extend(time.Hour)) }))},
	{"runnerctl drain", 1, asCommand(toMachine(sound, func(s *sim, m *machine) { s.adjust(m, provision.Drain(0)) }))},

	{"busy shows false", 3, toJob(func(_ *sim, j *job) { j.Runner().SetBusy(false) })},
	{"busy shows true", 1, toMachine(registered, func(_ *sim, m *machine) { m.Runner().SetBusy(true) })},
	{"busy sticks", 2, toJob(func(_ *sim, j *job) { j.Runner().StickBusy(); j.on.stuck = true })},
	{"status shows offline", 3, toMachine(registered, func(_ *sim, m *machine) { m.showOffline() })},
	{"GitHub shows the truth", 2, toMachine(registered, func(_ *sim, m *machine) { m.showTruth() })},
}

// chooseEvents gives a share of all events a chance, since a few meet more often than all would, and the theme's a better one.
func chooseEvents(d dice, t theme) (mix []event) {
	for share := oneOf(d, 10, 25, 50); len(mix) == 0; {
		for _, e := range events {
			// A real start makes as many calls as all the rest of a history, so it is rare outside its themes.
			if d.percent(share) && (!strings.HasPrefix(e.name, "runnerctl start") || d.percent(25)) {
				mix = append(mix, slices.Repeat([]event{e}, e.weight)...)
			}
		}
	}
	for _, name := range slices.Repeat(t.events, 1+len(mix)/3) {
		mix = append(mix, eventNamed(name))
	}
	return mix
}

func eventNamed(name string) event {
	return events[slices.IndexFunc(events, func(e event) bool { return e.name == name })]
}

func eventNames() (names []situation) {
	for _, e := range events {
		names = append(names, situation("event: "+e.name))
	}
	return names
}

// happen plays one event.
func (s *sim) happen() {
	for range 4 {
		if s.play(oneOf(s.dice, s.mix...)) {
			return
		}
	}
}

func (s *sim) play(e event) (happened bool) {
	s.watch()
	s.tell("* %s", e.name)
	if !e.do(s) {
		s.lines = s.lines[:len(s.lines)-1]
		return false
	}
	s.saw(situation("event: " + e.name))
	s.watch()
	return true
}

// meddle plays what would do most harm just before the call, since chance alone would seldom find it.
func (s *sim) meddle(c sandbox.Call) {
	switch {
	case s.ambushes[c.Op] != nil:
		s.play(eventNamed(oneOf(s.dice, s.ambushes[c.Op]...)))
	case c.Op == "DeleteRunner":
		m, _ := s.runnerNumbered(c.Targets[0])
		s.sendJobTo(m)
	case c.Op == "TerminateInstances":
		s.sendJobTo(s.machine(c.Targets[0]))
	case c.Op == "ListRunners" && c.Page > 1 && len(s.bystanders) > 0:
		s.bystanders[0].Remove()
		s.bystanders = s.bystanders[1:]
		// No walk could find a runner that hid so from each in turn, so it happens once.
		if !s.replaced && s.percent(50) {
			s.w.AddRunner(sandbox.RunnerSpec{})
			s.replaced = true
		}
		s.saw("race: a page shifted")
	case c.Op == "ListRuns" && c.Page > 1 && len(s.sideRuns) > 0:
		s.sideRuns[0].Complete(sandbox.Success)
		s.sideRuns = s.sideRuns[1:]
		s.saw("race: a page shifted")
	case strings.HasSuffix(c.URL, "status=waiting") && s.moveRun(sandbox.Waiting, ""):
		s.saw("race: a run changed lists")
	}
}

func (s *sim) sendJobTo(m *machine) {
	if m != nil && m.alive() && !m.foreign {
		s.queueFor(m)
		if s.dispatch(); m.Working() {
			s.saw("race: a job reached a machine as it was ended")
		}
	}
}

// moveRun changes the status that a run shows, whatever its jobs do. No search could
// find a run that dodged each list in turn, so only one moves in any 30 seconds.
func (s *sim) moveRun(from, to sandbox.Progress) bool {
	r, found := pick(s.dice, s.runs, func(r *run) bool { return r.Status() == from })
	if !found || s.within(endingWindow, s.movedAt) {
		return false
	}
	r.SetStatus(to)
	s.movedAt = s.now()
	s.tell("%v shows as %s", r, r.Status())
	return true
}

func (s *sim) extend(m *machine, deadline time.Time) {
	m.deadline, m.reprieved = latest(m.deadline, deadline.Truncate(time.Second)), s.now()
	m.changedBy = nil
	m.tag(cloud.TagDeadline, m.deadline)
	m.MoveSchedule(m.deadline.Add(scheduleMargin))
}

// shutDown ends the machine. Its job shows as cancelled or as failed, or its runner does not get to report it.
func (s *sim) shutDown(m *machine, terminate func()) {
	report := oneOf(s.dice, "a cancel", "a failure", "nothing")
	if report == "nothing" {
		m.Crash()
	}
	terminate()
	if j := m.Ending().Job; j != nil && report == "a failure" {
		j.Finish(sandbox.Failure, sandbox.ShutdownSignal)
	}
	s.tell("  its runner reports %s", report)
}

func failedStep(note sandbox.Annotation) sandbox.Report {
	return sandbox.Report{
		Conclusion: sandbox.Failure, Steps: []sandbox.Step{{Name: "Train", Conclusion: sandbox.Failure}}, Annotations: []sandbox.Annotation{note},
	}
}

func (m *machine) tag(key string, t time.Time) { m.SetTag(key, cloud.TimeTag(key, t).Value) }

func (m *machine) failJobsWith(f failure) {
	for _, j := range m.jobs {
		j.failure = f
	}
}

func (m *machine) showOffline() {
	for _, r := range m.runners() {
		r.SetStatus(sandbox.Offline)
	}
}

func (m *machine) showTruth() {
	for _, r := range m.runners() {
		state := r.State()
		r.SetBusy(state.Job != nil || m.stuck)
		if r.SetStatus(sandbox.Offline); state.Alive {
			r.SetStatus(sandbox.Online)
		}
	}
}

func notForeign(m *machine) bool { return !m.foreign }
func running(m *machine) bool    { return !m.foreign && m.State() != sandbox.Stopped }
func registered(m *machine) bool { return !m.foreign && m.look() != looksGone }
func atWork(m *machine) bool     { return m.ours() && m.Working() }
func sound(m *machine) bool      { return m.ours() && !m.damaged }

func always(do func(*sim)) func(*sim) bool {
	return func(s *sim) bool { do(s); return true }
}

func asCommand(do func(*sim) bool) func(*sim) bool {
	return func(s *sim) bool { return s.mayCommand() && do(s) }
}

// betweenPasses is for machines that are old when they appear, which no pass could have missed.
func betweenPasses(do func(*sim)) func(*sim) bool {
	return func(s *sim) bool { return len(s.processes) == 0 && always(do)(s) }
}

func toMachine(match func(*machine) bool, do func(*sim, *machine)) func(*sim) bool {
	return func(s *sim) bool {
		m, found := pick(s.dice, s.machines, func(m *machine) bool { return !m.Ended() && match(m) })
		if found {
			s.tell("  to %v", m)
			do(s, m)
		}
		return found
	}
}

func toJob(do func(*sim, *job)) func(*sim) bool {
	return toMachine((*machine).Working, func(s *sim, m *machine) { do(s, m.working()) })
}

func toRun(complete bool, do func(*sim, *run)) func(*sim) bool {
	return func(s *sim) bool {
		r, found := pick(s.dice, s.runs, func(r *run) bool { return !r.deleted && (r.Status() == sandbox.Completed) == complete })
		if found {
			s.tell("  to %v", r)
			do(s, r)
			r.lastOver = s.now() // each of these ends it, or follows its end
		}
		return found
	}
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
