//go:build lab && linux

package e2e

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/google/go-cmp/cmp"

	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/test/lab"
)

const (
	success = sandbox.Success
	failure = sandbox.Failure

	building = "building from source"
)

// The workflows share a host, so that only the first has to build the action.
func TestThroughTheAction(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.execBuildsFromSourceAndIsTheStepsOwnProcess(t)

	for name, test := range map[string]func(*testing.T){
		"gpu.yml runs its job on a new machine and ends it":         h.gpuExample,
		"setup's workflow runs a job, and uninstall leaves nothing": h.fromSetupToUninstall,
		"cleanup.yml ends a leak and keeps a working machine":       h.cleanupExample,
		"resume.yml carries on from its checkpoint":                 h.resumeExample,
		"matrix.yml runs each cell on its own GPU type":             h.matrixExample,
		"inputs stay text and outputs name the machines":            h.inputsAndOutputs,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

func (h host) execBuildsFromSourceAndIsTheStepsOwnProcess(t *testing.T) {
	log := h.workflow(newScene(t), "test/e2e/testdata/exec.yml").withJob("work").begin().finish(failure).log("work")

	want(t, "builds in a job that uses the action twice", strings.Count(log, building), 1)
	wantText(t, log,
		"\ncompanion 2\n",
		"\nunder runnerctl, under act\n", // with no shell in between to swallow a cancel
		"\nBINARY is the user's own\n",
		"\ninputs are gone\n",
		"input github-token is ignored",
		"\non PATH is runnerctl ",
		"\nexit status 7\n",
	)
}

func (h host) gpuExample(t *testing.T) {
	s := newPricedScene(t)
	w := h.workflow(s, "examples/gpu.yml").withGPUJobs()
	a := w.beginOnLabel().finish(success, success, success)

	m := s.machines(1)[0]
	s.launches(1)
	want(t, "the machine's run", tag(m, "runnerctl:run"), w.run.URL())
	want(t, "the runner that trained", w.run.Job(gpuJob).RunnerName(), tag(m, "runnerctl:runner"))
	want(t, "the schedules made", len(s.aws.Calls("CreateSchedule")), 1)
	want(t, "the runner's credentials are masked", a.masked(only(t, s.jitConfigs())), true)

	wantText(t, a.log("start"), "with 0 files in the workspace")
	want(t, "start needs a checkout", strings.Contains(a.log("start"), "actions/checkout"), false)
	want(t, "the action was built again", strings.Contains(a.act.stdout(), building), false)
	wantText(t, a.summary("start"), "runnerctl start", "| online | "+*m.InstanceId, "runs-on: "+w.label)
	wantText(t, a.log(gpuJob), "Tesla T4")
	wantText(t, a.summary("stop"), "runnerctl stop", "| ended | "+*m.InstanceId)
	s.wantNothingInAWSOrGitHub()
}

func (h host) matrixExample(t *testing.T) {
	s := newPricedScene(t)
	w := h.workflow(s, "examples/matrix.yml")
	kinds := []string{"T4", "A10G"}
	var starts, all, platforms []string
	for _, kind := range kinds {
		starts = append(starts, w.run.AddJob(sandbox.JobSpec{Name: "start (" + kind + ")"}).Name)
	}
	for _, kind := range kinds {
		// act skips a job whose runs-on is not one of its platforms.
		label := w.label + "-" + kind
		platforms = append(platforms, "--platform", label+"=-self-hosted")
		all = append(all, w.run.AddJob(sandbox.JobSpec{Name: gpuJob + " (" + kind + ")", Needs: starts, Labels: []string{label}}).Name)
	}
	w.run.AddJob(sandbox.JobSpec{Name: "stop", Needs: append(all, starts...), Always: true})
	a := w.begin(platforms...).finish(success, success, success, success, success)

	for _, m := range s.machines(2) {
		cell := " (" + map[types.InstanceType]string{"g4dn.xlarge": "T4", "g5.xlarge": "A10G"}[m.InstanceType] + ")"
		want(t, "the runner of"+cell, w.run.Job(gpuJob+cell).RunnerName(), tag(m, "runnerctl:runner"))
		want(t, "other runs could use the machine of"+cell, tag(m, "runnerctl:shared") == "true", false)
		want(t, "start"+cell+" warned of the matrix", strings.Contains(a.log("start"+cell), "of its own, and write"), false)
	}
	s.wantNothingInAWSOrGitHub()
}

func (h host) cleanupExample(t *testing.T) {
	s := newScene(t)
	startIn := func(run *sandbox.Run) report {
		s.setenv(run.Env()...)
		return s.runnerctl("start", "--engine", "ec2", "--json").report()
	}
	cancelled, training := s.github.AddRun(sandbox.RunSpec{}), s.github.AddRun(sandbox.RunSpec{})
	leaked, working := startIn(cancelled), startIn(training)
	cancelled.Cancel()
	job := training.AddJob(sandbox.JobSpec{Labels: []string{working.Label}})
	s.github.Dispatch()

	a := h.workflow(s, "examples/cleanup.yml").withJob("reconcile").begin().finish(success)

	leak, kept := only(t, leaked.Machines).ID, only(t, working.Machines).ID
	want(t, "the machine that still runs", only(t, s.live()), kept)
	want(t, "the runner that is left", only(t, s.github.Runners()), job.Runner())
	wantText(t, string(only(t, s.aws.Calls("CreateSchedule")).Body), kept)
	wantText(t, a.summary("reconcile"), "| ended | "+leak, "| kept | "+kept)
	wantText(t, a.log("reconcile"), "::warning::", "leaks=1")
}

func (h host) resumeExample(t *testing.T) {
	s := newPricedScene(t)
	w := h.workflow(s, "examples/resume.yml").withGPUJobs()

	// The guard would write this file on a spot notice.
	stopFile := filepath.Join(t.TempDir(), "stop")
	first := w.beginOnLabel("--env", "RUNNERCTL_STOP_FILE="+stopFile)
	first.act.until("an epoch is done", func() bool { return strings.Contains(first.act.stdout(), "epoch 1 done") })
	check(t, os.WriteFile(stopFile, []byte("spot\n"), 0o600))
	log := first.finish(success, failure, success).log(gpuJob)
	wantText(t, log, "starting at step 0\n", "exit status 75\n")
	step := only(t, regexp.MustCompile(`saved at step ([1-9]\d*): told to stop`).FindAllStringSubmatch(log, -1))[1]
	want(t, "the first machine's market", s.launches(1)[0].Params.Get("InstanceMarketOptions.MarketType"), "spot")
	s.wantNothingInAWSOrGitHub()

	verdict := only(t, s.runnerctl("reconcile", "--json").report().Runs)
	wantText(t, verdict.Detail, "exited 75", "retry 1 of 3")
	if !verdict.Rerun || w.run.Attempt() != 2 || w.run.Job("start").Status() != sandbox.Queued {
		t.Fatalf("attempt %d is not one that waits to start: %+v", w.run.Attempt(), verdict)
	}

	check(t, os.Remove(stopFile))
	second := w.beginOnLabel("--env", "RUNNERCTL_STOP_FILE="+stopFile).finish(success, success, success)
	unbroken := run(t, lab.Training(t)+"/python", filepath.Join(h.repository, "examples", "train.py"),
		"--checkpoint", filepath.Join(t.TempDir(), "state.pt"), "--epoch-seconds", "0")
	wantText(t, second.log(gpuJob), "starting at step "+step+"\n", only(t, regexp.MustCompile(`finished: .*`).FindAllString(unbroken, -1)))
	s.launches(2)
	s.wantNothingInAWSOrGitHub()

	s.runnerctl("reconcile")
	want(t, "the attempts in the end", w.run.Attempt(), 2)
}

func (h host) inputsAndOutputs(t *testing.T) {
	s := newScene(t)
	w := h.workflow(s, "test/e2e/testdata/inputs.yml").withJob("work")
	// It has to get past a shell, JSON and HCL.
	const text = `"; touch $LAB_CACHE/ran; '; $(touch $LAB_CACHE/ran) ` + "`touch $LAB_CACHE/ran`" + ` ${var.image} %{ if true } \n & | * #`
	const token = "ghp_fetchedbyanearlierstep"
	s.github.AddToken(token, nil)
	a := w.begin("--var", "TEXT="+text, "--var", "TOKEN="+token).finish(success)

	wantText(t, a.log("work"), "\nthe token is ***\n")
	if _, err := os.Stat(filepath.Join(w.store, "ran")); err == nil {
		t.Error("an input was run as a command")
	}
	for _, launch := range s.launches(2) {
		wantText(t, userData(t, launch), "\n"+text+"\n")
	}
	machines := map[string]types.Instance{}
	for _, m := range s.machines(2) {
		machines[*m.InstanceId] = m
		want(t, "the type, given by its alias", m.InstanceType, "g5.xlarge")
		want(t, "the tag, given by its alias", tag(m, "note"), text)
	}

	var outputs map[string]string
	check(t, json.Unmarshal([]byte(contents(filepath.Join(w.store, "outputs.json"))), &outputs))
	var ids []string
	check(t, json.Unmarshal([]byte(outputs["instance-ids"]), &ids))
	if !slices.Equal(slices.Sorted(slices.Values(ids)), slices.Sorted(maps.Keys(machines))) {
		t.Fatalf("instance-ids is %q", ids)
	}
	one, other := machines[ids[0]], machines[ids[1]]
	if diff := cmp.Diff(map[string]string{
		"label":           tag(one, "runnerctl:label"),
		"labels":          `["` + tag(one, "runnerctl:runner") + `","` + tag(other, "runnerctl:runner") + `"]`,
		"instance-id":     ids[0],
		"ec2-instance-id": ids[0],
		"instance-ids":    outputs["instance-ids"],
		"instance-type":   "g5.xlarge",
		"region":          lab.Region,
		"deadline":        min(tag(one, "runnerctl:deadline"), tag(other, "runnerctl:deadline")),
		"leaks":           "",
	}, outputs); diff != "" {
		t.Errorf("the outputs (-want +got):\n%s", diff)
	}
	s.wantNothingInAWSOrGitHub()
}
