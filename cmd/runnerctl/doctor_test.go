package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/examples"
	"github.com/runnerctl/runnerctl/internal/cli/doctor"
	"github.com/runnerctl/runnerctl/internal/sandbox"
)

const cleanupPath = ".github/workflows/" + examples.CleanupFile

// healthyWorld is one in which doctor finds nothing to warn of.
func healthyWorld(t *testing.T) *sandbox.World {
	t.Helper()
	w := newWorld(t, sandbox.Options{})
	setEnv(t, "RUNNERCTL_ENGINE=ec2", "PATH="+t.TempDir()) // no gh to log in with, and no git to ask
	w.AddSecurityGroup(sandbox.SecurityGroup{Name: "runnerctl"})
	w.AddMachine(sandbox.MachineSpec{}).Terminate()
	w.AddWorkflow(sandbox.Workflow{Path: ".github/workflows/gpu.yml", Content: examples.GPU})
	w.AddWorkflow(sandbox.Workflow{Path: cleanupPath, Content: examples.Cleanup})
	w.AddRun(sandbox.RunSpec{Workflow: examples.CleanupFile, Age: 10 * time.Minute, Conclusion: sandbox.Success})
	return w
}

type checkList []doctor.Check

func examine(t *testing.T, wantCode int, args ...string) checkList {
	t.Helper()
	document := decoded[doctorJSON](t, invoke(t, wantCode, append([]string{"doctor", "--json"}, args...)...).stdout)
	if document.Schema != 1 {
		t.Errorf("the schema is %d", document.Schema)
	}
	return document.Checks
}

// want takes "status name | part of the detail".
func (f checkList) want(t *testing.T, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		head, detail, _ := strings.Cut(want, " | ")
		if !slices.ContainsFunc(f, func(c doctor.Check) bool {
			return string(c.Status)+" "+c.Name == head && strings.Contains(c.Detail, detail)
		}) {
			t.Errorf("no check is %q:\n%s", want, f)
		}
	}
}

func (f checkList) String() string {
	var b strings.Builder
	for _, c := range f {
		b.WriteString(string(c.Status) + " " + c.Name + " | " + c.Detail + "\n")
	}
	return b.String()
}

func TestDoctorPassesAGoodSetUpAndLeavesNothing(t *testing.T) {
	w := healthyWorld(t)
	working := w.AddMachine(sandbox.MachineSpec{Working: true})
	instances, runners := len(w.Instances()), len(w.Runners())
	mustLack(t, examine(t, exitDone).String(), "warning ")
	examine(t, exitDone, "--disk-size=+0").want(t, "warning launch | pass --scratch")

	setEnv(t, "RUNNERCTL_SCRATCH=true") // as in the workflow that init writes
	found := examine(t, exitDone)
	found.want(t, "ok runners: write", "ok Actions: read", "ok Actions: write | optional", "ok Checks: read | optional",
		"ok AWS identity | "+sandbox.Account, "ok AWS permissions | ec2:TerminateInstances", "ok prices | $0.526", "ok quota | needs 4",
		"ok offerings | us-east-1c", "ok image | ami-", "ok network | 3 subnets", "ok launch | dry run",
		"ok cleanup workflow", "ok cleanup coverage", "unchecked schedules | optional")
	mustLack(t, found.String(), "warning ", "failed ")

	for _, call := range w.Calls().Writes() {
		if call.Op != "CreateRegistrationToken" && call.Status < 400 {
			t.Errorf("doctor made a change: %s", call)
		}
	}
	if len(w.Instances()) != instances || len(w.Runners()) != runners || w.Calls().Count(sandbox.Match{Target: working.ID}) > 0 {
		t.Error("doctor made something, or tried a call on a working machine")
	}
	mustContain(t, invoke(t, exitDone, "doctor").stdout, "RESULT", "14 ok, 0 warnings, 0 failed, 2 unchecked.")
}

func TestDoctorWithNoCredentialsAtAllReportsBoth(t *testing.T) {
	w := healthyWorld(t)
	setEnv(t, "GH_TOKEN=", "AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY=", "AWS_REGION=", "GITHUB_REPOSITORY=")
	found := examine(t, exitFailed)
	found.want(t, "failed GitHub access | --github-token", "failed AWS identity | aws sso login", "failed region | --region",
		"failed repository | --repo", "unchecked quota", "unchecked launch", "unchecked cleanup workflow")
	mustLack(t, "\n"+found.String(), "\nok ")
	if calls := w.Calls(); len(calls) > 0 {
		t.Errorf("it called %v", calls.Ops())
	}
}

func TestDoctorNamesEachFaultWithItsFix(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	type world = *sandbox.World
	deny := func(action string) func(world) { return func(w world) { w.Deny(action) } }
	grant := func(p sandbox.Permission, level sandbox.Access) func(world) {
		return func(w world) { w.Grant(p, level) }
	}
	quota := func(code string, vcpus int) func(world) {
		return func(w world) { w.SetQuota("us-east-1", code, vcpus) }
	}
	cleanup := func(old, replacement string) func(world) {
		return func(w world) {
			w.AddWorkflow(sandbox.Workflow{Path: cleanupPath, Content: strings.ReplaceAll(examples.Cleanup, old, replacement)})
		}
	}
	const role = "--scheduler-role arn:aws:iam::123456789012:role/runnerctl-scheduler"

	for name, c := range map[string]struct {
		spoil func(world)
		args  string
		want  string // checks, one to a line; the exit code follows from them
	}{
		"a revoked token hides nothing of AWS": {func(w world) { w.RevokeToken(sandbox.Token) }, "", "failed runners: write | replace it\nok launch"},
		"a repository out of sight":            {func(w world) { w.Hide("acme/ml") }, "", "failed runners: write | 404\nunchecked Actions: write\nunchecked Checks: read"},
		"runners can only be read":             {grant(sandbox.Administration, sandbox.Read), "", `failed runners: write | "Administration: write"`},
		"the organization's runners":           {grant(sandbox.OrgRunners, sandbox.NoAccess), "--org acme", `failed runners: write | "Self-hosted runners: write"`},
		"an organization, from elsewhere":      {func(w world) { w.AddScope("other") }, "--org other", "ok runners: write\nunchecked Actions: read | clone"},
		"no Actions":                           {grant(sandbox.Actions, sandbox.NoAccess), "", "failed Actions: read | \"Actions: read\"\nunchecked cleanup workflow"},
		"Actions can only be read":             {grant(sandbox.Actions, sandbox.Read), "", "warning Actions: write | --retries"},
		"and retries are asked for":            {grant(sandbox.Actions, sandbox.Read), "--retries 2", `failed Actions: write | "Actions: write"`},
		"no Checks":                            {grant(sandbox.Checks, sandbox.NoAccess), "", "warning Checks: read | classic token"},
		"and retries lose one cause":           {grant(sandbox.Checks, sandbox.NoAccess), "--retries 1", "warning Checks: read | cannot see a plain `exit 75`"},
		"GitHub fails a probe":                 {func(w world) { w.Inject(sandbox.Match{Op: "CancelRun"}, sandbox.Fault{Status: 500}) }, "", "unchecked Actions: write | 500"},

		"a region that is not enabled": {nil, "--region ap-east-1", "failed AWS identity | region is enabled\nok runners: write"},
		"regions cannot be listed":     {deny("ec2:DescribeRegions"), "--region all", "failed region | ec2:DescribeRegions"},
		"no listing":                   {deny("ec2:DescribeInstances"), "", "failed AWS permissions | Allow ec2:DescribeInstances"},
		"no launching":                 {deny("ec2:RunInstances"), "", "failed launch | Allow ec2:RunInstances\nok image"},
		"no terminating":               {deny("ec2:TerminateInstances"), "", "failed AWS permissions | Allow ec2:TerminateInstances"},
		"no tagging":                   {deny("ec2:CreateTags"), "", "failed AWS permissions | Allow ec2:CreateTags"},
		"no untagging":                 {deny("ec2:DeleteTags"), "", "failed AWS permissions | Allow ec2:DeleteTags"},
		"no console":                   {deny("ec2:GetConsoleOutput"), "", "warning AWS permissions | Allow ec2:GetConsoleOutput"},
		"no machine to try on":         {func(w world) { w.Advance(3 * time.Hour); w.Deny("ec2:CreateTags") }, "", "unchecked AWS permissions | ec2:TerminateInstances, ec2:CreateTags"},
		"no prices":                    {deny("pricing:*"), "", "warning prices | Allow pricing:GetProducts"},
		"no schedules":                 {deny("scheduler:*"), role, "failed schedules | Allow scheduler:GetSchedule"},
		"schedules have no dry run":    {nil, role, "unchecked schedules | no dry run"},

		"a new account's quota":      {quota(sandbox.QuotaOnDemandG, 0), "", "failed quota | --quota-code L-DB2E81BA --desired-value 8"},
		"a quota that is just met":   {quota(sandbox.QuotaOnDemandG, 8), "--count 2", "ok quota | needs 8. Ask for twice that"},
		"too small for the count":    {quota(sandbox.QuotaOnDemandG, 8), "--count 3", "failed quota | --desired-value 24"},
		"the spot quota":             {quota(sandbox.QuotaSpotG, 0), "--market spot", "failed quota | L-3819A6DF"},
		"a market to fall back on":   {quota(sandbox.QuotaSpotG, 0), "--market spot-first", "warning quota | L-3819A6DF\nok quota | On-Demand"},
		"the quota cannot be read":   {deny("servicequotas:*"), "", "unchecked quota | console.aws.amazon.com"},
		"a type that is not offered": {func(w world) { w.StopOffering("us-east-1", "g4dn.xlarge") }, "", "failed launch | --instance-type\nunchecked dry run"},
		"offerings cannot be read":   {deny("ec2:DescribeInstanceTypeOfferings"), "", "unchecked offerings | Allow ec2:DescribeInstanceTypeOfferings"},
		"an image that is not there": {nil, "--image ami-00000000", "failed launch | there is no ami-00000000\nunchecked image"},
		"no default VPC":             {func(w world) { w.RemoveDefaultVPC("us-east-1") }, "", "failed launch | create-default-vpc\nunchecked network"},
		"a subnet with no way out":   {func(w world) { w.AddSubnet(sandbox.Subnet{ID: "subnet-0000000a", Route: sandbox.NoRoute}) }, "--subnet subnet-0000000a", "failed launch | no route out"},
		"a way out that is hidden":   {func(w world) { w.AddSubnet(sandbox.Subnet{ID: "subnet-0000000a", Route: sandbox.TransitGateway}) }, "--subnet subnet-0000000a", "unchecked network | only a launch"},
		"routes cannot be read":      {deny("ec2:DescribeRouteTables"), "", "unchecked network | Allow ec2:DescribeRouteTables"},
		"no Terraform":               {nil, "--engine terraform --terraform no-such-program", "failed Terraform | --terraform\nok launch"},
		"settings that clash":        {nil, "--reuse-idle", "failed launch | --jobs many"},

		"no cleanup workflow":   {cleanup("mode: reconcile", "mode: list"), "", "warning cleanup workflow | runnerctl init"},
		"an empty file":         {func(w world) { w.AddWorkflow(sandbox.Workflow{Path: cleanupPath}) }, "", "warning cleanup workflow | runnerctl init"},
		"one that only reports": {cleanup("mode: reconcile", "mode: reconcile\n          dry-run: true"), "", "warning cleanup workflow | runnerctl init"},
		"one with no schedule":  {cleanup("  schedule:", "  push:"), "", "warning cleanup workflow | no schedule"},
		"one that GitHub turned off": {func(w world) {
			w.AddWorkflow(sandbox.Workflow{Path: cleanupPath, Content: examples.Cleanup, State: "disabled_inactivity"})
		}, "", "failed cleanup workflow | gh workflow enable runnerctl-cleanup.yml --repo acme/ml"},
		"one of another name that never ran": {func(w world) {
			w.AddWorkflow(sandbox.Workflow{Path: ".github/workflows/reap.yml", Content: examples.Cleanup})
		}, "", "warning cleanup workflow | gh workflow run reap.yml"},
		"one that last ran days ago": {func(w world) {
			w.AddWorkflow(sandbox.Workflow{Path: ".github/workflows/reap.yml", Content: examples.Cleanup})
			w.AddRun(sandbox.RunSpec{Workflow: "reap.yml", Age: 72 * time.Hour, Conclusion: sandbox.Success})
		}, "", "failed cleanup workflow | last ran 3d ago"},
		"one that fails": {func(w world) {
			w.AddRun(sandbox.RunSpec{Workflow: examples.CleanupFile, Conclusion: sandbox.Failure})
		}, "", "warning cleanup workflow | /actions/runs/"},
		"a region that it misses":      {nil, "--region us-east-1,us-west-2", "failed cleanup coverage | `region: us-east-1,us-west-2`"},
		"a scope that it misses":       {nil, "--org acme", "failed cleanup coverage | `org: acme`"},
		"it covers all":                {cleanup(" region: us-east-1", " region: ALL\n          org: Acme"), "--org acme --region us-west-2", "ok cleanup coverage"},
		"its region is an expression":  {cleanup(" region: us-east-1", " region: ${{ vars.REGION }}"), "", "unchecked cleanup coverage | expression"},
		"workflow files are not shown": {grant(sandbox.Contents, sandbox.NoAccess), "", "ok cleanup workflow\nunchecked cleanup coverage | \"Contents: read\""},

		"everything at once": {func(w world) {
			w.GrantReadOnly()
			w.SetQuota("us-east-1", sandbox.QuotaOnDemandG, 0)
			w.Deny("ec2:TerminateInstances")
			w.RemoveDefaultVPC("us-east-1")
		}, "", "failed runners: write\nfailed quota\nfailed AWS permissions\nfailed launch"},
	} {
		t.Run(name, func(t *testing.T) {
			w := healthyWorld(t)
			if c.spoil != nil {
				c.spoil(w)
			}
			code := exitDone
			if strings.Contains(c.want, "failed ") {
				code = exitFailed
			}
			examine(t, code, strings.Fields(c.args)...).want(t, strings.Split(c.want, "\n")...)
		})
	}
}

func TestDoctorReportsABrokenAWSConfigurationAndGoesOn(t *testing.T) {
	healthyWorld(t)
	config := filepath.Join(t.TempDir(), "config")
	if err := os.WriteFile(config, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	setEnv(t, "AWS_CONFIG_FILE="+config, "AWS_PROFILE=gone")
	examine(t, exitFailed).want(t, "failed AWS identity | AWS_PROFILE", "ok runners: write")
}
