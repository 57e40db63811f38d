//go:build lab && linux

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	s3types "github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/creack/pty"
	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/sandboxtest"
	"github.com/runnerctl/runnerctl/test/lab"
)

// A newcomer has an empty account, a clone of acme/ml and a browser.
type newcomer struct {
	*scene
	clone  string
	opened string // the file to which $BROWSER writes the address
}

const githubHost = "github.test" // Chromium is told that this is the sandbox

// newNewcomer's faults come before the answers that stand in for what moto lacks.
func newNewcomer(t *testing.T, faults ...lab.Fault) newcomer {
	t.Helper()
	n := newcomer{newSceneAt(t, "http://"+githubHost), t.TempDir(), filepath.Join(t.TempDir(), "opened")}
	run(t, "git", "init", n.clone)
	check(t, os.WriteFile(n.opened+".sh", []byte(`echo "$1" >"${0%.sh}"`), 0o600))
	// For a bucket's tags the provider puts the account before the endpoint's host. Through a proxy, that name needs no look-up.
	n.setenv("BROWSER=sh "+n.opened+".sh", "HTTP_PROXY="+n.aws.URL, "RUNNERCTL_ACTION=tools/runnerctl@v1.2.3")
	n.setenv("AWS_ENDPOINT_URL_PRICING=" + sandboxtest.Listen(t, sandbox.Options{}).AWSURL()) // the files that setup writes ask for any GPU
	for _, fault := range append(faults,
		lab.Fault{Action: "SimulatePrincipalPolicy", Answer: simulation("iam:CreateRole", "allowed")},
		lab.Fault{Action: "GetServiceQuota", Answer: `{"Quota": {"Value": 64}}`},
		// moto takes a third of a second to begin each of its thirty regions.
		lab.Fault{Action: "DescribeRegions", Answer: "<DescribeRegionsResponse><regionInfo><item><regionName>us-east-1</regionName></item><item><regionName>us-west-2</regionName></item></regionInfo></DescribeRegionsResponse>"},
	) {
		n.aws.Inject(fault)
	}
	return n
}

// withoutLedger spares a test the 55 seconds for which the AWS provider watches a new lifecycle rule.
func (n newcomer) withoutLedger() newcomer {
	path := filepath.Join(n.t.TempDir(), "quick.tfvars")
	check(n.t, os.WriteFile(path, []byte("ledger = false"), 0o600))
	n.setenv("RUNNERCTL_VAR_FILE=" + path)
	return n
}

// atATerminal gives later commands a terminal, and returns its keyboard.
func (n newcomer) atATerminal() *os.File {
	keyboard, terminal, err := pty.Open()
	check(n.t, err)
	n.t.Cleanup(func() { keyboard.Close(); terminal.Close() })
	n.stdin = terminal
	return keyboard
}

func simulation(action, decision string) string {
	return fmt.Sprintf("<R><SimulatePrincipalPolicyResult><EvaluationResults><member><EvalActionName>%s</EvalActionName>"+
		"<EvalDecision>%s</EvalDecision></member></EvaluationResults></SimulatePrincipalPolicyResult></R>", action, decision)
}

func (n newcomer) begin(args ...string) *command {
	n.t.Helper()
	return n.spawn(n.clone, n.env, lab.Binary(n.t), args...)
}

// confirmApp goes through the manifest flow in Chromium. With scripts, that takes two clicks.
func (n newcomer) confirmApp(setup *command, scripts bool) {
	t := n.t
	t.Helper()
	setup.until("a browser was opened", func() bool { return strings.HasSuffix(contents(n.opened), "\n") })
	address := strings.TrimSpace(contents(n.opened))
	check(t, os.Remove(n.opened))
	wantText(t, setup.stderr(), address)

	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatalf("the lab lacks a browser; run scripts/lab-packages.sh: %v", err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	hosts := fmt.Sprintf("MAP %s %s, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", githubHost, strings.TrimPrefix(n.github.GitHubURL(), "http://"))
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(chromium), chromedp.NoSandbox,
		chromedp.WSURLReadTimeout(2*time.Minute), chromedp.Flag("host-resolver-rules", hosts), chromedp.Flag("no-proxy-server", true))...)
	defer cancel()
	ctx, cancel = chromedp.NewContext(ctx)
	defer cancel()
	_, err = chromedp.Call(ctx, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: !scripts})
	check(t, err)
	check(t, chromedp.Do(ctx, chromedp.Navigate(address)))
	if !scripts {
		check(t, chromedp.Do(ctx, chromedp.Click(chromedp.CSS("button"))))
	}
	check(t, chromedp.Do(ctx, chromedp.Click(chromedp.CSS(`button[value="Create GitHub App"]`)), chromedp.Click(chromedp.CSS(`button[value="Install"]`)),
		chromedp.WaitVisible(chromedp.CSS("#installed"))))
}

func (n newcomer) iam() *iam.Client { return iam.NewFromConfig(n.aws.Config(lab.Region)) }

func (n newcomer) s3() *s3.Client { return s3.NewFromConfig(n.aws.Config(lab.Region)) }

func (n newcomer) addRole(name, trust string) {
	_, err := n.iam().CreateRole(n.t.Context(), &iam.CreateRoleInput{RoleName: &name, AssumeRolePolicyDocument: &trust})
	check(n.t, err)
}

func (n newcomer) providerARN() string {
	return "arn:aws:iam::" + n.aws.Account + ":oidc-provider/" + githubHost + "/_services/token"
}

// trusts reports whether the role in one of a repository's variables exists, and names that repository.
func (n newcomer) trusts(repo, variable string) bool {
	role, err := n.iam().GetRole(n.t.Context(), &iam.GetRoleInput{RoleName: new(filepath.Base(n.github.Variables(repo)[variable]))})
	return err == nil && strings.Contains(lo.Must(url.PathUnescape(*role.Role.AssumeRolePolicyDocument)), `"repo:`+repo+`:*"`)
}

// inventory lists what the account has, of the kinds that setup makes.
func (n newcomer) inventory() []string {
	ctx, config := n.t.Context(), n.aws.Config(lab.Region)
	found := lo.Map(lo.Must(n.iam().ListRoles(ctx, nil)).Roles, func(r iamtypes.Role, _ int) string { return "role " + *r.RoleName })
	for range lo.Must(n.iam().ListOpenIDConnectProviders(ctx, nil)).OpenIDConnectProviderList {
		found = append(found, "provider")
	}
	found = append(found, lo.Map(lo.Must(n.s3().ListBuckets(ctx, nil)).Buckets, func(b s3types.Bucket, _ int) string {
		return "bucket " + strings.TrimSuffix(*b.Name, "-"+n.aws.Account)
	})...)
	found = append(found, lo.FilterMap(lo.Must(ec2.NewFromConfig(config).DescribeSecurityGroups(ctx, nil)).SecurityGroups, func(g ec2types.SecurityGroup, _ int) (string, bool) {
		return "group " + *g.GroupName, *g.GroupName != "default"
	})...)
	for _, secret := range lo.Must(secretsmanager.NewFromConfig(config).ListSecrets(ctx, nil)).SecretList {
		found = append(found, "secret "+*secret.Name)
	}
	for _, p := range lo.Must(ssm.NewFromConfig(config).GetParametersByPath(ctx, &ssm.GetParametersByPathInput{Path: new("/runnerctl"), Recursive: new(true)})).Parameters {
		found = append(found, "parameter "+*p.Name)
	}
	for _, kind := range []string{"Cluster", "Service", "LogGroup"} { // these have no client in go.mod
		if len(n.aws.Calls("Create"+kind)) > len(n.aws.Calls("Delete"+kind)) {
			found = append(found, kind)
		}
	}
	found = append(found, n.live()...)
	slices.Sort(found)
	return found
}

func (n newcomer) wantInventory(wanted ...string) {
	n.t.Helper()
	want(n.t, "the account", strings.Join(n.inventory(), ", "), strings.Join(wanted, ", "))
}

// wantKeyKeptSecret looks for a line of the key in the output, on disk and in all that AWS was sent but for Secrets Manager.
func (n newcomer) wantKeyKeptSecret(key string, setup *command) {
	n.t.Helper()
	line := []string{strings.Split(key, "\n")[5]}
	wantNone(n.t, "the output", setup.output(), line)
	for _, call := range n.aws.Calls() {
		if call.Action != "PutSecretValue" {
			wantNone(n.t, call.Action, string(call.Body), line)
		}
	}
	for _, dir := range []string{n.clone, n.getenv("HOME"), n.temp} {
		check(n.t, filepath.WalkDir(dir, func(path string, _ os.DirEntry, err error) error {
			wantNone(n.t, path, contents(path), line)
			return err
		}))
	}
}

func bodyOf[T any](t *testing.T, call lab.Call) (body T) {
	t.Helper()
	check(t, json.Unmarshal(call.Body, &body))
	return body
}
