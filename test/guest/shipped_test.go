//go:build lab

package guest

import (
	"bytes"
	"compress/gzip"
	"fmt"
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

// The guard and the boot must never run outside a guest, so the tests here only parse them.

const sourceDir = "../../internal/guest/machine"

// Each of these adds code to the user data.
var features = []func(*userdata.Config){
	func(c *userdata.Config) { c.GPUs = 1 },
	func(c *userdata.Config) { c.StallTimeout = time.Hour },
	func(c *userdata.Config) { c.SwapMiB = 1024 },
	func(c *userdata.Config) { c.Proxy = mockURL },
	func(c *userdata.Config) { c.Scratch = true },
	func(c *userdata.Config) { c.Pull = "redis" },
	func(c *userdata.Config) { c.NoUsage = false },
	// No machine has both of the last two.
	func(c *userdata.Config) { c.HoldOnFailure = time.Hour },
	func(c *userdata.Config) {
		c.JITConfig, c.Registration, c.HoldOnFailure = "", &userdata.Registration{URL: mockURL, Token: "token"}, 0
	},
}

var shippedProgram = regexp.MustCompile(`(?s)cat >/opt/runnerctl/(\S+) <<'EOF'\n(.*?\n)EOF\n`)

// ship writes to dir the programs of a machine that has the features whose bits are set.
func ship(t *testing.T, dir string, bits int) {
	t.Helper()
	config := newConfig(strings.Repeat("0", 64))
	config.JITConfig, config.NoUsage = "jit", true
	for n, turnOn := range features {
		if bits>>n&1 == 1 {
			turnOn(&config)
		}
	}
	data, err := userdata.UserData(config)
	check(t, err)
	unzipped, err := gzip.NewReader(bytes.NewReader(data))
	check(t, err)
	script, err := io.ReadAll(unzipped)
	check(t, err)
	check(t, os.MkdirAll(dir, 0o700))
	for _, program := range shippedProgram.FindAllSubmatch(script, -1) {
		check(t, os.WriteFile(filepath.Join(dir, string(program[1])), program[2], 0o600))
	}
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

var (
	shellFunction   = regexp.MustCompile(`(?m)^(\w+) \(\)`)
	shellArithmetic = regexp.MustCompile(`\$\(\(.*?\)\)`)
	shellWord       = regexp.MustCompile(`\w+`)
)

// asBashReadsIt returns a script as bash prints it after parsing, with no spaces in arithmetic, which bash keeps as text.
func asBashReadsIt(t *testing.T, path string) string {
	t.Helper()
	out, err := exec.Command("bash", "--pretty-print", path).Output()
	check(t, err)
	text := shellArithmetic.ReplaceAllStringFunc(string(out), strings.NewReplacer(" ", "").Replace)
	return strings.TrimSpace(regexp.MustCompile(`\n+`).ReplaceAllString(text, "\n"))
}

// withFunctionNamesOf gives a script's functions the names that they have in another, in order.
func withFunctionNamesOf(other, script string) string {
	from, to := shellFunction.FindAllStringSubmatch(script, -1), shellFunction.FindAllStringSubmatch(other, -1)
	return shellWord.ReplaceAllStringFunc(script, func(word string) string {
		for n := range min(len(from), len(to)) {
			if word == from[n][1] {
				return to[n][1]
			}
		}
		return word
	})
}

func TestMinifyingChangesNoProgram(t *testing.T) {
	dir, all := t.TempDir(), 1<<len(features)-1
	// The hold's code is in the guard and the hooks, and the registration's is in boot.sh alone.
	ship(t, dir, all>>1)
	ship(t, dir+"/many", all)
	check(t, os.Rename(dir+"/many/boot.sh", dir+"/boot.sh"))
	if err := run(".", tools.Tool(t, "python"), "testdata/same_program.py", sourceDir, dir); err != nil {
		t.Error(err)
	}
	for _, source := range glob(t, sourceDir+"/*.sh") {
		got := asBashReadsIt(t, filepath.Join(dir, filepath.Base(source)))
		if want := withFunctionNamesOf(got, asBashReadsIt(t, source)); got != want {
			t.Errorf("%s is shipped as\n%s\nwant\n%s", source, got, want)
		}
	}
}

func TestNoSetOfFeaturesLacksCodeThatItCalls(t *testing.T) {
	dir := t.TempDir()
	for bits := range 1 << len(features) {
		ship(t, filepath.Join(dir, fmt.Sprint(bits)), bits)
	}
	// F821 is an undefined name. Syntax errors are always reported.
	check(t, run(dir, tools.Tool(t, "ruff"), "check", "--isolated", "--no-cache", "--select", "F821", "--target-version", "py37"))
	for _, guard := range glob(t, dir+"/*/guard.py") {
		code, err := os.ReadFile(guard)
		check(t, err)
		if _, err := os.Stat(filepath.Join(filepath.Dir(guard), "gpu.py")); err != nil && bytes.Contains(code, []byte("gpu.quiet")) {
			t.Errorf("%s needs a file that is not sent: %v", guard, err)
		}
	}
	for _, boot := range glob(t, dir+"/*/boot.sh") {
		asBashReadsIt(t, boot)
		code, err := os.ReadFile(boot)
		check(t, err)
		// A function that is sent has been renamed to one letter, so a long name is a call to one that is not.
		for _, function := range regexp.MustCompile(`(?m)^\w+_\w+$|(?m)^retry .* \w+_\w+$`).FindAll(code, -1) {
			t.Errorf("%s calls a function that it lacks: %s", boot, function)
		}
	}
}

// usage.py changes nothing, so it alone may run outside a guest.
func TestUsageGivesAdviceOnlyWhereItsFiguresSupportIt(t *testing.T) {
	dir := t.TempDir()
	ship(t, dir, 1<<len(features)-1)
	check(t, run(".", tools.Tool(t, "python"), "-B", "testdata/usage_checks.py", dir))
}
