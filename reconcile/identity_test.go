package reconcile_test

import (
	"testing"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	r "github.com/runnerctl/runnerctl/reconcile"
	"github.com/runnerctl/runnerctl/runner"
)

func TestAMachineWhoseRunnerTagWasEditedIsStillKnown(t *testing.T) {
	for name, c := range map[string]struct {
		spec    spec
		arrange func(*scene, *sandbox.Instance)
		action  r.Action
		reason  r.Reason
	}{
		"by its runner's id": {spec{Working: true, Tags: sandbox.Tags{"Name": "mine"}}, nil, r.Keep, r.Working},
		"though its runner shows idle": {spec{Working: true, Tags: sandbox.Tags{"Name": "mine"}},
			func(_ *scene, m *sandbox.Instance) { m.Runner().SetBusy(false) }, r.Keep, r.Working},
		"though the tag names another machine's dead runner": {spec{Working: true, Tags: sandbox.Tags{"Name": "mine"}},
			func(s *scene, m *sandbox.Instance) {
				other, _ := s.machine(spec{Runner: sandbox.RunnerOffline})
				m.SetTag(cloud.TagRunner, other.Runner().Name)
			}, r.Keep, r.Working},
		"by its Name, where it has no id": {spec{Working: true, Many: true}, nil, r.Keep, r.Working},
		"unless it is a true orphan":      {spec{Runner: sandbox.RunnerGone}, nil, r.End, r.Orphaned},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			m, _ := s.machine(c.spec)
			if m.SetTag(cloud.TagRunner, "my-gpu"); c.arrange != nil {
				c.arrange(s, m)
			}
			s.expect(s.pass(), m, c.action, c.reason)
		})
	}
}

func TestTheLossOfAReusedMachineRunsItsClaimerAgainAndNoOther(t *testing.T) {
	for _, retries := range []int{2, 0} {
		t.Run("", func(t *testing.T) {
			s := newScene(t)
			m, launcher := s.machine(spec{Many: true, Shared: true, Retries: 2 - retries, Market: sandbox.Spot})
			launcher.AddJob(sandbox.JobSpec{On: m.Runner(), Conclusion: sandbox.Success, EndedAgo: 10 * minute})
			launcher.Complete(sandbox.Failure)

			claimer := s.AddRun(sandbox.RunSpec{})
			start := claimer.AddJob(sandbox.JobSpec{Name: "start", Conclusion: sandbox.Success})
			m.SetTag(cloud.TagClaimed, s.in(0))
			m.SetTag(cloud.TagClaimedBy, cloud.Claim{Run: runner.ParseRunURL(claimer.URL()), StartJob: start.ID, Retries: retries, Nonce: "n"}.Tag().Value)
			claimer.AddJob(sandbox.JobSpec{On: m.Runner()})
			m.Reclaim()
			s.Advance(12 * minute)
			claimer.Complete(sandbox.Failure)

			s.pass()
			reruns := s.Calls().Count(sandbox.Match{Op: "RerunJob"})
			if want := min(retries, 1); claimer.Attempt() != 1+want || reruns != want || launcher.Attempt() != 1 {
				t.Errorf("with %d retries, the claimer is at attempt %d and the launcher at %d", retries, claimer.Attempt(), launcher.Attempt())
			}
		})
	}
}
