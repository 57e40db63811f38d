package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/runnerctl/runnerctl/internal/sandbox"
)

// launchWorld is a world whose machines come online at once, reached without Terraform.
func launchWorld(t *testing.T) *sandbox.World {
	t.Helper()
	w := newWorld(t, sandbox.Options{Boot: sandbox.BootAfter(0)})
	setEnv(t, "RUNNERCTL_ENGINE=ec2")
	return w
}

// startDocument is the part of start --json that programs are promised.
type startDocument struct {
	Schema   int
	Label    string
	Machines []struct{ ID string }
	Attempts []struct{ Zone, Failure string }
	Console  []string
	Errors   []string
}

func TestStartInAWorkflowGivesOutputsASummaryAndNoSecret(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	w := launchWorld(t)
	files := inActions(t)
	run := w.AddRun(sandbox.RunSpec{})
	setEnv(t, run.Env()...)
	w.Refuse(sandbox.Refusal{Zone: "us-east-1a"})

	out := invoke(t, exitDone, "start")
	m := w.Live()[0]
	label, deadline := m.Tag("runnerctl:label"), m.Tag("runnerctl:deadline")
	mustContain(t, out.stdout, m.ID, "$0.53", "\nruns-on: "+label+"\n", "\ndeadline: "+deadline+"\n")
	mustContain(t, out.stderr, "launching g4dn.xlarge in us-east-1b", "is online after")
	mustContain(t, contentsOf(t, files.summary), "| us-east-1a | on-demand | InsufficientInstanceCapacity", m.ID+" came online", "--scheduler-role")
	mustContain(t, m.Tag("runnerctl:run"), run.URL())

	want := fmt.Sprintf("label=%s\nlabels=[%q]\ninstance-id=%s\ninstance-ids=[%[3]q]\ninstance-type=g4dn.xlarge\nregion=us-east-1\ndeadline=%s\n",
		label, m.Runner().Name, m.ID, deadline)
	if diff := cmp.Diff(want, contentsOf(t, files.outputs)); diff != "" {
		t.Errorf("outputs (-want +got):\n%s", diff)
	}

	secret := m.Runner().State().JITConfig
	before, after, masked := strings.Cut(out.stderr, "::add-mask::"+secret+"\n")
	if !masked {
		t.Error("the JIT configuration is not masked")
	}
	mustLack(t, before+after+out.stdout+contentsOf(t, files.summary), secret)
}

func TestStartTakesAnotherToolsInputsAsPeopleTypeThem(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	w := launchWorld(t)
	image, group := w.AddImage(sandbox.Image{DiskGiB: 50}), w.AddSecurityGroup(sandbox.SecurityGroup{})
	subnet := w.AddSubnet(sandbox.Subnet{Zone: "us-east-1c", NoPublicIP: true})
	w.AddKeyPair("us-east-1", "laptop")
	inputs, err := json.Marshal(map[string]string{
		"mode": "start", "json": "TRUE", "count": "2", "label": "", "region": "US-EAST-1",
		"ec2-instance-type": "G5.xlarge\r\n", "ec2-image-id": image, "subnet-id": `["` + subnet + `"]`, "security-group-id": group + ", ",
		"iam-role-name": "trainer", "market-type": "Spot", "aws-resource-tags": `[{"Key": "Name", "Value": "${var.x} $(id)"}]`,
		"disk-size": "+10", "disk-throughput": "500", "public-ip": "yes", "key-name": "laptop", "max-lifetime": "2 hours", "idle-timeout": "5min",
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv(inputsVariable, string(inputs))

	document := decoded[startDocument](t, invoke(t, exitDone, "action").stdout)
	if document.Schema != 1 || len(document.Machines) != 2 {
		t.Fatalf("got %+v", document)
	}
	l := w.Instance(document.Machines[1].ID).Launch()
	got := fmt.Sprintln(l.Type, l.Image, l.Subnet, l.SecurityGroups, l.Profile, l.MetadataHops, l.Market, l.KeyName, *l.PublicIP,
		l.Disks[0].GiB, l.Disks[0].Throughput, l.Tags["Name"], l.Tags["runnerctl:idle-timeout"], l.Tags["runnerctl:label"])
	want := fmt.Sprintln("g5.xlarge", image, subnet, []string{group}, "trainer 2 spot laptop true 60 500 ${var.x} $(id) 5m0s", document.Label)
	if got != want {
		t.Errorf("launched\n%swant\n%s", got, want)
	}
}

func TestDisksThatAnImageMarksToBeKeptGoWithTheMachine(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	w := launchWorld(t)
	invoke(t, exitDone, "start", "--image", w.AddImage(sandbox.Image{ExtraDisks: []string{"/dev/sdb"}, KeepDisks: true}))
	if disks := w.Live()[0].Launch().Disks; len(disks) != 2 || !disks[0].DeleteOnTermination || !disks[1].DeleteOnTermination {
		t.Errorf("got %+v", disks)
	}
}

func TestStartExitsTwoOnWhatIsTheCallersToFixAndMakesNothing(t *testing.T) {
	for says, args := range map[string][]string{
		"--max-lifetime":                {"--max-lifetime", "600"},
		"--market":                      {"--market", "cheap"},
		"--max-price":                   {"--max-price", "0"},
		"not a list":                    {"--on-oom", "g5.xlarge,g6.xlarge"},
		"is not an owner":               {"--image", "ours-*", "--image-owner", "acme"},
		"only ids can be listed":        {"--image", "ami-12345678", "--image", "/gpu"},
		"one scope":                     {"--repo", "acme/ml", "--org", "acme"},
		"no instance type g5.xlrage":    {"--instance-type", "g5.xlrage"},
		"is wrong, expired or revoked":  {"--github-token", "ghp_revoked"},
		"--reuse-idle needs --jobs man": {"--reuse-idle"},
	} {
		t.Run(says, func(t *testing.T) {
			w := launchWorld(t)
			out := invoke(t, exitBadInput, append([]string{"start"}, args...)...)
			mustContain(t, out.stderr, says)
			if writes := w.Calls().Writes(); strings.Count(out.stderr, "runnerctl: ") != 1 || out.stdout != "" || len(writes) > 0 {
				t.Errorf("want one message and no change, got %v and:\n%s%s", writes.Ops(), out.stdout, out.stderr)
			}
		})
	}
}

func TestAFailedBootExitsOneAndShowsItsConsoleAsText(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	console := "runnerctl: stage packages\n::error::forged \x1b[2J```\nrunnerctl: ended reason=boot-failed detail=no libicu\n"
	w := newWorld(t, sandbox.Options{Boot: func(*sandbox.Instance) sandbox.Boot { return sandbox.Boot{PowerOff: true, Console: console} }})
	w.AfterNext(sandbox.Match{Op: "RunInstances"}, func(sandbox.Call) { w.Advance(sandbox.ConsoleLag) })
	files := inActions(t)

	out := invoke(t, exitFailed, "start", "--engine", "ec2", "--json")
	mustContain(t, out.stderr, "  | ::error::forged", "::error::"+w.Instances()[0].ID+" ended itself", "stage packages")
	mustLack(t, out.stderr, "\n::error::forged", "\x1b")
	mustContain(t, contentsOf(t, files.summary), "````\n", "no libicu")
	if document := decoded[startDocument](t, out.stdout); len(document.Machines) != 0 || len(document.Console) != 3 || len(document.Errors) != 1 {
		t.Errorf("got %+v", document)
	}
	if len(w.Runners()) > 0 {
		t.Error("a registration is left")
	}
}

func TestASignalAfterTheLaunchCallRollsBack(t *testing.T) {
	w := newWorld(t, sandbox.Options{})
	ctx, signal := context.WithCancel(t.Context())
	w.AfterNext(sandbox.Match{Op: "RunInstances"}, func(sandbox.Call) { signal() })

	out := invokeUntil(ctx, t, exitFailed, "start", "--engine", "ec2")
	mustContain(t, out.stderr, "interrupted", "Rolled back: "+w.Instances()[0].ID)
	if len(w.Live())+len(w.Runners()) > 0 {
		t.Errorf("left %v and %d runners", w.Live(), len(w.Runners()))
	}
}

func TestAMachineThatFellBackToAnotherRegionIsStoppedWithNoOutputsAtAll(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	w := launchWorld(t)
	setEnv(t, w.AddRun(sandbox.RunSpec{}).Env()...)
	w.Refuse(sandbox.Refusal{Region: "us-east-1"})

	document := decoded[startDocument](t, invoke(t, exitDone, "start", "--region", "us-east-1,eu-west-1", "--json").stdout)
	if len(document.Attempts) != 4 || document.Attempts[3].Zone != "eu-west-1a" || document.Attempts[0].Failure == "" {
		t.Errorf("attempts: %+v", document.Attempts)
	}
	invoke(t, exitDone, "stop")
	if len(w.Live())+len(w.Runners()) > 0 {
		t.Errorf("left %v and %d runners", w.Live(), len(w.Runners()))
	}
}
