package provision

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/launch"
	"github.com/runnerctl/runnerctl/internal/progress"
	"github.com/runnerctl/runnerctl/internal/sandbox"
)

var badGPU = sandbox.Boot{After: time.Minute, PowerOff: true, Console: "runnerctl: stage gpu\n" +
	"runnerctl: ended reason=bad-gpu detail=stage gpu failed\nrunnerctl: last nvidia-smi lists 3 of 4 GPUs\n"}

// interrupt runs a launch that is cancelled when arm says so, and expects it back within the time that Actions allows.
func (r *rig) interrupt(arm func(signal func())) (launch.Result, error) {
	r.t.Helper()
	ctx, cancel := context.WithCancel(r.t.Context())
	defer cancel()
	signalled := make(chan time.Time, 1)
	context.AfterFunc(ctx, func() { signalled <- time.Now() })
	arm(cancel)
	result, err := r.startWith(ctx)
	r.wantError(err, "interrupted")
	if took := time.Since(<-signalled); took >= 9*time.Second {
		r.t.Errorf("the rollback took %s of simulated time", took)
	}
	return result, err
}

func after(d time.Duration) func(func()) {
	return func(signal func()) { time.AfterFunc(d, signal) }
}

func TestARunnerThatNeverComesOnlineShowsItsConsoleAndIsRolledBack(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		r.opts.SchedulerRole = schedulerRole
		r.boots = []sandbox.Boot{{Never: true, Console: "runnerctl: stage download\ncurl: (28) Connection timed out\n"}}
		result, err := r.fail("--boot-timeout of 10m", "stage download", "--proxy")
		boot, ok := errors.AsType[*launch.BootError](err)
		if !ok || !slices.Contains(boot.Console, "curl: (28) Connection timed out") {
			t.Errorf("the error lacks the console: %#v", err)
		}
		m := r.Instances()[0]
		wantSame(t, "rolled back", result.RolledBack, []string{m.ID})
		wantSame(t, "the reason on the machine as it ended", m.Ending().Tags[cloud.TagEnded], "rollback")
		wantSame(t, "schedules", len(r.Schedules()), 0)
		ops := r.Calls().Writes().Ops()
		wantSame(t, "the last writes", ops[len(ops)-4:], []string{"DeleteRunner", "CreateTags", "TerminateInstances", "DeleteSchedule"})
	})
}

func TestAFailedBootIsExplainedWhileItsGuardLingers(t *testing.T) {
	inSandbox(t, func(_ *testing.T, r *rig) {
		r.boots = []sandbox.Boot{{
			After: 20 * time.Second, PowerOff: true,
			Console: "runnerctl: stage pre-runner-script\nrunnerctl: ended reason=boot-failed detail=stage pre-runner-script failed\n",
		}}
		_, _ = r.fail("(boot-failed: stage pre-runner-script failed); its boot reached stage pre-runner-script")
	})
}

func TestWaitingStopsAsSoonAsTheMachineOrItsRegistrationIsGone(t *testing.T) {
	for says, ruin := range map[string]func(*sandbox.Instance){
		"the cause is unknown":    func(m *sandbox.Instance) { m.PowerOff("") },
		"ended by somebody else":  (*sandbox.Instance).Terminate,
		"was removed from GitHub": func(m *sandbox.Instance) { m.Runner().Remove() },
	} {
		inSandbox(t, func(t *testing.T, r *rig) {
			time.AfterFunc(20*time.Second, func() { ruin(r.Instances()[0]) })
			began := time.Now()
			_, _ = r.fail(says)
			if took := time.Since(began); took > 30*time.Second || len(r.Instances()) != 1 {
				t.Errorf("%s: took %s and %d machines", says, took, len(r.Instances()))
			}
		})
	}
}

func TestAMachineWithABadGPUIsReplacedTwiceAndNoMore(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		r.boots = []sandbox.Boot{badGPU, badGPU}
		r.wantJust(r.launch())
		wantSame(t, "machines", len(r.Instances()), 3)
	})
	inSandbox(t, func(t *testing.T, r *rig) {
		r.boots = []sandbox.Boot{badGPU, badGPU, badGPU}
		_, _ = r.fail("bad-gpu", "NVIDIA driver")
		wantSame(t, "machines", len(r.Instances()), 3)
	})
}

func TestOneFailureTakesAllMachinesOfTheLaunchAndNoOthers(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		neighbour := r.AddMachine(sandbox.MachineSpec{Label: "gpu"})
		r.opts.Count, r.opts.Label = 3, "gpu"
		r.boots = []sandbox.Boot{{}, {Never: true}, {After: time.Minute, PowerOff: true}}
		result, _ := r.fail("powered off")
		wantSame(t, "machines and rolled back", []int{len(result.Machines), len(result.RolledBack)}, []int{0, 2})
		wantSame(t, "the neighbour", []bool{neighbour.Ended(), neighbour.Runner().Registered()}, []bool{false, true})
	})
}

func TestRollbackSparesAWorkingMachineWhateverGitHubShowsUnlessForced(t *testing.T) {
	for _, force := range []bool{false, true} {
		inSandbox(t, func(t *testing.T, r *rig) {
			r.opts.Count, r.opts.Label, r.opts.Force, r.opts.SchedulerRole = 2, "gpu", force, schedulerRole
			r.boots, r.opts.BootTimeout = []sandbox.Boot{{}, {Never: true}}, 2*time.Minute
			time.AfterFunc(time.Minute, func() {
				r.AddRun(sandbox.RunSpec{}).AddJob(sandbox.JobSpec{Labels: []string{"gpu"}})
				r.Dispatch()[0].Runner().SetBusy(false)
			})
			result, err := r.startWith(t.Context())
			r.wantError(err, "did not come online")
			if force {
				r.wantOnly(nil, nil)
				return
			}
			if len(result.Spared) != 1 {
				t.Fatalf("spared %v", result.Spared)
			}
			working := r.Instance(result.Spared[0])
			r.wantJust(working)
			wantSame(t, "its job lives, and its schedule", []bool{working.Working(), len(r.Schedules()) == 1}, []bool{true, true})
		})
	}
}

func TestAJobThatArrivesDuringTheRollbackKeepsItsMachine(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		r.opts.Count, r.opts.Label = 2, "gpu"
		r.boots = []sandbox.Boot{{}, {After: time.Minute, PowerOff: true}}
		r.Before(sandbox.Match{Op: "DeleteRunner"}, func(sandbox.Call) {
			r.AddRun(sandbox.RunSpec{}).AddJob(sandbox.JobSpec{Labels: []string{"gpu"}})
			r.Dispatch()
		})
		result, _ := r.startWith(t.Context())
		if len(result.Spared) != 1 || !r.Instance(result.Spared[0]).Working() {
			t.Errorf("the job was lost: %+v", result)
		}
	})
}

func TestASignalDuringAnyCallLeavesNothing(t *testing.T) {
	for _, op := range []string{"DescribeImages", "GenerateJITConfig", "RunInstances", "CreateSchedule", "DescribeInstances", "ListRunners"} {
		t.Run(op, func(t *testing.T) {
			inWorld(t, sandbox.Options{VisibleAfter: 2 * time.Second}, func(t *testing.T, r *rig) {
				r.opts.Count, r.opts.SchedulerRole = 2, schedulerRole
				r.Inject(sandbox.Match{Op: op}, sandbox.Fault{Delay: time.Second, Times: 1})
				_, _ = r.interrupt(func(signal func()) { r.AfterNext(sandbox.Match{Op: op}, func(sandbox.Call) { signal() }) })
				r.wantOnly(nil, nil)
				wantSame(t, "schedules", len(r.Schedules()), 0)
			})
		})
	}
}

func TestASilentGitHubAndAFailingTagCannotKeepAMachineAlive(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		_, _ = r.interrupt(func(signal func()) {
			time.AfterFunc(20*time.Second, func() {
				for _, silent := range []sandbox.Match{{Service: sandbox.GitHub}, {Op: "CreateTags"}, {Op: "DescribeInstances"}} {
					r.Inject(silent, sandbox.Fault{Status: 503, Delay: time.Hour})
				}
				signal()
			})
		})
		wantSame(t, "machines", len(r.Live()), 0)
		r.wantSaid(progress.Note, "left for `runnerctl reconcile`")
	})
}

func TestAMachineThatCannotBeEndedIsNamedWithTheCommandThatEndsIt(t *testing.T) {
	inSandbox(t, func(_ *testing.T, r *rig) {
		r.Deny("ec2:TerminateInstances")
		_, err := r.interrupt(after(10 * time.Second))
		r.wantError(err, "may still be running", "ec2:TerminateInstances", "runnerctl stop --region us-east-1 "+r.Instances()[0].ID)
	})
}

func TestAMachineThatAppearsTooLateForTheRollbackFindsNoRegistration(t *testing.T) {
	inWorld(t, sandbox.Options{VisibleAfter: 30 * time.Second}, func(t *testing.T, r *rig) {
		result, err := r.interrupt(after(time.Second))
		r.wantError(err, "EC2 does not list it yet")
		wantSame(t, "rolled back", len(result.RolledBack), 0)
		r.Advance(bootTime)
		r.wantOnly(nil, nil)
	})
}

func TestASpentRateLimitEndsTheWaitPromptly(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		r.AfterNext(runInstances, func(sandbox.Call) {
			r.Inject(sandbox.Match{Service: sandbox.GitHub}, sandbox.Fault{Limit: sandbox.Primary, Wait: 50 * time.Minute})
		})
		began := time.Now()
		_, err := r.startWith(t.Context())
		r.wantError(err, "rate limit is spent until")
		if took := time.Since(began); took > 5*time.Second || len(r.Live()) > 0 {
			t.Errorf("took %s and left %v", took, r.Live())
		}
	})
}

func TestHoweverManyLaunchRepliesAreLostOneMachineRemains(t *testing.T) {
	for name, c := range map[string]struct {
		lost    int
		visible time.Duration
		made    int
	}{
		"the SDK repeats the call":             {1, 0, 1},
		"the machine is found by its tag":      {3, 0, 1},
		"the machine shows only after another": {3, 20 * time.Second, 2},
	} {
		inWorld(t, sandbox.Options{VisibleAfter: c.visible}, func(t *testing.T, r *rig) {
			r.Inject(runInstances, sandbox.Fault{LoseReply: true, Times: c.lost})
			r.wantJust(r.launch())
			wantSame(t, name+": machines made", len(r.Instances()), c.made)
		})
	}
}

func TestLaunchCallsThatNeverGetThroughAreGivenUp(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		r.Inject(runInstances, sandbox.Fault{Drop: true})
		result, err := r.fail("cannot launch g4dn.xlarge")
		wantSame(t, "attempts", len(result.Attempts), 3)
		wantSame(t, "a machine is reported left", strings.Contains(err.Error(), "may still be running"), false)
	})
}

func TestWhileGitHubIsDownARollbackKeepsOnlyAMachineThatAJobMayHaveReached(t *testing.T) {
	for label, kept := range map[string]int{"gpu": 1, "": 0} {
		inSandbox(t, func(t *testing.T, r *rig) {
			r.opts.Count, r.opts.Label, r.opts.BootTimeout = 2, label, 2*time.Minute
			r.boots = []sandbox.Boot{{}, {Never: true}}
			time.AfterFunc(time.Minute, func() {
				r.AddRun(sandbox.RunSpec{}).AddJob(sandbox.JobSpec{Labels: []string{"gpu"}})
				r.Dispatch()
				r.Inject(sandbox.Match{Service: sandbox.GitHub}, sandbox.Fault{Status: 503})
			})
			result, _ := r.startWith(t.Context())
			wantSame(t, "spared, live and rolled back", []int{len(result.Spared), len(r.Live()), len(result.RolledBack)}, []int{kept, kept, 2 - kept})
			wantSame(t, "a job lives", slices.ContainsFunc(r.Live(), (*sandbox.Instance).Working), kept == 1)
			wantSame(t, "reported", r.said(progress.Warning, "is left running, because GitHub could not say"), kept == 1)
		})
	}
}

func TestARollbackSparesAMachineThatSomebodyHasPutOnHold(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		r.boots = []sandbox.Boot{{Never: true}}
		time.AfterFunc(time.Minute, func() { r.Instances()[0].SetTag(cloud.TagHoldUntil, cloud.TimeTag("", r.Now().Add(time.Hour)).Value) })
		result, _ := r.startWith(t.Context())
		wantSame(t, "spared", result.Spared, []string{r.Live()[0].ID})
	})
}

func TestALaunchWhoseResultCannotBePublishedIsRolledBack(t *testing.T) {
	inSandbox(t, func(_ *testing.T, r *rig) {
		r.opts.Publish = func(launch.Result) error { return errors.New("the disk is full") }
		_, _ = r.fail("the disk is full")
	})
	inSandbox(t, func(t *testing.T, r *rig) {
		r.opts.Publish = func(launch.Result) error { <-t.Context().Done(); return nil }
		_, _ = r.interrupt(after(time.Hour))
		r.wantOnly(nil, nil)
	})
}

func TestThrottlingAfterALostLaunchReplyLeavesOneMachine(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		r.Inject(runInstances, sandbox.Fault{LoseReply: true, Times: 1})
		r.Inject(runInstances, sandbox.Fault{Code: "RequestLimitExceeded", Times: 2})
		r.wantJust(r.launch())
		wantSame(t, "machines made", len(r.Instances()), 1)
	})
}
