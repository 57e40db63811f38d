//go:build lab

package setup

import (
	"slices"
	"strings"
	"testing"

	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/test/lab"
)

// It takes the steps of docs/setup.md.
func TestOneApplyTakesAnEmptyAccountToAFirstMachine(t *testing.T) {
	t.Parallel()
	m := newModule(t, "terraform", "us-west-2")

	out, err := m.apply(`
		repositories = ["*/*"]
		regions      = ["us-east-1a"]
		adopt        = ["all"]
		ledger_bucket = "s3://acme-ledger"
		ledger_days   = 7`)
	if err == nil || len(m.Calls("CreateRole")) > 0 {
		t.Fatalf("bad variables were applied:\n%s", out)
	}
	wantText(t, out, "Name each repository", "Name one region", "Give cml", "without s3://", "at least 32")

	_, err = m.applyByScript(`
		repositories = ["Acme/ml"]
		regions      = ["us-east-1", "us-west-2"]`)
	check(t, err)
	if n := len(m.Calls("CreateOpenIDConnectProvider")); n != 1 {
		t.Errorf("%d providers were made", n)
	}
	for _, name := range []string{"runnerctl", "runnerctl-cleanup"} {
		m.wantTrust(name, map[string]bool{
			"repo:Acme/ml:ref:refs/heads/main":           true,
			"repo:Acme@12/ml@34:environment:gpu":         true,
			"repo:Acme/ml-fork:ref:refs/heads/main":      false,
			"repo:Acme-labs@5/ml@6:ref:refs/heads/main":  false,
			"repo:Acme@12/web@7:ref:refs/heads/old/ml@1": false,
		})
	}
	scheduler := m.uploaded("CreateRole", "runnerctl-scheduler")
	from := func(account string) bool {
		return scheduler.allows(request{"sts:AssumeRole", "", conditionKeys{"aws:SourceAccount": {account}}})
	}
	if scheduler[0].Principal.Service != "scheduler.amazonaws.com" || !from(m.Account) || from("999999999999") {
		t.Errorf("the scheduler role's trust is %+v", scheduler)
	}
	for _, call := range m.Calls("PutRolePolicy") {
		if name := call.Params.Get("PolicyName"); !slices.Contains([]string{"launch", "cleanup", "scheduler"}, name) {
			t.Errorf("the policy %s was not asked for", name)
		}
	}

	if n := len(m.Calls("CreateInstanceProfile", "CreatePolicy", "PUT /runnerctl-ledger-"+m.Account)); n > 0 || strings.Contains(m.output("github_commands"), "LEDGER") {
		t.Errorf("%d calls made a profile, a policy or a bucket, or a ledger is set, although none was asked for", n)
	}

	roles := "arn:aws:iam::" + m.Account + ":role/runnerctl"
	wantText(t, m.output("github_commands"),
		"gh variable set RUNNERCTL_ROLE --repo Acme/ml --body "+roles+"\n",
		"gh variable set RUNNERCTL_CLEANUP_ROLE --repo Acme/ml --body "+roles+"-cleanup\n",
		"gh variable set RUNNERCTL_SCHEDULER_ROLE --repo Acme/ml --body "+m.output("scheduler_role_arn")+"\n",
		"gh secret set RUNNERCTL_GITHUB_TOKEN --repo Acme/ml\n")
	east, west := m.closedGroups("us-east-1"), m.closedGroups("us-west-2")
	if len(east) != 1 || len(west) != 1 {
		t.Fatalf("the regions have %d and %d groups", len(east), len(west))
	}

	github := sandbox.New(sandbox.Options{})
	check(t, github.Listen())
	defer github.Close()
	env := slices.Concat(m.env, github.GitHubEnv())
	m.Inject(lab.Fault{Action: "GetProducts", Refuse: "AccessDeniedException"}) // moto has no prices
	report := run(t, m.dir, env, lab.Binary(t), "doctor")
	wantText(t, strings.Join(strings.Fields(report), " "), *east[0].GroupId, "ok Terraform", "ok launch")
	if n := len(m.Instances(lab.Region)); n > 0 {
		t.Fatalf("doctor made %d instances", n)
	}

	// moto boots nothing, so the runner comes online once its machine exists.
	github.Before(sandbox.Match{Service: sandbox.GitHub}, func(sandbox.Call) {
		if slices.ContainsFunc(m.Calls("RunInstances"), func(c lab.Call) bool { return !c.Params.Has("DryRun") }) {
			github.Runners()[0].Connect()
		}
	})
	run(t, m.dir, env, lab.Binary(t), "start", "--scheduler-role", m.output("scheduler_role_arn"))
	if groups := m.Instances(lab.Region)[0].SecurityGroups; len(groups) != 1 || *groups[0].GroupId != *east[0].GroupId {
		t.Errorf("the machine is in %d groups, and not only in %s", len(groups), *east[0].GroupId)
	}
}

func TestAnAccountForServeAloneTrustsNoWorkflowAndHandsOutNoToken(t *testing.T) {
	t.Parallel()
	m := newModule(t, "tofu")
	_, err := m.apply(`regions = ["us-east-1"]`)
	check(t, err)
	roles := m.Calls("CreateRole", "CreateOpenIDConnectProvider")
	if len(roles) != 1 || roles[0].Params.Get("RoleName") != "runnerctl-scheduler" {
		t.Errorf("%d roles and providers were made, want the scheduler's role alone", len(roles))
	}
	if commands := m.output("github_commands"); commands != "" {
		t.Errorf("the module asks for:\n%s", commands)
	}
}
