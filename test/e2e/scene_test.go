//go:build lab && linux

package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/scheduler"

	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/test/lab"
)

// scene is one test's AWS account, GitHub and environment.
type scene struct {
	t      *testing.T
	aws    *lab.AWS
	github *sandbox.World
	env    []string
	temp   string   // RUNNER_TEMP, where Terraform works
	keys   []string // secrets that GitHub never hears, and so has no record of

	stdin *os.File // of later commands; nil for none

	// breakBoot keeps the runners of later launches offline.
	breakBoot func()
}

// newScene returns a scene in which every machine boots at once.
func newScene(t *testing.T) *scene { return newSceneAt(t, "https://github.com") }

func newSceneAt(t *testing.T, server string) *scene {
	t.Helper()
	s := &scene{t: t, aws: lab.NewAWS(t), github: sandbox.New(sandbox.Options{ServerURL: server})}
	check(t, s.github.Listen())
	t.Cleanup(s.github.Close)
	s.env = slices.Concat(lab.Env(t), s.aws.Env(), s.github.GitHubEnv())
	s.temp = s.getenv("RUNNER_TEMP")
	s.aws.Inject(lab.Fault{Action: "GetProducts", Refuse: "AccessDeniedException"}) // moto has no price list
	s.breakBoot = s.github.Before(sandbox.Match{Op: "ListRunners"}, func(sandbox.Call) { s.boot() })
	return s
}

// boot brings online the runner of each running instance.
func (s *scene) boot() {
	out, err := s.aws.EC2(lab.Region).DescribeInstances(s.t.Context(), &ec2.DescribeInstancesInput{})
	if err != nil {
		return // start asks again within a second
	}
	for _, reservation := range out.Reservations {
		for _, m := range reservation.Instances {
			r := s.github.Runner(tag(m, "runnerctl:runner"))
			if m.State.Name == types.InstanceStateNameRunning && r != nil && r.Registered() {
				r.Connect()
			}
		}
	}
}

func (s *scene) getenv(name string) (value string) {
	for _, entry := range s.env {
		if rest, ok := strings.CutPrefix(entry, name+"="); ok {
			value = rest
		}
	}
	return value
}

func (s *scene) setenv(entries ...string) { s.env = append(s.env, entries...) }

func (s *scene) unsetenv(names ...string) {
	s.env = slices.DeleteFunc(s.env, func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(names, name)
	})
}

// machines returns every instance that there has been, which has to be n.
func (s *scene) machines(n int) []types.Instance {
	s.t.Helper()
	all := s.aws.Instances(lab.Region)
	if len(all) != n {
		s.t.Fatalf("EC2 has had %d machines, want %d", len(all), n)
	}
	return all
}

func (s *scene) live() (ids []string) {
	s.t.Helper()
	for _, m := range s.aws.Instances(lab.Region) {
		if m.State.Name != types.InstanceStateNameTerminated {
			ids = append(ids, *m.InstanceId)
		}
	}
	return ids
}

func (s *scene) volumes() []types.Volume {
	s.t.Helper()
	out, err := s.aws.EC2(lab.Region).DescribeVolumes(s.t.Context(), &ec2.DescribeVolumesInput{})
	check(s.t, err)
	return out.Volumes
}

// launches returns the launch calls, all of which have to be Terraform's.
func (s *scene) launches(n int) []lab.Call {
	s.t.Helper()
	calls := s.aws.Calls("RunInstances")
	if len(calls) != n {
		s.t.Fatalf("%d launch calls, want %d", len(calls), n)
	}
	for _, call := range calls {
		wantText(s.t, call.Agent, "terraform-provider-aws")
	}
	return calls
}

// wantNothingLeft checks AWS, GitHub and this machine.
func (s *scene) wantNothingLeft() {
	s.t.Helper()
	s.wantNothingInAWSOrGitHub()
	s.wantNothingHere()
}

func (s *scene) wantNothingInAWSOrGitHub() {
	s.t.Helper()
	schedules, err := scheduler.NewFromConfig(s.aws.Config(lab.Region)).ListSchedules(s.t.Context(), &scheduler.ListSchedulesInput{})
	check(s.t, err)
	for what, n := range map[string]int{
		"machines": len(s.live()), "disks": len(s.volumes()), "schedules": len(schedules.Schedules), "runners": len(s.github.Runners()),
	} {
		if n > 0 {
			s.t.Errorf("%s left: %d", what, n)
		}
	}
	// Nothing else is made that could be left.
	for _, call := range s.aws.Calls() {
		if strings.HasPrefix(call.Action, "Create") && call.Action != "CreateTags" && call.Action != "CreateSchedule" {
			s.t.Errorf("there was a call of %s", call.Action)
		}
	}
}

func (s *scene) wantNothingHere() {
	s.t.Helper()
	s.awaitNoTerraform()
	if left, _ := filepath.Glob(s.temp + "/*"); len(left) > 0 {
		s.t.Errorf("left in RUNNER_TEMP: %v", left)
	}
}

// terraformProcesses returns the /proc directories of whatever runs in a work directory, even a deleted one.
func (s *scene) terraformProcesses() []string {
	all, _ := filepath.Glob("/proc/[0-9]*")
	return slices.DeleteFunc(all, func(process string) bool {
		cwd, _ := os.Readlink(process + "/cwd")
		return !strings.HasPrefix(cwd, s.temp+"/")
	})
}

func (s *scene) awaitNoTerraform() {
	s.t.Helper()
	eventually(s.t, "Terraform and its provider have ended", func() bool { return len(s.terraformProcesses()) == 0 })
}

// githubSecrets are the credentials that only runnerctl itself may hold.
func (s *scene) githubSecrets() []string {
	secrets := append([]string{sandbox.Token}, s.keys...)
	for _, call := range s.github.Calls() {
		if call.Caller != "" && !slices.Contains(secrets, call.Caller) {
			secrets = append(secrets, call.Caller)
		}
	}
	return secrets
}

// jitConfigs are the credentials that GitHub has handed out for machines.
func (s *scene) jitConfigs() (configs []string) {
	for _, call := range s.github.Calls().Where(sandbox.Match{Op: "GenerateJITConfig"}) {
		for _, name := range call.Targets {
			if r := s.github.Runner(name); r != nil {
				configs = append(configs, r.State().JITConfig)
			}
		}
	}
	return configs
}

// wantNoSecret checks text that people get to read. User data is as good as the credentials in it.
func (s *scene) wantNoSecret(where, text string) {
	s.t.Helper()
	secrets := slices.Concat(s.githubSecrets(), s.jitConfigs())
	for _, call := range s.aws.Calls("RunInstances") {
		if !call.Params.Has("DryRun") {
			secrets = append(secrets, call.Params.Get("UserData"))
		}
	}
	wantNone(s.t, where, text, secrets)
}

func wantNone(t *testing.T, where, text string, secrets []string) {
	t.Helper()
	for _, secret := range secrets {
		// A message may cut a long one short.
		if start := secret[:min(len(secret), 64)]; strings.Contains(text, start) {
			t.Errorf("%s has the secret %q", where, start)
		}
	}
}

func userData(t *testing.T, launch lab.Call) string {
	t.Helper()
	packed, err := base64.StdEncoding.DecodeString(launch.Params.Get("UserData"))
	check(t, err)
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	check(t, err)
	script, err := io.ReadAll(reader)
	check(t, err)
	return string(script)
}

func tag(m types.Instance, key string) string {
	for _, t := range m.Tags {
		if aws.ToString(t.Key) == key {
			return aws.ToString(t.Value)
		}
	}
	return ""
}
