//go:build lab

package setup

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/runnerctl/runnerctl/test/lab"
)

const issuer = "token.actions.githubusercontent.com"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func command(dir string, env []string, args ...string) (string, error) {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Env = dir, env
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", strings.Join(args, " "), err, out)
	}
	return string(out), err
}

func run(t *testing.T, dir string, env []string, args ...string) string {
	t.Helper()
	out, err := command(dir, env, args...)
	check(t, err)
	return out
}

// module is a configuration, and the account that it is for.
type module struct {
	*lab.AWS
	t         *testing.T
	tool, dir string
	env       []string
}

func emptyModule(t *testing.T, tool string, regions ...string) module {
	t.Helper()
	m := module{AWS: lab.NewAWS(t, regions...), t: t, tool: lab.Tool(t, tool), dir: t.TempDir()}
	// For a bucket's tags the provider puts the account before the endpoint's host. Through a proxy, that name needs no look-up.
	m.env = slices.Concat(lab.Env(t), m.Env(), []string{"HTTP_PROXY=" + m.URL})
	return m
}

// newModule is a copy of terraform/setup, initialised.
func newModule(t *testing.T, tool string, regions ...string) module {
	t.Helper()
	m := emptyModule(t, tool, regions...)
	check(t, os.CopyFS(m.dir, os.DirFS(filepath.Join(lab.Root(), "terraform", "setup"))))
	run(t, m.dir, m.env, m.tool, "init", "-no-color")
	return m
}

func (m module) apply(variables string) (string, error) {
	check(m.t, os.WriteFile(filepath.Join(m.dir, "terraform.tfvars"), []byte(variables), 0o600))
	return command(m.dir, m.env, m.tool, "apply", "-auto-approve", "-input=false", "-no-color")
}

// applyByScript is apply as docs/setup.md has it.
func (m module) applyByScript(variables string) (string, error) {
	check(m.t, os.WriteFile(filepath.Join(m.dir, "terraform.tfvars"), []byte(variables), 0o600))
	return command(m.t.TempDir(), append(slices.Clone(m.env), "TERRAFORM="+m.tool), filepath.Join(m.dir, "apply.sh"), "-auto-approve", "-input=false", "-no-color")
}

// output reads the state, since the output command would start the provider once more.
func (m module) output(name string) string {
	var (
		state struct {
			Outputs map[string]struct{ Value json.RawMessage }
		}
		value string
	)
	data, err := os.ReadFile(filepath.Join(m.dir, "terraform.tfstate"))
	check(m.t, err)
	check(m.t, json.Unmarshal(data, &state))
	check(m.t, json.Unmarshal(state.Outputs[name].Value, &value))
	return value
}

// uploaded returns the policies that the module gave a role, or with CreateRole its trust.
func (m module) uploaded(action, name string) role {
	var all role
	for _, call := range m.Calls(action) {
		if p := call.Params; p.Get("RoleName") == name {
			all = append(all, parsePolicy(m.t, p.Get("PolicyName"), p.Get("PolicyDocument")+p.Get("AssumeRolePolicyDocument"))...)
		}
	}
	if len(all) == 0 {
		m.t.Fatalf("there was no %s for %s", action, name)
	}
	return all
}

func (m module) role(name string) role { return m.uploaded("PutRolePolicy", name) }

func (m module) wantTrust(name string, subjects map[string]bool) {
	m.t.Helper()
	trust := m.uploaded("CreateRole", name)
	if got := trust[0].Principal.Federated; got != "arn:aws:iam::"+m.Account+":oidc-provider/"+issuer {
		m.t.Errorf("%s trusts %q", name, got)
	}
	for subject, want := range subjects {
		token := conditionKeys{issuer + ":sub": {subject}, issuer + ":aud": {"sts.amazonaws.com"}}
		if got := trust.allows(request{"sts:AssumeRoleWithWebIdentity", "", token}); got != want {
			m.t.Errorf("%s trusts %s: %t, want %t", name, subject, got, want)
		}
	}
}

// closedGroups returns the region's groups named runnerctl, and checks their rules.
func (m module) closedGroups(region string) []types.SecurityGroup {
	m.t.Helper()
	out, err := m.EC2(region).DescribeSecurityGroups(m.t.Context(), &ec2.DescribeSecurityGroupsInput{})
	check(m.t, err)
	groups := slices.DeleteFunc(out.SecurityGroups, func(g types.SecurityGroup) bool { return *g.GroupName != "runnerctl" })
	for _, g := range groups {
		if len(g.IpPermissions) > 0 || len(g.IpPermissionsEgress) == 0 {
			m.t.Errorf("%s has %d rules in and %d out", *g.GroupId, len(g.IpPermissions), len(g.IpPermissionsEgress))
		}
	}
	return groups
}

// callIAM spares go.mod the IAM client, which only this package would use.
func callIAM(t *testing.T, aws *lab.AWS, params url.Values) {
	t.Helper()
	if status, answer := tryIAM(t, aws, params); status != http.StatusOK {
		t.Fatalf("%s: %d %s", params.Get("Action"), status, answer)
	}
}

func tryIAM(t *testing.T, aws *lab.AWS, params url.Values) (status int, answer string) {
	t.Helper()
	params.Set("Version", "2010-05-08")
	return post(t, aws, "iam", http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}, params.Encode())
}

func post(t *testing.T, aws *lab.AWS, service string, header http.Header, body string) (status int, answer string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, aws.URL, strings.NewReader(body))
	check(t, err)
	req.Header = header
	req.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=lab/20260101/us-east-1/"+service+"/aws4_request, SignedHeaders=host, Signature=0")
	resp, err := http.DefaultClient.Do(req)
	check(t, err)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	check(t, err)
	return resp.StatusCode, string(data)
}

func wantText(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from:\n%s", want, text)
		}
	}
}
