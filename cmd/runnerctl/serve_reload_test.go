package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/internal/cli/doctor"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/sandboxtest"
)

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func hangUp(t *testing.T) {
	t.Helper()
	self, err := os.FindProcess(os.Getpid())
	if err := errors.Join(err, self.Signal(syscall.SIGHUP)); err != nil {
		t.Fatal(err)
	}
}

func TestServeTakesUpAChangedFileAndKeepsItsPoolsThroughAMistake(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	w, path := launchWorld(t), filepath.Join(t.TempDir(), "pools.yml")
	writeFile(t, path, "pools:\n  gpu: {max-machines: 0}\n")
	job := queueForPool(w)
	s := startServe(t, path)
	s.untilLogged("the pool is paused")
	mustContain(t, invoke(t, exitBadInput, "start", "--config", path, "--pool", "gpu").stderr, "pool gpu is paused")

	writeFile(t, path, "pools:\n  gpu: {max-machines: lots}\n")
	hangUp(t)
	s.untilLogged("pools file not taken up")
	writeFile(t, path, "pools:\n  gpu: {instance-type: g5.xlarge}\n")
	s.until(func(string) bool { return job.Status() == sandbox.InProgress })
	if len(w.Instances()) != 1 || w.Live()[0].Launch().Type != "g5.xlarge" {
		t.Errorf("it launched %v", w.Instances())
	}
}

func TestServeReadsItsPoolsAndTheirScriptsFromOneCommitAtNoCostInQuota(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	w := launchWorld(t)
	w.AddFile("ci/setup.sh", "echo first")
	w.AddFile(defaultPoolsFile, "pools:\n  gpu: {pre-runner-script: ./ci/setup.sh}\n")
	w.AfterNext(sandbox.Match{Op: "GetCommit"}, func(sandbox.Call) { w.AddFile("ci/setup.sh", "echo second") })
	queueForPool(w)
	s := startServe(t, defaultPoolsFile, "--config-repo", "acme/ml")
	s.until(hasRun(w))
	mustContain(t, sandboxtest.UserData(t, w.Live()[0]), "echo first")

	for reloads := 1; reloads <= 2; reloads++ {
		w.ResetCalls()
		hangUp(t)
		s.until(func(log string) bool { return strings.Count(log, "pools file taken up") == reloads })
	}
	for _, call := range append(w.Calls().Where(sandbox.Match{Op: "GetContents"}), w.Calls().Where(sandbox.Match{Op: "GetCommit"})...) {
		if call.Status != http.StatusNotModified {
			t.Errorf("with no change: %v", call)
		}
	}
}

func TestAFetchedFileCannotRunCodeBesideServe(t *testing.T) {
	w := launchWorld(t)
	for setting, want := range map[string]string{
		"terraform: /bin/sh":                 "may not run code",
		"terraform-override: /etc/a.tf":      "may not run code",
		"pre-runner-script: ../../secret.sh": "from the top of the repository",
		"pre-runner-script: ./serve.go":      "the default branch has no serve.go",
	} {
		w.AddFile(defaultPoolsFile, "pools:\n  gpu:\n    "+setting+"\n")
		mustContain(t, invoke(t, exitBadInput, "serve", "--config-repo", "acme/ml").stderr, want, defaultPoolsFile+":3")
	}
}

func TestAPoolsFilesTrapsAreNamed(t *testing.T) {
	launchWorld(t)
	for text, want := range map[string]string{
		"pools:\n  gpu: {extra-labels: [BIG]}\n  big: {}\n":   "--config:2: pool gpu: extra-labels has BIG, which is another pool's name",
		"pools:\n  gpu:\n    warm:\u00a01\n":                  "--config:3: this line has a no-break space",
		"pools:\n\u00a0\u00a0gpu:\n    warm: 1\n":             "--config:2: this line has a no-break space",
		"pools:\n  gpu:\n    colour: red\n":                   "lists the keys",
		"pools:\n  gpu: {}\n  big: {instance-type: g5.big}\n": "pool big: there is no instance type g5.big",
	} {
		mustContain(t, invoke(t, exitBadInput, "serve", "--config", text).stderr, want)
	}
}

func TestDoctorChecksEveryPoolOfAFile(t *testing.T) {
	launchWorld(t)
	const file = "defaults: {max-lifetime: 12h}\npools:\n  gpu:\n    max-lifetime:\n  big: {instance-type: g5.big}\n"
	checks := decoded[doctorJSON](t, invoke(t, exitFailed, "doctor", "--config", file, "--json").stdout).Checks
	text := fmt.Sprint(lo.Map(checks, func(c doctor.Check, _ int) string { return fmt.Sprint(c.Status, " ", c.Pool, ": ", c.Detail, "\n") }))
	mustContain(t, text, "gpu: --config:4: max-lifetime has no value", "big: there is no instance type g5.big")
	mustLack(t, text, "failed gpu")
	mustContain(t, invoke(t, exitBadInput, "doctor", "--config", file, "--market", "spot").stderr, "--market would be ignored")
}

func TestAWatchSignsWithAnAppKeyWhoseFileWasReplaced(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	keys := lo.Times(2, func(int) *rsa.PrivateKey { return lo.Must(rsa.GenerateKey(rand.Reader, 2048)) })
	path := filepath.Join(t.TempDir(), "key.pem")
	store := func(key *rsa.PrivateKey) {
		writeFile(t, path, string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))
	}
	store(keys[0])
	w := newWorld(t, sandbox.Options{AppKey: &keys[1].PublicKey})
	var log bytes.Buffer
	w.AfterNext(sandbox.Match{Op: "GetInstallation"}, func(sandbox.Call) { store(keys[1]) })
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	w.AfterNext(sandbox.Match{Op: "ListRunners"}, func(sandbox.Call) { stop() })
	newApp(&log, io.Discard).run(ctx, []string{"reconcile", "--watch", "1s", "--app-id", "1", "--app-private-key", path})
	if calls := w.Calls().Where(sandbox.Match{Op: "GetInstallation"}); calls[0].Status != http.StatusUnauthorized || !errors.Is(ctx.Err(), context.Canceled) {
		t.Errorf("%v\n%s", calls, &log)
	}
}
