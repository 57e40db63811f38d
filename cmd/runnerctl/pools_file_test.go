package main

import (
	"encoding/binary"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/pool"
	"github.com/runnerctl/runnerctl/internal/sandbox"
)

const poolsFixture = "testdata/pools-format1.yml"

// withPools puts the test in a folder that has this pools file.
func withPools(t *testing.T, text string) {
	t.Helper()
	t.Chdir(t.TempDir())
	put(t, defaultPoolsFile, text)
}

func settingsIn(t *testing.T, text string) map[string]*poolSettings {
	t.Helper()
	path := filepath.Join(t.TempDir(), "pools.yml")
	put(t, path, text)
	pools, err := poolsFile{path: path}.load(nil)
	if err != nil {
		t.Fatalf("%v in:\n%.2000s", err, text)
	}
	all := map[string]*poolSettings{}
	for _, p := range pools {
		all[p.Name], _ = readPool(p)
	}
	return all
}

var everySetting = cmp.Options{
	cmp.AllowUnexported(poolSettings{}, startSettings{}, target{}, input.Window{}), cmpopts.EquateEmpty(),
	cmp.Transformer("zone", (*time.Location).String),
}

func TestTheFirstPoolsFileIsStillReadTheSameWay(t *testing.T) {
	hours := func(text string) input.Hours {
		parsed, err := input.WeeklyHours(text)
		if err != nil {
			t.Fatal(err)
		}
		return parsed
	}
	var plain poolSettings
	plain.place.regions, plain.Tags = []string{"us-east-2", "us-west-2"}, []cloud.Tag{{Key: "team", Value: "ml"}}
	plain.Engine, plain.Market, plain.MaxMachines, plain.Disk.Type = cloud.EC2, cloud.OnDemand, 10, "gp3"
	plain.MaxLifetime, plain.IdleTimeout, plain.Guest.StopNotice, plain.Guest.User = 12*time.Hour, 15*time.Minute, 5*time.Minute, "runner"

	gpu := plain
	gpu.InstanceTypes, gpu.Market, gpu.MaxMachines = []string{"g5.xlarge", "g6.xlarge"}, cloud.SpotFirst, 8
	gpu.warm, gpu.warmHours = 1, hours("Mon-Fri 08:00-19:00 Europe/Berlin")
	cold := gpu
	cold.warm, cold.MaxLifetime = 0, defaults.MaxLifetime

	everything := poolSettings{
		place: target{regions: []string{"eu-west-1"}}, warm: 2, warmHours: append(gpu.warmHours, hours("Sat 22:00-06:00 UTC")...),
		startSettings: startSettings{
			images: []input.Image{{Pattern: "trainer-*"}}, diskSize: input.DiskSize{GiB: 100, Relative: true},
			Spec: cloud.Spec{
				InstanceTypes: []string{"p4d.24xlarge", "p5.48xlarge"}, Market: cloud.OnDemand, MaxPrice: 55.10, MaxMachines: 2, CapacityTimeout: 15 * time.Minute,
				Subnets: []string{"subnet-0123456789abcdef0"}, Reservations: []string{"cr-0123456789abcdef0"}, SecurityGroups: []string{"sg-0123456789abcdef0"},
				ExtraLabels: []string{"self-hosted", "1.10"}, RunnerGroup: "7", Retries: 2, OnOOM: "p5e.48xlarge",
				Image: cloud.ImageChoice{Owners: []string{"012345678901"}}, Disk: cloud.DiskChoice{Disk: cloud.Disk{Type: "gp3", ThroughputMiBps: 500, IOPS: 4000}},
				PublicIP: new(false), InstanceProfile: "trainer", KeyName: "laptop", Tags: []cloud.Tag{{Key: "cost-center", Value: "0042"}, {Key: "team", Value: "ml"}},
				MaxLifetime: 48 * time.Hour, IdleTimeout: 5 * time.Minute, BootTimeout: 20 * time.Minute, SchedulerRole: "arn:aws:iam::123456789012:role/runnerctl-scheduler",
				Engine: cloud.Terraform, TerraformBinary: "tofu", TerraformOverride: "/etc/runnerctl/override.tf",
				Guest: cloud.Guest{
					User: "ubuntu", PreRunnerScript: "echo \"$HOME\" # stays as it is\nnvidia-smi", Scratch: true, Pull: "ubuntu:24.04", NoUsage: true, SwapMiB: 8192,
					Proxy: "http://proxy.internal:3128", NoProxy: ".internal,10.0.0.0/8", SkipGPUCheck: true, StallTimeout: 90 * time.Minute, HoldOnFailure: 30 * time.Minute,
				},
			},
		},
	}
	want := map[string]*poolSettings{"gpu": &gpu, "gpu-cold": &cold, "plain": &plain, "everything": &everything}
	if diff := cmp.Diff(want, settingsIn(t, contentsOf(t, poolsFixture)), everySetting); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestAPoolsFileMeansTheSameHoweverItWasSaved(t *testing.T) {
	plain := strings.ReplaceAll(contentsOf(t, poolsFixture), "\r\n", "\n")
	windows := "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n")
	inUTF16, err := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(windows)))
	if err != nil {
		t.Fatal(err)
	}
	for how, text := range map[string]string{
		"by Notepad":             windows,
		"by PowerShell":          string(inUTF16),
		"with no last newline":   strings.TrimSpace(plain),
		"between marks":          "---\n" + plain + "...\n",
		"with an empty document": "---\n" + plain + "---\n# nothing\n",
		"indented":               "    " + strings.ReplaceAll(plain, "\n", "\n    "),
		"with tabs after colons": strings.ReplaceAll(plain, ": ", ":\t"),
		"with tags as a list":    strings.Replace(plain, "<<: *team\n      cost-center: 0042", "- team=ml\n      - cost-center=0042", 1),
		"with AWS's tags":        strings.Replace(plain, "<<: *team\n      cost-center: 0042", "- {Key: team, Value: ml}\n      - {Key: cost-center, Value: 0042}", 1),
	} {
		if diff := cmp.Diff(settingsIn(t, plain), settingsIn(t, text), everySetting); diff != "" {
			t.Errorf("%s (-want +got):\n%s", how, diff)
		}
	}
}

func TestConfigTakesTheFilesText(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	w := launchWorld(t)
	t.Chdir(t.TempDir())
	for _, text := range []string{
		"pools: {gpu: {instance-type: g5.xlarge}}",
		`{"pools":{"gpu":{"instance-type":["g5.xlarge"],"warm":1}}}`,
		"  defaults:\r\n    instance-type: g5.xlarge\r\n  pools:\r\n    gpu:\r\n",
	} {
		setEnv(t, "RUNNERCTL_CONFIG="+text)
		id := decoded[startDocument](t, invoke(t, exitDone, "start", "--pool", "gpu", "--json").stdout).Machines[0].ID
		if got := w.Instance(id).Launch().Type; got != "g5.xlarge" {
			t.Errorf("%q launched %s", text, got)
		}
	}
	mustContain(t, invoke(t, exitBadInput, "serve", "--config", "\n\npools:\n  gpu:\n    warm: x").stderr, "--config:5: warm:")
}

// laughs is a few hundred bytes whose aliases stand for a thousand million items.
func laughs() string {
	text := "pools:\n  gpu:\n    extra-labels:\n      - &a0 [ha]\n"
	for i := range 9 {
		text += fmt.Sprintf("      - &a%d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 10))
	}
	return text
}

func numberedLines(format string, n int) string {
	var all strings.Builder
	for i := range n {
		fmt.Fprintf(&all, format+"\n", i)
	}
	return all.String()
}

func TestEachMistakeInThePoolsFileIsNamedBeforeAnyCall(t *testing.T) {
	const gpu, secret = "pools:\n  gpu:\n    ", "ghp_0123456789abcdefghij"
	w := launchWorld(t)
	for text, want := range map[string]string{
		gpu + "instance-typ: g5.xlarge":      `:3: "instance-typ" is not a key of pool gpu: did you mean instance-type?`,
		gpu + "Instance_Type: g5.xlarge":     `:3: "Instance_Type" is not a key of pool gpu: did you mean instance-type?`,
		gpu + "ec2-instance-type: g5.xlarge": "did you mean instance-type?",
		gpu + "labels: [a]":                  "did you mean extra-labels?",
		"defaults:\n  regions: x\n" + gpu:    `:2: "regions" is not a key of defaults: did you mean region?`,
		"pool:\n  gpu:":                      `:1: "pool" is not a key of the file, which has defaults and pools: did you mean pools?`,

		gpu + "max-lifetime: 12":                        ":3: max-lifetime: ",
		gpu + "market: cheap":                           `:3: market: "cheap" is not known: choose from on-demand, spot, spot-first`,
		gpu + "warm-hours: Mon-Fri 9-17":                `:3: warm-hours: "Mon-Fri 9-17" has no time zone`,
		gpu + "warm: 11":                                ":3: warm: 11 is more than the max-machines of pool gpu, which is 10",
		gpu + "pre-runner-script: [apt update, a]":      ":3: pre-runner-script: it takes one value, not a list",
		gpu + "pre-runner-script: ./missing.sh":         ":3: pre-runner-script: open ./missing.sh",
		gpu + "tags: {by: '${{ github.actor }}'}":       ":3: tags: only a workflow fills in ${{ }}",
		gpu + "tags:\n      a: 1\n      a: 2":           `:5: "a" is on line 4 too`,
		gpu + "warm: 1\n    warm: 2":                    `:4: "warm" is on line 3 too`,
		gpu + "warm: 1\n  other:\n    market: cheap":    ":5: market: ",
		gpu + "count: 2":                                ":3: count: a pool's machines each take one job",
		gpu + "label: x":                                ":3: label: a pool's",
		gpu + "jobs: many":                              ":3: jobs: a pool's",
		gpu + "reuse_idle: true":                        ":3: reuse_idle: a pool's",
		gpu + "budget: plenty":                          ":3: budget: ",
		"repo: acme/ml\n" + gpu:                         ":1: repo: all pools have the scope",
		gpu + "github-token: " + secret:                 ":3: github-token: a file in the repository is no place for credentials",
		gpu + "app-private-key: " + secret:              ":3: app-private-key: a file in",
		gpu + "notify: https://hooks.test/" + secret:    ":3: notify: a file in",
		"AWS_SECRET_ACCESS_KEY: " + secret + "\n" + gpu: ":1: AWS_SECRET_ACCESS_KEY: a file in",
		gpu + "proxy: http://me:" + secret + "@proxy":   ":3: proxy: it has a password in it",
		gpu + "subnet: " + secret:                       ":3: subnet: the value (not shown",

		"":                                        ":1: there is no pool",
		"# to do\npools:\n":                       ":1: there is no pool",
		"region: us-east-1\n" + gpu:               ":1: region belongs under defaults",
		"pools:\n  gpu:\n  warm: 1":               ":3: warm is a setting, where a pool's name should be",
		"pools:\n  defaults:\n  gpu:":             ":2: defaults belongs beside pools",
		"pools:\n  - gpu":                         ":2: pools must hold lines such as name: value",
		gpu + "warm:1":                            ":3: pool gpu must hold lines such as name: value",
		"pools:\n  gpu:\n  GPU:":                  ":3: pool GPU is on line 2 too",
		"pools:\n  gpu:\n  big gpu:":              ":3: a pool's name is its label",
		"pools:\n  gpu:\n\twarm: 1":               ":3: this is not YAML",
		gpu + "warm: 1 # f\xfcr Tests":            ": this is not YAML",
		gpu + "<<: *nothing":                      ": this is not YAML (unknown anchor",
		gpu + "\n---\npools:\n  cpu:":             ":4: a second document begins here",
		laughs():                                  ":10: with its aliases written out",
		"pools:\n  gpu: &a\n    <<: *a":           ":3: with its aliases written out",
		gpu + "extra-labels: &a [b, *a]":          ":3: with its aliases written out",
		gpu + strings.Repeat("#", 1<<20):          " is too large: the limit is 1048576 bytes",
		gpu + "\n" + numberedLines("  p%d:", 100): ":103: there are 101 pools: the limit is 100",
	} {
		withPools(t, text)
		if strings.ContainsAny(want[:1], ": ") {
			want = defaultPoolsFile + want
		}
		for _, command := range []string{"serve", "start --pool gpu", "doctor --pool gpu"} {
			out := invoke(t, exitBadInput, strings.Fields(command)...)
			mustContain(t, out.stderr, want)
			mustLack(t, out.stderr+out.stdout, secret)
		}
	}
	if calls := w.Calls(); len(calls) > 0 {
		t.Errorf("it called %v", calls)
	}
}

func TestServeNamesTheLineOfKeysThatCannotGoTogether(t *testing.T) {
	w := launchWorld(t)
	for keys, want := range map[string]string{
		"on-oom: g5.2xlarge":                   ":3: pool gpu: on-oom cannot work in serve",
		"scratch: true\n    disk-type: io1":    ":4: pool gpu: disk-type io1 needs disk-iops",
		"runner-group: trainers":               ":3: pool gpu: only an organization has runner groups: pass --org acme",
		"terraform-override: /etc/a.tf":        ":3: pool gpu: engine ec2 would ignore terraform-override",
		"warm: 1\n    idle-timeout: 1m":        ":4: pool gpu: idle-timeout is the lease of a warm machine",
		"warm: 1\n    tags: {cost center: ml}": `:3: pool gpu: warm needs machines that can read their tags, which the key "cost center"`,
	} {
		withPools(t, "pools:\n  gpu:\n    "+keys)
		mustContain(t, invoke(t, exitBadInput, "serve").stderr, defaultPoolsFile+want)
	}
	if writes := w.Calls().Writes(); len(writes) > 0 {
		t.Errorf("it made %v", writes)
	}
}

func TestMistakesAreListedOnceEachAndNeverFillTheScreen(t *testing.T) {
	newWorld(t, sandbox.Options{})
	withPools(t, "defaults:\n  market: cheap\npools:\n  a:\n    wram: 1\n  b:\n    warm: x\n")
	out := invoke(t, exitBadInput, "serve").stderr
	if mustContain(t, out, ":2: market", `:5: "wram"`, ":7: warm"); strings.Count(out, "\n") != 3 {
		t.Errorf("three mistakes gave:\n%s", out)
	}
	withPools(t, "defaults:\n"+numberedLines("  key%d: 1", 50_000)+"pools:\n"+numberedLines("  p%d: {warm: x}", 100))
	if lines := strings.Count(invoke(t, exitBadInput, "serve").stderr, "\n"); lines != 20 {
		t.Errorf("it printed %d lines", lines)
	}
}

func TestAPoolsFileAtItsLimitsIsRead(t *testing.T) {
	text := "pools:\n  first: &all\n    warm: 1\n" + numberedLines("  p%d: *all", pool.MaxPools-1)
	all := settingsIn(t, text+strings.Repeat("#", pool.MaxBytes-len(text)))
	if len(all) != 100 || all["p98"].warm != 1 {
		t.Errorf("got %d pools, the last with %+v", len(all), all["p98"])
	}
}
