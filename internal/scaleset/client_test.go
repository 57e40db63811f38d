package scaleset_test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/connect"
	"github.com/runnerctl/runnerctl/internal/sandbox/sandboxtest"
	"github.com/runnerctl/runnerctl/internal/scaleset"
	"github.com/runnerctl/runnerctl/runner"
)

func TestEveryHostScopeAndCredentialCanListen(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	credentials := map[string]runner.Options{
		"a token": {Token: sandbox.Token},
		"an App": {AppID: 7, AppKey: func() ([]byte, error) {
			return pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}), nil
		}},
	}
	for host, prefix := range map[string]string{"github.com": "", "acme.ghe.com": "", "git.example.com": "/api/v3"} {
		for _, scope := range []runner.Scope{runner.NewScope(host, "acme", "ml"), runner.NewScope(host, "acme", "")} {
			for name, opts := range credentials {
				t.Run(scope.String()+" with "+name, func(t *testing.T) {
					r := &rig{T: t, w: sandboxtest.Listen(t, sandbox.Options{ServerURL: "https://" + host, APIPrefix: prefix, AppID: 7, AppKey: &key.PublicKey})}
					opts.APIURL = r.w.GitHubURL()
					github, err := runner.New(opts)
					r.must(err)
					r.client = github.ScaleSets(scope)
					r.listen("")
					r.working()

					ours := r.w.Calls().Where(sandbox.Match{Op: "CreateRegistrationToken"})[0].Caller
					if slices.ContainsFunc(r.w.Calls().Where(sandbox.Match{Service: sandbox.ScaleSets}), func(c sandbox.Call) bool { return c.Caller == ours }) {
						t.Error("the user's credential went to the service")
					}
				})
			}
		}
	}
}

func TestASetIsMadeOnceInItsGroupWithItsNameAsItsFirstLabel(t *testing.T) {
	r := newRig(t, troubles{})
	group := r.w.AddRunnerGroup("acme", sandbox.RunnerGroup{Name: "ML & more"})
	org := sandboxtest.Connect(t, r.w).GitHub.ScaleSets(connect.Org)
	r.w.Inject(sandbox.Match{Op: "CreateScaleSet"}, sandbox.Fault{LoseReply: true, Times: 1})
	set, err := org.Ensure(t.Context(), "ML & more", "big", []string{"BIG", "linux"})
	r.must(err)
	if made := r.w.ScaleSet("big"); made.ID != set.ID || made.State().GroupID != group || !slices.Equal(made.State().Labels, []string{"big", "linux"}) {
		t.Errorf("got %+v, where GitHub has %+v", set, made.State())
	}
	_, err = org.Find(t.Context(), "", "big")
	r.wantError(err, scaleset.ErrSetGone)
	_, err = org.Ensure(t.Context(), "nobody", "big", nil)
	r.wantErrorWith(err, `runner group "nobody"`)
	r.must(org.Delete(t.Context(), set))
	r.must(org.Delete(t.Context(), set))
}

func TestLabelsThatAServerDropsAreNoticed(t *testing.T) {
	r := newRig(t, troubles{DropExtraLabels: true})
	set, err := r.client.Ensure(t.Context(), "", "big", []string{"linux"})
	if r.must(err); !slices.Equal(set.LabelNames(), []string{"big"}) {
		t.Errorf("the set has %v", set.Labels)
	}
}

func TestAnAdminTokenThatDiesEarlyIsReplaced(t *testing.T) {
	r := newRig(t, troubles{})
	r.wantCalls(func() { r.register("one") }, "AddSetRunner 200")
	r.w.Advance(16 * time.Minute)
	r.wantCalls(func() { r.register("two") }, "AddSetRunner 401", "CreateRegistrationToken 201", "SignInToScaleSets 200", "AddSetRunner 200")
}

func TestARegistrationWhoseReplyWasLostLeavesOneRunner(t *testing.T) {
	r := newRig(t, troubles{})
	r.w.Inject(sandbox.Match{Op: "AddSetRunner"}, sandbox.Fault{LoseReply: true, Times: 1})
	if r.register("one"); len(r.w.Runners()) != 1 {
		t.Errorf("there are %d runners", len(r.w.Runners()))
	}
}

func TestOnlyARunnerWithoutAJobIsRemoved(t *testing.T) {
	r := newRig(t, troubles{})
	working, _ := r.working()
	r.wantError(r.client.Remove(t.Context(), working.ID), scaleset.ErrRunnerBusy)
	idle := r.register("two")
	r.must(r.client.Remove(t.Context(), idle.ID))
	r.wantError(r.client.Remove(t.Context(), idle.ID), scaleset.ErrNoRunner)
}

// Otherwise a machine could be ended while its runner is still there to take a job.
func TestAFailedSignInIsNotTakenForAMissingRunner(t *testing.T) {
	r := newRig(t, troubles{})
	idle := r.register("one")
	r.w.Advance(16 * time.Minute)
	r.w.Inject(sandbox.Match{Op: "SignInToScaleSets"}, sandbox.Fault{Status: http.StatusNotFound})
	err := r.client.Remove(t.Context(), idle.ID)
	if r.wantErrorWith(err, "cannot sign in"); errors.Is(err, scaleset.ErrNoRunner) {
		t.Error("it passes for a missing runner")
	}
}

func TestAnErrorHasTheRequestsIDAndNoSecret(t *testing.T) {
	r := newRig(t, troubles{})
	r.w.Inject(sandbox.Match{Op: "AddSetRunner"}, sandbox.Fault{Status: http.StatusServiceUnavailable, Message: "try later"})
	r.wantCalls(func() {
		_, _, err := r.client.Register(t.Context(), r.set.ID, "one")
		if r.wantErrorWith(err, "cannot register runner one", "503 (try later); request "); strings.Contains(err.Error(), "unknown") {
			t.Error(err)
		}
	}, "AddSetRunner 503", "AddSetRunner 503", "AddSetRunner 503")

	r.queue("train")
	r.w.Inject(sandbox.Match{Op: "PollMessages"}, sandbox.Fault{Drop: true})
	if _, err := r.session.Poll(t.Context(), 1); err == nil || strings.Contains(err.Error(), "tenant") {
		t.Errorf("got %v, want an error without the queue's address", err)
	}
}
