package setup

import (
	"context"
	"encoding/json"
	"html"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/s3"
	"github.com/runnerctl/runnerctl/internal/sandbox/sandboxtest"
	"github.com/runnerctl/runnerctl/runner"
)

const keySecret = "RUNNERCTL_APP_PRIVATE_KEY"

// A rig runs GitHub's half of setup. The half that needs Terraform is tested in test/e2e.
type rig struct {
	*sandbox.World
	t      *testing.T
	bucket *s3.Bucket
	server *url.URL
}

func newRig(t *testing.T) rig {
	w := sandboxtest.Listen(t, sandbox.Options{})
	w.AddScope("acme/web")
	w.AddScope("acme/site")
	return rig{w, t, s3.New(s3.Options{}), lo.Must(url.Parse(w.GitHubURL()))}
}

func (r rig) scope(name string) runner.Scope {
	scope, _ := runner.ParseScope(r.server.Host + "/" + name)
	return scope
}

// setUp reads the record afresh, as a new process would.
func (r rig) setUp(request Request, names ...string) (*Plan, error) {
	ctx := r.t.Context()
	request.Auth, request.Regions = lo.CoalesceOrEmpty(request.Auth, AsApp), []string{"us-east-1"}
	request.Repos = lo.Map(names, func(name string, _ int) runner.Scope { return r.scope(name) })
	request.SignIn = func(id int64, secret []byte) (*runner.Client, error) {
		return runner.New(runner.Options{APIURL: r.GitHubURL(), AppID: id, AppKey: func() ([]byte, error) { return secret, nil }, Token: string(secret)})
	}
	// The wait for the installation would otherwise take a poll's length.
	var browser sync.WaitGroup
	request.Browse = func(address string, _ int) { browser.Go(func() { clickThrough(address) }) }
	defer r.Before(sandbox.Match{Op: "GetInstallation"}, func(sandbox.Call) { browser.Wait() })()
	defer browser.Wait()

	github := lo.Must(runner.New(runner.Options{APIURL: r.GitHubURL(), Token: sandbox.Token}))
	p := &Plan{Request: request, Account: &Account{Options: Options{Server: r.server, GitHub: github, Progress: silent}, store: storeIn(r.bucket), record: newRecord()}}
	if data := lo.Must(p.store.get(ctx, recordKey)); data != nil {
		check(r.t, json.Unmarshal(data, &p.record))
	}
	for _, stage := range []func(context.Context) error{p.readGitHub, p.updateRecord, p.chooseCredential, p.obtainSecret, p.save} {
		if err := stage(ctx); err != nil {
			return p, err
		}
	}
	return p, p.take(ctx, p.steps()[1:])
}

func (r rig) mustSetUp(request Request, names ...string) *Plan {
	r.t.Helper()
	p, err := r.setUp(request, names...)
	check(r.t, err)
	return p
}

var (
	formAction = regexp.MustCompile(`action="([^"]*)"`)
	formField  = regexp.MustCompile(`name="([^"]*)" value="([^"]*)"`)
)

// clickThrough is a browser without scripts, which submits each form that it meets.
func clickThrough(address string) {
	for page, err := http.Get(address); err == nil; {
		text, _ := io.ReadAll(page.Body)
		page.Body.Close()
		action, fields := formAction.FindSubmatch(text), url.Values{}
		if action == nil {
			return
		}
		for _, field := range formField.FindAllStringSubmatch(string(text), -1) {
			fields.Add(html.UnescapeString(field[1]), html.UnescapeString(field[2]))
		}
		page, err = http.PostForm(lo.Must(page.Request.URL.Parse(html.UnescapeString(string(action[1])))).String(), fields)
	}
}

func (r rig) wantKeyIn(repos ...string) {
	r.t.Helper()
	for _, repo := range []string{"acme/ml", "acme/web", "acme/site"} {
		if has := strings.Contains(r.Secrets(repo)[keySecret], "PRIVATE KEY"); has != slices.Contains(repos, repo) {
			r.t.Errorf("%s can read the key: %t", repo, has)
		}
	}
	if strings.Contains(string(r.bucket.Objects()[recordKey]), "PRIVATE KEY") {
		r.t.Error("the record has the key")
	}
}

func TestAnotherRepositoryNeedsAnotherKeyOfTheSameApp(t *testing.T) {
	r := newRig(t)
	r.mustSetUp(Request{}, "acme/ml")
	r.ResetCalls()
	if p := r.mustSetUp(Request{}, "acme/ml"); len(r.Calls().Writes())+len(p.notSeenInstalled()) > 0 {
		t.Errorf("a second run called %v, and doubts the installation on %v", r.Calls().Writes().Ops(), p.notSeenInstalled())
	}

	_, err := r.setUp(Request{}, "acme/web")
	wantError(t, err, "another key")
	other := newRig(t)
	_, err = r.setUp(Request{Secret: other.mustSetUp(Request{}, "acme/ml").Secret}, "acme/ml", "acme/web")
	wantError(t, err, "401")
	r.wantKeyIn("acme/ml")

	slug := r.Apps("acme")[0].Slug
	r.AfterNext(sandbox.Match{Op: "PutSecret"}, func(sandbox.Call) {
		p := &Plan{Account: &Account{Options: Options{Server: r.server}}, app: &appRecord{App: runner.App{Slug: slug}}}
		p.repos = []repository{{Repository: lo.Must(sandboxtest.Connect(t, r.World).GitHub.Repository(t.Context(), r.scope("acme/web")))}}
		p.owner = p.repos[0].Repository.Owner
		clickThrough(p.installURL())
	})
	r.mustSetUp(Request{AskSecret: func(context.Context, string) ([]byte, error) { return []byte(r.GenerateKey(slug)), nil }}, "acme/web")
	r.wantKeyIn("acme/ml", "acme/web")
	if apps := r.Apps("acme"); len(apps) != 1 || r.Variables("acme/web")[appIDVariable] != r.Variables("acme/ml")[appIDVariable] {
		t.Errorf("there are %d Apps, and acme/web has %v", len(apps), r.Variables("acme/web"))
	}
}

func TestAnOrganizationsSecretReachesOnlyTheNamedRepositories(t *testing.T) {
	r := newRig(t)
	org := Request{Org: r.scope("acme")}
	r.mustSetUp(org, "acme/ml")
	r.wantKeyIn("acme/ml")
	if permissions := r.Apps("acme")[0].Permissions; permissions[sandbox.Administration] != "" || permissions[sandbox.OrgRunners] != "write" {
		t.Errorf("the App has %v", permissions)
	}
	if toDo := r.mustSetUp(org, "acme/web").toDo(); !strings.Contains(toDo[0], "Install the App on acme/web") {
		t.Errorf("what is left: %q", toDo)
	}
	org.Secret = []byte(r.GenerateKey(r.Apps("acme")[0].Slug))
	r.mustSetUp(org, "acme/ml")
	r.wantKeyIn("acme/ml", "acme/web")
	if r.Secrets("acme/web")[keySecret] != string(org.Secret) {
		t.Error("acme/web has the old key")
	}
	_, err := r.setUp(Request{}, "acme/web")
	wantError(t, err, "keep to that scope with --org acme")

	removed := filepath.Join(t.TempDir(), "removed.tfvars")
	check(t, os.WriteFile(removed, []byte(`removed_repositories = ["acme/web"]`), 0o600))
	_, err = r.setUp(Request{Org: org.Org, VarFiles: []string{removed}}, "acme/ml")
	wantError(t, err, "runnerctl uninstall --repo acme/web")
	removal := &Removal{Account: r.mustSetUp(org, "acme/ml").Account, UninstallRequest: UninstallRequest{Scopes: []runner.Scope{r.scope("acme/web")}}}
	removal.choose()
	check(t, removal.removeFromGitHub(t.Context()))
	r.wantKeyIn("acme/ml")
}

func TestASecondRepositoryTakesItsNeighboursSettingsAndIsToldWhatTheyShare(t *testing.T) {
	r := newRig(t)
	r.AddToken("github_pat_narrow", nil)
	request := Request{Auth: WithToken, Secret: []byte("github_pat_narrow")}
	if got := r.mustSetUp(request, "acme/ml").Remembered(r.scope("acme/web")); got.Auth != WithToken || len(got.Regions) != 1 {
		t.Errorf("acme/web begins with %+v", got)
	}
	request.VarFiles = []string{filepath.Join(t.TempDir(), "narrow.tfvars")}
	check(t, os.WriteFile(request.VarFiles[0], []byte(`launch_from = ["environment:gpu"]`), 0o600))
	if notes := strings.Join(r.mustSetUp(request, "acme/web").Notes, "\n"); !strings.Contains(notes, "launch_from applies to acme/ml too") {
		t.Errorf("the notes are %q", notes)
	}
}

func TestRepositoriesHoldTheKeyWhereTheOrganizationCannot(t *testing.T) {
	for _, obstacle := range []func(rig){
		func(r rig) { r.SetPlan("acme", "free") },
		func(r rig) { r.SetSecret("acme", keySecret, "another team's") },
	} {
		r := newRig(t)
		obstacle(r)
		before := r.Secrets("acme")[keySecret]
		r.mustSetUp(Request{Org: r.scope("acme")}, "acme/ml", "acme/web")
		if r.wantKeyIn("acme/ml", "acme/web"); r.Secrets("acme")[keySecret] != before {
			t.Error("the organization's secret was changed")
		}
	}
}

func TestAfterARefusalAnywhereASecondRunMakesNoSecondApp(t *testing.T) {
	for _, op := range []string{"ConvertManifest", "GetPublicKey", "PutSecret", "CreateVariable", "GetInstallation"} {
		r := newRig(t)
		r.Inject(sandbox.Match{Op: op}, sandbox.Fault{Status: http.StatusUnprocessableEntity})
		_, err := r.setUp(Request{}, "acme/ml")
		wantError(t, err, "Unfinished: ")
		r.ClearFaults()

		app := r.Apps("acme")[0]
		again := Request{Secret: []byte(r.GenerateKey(app.Slug))}
		if op == "ConvertManifest" {
			p, err := r.setUp(again, "acme/ml")
			if wantError(t, err, "--app-id"); !strings.Contains(p.Notes[0], "may have made the App "+app.Name) {
				t.Errorf("the notes are %q", p.Notes)
			}
			again.AppID = app.ID
			r.AfterNext(sandbox.Match{Op: "PutSecret"}, func(sandbox.Call) { p.app.Slug = app.Slug; clickThrough(p.installURL()) })
		}
		r.mustSetUp(again, "acme/ml")
		if r.wantKeyIn("acme/ml"); len(r.Apps("acme")) != 1 || r.Variables("acme/ml")[appIDVariable] == "" {
			t.Errorf("%s: there are %d Apps, and the variables %v", op, len(r.Apps("acme")), r.Variables("acme/ml"))
		}
	}
}

func TestATokenThatCannotRegisterRunnersIsNotStored(t *testing.T) {
	r := newRig(t)
	r.AddToken("github_pat_weak", sandbox.Grants{sandbox.Administration: sandbox.Read})
	_, err := r.setUp(Request{Auth: WithToken, Secret: []byte("github_pat_weak")}, "acme/ml")
	if wantError(t, err, "Administration: write"); len(r.Secrets("acme/ml")) > 0 {
		t.Error("it was stored")
	}
}

func TestMistakesInAVarFileAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"shel = true":            "did you mean shell?",
		"budget = 500":           "nothing without --serve",
		`repo = "acme/ml"`:       "from --repo",
		`regions = "us-east-2"`:  "as a list",
		`ledger = "s3://a/b"`:    "ledger_bucket",
		"launch_from = [main]\n": "my.tfvars:1",
	} {
		file := filepath.Join(t.TempDir(), "my.tfvars")
		check(t, os.WriteFile(file, []byte(text), 0o600))
		_, err := newRig(t).setUp(Request{VarFiles: []string{file}}, "acme/ml")
		if wantError(t, err, want); !input.IsMistake(err) {
			t.Errorf("%s is not taken for a mistake", text)
		}
	}
}

func TestThePageAcceptsOneAnswerWithItsOwnStateAndCloses(t *testing.T) {
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	status := func(address string) int {
		reply, err := client.Get(address)
		if err != nil {
			return 0
		}
		reply.Body.Close()
		return reply.StatusCode
	}
	var answer string
	var codes []string
	var got []int
	flow := manifestFlow{browse: func(address string, _ int) {
		origin, state := path.Split(address)
		answer = origin + "created?state=" + state
		got = []int{status(origin), status(origin + "created?code=a"), status(origin + "created?code=b&state=other"), status(answer), status(answer + "&code=c"), status(answer + "&code=d")}
	}}
	check(t, flow.run(t.Context(), func(code string) (string, error) { codes = append(codes, code); return "/next", nil }))
	if got = append(got, status(answer+"&code=e")); !slices.Equal(got, []int{404, 403, 403, 403, 303, 403, 0}) || !slices.Equal(codes, []string{"c"}) {
		t.Errorf("it answered %v, and converted %q", got, codes)
	}
}
