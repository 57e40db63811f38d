//go:build lab

package setup

import (
	"fmt"
	"net/url"
	"slices"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/test/lab"
)

// This account has an OIDC provider already, and asks for every option.
func TestTheRolesAllowWhatRunnerctlAsksAndNoMore(t *testing.T) {
	m := newModule(t, "tofu")
	callIAM(t, m.AWS, url.Values{"Action": {"CreateOpenIDConnectProvider"}, "Url": {"https://" + issuer}, "ClientIDList.member.1": {"sts.amazonaws.com"}})
	vpc, err := m.EC2(lab.Region).CreateVpc(t.Context(), &ec2.CreateVpcInput{CidrBlock: new("10.1.0.0/16")})
	check(t, err)

	applied := make(chan error, 1)
	go func() {
		_, err := m.apply(fmt.Sprintf(`
			repositories         = ["acme@12/ml@34"]
			regions              = ["us-east-1"]
			vpcs                 = { %q = "us-east-1" }
			create_oidc_provider = false
			launch_from          = ["environment:gpu"]
			instance_role_arns   = [%q]
			kms_key_arns         = [%q]
			grant_keys_to_spot   = false
			shell                = true
			ledger               = true
			ledger_bucket        = "acme-ledger"
			adopt                = ["cml", "ec2-gha", %q]`, *vpc.Vpc.VpcId, instanceRole, diskKey, adoptedTag))
		applied <- err
	}()
	toClean := cleaning(t).recorded()
	toAdopt := adopting(t).recorded()
	toLaunch := slices.Concat(launching(t).recorded(), requestsOfLateTags(t), requestsOfTerraform(t))
	toRecord, toEnter := requestsOfLedger(t), requestsOfShell(t)
	check(t, <-applied)
	toLaunch = append(toLaunch, passRole(m.output("machine_role_arn"), "ec2"))

	if n := len(m.Calls("CreateOpenIDConnectProvider")); n != 1 {
		t.Errorf("the module made %d providers beside the account's", n-1)
	}
	if n := len(m.closedGroups(lab.Region)); n != 2 {
		t.Errorf("two VPCs have %d groups", n)
	}
	wantText(t, m.output("github_commands"), "--repo acme/ml ")
	m.wantTrust("runnerctl", map[string]bool{
		"repo:acme@12/ml@34:environment:gpu":     true,
		"repo:acme@12/ml@34:ref:refs/heads/main": false,
		"repo:acme@99/ml@98:environment:gpu":     false,
		"repo:acme/ml:environment:gpu":           false,
	})
	m.wantTrust("runnerctl-cleanup", map[string]bool{"repo:acme@12/ml@34:ref:refs/heads/main": true})

	for name, requests := range map[string][]request{
		"runnerctl":           slices.Concat(toLaunch, toClean, toRecord),
		"runnerctl-cleanup":   slices.Concat(toClean, toAdopt, toRecord),
		"runnerctl-scheduler": requestsOfSchedules(t),
	} {
		wantExactly(t, name, m.role(name), requests)
	}
	wantRefusals(t, m)
	wantShell(t, m, toEnter)
	wantLedger(t, m)
}

func wantExactly(t *testing.T, name string, ro role, requests []request) {
	t.Helper()
	wantAllowed(t, name, ro, requests)
	for _, grant := range ro.unused(requests) {
		t.Errorf("%s never uses %s", name, grant)
	}
}

func wantAllowed(t *testing.T, name string, ro role, requests []request) {
	t.Helper()
	if len(requests) == 0 {
		t.Errorf("nothing was asked of %s", name)
	}
	for _, r := range requests {
		if !ro.allows(r) {
			t.Errorf("%s lacks %s on %s, given %v", name, r.action, r.resource, r.context)
		}
	}
}

func with(r request, key string, values ...string) request {
	r.context[key] = values
	return r
}

// refusedToAll is what no role of ours may do.
func refusedToAll() map[string]request {
	ours, theirs := sandbox.Tags{"runnerctl:schema": "1"}, sandbox.Tags{"Name": "inference-prod", "Id": "7"}
	return map[string]request{
		"end another's instance":            onInstance("ec2:TerminateInstances", theirs),
		"end a machine of a later format":   onInstance("ec2:TerminateInstances", sandbox.Tags{"runnerctl:schema": "2"}),
		"read another's user data":          onInstance("ec2:DescribeInstanceAttribute", theirs),
		"read another's console":            onInstance("ec2:GetConsoleOutput", theirs),
		"claim another's instance":          with(onInstance("ec2:CreateTags", theirs), "aws:TagKeys", "runnerctl:schema"),
		"claim an adopted instance":         with(onInstance("ec2:CreateTags", sandbox.Tags{"Id": "cml-1"}), "aws:TagKeys", "runnerctl:schema"),
		"disown a machine":                  with(onInstance("ec2:DeleteTags", ours), "aws:TagKeys", "runnerctl:schema"),
		"remove all of a machine's tags":    onInstance("ec2:DeleteTags", ours),
		"make a power-off a stop":           with(onInstance("ec2:ModifyInstanceAttribute", ours), "ec2:Attribute/InstanceInitiatedShutdownBehavior", "stop"),
		"protect a machine":                 with(onInstance("ec2:ModifyInstanceAttribute", ours), "ec2:Attribute/DisableApiTermination", "true"),
		"launch without the tag":            onInstance("ec2:RunInstances", nil),
		"pass another role to a machine":    passRole("arn:aws:iam::"+sandbox.Account+":role/admin", "ec2"),
		"pass another role to a schedule":   passRole(instanceRole, "scheduler"),
		"pass the scheduler's to a machine": passRole(schedulerRole, "ec2"),
		"read any parameter":                {"ssm:GetParameter", arn("ssm", "parameter/prod/password"), nil},
		"list any parameters":               {"ssm:GetParametersByPath", arn("ssm", "parameter/runnerctl"), nil},
		"write any parameter":               {"ssm:PutParameter", arn("ssm", "parameter/prod/password"), nil},
		"choose the machines' image":        {"ssm:PutParameter", arn("ssm", "parameter/runnerctl/image"), nil},
		"remove another's schedule":         {"scheduler:DeleteSchedule", arn("scheduler", "schedule/default/backup"), nil},
		"use the key directly":              {"kms:Decrypt", diskKey, nil},
		"read a secret":                     {"secretsmanager:GetSecretValue", arn("secretsmanager", "secret:runnerctl-serve/github-AbCdEf"), nil},
		"open a shell":                      onTarget("ssm:StartSession", ours),
		"delete from the ledger":            {"s3:DeleteObject", ledgerObject, nil},
		"write beside the ledger":           addObject(ledgerBucket + "/ledger-2/entry.json"),
		"overwrite an entry":                {"s3:PutObject", ledgerObject, nil},
	}
}

func wantRefused(t *testing.T, name string, ro role, refused map[string]request) {
	t.Helper()
	for what, r := range refused {
		if ro.allows(r) {
			t.Errorf("%s may %s", name, what)
		}
	}
}

func wantRefusals(t *testing.T, m module) {
	ours, refused := sandbox.Tags{"runnerctl:schema": "1"}, refusedToAll()
	refuse := func(name string) { wantRefused(t, name, m.role(name), refused) }
	refuse("runnerctl")
	refused["launch"] = with(onInstance("ec2:RunInstances", nil), "aws:RequestTag/runnerctl:schema", "1")
	refused["move a deadline"] = with(onInstance("ec2:CreateTags", ours), "aws:TagKeys", "runnerctl:deadline")
	refused["read a machine's user data"] = onInstance("ec2:DescribeInstanceAttribute", ours)
	refuse("runnerctl-cleanup")
	refused["write to the ledger"] = addObject(ledgerObject)
	refuse("runnerctl-scheduler")
	refuse("runnerctl-machine")
}
