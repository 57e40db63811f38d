//go:build lab && linux

package engine

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/terraform"
	"github.com/runnerctl/runnerctl/test/lab"
)

// never holds a call for good.
var never = make(chan struct{})

// awaitNoProcesses allows for the kernel, which takes a moment over a killed process.
func awaitNoProcesses(t *testing.T, dir string) {
	t.Helper()
	for giveUp := time.Now().Add(20 * time.Second); len(processesIn(dir)) > 0; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(giveUp) {
			t.Fatalf("still running: %q", processesIn(dir)[0].read("cmdline"))
		}
	}
}

// filesWithUserData returns the permissions of each, by path.
func filesWithUserData(dir string) map[string]fs.FileMode {
	files := map[string]fs.FileMode{}
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		if text, _ := os.ReadFile(path); bytes.Contains(text, []byte(userDataBase64)) {
			if info, err := os.Stat(path); err == nil {
				files[path] = info.Mode().Perm()
			}
		}
		return nil
	})
	return files
}

func TestCancellingEndsEveryProcessBeforeTheLaunchCallCanGoOut(t *testing.T) {
	aws := account(t)
	temp := os.Getenv("RUNNER_TEMP")
	// Like some version managers, this shim stays as Terraform's parent. Its other
	// child would outlive anything but a kill of the whole group.
	shim := writeFile(t, "terraform", "#!/bin/sh\n[ $1 = apply ] && sleep 600 &\n"+lab.Tool(t, "terraform")+" \"$@\"\n")
	engine := open(t, terraform.Options{Binary: shim})

	// The provider reads the image just before it launches.
	aws.Inject(lab.Fault{Action: "DescribeImages", Times: 1, Hold: never})
	ctx, cancel := context.WithCancel(t.Context())
	launch := launchInBackground(ctx, engine, plainOrder())
	aws.Await("DescribeImages", 1)
	cancelled := time.Now()
	cancel()

	if got := <-launch; !errors.Is(got.err, context.Canceled) {
		t.Errorf("got %+v, want context.Canceled", got)
	}
	t.Logf("Launch returned %v after cancelling", time.Since(cancelled))
	for _, p := range processesIn(temp) {
		if strings.Contains(p.read("cmdline"), "terraform-provider-aws") {
			t.Error("the provider outlived Launch")
		}
	}
	awaitNoProcesses(t, temp)
	if calls, files := aws.Calls("RunInstances"), filesWithUserData(temp); len(calls) > 0 || len(files) > 0 {
		t.Errorf("%d launch calls, and user data in %v; want neither", len(calls), files)
	}
}

func TestCancellingOneLaunchSparesItsMachineAndTheOtherLaunches(t *testing.T) {
	aws := account(t)
	engine := open(t, terraform.Options{})
	release := make(chan struct{})
	aws.Inject(lab.Fault{Action: "RunInstances", Times: 1, Hold: release, Refuse: noCapacity})
	other := launchInBackground(t.Context(), engine, plainOrder())
	aws.Await("RunInstances", 1)

	ctx, cancel := context.WithCancel(t.Context())
	launch := launchInBackground(ctx, engine, plainOrder())
	for aws.Await("RunInstances", 2); len(aws.Instances(lab.Region)) == 0; {
		time.Sleep(10 * time.Millisecond)
	}
	cancel()
	<-launch
	close(release)

	if got := <-other; got.err == nil || !strings.Contains(got.err.Error(), noCapacity) {
		t.Errorf("the other launch got %+v, want its own answer from EC2", got)
	}
	if calls := aws.Calls("TerminateInstances"); len(calls) > 0 {
		t.Error("the machine was terminated")
	}
	aws.Inject(lab.Fault{Action: "RunInstances", Refuse: noCapacity})
	refusedLaunch(t, aws, engine, plainOrder())
}

func TestSecretsStayInPrivateFilesUntilClose(t *testing.T) {
	aws := account(t)
	const token = "ghp_notforterraform"
	for _, name := range []string{"GH_TOKEN", "GITHUB_TOKEN", "RUNNERCTL_APP_PRIVATE_KEY", "ACTIONS_ID_TOKEN_REQUEST_TOKEN", "MY_PAT"} {
		t.Setenv(name, token)
	}
	temp := os.Getenv("RUNNER_TEMP")
	engine := open(t, terraform.Options{})
	aws.Inject(lab.Fault{Action: "RunInstances", Hold: never})
	launch := launchInBackground(t.Context(), engine, plainOrder())
	aws.Await("RunInstances", 1)

	running := processesIn(temp)
	if len(running) != 2 {
		t.Errorf("%d processes, want Terraform and the provider", len(running))
	}
	for _, p := range running {
		visible := p.read("cmdline") + p.read("environ")
		if !strings.Contains(visible, "AWS_ENDPOINT_URL") || strings.Contains(visible, token) || strings.Contains(visible, userDataBase64) {
			t.Errorf("want AWS's variables and no secret in %q", visible)
		}
	}
	files := filesWithUserData(temp)
	if len(files) == 0 {
		t.Error("found no variables file")
	}
	for path, mode := range files {
		if dir, err := os.Stat(filepath.Dir(path)); err != nil || mode != 0o600 || dir.Mode().Perm() != 0o700 {
			t.Errorf("%s has mode %v, or its directory is not private", path, mode)
		}
	}

	if err := engine.Close(); err != nil {
		t.Error(err)
	}
	if got := <-launch; got.err == nil {
		t.Error("a launch succeeded that Close should have cancelled")
	}
	awaitNoProcesses(t, temp)
	if left, _ := os.ReadDir(temp); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
	if _, err := engine.Launch(t.Context(), plainOrder()); err == nil || !strings.Contains(err.Error(), "closed") {
		t.Errorf("a launch after Close got %v", err)
	}
}

// TestMain lets the test binary stand in for a runnerctl that is to be killed.
func TestMain(m *testing.M) {
	if os.Getenv("LAUNCH_UNTIL_KILLED") == "" {
		m.Run()
		return
	}
	engine, err := terraform.Open(context.Background(), terraform.Options{})
	if err == nil {
		_, err = engine.Launch(context.Background(), plainOrder())
	}
	panic(err)
}

func TestNothingOutlivesASIGKILLAndTheNextOpenSweepsTheSecret(t *testing.T) {
	aws := account(t)
	temp := os.Getenv("RUNNER_TEMP")
	aws.Inject(lab.Fault{Action: "RunInstances", Hold: never})
	victim := exec.CommandContext(t.Context(), os.Args[0])
	victim.Env, victim.Stderr = append(os.Environ(), "LAUNCH_UNTIL_KILLED=1"), os.Stderr
	if err := victim.Start(); err != nil {
		t.Fatal(err)
	}
	aws.Await("RunInstances", 1)

	if err := open(t, terraform.Options{}).Close(); err != nil || len(filesWithUserData(temp)) == 0 {
		t.Fatalf("got %v; a living process's work directory must be left alone", err)
	}
	if err := victim.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	_ = victim.Wait()
	awaitNoProcesses(t, temp)

	open(t, terraform.Options{})
	if files := filesWithUserData(temp); len(files) > 0 {
		t.Errorf("user data is still in %v", files)
	}
}
