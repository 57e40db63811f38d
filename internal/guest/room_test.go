package guest

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"sort"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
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

// everything could not be launched, since no machine has both a hold and a registration.
func everything() Config {
	return exampleWith(withEightGPUs, withStall, withSwap, withProxy, withManyJobs, withScratch, withPull, withHold)
}

// largestJIT has the form of a real JIT configuration, and is longer than any that has been reported.
func largestJIT() string {
	url := "https://pipelinesghubeus22.actions.githubusercontent.com/" + noise(4, 50)
	files, _ := json.Marshal(map[string][]byte{
		".runner": fmt.Appendf(nil, `{"AgentId":"12345","AgentName":"runnerctl-1798203402-k3j9x0qa","DisableUpdate":"True","Ephemeral":"True","PoolId":"1",`+
			`"PoolName":null,"ServerUrl":%q,"WorkFolder":"_work","GitHubUrl":"https://github.com/acme/ml","UseV2Flow":"True",`+
			`"ServerUrlV2":"https://broker.actions.githubusercontent.com/"}`, url),
		".credentials": fmt.Appendf(nil, `{"Scheme":"OAuth","Data":{"ClientId":%q,"AuthorizationUrl":"%s/_apis/oauth2/token","RequireFipsCryptography":"True",`+
			`"EnableAuthMigrationByDefault":"True","AuthorizationUrlV2":"https://tokenghub.actions.githubusercontent.com/_apis/oauth2/token/%s"}}`, noise(5, 36), url, noise(6, 72)),
		".credentials_rsaparams": fmt.Appendf(nil, `{"d":%q,"dp":%q,"dq":%q,"exponent":"AQAB","inverseQ":%q,"modulus":%q,"p":%q,"q":%q}`,
			noise(7, 344), noise(8, 172), noise(9, 172), noise(10, 172), noise(11, 344), noise(12, 172), noise(13, 172)),
	})
	return base64.StdEncoding.EncodeToString(files)
}

// room returns how many compressed bytes of script fit in the user data.
func room(c Config) int {
	return sort.Search(maxUserData, func(size int) bool {
		c.PreRunnerScript = "#" + noise(2, (size+1)*4/3) // base64 holds six bits a byte
		_, err := c.inline()
		return err != nil
	})
}

func TestWithoutABucketAGPUMachineTakesAScriptOf2000CompressedBytes(t *testing.T) {
	for name, c := range map[string]Config{
		"one GPU":                           exampleWith(withoutUsage),
		"swap, a proxy and a stall timeout": exampleWith(withoutUsage, withEightGPUs, withStall, withSwap, withProxy, func(c *Config) { c.JITConfig = largestJIT() }),
		"many jobs":                         exampleWith(withoutUsage, withManyJobs),
	} {
		free := room(c)
		if t.Logf("%s: %d bytes are free", name, free); free < 2000 {
			t.Errorf("%s: that is under 2,000", name)
		}
	}
}

func TestWithoutABucketScratchHoldAndUsageFitBesideAShortScript(t *testing.T) {
	bare := room(exampleWith(withoutUsage))
	for name, turnOn := range map[string]func(*Config){"scratch": withScratch, "pull": withPull, "hold": withHold, "usage": withUsage} {
		t.Logf("%s takes %d bytes", name, bare-room(exampleWith(withoutUsage, turnOn)))
	}
	c := exampleWith(withScratch, withHold)
	c.JITConfig = largestJIT()
	if len(c.JITConfig) < 4500 {
		t.Errorf("the JIT configuration has only %d bytes", len(c.JITConfig))
	}
	t.Logf("beside a JIT configuration of %d bytes, %d are free", len(c.JITConfig), room(c))
	c.PreRunnerScript = `apt-get install -y ffmpeg
nvidia-smi -pm 1
aws s3 sync --only-show-errors s3://acme-models/llama-3-8b "$RUNNERCTL_SCRATCH_DIR/llama-3-8b"`
	if data, err := Render(c, nil); err != nil || data.UsageLeftOut != nil {
		t.Errorf("got %v, and no usage figures because of %v", err, data.UsageLeftOut)
	}
}

func TestWhatDoesNotFitGoesToTheBucketAndUsageGivesWayOnlyWithoutOne(t *testing.T) {
	denied := errors.New("denied")
	for _, test := range []struct {
		script          int
		bucket          error // nil for one that works
		none            bool  // there is no bucket
		uploads         int
		usage           bool
		leftOut, refuse string
	}{
		{script: 0, usage: true},
		{script: 2000, uploads: 1, usage: true},
		{script: 2000, none: true, leftOut: "--ledger"},
		{script: 2000, bucket: denied, uploads: 1, leftOut: "denied"},
		{script: 6502, uploads: 1, usage: true},
		{script: 6502, none: true, refuse: "--ledger"},
		{script: 6502, bucket: denied, uploads: 1, refuse: "denied"},
	} {
		c, uploads := example(), 0
		c.PreRunnerScript = noise(2, test.script)
		upload := func([]byte) (string, error) { uploads++; return "https://bucket/bundle", test.bucket }
		if test.none {
			upload = nil
		}
		data, err := Render(c, upload)
		says := func(err error, text string) bool {
			return (err == nil) == (text == "") && strings.Contains(fmt.Sprint(err), text)
		}
		if !says(err, test.refuse) || !says(data.UsageLeftOut, test.leftOut) || uploads != test.uploads ||
			err == nil && strings.Contains(unzip(t, data.Gzipped), "/usage.py <<") != test.usage {
			t.Errorf("%+v: got %v and %v after %d uploads", test, err, data.UsageLeftOut, uploads)
		}
	}
}

func TestABucketCarriesAScriptOfOneMiBWithEveryFeatureButNeitherTheGuardNorACredential(t *testing.T) {
	c := everything()
	c.JITConfig, c.Registration, c.PreRunnerScript = example().JITConfig, nil, noise(2, 1<<20)
	c.Proxy, c.Download.Token = "http://me:s3cret@proxy:3128", noise(3, 40)
	var bundle []byte
	url := "https://bucket/bundle?X-Amz-Security-Token=" + noise(4, 2500)
	data, err := Render(c, func(b []byte) (string, error) { bundle = b; return url, nil })
	if err != nil || data.UsageLeftOut != nil {
		t.Fatalf("got %v and %v", err, data.UsageLeftOut)
	}
	inline, bundled := unzip(t, data.Gzipped), unzip(t, bundle)
	for _, part := range []string{c.JITConfig, "s3cret", c.Download.Token, url, fmt.Sprintf("%x", sha256.Sum256(bundle)), "def verdict(", "def cpu_seconds("} {
		if !strings.Contains(inline, part) || strings.Contains(bundled, part) {
			t.Errorf("%.20q belongs in the user data alone", part)
		}
	}
	if !strings.Contains(bundled, c.PreRunnerScript) {
		t.Error("the bundle lacks the script")
	}
}

func TestTheLimitIsExactlyWhatEC2Takes(t *testing.T) {
	c, largest, smallestRefused := exampleWith(withoutUsage), 0, 0
	sort.Search(9000, func(length int) bool {
		c.PreRunnerScript = noise(2, length)
		data, err := Render(c, nil)
		if tooLarge, ok := errors.AsType[*TooLargeError](err); ok {
			smallestRefused = maxUserData + tooLarge.Over
		} else {
			largest = len(data.Gzipped)
		}
		return err != nil
	})
	if largest > 16384 || smallestRefused <= 16384 || smallestRefused-largest > 8 {
		t.Errorf("took %d bytes and refused %d", largest, smallestRefused)
	}
}

func TestANearMissIsCompressedHarderAndUnpacksTheSame(t *testing.T) {
	text := unpack(everything().guardFiles(true))
	rapid.Check(t, func(t *rapid.T) {
		from := rapid.IntRange(0, len(text)).Draw(t, "from")
		parts := []string{
			text[from:min(from+rapid.IntRange(0, 3000).Draw(t, "length"), len(text))],
			strings.Repeat(rapid.String().Draw(t, "repeated"), rapid.IntRange(0, 20).Draw(t, "times")),
			string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")),
		}
		if got := unzip(t, compressTightly(parts)); got != strings.Join(parts, "") {
			t.Fatalf("got %q", got)
		}
	})
	long := text + strings.Repeat("a", 1000) + text + noise(1, 33_000) + text
	if unzip(t, compressTightly([]string{long})) != long {
		t.Error("text that repeats itself from afar is changed")
	}
}

func TestAFeatureIsSentOnlyWhenItIsOn(t *testing.T) {
	plain := script(t, exampleWith(withoutGPU, withoutUsage))
	for sign, turnOn := range map[string]func(*Config){
		"stage gpu":          withEightGPUs,
		"cpu.stat":           withStall,
		"nvidia-smi":         withStall,
		"dmsetup":            withScratch,
		"docker pull":        withPull,
		"job state":          withHold,
		"class Usage":        withUsage,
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

func TestTheFilesThatCanBeSentAreThoseOfTheMachineDirectory(t *testing.T) {
	var named []string
	for _, group := range slices.Concat(everything().guardFiles(true), everything().bundleFiles()) {
		for name := range strings.FieldsSeq(group.names) {
			named = append(named, "machine/"+name)
		}
	}
	slices.Sort(named)
	if there, err := fs.Glob(machine, "machine/*"); err != nil || !slices.Equal(named, there) {
		t.Errorf("the lists name %q, and there are %q (%v)", named, there, err)
	}
}

// boot.sh passes over a feature whose file is not there, so a misspelt name would go unnoticed.
func TestEveryFeatureOfTheBootIsAFile(t *testing.T) {
	boot, _ := machine.ReadFile("machine/boot.sh")
	features := regexp.MustCompile(`(?m)^ *feature (\S+)$`).FindAllSubmatch(boot, -1)
	if len(features) == 0 {
		t.Fatal("boot.sh names no feature")
	}
	for _, feature := range features {
		if _, err := machine.ReadFile("machine/" + string(feature[1]) + ".sh"); err != nil {
			t.Error(err)
		}
	}
}
