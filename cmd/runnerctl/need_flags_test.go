package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/runnerctl/runnerctl/internal/sandbox"
)

func TestANeedAndATypeReplaceEachOtherAcrossLevels(t *testing.T) {
	launchWorld(t).Refuse(sandbox.Refusal{Code: "InvalidBlockDeviceMapping"}) // it ends each start at its first attempt, with no boot to wait for
	const byType, byNeed = "instance-type: g5.2xlarge", "gpu-memory: 48"
	for _, c := range []struct{ defaults, pool, variable, flags, want string }{
		{defaults: byType, pool: byNeed, want: "g6e.xlarge"},
		{defaults: byNeed, pool: byType, want: "g5.2xlarge"},
		{defaults: byNeed, pool: `instance-type: ""`, want: "g6e.xlarge"},
		{defaults: byNeed, pool: "cpus: 8", flags: "--memory 128", want: "g6e.4xlarge"},
		{pool: byType, flags: "--gpu l4", want: "g6.xlarge"},
		{pool: byNeed, flags: "--instance-type g5.xlarge", want: "g5.xlarge"},
		{defaults: byNeed, pool: byType, flags: "--cpus 8", want: "g4dn.2xlarge"}, // what the pool has replaced does not come back
		{pool: byType, variable: "RUNNERCTL_GPU=L4", want: "g6.xlarge"},
		{variable: "RUNNERCTL_INSTANCE_TYPE=g5.xlarge", flags: "--gpu l4", want: "g6.xlarge"},
		{pool: byNeed, variable: "RUNNERCTL_GPU=L4", flags: "--instance-type g5.xlarge", want: "g5.xlarge"},
	} {
		withPools(t, fmt.Sprintf("defaults: {%s}\npools:\n  gpu: {%s}\n", c.defaults, c.pool))
		setEnv(t, append([]string{"RUNNERCTL_GPU=", "RUNNERCTL_INSTANCE_TYPE="}, strings.Fields(c.variable)...)...)
		out := invoke(t, exitBadInput, strings.Fields("start --pool gpu "+c.flags)...)
		if !strings.Contains(out.stderr, "launching "+c.want) {
			t.Errorf("%+v:\n%s", c, out.stderr)
		}
	}
}

func TestANeedAndATypeAtOneLevelAreRefused(t *testing.T) {
	w := launchWorld(t)
	mustContain(t, invoke(t, exitBadInput, "start", "--cpus", "8", "--instance-type", "g5.xlarge").stderr, "keep one or the other")
	for file, want := range map[string]string{
		"pools:\n  gpu:\n    instance-type: g5.xlarge\n    gpu: L4\n":        ":4: gpu cannot go with instance-type, on line 3",
		"defaults:\n  cpus: 8\n  instance-type: g5.xlarge\npools:\n  gpu:\n": ":2: cpus cannot go with instance-type, on line 3",
		"pools:\n  gpu:\n    gpu-memroy: 24\n":                               "did you mean gpu-memory?",
	} {
		withPools(t, file)
		mustContain(t, invoke(t, exitBadInput, "start", "--pool", "gpu").stderr, want)
	}
	if len(w.Instances()) > 0 {
		t.Error("it launched")
	}
}

func TestTheActionsSummarySaysWhatWasChosenAndWhatWasCheaper(t *testing.T) {
	w := launchWorld(t)
	w.Refuse(sandbox.Refusal{Type: "g6.xlarge"})
	files := inActions(t)
	setEnv(t, "RUNNERCTL_INSTANCE_TYPE=p5.48xlarge")
	runAction(t, exitDone, with{"mode": "start", "gpu": "NVIDIA L4", "gpu-memory": "24GB", "instance-type": ""})
	mustContain(t, strings.ReplaceAll(contentsOf(t, files.summary), `\`, ""), "chose g6.2xlarge in us-east-1a", "$0.9776 an hour", "not to be had: on-demand g6.xlarge at $0.8048")
	mustContain(t, contentsOf(t, files.outputs), "g6.2xlarge")
}

func TestDoctorChecksTheQuotaOfWhatANeedComesTo(t *testing.T) {
	w := launchWorld(t)
	mustContain(t, invoke(t, exitDone, "doctor", "--gpu", "L4").stdout, "g6.xlarge costs $0.8048", "1 x g6.xlarge needs 4", "dry run of g6.xlarge")
	w.SetQuota("us-east-1", sandbox.QuotaOnDemandG, 0)
	mustContain(t, invoke(t, exitFailed, "doctor", "--gpu", "L4").stdout, "--quota-code L-DB2E81BA --desired-value 8")
}

func TestInitWritesTheNeedThatItIsGiven(t *testing.T) {
	gpu, _ := inClone(t)
	mustContain(t, invoke(t, exitDone, "init", someAction).stdout, "--gpu any")
	mustContain(t, contentsOf(t, gpu), "\n          gpu: any\n")

	mustContain(t, invoke(t, exitDone, "init", someAction, "--force", "--gpu", "l4, a10g", "--cpus", "8").stdout, "--gpu L4,A10G --cpus 8")
	mustContain(t, contentsOf(t, gpu), "\n          gpu: L4,A10G\n          cpus: 8\n")

	invoke(t, exitDone, "init", someAction, "--force", "--region", "us-gov-west-1") // it has no prices to choose by
	mustContain(t, contentsOf(t, gpu), "instance-type: g4dn.xlarge\n")

	invoke(t, exitDone, "init", "--serve", "--force", "--gpu-memory", "24GB")
	pools := contentsOf(t, filepath.Join(filepath.Dir(gpu), "..", "runnerctl.yml"))
	if need := settingsIn(t, pools)["gpu"].Need; need.GPUMemoryGB != 24 {
		t.Errorf("the pool needs %+v:\n%s", need, pools)
	}
	mustContain(t, invoke(t, exitBadInput, "init", someAction, "--gpu", "L4", "--instance-type", "g5.xlarge").stderr, "keep one or the other")
}
