package main

import (
	"net/http"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/internal/sandbox"
)

func TestDoctorAndStartNameTheKindOfAccount(t *testing.T) {
	t.Run("the Free plan", func(t *testing.T) {
		w := healthyWorld(t)
		w.SetQuota("us-east-1", sandbox.QuotaOnDemandG, 0)
		examine(t, exitFailed).want(t, "failed quota | Free plan must first upgrade")

		w.Inject(sandbox.Match{Op: "RunInstances"}, sandbox.Fault{
			Code: "InvalidParameterCombination", Message: "The specified instance type is not eligible for Free Tier.",
		})
		found := examine(t, exitFailed)
		found.want(t, "failed launch | upgrade to a paid plan", "unchecked quota | a paid plan")
		mustLack(t, found.String(), "request-service-quota-increase")
		mustContain(t, invoke(t, exitBadInput, "start").stderr, "Free plan")
	})
	t.Run("a project", func(t *testing.T) {
		healthyWorld(t).DenyLaunch(sandbox.Denial{By: sandbox.ServiceControlPolicy, Market: sandbox.Spot})
		examine(t, exitFailed, "--market", "spot").want(t, "failed launch | activate advanced features")
		examine(t, exitDone, "--market", "spot-first").want(t, "warning launch | activate advanced features", "ok launch | (on-demand)")
		mustContain(t, invoke(t, exitBadInput, "start", "--market", "spot").stderr, `"project"`)
	})
}

func TestADenialInOnePlacementDoesNotMakeALackOfCapacityExit2(t *testing.T) {
	w := healthyWorld(t)
	w.DenyLaunch(sandbox.Denial{By: sandbox.ServiceControlPolicy, Market: sandbox.Spot})
	w.Refuse(sandbox.Refusal{})
	mustContain(t, invoke(t, exitFailed, "start", "--market", "spot-first").stderr, "InsufficientInstanceCapacity")
}

func TestAPassRepeatsThePolicyThatDeniedIt(t *testing.T) {
	w := healthyWorld(t)
	w.AddMachine(sandbox.MachineSpec{Deadline: -time.Hour, Age: 8 * time.Hour})
	w.DenyBy(sandbox.PermissionsBoundary, sandbox.Match{Op: "TerminateInstances"})
	out := invoke(t, exitFailed, "reconcile")
	mustContain(t, out.stdout+out.stderr, "no permissions boundary allows", "have the boundary changed")
	mustLack(t, out.stdout+out.stderr, "Allow ec2:TerminateInstances")
}

func TestDoctorAdvisesMoreQuotaOnlyBelowTwiceTheNeed(t *testing.T) {
	w := healthyWorld(t)
	w.SetQuota("us-east-1", sandbox.QuotaOnDemandG, 7)
	examine(t, exitDone).want(t, "ok quota | --desired-value 8")
	w.SetQuota("us-east-1", sandbox.QuotaOnDemandG, 8)
	mustLack(t, examine(t, exitDone).String(), "--desired-value")
}

func TestDoctorHoldsTheRepositoryAgainstTheRunnerGroup(t *testing.T) {
	w := healthyWorld(t)
	w.AddWorkflow(sandbox.Workflow{Path: cleanupPath}) // so that its scope is no failure
	w.AddRunnerGroup("acme", sandbox.RunnerGroup{Name: "Ours", Repos: []string{"acme/ml"}})
	w.AddRunnerGroup("acme", sandbox.RunnerGroup{Name: "Theirs", Repos: []string{"acme/web"}})
	examine(t, exitDone, "--org", "acme", "--runner-group", "Ours").want(t, `ok runner group | "Ours" takes the jobs of acme/ml`)
	examine(t, exitFailed, "--org", "acme", "--runner-group", "Theirs").want(t, `failed runner group | "Theirs" is for selected repositories`)
	examine(t, exitDone, "--org", "acme", "--runner-group", "Theirs", "--label", "gpu").want(t, "warning runner group")
}

func TestARefusalWithNoMessageNamesThePolicyAndOneWithAMessageTheToken(t *testing.T) {
	w := launchWorld(t)
	mend := w.Inject(sandbox.Match{Op: "GenerateJITConfig"}, sandbox.Fault{Status: http.StatusForbidden})
	refusal := invoke(t, exitBadInput, "start").stderr
	mustContain(t, refusal, "policy has disabled self-hosted runners", "--org")
	mustLack(t, refusal, "The token needs")
	mend()
	w.Inject(sandbox.Match{Op: "GenerateJITConfig"}, sandbox.Fault{Status: http.StatusForbidden, Message: "Resource not accessible by integration"})
	mustContain(t, invoke(t, exitBadInput, "start").stderr, "The token needs")
}
