//go:build unix

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/internal/sandbox"
)

// installPlugin makes a session-manager-plugin the only program on PATH. It opens no session,
// but prints how it was called. test/shell has the real one.
func installPlugin(t *testing.T, version string) {
	t.Helper()
	dir := t.TempDir()
	script := fmt.Sprintf("#!/bin/sh\n[ $1 = --version ] && echo %s && exit\necho \"arguments: $*\"\necho \"variable: $AWS_SSM_START_SESSION_RESPONSE\"\n", version)
	if err := os.WriteFile(filepath.Join(dir, "session-manager-plugin"), []byte(script), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir)
}

func shellWorld(t *testing.T) *sandbox.World {
	t.Helper()
	w := newWorld(t, sandbox.Options{})
	installPlugin(t, "1.2.764.0")
	return w
}

func reachableMachine(w *sandbox.World, spec sandbox.MachineSpec) *sandbox.Instance {
	m := w.AddMachine(spec)
	m.SetProfile("runnerctl-machine")
	m.SetAgent(true)
	return m
}

func TestShellFindsAMachineByAnyOfItsNamesAndKeepsTheTokenOffTheCommandLine(t *testing.T) {
	w := shellWorld(t)
	run := w.AddRun(sandbox.RunSpec{})
	m := reachableMachine(w, sandbox.MachineSpec{Run: run, Label: "nightly", Region: "eu-west-1"})
	reachableMachine(w, sandbox.MachineSpec{Run: run}).Terminate()
	reachableMachine(w, sandbox.MachineSpec{Working: true})
	setEnv(t, "GITHUB_REPOSITORY=", "AWS_REGION=", "AWS_DEFAULT_REGION=")

	for n, args := range [][]string{
		{m.ID}, {m.ID, "--region", "us-east-1"}, {" " + strings.ToUpper(m.ID) + "\r"}, {"Nightly"}, {m.Runner().Name},
		{run.URL()}, {strings.TrimPrefix(run.URL(), "https://") + "/job/7?pr=1"}, {m.ID, "--"},
	} {
		out := invoke(t, exitDone, append([]string{"shell"}, args...)...)
		session := m.Sessions()[len(m.Sessions())-1]
		arguments, variable, _ := strings.Cut(out.stdout, "\n")
		mustContain(t, arguments, "AWS_SSM_START_SESSION_RESPONSE eu-west-1 StartSession", m.ID)
		mustContain(t, variable, `"TokenValue":"`+session.Token)
		mustLack(t, arguments+out.stderr, session.Token)
		if !session.Ended || len(m.Sessions()) != n+1 {
			t.Errorf("%q left the session %+v", args, session)
		}
	}
	if n := w.Calls().Count(sandbox.Match{Service: sandbox.GitHub}); n > 0 {
		t.Errorf("GitHub got %d calls", n)
	}
}

func TestShellNamesWhatIsMissing(t *testing.T) {
	type scene = func(*testing.T, *sandbox.World, *sandbox.Instance)
	for name, c := range map[string]struct {
		arrange scene
		code    int
		says    string
	}{
		"the plugin":      {func(t *testing.T, _ *sandbox.World, _ *sandbox.Instance) { t.Setenv("PATH", "") }, exitBadInput, "session-manager-plugin is not on PATH: install it"},
		"a recent plugin": {func(t *testing.T, _ *sandbox.World, _ *sandbox.Instance) { installPlugin(t, "1.2.707.0") }, exitBadInput, "install 1.2.764.0 or later"},
		"the profile": {func(_ *testing.T, _ *sandbox.World, m *sandbox.Instance) { m.SetProfile(""); m.SetAgent(false) },
			exitFailed, "has no instance profile, so Session Manager cannot reach it: set shell = true"},
		"the agent": {func(_ *testing.T, _ *sandbox.World, m *sandbox.Instance) { m.SetAgent(false) }, exitFailed, "its SSM agent is not connected, 30m after its launch"},
		"the permission": {func(_ *testing.T, w *sandbox.World, _ *sandbox.Instance) { w.Deny("ssm:StartSession") },
			exitFailed, "AWS denied ssm:StartSession: set shell = true in terraform/setup, apply it, and attach its policy runnerctl-shell"},
		"the permission to look": {func(_ *testing.T, w *sandbox.World, _ *sandbox.Instance) { w.Deny("ec2:DescribeInstances") }, exitFailed, "AWS denied ec2:DescribeInstances: set"},
		"the organization's leave": {func(_ *testing.T, w *sandbox.World, _ *sandbox.Instance) {
			w.DenyBy(sandbox.ServiceControlPolicy, sandbox.Match{Op: "StartSession"})
		}, exitFailed, "No IAM policy overrules"},
		"a running machine": {func(_ *testing.T, _ *sandbox.World, m *sandbox.Instance) { m.Terminate() }, exitFailed, "--hold-on-failure 30m"},
		"a machine of ours": {func(_ *testing.T, _ *sandbox.World, m *sandbox.Instance) { m.DeleteTag("runnerctl:schema") }, exitFailed, "no machine of runnerctl's"},
	} {
		t.Run(name, func(t *testing.T) {
			w := shellWorld(t)
			m := reachableMachine(w, sandbox.MachineSpec{})
			c.arrange(t, w, m)
			mustContain(t, invoke(t, c.code, "shell", m.ID).stderr, c.says)
			if opened := m.Sessions(); len(opened) > 0 {
				t.Errorf("it opened %+v", opened)
			}
		})
	}
}

func TestShellWaitsForTheAgentOfANewMachine(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	w := shellWorld(t)
	m := w.AddMachine(sandbox.MachineSpec{Age: time.Second})
	m.SetProfile("runnerctl-machine")
	w.AfterNext(sandbox.Match{Op: "StartSession"}, func(sandbox.Call) { m.SetAgent(true) })
	mustContain(t, invoke(t, exitDone, "shell", m.ID).stderr, "is not online yet; waiting up to")
}

func TestShellNeedsNoProfileWhereTheAccountManagesEveryMachine(t *testing.T) {
	w := shellWorld(t)
	m := w.AddMachine(sandbox.MachineSpec{})
	m.SetAgent(true)
	mustContain(t, invoke(t, exitDone, "shell", m.ID).stdout, m.ID)
}

func TestShellDoesNotChooseBetweenMachines(t *testing.T) {
	w := shellWorld(t)
	ml, web := reachableMachine(w, sandbox.MachineSpec{Label: "gpu"}), reachableMachine(w, sandbox.MachineSpec{Label: "gpu", Scope: "acme"})
	mustContain(t, invoke(t, exitBadInput, "shell", "gpu").stderr, `2 machines answer to "gpu"`, ml.ID, web.ID)
	mustContain(t, invoke(t, exitDone, "shell", "gpu", "--org", "acme").stdout, web.ID)
}

func TestShellRefusesBadArgumentsBeforeAnyCall(t *testing.T) {
	w := shellWorld(t)
	for says, args := range map[string][]string{
		"needs an instance id":             {"--", "ls"},
		"`runnerctl list` shows":           {},
		"runnerctl shell gpu -- ls models": {"gpu", "ls", "models"},
		"is empty":                         {"gpu", "--", " "},
		"only UTF-8":                       {"gpu", "--", "cat", "\xff"},
		"a session takes 60000":            {"gpu", "--", strings.Repeat("x", 60_000)},
	} {
		mustContain(t, invoke(t, exitBadInput, append([]string{"shell"}, args...)...).stderr, says)
	}
	if calls := w.Calls(); len(calls) > 0 {
		t.Errorf("it called %v", calls)
	}
}

func TestACommandThatNeverRanFailsAlthoughThePluginExitsZero(t *testing.T) {
	w := shellWorld(t)
	m := reachableMachine(w, sandbox.MachineSpec{})
	mustContain(t, invoke(t, exitFailed, "shell", m.ID, "--", "true").stderr, "did not start the command. The plugin said: arguments:")
}

func TestDoctorChecksEachPieceOfAShell(t *testing.T) {
	w := healthyWorld(t)
	withProfile := []string{"--instance-profile", "runnerctl-machine"}
	examine(t, exitDone).want(t, "unchecked shell profile | needs --instance-profile")
	examine(t, exitDone, "--hold-on-failure", "30m").want(t, "warning shell profile | nobody can get into")
	examine(t, exitDone, withProfile...).want(t, "warning shell plugin | not on PATH", "unchecked shell agent | needs a machine")

	installPlugin(t, "1.2.814.0")
	w.Advance(2 * time.Minute) // the ended machine has shut down
	m := reachableMachine(w, sandbox.MachineSpec{})
	examine(t, exitDone, withProfile...).want(t, "ok shell plugin | 1.2.814.0", "ok shell permission | ssm:StartSession", "ok shell agent | "+m.ID)
	if opened := m.Sessions(); len(opened) > 0 {
		t.Errorf("doctor opened %+v", opened)
	}

	m.SetAgent(false)
	w.Deny("ssm:StartSession")
	examine(t, exitDone, withProfile...).want(t, "warning shell permission | runnerctl-shell", "warning shell agent | machine.json")

	inActions(t)
	setEnv(t, w.AddRun(sandbox.RunSpec{}).Env()...)
	examine(t, exitDone, withProfile...).want(t, "unchecked shell permission | run doctor there")
}

func TestAKeyWarnsUnlessAGroupLetsSSHIn(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	w := launchWorld(t)
	w.AddKeyPair("us-east-1", "laptop")
	closed := w.AddSecurityGroup(sandbox.SecurityGroup{Name: "runnerctl"})
	web, ssh := w.AddSecurityGroup(sandbox.SecurityGroup{OpenPorts: []int{443}}), w.AddSecurityGroup(sandbox.SecurityGroup{OpenPorts: []int{22}})
	const warning = "--key-name is of no use"
	mustContain(t, invoke(t, exitDone, "start", "--key-name", "laptop").stderr, warning, closed, "runnerctl shell")
	mustContain(t, invoke(t, exitDone, "start", "--key-name", "laptop", "--security-group", web).stderr, warning, web)
	mustLack(t, invoke(t, exitDone, "start", "--key-name", "laptop", "--security-group", web+","+ssh).stderr, warning)
	mustLack(t, invoke(t, exitDone, "start").stderr, warning)
}
