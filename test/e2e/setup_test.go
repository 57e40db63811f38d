//go:build lab && linux

package e2e

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/test/lab"
)

const keySecret = "RUNNERCTL_APP_PRIVATE_KEY"

var (
	everyCase  = flag.Bool("every-case", false, "also run the cases of setup that take minutes")
	handModule = flag.String("hand-module", filepath.Join(lab.Root(), "terraform", "setup"), "the module to apply by hand, such as an earlier release's")
)

func takesMinutes(t *testing.T) {
	if !*everyCase {
		t.Skip("it takes minutes, so it runs with -every-case, as in make guests")
	}
}

func (h host) fromSetupToUninstall(t *testing.T) {
	n := newNewcomer(t)
	began := time.Now()
	setup := n.begin("setup", "--yes")
	n.confirmApp(setup, true)
	wantText(t, setup.finish(0).stdout(), "git push", "gh workflow run gpu.yml", "role/runnerctl-scheduler")
	t.Logf("setup took %s", time.Since(began).Round(time.Second))

	n.wantInventory("bucket runnerctl-ledger", "bucket runnerctl-setup", "group runnerctl", "provider", "role runnerctl", "role runnerctl-cleanup", "role runnerctl-scheduler")
	app, key := only(t, n.github.Apps("acme")), n.github.Secrets("acme/ml")[keySecret]
	want(t, "the App is public, or has a webhook", app.Public || app.Hook != nil, false)
	want(t, "the roles trust acme/ml", n.trusts("acme/ml", "RUNNERCTL_ROLE") && n.trusts("acme/ml", "RUNNERCTL_CLEANUP_ROLE"), true)
	n.wantKeyKeptSecret(key, setup)

	w := h.workflow(n.scene, "gpu.yml").withGPUJobs()
	w.file = filepath.Join(n.clone, ".github", "workflows", "gpu.yml")
	settings := []string{"--secret", keySecret + "=" + key}
	for name, value := range n.github.Variables("acme/ml") {
		settings = append(settings, "--var", name+"="+value)
	}
	n.github.ResetCalls()
	wantText(t, w.beginOnLabel(settings...).finish(success, success, success).log(gpuJob), "Tesla T4")
	want(t, "the App registered the runner", strings.HasPrefix(only(t, n.github.Calls().Where(sandbox.Match{Op: "GenerateJITConfig"})).Caller, "ghs_"), true)

	n.withoutLedger().begin("setup", "--yes").finish(0) // which keeps the bucket, for uninstall to find
	want(t, "the variable of a ledger that is turned off", n.github.Variables("acme/ml")["RUNNERCTL_LEDGER"], "")

	n.begin("start", "--engine", "ec2", "--label", "busy").finish(0)
	n.github.AddRun(sandbox.RunSpec{}).AddJob(sandbox.JobSpec{Name: "pretrain", Labels: []string{"busy"}})
	n.github.Dispatch()
	before := n.inventory()
	wantText(t, n.begin("uninstall", "--yes").finish(1).stderr(), `working on job "pretrain"`, "--force")
	n.wantInventory(before...)

	wantText(t, n.begin("uninstall", "--yes", "--force", "--delete-ledger").finish(0).stdout(), "/organizations/acme/settings/apps/"+app.Slug+"/advanced")
	n.wantInventory()
	want(t, "the variables and secrets left", len(n.github.Variables("acme/ml"))+len(n.github.Secrets("acme/ml")), 0)
	n.wantNothingHere()
	wantText(t, n.begin("uninstall", "--yes").finish(0).stdout(), "nothing to uninstall")

	for _, call := range n.aws.Calls() {
		isCreation := call.Action == "PUT /runnerctl-setup-"+n.aws.Account && len(call.Body) == 0
		if strings.Contains(call.Action, "/runnerctl-setup-") && !isCreation && call.Header.Get("X-Amz-Expected-Bucket-Owner") != n.aws.Account {
			t.Errorf("%s does not check the bucket's owner", call.Action)
		}
	}
}

func TestSetupRunsServeAndGivesWorkflowsNothing(t *testing.T) {
	t.Parallel()
	// The test does Fargate's part, and has to stop the task before ECS would say that the service is gone.
	stopped := make(chan struct{})
	n := newNewcomer(t, lab.Fault{Action: "DeleteService", Hold: stopped}).withoutLedger()
	n.github.SetSecret("acme", "RUNNERCTL_GITHUB_TOKEN", "stored by hand")
	setup := n.begin("setup", "--serve", "--org", "acme", "--yes")
	n.confirmApp(setup, false)

	setup.until("it waits for serve", func() bool { return strings.Contains(setup.stderr(), "first sign of life") })
	task := bodyOf[struct {
		ContainerDefinitions []struct {
			Image       string
			Environment []struct{ Name, Value string }
			Secrets     []struct{ Name string }
		}
	}](t, only(t, n.aws.Calls("RegisterTaskDefinition"))).ContainerDefinitions[0]
	want(t, "the image", task.Image, "ghcr.io/tools/runnerctl:v1.2.3")
	key := bodyOf[struct{ SecretString string }](t, only(t, n.aws.Calls("PutSecretValue"))).SecretString
	cmd := exec.CommandContext(t.Context(), lab.Binary(t), "serve")
	cmd.Env = append(n.aws.Env(), "GITHUB_API_URL="+n.github.GitHubURL(), "AWS_ENDPOINT_URL_PRICING="+n.getenv("AWS_ENDPOINT_URL_PRICING"), only(t, task.Secrets).Name+"="+key)
	for _, v := range task.Environment {
		cmd.Env = append(cmd.Env, v.Name+"="+v.Value)
	}
	want(t, "setup waits until serve listens", setup.running(), true)
	serve := lab.Serve(t, cmd)
	serve.WaitFor("setup to end", func() bool { return !setup.running() })
	wantText(t, strings.Join(strings.Fields(setup.finish(0).stdout()), " "), "gh secret delete RUNNERCTL_GITHUB_TOKEN --org acme")

	want(t, "the pool has a scale set", n.github.ScaleSet("gpu") != nil, true)
	want(t, "what setup gave to workflows", n.github.Calls().Count(sandbox.Match{Op: "PutSecret"})+len(n.github.Variables("acme/ml")), 0)
	want(t, "a workflow has a role", slices.Contains(n.inventory(), "role runnerctl") || slices.Contains(n.inventory(), "provider"), false)
	n.wantKeyKeptSecret(key, setup)
	// Without the flag, a second run must not hand out the key after all.
	wantText(t, n.begin("setup", "--org", "acme", "--dry-run").finish(0).stdout(), "Run serve for acme")
	wantText(t, n.begin("setup", "--org", "acme", "--serve=false", "--yes").finish(2).stderr(), "would leave serve running")
	if *everyCase {
		n.setenv("RUNNERCTL_APP_PRIVATE_KEY=" + n.github.GenerateKey(n.github.Apps("acme")[0].Slug))
		n.begin("setup", "--org", "acme", "--yes").finish(0)
		want(t, "a new key is stored and deployed", len(n.aws.Calls("PutSecretValue")) == 2 && len(n.aws.Calls("UpdateService")) == 1, true)
	}

	uninstall := n.begin("uninstall", "--org", "acme", "--yes")
	uninstall.until("it stops serve", func() bool { return len(n.aws.Calls("DeleteService")) > 0 })
	serve.Stop()
	close(stopped)
	uninstall.finish(0)
	n.wantInventory()
	want(t, "the scale set is left", n.github.ScaleSet("gpu") != nil, false)
	want(t, "the secret that setup did not store", n.github.Secrets("acme")["RUNNERCTL_GITHUB_TOKEN"], "stored by hand")
}

func TestThirtyRepositoriesTakeOneQuestionAndOutlastEachOther(t *testing.T) {
	t.Parallel()
	n := newNewcomer(t).withoutLedger()
	repos := []string{"acme/ml"}
	for i := range 29 {
		repos = append(repos, fmt.Sprintf("acme/Model-training-%02d", i))
		n.github.AddScope(repos[i+1])
	}
	n.setenv("RUNNERCTL_TERRAFORM=tofu")
	keyboard := n.atATerminal()
	setup := n.begin("setup", "--repo", "acme/*")
	setup.until("it asks", func() bool { return strings.Contains(setup.stderr(), "[y/N]") })
	n.wantInventory()
	fmt.Fprintln(keyboard, "y")
	n.confirmApp(setup, true)
	want(t, "the questions", strings.Count(setup.finish(0).output(), "[y/N]"), 1)
	want(t, "the Apps", len(n.github.Apps("acme")), 1)
	want(t, "the last repository has a further role", strings.HasSuffix(n.github.Variables(repos[29])["RUNNERCTL_ROLE"], "/runnerctl"), false)

	leaving := n.github.Variables(repos[0])
	uninstall := n.begin("uninstall", "--yes", "--repo", strings.Join(repos[:5], ",")).finish(0)
	want(t, "the App is to be deleted", strings.Contains(uninstall.stdout(), "/advanced"), false)
	for i, repo := range repos {
		stays := i >= 5
		want(t, repo+" has the key", n.github.Secrets(repo)[keySecret] != "", stays)
		want(t, repo+" has its roles", stays && n.trusts(repo, "RUNNERCTL_ROLE") && n.trusts(repo, "RUNNERCTL_CLEANUP_ROLE") || !stays && len(n.github.Variables(repo)) > 0, stays)
	}
	want(t, "the variables of each", len(leaving), 4)
	for _, update := range n.aws.Calls("UpdateAssumeRolePolicy") {
		wantNone(t, "a role's trust", update.Params.Get("PolicyDocument"), []string{"repo:acme/ml:"})
	}
	want(t, "the roles that changed", len(n.aws.Calls("UpdateAssumeRolePolicy")), 2)

	n.stdin = nil
	wantText(t, n.begin("setup", "--yes").finish(2).stderr(), "another key of the App "+n.github.Apps("acme")[0].Slug)
}

func TestSetupFindsWhatWouldStopItBeforeItMakesAnything(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		fault   lab.Fault
		prepare func(newcomer)
		args    []string
		code    int
		text    string
	}{
		"a dry run":          {args: []string{"--dry-run"}, text: "less than a cent"},
		"no rights":          {prepare: func(n newcomer) { n.github.Grant(sandbox.Administration, sandbox.Read) }, code: 2, text: "not an administrator of acme/ml"},
		"no AWS permissions": {fault: lab.Fault{Action: "SimulatePrincipalPolicy", Answer: simulation("iam:CreateRole", "implicitDeny")}, code: 2, text: "may not call iam:CreateRole"},
		"the Free plan": {
			fault: lab.Fault{Action: "RunInstances", Refuse: "InvalidParameterCombination", Message: "The specified instance type is not eligible for Free Tier."},
			code:  2, text: "upgrade to a paid plan",
		},
		"a project": {
			fault: lab.Fault{Action: "GetOpenIDConnectProvider", Refuse: "AccessDenied", Message: "User: arn:aws:iam::1:user/me is not authorized to perform: iam:GetOpenIDConnectProvider with an explicit deny in a service control policy"},
			code:  1, text: "service control policy",
		},
		"a role by hand":    {prepare: func(n newcomer) { n.addRole("runnerctl-cleanup", "{}") }, code: 2, text: "--import-state"},
		"no token to store": {args: []string{"--auth", "token"}, code: 2, text: "Your own login is never stored"},
		"a public serve":    {prepare: func(n newcomer) { n.github.MakePublic("acme/ml") }, args: []string{"--serve"}, code: 2, text: "allow_public"},
		"a bucket with other uses": {prepare: func(n newcomer) {
			bucket := new("runnerctl-ledger-" + n.aws.Account)
			_, _ = n.s3().CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: bucket})
			_, _ = n.s3().PutObject(t.Context(), &s3.PutObjectInput{Bucket: bucket, Key: new("weights/best.pt")})
		}, code: 2, text: "more than a ledger"},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNewcomer(t, c.fault)
			if c.prepare != nil {
				c.prepare(n)
			}
			before := n.inventory()
			wantText(t, n.begin(append([]string{"setup", "--yes"}, c.args...)...).finish(c.code).output(), c.text)
			n.wantInventory(before...)
			files, _ := filepath.Glob(filepath.Join(n.clone, ".github*"))
			want(t, "the changes on GitHub and in the clone", len(files)+len(n.github.Variables("acme/ml"))+len(n.github.Apps("acme")), 0)
		})
	}
}

// withToken spares a test the browser.
func (n newcomer) withToken() {
	n.github.AddToken("github_pat_narrow", nil)
	n.setenv("RUNNERCTL_AUTH=token", "RUNNERCTL_GITHUB_TOKEN=github_pat_narrow")
}

// killSetupAt leaves resources that no state knows of. Before the kill, a second run has to stand back.
func (n newcomer) killSetupAt(heldCall string, release chan struct{}) {
	killed := n.begin("setup", "--yes")
	n.aws.Await(heldCall, 1)
	wantText(n.t, n.begin("setup", "--yes").finish(1).stderr(), "is running setup or uninstall")
	check(n.t, killed.cmd.Process.Signal(syscall.SIGKILL))
	killed.wait()
	// Terraform dies with us, but its provider is nobody's child.
	for _, process := range n.terraformProcesses() {
		var pid int
		_, _ = fmt.Sscanf(process, "/proc/%d", &pid)
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
	close(release)
}

func TestASecondRunFinishesWhatAKilledOneBegan(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	n := newNewcomer(t, lab.Fault{Action: "PutRolePolicy", Hold: release},
		lab.Fault{Action: "GetServiceQuota", Answer: `{"Quota": {"Value": 0}}`}, lab.Fault{Action: "RequestServiceQuotaIncrease", Answer: "{}"}).withoutLedger()
	n.withToken()
	n.killSetupAt("PutRolePolicy", release)

	n.unsetenv("RUNNERCTL_GITHUB_TOKEN")
	keyboard, setup := n.atATerminal(), n.begin("setup")
	for _, turn := range [][2]string{{"Go ahead?", "Yes"}, {"The token:", " github_pat_narrow"}, {"Ask AWS for 8?", "y"}} {
		setup.until("it asks "+turn[0], func() bool { return strings.Contains(setup.stderr(), turn[0]) })
		fmt.Fprintln(keyboard, turn[1])
	}
	wantText(t, setup.finish(0).stdout(), "Wait for AWS to raise the GPU quota")
	wantText(t, string(only(t, n.aws.Calls("RequestServiceQuotaIncrease")).Body), `"DesiredValue":8`, "L-DB2E81BA")
	want(t, "the roles that were made", len(n.aws.Calls("CreateRole")), 3)
	want(t, "the secrets", fmt.Sprint(n.github.Secrets("acme/ml")), "map[RUNNERCTL_GITHUB_TOKEN:github_pat_narrow]")
	n.wantInventory("bucket runnerctl-setup", "group runnerctl", "provider", "role runnerctl", "role runnerctl-cleanup", "role runnerctl-scheduler")
}

func TestUninstallRemovesWhatAKilledSetupMade(t *testing.T) {
	takesMinutes(t)
	t.Parallel()
	for _, call := range []string{"PutRolePolicy", "PutResourcePolicy", "ListServiceDeployments"} {
		t.Run(call, func(t *testing.T) {
			t.Parallel()
			release := make(chan struct{})
			n := newNewcomer(t, lab.Fault{Action: call, Hold: release}).withoutLedger()
			n.withToken()
			n.setenv(fmt.Sprint("RUNNERCTL_SERVE=", call != "PutRolePolicy"))
			n.killSetupAt(call, release)
			n.begin("uninstall", "--yes").finish(0)
			n.wantInventory()
		})
	}
}

func TestASetUpByHandIsTakenOverAndItsLedgerOutlastsUninstall(t *testing.T) {
	takesMinutes(t)
	t.Parallel()
	n, dir := newNewcomer(t), t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS(*handModule)))
	settings := fmt.Sprintf("repositories = [\"acme/ml\"]\nregions = [%q]\noidc_issuer = \"https://%s/_services/token\"\nledger = true\nadopt = [\"cml\"]\n", lab.Region, githubHost)
	check(t, os.WriteFile(filepath.Join(dir, "terraform.tfvars"), []byte(settings), 0o600))
	terraform := lab.Tool(t, "terraform")
	n.spawn(dir, n.env, terraform, "init").finish(0)
	n.spawn(dir, n.env, terraform, "apply", "-auto-approve").finish(0)
	n.github.SetSecret("acme/ml", "RUNNERCTL_GITHUB_TOKEN", "stored by hand")
	entry := &s3.PutObjectInput{Bucket: new("runnerctl-ledger-" + n.aws.Account), Key: new("ledger/entry")}
	_, err := n.s3().PutObject(t.Context(), entry)
	check(t, err)

	state, fewer := filepath.Join(dir, "terraform.tfstate"), filepath.Join(t.TempDir(), "fewer.tfvars")
	check(t, os.WriteFile(fewer, []byte("adopt = []"), 0o600))
	wantText(t, n.begin("setup", "--yes", "--import-state", state, "--var-file", fewer).finish(2).stderr(), "would destroy")
	made := len(n.aws.Calls("CreateRole", "CreateSecurityGroup"))
	n.begin("setup", "--yes", "--import-state", state).finish(0)
	for _, call := range n.aws.Calls() {
		if strings.HasPrefix(strings.ToLower(call.Action), "delete") {
			t.Errorf("taking over called %s", call.Action)
		}
	}
	want(t, "what was made again", len(n.aws.Calls("CreateRole", "CreateSecurityGroup")), made)
	want(t, "the secrets", fmt.Sprint(slices.Collect(maps.Values(n.github.Secrets("acme/ml")))), "[stored by hand]")

	n.addRole("deploy", fmt.Sprintf(`{"Statement": [{"Principal": {"Federated": %q}}]}`, n.providerARN()))
	n.begin("uninstall", "--yes").finish(0)
	n.wantInventory("bucket runnerctl-ledger", "provider", "role deploy")

	n.withToken()
	n.begin("setup", "--yes").finish(0)
	want(t, "the providers made", len(n.aws.Calls("CreateOpenIDConnectProvider")), 1)
	want(t, "the ledger", n.github.Variables("acme/ml")["RUNNERCTL_LEDGER"], "s3://"+*entry.Bucket+"/ledger")
	_, err = n.s3().HeadObject(t.Context(), &s3.HeadObjectInput{Bucket: entry.Bucket, Key: entry.Key})
	check(t, err)
}
