package reconcile_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/ledger"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/s3"
	"github.com/runnerctl/runnerctl/runner"
)

// expectBilled checks the time that a report gives each row, to within a few seconds.
func (s *scene) expectBilled(by ledger.Grouping, want map[string]time.Duration) {
	s.t.Helper()
	summary, err := s.opts.Ledger.Summarize(s.t.Context(), cloud.Period{Until: s.Now()}, s.Now(), by)
	if err != nil {
		s.t.Fatal(err)
	}
	got, right := map[string]time.Duration{}, len(summary.Rows(by)) == len(want)
	for _, row := range summary.Rows(by) {
		got[row.Key] = time.Duration(row.Hours * float64(hour)).Round(time.Second)
		right = right && math.Abs((got[row.Key]-want[row.Key]).Seconds()) < 5
	}
	if !right {
		s.t.Errorf("by %s, the report has %v, want %v", by, got, want)
	}
}

// work runs one job of a new run on the machine. The sandbox names a workflow after its file.
func (s *scene) work(m *sandbox.Instance, workflow string, lasts time.Duration) {
	s.workFor(s.AddRun(sandbox.RunSpec{Workflow: workflow + ".yml"}), m, lasts)
}

func (s *scene) workFor(run *sandbox.Run, m *sandbox.Instance, lasts time.Duration) {
	job := run.AddJob(sandbox.JobSpec{On: m.Runner()})
	time.Sleep(lasts)
	job.Finish(sandbox.Success)
	run.Complete(sandbox.Success)
}

func (s *scene) claim(m *sandbox.Instance, run *sandbox.Run) {
	m.SetTag(cloud.TagClaimed, s.in(0))
	m.SetTag(cloud.TagClaimedBy, run.URL()+" 0 0 nonce -")
}

func TestAWarmMachineThatEndsWhileServeIsOffIsBilledUntilItsLeaseOrItsJobEnded(t *testing.T) {
	const warm = 2*hour + minute // until the last renewal
	for _, scope := range []string{"acme/ml", "acme"} {
		for name, c := range map[string]struct {
			job  time.Duration
			want map[string]time.Duration
		}{
			"no job came":                       {0, map[string]time.Duration{ledger.NoKey: warm + 15*minute}},
			"a job came":                        {3 * hour, map[string]time.Duration{"train": warm + 5*minute + 3*hour}},
			"a job ran past the known deadline": {7 * hour, map[string]time.Duration{"train": warm + 5*minute + 7*hour}},
		} {
			t.Run(scope+", "+name, func(t *testing.T) {
				withLedger(t, func(t *testing.T, s *scene, bucket *s3.Bucket) {
					parsed, _ := runner.ParseScope("github.com/" + scope)
					s.opts.Scopes = []runner.Scope{parsed}
					m := s.AddMachine(spec{Scope: scope, Age: minute, Tags: sandbox.Tags{cloud.TagPool: "gpu"}})
					for range 12 {
						time.Sleep(10 * minute)
						m.SetTag(cloud.TagClaimed, s.in(0))
						m.SetTag(cloud.TagDeadline, s.in(6*hour+45*minute))
						s.pass()
					}
					if time.Sleep(5 * minute); c.job > 0 {
						s.work(m, "train", c.job)
					} else {
						time.Sleep(10 * minute)
					}
					m.PowerOff("")
					time.Sleep(24 * hour)
					s.expectBilled(ledger.ByWorkflow, map[string]time.Duration{ledger.NoKey: warm + 15*minute}) // only a pass can find a job
					s.pass()
					if s.expectBilled(ledger.ByWorkflow, c.want); !isClosed(bucket, m) || !s.entry(m).End.Estimated {
						t.Errorf("closed is %t, and the end is %+v", isClosed(bucket, m), s.entry(m).End)
					}
				})
			})
		}
	}
}

func TestAMachineCountsPastItsDeadlineOnlyWhileItIsSeenRunning(t *testing.T) {
	withLedger(t, func(_ *testing.T, s *scene, _ *s3.Bucket) {
		protected := s.workflow(spec{Type: "g5.xlarge", Age: hour, Deadline: hour}).m
		protected.SetProtected(true)
		s.workflow(spec{Type: "g6.xlarge", Age: hour, Deadline: hour})
		s.pass()
		time.Sleep(10 * hour)
		s.expectBilled(ledger.ByType, map[string]time.Duration{"g5.xlarge": 2 * hour, "g6.xlarge": 2 * hour})
		for n := range time.Duration(3) {
			s.failingPass(protected.ID)
			s.expectBilled(ledger.ByType, map[string]time.Duration{"g5.xlarge": (11 + n) * hour, "g6.xlarge": 11 * hour})
			time.Sleep(hour)
		}
		protected.PowerOff("")
		time.Sleep(5 * hour)
		s.pass()
		s.expectBilled(ledger.ByType, map[string]time.Duration{"g5.xlarge": 13 * hour, "g6.xlarge": 11 * hour})
	})
}

func TestAMachineThatIsStoppedAndKeptCostsNothingMore(t *testing.T) {
	withLedger(t, func(t *testing.T, s *scene, _ *s3.Bucket) {
		m := s.workflow(spec{Age: hour, Tags: sandbox.Tags{cloud.TagHoldUntil: s.in(3 * hour)}}).m
		s.pass()
		time.Sleep(hour)
		m.Stop()
		for _, wait := range []time.Duration{10 * minute, hour, 2 * hour, 10 * minute} {
			time.Sleep(wait)
			s.pass()
			s.expectBilled(ledger.ByWorkflow, map[string]time.Duration{"gpu": 2 * hour})
		}
		if !m.Ended() {
			t.Error("it outlived its hold")
		}
	})
}

func TestAMachineThatSeveralRunsUseIsSharedByUse(t *testing.T) {
	const lint, idle = 5 * minute, 15 * minute // lint's includes the boot
	for name, c := range map[string]struct {
		then func(*scene, *sandbox.Instance)
		want map[string]time.Duration
	}{
		"nobody reuses it": {func(*scene, *sandbox.Instance) {}, map[string]time.Duration{"lint": lint + idle}},
		"a start claims it": {func(s *scene, m *sandbox.Instance) {
			run := s.AddRun(sandbox.RunSpec{Workflow: "train.yml"})
			s.claim(m, run)
			s.pass()
			time.Sleep(minute)
			s.workFor(run, m, 3*hour)
		}, map[string]time.Duration{"lint": lint, "train": minute + 3*hour + idle}},
		"a claim comes to nothing": {func(s *scene, m *sandbox.Instance) {
			time.Sleep(10 * minute)
			s.claim(m, s.AddRun(sandbox.RunSpec{Workflow: "train.yml"}))
			s.pass()
		}, map[string]time.Duration{"lint": lint + 10*minute, "train": idle}},
		"jobs find it by its label, and no pass sees them": {func(s *scene, m *sandbox.Instance) {
			s.work(m, "train", 3*hour)
			s.work(m, "lint", 4*minute)
			s.work(m, "eval", hour)
		}, map[string]time.Duration{"lint": lint + 4*minute, "train": 3 * hour, "eval": hour + idle}},
	} {
		t.Run(name, func(t *testing.T) {
			withLedger(t, func(_ *testing.T, s *scene, _ *s3.Bucket) {
				first := s.AddRun(sandbox.RunSpec{Workflow: "lint.yml", Age: minute})
				m := s.AddMachine(spec{Run: first, Age: minute, Many: true, Shared: true})
				s.pass()
				s.workFor(first, m, 4*minute)
				c.then(s, m)
				time.Sleep(idle)
				m.PowerOff("")
				for range 2 { // the second time, from a roll-up
					time.Sleep(25 * hour)
					s.pass()
					s.expectBilled(ledger.ByWorkflow, c.want)
				}
			})
		})
	}
}

func TestAPoolsMachineBelongsToTheRunOfItsSecondJob(t *testing.T) {
	withLedger(t, func(_ *testing.T, s *scene, _ *s3.Bucket) {
		m := s.AddMachine(spec{Age: hour, Pool: s.AddScaleSet("gpu"), Run: s.AddRun(sandbox.RunSpec{Workflow: "cancelled.yml"})})
		s.pass()
		second := s.AddRun(sandbox.RunSpec{Workflow: "train.yml"})
		second.AddJob(sandbox.JobSpec{On: m.Runner()})
		m.SetTag(cloud.TagRun, second.URL())
		m.SetTag(cloud.TagClaimed, s.in(0))
		time.Sleep(minute)
		s.pass()
		time.Sleep(59 * minute) // its lease runs out, and its job goes on
		s.expectBilled(ledger.ByWorkflow, map[string]time.Duration{"train": 2 * hour})
	})
}

func TestAPassLeavesToTheNextTheJobsThatWouldTakeTooManyCallsToFind(t *testing.T) {
	withLedger(t, func(t *testing.T, s *scene, _ *s3.Bucket) {
		for n := range 2 {
			m := s.AddMachine(spec{Age: minute, Many: true})
			for range 200 {
				s.AddRun(sandbox.RunSpec{Conclusion: sandbox.Success})
			}
			s.work(m, fmt.Sprint("train", n), 4*minute)
			m.Terminate()
			time.Sleep(2 * minute)
		}
		time.Sleep(5 * minute)
		for pass := range 2 {
			before := len(s.Calls())
			s.pass()
			if calls := s.Calls()[before:].Count(sandbox.Match{Service: sandbox.GitHub}); calls < 200 || calls > 300 {
				t.Errorf("pass %d made %d calls to GitHub", pass, calls)
			}
			time.Sleep(minute)
		}
		s.expectBilled(ledger.ByWorkflow, map[string]time.Duration{"train0": 5 * minute, "train1": 5 * minute})
	})
}
