package simulation

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/launch"
	"github.com/runnerctl/runnerctl/internal/progress"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/provision"
)

// quickBoot keeps a real start's polling short.
const quickBoot = 20 * time.Second

// realStart is the settings of a start job that runs the real Start.
type realStart struct {
	launchSpec
	count int
	reuse bool
}

// A claim is a start's write of the claimed-by tag.
type claim struct {
	by       *process
	at       time.Time
	honoured bool     // the start went on to report the machine as its own
	overrode []*claim // those that were open when it was written
}

// startRealWorkflow begins a run whose start job, in each attempt, is the real Start.
func (s *sim) startRealWorkflow(reuse bool) *run {
	r := s.newRun(repo)
	r.retries = oneOf(s.dice, 0, 1)
	r.real = &realStart{launchSpec{scope: repo, run: r, label: "gpu", many: true, shared: true}, 1, reuse}
	if !reuse {
		r.real.scope, r.real.count, r.real.many = s.anyScope(), oneOf(s.dice, 1, 2, 2), s.percent(30)
		if s.halfFailing {
			r.real.count = 2
		} else if s.percent(40) {
			r.real.label, r.real.shared = fmt.Sprint("gpu-", r.ID), false
		}
	}
	r.AddJob(sandbox.JobSpec{Name: "start"})
	if reuse && s.percent(50) { // its claim then stays open for a while
		r.AddJob(sandbox.JobSpec{Name: "build", Needs: []string{"start"}})
		s.queue(r, r.real.label, "build")
	} else {
		s.queue(r, r.real.label, "start")
	}
	s.tell("%v begins, with a real start of %d in %s: label %s, many %t, reuse %t", r, r.real.count, r.real.scope, r.real.label, r.real.many, reuse)
	s.watch()
	return r
}

func (s *sim) runStart(j *job) {
	r, p := j.run, s.newCommand(startCommand)
	if p.run = r; s.reliableStarts {
		p.storm, p.meddles = storm{}, false
	} else if s.halfFailing {
		p.storm, p.lasts = oneOf(s.dice, storm{githubDown, "GetRun", 0}, storm{outage, "ListRuns", 0}), 1000
	}
	var (
		mu      sync.Mutex
		remarks []string
	)
	opts := provision.StartOptions{
		GitHub: s.newGitHub(), Cloud: s.newCloud(), Workflow: r.workflow(),
		Progress: func(e progress.Event) {
			mu.Lock()
			defer mu.Unlock()
			if e.Text == "rolling back" {
				p.rollingBack.Store(true)
			} else if e.Level != progress.Phase {
				remarks = append(remarks, e.Text)
			}
		},
		Spec: cloud.Spec{
			Scope: scopeNamed(r.real.scope), Regions: s.opts.Regions, Engine: cloud.EC2,
			Count: r.real.count, Label: r.real.label, ManyJobs: r.real.many, ReuseIdle: r.real.reuse, Retries: r.retries,
			BootTimeout: quickBoot, SchedulerRole: s.opts.SchedulerRole,
		},
	}
	opts.Workflow.RunnerName = j.RunnerName()
	if s.budgeted {
		s.giveBudget(p, &opts)
	}
	s.spawn(p, func(ctx context.Context) func() {
		result, err := provision.Start(ctx, opts)
		return func() {
			s.tell("  %v returns %d machines, spares %v: %v", p, len(result.Machines), result.Spared, err)
			conclusion := sandbox.Failure
			if p.weather != killed || !p.failed {
				s.reviewStart(p, result, fmt.Sprint(err), remarks)
				if err == nil {
					conclusion = sandbox.Success
				}
			}
			if j.Status() == sandbox.InProgress {
				s.change(func() { j.Finish(conclusion) })
				s.mayDispatch()
			}
		}
	})
}

func (s *sim) reviewStart(p *process, result launch.Result, failure string, remarks []string) {
	s.saw(situation(fmt.Sprint("start: succeeded ", len(result.Machines) > 0)))
	if len(result.Spared) > 0 {
		s.saw("start: spared a machine")
	}
	if strings.Contains(failure, "the budget is reached") {
		s.saw("start: over budget")
	}
	told := slices.DeleteFunc(append(remarks, strings.Split(failure, "\n")...), func(text string) bool { return !strings.Contains(text, "`runnerctl stop ") })
	for _, m := range s.machines {
		i := slices.IndexFunc(result.Machines, func(started launch.Started) bool { return started.ID == m.ID })
		if i >= 0 && result.Machines[i].Reused {
			s.honourClaim(p, m)
		}
		if m.launchedBy == p && i < 0 {
			named := slices.ContainsFunc(told, func(text string) bool { return strings.Contains(text, m.ID) || strings.Contains(text, m.name) })
			s.check(nothingIsUnreported, m.Ended() || named, "%v left %v running, and did not say so", p, m)
		}
	}
	if strings.Contains(failure, "refused every placement") && !p.planFailed && !strings.Contains(failure, "budget") {
		for _, region := range s.opts.Regions {
			s.check(everyPlacementIsTried, slices.Contains(p.launchedIn, region), "%v gave up, and never tried %s", p, region)
			for _, zone := range zonesOf(region) {
				reclaimed := slices.ContainsFunc(s.machines, func(m *machine) bool { return m.launchedBy == p && m.Launch().Zone == zone && m.Ended() })
				s.check(everyPlacementIsTried, p.failed || s.fullZones[zone] || reclaimed, "%v gave up, and %s had capacity", p, zone)
			}
		}
	}
}

func zonesOf(region string) []string { return []string{region + "a", region + "b", region + "c"} }

// fillZones takes the capacity out of some zones, for good.
func (s *sim) fillZones() {
	share := oneOf(s.dice, 50, 80, 100)
	for _, region := range s.opts.Regions {
		for _, zone := range zonesOf(region) {
			if !s.fullZones[zone] && s.percent(share) {
				s.fullZones[zone] = true
				s.w.Refuse(sandbox.Refusal{Zone: zone})
			}
		}
	}
}

// judgeLaunch notes the machine that a launch call makes, and lets it boot or fail.
func (s *sim) judgeLaunch(p *process, c sandbox.Call) func(sandbox.Call) {
	p.launchedIn = append(p.launchedIn, c.Region)
	before := len(s.w.Instances())
	return func(sandbox.Call) {
		for _, instance := range s.w.Instances()[before:] {
			m := &machine{Instance: instance, launchSpec: p.run.real.launchSpec, launchedBy: p, bootTimeout: quickBoot, name: instance.Tag(cloud.TagRunner)}
			m.deadline, _ = time.Parse(time.RFC3339, m.Tag(cloud.TagDeadline))
			s.add(m)
			m.created, _ = time.Parse(time.RFC3339, m.Tag(cloud.TagCreated))
			s.tell("%v is launched by %v", m, p)
			if s.bootQuickly(m); p.budget != nil {
				s.checkBudget(p)
			}
		}
	}
}

func (s *sim) bootQuickly(m *machine) {
	if s.halfFailing && slices.ContainsFunc(s.machines, func(other *machine) bool { return other != m && other.launchedBy == m.launchedBy }) {
		return
	}
	if !s.reliableStarts && s.percent(15) {
		late := oneOf(s.dice, 2*time.Second, 30*time.Second)
		m.HideFor(late)
		m.visible = s.now().Add(late)
	}
	if !s.reliableStarts && s.percent(25) {
		s.after(s.seconds(2, 4), func() { m.GuardPowersOff("ended reason=boot-failed") })
		return
	}
	s.after(oneOf(s.dice, 0, 0, 2*time.Second), func() {
		m.Boot(sandbox.Boot{})
		m.up = true
		if s.tell("%v has booted", m); m.shared && !s.reliableStarts && s.percent(60) {
			s.queueFor(m)
		}
		s.mayDispatch()
	})
}

func (s *sim) judgeClaim(p *process, c sandbox.Call) func(sandbox.Call) {
	return func(done sandbox.Call) {
		if m := s.machine(c.Targets[0]); done.Status == 200 {
			open := slices.DeleteFunc(slices.Clone(m.claims), func(other *claim) bool { return !s.isOpen(m, other) })
			if m.claims = append(m.claims, &claim{by: p, at: s.now(), overrode: open}); len(open) > 0 {
				s.saw("race: two starts claimed one machine")
			}
		}
	}
}

func (s *sim) honourClaim(p *process, m *machine) {
	s.saw("start: reused a machine")
	for _, c := range m.claims {
		c.honoured = c.honoured || c.by == p
	}
	for _, c := range m.claims {
		rival := slices.ContainsFunc(c.overrode, func(other *claim) bool { return other.honoured && other.by != c.by })
		s.check(claimHasOneOwner, !c.honoured || !rival, "%v reuses %v, and so does another start", c.by, m)
	}
}

// isOpen reports whether the claim's run may still count on the machine.
func (s *sim) isOpen(m *machine, c *claim) bool {
	r := c.by.run
	used := slices.ContainsFunc(m.everyJob, func(j *job) bool { return j.run == r && !j.began.Before(c.at.Add(-rounding)) })
	return !used && !m.drained && r.lastOver.Before(c.at) && !r.deleted && s.within(idleTimeout-rounding, c.at)
}

// claimedAgainst reports whether a run other than that one has long counted on the machine.
func (s *sim) claimedAgainst(m *machine, r *run) bool {
	if len(m.claims) == 0 {
		return false
	}
	c := m.claims[len(m.claims)-1]
	return c.honoured && c.by.run != r && s.isOpen(m, c) && !s.within(endingWindow, c.at)
}

func (m *machine) lastClaimer() *run {
	if len(m.claims) == 0 {
		return m.run
	}
	return m.claims[len(m.claims)-1].by.run
}

// noteSighting records that a start has been told that its runner is online.
func (s *sim) noteSighting(r *request, c sandbox.Call) {
	if p := r.process; c.Op == "ListRunners" && c.Status == 200 && !c.Lost && r.delay == 0 && r.Context().Err() == nil && !p.frozenTil.After(s.now()) {
		for _, m := range s.machines {
			m.seenOnline = m.seenOnline || m.launchedBy == p && !p.rollingBack.Load() && strings.Contains(c.URL, m.name) && m.look() <= looksIdle
		}
	}
}
