package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/sandbox"
)

const byTag = "tag:team=ml"

var tools = []string{"cml", "ec2-gha", byTag}

// unpriced spares each pass a look-up that decides nothing.
const unpriced = sandbox.CapacityBlock

// launch is what `start` was asked for.
type launchSpec struct {
	scope  string
	run    *run
	label  string
	many   bool
	shared bool
	prompt bool // it is online at once, and lives long
}

// machine is the truth about an instance.
type machine struct {
	*sandbox.Instance
	launchSpec
	adopted bool
	foreign bool // never to be written to
	remote  bool // of our scope, in an account that we do not read
	damaged bool // somebody mistyped a tag
	quiet   bool
	extra   []*sandbox.Runner // beyond its first

	launchedBy  *process // if a real start launched it
	seenOnline  bool     // by that start
	name        string   // of its runner, in that case
	bootTimeout time.Duration
	claims      []*claim
	changedBy   *process // the real hold, extend or drain that last changed it
	everyJob    []*job

	holdOnFailure     time.Duration
	created, visible  time.Time
	deadline, heldTil time.Time
	reprieved         time.Time // by the latest hold or extension
	drained           bool
	stuck             bool
	up                bool   // it has booted
	jobs              []*job // those that GitHub has in progress on it
	lastJob           *job
	jobEnded          time.Time
	ownJobEnded       time.Time // the latest of its own run's
	retired           bool      // a reconciler removed a runner of its
	setBackBy         *process  // it wrote an earlier time over the one that an extension gave the schedule

	// When it first and last had each look, since a reconciler last saw it at work.
	first, last [looks]time.Time
	// When it was last so.
	lastHeld, lastStopped, lastAtWork time.Time
}

// A look is how a machine's runners show on GitHub, whatever the truth.
type look int

const (
	looksBusy look = iota
	looksIdle
	looksOffline
	looksOfflineAndFree
	looksGone
	looks
)

func (m *machine) runners() []*sandbox.Runner {
	if r := m.Runner(); r != nil {
		return append([]*sandbox.Runner{r}, m.extra...)
	}
	return nil
}

func (m *machine) look() look {
	var registered, online, busy bool
	for _, r := range m.runners() {
		if state := r.State(); state.Removal == nil {
			registered, online, busy = true, online || state.Status == sandbox.Online, busy || state.Busy
		}
	}
	switch {
	case !registered:
		return looksGone
	case online && busy:
		return looksBusy
	case online:
		return looksIdle
	case busy:
		return looksOffline
	}
	return looksOfflineAndFree
}

func (m *machine) watch(now time.Time) {
	note := func(l look) { m.first[l], m.last[l] = cmp.Or(m.first[l], now), now }
	l := m.look()
	if note(l); l == looksOfflineAndFree {
		note(looksOffline)
	}
	if m.heldTil.After(now) {
		m.lastHeld = now
	}
	if m.State() == sandbox.Stopped {
		m.lastStopped = now
	}
	if len(m.jobs) > 0 || l == looksBusy || l == looksOffline {
		m.lastAtWork = now
	}
	m.jobs = slices.DeleteFunc(m.jobs, func(j *job) bool {
		over := j.Status() == sandbox.Completed
		if over {
			m.lastJob, m.jobEnded = j, now
			if j.run == m.run {
				m.ownJobEnded = m.jobEnded
			}
		}
		return over
	})
}

// working returns a job that is truly in progress on the machine, or nil. One
// whose runner a reconciler has removed counts: such jobs are said to live on at times.
func (m *machine) working() (cutOff *job) {
	for _, j := range m.jobs {
		switch state := j.Runner().State(); {
		case state.Working:
			return j // ahead of one that was cut off, which was weighed when its runner went
		case state.Removal != nil && state.Removal.ByAPI && state.Removal.Working:
			cutOff = j
		}
	}
	return cutOff
}

// alive reports whether a runner's process is truly there.
func (m *machine) alive() bool {
	return slices.ContainsFunc(m.runners(), func(r *sandbox.Runner) bool { return r.State().Alive })
}

func (m *machine) ours() bool { return !m.foreign && !m.adopted && !m.remote }

// worksUnseen reports whether it can take jobs from repositories that are not searched.
func (m *machine) worksUnseen() bool { return m.scope == org && m.shared }

func (m *machine) String() string { return m.ID }

func (s *sim) startPool() {
	s.launch(launchSpec{scope: s.anyScope(), label: "gpu", many: s.percent(70), shared: true})
}

func (s *sim) launch(l launchSpec) *machine {
	m := &machine{launchSpec: l, bootTimeout: bootTimeout}
	spec := sandbox.MachineSpec{
		// Decoding EC2's XML is the largest cost of a history, so tags that repeat a default are left out.
		Tags: sandbox.Tags{"Name": "", cloud.TagBootTimeout: "", cloud.TagIdleTimeout: ""}, Market: cmp.Or(s.market, unpriced),
		Scope: l.scope, Label: l.label, Many: l.many, Shared: l.shared, Region: oneOf(s.dice, s.opts.Regions...),
		Age: time.Nanosecond, Runner: sandbox.RunnerNeverOnline, Deadline: oneOf(s.dice, 20*time.Minute, time.Hour, 12*time.Hour, 12*time.Hour),
	}
	if l.run != nil {
		spec.Run, spec.Retries = l.run.Run, l.run.retries
		if l.run.onOOM {
			spec.Tags[cloud.TagOnOOM] = "g4dn.4xlarge"
		}
		if l.run.knowsStart {
			spec.StartJob = l.run.Job("start")
		}
	}
	if !l.many && s.holdOnFailure > 0 {
		m.holdOnFailure, spec.Tags[cloud.TagHoldOnFailure] = s.holdOnFailure, s.holdOnFailure.String()
	}
	if l.prompt {
		spec.Runner, spec.Deadline = sandbox.RunnerOnline, 12*time.Hour
	}
	m.Instance = s.w.AddMachine(spec)
	m.label, m.up = m.Tag(cloud.TagLabel), l.prompt
	m.deadline = s.now().Add(spec.Deadline).Truncate(time.Second)
	if s.scheduling() && s.percent(30) {
		m.AddSchedule(m.Tag(cloud.TagRunner), m.deadline.Add(scheduleMargin))
	}
	s.add(m)
	s.tell("%v is launched for %v: scope %s, label %s, many %t, shared %t, lifetime %v", m, l.run, m.scope, m.label, m.many, m.shared, spec.Deadline)
	if l.prompt {
		return m
	}
	if s.percent(20) {
		late := s.seconds(10, 110)
		m.HideFor(late)
		m.visible = s.now().Add(late)
	}
	takes := oneOf(s.dice, 0, 0, time.Minute, 8*time.Minute)
	if s.punctual {
		takes = 0
	}
	if s.percent(92) {
		s.after(takes, func() {
			m.Boot(sandbox.Boot{})
			m.up = true
			s.tell("%v has booted", m)
			s.mayDispatch()
		})
	}
	return m
}

func (s *sim) add(m *machine) {
	m.created, m.visible = s.now(), s.now()
	s.machines = append(s.machines, m)
	if s.opts.Policy.MinCPU == 0 {
		return
	}
	switch s.IntN(4) {
	case 0:
		m.SetCPU(1, 0)
		m.quiet = true
	case 1:
		m.SetCPU(80, 0)
	case 2: // quiet, but with a gap in every half hour
		for at := time.Duration(0); at > -12*time.Hour; at -= 30 * time.Minute {
			m.SetCPU(1, at)
			m.SetCPU(-1, at-15*time.Minute)
		}
	}
}

// launchByAnotherTool adds a machine that is ours to look after only if it is
// the adopted tool's and has runners in our scope.
func (s *sim) launchByAnotherTool() *machine {
	m := &machine{launchSpec: launchSpec{scope: s.anyScope(), label: "gpu", many: true, shared: true}, up: true, bootTimeout: bootTimeout}
	tool := cmp.Or(s.adopting, oneOf(s.dice, tools...))
	if s.percent(20) {
		m.scope = foreignRepo
	}
	m.Instance = s.w.AddInstance(sandbox.InstanceSpec{Market: unpriced, Region: oneOf(s.dice, s.opts.Regions...)})
	names := []string{"cml-" + m.ID[10:]}
	switch tool {
	case "cml":
		m.SetTag("Id", names[0])
		m.SetTag("Name", names[0])
	case "ec2-gha":
		m.SetTag("Repository", repo)
		m.SetTag("Workflow", "gpu")
		m.SetTag("URL", "https://github.com/"+repo)
		names = []string{"ec2-" + m.ID + "-1", "ec2-" + m.ID + "-2"}
	default:
		m.SetTag("team", "ml")
		names = []string{"gpu-" + m.ID}
	}
	for i, name := range names {
		if r := s.w.AddRunner(sandbox.RunnerSpec{Scope: m.scope, Name: name, Labels: []string{m.label}, On: m.Instance}); i > 0 {
			m.extra = append(m.extra, r)
		}
	}
	m.adopted = tool == s.adopting && m.scope != foreignRepo
	m.foreign = !m.adopted
	s.add(m)
	s.tell("%v is launched by %s in %s", m, tool, m.scope)
	return m
}

// launchForeign adds a machine that would be ended at once, were it ours.
func (s *sim) launchForeign() {
	m := &machine{launchSpec: launchSpec{scope: repo}, foreign: true}
	spec := sandbox.MachineSpec{Age: 26 * time.Hour, Runner: sandbox.RunnerOffline, Many: true}
	kind := oneOf(s.dice, "another scope", "a later format", "no tags")
	if s.adopting == byTag && s.percent(50) {
		s.launchNamesakes()
		return
	}
	switch kind {
	case "another scope":
		m.scope, spec.Scope = foreignRepo, foreignRepo
		m.Instance = s.w.AddMachine(spec)
	case "a later format":
		spec.Tags = sandbox.Tags{cloud.TagSchema: "2", "team": "ml"}
		m.Instance = s.w.AddMachine(spec)
	default:
		m.Instance = s.w.AddInstance(sandbox.InstanceSpec{Age: spec.Age})
	}
	s.add(m)
	s.tell("%v appears, with %s", m, kind)
}

// launchNamesakes adds two machines with the adopted tag and one Name. A dead
// runner has that name too, and nothing shows whose it is.
func (s *sim) launchNamesakes() {
	name := fmt.Sprintf("group-%d", len(s.machines))
	for i := range 2 {
		m := &machine{launchSpec: launchSpec{scope: repo}, foreign: true}
		m.Instance = s.w.AddInstance(sandbox.InstanceSpec{Market: unpriced, Age: time.Hour, Tags: sandbox.Tags{"team": "ml", "Name": name}})
		if s.add(m); i == 0 {
			s.w.AddRunner(sandbox.RunnerSpec{Name: name, Offline: true, On: m.Instance})
		}
		s.tell("%v appears, named %s", m, name)
	}
}

// launchRemote adds a machine of which we see only the registration.
func (s *sim) launchRemote() {
	m := &machine{launchSpec: launchSpec{scope: s.anyScope(), label: "gpu", many: true, shared: true}, remote: true, up: true}
	age := oneOf(s.dice, time.Minute, 2*time.Hour, 25*time.Hour)
	m.Instance = s.w.AddMachine(sandbox.MachineSpec{Scope: m.scope, Label: m.label, Many: true, Region: otherAccount, Age: age})
	s.add(m)
	m.created = m.created.Add(-age)
	s.tell("%v runs in another account, for %s, since %v ago", m, m.scope, age)
}

func (s *sim) machineOf(r *sandbox.Runner) *machine {
	i := slices.IndexFunc(s.machines, func(m *machine) bool { return slices.Contains(m.runners(), r) })
	if i < 0 {
		return nil
	}
	return s.machines[i]
}

func (s *sim) machine(id string) *machine {
	i := slices.IndexFunc(s.machines, func(m *machine) bool { return m.ID == id })
	if i < 0 {
		panic(fmt.Sprintf("a call names %s, which never existed", id))
	}
	return s.machines[i]
}
