package reconcile_test

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/runnerctl/runnerctl/internal/sandbox"
	r "github.com/runnerctl/runnerctl/reconcile"
)

// workflow is a run whose start job has launched a machine, on which train is in progress.
type workflow struct {
	*scene
	run   *sandbox.Run
	m     *sandbox.Instance
	train *sandbox.Job
}

func (s *scene) workflow(spec spec) workflow {
	run := s.AddRun(sandbox.RunSpec{Age: hour})
	spec.Run, spec.StartJob = run, run.AddJob(sandbox.JobSpec{Name: "start", Hosted: true})
	m := s.AddMachine(spec)
	train := run.AddJob(sandbox.JobSpec{Name: "train", Needs: []string{"start"}, Labels: []string{labelOf(m)}})
	spec.StartJob.Finish(sandbox.Success)
	train.Start(m.Runner())
	return workflow{s, run, m, train}
}

func (w workflow) exit(annotations ...string) {
	w.train.Finish(sandbox.Failure, annotations...)
	w.m.PowerOff("runnerctl: ended reason=runner-exit\n")
}

func TestWhichFailuresAreRunAgain(t *testing.T) {
	const oom = "The job ran out of memory, and the kernel killed a process."
	for _, c := range []struct {
		name   string
		onOOM  string
		fail   func(workflow)
		rerun  bool
		detail string
	}{
		{"a spot reclaim", "", func(w workflow) { w.m.Reclaim() }, true, "reclaimed"},
		{"a runner gone silent", "", func(w workflow) { w.m.Crash() }, true, "went silent"},
		{"the deadline", "", func(w workflow) { w.m.PowerOff("runnerctl: ended reason=deadline\n") }, true, "deadline"},
		{"the deadline, with time for the runner to report", "", func(w workflow) {
			w.train.Finish(sandbox.Failure, sandbox.ExitCode(137), "The job was ended: the machine reached its deadline.")
			w.m.PowerOff("runnerctl: ended reason=deadline\n")
		}, true, "deadline"},
		{"a reclaim that fails a step first", "", func(w workflow) {
			w.m.Reclaim()
			w.Advance(3 * time.Second)
			w.train.Finish(sandbox.Failure, sandbox.ExitCode(1))
		}, true, "reclaimed"},
		{"a reclaim, to a token that cannot read annotations", "", func(w workflow) {
			w.Grant(sandbox.Checks, sandbox.NoAccess)
			w.m.Reclaim()
		}, true, "reclaimed"},
		{"exit 75", "", func(w workflow) { w.exit(sandbox.ExitCode(75)) }, true, "exited 75"},
		{"exit 75, then the usual stop job", "", func(w workflow) {
			w.train.Finish(sandbox.Failure, sandbox.ExitCode(75))
			w.m.SetTag("runnerctl:ended", "finished")
			w.m.Terminate()
		}, true, "exited 75"},
		{"exit 175", "", func(w workflow) { w.exit(sandbox.ExitCode(175)) }, false, "failed by itself"},
		{"its own failure, then a reclaim", "", func(w workflow) {
			w.train.Finish(sandbox.Failure, sandbox.ExitCode(1))
			w.m.Reclaim()
		}, false, "failed by itself"},
		{"a forced stop", "", func(w workflow) { w.m.SetTag("runnerctl:ended", "stop"); w.m.Terminate() }, false, "runnerctl stop"},
		{"termination by hand", "", func(w workflow) { w.m.Terminate() }, false, "somebody terminated"},
		{"termination by hand, after a worker was killed for its memory", "g5.4xlarge", func(w workflow) {
			w.m.SetConsole("runnerctl: oom-kill oom-kills=1\n")
			w.m.Terminate()
		}, false, "somebody terminated"},
		{"a stall timeout", "", func(w workflow) { w.m.PowerOff("runnerctl: ended reason=stall\n") }, false, "quiet"},
		{"a cancel after exit 75", "", func(w workflow) { w.exit(sandbox.ExitCode(75)); w.run.Cancel() }, false, "cancelled"},
		{"out of memory", "", func(w workflow) { w.exit(sandbox.ExitCode(137), oom) }, false, "--on-oom"},
		{"out of memory, silently", "", func(w workflow) {
			w.m.SetConsole("Out of memory: Killed process 4242 (python)\n")
			w.m.Crash()
		}, false, "--on-oom"},
		{"out of memory with --on-oom", "g5.4xlarge", func(w workflow) { w.exit(sandbox.ExitCode(137), oom) }, true, "gets g5.4xlarge"},
		{"out of memory on the --on-oom type", "g4dn.xlarge", func(w workflow) { w.exit(oom) }, false, "no other type"},
		{"a full disk", "", func(w workflow) { w.m.SetConsole("runnerctl: disk-full\n"); w.m.Crash() }, false, "--disk-size"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newScene(t)
			w := s.workflow(spec{Retries: 2, Market: "spot", Tags: sandbox.Tags{"runnerctl:on-oom": c.onOOM}})
			c.fail(w)
			s.Advance(15 * minute)
			if w.run.Status() != sandbox.Completed {
				w.run.Complete(sandbox.Failure)
			}
			report := s.pass()
			if len(report.Runs) != 1 || report.Runs[0].Rerun != c.rerun || (w.run.Attempt() == 2) != c.rerun {
				t.Fatalf("attempt %d; report: %+v", w.run.Attempt(), report.Runs)
			}
			s.says(report.Runs[0].Detail, c.detail)
			if c.rerun && w.run.Job("start").Status() != sandbox.Queued {
				t.Error("the new attempt does not begin with the start job")
			}
		})
	}
}

func TestNothingIsRunAgainUnlessItsLaunchAskedForIt(t *testing.T) {
	s := newScene(t)
	w := s.workflow(spec{})
	w.exit(sandbox.ExitCode(75))
	w.run.Complete(sandbox.Failure)
	if report := s.pass(); len(report.Runs) > 0 || w.run.Attempt() != 1 {
		t.Errorf("attempt %d; report: %+v", w.run.Attempt(), report.Runs)
	}
}

func TestARetryWaitsForTheRunToFinishAndIsMadeOnce(t *testing.T) {
	s := newScene(t)
	w := s.workflow(spec{Retries: 3})
	w.exit(sandbox.ExitCode(75))
	s.says(s.pass().Runs[0].Detail, "once the run has finished")

	w.run.Complete(sandbox.Failure)
	s.opts.DryRun = true
	if report := s.pass(); !report.Runs[0].Rerun || w.run.Attempt() != 1 {
		t.Fatalf("a dry run: attempt %d; report: %+v", w.run.Attempt(), report.Runs)
	}
	s.opts.DryRun = false
	var both sync.WaitGroup
	for _, reconciler := range []*r.Reconciler{s.reconciler(), s.reconciler()} {
		both.Go(func() {
			if report := reconciler.Pass(t.Context()); len(report.Problems) > 0 {
				t.Error(report.Problems)
			}
		})
	}
	both.Wait()
	// The second attempt fails in its start job, with the first one's machine still in sight.
	w.run.Complete(sandbox.Failure)
	if s.pass(); w.run.Attempt() != 2 {
		t.Errorf("attempt %d, want 2", w.run.Attempt())
	}
}

func TestTheWholeRunIsRepeatedWhereItsStartJobAloneIsRefused(t *testing.T) {
	s := newScene(t)
	w := s.workflow(spec{Retries: 1})
	w.exit(sandbox.ExitCode(75))
	w.run.Complete(sandbox.Failure)
	s.Inject(sandbox.Match{Op: "RerunJob"}, sandbox.Fault{Status: 403, Message: "This job cannot be re-run"})
	if report := s.pass(); !report.Runs[0].Rerun || w.run.Attempt() != 2 {
		t.Errorf("attempt %d; report: %+v", w.run.Attempt(), report.Runs)
	}
}

func TestAJobThatIsStoppedDuringASlowPassIsNotRunAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newBubbleScene(t, sandbox.Options{})
		// Held, so that no verdict has the pass read the machine again.
		w := s.workflow(spec{Retries: 1, Tags: sandbox.Tags{"runnerctl:hold-until": s.in(hour)}})
		s.AfterNext(sandbox.Match{Op: "DescribeInstances"}, func(sandbox.Call) {
			w.m.SetTag("runnerctl:ended", "stop")
			w.m.Terminate()
			time.Sleep(11 * minute)
			w.run.Complete(sandbox.Failure)
		})
		if s.says(s.pass().Runs[0].Detail, "runnerctl stop"); w.run.Attempt() != 1 {
			t.Errorf("attempt %d", w.run.Attempt())
		}
	})
}

func TestRetriesRunOut(t *testing.T) {
	s := newScene(t)
	w := s.workflow(spec{Retries: 2})
	for attempt := 1; ; attempt++ {
		w.exit(sandbox.ExitCode(75))
		w.run.Complete(sandbox.Failure)
		verdict := s.pass().Runs[0]
		if verdict.Rerun != (attempt <= 2) {
			t.Fatalf("after attempt %d: %+v", attempt, verdict)
		}
		if !verdict.Rerun {
			s.says(verdict.Detail, "has had its 2 re-runs")
			return
		}
		start := w.run.Job("start")
		start.Start(nil)
		w.m, w.train = s.AddMachine(spec{Run: w.run, StartJob: start, Retries: 2}), w.run.Job("train")
		start.Finish(sandbox.Success)
		w.train.Start(w.m.Runner())
	}
}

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
