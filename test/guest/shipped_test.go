//go:build lab

package guest

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	userdata "github.com/runnerctl/runnerctl/internal/guest"
	tools "github.com/runnerctl/runnerctl/test/lab"
)

// The guard and the boot must never run outside a guest. So the tests here only parse them, or import the parts that
// change nothing.

const sourceDir = "../../internal/guest/machine"

var shippedFile = regexp.MustCompile(`(?s)cat >(?:/opt/runnerctl|/etc/profile.d)/(\S+) <<'EOF'\n(.*?\n)EOF\n`)

// ship returns a folder with every program that a machine can be sent, as it arrives.
func ship(t *testing.T) string {
	t.Helper()
	dir, config := t.TempDir(), newConfig(strings.Repeat("0", 64))
	unpack := func(gzipped []byte) {
		unzipped, err := gzip.NewReader(bytes.NewReader(gzipped))
		check(t, err)
		script, err := io.ReadAll(unzipped)
		check(t, err)
		for _, file := range shippedFile.FindAllSubmatch(script, -1) {
			check(t, os.WriteFile(filepath.Join(dir, strings.Replace(string(file[1]), "zz-runnerctl", "library-path", 1)), file[2], 0o600))
		}
	}
	config.GPUs, config.StallTimeout, config.SwapMiB, config.Proxy = 1, time.Hour, 1024, mockURL
	config.Scratch, config.Pull, config.HoldOnFailure, config.PreRunnerScript = true, "redis", time.Hour, randomText(20_000)
	for range 2 {
		data, err := userdata.Render(config, func(bundle []byte) (string, error) {
			unpack(bundle)
			return mockURL, nil
		})
		check(t, err)
		unpack(data.Gzipped)
		// No machine has both a hold and a registration.
		config.JITConfig, config.Registration, config.HoldOnFailure = "", &userdata.Registration{URL: mockURL, Token: "token"}, 0
	}
	return dir
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func glob(t *testing.T, pattern string) []string {
	t.Helper()
	paths, _ := filepath.Glob(pattern)
	if len(paths) == 0 {
		t.Fatalf("nothing matches %s", pattern)
	}
	return paths
}

// asBashReadsIt returns a script as bash prints it after parsing.
func asBashReadsIt(t *testing.T, path string) string {
	t.Helper()
	out, err := exec.Command("bash", "--pretty-print", path).Output()
	check(t, err)
	return strings.TrimSpace(regexp.MustCompile(`\n+`).ReplaceAllString(string(out), "\n"))
}

func TestEveryProgramIsShippedAsItIsWritten(t *testing.T) {
	dir := ship(t)
	for _, source := range glob(t, sourceDir+"/*.py") {
		if err := run(".", tools.Tool(t, "python"), "testdata/same_program.py", source, filepath.Join(dir, filepath.Base(source))); err != nil {
			t.Error(err)
		}
	}
	for _, source := range glob(t, sourceDir+"/*.sh") {
		if got, want := asBashReadsIt(t, filepath.Join(dir, filepath.Base(source))), asBashReadsIt(t, source); got != want {
			t.Errorf("%s is shipped as\n%s\nwant\n%s", source, got, want)
		}
	}
}

func TestTheGuardsRulesHoldWithoutAGuest(t *testing.T) {
	dir := ship(t)
	for _, checks := range []string{"checks.py", "usage_checks.py", "stop_checks.py"} {
		if err := run(".", tools.Tool(t, "python"), "-B", "testdata/"+checks, dir, "../../internal/cli/supervise/testdata/stops.json"); err != nil {
			t.Error(err)
		}
	}
}
