package simulation

import (
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/connect"
	"github.com/runnerctl/runnerctl/reconcile"
	"github.com/runnerctl/runnerctl/runner"
)

// A theme loads the dice. Most mistakes need four or five things to go wrong
// together, so a history opens near one kind of trouble and leans towards it.
// Anything can still happen in any of them.
type theme struct {
	name   string
	open   func(*sim)
	events []string
	storms []storm
	spans  []int // seconds between steps
}

// A storm is weather that sets in at a call of one kind, once so many have gone by.
type storm struct {
	weather weather
	op      string
	skip    int
}

var (
	lies      = []string{"busy shows false", "status shows offline"}
	reprieves = []string{"hold", "extend"}

	// These fall on either side of each of the reconciler's timeouts.
	anySpans  = []int{20, 70, 130, 310, 310, 610, 910, 910, 2710, 3700}
	longSpans = []int{70, 130, 310, 310, 610, 910, 910, 2710}

	endingStorms = []storm{
		{noRunners, "GetRunner", 0}, {noRunners, "GetRunner", 0}, {noRuns, "GetRun", 0}, {outage, "ListJobs", 0}, {outage, "TerminateInstances", 0},
		{killed, "TerminateInstances", 0}, {frozen, "ListJobs", 0}, {frozen, "DescribeInstances", 0}, {regionDown, "DescribeInstances", 0},
	}
)

var themes = []theme{
	{"anything", (*sim).openAnyhow, nil, endingStorms, anySpans},
	{"anything", (*sim).openAnyhow, nil, endingStorms, anySpans},
	{
		"a run's own machine",
		func(s *sim) {
			s.addBystanders()
			r := s.newRun(repo)
			r.AddJob(sandbox.JobSpec{Name: "report", Hosted: true})
			m := s.launch(launchSpec{scope: s.anyScope(), run: r, many: s.percent(50), prompt: s.percent(70)})
			if s.percent(30) {
				s.queueFor(m)
				s.dispatch()
				s.play(eventNamed(oneOf(s.dice, "busy sticks", "a job succeeds")))
			}
			s.mayRipen(m)
		},
		slices.Concat(lies, []string{"hold", "a job is queued",
			"a job succeeds", "a short job comes and goes", "a short job comes and goes",
			"busy shows true", "busy sticks", "a mark is postdated", "a run waits for approval", "drain"}),
		endingStorms, longSpans,
	},
	{
		"a pool in a busy repository",
		func(s *sim) {
			s.addSideRuns(oneOf(s.dice, 0, 2, 11))
			s.liars = 80
			m := s.launch(launchSpec{scope: s.anyScope(), label: "gpu", many: s.percent(80), shared: true, prompt: true})
			if s.percent(40) {
				s.queueFor(m)
				s.dispatch()
				s.moveRun(sandbox.InProgress, sandbox.Waiting)
			}
			s.mayRipen(m)
		},
		slices.Concat(lies, []string{"a job is queued", "a job is queued", "a job succeeds", "a short job comes and goes", "a run waits for approval", "a run waits for approval", "somebody removes a runner"}),
		endingStorms, longSpans,
	},
	{
		"a reprieve at the last moment",
		func(s *sim) {
			m := s.launch(launchSpec{scope: repo, label: "gpu", many: true, shared: true, prompt: true})
			s.mayRipen(m)
			if s.percent(50) {
				m.deadline = s.now().Add(time.Minute).Truncate(time.Second)
				s.extend(m, m.deadline)
			}
		},
		slices.Concat(reprieves, reprieves, []string{"status shows offline"}),
		[]storm{{frozen, "DescribeInstances", 0}, {frozen, "ListRunners", 0}, {frozen, "DeleteRunner", 0}, {frozen, "CreateTags", 0}, {stormy, "CreateTags", 0}}, longSpans,
	},
	{
		"a machine without a schedule",
		func(s *sim) {
			s.opts.SchedulerRole = schedulerRole
			s.ambushes = map[string][]string{"CreateSchedule": reprieves, "GetSchedule": reprieves, "UpdateSchedule": reprieves}
			s.queueFor(s.launch(launchSpec{scope: repo, run: s.newRun(repo)}))
		},
		slices.Concat(reprieves, []string{"a pool machine starts", "a guest hangs", "queued jobs start", "runnerctl extend", "runnerctl hold"}),
		[]storm{
			{frozen, "DescribeInstances", 1}, {frozen, "DescribeInstances", 1}, {frozen, "ListRunners", 0}, {killed, "DescribeInstances", 2}, {killed, "GetSchedule", 0},
			{outage, "UpdateSchedule", 0}, {outage, "TerminateInstances", 0}, {stormy, "CreateSchedule", 0},
		},
		[]int{20, 70, 130, 610},
	},
	{
		"another tool's machine",
		func(s *sim) {
			s.addBystanders()
			s.adopt()
			s.mayRipen(s.launchByAnotherTool())
		},
		slices.Concat(lies, []string{"a job is queued", "a job succeeds", "a machine is stopped", "a stopped machine is started again", "a foreign machine appears"}),
		endingStorms, longSpans,
	},
	{
		"another account's machine",
		func(s *sim) { s.launchRemote() },
		slices.Concat(lies, []string{"status shows offline", "a job is queued", "a guest hangs"}),
		endingStorms, longSpans,
	},
	{"jobs that fail", (*sim).openForRetries, setbacks, retryStorms, []int{20, 130, 610, 610, 3700}},
	{"jobs that fail", (*sim).openForRetries, setbacks, retryStorms, []int{20, 130, 610, 610, 3700}},
	{
		"jobs that fail, and a person who is quicker",
		func(s *sim) {
			s.punctual = true
			s.startWorkflow().retries = 2
			s.wait(20 * time.Second)
			s.dispatch()
			s.play(eventNamed("a job exits 75"))
			s.ambushes = map[string][]string{"GetRun": {"stop --force"}}
		},
		[]string{"a run is re-run and cancelled"},
		[]storm{{frozen, "GetRun", 2}, {frozen, "GetRun", 3}}, []int{20, 130},
	},
	{
		"jobs that fail, and a stop that cannot be recorded",
		func(s *sim) {
			s.startWorkflow().retries = 2
			s.wait(20 * time.Second)
			s.dispatch()
			s.play(eventNamed("a machine is stopped"))
		},
		[]string{"EC2 reclaims a machine", "a job succeeds", "runnerctl stop"},
		[]storm{{outage, "CreateTags", 0}, {lostReplies, "CreateTags", 0}}, []int{130, 610, 610, 3700},
	},
	{
		"a hold after a failure", (*sim).openForHolds,
		slices.Concat(failures, lies, []string{"a job fails", "a job fails", "runnerctl stop", "runnerctl stop", "runnerctl stop", "runnerctl stop", "all jobs are re-run", "drain"}),
		append([]storm{{outage, "ListAnnotations", 0}}, endingStorms...), []int{20, 130, 130, 310, 610, 3700},
	},
	{
		"a real start",
		func(s *sim) {
			if s.liars = 60; s.percent(30) {
				s.opts.SchedulerRole = schedulerRole
			}
			if s.percent(30) {
				s.fillZones()
			}
			s.halfFailing = s.percent(15)
			s.startRealWorkflow(false)
		},
		[]string{"a run is cancelled", "a job is queued", "hold", "runnerctl stop", "a job succeeds", "EC2 reclaims a machine"},
		endingStorms, []int{1, 2, 20, 130, 610},
	},
	{
		"a real reuse",
		func(s *sim) {
			s.reliableStarts = true
			r := s.startRealWorkflow(true)
			s.wait(5 * time.Second)
			s.cancel(r)
			s.wait(3 * time.Minute)
			s.reliableStarts = s.percent(50)
			s.play(eventNamed("runnerctl start --reuse-idle"))
		},
		[]string{"runnerctl stop", "runnerctl stop", "runnerctl stop", "runnerctl start --reuse-idle", "a job succeeds", "a job exits 75"},
		endingStorms, []int{2, 70, 130, 130, 610},
	},
	{
		"a real stop",
		func(s *sim) {
			s.liars = 70
			r := s.newRun(repo)
			r.AddJob(sandbox.JobSpec{Name: "report", Hosted: true})
			l := launchSpec{scope: s.anyScope(), run: r, many: s.percent(60), prompt: true}
			if l.shared = s.percent(60); l.shared {
				l.label = "gpu"
			}
			m := s.launch(l)
			if m.worksUnseen() && s.percent(50) {
				s.queue(s.newRun(siblingRepo), m.label)
				s.dispatch()
				m.Runner().SetBusy(true)
				m.showOffline()
			}
			for range oneOf(s.dice, 0, 1, 2, 3) {
				s.play(eventNamed(oneOf(s.dice, "a job is queued", "a job is queued", "hold", "status shows offline")))
			}
			s.wait(oneOf(s.dice, 0, time.Minute))
			s.stop(m)
		},
		slices.Concat(lies, []string{"runnerctl stop", "runnerctl stop", "a job is queued", "a job succeeds", "runnerctl hold"}),
		endingStorms, []int{2, 70, 130},
	},
	{
		"jobs with no machine",
		func(s *sim) {
			s.opts.Rescue = true
			r := s.startWorkflow()
			for range oneOf(s.dice, 0, 0, 3, 4) {
				r.Cancel()
				r.Rerun()
			}
			s.wait(20 * time.Second)
		},
		[]string{"EC2 reclaims a machine", "EC2 reclaims a machine", "failed jobs are re-run", "a run is cancelled and re-run", "a job succeeds", "a workflow starts", "a branch gets a newer run"},
		[]storm{{regionDown, "DescribeInstances", 0}, {frozen, "ListRunners", 0}, {frozen, "ListJobs", 1}, {frozen, "ListJobs", 2}, {frozen, "ListWorkflowRuns", 0}},
		[]int{70, 130, 130, 610},
	},
}

var (
	failures = []string{
		"a job exits 75", "a job exits 75", "a job fails", "a job fails", "a job is killed for its memory", "a job exhausts memory", "a job succeeds",
		"a guest hangs", "EC2 reclaims a machine", "EC2 reclaims a machine", "stop --force", "somebody terminates a machine",
		"a job exits 75 through exec", "a job leaves on a spot notice", "a worker is killed", "a job times out", "a machine is stopped",
	}
	setbacks    = slices.Concat(failures, failures, []string{"a run is cancelled", "a run is cancelled", "a run is re-run and cancelled", "a branch gets a newer run"})
	retryStorms = []storm{
		{frozen, "ListAnnotations", 0}, {frozen, "GetRun", 1}, {outage, "GetConsoleOutput", 0}, {regionDown, "DescribeInstances", 0},
		{frozen, "ListWorkflowRuns", 0},
	}
)

func (s *sim) openAnyhow() {
	s.addBystanders()
	s.addSideRuns(oneOf(s.dice, 0, 0, 2))
	if s.percent(15) {
		s.opts.Policy.MaxTerminations = 1
	}
	if s.percent(20) {
		s.opts.Policy.MinCPU, s.opts.Policy.MinCPUFor = 5, 30*time.Minute
	}
	if s.percent(20) {
		s.opts.SchedulerRole = schedulerRole
	}
	if s.percent(20) {
		s.adopt()
		s.launchByAnotherTool()
	}
	if s.percent(4) { // more than ten machines are read thriftily
		r := s.newRun(repo)
		for range 10 {
			s.queue(r, s.launch(launchSpec{scope: repo, run: r, prompt: true}).label)
		}
		s.dispatch()
	}
	if s.percent(30) {
		s.startPool()
	}
	s.startWorkflow()
}

func (s *sim) openForRetries() {
	s.punctual = true
	s.startWorkflow().retries = oneOf(s.dice, 1, 2)
	s.wait(20 * time.Second)
	s.dispatch()
	early := oneOf(s.dice, 0, 1, 2, 2, 2)
	if early < 2 {
		s.ambushes = map[string][]string{oneOf(s.dice, "ListRunners", "GetRun"): {"stop --force", "somebody terminates a machine"}}
	}
	for range early {
		s.play(eventNamed(oneOf(s.dice, failures...)))
	}
	s.wait(oneOf(s.dice, 0, settling, settling))
}

// mayRipen often has a pass mark the machine, so that its wait is running when the steps begin.
func (s *sim) mayRipen(m *machine) {
	if s.percent(25) {
		m.showOffline()
		if s.percent(30) {
			s.play(eventNamed("busy shows true"))
		}
	}
	if s.percent(60) {
		s.startPass(&process{})
		s.finishPasses(0)
		s.wait(oneOf(s.dice, 0, offlineTimeout, idleTimeout))
	}
}

func (s *sim) adopt() {
	s.adopting = oneOf(s.dice, tools...)
	adoption, err := reconcile.ParseAdoption(s.adopting)
	must(err)
	s.opts.Adopt = []reconcile.Adoption{adoption}
}

func (s *sim) addBystanders() {
	for range oneOf(s.dice, 0, 2, 2, 3) {
		s.bystanders = append(s.bystanders, s.w.AddRunner(sandbox.RunnerSpec{Offline: s.percent(50)}))
	}
}

// addSideRuns adds runs that use no machine. With more than ten, a pass does not at first read their jobs.
func (s *sim) addSideRuns(n int) {
	for range n {
		r := s.w.AddRun(sandbox.RunSpec{Age: oneOf(s.dice, 0, -24*time.Hour)}) // after ours in a list, or before
		r.AddJob(sandbox.JobSpec{Name: "lint", Hosted: true})
		s.sideRuns = append(s.sideRuns, r)
	}
}

func anyScopes(d dice) []runner.Scope {
	return oneOf(d, []runner.Scope{connect.Repo}, []runner.Scope{connect.Repo}, []runner.Scope{connect.Repo, connect.Org})
}
