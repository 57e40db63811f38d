package provision

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/progress"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/sandboxtest"
	"github.com/runnerctl/runnerctl/runner"
)

const schedulerRole = "arn:aws:iam::123456789012:role/runnerctl-scheduler"

func TestCredentialsAndARegionAreEnoughForAGPUMachineThatEndsItself(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		closed := r.AddSecurityGroup(sandbox.SecurityGroup{Name: "runnerctl"})
		result := r.succeed()
		m := r.Instance(result.Machines[0].ID)
		launch, state := m.Launch(), m.Runner().State()

		wantSame(t, "type, image, zone, power-off and metadata",
			[]string{launch.Type, launch.Image, launch.Zone, launch.ShutdownBehavior, launch.MetadataTokens},
			[]string{"g4dn.xlarge", r.Images("us-east-1")[0].ID, "us-east-1a", "terminate", "required"})
		wantSame(t, "groups", launch.SecurityGroups, []string{closed})
		wantSame(t, "disks", launch.Disks, []sandbox.Disk{{Device: "/dev/sda1", Type: "gp3", GiB: 175, Encrypted: true, DeleteOnTermination: true}})
		wantSame(t, "labels", state.Labels, []string{result.Label, m.Runner().Name})
		wantSame(t, "status", state.Status, sandbox.Online)
		wantSame(t, "price", *result.Machines[0].Price, sandbox.Price("g4dn.xlarge"))
		wantSame(t, "masked secrets", r.secrets, []string{state.JITConfig})
		if data := sandboxtest.UserData(t, m); !strings.Contains(data, state.JITConfig) || strings.Contains(data, sandbox.Token) || strings.Contains(data, sandbox.SecretKey) {
			t.Error("the user data must hold the JIT configuration and no other credential")
		}
		if strings.Contains(r.log(), state.JITConfig) {
			t.Error("the JIT configuration is in the log")
		}
		r.wantSaid(progress.Note, "without --scheduler-role")
	})
}

func TestTheRecordGoesOutInTheLaunchCallAndKeepsEC2sTime(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		r.Advance(3 * time.Hour) // our own clock is that far behind
		run := r.AddRun(sandbox.RunSpec{})
		run.AddJob(sandbox.JobSpec{Name: "lint", Hosted: true})
		job := r.inRun(run, "start")
		r.opts.Retries, r.opts.OnOOM, r.opts.Tags = 2, "g5.2xlarge", []cloud.Tag{{Key: "team", Value: "vision"}}
		now := r.Now().UTC()
		result := r.succeed()
		m := r.Instance(result.Machines[0].ID)

		wantSame(t, "the volumes' tags", m.Launch().VolumeTags, m.Launch().Tags)
		wantSame(t, "tags", m.Launch().Tags, sandbox.Tags{
			"Name": m.Runner().Name, "team": "vision",
			cloud.TagSchema: "1", cloud.TagScope: "github.com/acme/ml", cloud.TagLabel: result.Label,
			cloud.TagRunner: m.Runner().Name, cloud.TagRunnerID: fmt.Sprint(m.Runner().ID),
			cloud.TagJobs: "one", cloud.TagShared: "false", cloud.TagShape: r.opts.Resolved().Shape,
			cloud.TagRun: run.URL(), cloud.TagStartJob: fmt.Sprint(job.ID), cloud.TagRetries: "2", cloud.TagOnOOM: "g5.2xlarge",
			cloud.TagCreated: now.Format(time.RFC3339), cloud.TagDeadline: now.Add(390 * time.Minute).Format(time.RFC3339),
			cloud.TagBootTimeout: "10m0s", cloud.TagIdleTimeout: "15m0s",
		})
	})
}

func TestEachTypeGetsTheImageAndRunnerOfItsArchitecture(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		r.opts.InstanceTypes, r.opts.ExtraLabels = []string{"g5.xlarge", "g5g.xlarge"}, []string{"Linux", "t4g"}
		r.Refuse(sandbox.Refusal{Type: "g5.xlarge"})
		m := r.launch()
		wantSame(t, "labels", m.Runner().State().Labels, []string{m.Tag(cloud.TagLabel), m.Runner().Name, "Linux", "t4g"})
		if !strings.Contains(sandboxtest.UserData(t, m), "actions-runner-linux-arm64") {
			t.Error("the machine would download the runner of another architecture")
		}
		r.wantJust(m)
	})
}

func TestTheMachineIsToldItsSettingsAndHowManyGPUsToExpect(t *testing.T) {
	for _, c := range []struct {
		instanceType string
		skip         bool
		gpus         string
	}{{"g5.12xlarge", false, "4"}, {"g5.12xlarge", true, "0"}, {"g4ad.xlarge", false, "0"}, {"c5.xlarge", false, "0"}} {
		inSandbox(t, func(t *testing.T, r *rig) {
			r.opts.InstanceTypes = []string{c.instanceType}
			r.opts.Guest = cloud.Guest{
				User: "trainer", PreRunnerScript: "mkdir /data", Proxy: "http://proxy:3128", NoProxy: "models.internal",
				SwapMiB: 8192, StopNotice: 7 * time.Minute, StallTimeout: time.Hour, SkipGPUCheck: c.skip,
			}
			data := strings.NewReplacer(`"`, "", "'", "").Replace(sandboxtest.UserData(t, r.launch()))
			for _, want := range []string{"GPUS=" + c.gpus + "\n", "=trainer\n", "mkdir /data", "proxy:3128", "models.internal", "=8192\n", "STOP_NOTICE=420\n", "STALL_TIMEOUT=3600\n"} {
				if !strings.Contains(data, want) {
					t.Errorf("the user data of a %s lacks %q", c.instanceType, want)
				}
			}
		})
	}
}

func TestATagKeyThatMetadataCannotHoldTurnsMetadataTagsOff(t *testing.T) {
	for key, readable := range map[string]bool{"cost-center": true, "Name": true, "Cost Center": false, "k8s.io/role": false, "_index": false} {
		inSandbox(t, func(t *testing.T, r *rig) {
			r.opts.Tags = []cloud.Tag{{Key: key, Value: "ml"}}
			m := r.launch()
			wantSame(t, key+": metadata tags", m.Launch().MetadataTags, readable)
			wantSame(t, key+": warned", r.said(progress.Warning, "hold, extend, drain"), !readable)
			wantSame(t, key, m.Tag(key), "ml")
		})
	}
}

func TestTheScheduleIsMadeWhileTheMachineBootsEvenIfEC2IsSlowToListIt(t *testing.T) {
	inWorld(t, sandbox.Options{VisibleAfter: 2 * time.Second}, func(t *testing.T, r *rig) {
		r.opts.SchedulerRole, r.opts.MaxLifetime = schedulerRole, time.Hour
		m := r.launch()
		wantSame(t, "schedule tag", m.Tag(cloud.TagSchedule), m.Runner().Name)
		wantSame(t, "the note on what is not covered", r.said(progress.Note, "--scheduler-role"), false)
		r.Advance(time.Hour)
		wantSame(t, "ended at the deadline, before the guard's turn", m.Ended(), false)
		r.Advance(3 * time.Minute)
		wantSame(t, "ender", m.Ending().By, sandbox.BySchedule)
	})
}

func TestDeniedOptionalLookUpsDoNotFailALaunch(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		r.inRun(r.AddRun(sandbox.RunSpec{}), "start")
		r.Grant(sandbox.Actions, sandbox.NoAccess)
		for _, action := range []string{"pricing:*", "scheduler:*", "ec2:GetConsoleOutput", "ec2:DescribeRouteTables", "ec2:DescribeInstanceTypeOfferings"} {
			r.Deny(action)
		}
		r.opts.SchedulerRole = schedulerRole
		wantSame(t, "price", r.succeed().Machines[0].Price, nil)
		r.wantSaid(progress.Warning, "scheduler:CreateSchedule")
		r.wantSaid(progress.Note, "ec2:DescribeRouteTables")
		r.wantSaid(progress.Note, "Actions: read")
	})
}

func TestStartReturnsWithinASecondOfTheRunnerAndSpendsNoQuotaOnWaiting(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		boot := 3*time.Minute + 10*time.Millisecond
		r.boots = []sandbox.Boot{{After: boot, Console: "runnerctl: stage download\n"}}
		began := time.Now()
		r.launch()
		if late := time.Since(began) - boot; late > time.Second {
			t.Errorf("returned %s of simulated time after the runner came online", late)
		}
		if used := r.RateLimitUsed(); used > 5 {
			t.Errorf("spent %d of GitHub's rate limit", used)
		}
		r.wantSaid(progress.Phase, "is in boot stage download")
	})
}

func TestSixtyMachinesStayWithinEC2sAndGitHubsRateLimits(t *testing.T) {
	inWorld(t, sandbox.Options{Throttle: true}, func(t *testing.T, r *rig) {
		r.opts.Count = 60
		r.Refuse(sandbox.Refusal{Zone: "us-east-1a"})
		result := r.succeed()

		names := map[string]bool{}
		for _, m := range result.Machines {
			names[m.Runner] = r.Runner(m.Runner).State().Alive && m.Label == result.Label
		}
		wantSame(t, "runners that are online", slices.Collect(maps.Values(names)), slices.Repeat([]bool{true}, 60))
		wantSame(t, "machines and registrations", []int{len(r.Live()), len(r.Runners())}, []int{60, 60})
		for _, call := range r.Calls() {
			if call.Code == "RequestLimitExceeded" || call.Status == 403 || call.Status == 429 {
				t.Fatalf("throttled: %s", call)
			}
		}
		if refused := len(result.Attempts) - 60; refused > 5+1 {
			t.Errorf("the full zone was asked %d times", refused)
		}
	})
}

func TestAMachineForManyJobsGetsARegistrationTokenAndItsUserIsTold(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		r.opts.ManyJobs = true
		m := r.launch()
		wantSame(t, "jobs and runner id", []string{m.Tag(cloud.TagJobs), m.Tag(cloud.TagRunnerID)}, []string{"many", ""})
		if data := sandboxtest.UserData(t, m); !strings.Contains(data, r.secrets[0]) || !strings.Contains(data, "https://github.com/acme/ml") {
			t.Error("the user data lacks the token or where to use it")
		}
		r.wantSaid(progress.Note, "can read a token")
	})
}

func TestAnOrganizationsRunnerJoinsItsGroup(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		group := r.AddRunnerGroup("acme", sandbox.RunnerGroup{Name: "GPU"})
		r.inRun(r.AddRun(sandbox.RunSpec{}), "start")
		r.opts.Scope, r.opts.RunnerGroup = runner.NewScope("github.com", "acme", ""), "gpu"
		wantSame(t, "group", r.launch().Runner().State().GroupID, group)
	})
}

func TestGitHubAndEC2FailingForAWhileDuringTheBootCostsNoMachine(t *testing.T) {
	inSandbox(t, func(_ *testing.T, r *rig) {
		r.Inject(sandbox.Match{Op: "ListRunners"}, sandbox.Fault{Status: 502, Skip: 2, Times: 30})
		r.Inject(sandbox.Match{Op: "DescribeInstances"}, sandbox.Fault{Status: 503})
		r.wantJust(r.launch())
		r.wantSaid(progress.Warning, "still trying")
	})
}

func TestALostRegistrationReplyLeavesOneRunner(t *testing.T) {
	inSandbox(t, func(_ *testing.T, r *rig) {
		r.Inject(sandbox.Match{Op: "GenerateJITConfig"}, sandbox.Fault{LoseReply: true, Times: 1})
		r.wantJust(r.launch())
	})
}

func TestSwapThatCannotFitOnTheDiskIsRefused(t *testing.T) {
	inSandbox(t, func(_ *testing.T, r *rig) {
		r.opts.Guest.SwapMiB = 500 << 10
		r.refuse("--swap", "--disk-size +500")
		r.opts.Disk.ExtraGiB = new(500)
		r.launch()
	})
}
