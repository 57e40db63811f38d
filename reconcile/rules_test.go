package reconcile_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/connect"
	r "github.com/runnerctl/runnerctl/reconcile"
	"github.com/runnerctl/runnerctl/runner"
)

type spec = sandbox.MachineSpec

// Each rule is shown to fire, and not to in the nearest case.
func TestRules(t *testing.T) {
	only := func(spec spec) func(*scene) *sandbox.Instance {
		return func(s *scene) *sandbox.Instance {
			m, _ := s.machine(spec)
			return m
		}
	}
	marked := func(spec spec, reason string, ago time.Duration) func(*scene) *sandbox.Instance {
		return func(s *scene) *sandbox.Instance {
			spec.Tags = s.marked(reason, ago)
			return only(spec)(s)
		}
	}
	then := func(first func(*scene) *sandbox.Instance, change func(*scene, *sandbox.Instance)) func(*scene) *sandbox.Instance {
		return func(s *scene) *sandbox.Instance {
			m := first(s)
			change(s, m)
			return m
		}
	}
	tag := func(key string, in time.Duration) func(*scene, *sandbox.Instance) {
		return func(s *scene, m *sandbox.Instance) { m.SetTag("runnerctl:"+key, s.in(in)) }
	}
	busy := func(_ *scene, m *sandbox.Instance) { m.Runner().SetBusy(true) }
	ownRun := func(s *scene, m *sandbox.Instance) *sandbox.Run {
		return s.Run(runner.ParseRunURL(m.Tag("runnerctl:run")).ID)
	}
	jobEnded := func(ago time.Duration) func(*scene, *sandbox.Instance) {
		return func(s *scene, m *sandbox.Instance) {
			ownRun(s, m).AddJob(sandbox.JobSpec{On: m.Runner(), Age: ago + minute, Conclusion: sandbox.Failure, EndedAgo: ago})
		}
	}
	inPool := func(_ *scene, m *sandbox.Instance) { m.SetTag("runnerctl:pool", "gpu") }
	runnerGone := func(_ *scene, m *sandbox.Instance) { m.Runner().Remove() }
	runOver := func(s *scene, m *sandbox.Instance) { ownRun(s, m).Complete(sandbox.Success) }
	queued := func(more ...string) func(*scene, *sandbox.Instance) {
		return func(s *scene, m *sandbox.Instance) {
			ownRun(s, m).AddJob(sandbox.JobSpec{Labels: append(more, labelOf(m))})
		}
	}
	var (
		working = spec{Working: true}
		offline = spec{Runner: sandbox.RunnerOffline}
		orgWide = spec{Scope: "acme", Shared: true, Runner: sandbox.RunnerGone}
	)

	for _, c := range []struct {
		name   string
		make   func(*scene) *sandbox.Instance
		action r.Action
		reason r.Reason
		detail string
	}{
		{"past its deadline, even in a job", only(spec{Working: true, Deadline: -minute}), r.End, r.Expired, `with job "train" in progress`},
		{"just inside its deadline", only(spec{Working: true, Deadline: 3 * minute}), r.Keep, r.Working, `job "train" in progress`},
		{"a hold does not outlast the deadline", then(only(spec{Deadline: -minute}), tag("hold-until", hour)), r.End, r.Expired, "deadline passed"},

		{"held, with its runner gone", then(only(spec{Runner: sandbox.RunnerGone}), tag("hold-until", hour)), r.Keep, r.Held, "on hold"},
		{"its hold is over", then(only(spec{Runner: sandbox.RunnerGone}), tag("hold-until", -minute)), r.End, r.Orphaned, "runner gone"},

		{"stopped", then(only(offline), func(_ *scene, m *sandbox.Instance) { m.Stop() }), r.End, r.Stopped, "stopped"},
		{"stopped but held", then(then(only(offline), tag("hold-until", hour)), func(_ *scene, m *sandbox.Instance) { m.Stop() }), r.Keep, r.Held, ""},

		{"a job that GitHub shows offline", then(marked(working, "offline", hour), func(_ *scene, m *sandbox.Instance) { m.Runner().SetStatus(sandbox.Offline) }),
			r.Keep, r.Working, "although GitHub shows it offline"},
		{"a job that GitHub shows idle", then(marked(working, "idle", hour), func(_ *scene, m *sandbox.Instance) { m.Runner().SetBusy(false) }),
			r.Keep, r.Working, "although GitHub shows it idle"},

		{"its one job ended", then(only(offline), jobEnded(3*minute)), r.End, r.Finished, `job "train" failed 3m ago`},
		{"its one job ended and busy is stuck", then(then(only(spec{}), jobEnded(3*minute)), busy), r.End, r.Finished, "still shown busy"},
		{"its one job ended moments ago", then(then(only(spec{}), jobEnded(30*time.Second)), busy), r.Keep, r.Working, ""},
		{"a pool's job ended moments ago, and its runner is gone", then(then(then(only(spec{}), inPool), jobEnded(30*time.Second)), runnerGone), r.End, r.Finished, ""},
		{"a pool's job ended moments ago, and its runner is not yet gone", then(then(then(only(spec{}), inPool), jobEnded(30*time.Second)), busy), r.Keep, r.Working, ""},
		{"a pool's job is in progress, and its runner is gone", then(then(only(working), inPool), runnerGone), r.Keep, r.Working, ""},
		{"one of its many jobs ended", then(only(spec{Many: true}), jobEnded(3*minute)), r.Mark, r.Idle, ""},
		{"its run is complete", then(only(spec{Many: true}), runOver), r.End, r.Finished, "run is complete"},
		{"its run was deleted", then(only(spec{}), func(s *scene, m *sandbox.Instance) { ownRun(s, m).Delete() }), r.End, r.Finished, "run was deleted"},
		{"its run is complete, but it is shared", then(only(spec{Shared: true}), runOver), r.Mark, r.Idle, ""},
		{"its run is complete, but it is busy", then(then(only(spec{}), runOver), busy), r.Keep, r.Working, "online and busy"},

		{"booting", only(spec{Runner: sandbox.RunnerNeverOnline, Age: 8 * minute}), r.Keep, r.Booting, "10m to come online"},
		{"booting, and yet to register itself", only(spec{Runner: sandbox.RunnerNeverOnline, Many: true, Age: minute}), r.Keep, r.Booting, ""},
		{"past its boot timeout", only(spec{Runner: sandbox.RunnerNeverOnline, Age: 11 * minute}), r.Mark, r.Offline, "never came online"},

		{"its runner is gone", only(spec{Runner: sandbox.RunnerGone}), r.End, r.Orphaned, "runner gone"},
		{"its runner, known by name only, is gone", only(spec{Runner: sandbox.RunnerGone, Many: true}), r.End, r.Orphaned, ""},
		{"an organization's shared orphan is marked first", only(orgWide), r.Mark, r.Orphaned, ""},
		{"an organization's shared orphan waits three timeouts", marked(orgWide, "orphaned", 13*minute), r.Mark, r.Orphaned, ""},
		{"an organization's shared orphan has waited", marked(orgWide, "orphaned", 16*minute), r.End, r.Orphaned, ""},

		{"newly offline", only(offline), r.Mark, r.Offline, "ends in"},
		{"offline for less than the timeout", marked(offline, "offline", 3*minute), r.Mark, r.Offline, "first seen so 3m ago"},
		{"offline for the timeout", marked(offline, "offline", 6*minute), r.End, r.Offline, ""},
		{"offline, but marked for another reason", marked(offline, "idle", hour), r.Mark, r.Offline, ""},
		{"offline and busy waits three timeouts", then(marked(offline, "offline", 13*minute), busy), r.Mark, r.Offline, ""},
		{"offline and busy has waited", then(marked(offline, "offline", 16*minute), busy), r.End, r.Offline, ""},

		{"a job is queued for it", then(marked(spec{ExtraLabels: []string{"self-hosted"}}, "idle", hour), queued("Self-Hosted")), r.Keep, r.Awaited, `job "train" is queued`},
		{"the queued job needs a label that it lacks", then(marked(spec{}, "idle", hour), queued("h100")), r.End, r.Idle, ""},
		{"the queued job would take any runner", then(marked(spec{ExtraLabels: []string{"self-hosted"}}, "idle", hour), func(s *scene, m *sandbox.Instance) {
			ownRun(s, m).AddJob(sandbox.JobSpec{Labels: []string{"self-hosted"}})
		}), r.End, r.Idle, ""},

		{"newly idle", only(spec{}), r.Mark, r.Idle, "no job"},
		{"idle for less than its timeout", marked(spec{}, "idle", 13*minute), r.Mark, r.Idle, ""},
		{"idle for its timeout", marked(spec{}, "idle", 16*minute), r.End, r.Idle, ""},
		{"idle for less than its own longer timeout", marked(spec{IdleTimeout: hour}, "idle", 30*minute), r.Mark, r.Idle, ""},
		{"a job came and went since the mark", then(marked(spec{Many: true}, "idle", hour), jobEnded(5*minute)), r.Mark, r.Idle, ""},
		{"claimed since the mark", then(marked(spec{Many: true}, "idle", hour), tag("claimed", -minute)), r.Mark, r.Idle, ""},
		{"idle and draining", then(only(spec{}), tag("drain", 0)), r.End, r.Idle, "draining"},
		{"working and draining", then(only(working), tag("drain", 0)), r.Keep, r.Working, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newScene(t)
			s.opts.Scopes = []runner.Scope{connect.Repo, connect.Org}
			m := c.make(s)
			s.expect(s.pass(), m, c.action, c.reason, c.detail)

			mark := m.Tag("runnerctl:suspect")
			switch {
			case c.action == r.End:
				if got := m.Ending().Tags["runnerctl:ended"]; got != string(c.reason) {
					t.Errorf("at termination the ended tag was %q", got)
				}
			case c.action == r.Mark:
				s.says(mark, string(c.reason)+" ")
			case mark != "":
				t.Errorf("a kept machine still has the mark %q", mark)
			}
		})
	}
}

func TestTheQuietRuleEndsOnlyWhatCloudWatchShowsQuietThroughout(t *testing.T) {
	for _, c := range []struct {
		name    string
		history func(*sandbox.Instance)
		want    r.Reason
	}{
		{"quiet for long enough", func(m *sandbox.Instance) { m.SetCPU(1, 2*hour) }, r.Quiet},
		{"no data", func(*sandbox.Instance) {}, r.Working},
		{"not for long enough", func(m *sandbox.Instance) { m.SetCPU(80, 2*hour); m.SetCPU(1, 45*minute) }, r.Working},
		{"exactly the minimum", func(m *sandbox.Instance) { m.SetCPU(5, 2*hour) }, r.Working},
		{"a gap in the middle", func(m *sandbox.Instance) { m.SetCPU(1, 2*hour); m.SetCPU(-1, 40*minute); m.SetCPU(1, 25*minute) }, r.Working},
		{"the data stops", func(m *sandbox.Instance) { m.SetCPU(1, 3*hour); m.SetCPU(-1, 25*minute) }, r.Working},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newScene(t)
			m, _ := s.machine(spec{Working: true, Age: 4 * hour})
			c.history(m)
			s.expect(s.pass(), m, r.Keep, r.Working) // the rule is off

			s.opts.Policy.MinCPU, s.opts.Policy.MinCPUFor = 5, hour
			action := r.Keep
			if c.want == r.Quiet {
				action = r.End
			}
			s.expect(s.pass(), m, action, c.want)
		})
	}
}

func TestTheCalmBeforeAJobDoesNotCountAsQuiet(t *testing.T) {
	s := newScene(t)
	s.opts.Policy.MinCPU, s.opts.Policy.MinCPUFor = 5, 30*minute
	for range 10 { // so that the first reading leaves the jobs out
		s.machine(spec{Working: true})
	}
	m, run := s.machine(spec{Many: true, Age: 3 * hour})
	m.SetCPU(1, 3*hour)
	run.AddJob(sandbox.JobSpec{On: m.Runner(), Age: 4 * minute})
	s.expect(s.reconciler().List(t.Context()), m, r.Keep, r.Working)
	s.expect(s.pass(), m, r.Keep, r.Working)

	s.Advance(32 * minute)
	mend := s.Inject(sandbox.Match{Op: "ListJobs", Target: strconv.FormatInt(run.ID, 10)}, sandbox.Fault{Status: 403})
	s.expect(s.failingPass("jobs"), m, r.Keep, r.Unknown)
	mend()
	s.expect(s.pass(), m, r.End, r.Quiet, "in progress")
}

func TestAJobThatArrivesAsAQuietMachineIsEndedIsKept(t *testing.T) {
	s := newScene(t)
	s.opts.Policy.MinCPU, s.opts.Policy.MinCPUFor = 5, 30*minute
	unused, _ := s.machine(spec{Age: hour})
	wanted, run := s.machine(spec{Age: hour})
	unused.SetCPU(1, hour)
	wanted.SetCPU(1, hour)
	removal := sandbox.Match{Op: "DeleteRunner", Target: strconv.FormatInt(wanted.Runner().ID, 10)}
	s.BeforeNext(removal, func(sandbox.Call) { run.AddJob(sandbox.JobSpec{On: wanted.Runner()}) })
	report := s.pass()
	s.expect(report, unused, r.End, r.Quiet)
	s.expect(report, wanted, r.Keep, r.Working, "a job arrived")
}

func TestAMachineThatCouldNotBeEndedKeepsItsTurn(t *testing.T) {
	s := newScene(t)
	s.opts.Policy.MaxTerminations = 1
	idle, _ := s.machine(spec{Age: 2 * hour, Tags: s.marked("idle", hour)})
	next, _ := s.machine(spec{Runner: sandbox.RunnerGone})
	s.Inject(sandbox.Match{Op: "DeleteRunner"}, sandbox.Fault{Status: 403})
	report := s.failingPass("403")
	s.expect(report, idle, r.Keep, r.Unknown)
	s.expect(report, next, r.Defer, r.Orphaned)
}

func TestAMachineThatProvesToBeInUseGivesItsTurnToALeak(t *testing.T) {
	s := newScene(t)
	s.opts.Policy.MaxTerminations = 1
	pool := s.AddMachine(spec{Many: true, Age: 3 * hour, Tags: s.marked("idle", 2*hour)})
	for _, ago := range []time.Duration{hour, 5 * minute} {
		run := s.AddRun(sandbox.RunSpec{Age: ago, Conclusion: sandbox.Success})
		run.AddJob(sandbox.JobSpec{On: pool.Runner(), Age: ago + minute, Conclusion: sandbox.Success, EndedAgo: ago})
	}
	first, _ := s.machine(spec{Runner: sandbox.RunnerGone, Age: hour})
	second, _ := s.machine(spec{Runner: sandbox.RunnerGone})
	report := s.pass()
	s.expect(report, pool, r.Mark, r.Idle, "succeeded 5m ago; ends in")
	s.expect(report, first, r.End, r.Orphaned)
	s.expect(report, second, r.Defer, r.Orphaned)
}

func TestMaxTerminationsSparesTheYoungestButNotTheExpired(t *testing.T) {
	s := newScene(t)
	s.opts.Policy.MaxTerminations = 1
	young, _ := s.machine(spec{Runner: sandbox.RunnerGone, Age: 20 * minute})
	old, _ := s.machine(spec{Runner: sandbox.RunnerGone, Age: 50 * minute})
	expired, _ := s.machine(spec{Age: 15 * minute, Deadline: -minute})

	report := s.pass()
	s.expect(report, old, r.End, r.Orphaned)
	s.expect(report, young, r.Defer, r.Orphaned)
	s.expect(report, expired, r.End, r.Expired)
	s.expect(s.pass(), young, r.End, r.Orphaned)
}

func TestAMachineThatWasStoppedAndThenExpiredIsRecordedAsStopped(t *testing.T) {
	s := newScene(t)
	stopped, _ := s.machine(spec{Deadline: -minute})
	running, _ := s.machine(spec{Deadline: -minute})
	stopped.Stop()
	s.expect(s.pass(), stopped, r.End, r.Expired)
	if got := [2]string{stopped.Tag("runnerctl:ended"), running.Tag("runnerctl:ended")}; got != [2]string{"stopped", "expired"} {
		t.Errorf("the reasons are %v", got)
	}
}
