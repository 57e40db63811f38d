package reconcile_test

import (
	"cmp"
	"fmt"
	"strings"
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
	run    *sandbox.Run
	m      *sandbox.Instance
	train  *sandbox.Job
	branch string
}

func (s *scene) workflow(spec spec) workflow {
	// A branch of its own, since a newer run of the same one can rule a retry out.
	branch := fmt.Sprint("experiment-", len(s.Instances()))
	run := s.AddRun(sandbox.RunSpec{Age: hour, Branch: branch})
	spec.Run, spec.StartJob = run, run.AddJob(sandbox.JobSpec{Name: "start", Hosted: true})
	m := s.AddMachine(spec)
	train := run.AddJob(sandbox.JobSpec{Name: "train", Needs: []string{"start"}, Labels: []string{labelOf(m)}})
	spec.StartJob.Finish(sandbox.Success)
	train.Start(m.Runner())
	m.WriteConsole("runnerctl: stage online\n")
	return workflow{s, run, m, train, branch}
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
		{"a reclaim that the runner reports in the same second", "", func(w workflow) {
			w.m.Reclaim()
			w.train.Report(sandbox.Report{Conclusion: sandbox.Failure, Steps: []sandbox.Step{{Name: "Train", Conclusion: sandbox.Cancelled}}})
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
		{"a reclaim that gives the runner no time", "", func(w workflow) { w.m.Crash(); w.m.Reclaim() }, true, "reclaimed"},
		{"a person's cancel, then a reclaim", "", func(w workflow) {
			w.run.Cancel()
			w.Advance(20 * time.Second)
			w.m.Reclaim()
		}, false, "cancelled"},
		{"a reclaim, then a person's cancel of the run's other job", "", func(w workflow) {
			w.run.AddJob(sandbox.JobSpec{Name: "docs", Hosted: true})
			w.m.Reclaim()
			w.Advance(2 * minute)
			w.run.Cancel()
		}, false, "the run was cancelled"},
		{"a reclaim, then another job's exit 75 and a person's cancel together", "", func(w workflow) {
			w.run.AddJob(sandbox.JobSpec{Name: "docs", Labels: []string{"busy-pool"}})
			eval := w.run.AddJob(sandbox.JobSpec{Name: "eval", On: w.AddMachine(spec{Run: w.run, Retries: 2}).Runner()})
			w.m.Reclaim()
			w.Advance(2 * minute)
			eval.Finish(sandbox.Failure, sandbox.ExitCode(75))
			w.run.Cancel()
		}, false, "the run was cancelled"},
		{"a checkpoint on a spot notice, to a token that cannot read annotations", "", func(w workflow) {
			w.Grant(sandbox.Checks, sandbox.NoAccess)
			w.m.WriteConsole("runnerctl: spot-notice\n")
			w.exit(sandbox.ExitCode(75))
		}, true, "reclaimed"},
		{"a failure of its own, to that token", "", func(w workflow) {
			w.Grant(sandbox.Checks, sandbox.NoAccess)
			w.exit(sandbox.ExitCode(1))
		}, false, "failed by itself"},
		{"exit 75 through exec, to that token", "", func(w workflow) {
			w.Grant(sandbox.Checks, sandbox.NoAccess)
			w.m.WriteConsole("runnerctl: resume\n")
			w.exit()
		}, true, "exited 75"},
		{"exit 75 inside the composite action, which only the completed hook reports", "", func(w workflow) {
			w.train.Report(sandbox.Report{
				Conclusion:  sandbox.Failure,
				Steps:       []sandbox.Step{{Name: "Train", Conclusion: sandbox.Failure}},
				Annotations: []sandbox.Annotation{{Level: "notice", Message: sandbox.AskedToBeResumed}},
			})
		}, true, "exited 75"},
		{"the deadline, with the completed hook skipped", "", func(w workflow) {
			w.m.SetTag("runnerctl:deadline", w.in(0))
			w.train.Finish(sandbox.Failure, sandbox.ExitCode(137))
			w.m.PowerOff("runnerctl: ended reason=deadline\n")
		}, true, "deadline"},
		{"its own failure, long before the deadline ends its idle machine", "", func(w workflow) {
			w.m.SetTag("runnerctl:deadline", w.in(3*minute))
			w.train.Finish(sandbox.Failure, sandbox.ExitCode(1))
			w.Advance(3 * minute)
			w.m.PowerOff("runnerctl: ended reason=deadline\n")
		}, false, "failed by itself"},
		{"a killed worker", "", func(w workflow) {
			w.train.Report(sandbox.Report{Conclusion: sandbox.Failure})
			w.m.PowerOff("runnerctl: ended reason=runner-exit\n")
		}, true, "runner went silent, or was killed"},
		{"a machine that somebody stopped", "", func(w workflow) { w.m.Stop() }, false, "stopped its machine"},
		{"timeout-minutes", "", func(w workflow) {
			w.train.Finish(sandbox.Cancelled, "The job has exceeded the maximum execution time of 6h0m0s")
		}, false, "timeout-minutes"},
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

func TestAStoppedMachineWithRetriesIsKeptUntilItsStopIsRecorded(t *testing.T) {
	s := newScene(t)
	w := s.workflow(spec{Retries: 1})
	w.m.Stop()
	s.Advance(11 * minute)
	w.run.Complete(sandbox.Failure)
	s.Advance(minute)
	allow := s.Deny("ec2:CreateTags")
	if s.failingPass("ec2:CreateTags"); w.m.Ended() {
		t.Error("the only sign that somebody stopped it is gone")
	}
	allow()
	if s.says(s.pass().Runs[0].Detail, "stopped its machine"); !w.m.Ended() || w.run.Attempt() != 1 {
		t.Errorf("the machine is %s, and the run at attempt %d", w.m.State(), w.run.Attempt())
	}
}

func TestAStoppedMachineEndsUnrecordedWithoutRetriesOrAtItsDeadline(t *testing.T) {
	s := newScene(t)
	plain, overdue := s.workflow(spec{}), s.workflow(spec{Retries: 1, Tags: sandbox.Tags{"runnerctl:deadline": s.in(minute)}})
	plain.m.Stop()
	overdue.m.Stop()
	s.Advance(11 * minute)
	s.Deny("ec2:CreateTags")
	if s.pass(); !plain.m.Ended() || !overdue.m.Ended() {
		t.Errorf("the one without retries is %s, and the overdue one %s", plain.m.State(), overdue.m.State())
	}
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

func TestACarriedJobIsJudgedByTheAttemptThatRanIt(t *testing.T) {
	for code, rerun := range map[int]bool{75: true, 1: false} {
		t.Run(fmt.Sprint("exit ", code), func(t *testing.T) {
			s := newScene(t)
			w := s.workflow(spec{Retries: 2})
			docs := w.run.AddJob(sandbox.JobSpec{Name: "docs", Hosted: true})
			w.exit(sandbox.ExitCode(code))
			w.run.Complete(sandbox.Failure)
			docs.Rerun()
			w.run.Job("docs").Finish(sandbox.Success)
			w.run.Complete(sandbox.Failure)
			s.Advance(10 * minute)
			if v := s.pass().Runs[0]; v.Attempt != 2 || v.Rerun != rerun {
				t.Errorf("got %+v", v)
			}
		})
	}
}

func TestARetryNeverCancelsANewerRun(t *testing.T) {
	const grouped = "on: push\nconcurrency: {group: 'gpu-${{ github.ref }}', cancel-in-progress: true}\n"
	for _, c := range []struct {
		name, file string
		newer      sandbox.RunSpec
		hideFile   bool
		detail     string
	}{
		{"in one concurrency group", grouped, sandbox.RunSpec{}, false, "may share its concurrency group"},
		{"whose file the token cannot read", "on: push\n", sandbox.RunSpec{}, true, "Contents: read"},
		{"with no concurrency group", "on: push\n", sandbox.RunSpec{}, false, "retry 1 of 2"},
		{"of another branch", grouped, sandbox.RunSpec{Branch: "other"}, false, "retry 1 of 2"},
		{"of a fork's branch of that name", grouped, sandbox.RunSpec{Fork: "stranger/ml"}, false, "retry 1 of 2"},
		{"of another workflow", grouped, sandbox.RunSpec{Workflow: "lint.yml"}, false, "retry 1 of 2"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newScene(t)
			s.AddWorkflow(sandbox.Workflow{Path: ".github/workflows/gpu.yml", Content: c.file})
			if c.hideFile {
				s.Grant(sandbox.Contents, sandbox.NoAccess)
			}
			w := s.workflow(spec{Retries: 2})
			w.exit(sandbox.ExitCode(75))
			w.run.Complete(sandbox.Failure)
			c.newer.Branch = cmp.Or(c.newer.Branch, w.branch)
			s.AddRun(c.newer)
			if s.says(s.pass().Runs[0].Detail, c.detail); (w.run.Attempt() == 2) != (c.detail == "retry 1 of 2") {
				t.Errorf("attempt %d", w.run.Attempt())
			}
		})
	}
}

func TestARetryDoesNotRestOnAnOldCheckForANewerRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newBubbleScene(t, sandbox.Options{})
		w := s.workflow(spec{Retries: 1})
		w.exit(sandbox.ExitCode(75))
		w.run.Complete(sandbox.Failure)
		w.beginNewerRunDuringTheCheck()
		s.failingPass("deadline exceeded")
		if s.says(s.pass().Runs[0].Detail, "exited 75, asking to be resumed; not run again", "newer run"); w.run.Attempt() != 1 {
			t.Errorf("attempt %d", w.run.Attempt())
		}
	})
}

// beginNewerRunDuringTheCheck makes the next list of the workflow's runs arrive a minute late, and out of date.
func (w workflow) beginNewerRunDuringTheCheck() {
	w.AfterNext(sandbox.Match{Op: "ListWorkflowRuns"}, func(sandbox.Call) {
		w.AddRun(sandbox.RunSpec{Branch: w.branch})
		time.Sleep(minute)
	})
}

func TestWaitingOutlastsTheBlankConsoleThatDecidesARetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newBubbleScene(t, sandbox.Options{})
		s.Grant(sandbox.Checks, sandbox.NoAccess)
		w := s.workflow(spec{Retries: 1, Market: "spot"})
		w.m.WriteConsole("runnerctl: spot-notice\n")
		w.exit(sandbox.ExitCode(75))
		w.run.Complete(sandbox.Failure)
		reconciler := s.reconciler()
		first := reconciler.Pass(t.Context())
		s.says(first.Runs[0].Detail, "a later pass decides")
		if last := reconciler.Settle(t.Context(), first, func(int, time.Time) {}); len(last.Runs) != 1 || w.run.Attempt() != 2 {
			t.Errorf("attempt %d; report: %+v", w.run.Attempt(), last.Runs)
		}
	})
}

func TestRetriesOutlastAMachinesTagsOrTheirLapseIsSaid(t *testing.T) {
	for name, c := range map[string]struct {
		end   func(*sandbox.Instance)
		rerun bool
	}{
		"reclaimed":                          {(*sandbox.Instance).Reclaim, true},
		"terminated by nobody knows who now": {(*sandbox.Instance).Terminate, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			w := s.workflow(spec{Retries: 1, Market: "spot"})
			watcher := s.reconciler()
			watcher.Pass(t.Context())
			c.end(w.m)
			s.Advance(30 * minute)
			w.run.Complete(sandbox.Failure)

			s.says(strings.Join(s.pass().Notes, "\n"), `"train"`, w.run.URL(), "lapsed", "Re-run all jobs")
			if report := watcher.Pass(t.Context()); (w.run.Attempt() == 2) != c.rerun {
				t.Errorf("attempt %d; report: %+v", w.run.Attempt(), report)
			}
		})
	}
}

func TestNoLapseIsClaimedForAJobThatFailedByItself(t *testing.T) {
	s := newScene(t)
	w := s.workflow(spec{Retries: 1})
	w.exit(sandbox.ExitCode(1))
	w.run.Complete(sandbox.Failure)
	s.Advance(30 * minute)
	if notes := s.pass().Notes; len(notes) > 0 {
		t.Error(notes)
	}
}
