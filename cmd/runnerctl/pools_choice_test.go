package main

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/runnerctl/runnerctl/examples"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/sandboxtest"
)

func startedBy(t *testing.T, w *sandbox.World, args ...string) *sandbox.Instance {
	t.Helper()
	return w.Instance(decoded[startDocument](t, invoke(t, exitDone, args...).stdout).Machines[0].ID)
}

func TestStartTakesFromAPoolWhatNothingElseHasSet(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	w := launchWorld(t)
	withPools(t, `
defaults: {region: us-west-2, idle-timeout: 5m}
pools:
  gpu: {instance-type: g5.xlarge, market: spot, tags: {team: ml}, warm: 2}
`)
	describe := func(m *sandbox.Instance) string {
		l := m.Launch()
		return l.Region + " " + l.Type + " " + string(l.Market) + " " + m.Tag("runnerctl:idle-timeout") + " team=" + m.Tag("team") + " from=" + m.Tag("runnerctl:from-pool") + "."
	}
	m := startedBy(t, w, "start", "--json", "--pool", "GPU")
	mustContain(t, describe(m), "us-west-2 g5.xlarge spot 5m0s team=ml from=gpu.")
	if m.Tag("runnerctl:label") == "gpu" || m.Tag("runnerctl:pool") != "" || len(w.Live()) != 1 || w.ScaleSet("gpu") != nil {
		t.Errorf("start acted as serve does: %d machines, one with %v", len(w.Live()), m.Tags())
	}

	setEnv(t, "RUNNERCTL_IDLE_TIMEOUT=20m")
	m = startedBy(t, w, "start", "--json", "--pool", "gpu", "--region", "us-east-2", "--market", "on-demand", "--tags", "a=b", "--instance-type", "")
	mustContain(t, describe(m), "us-east-2 g5.xlarge on-demand 20m0s team= from=gpu.")
}

func TestAPoolThatIsNotThereIsRefused(t *testing.T) {
	launchWorld(t)
	withPools(t, "pools: {cpu: , gpu-large: }")
	mustContain(t, invoke(t, exitBadInput, "start", "--pool", "gpu-lrage").stderr, `has no pool "gpu-lrage": did you mean gpu-large?`)
	mustContain(t, invoke(t, exitBadInput, "serve", "--config", "other.yml").stderr, "there is no pools file other.yml", "runnerctl init --serve")
	mustContain(t, invoke(t, exitBadInput, "start", "--config", defaultPoolsFile).stderr, "--config would be ignored", "--pool")
}

func TestMaxMachinesOfAPoolCountsOnlyWhatStartLaunchedFromIt(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	w := launchWorld(t)
	withPools(t, "pools: {gpu: {max-machines: 1}, cpu: }")
	w.AddMachine(sandbox.MachineSpec{})
	w.AddMachine(sandbox.MachineSpec{Pool: w.AddScaleSet("gpu")})
	invoke(t, exitDone, "start", "--pool", "cpu")
	invoke(t, exitDone, "start", "--pool", "gpu")
	mustContain(t, invoke(t, exitFailed, "start", "--pool", "gpu").stderr, "pool gpu", "--max-machines 1")
	mustContain(t, invoke(t, exitBadInput, "start", "--pool", "cpu", "--count", "11").stderr, "--max-machines 10")
	if invoke(t, exitDone, "start", "--pool", "gpu", "--max-machines", "2"); len(w.Live()) != 5 {
		t.Errorf("there are %d machines", len(w.Live()))
	}
}

func TestAPoolTakesOneOfTheTagsThatStartLeavesToTheUser(t *testing.T) {
	w := launchWorld(t)
	withPools(t, "pools:\n  gpu:\n    tags:\n"+numberedLines("      key%d: x", 28))
	mustContain(t, invoke(t, exitBadInput, "start", "--pool", "gpu").stderr, "28 tags, and room for 27")
	if len(w.Instances()) > 0 {
		t.Error("it launched")
	}
}

func TestDoctorChecksAPoolsSettings(t *testing.T) {
	w := healthyWorld(t)
	withPools(t, "pools: {gpu: {instance-type: g5.12xlarge, region: us-east-2}}")
	w.SetQuota("us-east-2", sandbox.QuotaOnDemandG, 8)
	examine(t, exitFailed, "--pool", "gpu").want(t, "failed quota | g5.12xlarge")
	examine(t, exitDone, "--pool", "gpu", "--region", "us-east-1").want(t, "ok offerings | g5.12xlarge in us-east-1")
}

// actionInCheckout is a step whose checkout has a pull request's own pools file and script.
func actionInCheckout(t *testing.T, onDefaultBranch map[string]string) *sandbox.World {
	t.Helper()
	w := launchWorld(t)
	withPools(t, "pools: {gpu: {instance-type: p4d.24xlarge}}")
	put(t, "ci/setup.sh", "echo from the checkout")
	for path, content := range onDefaultBranch {
		w.AddFile(path, content)
	}
	return w
}

func runAction(t *testing.T, wantCode int, inputs with) outcome {
	t.Helper()
	setInputs(t, inputs)
	return invoke(t, wantCode, "action")
}

func TestTheActionReadsThePoolsFileAndItsScriptsFromTheDefaultBranch(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	w := actionInCheckout(t, map[string]string{
		defaultPoolsFile: "\ufeffdefaults:\r\n  pre-runner-script: ./ci/setup.sh\r\npools:\r\n  gpu: {instance-type: g5.xlarge}\r\n  other: {terraform-override: a.tf}\r\n",
		"ci/setup.sh":    "echo from the default branch\r\n",
	})
	runAction(t, exitDone, with{"mode": "start", "pool": "gpu", "idle-timeout": "7m"})
	m := w.Live()[0]
	if m.Launch().Type != "g5.xlarge" || m.Tag("runnerctl:idle-timeout") != "7m0s" {
		t.Errorf("it launched %s with %v", m.Launch().Type, m.Tags())
	}
	mustContain(t, sandboxtest.UserData(t, m), "echo from the default branch")
	reads := w.Calls().Where(sandbox.Match{Op: "GetContents"})
	for _, call := range reads {
		mustLack(t, call.URL, "ref=")
	}
	if len(reads) != 2 {
		t.Errorf("it read %v", reads)
	}
}

func TestTheActionNeverFallsBackOnTheCheckout(t *testing.T) {
	gpuWith := func(key string) string { return "pools:\n  gpu:\n    " + key }
	for want, files := range map[string]map[string]string{
		"the default branch has no .github/runnerctl.yml":              {},
		":3: pre-runner-script: the default branch has no ci/setup.sh": {defaultPoolsFile: gpuWith("pre-runner-script: ci/setup.sh")},
		"give its path from the top of the repository":                 {defaultPoolsFile: gpuWith("pre-runner-script: ../setup.sh")},
		"./a.sh only names another file":                               {defaultPoolsFile: gpuWith("pre-runner-script: ./a.sh"), "a.sh": "\ufeff./ci/setup.sh\n"},
		":3: terraform-override: the action takes no file":             {defaultPoolsFile: gpuWith("terraform-override: a.tf")},
		":3: terraform: the action takes no file":                      {defaultPoolsFile: gpuWith("terraform: bin/terraform")},
	} {
		w := actionInCheckout(t, files)
		mustContain(t, runAction(t, exitBadInput, with{"mode": "start", "pool": "gpu"}).stderr, want)
		if writes := w.Calls().Writes(); len(writes) > 0 {
			t.Errorf("%s: it made %v", want, writes)
		}
	}

	w := actionInCheckout(t, map[string]string{defaultPoolsFile: gpuWith("terraform: bin/terraform")})
	runAction(t, exitDone, with{"mode": "start", "pool": "gpu", "terraform": "tofu"})
	w.Grant(sandbox.Contents, sandbox.NoAccess)
	mustContain(t, runAction(t, exitBadInput, with{"mode": "start", "pool": "gpu"}).stderr, "Contents: read")
	w.Inject(sandbox.Match{Op: "GetContents"}, sandbox.Fault{Status: http.StatusUnprocessableEntity})
	mustContain(t, runAction(t, exitFailed, with{"mode": "start", "pool": "gpu"}).stderr, "422")
}

func TestInitServeWritesFilesThatItsNextStepsCanUse(t *testing.T) {
	gpu, cleanup := inClone(t)
	root := filepath.Join(filepath.Dir(gpu), "..", "..")
	out := invoke(t, exitDone, "init", "--serve", "--region", "us-east-2,us-west-2", "--instance-type", "g6.xlarge,g5.xlarge", "--org", "acme", "--auth", "app")
	mustContain(t, out.stdout, "runnerctl doctor --pool gpu --engine ec2 --org acme --app-id", "runnerctl serve --org acme --app-id")
	mustContain(t, contentsOf(t, gpu), "runs-on: gpu\n")
	mustNotExist(t, cleanup)

	t.Chdir(root)
	mustLack(t, contentsOf(t, defaultPoolsFile), "$schema", "OWNER")
	examine(t, exitDone, "--pool", "gpu", "--engine", "ec2").want(t, "ok offerings | g6.xlarge in us-east-2")

	mustContain(t, invoke(t, exitBadInput, "init", "--serve", someAction).stderr, "runnerctl.yml exists", "nothing was written")
	invoke(t, exitDone, "init", "--serve", someAction, "--force")
	mustContain(t, contentsOf(t, defaultPoolsFile), "# yaml-language-server: $schema=https://raw.githubusercontent.com/tools/runnerctl/v1/docs/pools.schema.json\n")
}

func TestTheKeysThatTheExampleSuggestsWork(t *testing.T) {
	gpu := settingsIn(t, strings.ReplaceAll(examples.Pools, "# warm", "warm"))["gpu"]
	if gpu.warm != 1 || len(gpu.warmHours) != 1 {
		t.Errorf("got %+v", gpu)
	}
}
