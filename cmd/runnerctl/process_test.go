package main

import (
	"flag"
	"os"
	"os/exec"
	"strings"
	"testing"
)

const ownProcessVariable = "TEST_IN_OWN_PROCESS"

func TestMain(m *testing.M) {
	// The parallel tests mostly wait, so more of them than there are cores can run at once. The command line overrides this.
	if err := flag.Set("test.parallel", "16"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// ranInOwnProcess lets a test that waits on the real clock run beside the others. They cannot share
// a process, since the commands read its environment. It is false in the new process, which does the work.
func ranInOwnProcess(t *testing.T) bool {
	t.Helper()
	if os.Getenv(ownProcessVariable) == t.Name() {
		return false
	}
	t.Parallel()
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), ownProcessVariable+"="+t.Name())
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()+" ") {
		t.Errorf("%v\n%s", err, out)
	}
	return true
}
