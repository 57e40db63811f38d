//go:build lab

package setup

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/runnerctl/runnerctl/internal/sandbox"
)

// onSession asks about a session that the owner opened. The caller's own id is spelled as in the policy.
func onSession(action, owner string) request {
	return request{action, arn("ssm", "session/person-0123"), conditionKeys{"ssm:resourceTag/aws:ssmmessages:session-id": {owner}}}
}

func onTarget(action string, tags sandbox.Tags) request {
	r := request{action, arn("ec2", "instance/i-0123456789abcdef0"), conditionKeys{}}
	for key, value := range tags {
		r.context["ssm:resourceTag/"+key] = []string{value}
	}
	return r
}

// requestsOfShell is what shell asks, what doctor asks of Session Manager, and what AWS's plugin asks.
func requestsOfShell(t *testing.T) []request {
	r := newRecorder(t)
	tools := t.TempDir()
	check(t, os.WriteFile(filepath.Join(tools, "session-manager-plugin"), []byte("#!/bin/sh\n"), 0o700))
	r.env = append(r.env, "PATH="+tools)
	m := r.AddMachine(sandbox.MachineSpec{Region: "us-west-2", Age: time.Hour})
	m.SetProfile("runnerctl-machine")
	m.SetAgent(true)
	r.AddMachine(sandbox.MachineSpec{Region: "us-west-2"}).Terminate() // doctor tries its permissions on this one
	r.Advance(5 * time.Minute)

	r.runnerctl("doctor", "--region", "us-west-2", "--instance-profile", "runnerctl-machine")
	ofDoctor := slices.DeleteFunc(slices.Clone(r.recorded()), func(asked request) bool {
		return asked.action != "ssm:GetConnectionStatus" && asked.action != "ssm:StartSession"
	})
	before := len(r.recorded())
	r.runnerctl("shell", m.ID)
	// The plugin signs its connection, and resumes one that has dropped.
	ofPlugin := []request{onSession("ssmmessages:OpenDataChannel", "${aws:userid}"), onSession("ssm:ResumeSession", "${aws:userid}")}
	return slices.Concat(ofDoctor, r.recorded()[before:], ofPlugin)
}

func wantShell(t *testing.T, m module, requests []request) {
	made := m.Calls("CreatePolicy")
	if len(made) != 1 || made[0].Params.Get("PolicyName") != "runnerctl-shell" {
		t.Fatalf("the module made the policies %v", made)
	}
	person := parsePolicy(t, "shell", made[0].Params.Get("PolicyDocument"))
	wantExactly(t, "runnerctl-shell", person, requests)
	wantRefused(t, "runnerctl-shell", person, map[string]request{
		"enter another's instance": onTarget("ssm:StartSession", sandbox.Tags{"Name": "inference-prod"}),
		"forward a port":           {"ssm:StartSession", "arn:aws:ssm:us-east-1::document/AWS-StartPortForwardingSessionToRemoteHost", nil},
		"resume another's session": onSession("ssm:ResumeSession", "AROAOTHER:person"),
		"end another's session":    onSession("ssm:TerminateSession", "AROAOTHER:person"),
	})

	var actions []string
	for _, s := range m.role("runnerctl-machine") {
		actions = append(actions, s.Action...)
	}
	if diff := cmp.Diff([]string{
		"ssm:UpdateInstanceInformation", "ssmmessages:CreateControlChannel", "ssmmessages:CreateDataChannel",
		"ssmmessages:OpenControlChannel", "ssmmessages:OpenDataChannel",
	}, actions); diff != "" {
		t.Errorf("what a job may do in AWS (-want +got):\n%s", diff)
	}
	profile := m.Calls("AddRoleToInstanceProfile")[0].Params
	trusted := m.uploaded("CreateRole", "runnerctl-machine")[0].Principal.Service
	if profile.Get("InstanceProfileName") != m.output("instance_profile") || profile.Get("RoleName") != "runnerctl-machine" || trusted != "ec2.amazonaws.com" {
		t.Errorf("the profile is %v, and its role trusts %q", profile, trusted)
	}
}
