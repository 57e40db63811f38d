package guest

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"io"
	"io/fs"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/console"
	"github.com/runnerctl/runnerctl/runner"
)

// noise is base64 of random bytes. A real JIT configuration is base64 several
// times over, so it compresses no worse than this.
func noise(seed byte, length int) string {
	raw := make([]byte, length)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(raw)
	return base64.StdEncoding.EncodeToString(raw)[:length]
}

func example() Config {
	return Config{
		RunnerName: "runnerctl-1798203402-k3j9x0qa",
		JITConfig:  noise(1, 4608),
		Download: runner.Download{
			URL:     "https://github.com/actions/runner/releases/download/v2.336.0/actions-runner-linux-x64-2.336.0.tar.gz",
			SHA256:  "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08",
			Version: "2.336.0",
		},
		Deadline:    time.Date(2026, 12, 25, 19, 30, 0, 0, time.UTC),
		BootTimeout: 10 * time.Minute,
		IdleTimeout: 15 * time.Minute,
		GPUs:        1,
		Guest: cloud.Guest{
			StopNotice: 5 * time.Minute,
		},
	}
}

func script(t rapid.TB, c Config) string {
	t.Helper()
	data, err := Render(c, nil)
	if err != nil {
		t.Fatal(err)
	}
	return unzip(t, data.Gzipped)
}

func unzip(t rapid.TB, data []byte) string {
	t.Helper()
	r, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	text, err := io.ReadAll(r)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// written returns what the user data writes to a file, ending the here-document where a shell would.
func written(t rapid.TB, c Config, file string) string {
	t.Helper()
	_, rest, found := strings.Cut(script(t, c), "\ncat >"+file+" <<'")
	if !found {
		t.Fatalf("the user data does not write %s", file)
	}
	end, rest, _ := strings.Cut(rest, "'\n")
	body, _, _ := strings.Cut("\n"+rest, "\n"+end+"\n")
	return (body + "\n")[1:]
}

func TestBadConfigurationsAreRefusedWithoutShowingSecrets(t *testing.T) {
	for want, spoil := range map[string]func(*Config){
		"no name":                  func(c *Config) { c.RunnerName = "" },
		"either a JIT":             func(c *Config) { c.JITConfig = "" },
		"not both":                 func(c *Config) { c.Registration = &Registration{URL: "https://github.com/a", Token: "s3cret"} },
		"needs a token":            func(c *Config) { c.JITConfig, c.Registration = "", &Registration{URL: "https://github.com/a"} },
		"http or https URL":        func(c *Config) { c.Download.URL = "-o/etc/passwd" },
		"SHA-256":                  func(c *Config) { c.Download.SHA256 = "" },
		"no deadline":              func(c *Config) { c.Deadline = time.Time{} },
		"above zero":               func(c *Config) { c.IdleTimeout = 0 },
		"cannot be negative":       func(c *Config) { c.SwapMiB = -1 },
		"the runner's user":        func(c *Config) { c.User = "a b" },
		"the proxy must be a URL":  func(c *Config) { c.Proxy = "ftp://me:s3cret@proxy" },
		"takes one job":            func(c *Config) { withManyJobs(c); withHold(c) },
		"the images to pull":       func(c *Config) { c.Pull = "redis,--all-tags *" },
		"not UTF-8":                func(c *Config) { c.PreRunnerScript = "\xff\xfee\x00c\x00" },
		"DOWNLOAD_TOKEN must be a": func(c *Config) { c.Download.Token = "s3cret\nX-Other: 1" },
	} {
		c := example()
		spoil(&c)
		if _, err := Render(c, nil); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("got %v, want an error with %q and no secret", err, want)
		}
	}
}

func TestAPreRunnerScriptArrivesUntouched(t *testing.T) {
	awkward := rapid.SampledFrom([]string{"EOF", "EOF0", "EOF1", "# comment", "", "    $HOME `id` \\", "start", "é'\""})
	rapid.Check(t, func(t *rapid.T) {
		c := example()
		c.PreRunnerScript = "#!/bin/sh\n" + strings.Join(rapid.SliceOf(awkward).Draw(t, "lines"), "\n") + "\n"
		if got := written(t, c, stateDir+"/pre-runner-script"); got != c.PreRunnerScript {
			t.Fatalf("got %q", got)
		}
	})
}

func TestOrdinarySpellingsGiveTheSameUserData(t *testing.T) {
	clean := example()
	clean.User, clean.PreRunnerScript = "runner", "#!/bin/bash -e\necho a\necho b\n"
	clean.Proxy, clean.NoProxy = "http://proxy:3128", "a.example,b.example"

	typed := example()
	typed.PreRunnerScript = "\ufeff\r\necho a\r\necho b"
	typed.Proxy, typed.NoProxy = " proxy:3128\n", "a.example,\r\n b.example,"
	typed.Download.Version, typed.Download.SHA256 = "v2.336.0", strings.ToUpper(clean.Download.SHA256)
	typed.Deadline = clean.Deadline.In(time.FixedZone("", 3600))
	if script(t, clean) != script(t, typed) {
		t.Error("the two differ")
	}
}

func TestAShortStallTimeoutIsNotRoundedToOff(t *testing.T) {
	c := example()
	c.StallTimeout = time.Millisecond
	if got := written(t, c, stateDir+"/settings"); !strings.Contains(got, "STALL_TIMEOUT='1'\n") {
		t.Errorf("got %s", got)
	}
}

func TestTheWaitForAPullEndsAQuarterOfTheBootTimeoutEarly(t *testing.T) {
	c := exampleWith(withPull)
	c.Launched = time.Unix(1_800_000_000, 0)
	if got := written(t, c, stateDir+"/settings"); !strings.Contains(got, "PULL_UNTIL='1800000450'\n") {
		t.Errorf("got %s", got)
	}
}

func TestTheJITConfigurationIsInTheRunnersEnvironmentAndNowhereElse(t *testing.T) {
	c := example()
	if got := written(t, c, stateDir+"/runner.env"); got != "ACTIONS_RUNNER_INPUT_JITCONFIG='"+c.JITConfig+"'\n" {
		t.Errorf("got %q", got)
	}
	if n := strings.Count(script(t, c), c.JITConfig); n != 1 {
		t.Errorf("it appears %d times", n)
	}
}

// withoutComments goes by lines alone, which these would defeat.
func TestOurFilesHoldNothingThatDroppingCommentsWouldBreak(t *testing.T) {
	names, err := fs.Glob(machine, "machine/*.py")
	if err != nil || len(names) == 0 {
		t.Fatalf("found %v, %v", names, err)
	}
	for _, name := range names {
		text, _ := fs.ReadFile(machine, name)
		for line := range strings.Lines(string(text)) {
			indent := len(line) - len(strings.TrimLeft(line, " "))
			if indent%4 != 0 || strings.Contains(line, "\t") || strings.Contains(line, `"""`) {
				t.Errorf("%s: indent by fours, and keep strings on one line: %q", name, line)
			}
		}
	}
}

func TestTheMachineAndTheConsoleReaderUseTheSameWords(t *testing.T) {
	text := unpack(slices.Concat(everything().guardFiles(true), everything().bundleFiles())) + installer
	for _, reason := range []string{
		console.ReasonDeadline, console.ReasonRunnerExit, console.ReasonIdle, console.ReasonBootFailed,
		console.ReasonBootTimeout, console.ReasonBadGPU, console.ReasonSecondBoot, console.ReasonStall,
		console.ReasonDrain, console.ReasonGuardKilled, console.ReasonShutdown,
	} {
		if !strings.Contains(text, strconv.Quote(reason)) {
			t.Errorf("the guard never gives the reason %s", reason)
		}
	}
	for _, stage := range []string{
		console.StageGuard, console.StageSystem, console.StageDownload, console.StagePackages, console.StagePreRunner,
		console.StageDocker, console.StageGPU, console.StageRegister, console.StageRunner, console.StageOnline, console.StageScratch, console.StagePull,
		console.StageBundle,
	} {
		if !regexp.MustCompile(`stage ` + stage + `["\n]`).MatchString(text) {
			t.Errorf("the boot has no stage %s", stage)
		}
	}
}
