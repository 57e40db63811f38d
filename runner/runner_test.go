package runner_test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/sandboxtest"
	"github.com/runnerctl/runnerctl/runner"
)

var (
	repo = runner.NewScope("github.com", "Acme", "ML")
	org  = runner.NewScope("github.com", "acme", "")
)

func client(t *testing.T, opts runner.Options) *runner.Client {
	t.Helper()
	c, err := runner.New(opts)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func withToken(t *testing.T, opts sandbox.Options) (*sandbox.World, *runner.Client) {
	t.Helper()
	w := sandboxtest.Listen(t, opts)
	return w, client(t, runner.Options{APIURL: w.GitHubURL(), Token: sandbox.Token})
}

func TestARegistrationWhoseReplyWasLostIsReplacedNotDoubled(t *testing.T) {
	for _, scope := range []runner.Scope{repo, org} {
		w, c := withToken(t, sandbox.Options{})
		w.Inject(sandbox.Match{Op: "GenerateJITConfig"}, sandbox.Fault{LoseReply: true, Times: 1})
		id, config, err := c.Register(t.Context(), scope, runner.Registration{Name: "runnerctl-1-abcdefgh", Labels: []string{"gpu"}})
		if err != nil {
			t.Fatal(err)
		}
		left := w.Runners()
		if len(left) != 1 || left[0].ID != id || left[0].State().JITConfig != config || left[0].State().Scope != scope.Name() {
			t.Errorf("%s: %d registrations are left, and they are not the one returned", scope, len(left))
		}
	}
}

func TestAnAppFindsItsInstallationOnAnEnterpriseServer(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})
	w := sandboxtest.Listen(t, sandbox.Options{AppID: 7, AppKey: &key.PublicKey, APIPrefix: "/api/v3"})
	id := w.AddRunner(sandbox.RunnerSpec{}).ID
	app := func(id int64) *runner.Client {
		return client(t, runner.Options{APIURL: w.GitHubURL() + "/", AppID: id, AppKey: func() ([]byte, error) { return keyPEM, nil }})
	}

	c := app(7)
	for _, scope := range []runner.Scope{org, repo} {
		if _, err := c.Runners(t.Context(), scope); err != nil {
			t.Fatal(err)
		}
	}
	if n := w.Calls().Count(sandbox.Match{Op: "CreateInstallationToken"}); n != 1 {
		t.Errorf("%d tokens were minted for one account", n)
	}
	if _, err := app(8).Runners(t.Context(), repo); err == nil || !strings.Contains(err.Error(), "401") {
		t.Errorf("another App's id gave: %v", err)
	}

	// A long-lived client gets over a revoked token.
	w.RevokeToken(w.Calls().Where(sandbox.Match{Op: "ListRunners"})[0].Caller)
	if _, err := c.Runners(t.Context(), repo); !runner.IsDenied(err) {
		t.Errorf("a revoked token gave: %v", err)
	}
	if _, err := c.Runners(t.Context(), repo); err != nil {
		t.Errorf("the call after that gave: %v", err)
	}

	// A 404 on the way to a token is not the runner's.
	for _, op := range []string{"GetInstallation", "CreateInstallationToken"} {
		mend := w.Inject(sandbox.Match{Op: op}, sandbox.Fault{Status: http.StatusNotFound})
		c := app(7)
		if _, err := c.Runner(t.Context(), repo, id); !runner.IsDenied(err) || errors.Is(err, runner.ErrNotFound) {
			t.Errorf("a 404 from %s gave: %v", op, err)
		}
		mend()
		// The App may have been installed anew, under another id.
		lookUp := sandbox.Match{Op: "GetInstallation"}
		before := w.Calls().Count(lookUp)
		if _, err := c.Runner(t.Context(), repo, id); err != nil || w.Calls().Count(lookUp) != before+1 {
			t.Errorf("after a 404 from %s, the installation was not looked up again (error: %v)", op, err)
		}
	}
}

func TestAShortRateLimitIsWaitedOutAndALongOneIsNot(t *testing.T) {
	for _, status := range []int{http.StatusForbidden, http.StatusTooManyRequests} {
		for _, c := range []struct {
			limit  sandbox.Limit
			wait   time.Duration // 0 sends no Retry-After
			waited time.Duration
		}{
			{sandbox.Primary, 30 * time.Second, 30 * time.Second},
			{sandbox.Secondary, 20 * time.Second, 20 * time.Second},
			{sandbox.Secondary, 0, time.Minute},
			{sandbox.Primary, 50 * time.Minute, 0},
			{sandbox.Secondary, 5 * time.Minute, 0},
		} {
			synctest.Test(t, func(t *testing.T) {
				w := sandbox.New(sandbox.Options{})
				gh := client(t, runner.Options{APIURL: w.GitHubURL(), Token: sandbox.Token, Transport: w.Transport()})
				w.Inject(sandbox.Match{}, sandbox.Fault{Limit: c.limit, Status: status, Wait: c.wait})
				began := time.Now()
				_, err := gh.Runners(t.Context(), repo)
				_, again := gh.Runners(t.Context(), org)
				_, limited := errors.AsType[*runner.RateLimitError](again)
				took, calls := time.Since(began), len(w.Calls())
				if c.waited > 0 && (err != nil || again != nil || took < c.waited || took > c.waited+2*time.Second || calls != 3) ||
					c.waited == 0 && (err == nil || !limited || took > 0 || calls != 1) {
					t.Errorf("%d, %+v: %v after %s and %d calls", status, c, err, took, calls)
				}
			})
		}
	}
}

func TestRepeatedReadsSpendNoQuotaYetSeeEveryChange(t *testing.T) {
	w, c := withToken(t, sandbox.Options{})
	var last *sandbox.Runner
	for range 250 {
		last = w.AddRunner(sandbox.RunnerSpec{})
	}
	for round, wantSpent := range []int{3, 3, 4} {
		last.SetBusy(round == 2)
		list, err := c.Runners(t.Context(), repo)
		if err != nil || !list.Whole || len(list.Items) != 250 || list.Items[249].Busy != (round == 2) || w.RateLimitUsed() != wantSpent {
			t.Fatalf("round %d: %d runners, whole %v, %d calls spent, error %v", round, len(list.Items), list.Whole, w.RateLimitUsed(), err)
		}
	}
}

func TestAListThatShiftedSaysSo(t *testing.T) {
	w, c := withToken(t, sandbox.Options{})
	for range 150 {
		w.AddRunner(sandbox.RunnerSpec{})
	}
	w.BeforeNext(sandbox.Match{Page: 2}, func(sandbox.Call) { w.Runners()[0].Remove() })
	if list, err := c.Runners(t.Context(), repo); err != nil || list.Whole {
		t.Errorf("whole: %v; error: %v", list.Whole, err)
	}
}

func TestTheChecksumComesFromTheReleaseNotesWhereTheOfferHasNone(t *testing.T) {
	_, offered := withToken(t, sandbox.Options{})
	_, bare := withToken(t, sandbox.Options{Release: sandbox.Release{OmitChecksums: true}})
	sums := map[string]bool{}
	for _, arch := range []string{"x64", "arm64"} {
		want, err := offered.Download(t.Context(), repo, arch)
		got, bareErr := bare.Download(t.Context(), repo, arch)
		if err != nil || bareErr != nil || len(got.SHA256) != 64 || got.SHA256 != want.SHA256 || !strings.Contains(got.URL, arch+"-"+got.Version) {
			t.Errorf("%s: got %+v (%v), want %+v (%v)", arch, got, bareErr, want, err)
		}
		sums[got.SHA256] = true
	}
	if len(sums) != 2 {
		t.Error("both architectures got the same checksum")
	}
}

func TestGroupsAreFoundByNameAndAnUnknownOneListsTheKnown(t *testing.T) {
	w, c := withToken(t, sandbox.Options{})
	id := w.AddRunnerGroup("acme", sandbox.RunnerGroup{Name: "GPU pool"})
	if g, err := c.Group(t.Context(), org, "gpu POOL"); err != nil || g.ID != id {
		t.Errorf("got %+v, %v", g, err)
	}
	if _, err := c.Group(t.Context(), org, "gpus"); err == nil || !strings.Contains(err.Error(), "Default, GPU pool") {
		t.Errorf("got %v", err)
	}
}

func TestARefusedRerunIsToldFromAMissingPermission(t *testing.T) {
	w, c := withToken(t, sandbox.Options{})
	run := w.AddRun(sandbox.RunSpec{})
	ref := runner.RunRef{Repo: repo, ID: run.ID}
	if err := c.Rerun(t.Context(), ref, 0); !errors.Is(err, runner.ErrRunState) {
		t.Errorf("re-running an unfinished run: %v", err)
	}
	if err := c.Cancel(t.Context(), ref); err != nil {
		t.Errorf("a cancel that GitHub accepted: %v", err)
	}
	if err := c.Cancel(t.Context(), ref); !errors.Is(err, runner.ErrRunState) {
		t.Errorf("cancelling a finished run: %v", err)
	}
	w.Grant(sandbox.Actions, sandbox.Read)
	if err := c.Rerun(t.Context(), ref, 0); err == nil || !strings.Contains(err.Error(), `"Actions: write"`) {
		t.Errorf("re-running without the permission: %v", err)
	}
}

func TestTheTokenDoesNotFollowARedirectToAnotherHost(t *testing.T) {
	var reached atomic.Bool
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Store(true) }))
	defer other.Close()
	api := httptest.NewServer(http.RedirectHandler(other.URL, http.StatusMovedPermanently))
	defer api.Close()
	_, err := client(t, runner.Options{APIURL: api.URL, Token: "secret"}).Runners(t.Context(), repo)
	if err == nil || reached.Load() {
		t.Errorf("reached: %v; error: %v", reached.Load(), err)
	}
}

func TestAReplyThatIsNotAListIsAnErrorAndNotAnEmptyList(t *testing.T) {
	for _, body := range []string{"", "null", "<html>Sign in to this network</html>", `{"message": "maintenance"}`} {
		t.Run(body, func(t *testing.T) {
			t.Parallel()
			api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(body)) }))
			defer api.Close()
			if list, err := client(t, runner.Options{APIURL: api.URL, Token: "t"}).Runners(t.Context(), repo); err == nil {
				t.Errorf("got %+v", list)
			}
		})
	}
}

func TestEachKindOfServerHasItsAPI(t *testing.T) {
	for server, want := range map[string]string{
		"https://github.com":           "https://api.github.com",
		"https://Acme.ghe.com":         "https://api.acme.ghe.com",
		"https://git.example.com:8443": "https://git.example.com:8443/api/v3",
	} {
		parsed, err := url.Parse(server)
		if got := runner.APIURL(parsed); err != nil || got != want {
			t.Errorf("%s: got %s, want %s", server, got, want)
		}
	}
}

func TestANameHoldsItsTime(t *testing.T) {
	now := time.Unix(1767225600, 0)
	for _, name := range []string{runner.NewName(now), "runnerctl-1767225600-k3x9q2mb"} {
		if got, ok := runner.NameTime(name); !ok || !got.Equal(now) {
			t.Errorf("%s: got %s, %v", name, got, ok)
		}
	}
}
