package main

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/runnerctl/runnerctl/internal/sandbox"
)

func TestSetupAndUninstallCallNothingWithoutATerminalOrYes(t *testing.T) {
	w := newWorld(t, sandbox.Options{})
	pipe, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	stdin := os.Stdin
	os.Stdin = pipe
	t.Cleanup(func() { os.Stdin = stdin; pipe.Close(); writer.Close() })
	for _, command := range []string{"setup", "uninstall"} {
		mustContain(t, invoke(t, exitBadInput, command).stderr, "--yes", "--dry-run")
	}
	if calls := w.Calls(); len(calls) > 0 {
		t.Errorf("they called %v", calls.Ops())
	}
}

func TestOverSSHSetupNamesThePortToForward(t *testing.T) {
	setEnv(t, "SSH_CONNECTION=192.0.2.1 50000 192.0.2.2 22", "BROWSER=")
	var stderr bytes.Buffer
	newApp(&stderr, &stderr).browse("http://127.0.0.1:8123/STATE", 8123)
	mustContain(t, stderr.String(), "ssh -N -L 8123:127.0.0.1:8123", "http://127.0.0.1:8123/STATE")
}

func TestAReleaseKnowsItsActionAndItsImage(t *testing.T) {
	t.Cleanup(func() { version, repository = "", "" })
	for _, c := range []struct{ version, repository, given, action, image string }{
		{"v1.2.3", "Tools/runnerctl", "", "Tools/runnerctl@v1", "ghcr.io/tools/runnerctl:v1.2.3"},
		{"v2.0.0-rc.1", "tools/runnerctl", "", "tools/runnerctl@v2.0.0-rc.1", "ghcr.io/tools/runnerctl:v2.0.0-rc.1"},
		{"v1.2.3", "tools/runnerctl", "fork/runnerctl@v3", "tools/runnerctl@v1", "ghcr.io/fork/runnerctl:v3"},
		{"source", "", "fork/runnerctl@main", "", ""},
		{"", "", "", "", ""},
	} {
		if version, repository = c.version, c.repository; c.given == "" {
			c.given = releasedAction()
		}
		if releasedAction() != c.action || imageOf(c.given) != c.image {
			t.Errorf("%+v: got %q and %q", c, releasedAction(), imageOf(c.given))
		}
	}
}

func TestInitOfAReleaseNeedsNoAction(t *testing.T) {
	newWorld(t, sandbox.Options{})
	version, repository = "v1.2.3", "tools/runnerctl"
	t.Cleanup(func() { version, repository = "", "" })
	t.Chdir(t.TempDir())
	if err := os.Mkdir(".git", 0o700); err != nil {
		t.Fatal(err)
	}
	mustLack(t, invoke(t, exitDone, "init").stdout, "OWNER")
	mustContain(t, contentsOf(t, filepath.Join(".github", "workflows", "gpu.yml")), "uses: tools/runnerctl@v1\n")
}
