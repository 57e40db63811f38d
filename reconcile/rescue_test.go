package reconcile_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/runnerctl/runnerctl/internal/sandbox"
)

// strandedByRerun is a run in which somebody chose "Re-run failed jobs".
func (s *scene) strandedByRerun() workflow {
	w := s.workflow(spec{})
	w.exit(sandbox.ExitCode(1))
	w.run.Complete(sandbox.Failure)
	s.Advance(3 * hour) // EC2 has forgotten the machine
	w.run.RerunFailed()
	return w
}

func TestAStrandedJobIsReportedAndOnlyRescuedOnRequest(t *testing.T) {
	s := newScene(t)
	w := s.strandedByRerun()
	if report := s.pass(); len(report.Runs) > 0 {
		t.Fatalf("a job that was queued a moment ago is reported: %+v", report.Runs)
	}
	s.Advance(3 * minute)
	s.says(s.pass().Runs[0].Detail, labelOf(w.m), "machine is gone", "Re-run all jobs")
	s.expectNoWrites()

	s.opts.Rescue = true
	if report := s.pass(); !report.Runs[0].Rerun || w.run.Attempt() != 3 || w.run.Job("start").Status() != sandbox.Queued {
		t.Errorf("attempt %d; report: %+v", w.run.Attempt(), report.Runs)
	}
}

func TestARescueNeverCancelsWork(t *testing.T) {
	s := newScene(t)
	s.opts.Rescue = true
	w := s.strandedByRerun()
	w.run.AddJob(sandbox.JobSpec{Name: "docs", Hosted: true})
	s.Advance(3 * minute)
	s.says(s.pass().Runs[0].Detail, "not rescued", `"docs"`)
	s.expectNoWrites()
}

func TestARescueTriesItsRerunAgainAndSaysWhatIsLeftToDo(t *testing.T) {
	for failures, wantAttempt := range map[int]int{2: 3, 3: 2} {
		synctest.Test(t, func(t *testing.T) {
			s := newBubbleScene(t, sandbox.Options{})
			s.opts.Rescue = true
			w := s.strandedByRerun()
			s.Advance(3 * minute)
			s.Inject(sandbox.Match{Op: "RerunRun"}, sandbox.Fault{Status: 502, Times: failures})
			v := s.reconciler().Pass(t.Context()).Runs[0]
			if w.run.Attempt() != wantAttempt || v.Rerun == (v.Err != nil) {
				t.Fatalf("after %d failures the run is at attempt %d: %+v", failures, w.run.Attempt(), v)
			}
			if !v.Rerun {
				s.says(v.Err.Error(), "was cancelled but not run again", "Re-run all jobs", "502")
			}
		})
	}
}

func TestRescuesWaitForTheirCancelsTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newBubbleScene(t, sandbox.Options{CancelAfter: 5 * minute})
		s.opts.Rescue = true
		first, second := s.strandedByRerun(), s.strandedByRerun()
		s.Advance(3 * minute)
		began := time.Now()
		if s.pass(); first.run.Attempt() != 3 || second.run.Attempt() != 3 || time.Since(began) > 6*minute {
			t.Errorf("attempts %d and %d, after %s of the simulated clock", first.run.Attempt(), second.run.Attempt(), time.Since(began))
		}
	})
}

func TestRescuesRunOut(t *testing.T) {
	s := newScene(t)
	s.opts.Rescue = true
	w := s.strandedByRerun()
	for range 10 {
		s.Advance(3 * minute)
		s.pass()
		if start := w.run.Job("start"); start.Start(nil) {
			start.Finish(sandbox.Success) // and strands the job again
		}
	}
	if w.run.Attempt() != 5 {
		t.Errorf("attempt %d, want rescues to stop at 5", w.run.Attempt())
	}
}

func TestAJobThatAsksForALabelItsRunnerLacksIsReportedButNotRescued(t *testing.T) {
	s := newScene(t)
	s.opts.Rescue = true
	m, run := s.machine(spec{})
	run.AddJob(sandbox.JobSpec{Labels: []string{"self-hosted", labelOf(m)}, Age: 5 * minute})
	s.says(s.pass().Runs[0].Detail, "lacks the label self-hosted", "runs-on")
	if run.Status() == sandbox.Completed {
		t.Error("the run was cancelled")
	}
}

func TestJobsThatMayYetGetARunnerAreNotStranded(t *testing.T) {
	s := newScene(t)
	s.opts.Rescue = true
	booting, run := s.machine(spec{Runner: sandbox.RunnerNeverOnline, Many: true, Age: 5 * minute})
	elsewhere, _ := s.machine(spec{Region: "eu-west-1", Run: run})
	for _, label := range []string{labelOf(booting), labelOf(elsewhere), "somebody-elses-pool"} {
		run.AddJob(sandbox.JobSpec{Name: label, Labels: []string{label}, Age: 5 * minute})
	}
	if report := s.pass(); len(report.Runs) > 0 {
		t.Errorf("reported: %+v", report.Runs)
	}
}

func TestARescueNeverCancelsANewerRun(t *testing.T) {
	s := newScene(t)
	s.opts.Rescue = true
	w := s.strandedByRerun()
	s.AddRun(sandbox.RunSpec{Branch: w.branch})
	s.Advance(3 * minute)
	s.says(s.pass().Runs[0].Detail, "not rescued", "newer run")
	s.expectNoWrites()
}

func TestARescueDoesNotRestOnAnOldCheckForANewerRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newBubbleScene(t, sandbox.Options{})
		s.opts.Rescue = true
		w := s.strandedByRerun()
		s.Advance(3 * minute)
		w.beginNewerRunDuringTheCheck()
		s.failingPass("deadline exceeded")
		s.says(s.pass().Runs[0].Detail, "not rescued", "newer run")
		s.expectNoWrites()
	})
}

func TestARescueSparesANewerRunThatBeganAfterItsCancel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newBubbleScene(t, sandbox.Options{CancelAfter: 5 * minute})
		s.opts.Rescue = true
		w := s.strandedByRerun()
		s.Advance(3 * minute)
		s.AfterNext(sandbox.Match{Op: "CancelRun"}, func(sandbox.Call) { s.AddRun(sandbox.RunSpec{Branch: w.branch}) })
		if s.says(s.pass().Runs[0].Detail, "cancelled, but not run again", "newer run"); w.run.Attempt() != 2 {
			t.Errorf("attempt %d", w.run.Attempt())
		}
	})
}
