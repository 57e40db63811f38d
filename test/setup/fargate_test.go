//go:build lab

package setup

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/test/lab"
)

// newCaller is a configuration of a user's own, which calls terraform/serve as docs/setup.md does and then has more.
func newCaller(t *testing.T, more string) module {
	t.Helper()
	example := regexp.MustCompile("(?s)```hcl\n([^`]*terraform/serve[^`]*)```").FindStringSubmatch(read(t, lab.Root(), "docs", "setup.md"))
	if example == nil {
		t.Fatal("docs/setup.md does not call terraform/serve")
	}
	m := emptyModule(t, "terraform")
	for _, name := range []string{"serve", "setup"} {
		check(t, os.CopyFS(filepath.Join(m.dir, "terraform", name), os.DirFS(filepath.Join(lab.Root(), "terraform", name))))
	}
	write(t, filepath.Join(m.dir, "main.tf"), strings.NewReplacer(
		"github.com/OWNER/runnerctl//terraform/serve?ref=v1.2.3", "./terraform/serve", "us-east-2", lab.Region, "OWNER", "tools").Replace(example[1]))
	write(t, filepath.Join(m.dir, "more.tf"), more)
	write(t, filepath.Join(m.dir, "runnerctl.yml"), read(t, lab.Root(), "examples", "serve", "runnerctl.yml"))
	run(t, m.dir, m.env, m.tool, "init", "-no-color")
	callIAM(t, m.AWS, url.Values{"Action": {"CreateRole"}, "RoleName": {"runnerctl-scheduler"}, "AssumeRolePolicyDocument": {"{}"}})
	return m
}

func serveModule(name, settings string) string {
	return fmt.Sprintf("\nmodule %q {\nsource = \"./terraform/serve\"\nname = %[1]q\n%s\n}\n", name, settings)
}

func TestTheServeModuleRefusesMistakesBeforeItMakesAnything(t *testing.T) {
	t.Parallel()
	m := newCaller(t, serveModule("wrong", `
		image       = "https://ghcr.io/tools/runnerctl"
		config      = ".github/runnerctl.yml"
		repo        = "https://github.com/acme/ml"
		ledger      = "/var/lib/ledger"
		budget      = 0
		environment = { GH_TOKEN = "ghp_0123" }`))
	wantRefusal := func(texts ...string) {
		t.Helper()
		out, err := m.apply("")
		if made := m.Calls("CreateCluster", "CreateSecret"); err == nil || len(made) > 0 {
			t.Fatalf("bad variables were applied:\n%s", out)
		}
		wantText(t, strings.Join(strings.Fields(out), " "), texts...)
	}
	wantRefusal("no https://", "text, not its path", "with no host", "A folder would be lost", "more than 0", "A secret here would be in Terraform's state")

	write(t, filepath.Join(m.dir, "more.tf"), serveModule("wrong", `
		image  = "ghcr.io/tools/runnerctl:v1.2.3"
		config = "pools: {gpu: {engine: 'terraform'}}"
		config_repo = "acme/infra"
		budget = 500`))
	wantRefusal("Set one of repo and org", "Set one of config and config_repo", "A budget is counted in the ledger", "Set terraform_engine = true")
}

// One apply makes three services: that of the docs, one with every option for the EC2 engine, and one for Terraform's.
func TestServeWorksAsTheModuleRunsItAndItsRoleAllowsNoMore(t *testing.T) {
	r := newRecorder(t)
	pools := addPools(r)
	forMachines := fmt.Sprintf("instance_role_arns = [%q]\nkms_key_arns = [%q]\n", instanceRole, diskKey)
	m := newCaller(t, serveModule("full", forMachines+fmt.Sprintf(`
		image       = "ghcr.io/tools/runnerctl:v1.2.3"
		config      = file("pools.yml")
		repo        = "acme/ml"
		ledger      = %q
		budget      = 499.5
		notify      = true
		environment = { RUNNERCTL_WATCH = "1s" }`, ledgerAddress),
	)+serveModule("engine", forMachines+fmt.Sprintf(`
		image            = "%s.dkr.ecr.us-east-1.amazonaws.com/tools/runnerctl:v1.2.3"
		config           = "pools: {gpu: {engine: terraform}}"
		org              = "acme"
		app_id           = 1234567
		ledger           = "%s/"
		terraform_engine = true`, sandbox.Account, ledgerAddress)))
	write(t, filepath.Join(m.dir, "pools.yml"), pools)
	applied := make(chan error, 1)
	go func() {
		_, err := m.apply("")
		applied <- err
	}()
	ofTerraform := slices.Concat(requestsOfLateTags(t), requestsOfTerraform(t))
	check(t, <-applied)

	r.role = m.role("full")
	serving(r, m.task("full"))
	wantExactly(t, "full", r.role, r.recorded())
	wantExactly(t, "engine", m.role("engine"), slices.Concat(r.recorded(), ofTerraform))

	for _, name := range []string{"runnerctl-serve", "full", "engine"} {
		wantServeRefused(t, name, m.role(name))
		wantOnlyECSReadsSecrets(t, m, name)
		wantNoWayIn(t, m, name)
	}
	for _, service := range bodies[struct {
		ServiceName             string
		DeploymentConfiguration struct {
			DeploymentCircuitBreaker struct{ Enable, Rollback bool }
		}
	}](m, "CreateService") {
		if breaker := service.DeploymentConfiguration.DeploymentCircuitBreaker; !breaker.Enable || !breaker.Rollback {
			t.Errorf("a deployment of %s whose task exits would not be rolled back", service.ServiceName)
		}
	}
	engine := m.task("engine")
	if !slices.Contains(engine.Environment, variable{"RUNNERCTL_APP_ID", "1234567"}) || engine.Secrets[0].Name != "RUNNERCTL_APP_PRIVATE_KEY" || engine.ReadonlyRootFilesystem {
		t.Errorf("the task of an App, with Terraform, is %+v", engine)
	}
	wantText(t, m.output("store_credential"), "--secret-id runnerctl-serve/github --secret-string file:///dev/stdin", "--service runnerctl-serve --force-new-deployment")
}

type variable struct{ Name, Value string }

// A container is the part of a task definition that decides how serve runs.
type container struct {
	Image                  string
	Command                []string
	Environment            []variable
	Secrets                []struct{ Name, ValueFrom string }
	PortMappings           []struct{ ContainerPort int }
	StopTimeout            int
	ReadonlyRootFilesystem bool
	LogConfiguration       struct{ Options map[string]string }
}

// bodies decodes the calls of an API that speaks JSON.
func bodies[T any](m module, action string) []T {
	calls := m.Calls(action)
	all := make([]T, len(calls))
	for i, call := range calls {
		check(m.t, json.Unmarshal(call.Body, &all[i]))
	}
	return all
}

func (m module) task(family string) container {
	for _, task := range bodies[struct {
		Family, TaskRoleArn, ExecutionRoleArn string
		ContainerDefinitions                  []container
	}](m, "RegisterTaskDefinition") {
		if task.Family == family && task.TaskRoleArn == m.roleARN(family) && task.ExecutionRoleArn == m.roleARN(family+"-execution") {
			return task.ContainerDefinitions[0]
		}
	}
	m.t.Fatalf("no task definition %s has its two roles", family)
	return container{}
}

func (m module) roleARN(name string) string { return "arn:aws:iam::" + m.Account + ":role/" + name }

func wantServeRefused(t *testing.T, name string, ro role) {
	tag := func(key string, machine sandbox.Tags) request {
		return with(onInstance("ec2:CreateTags", machine), "aws:TagKeys", key)
	}
	refused := refusedToAll()
	refused["move the deadline of a machine that is in no pool"] = tag("runnerctl:deadline", sandbox.Tags{"runnerctl:schema": "1"})
	refused["hold a machine"] = tag("runnerctl:hold-until", sandbox.Tags{"runnerctl:schema": "1", "runnerctl:pool": "gpu"})
	wantRefused(t, name, ro, refused)
}

func wantOnlyECSReadsSecrets(t *testing.T, m module, name string) {
	const get = "secretsmanager:GetSecretValue"
	task, execution := m.task(name), m.role(name+"-execution")
	stream := fmt.Sprintf("arn:aws:logs:%s:%s:log-group:%s:log-stream:serve/serve/0123", lab.Region, m.Account, task.LogConfiguration.Options["awslogs-group"])
	ofECS := []request{{"logs:CreateLogStream", stream, nil}, {"logs:PutLogEvents", stream, nil}}
	if strings.Contains(task.Image, ".ecr.") {
		ofECS = append(ofECS, request{"ecr:GetAuthorizationToken", "*", nil})
		for _, action := range []string{"ecr:BatchCheckLayerAvailability", "ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer"} {
			ofECS = append(ofECS, request{action, arn("ecr", "repository/tools/runnerctl"), nil})
		}
	}
	for _, secret := range task.Secrets {
		ofECS = append(ofECS, request{get, secret.ValueFrom, nil})
		var closed denials
		for _, put := range bodies[struct{ SecretID, ResourcePolicy string }](m, "PutResourcePolicy") {
			if put.SecretID == secret.ValueFrom {
				closed = parseDenials(t, secret.Name, put.ResourcePolicy)
			}
		}
		for role, denied := range map[string]bool{m.roleARN(name + "-execution"): false, m.roleARN(name): true, m.roleARN("runnerctl"): true, instanceRole: true} {
			if got := closed.deny(role, get, secret.ValueFrom); got != denied {
				t.Errorf("%s is denied to %s: %t, want %t", secret.ValueFrom, role, got, denied)
			}
		}
	}
	wantExactly(t, name+"-execution", execution, ofECS)
	if n := len(m.Calls("PutSecretValue", "GetSecretValue")); n > 0 {
		t.Errorf("Terraform made %d calls about a secret's value, which would be in its state", n)
	}
	for _, role := range []string{name, name + "-execution"} {
		trust := m.uploaded("CreateRole", role)
		if trust[0].Principal.Service != "ecs-tasks.amazonaws.com" || trust.allows(request{"sts:AssumeRole", "", conditionKeys{"aws:SourceAccount": {"999999999999"}}}) {
			t.Errorf("the trust of %s is %+v", role, trust)
		}
	}
}

func wantNoWayIn(t *testing.T, m module, name string) {
	var ids []string
	for _, service := range bodies[struct {
		ServiceName, LaunchType string
		NetworkConfiguration    struct {
			AwsvpcConfiguration struct{ SecurityGroups []string }
		}
	}](m, "CreateService") {
		if service.ServiceName == name && service.LaunchType == "FARGATE" {
			ids = service.NetworkConfiguration.AwsvpcConfiguration.SecurityGroups
		}
	}
	if len(ids) == 0 {
		t.Fatalf("no service %s runs on Fargate with a security group", name)
	}
	out, err := m.EC2(lab.Region).DescribeSecurityGroups(t.Context(), &ec2.DescribeSecurityGroupsInput{GroupIds: ids})
	check(t, err)
	if slices.ContainsFunc(out.SecurityGroups, func(g types.SecurityGroup) bool { return len(g.IpPermissions) > 0 || len(g.IpPermissionsEgress) == 0 }) {
		t.Errorf("a group of %s lets something in, or nothing out", name)
	}
	if task := m.task(name); len(task.PortMappings) > 0 || task.StopTimeout <= 30 {
		t.Errorf("%s has the ports %v, and %d seconds to stop", name, task.PortMappings, task.StopTimeout)
	}
}
