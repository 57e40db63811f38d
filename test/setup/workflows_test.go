//go:build lab

package setup

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"

	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/test/lab"
)

func read(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	check(t, err)
	return string(data)
}

func write(t *testing.T, path, text string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte(text), 0o600))
}

func newClone(t *testing.T) string {
	dir := t.TempDir()
	check(t, os.Mkdir(filepath.Join(dir, ".git"), 0o755))
	write(t, filepath.Join(dir, "action.yml"), read(t, lab.Root(), "action.yml"))
	return dir
}

func TestWhatInitWritesPassesActionlint(t *testing.T) {
	t.Parallel()
	for _, settings := range []string{"--region us-east-2", "--region eu-west-1,us-east-2 --instance-type g6.xlarge,g5.xlarge --org 123 --auth app"} {
		dir, env := newClone(t), lab.Env(t)
		run(t, dir, env, append([]string{lab.Binary(t), "init", "--action", "tools/runnerctl@v1"}, strings.Fields(settings)...)...)
		run(t, dir, env, lab.Tool(t, "actionlint"))

		// actionlint knows the inputs and outputs only of an action that is in the repository.
		written, _ := filepath.Glob(filepath.Join(dir, ".github", "workflows", "*"))
		for _, path := range written {
			write(t, path, strings.ReplaceAll(read(t, path), "tools/runnerctl@v1", "./"))
		}
		if run(t, dir, env, lab.Tool(t, "actionlint")); len(written) != 2 {
			t.Errorf("init wrote %v", written)
		}
	}
}

func TestTheDocsCallOfTheReusableWorkflowPassesActionlint(t *testing.T) {
	t.Parallel()
	dir := newClone(t)
	write(t, filepath.Join(dir, ".github", "workflows", "runner.yml"), read(t, lab.Root(), ".github", "workflows", "runner.yml"))
	const call = "OWNER/runnerctl/.github/workflows/runner.yml@v1"
	examples := regexp.MustCompile("(?s)```yaml\n([^`]*"+call+"[^`]*)```").FindAllStringSubmatch(read(t, lab.Root(), "docs", "setup.md"), -1)
	if len(examples) == 0 {
		t.Fatal("docs/setup.md does not call the reusable workflow")
	}
	for i, example := range examples {
		write(t, filepath.Join(dir, ".github", "workflows", fmt.Sprint("docs", i, ".yml")), strings.ReplaceAll(example[1], call, "./.github/workflows/runner.yml"))
	}
	run(t, dir, lab.Env(t), lab.Tool(t, "actionlint"))
}

// act has neither the job context nor the two actions that the workflow uses, so
// its scripts are run one by one.
func TestTheReusableWorkflowsScriptsStartAMachine(t *testing.T) {
	t.Parallel()
	type step struct{ ID, Run string }
	var workflow struct {
		On struct {
			Call struct{ Inputs map[string]struct{} } `yaml:"workflow_call"`
		}
		Jobs struct{ Start struct{ Steps []step } }
	}
	check(t, yaml.Unmarshal([]byte(read(t, lab.Root(), ".github", "workflows", "runner.yml")), &workflow))
	runStep := func(id string, env ...string) (log, outputs string, err error) {
		steps, file := workflow.Jobs.Start.Steps, filepath.Join(t.TempDir(), "outputs")
		write(t, file, "")
		script := steps[slices.IndexFunc(steps, func(s step) bool { return s.ID == id })].Run
		log, err = command(t.TempDir(), slices.Concat(lab.Env(t), env, []string{"GITHUB_ACTIONS=true", "GITHUB_OUTPUT=" + file}), "bash", "-eo", "pipefail", "-c", script)
		return log, read(t, file), err
	}

	const job = `JOB={"workflow_repository": "tools/runnerctl", "workflow_sha": "0123abc"}`
	_, outputs, err := runStep("prepare", job, `REGIONS=["US-GOV-West-1", "us-east-2"]`)
	check(t, err)
	wantText(t, outputs, "repository=tools/runnerctl\nsha=0123abc\nregion=us-gov-west-1\n")
	for _, env := range [][]string{{`JOB={"status": "success"}`, "REGIONS=us-east-2"}, {job, "REGIONS=all"}} {
		if log, _, err := runStep("prepare", env...); err == nil || !strings.Contains(log, "::error::") {
			t.Errorf("%v was not refused: %s", env, log)
		}
	}

	w := sandbox.New(sandbox.Options{Boot: sandbox.BootAfter(0)})
	check(t, w.Listen())
	defer w.Close()
	start := func(inputs string) (machine *sandbox.Instance, log, outputs string) {
		log, outputs, err := runStep("start", append(w.Env(), "GH_TOKEN=", "RUNNERCTL_GITHUB_TOKEN="+sandbox.Token, "BINARY="+lab.Binary(t), "INPUTS="+inputs)...)
		check(t, err)
		return w.Live()[len(w.Live())-1], log, outputs
	}
	for _, kind := range []string{"g4dn.xlarge", "g5.xlarge"} {
		cell, _, _ := start(fmt.Sprintf(`{"region": "us-east-2", "engine": "ec2", "instance-type": %q, "runner-label": "gpu-7-%[1]s"}`, kind))
		if cell.Launch().Type != kind || cell.Tag("runnerctl:label") != "gpu-7-"+kind {
			t.Errorf("the cell of %s has a %s with the tags %v", kind, cell.Launch().Type, cell.Tags())
		}
	}

	// The last four are inputs of the caller's own workflow_dispatch.
	machine, log, outputs := start(`{"role": "arn", "role-duration-seconds": 3600, "region": "us-east-2", "engine": "ec2", "tags": "note=$(id)", "count": "",
		"jobs": "many", "label": "nightly", "mode": "stop", "epochs": 3}`)
	if machine.Tag("runnerctl:jobs") != "one" || machine.Tag("runnerctl:label") == "nightly" {
		t.Errorf("the caller's inputs reached the machine: %v", machine.Tags())
	}
	wantText(t, outputs, fmt.Sprintf("label=%s\n", machine.Tag("runnerctl:label")), "region=us-east-2\n")
	if strings.Contains(log, "is ignored") || machine.Tag("note") != "$(id)" {
		t.Errorf("the machine has the tags %v, after:\n%s", machine.Tags(), log)
	}

	help := run(t, lab.Root(), nil, lab.Binary(t), "start", "--help")
	declared, want := map[string]string{}, map[string]string{"mode": "start", "label": "runner-label"}
	for name := range workflow.On.Call.Inputs {
		if declared[name] = name; !slices.Contains([]string{"role", "role-duration-seconds", "runner-label"}, name) {
			want[name] = name
			wantText(t, help, "--"+name+" ")
		}
	}
	document, err := json.Marshal(declared)
	check(t, err)
	show := filepath.Join(t.TempDir(), "show-inputs")
	check(t, os.WriteFile(show, []byte("#!/bin/sh\nprintenv RUNNERCTL_ACTION_INPUTS\n"), 0o700))
	log, _, err = runStep("start", "BINARY="+show, "INPUTS="+string(document))
	check(t, err)
	var passed map[string]string
	check(t, json.Unmarshal([]byte(log), &passed))
	if diff := cmp.Diff(want, passed); diff != "" {
		t.Errorf("the inputs that start gets (-want +got):\n%s", diff)
	}
}
