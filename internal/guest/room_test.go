package guest

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func withoutGPU(c *Config)    { c.GPUs = 0 }
func withEightGPUs(c *Config) { c.GPUs = 8 }
func withStall(c *Config)     { c.StallTimeout = time.Hour }
func withSwap(c *Config)      { c.SwapMiB = 1024 }
func withProxy(c *Config)     { c.Proxy = "http://proxy:3128" }
func withScratch(c *Config)   { c.Scratch = true }
func withPull(c *Config) {
	c.Pull = "123456789012.dkr.ecr.us-east-2.amazonaws.com/train:2026-12-01,redis:7"
}
func withHold(c *Config)     { c.HoldOnFailure = 30 * time.Minute }
func withUsage(c *Config)    { c.NoUsage = false }
func withoutUsage(c *Config) { c.NoUsage = true }
func withManyJobs(c *Config) {
	c.JITConfig, c.Registration = "", &Registration{URL: "https://github.com/acme/ml", Token: noise(3, 29), Labels: []string{"gpu"}}
}

func exampleWith(changes ...func(*Config)) Config {
	c := example()
	for _, change := range changes {
		change(&c)
	}
	return c
}

func everything() Config {
	return exampleWith(withEightGPUs, withStall, withSwap, withProxy, withManyJobs)
}

// Users rely on the most room that any release has left: a pre-runner script that fitted then must fit in every later one.
func TestFourKilobytesOrMoreStayFreeAsInEveryRelease(t *testing.T) {
	for _, test := range []struct {
		name   string
		config Config
		// What that release gave: bytes of user data, and characters of a script that does not compress.
		free, longestScript int
	}{
		{"one GPU", example(), 4947, 6502},
		{"no GPU", exampleWith(withoutGPU), 5458, 7183},
		{"eight GPUs", exampleWith(withEightGPUs), 4947, 6502},
		{"a stall timeout", exampleWith(withStall), 4730, 6213},
		{"swap and a proxy", exampleWith(withSwap, withProxy), 4816, 6328},
		{"many jobs", exampleWith(withManyJobs), 8267, 10913},
		{"every feature, for one job", exampleWith(withEightGPUs, withStall, withSwap, withProxy), 4602, 6044},
		{"every feature, for many jobs", everything(), 7921, 10454},
	} {
		withoutUsage := test.config
		withoutUsage.NoUsage = true
		data, err := UserData(withoutUsage)
		if err != nil {
			t.Fatal(err)
		}
		free := maxUserData - len(data)
		t.Logf("%s: %d bytes free", test.name, free)
		if free < test.free {
			t.Errorf("%s: %d bytes are free, and %d were", test.name, free, test.free)
		}
		test.config.PreRunnerScript = noise(2, test.longestScript)
		if _, err := UserData(test.config); err != nil {
			t.Errorf("%s: %v", test.name, err)
		}
	}
}

func TestTheFeaturesForMLWorkFitTogetherWithASmallScript(t *testing.T) {
	size := func(c Config) int {
		data, err := render(c)
		if err != nil {
			t.Fatal(err)
		}
		return len(data)
	}
	for name, turnOn := range map[string]func(*Config){"scratch": withScratch, "pull": withPull, "hold": withHold, "usage": withUsage} {
		t.Logf("%s adds %d bytes", name, size(exampleWith(withoutUsage, turnOn))-size(exampleWith(withoutUsage)))
	}
	all := exampleWith(withScratch, withPull, withHold)
	t.Logf("%d bytes are free by default, and %d with all four", maxUserData-size(example()), maxUserData-size(all))
	all.PreRunnerScript = `registry=123456789012.dkr.ecr.us-east-2.amazonaws.com
aws ecr get-login-password --region us-east-2 | sudo -u "$RUNNER_USER" docker login -u AWS --password-stdin $registry
aws s3 sync --only-show-errors s3://acme-models/llama-3-8b "$RUNNERCTL_SCRATCH_DIR/llama-3-8b"
# ` + noise(2, 500)
	if !UsageFits(all) {
		t.Errorf("they are %d bytes too long", size(all)-maxUserData)
	}
}

func TestUsageGivesWayOnlyToAScriptThatWouldNotFitOtherwise(t *testing.T) {
	for length, want := range map[int]bool{0: true, 3000: true, 6502: false} {
		c := example()
		c.PreRunnerScript = noise(2, length)
		if sent := strings.Contains(script(t, c), "usage.py"); sent != want || UsageFits(c) != want {
			t.Errorf("beside a script of %d characters, usage is sent: %v, and said to fit: %v", length, sent, UsageFits(c))
		}
	}
}

func TestAFeaturesCodeIsSentOnlyWhenItIsOn(t *testing.T) {
	plain := script(t, exampleWith(withoutGPU, withoutUsage))
	for sign, turnOn := range map[string]func(*Config){
		"stage gpu":          withEightGPUs,
		"fabricmanager":      withEightGPUs,
		"cpu.stat":           withStall,
		"nvidia-smi":         withStall,
		"dmsetup":            withScratch,
		"SCRATCH_DIR":        withScratch,
		"docker pull":        withPull,
		"no-hold":            withHold,
		"usage":              withUsage,
		"mkswap":             withSwap,
		"daemon-reload":      withProxy,
		"--no-default-label": withManyJobs,
	} {
		if strings.Contains(plain, sign) {
			t.Errorf("a machine with no feature is sent %q", sign)
		}
		if !strings.Contains(script(t, exampleWith(withoutGPU, withoutUsage, turnOn)), sign) {
			t.Errorf("the machine that needs %q is not sent it", sign)
		}
	}
}

func TestAMisspeltFeatureIsAnError(t *testing.T) {
	if _, err := (features{}).filter("# only with swop\nmkswap\n# end only\n"); err == nil {
		t.Error("its code would go to every machine")
	}
}

func TestEveryFileOfTheMachineIsSent(t *testing.T) {
	entries, err := machine.ReadDir("machine")
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		if !slices.Contains(files, entry.Name()) {
			t.Errorf("add %s to files", entry.Name())
		}
	}
}
