//go:build lab

package engine

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"golang.org/x/sync/errgroup"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/awserr"
	"github.com/runnerctl/runnerctl/terraform"
	"github.com/runnerctl/runnerctl/test/lab"
)

func TestTheModuleIsValidAndFormatted(t *testing.T) {
	for _, tool := range tools {
		dir := copyModule(t)
		for _, args := range [][]string{{"fmt", "-check", "-diff"}, {"init"}, {"validate"}} {
			cmd := exec.Command(lab.Tool(t, tool), args...)
			cmd.Dir, cmd.Env = dir, lab.Env(t)
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Fatalf("%s %v: %v\n%s", tool, args, err, out)
			}
		}
	}
}

func TestConcurrentLaunchesEachMakeOneMachineInTheirOwnRegion(t *testing.T) {
	aws := account(t, "eu-west-1")
	engines := []launcher{direct(t), open(t, terraform.Options{Binary: "terraform"}), open(t, terraform.Options{Binary: "tofu"})}
	markets := map[string]cloud.Market{lab.Region: cloud.OnDemand, "eu-west-1": cloud.Spot}

	launches := map[string][]<-chan result{}
	for region, market := range markets {
		for _, engine := range engines {
			spec := plainOrder()
			spec.Region, spec.Market, spec.OtherDevices = region, market, []string{"/dev/sdb"}
			launches[region] = append(launches[region], launchInBackground(t.Context(), engine, spec))
		}
	}
	for region := range markets {
		var returned, made []string
		for _, launch := range launches[region] {
			got := <-launch
			if got.err != nil {
				t.Fatal(got.err)
			}
			returned = append(returned, got.id)
		}
		for _, instance := range aws.Instances(region) {
			made = append(made, *instance.InstanceId)
			if spot := instance.InstanceLifecycle == types.InstanceLifecycleTypeSpot; spot != (markets[region] == cloud.Spot) {
				t.Errorf("%s has the lifecycle %q, want %s", *instance.InstanceId, instance.InstanceLifecycle, markets[region])
			}
		}
		slices.Sort(returned)
		if slices.Sort(made); !slices.Equal(returned, made) {
			t.Errorf("%s has %v, and the engines returned %v", region, made, returned)
		}
	}
	for _, call := range aws.Calls("ModifyInstanceAttribute") {
		if markets[call.Region] == cloud.Spot && strings.Contains(string(call.Body), "ShutdownBehavior") {
			t.Errorf("EC2 would refuse this for a spot machine: %s", call.Body)
		}
	}
}

func TestARefusalKeepsItsCodeAndIsNotRepeated(t *testing.T) {
	aws := account(t)
	t.Setenv("AWS_MAX_ATTEMPTS", "10")
	for name, engine := range map[string]launcher{"ec2": direct(t), "terraform": open(t, terraform.Options{})} {
		for _, code := range []string{noCapacity, "VcpuLimitExceeded", "Unsupported", "UnauthorizedOperation", "InvalidSubnetID.NotFound"} {
			before := len(aws.Calls("RunInstances"))
			aws.Inject(lab.Fault{Action: "RunInstances", Times: 1, Refuse: code, Message: "no: not with " + userDataBase64})

			id, err := engine.Launch(t.Context(), plainOrder())
			if id != "" || awserr.Code(err) != code {
				t.Fatalf("%s: got %q, %v; want %s", name, id, err, code)
			}
			if strings.Contains(err.Error(), userDataBase64) {
				t.Errorf("%s: the error has the user data: %v", name, err)
			}
			if n := len(aws.Calls("RunInstances")) - before; n != 1 {
				t.Errorf("%s: %s took %d calls, want 1", name, code, n)
			}
		}
	}
}

func TestAThrottledLaunchIsRepeatedButNotForEver(t *testing.T) {
	aws := account(t)
	aws.Inject(lab.Fault{Action: "RunInstances", Refuse: "RequestLimitExceeded"})
	_, err := open(t, terraform.Options{}).Launch(t.Context(), plainOrder())
	if n := len(aws.Calls("RunInstances")); awserr.Code(err) != "RequestLimitExceeded" || n != 3 {
		t.Errorf("got %v after %d calls, want RequestLimitExceeded after 3", err, n)
	}
}

func TestALostReplyIsAnErrorWithNoCodeAndNoSecondMachine(t *testing.T) {
	aws := account(t)
	aws.Inject(lab.Fault{Action: "RunInstances", Times: 1, DropReply: true})
	_, err := open(t, terraform.Options{}).Launch(t.Context(), plainOrder())
	if n := len(aws.Instances(lab.Region)); err == nil || awserr.Code(err) != "" || n != 1 {
		t.Errorf("got %v and %d machines, want an error with no code and 1", err, n)
	}
}

func TestAFailureAfterTheLaunchCallStillGivesTheMachinesID(t *testing.T) {
	const killed = `<DescribeInstancesResponse><reservationSet><item><instancesSet><item>
		<instanceState><code>32</code><name>shutting-down</name></instanceState>
		<stateReason><code>Server.InsufficientInstanceCapacity</code>
		<message>Server.InsufficientInstanceCapacity: Insufficient capacity.</message></stateReason>
		</item></instancesSet></item></reservationSet></DescribeInstancesResponse>`
	aws := account(t, "eu-west-1")
	in := func(region string) func(lab.Call) bool { return func(c lab.Call) bool { return c.Region == region } }
	aws.Inject(lab.Fault{Action: "DescribeInstances", When: in(lab.Region), Refuse: "RequestLimitExceeded"})
	aws.Inject(lab.Fault{Action: "DescribeInstances", When: in("eu-west-1"), Answer: killed})

	engine, doomed := open(t, terraform.Options{}), plainOrder()
	doomed.Region = "eu-west-1"
	unread, dead := launchInBackground(t.Context(), engine, plainOrder()), launchInBackground(t.Context(), engine, doomed)

	if got, made := <-unread, aws.Instances(lab.Region); got.err != nil || len(made) != 1 || got.id != *made[0].InstanceId {
		t.Errorf("with a throttled read: got %+v and %d machines, want success and 1", got, len(made))
	}
	got, made := <-dead, aws.Instances("eu-west-1")
	if awserr.Code(got.err) != "Server."+noCapacity || len(made) != 1 || got.id != *made[0].InstanceId {
		t.Errorf("with a machine killed while pending: got %+v, want its id and the state reason", got)
	}
}

func TestADryRunMakesNothing(t *testing.T) {
	aws := account(t)
	if err := direct(t).CheckLaunch(t.Context(), plainOrder()); err != nil {
		t.Error(err)
	}
	if calls, made := len(aws.Calls("RunInstances")), len(aws.Instances(lab.Region)); calls != 1 || made != 0 {
		t.Errorf("%d calls and %d machines, want 1 and 0", calls, made)
	}
}

func TestItWorksWhereHomeAndTmpdirDoNotExist(t *testing.T) {
	aws := account(t)
	aws.Inject(lab.Fault{Action: "RunInstances", Refuse: noCapacity})
	missing := filepath.Join(t.TempDir(), "only", "on", "the", "gpu")
	for _, name := range []string{"HOME", "TMPDIR"} {
		t.Setenv(name, missing)
	}
	for _, name := range []string{"RUNNER_TEMP", "RUNNER_TOOL_CACHE", "XDG_CACHE_HOME"} {
		t.Setenv(name, "")
	}
	refusedLaunch(t, aws, open(t, terraform.Options{}), plainOrder())
}

func TestCredentialsMayComeFromAProfileInARelativeFile(t *testing.T) {
	aws := account(t)
	aws.Inject(lab.Fault{Action: "RunInstances", Refuse: noCapacity})
	t.Chdir(filepath.Dir(writeFile(t, "keys", "[ci]\naws_access_key_id = lab\naws_secret_access_key = lab\n")))
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")

	override := writeFile(t, "empty.tf", "")
	_, err := open(t, terraform.Options{Override: override}).Launch(t.Context(), plainOrder())
	if _, blamed := errors.AsType[*terraform.OverrideError](err); err == nil || blamed || !strings.Contains(err.Error(), "credential") {
		t.Errorf("with no credentials: got %v, want an error about them and not about the override", err)
	}

	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", "keys")
	t.Setenv("AWS_PROFILE", "ci")
	refusedLaunch(t, aws, open(t, terraform.Options{}), plainOrder())
}

func TestEnginesOpenedTogetherInstallTheProviderOnce(t *testing.T) {
	account(t)
	t.Setenv("RUNNER_TOOL_CACHE", t.TempDir())
	installs := make(chan string, 3)
	var group errgroup.Group
	for range cap(installs) {
		group.Go(func() error {
			engine, err := terraform.Open(t.Context(), terraform.Options{Progress: func(step string) { installs <- step }})
			if err != nil {
				return err
			}
			return engine.Close()
		})
	}
	if err := group.Wait(); err != nil || len(installs) != 1 {
		t.Errorf("got %v after %d installations, want 1", err, len(installs))
	}
}

func TestAMirrorWithoutTheProviderIsAClearErrorAndLeavesNothing(t *testing.T) {
	account(t)
	t.Setenv("RUNNER_TOOL_CACHE", t.TempDir())
	t.Setenv("TF_CLI_CONFIG_FILE", writeFile(t, "empty.tfrc", "provider_installation {\n filesystem_mirror { path = \""+t.TempDir()+"\" }\n}"))
	_, err := terraform.Open(t.Context(), terraform.Options{})
	if err == nil || !strings.Contains(err.Error(), "cannot install Terraform's AWS provider") {
		t.Errorf("got %v", err)
	}
	if left, _ := os.ReadDir(os.Getenv("RUNNER_TEMP")); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}
