package main

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/sandboxtest"
)

// newWorld starts a sandbox, and gives the test an environment that reaches
// it and nothing else, even on a developer's laptop or inside a workflow.
func newWorld(t *testing.T, opts sandbox.Options) *sandbox.World {
	t.Helper()
	w := sandboxtest.Listen(t, opts)
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		for _, prefix := range []string{"AWS_", "GITHUB_", "GH_", "RUNNER_", "RUNNERCTL_"} {
			if strings.HasPrefix(name, prefix) {
				t.Setenv(name, "")
			}
		}
	}
	dir := t.TempDir()
	setEnv(t, "RUNNER_TOOL_CACHE="+dir, "GH_CONFIG_DIR="+dir,
		"AWS_CONFIG_FILE="+filepath.Join(dir, "none"), "AWS_SHARED_CREDENTIALS_FILE="+filepath.Join(dir, "none"))
	setEnv(t, w.Env()...)
	return w
}

func setEnv(t *testing.T, variables ...string) {
	t.Helper()
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

// stepFiles are what a step leaves for the runner.
type stepFiles struct{ outputs, summary string }

// inActions makes the test a workflow step.
func inActions(t *testing.T) stepFiles {
	t.Helper()
	dir := t.TempDir()
	files := stepFiles{filepath.Join(dir, "outputs"), filepath.Join(dir, "summary")}
	setEnv(t, "GITHUB_ACTIONS=true", "GITHUB_OUTPUT="+files.outputs, "GITHUB_STEP_SUMMARY="+files.summary)
	return files
}

func contentsOf(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// outcome is what a command line came to.
type outcome struct {
	code           int
	stdout, stderr string
}

// invoke runs a command line in this process, and checks its exit code.
func invoke(t *testing.T, wantCode int, args ...string) outcome {
	t.Helper()
	return invokeUntil(t.Context(), t, wantCode, args...)
}

// invokeUntil is invoke, where the end of ctx stands for a signal.
func invokeUntil(ctx context.Context, t *testing.T, wantCode int, args ...string) outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	code := newApp(&stdout, &stderr).run(ctx, args)
	if code != wantCode {
		t.Fatalf("runnerctl %s exited %d, want %d\nstdout:\n%s\nstderr:\n%s", strings.Join(args, " "), code, wantCode, &stdout, &stderr)
	}
	return outcome{code, stdout.String(), stderr.String()}
}

func decoded[T any](t *testing.T, text string) T {
	t.Helper()
	var document T
	if err := json.Unmarshal([]byte(text), &document); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return document
}

func mustContain(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from:\n%s", want, text)
		}
	}
}

func mustLack(t *testing.T, text string, unwanted ...string) {
	t.Helper()
	for _, bad := range unwanted {
		if strings.Contains(text, bad) {
			t.Errorf("%q should not be in:\n%s", bad, text)
		}
	}
}
