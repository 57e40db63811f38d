package provision

import (
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/sandbox"
)

const (
	outOfMemory = "runnerctl: out of memory: the kernel killed python"
	kernelKill  = "[ 912.3] Out of memory: Killed process 4242 (python)\n"
)

// attemptOf runs one start job of a run, and then a job on its machine, which it hands to end.
func (r *rig) attemptOf(run *sandbox.Run, name string, end func(*sandbox.Instance, *sandbox.Job)) *sandbox.Instance {
	start := r.inRun(run, name)
	m := r.launch()
	start.Finish(sandbox.Success)
	time.Sleep(time.Minute)
	job := run.Job("after " + name)
	if job == nil {
		job = run.AddJob(sandbox.JobSpec{Name: "after " + name})
	}
	job.Start(m.Runner())
	end(m, job)
	m.PowerOff("")
	return m
}

func (r *rig) rerun(run *sandbox.Run) {
	run.Complete(sandbox.Failure)
	if !run.Rerun() {
		r.t.Fatal("the run cannot be re-run")
	}
}

func finishing(conclusion sandbox.Conclusion, console string, annotations ...string) func(*sandbox.Instance, *sandbox.Job) {
	return func(m *sandbox.Instance, job *sandbox.Job) {
		m.SetConsole(console)
		job.Finish(conclusion, annotations...)
	}
}

func reclaimed(m *sandbox.Instance, job *sandbox.Job) {
	m.Reclaim()
	job.Finish(sandbox.Failure, sandbox.LostCommunication)
}

func leftOnNotice(_ *sandbox.Instance, job *sandbox.Job) {
	notice := sandbox.Annotation{Level: "notice", Message: "EC2 gave notice that it takes this spot machine back."}
	job.Report(sandbox.Report{Conclusion: sandbox.Failure, Annotations: []sandbox.Annotation{notice}})
}

var passing = finishing(sandbox.Success, "")

func TestTheNextAttemptLearnsFromTheLast(t *testing.T) {
	for name, c := range map[string]struct {
		end  func(*sandbox.Instance, *sandbox.Job)
		wait time.Duration
		want string
	}{
		"out of memory by its annotation":   {finishing(sandbox.Failure, "", outOfMemory), 0, "g5.4xlarge spot"},
		"out of memory by its console":      {finishing(sandbox.Failure, kernelKill, sandbox.LostCommunication), 0, "g5.4xlarge spot"},
		"out of memory, and EC2 has forgot": {finishing(sandbox.Failure, "", outOfMemory), 3 * time.Hour, "g5.4xlarge spot"},
		"a kill that the job survived":      {finishing(sandbox.Success, kernelKill), 0, "g4dn.xlarge spot"},
		"the job's own failure":             {finishing(sandbox.Failure, "", sandbox.ExitCode(1)), 0, "g4dn.xlarge spot"},
		"a spot notice by its console":      {finishing(sandbox.Failure, "runnerctl: spot-notice\n"), 6 * time.Minute, "g4dn.xlarge on-demand"},
		"a spot notice by its annotation":   {leftOnNotice, 0, "g4dn.xlarge on-demand"},
		"a spot reclaim":                    {reclaimed, 0, "g4dn.xlarge on-demand"},
	} {
		inSandbox(t, func(t *testing.T, r *rig) {
			r.opts.Market, r.opts.OnOOM = cloud.SpotFirst, "g5.4xlarge"
			run := r.AddRun(sandbox.RunSpec{})
			r.attemptOf(run, "start", c.end)
			time.Sleep(c.wait)
			// What an attempt has learnt holds for all that follow.
			for range 2 {
				r.rerun(run)
				launch := r.attemptOf(run, "start", passing).Launch()
				wantSame(t, name, launch.Type+" "+string(launch.Market), c.want)
			}
		})
	}
}

func TestAJobLearnsNothingFromASiblingsMachines(t *testing.T) {
	for _, wait := range []time.Duration{0, 3 * time.Hour} {
		inSandbox(t, func(t *testing.T, r *rig) {
			r.opts.Market, r.opts.OnOOM = cloud.SpotFirst, "g5.4xlarge"
			run := r.AddRun(sandbox.RunSpec{})
			r.attemptOf(run, "small", passing)
			r.attemptOf(run, "hungry", finishing(sandbox.Failure, kernelKill, outOfMemory))
			r.attemptOf(run, "unlucky", reclaimed)
			time.Sleep(wait)
			r.rerun(run)
			launch := r.attemptOf(run, "small", passing).Launch()
			wantSame(t, "the sibling", launch.Type+" "+string(launch.Market), "g4dn.xlarge spot")
			wantSame(t, "the job itself", r.attemptOf(run, "hungry", passing).Launch().Type, "g5.4xlarge")
		})
	}
}
