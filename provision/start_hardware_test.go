package provision

import (
	"strings"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/progress"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/sandboxtest"
)

const (
	olderGPUImage = "/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-22.04/latest/ami-id"
	plainUbuntu   = "/aws/service/canonical/ubuntu/server/24.04/stable/current/amd64/hvm/ebs-gp3/ami-id"
)

func withImage(image sandbox.Image) func(*rig) {
	return func(r *rig) { r.opts.Image.IDs = []string{r.AddImage(image)} }
}

func withParameter(name string) func(*rig) {
	return func(r *rig) { r.opts.Image.Parameter = name }
}

func asItIs(*rig) {}

func TestATypeThatItsImageCannotServeIsRefusedAndTheNextIsTried(t *testing.T) {
	for _, c := range []struct {
		kind    string
		arrange func(*rig)
		says    string
	}{
		{"g6f.xlarge", asItIs, "g6f.xlarge needs NVIDIA's GRID driver for its share of a GPU, which the default image lacks"},
		{"g6f.xlarge", withParameter(olderGPUImage), "(Ubuntu 22.04) 20260901\" lacks"},
		{"p3.2xlarge", asItIs, "proprietary driver for its V100"},
		{"g4dn.metal", withImage(sandbox.Image{BootMode: "uefi"}), "boots by uefi, and a g4dn.metal only by legacy-bios"},
	} {
		inSandbox(t, func(t *testing.T, r *rig) {
			c.arrange(r)
			r.opts.InstanceTypes = []string{c.kind}
			r.refuse(c.says)

			r.opts.InstanceTypes = []string{c.kind, "g6.xlarge"}
			wantSame(t, "the type", r.launch().Launch().Type, "g6.xlarge")
			r.wantSaid(progress.Warning, c.says)
		})
	}
	inSandbox(t, func(_ *testing.T, r *rig) {
		r.opts.OnOOM = "g6f.xlarge"
		r.refuse("--on-oom g6f.xlarge needs NVIDIA's GRID driver")
	})
	inSandbox(t, func(_ *testing.T, r *rig) {
		withImage(sandbox.Image{NoENA: true})(r)
		r.refuse("ENA networking, which a g4dn.xlarge needs")
		r.opts.InstanceTypes = []string{"p3.2xlarge"}
		r.launch()
	})
}

func TestAGPUIsCheckedWhereItsDriverMayBeThere(t *testing.T) {
	const awsName = "Deep Learning Base OSS Nvidia Driver GPU AMI (Ubuntu 24.04) 20270101"
	script := func(r *rig) { r.opts.Guest.PreRunnerScript = "./install-driver" }
	for name, c := range map[string]struct {
		kind          string
		arrange       func(*rig)
		gpus, warning string
	}{
		"one's own image":          {"g6f.xlarge", withImage(sandbox.Image{Name: awsName}), "1", ""},
		"a script may install it":  {"g6f.xlarge", script, "1", "unless --pre-runner-script installs it"},
		"the job installs it":      {"g6f.xlarge", func(r *rig) { r.opts.Guest.SkipGPUCheck = true }, "0", ""},
		"plain Ubuntu":             {"g6.xlarge", withParameter(plainUbuntu), "1", "comes without an NVIDIA driver"},
		"plain Ubuntu, for CPUs":   {"c5.xlarge", withParameter(plainUbuntu), "0", ""},
		"plain Ubuntu, and script": {"g6.xlarge", func(r *rig) { withParameter(plainUbuntu)(r); script(r) }, "1", ""},
		"AMD's GPU":                {"g4ad.xlarge", asItIs, "0", "no driver for the Radeon Pro V520"},
		"AWS's own chip":           {"inf2.xlarge", asItIs, "0", "no driver for the Inferentia2"},
		"either boot mode":         {"g4dn.metal", withImage(sandbox.Image{BootMode: "uefi-preferred"}), "8", ""},
		"a release that lists it": {"g6f.xlarge", withImage(sandbox.Image{
			Name: awsName, Owner: "amazon", Description: "Supported EC2 instances: G4dn, G6, G6f. Release notes: https://docs.aws.amazon.com",
		}), "1", ""},
	} {
		t.Run(name, func(t *testing.T) {
			inSandbox(t, func(t *testing.T, r *rig) {
				c.arrange(r)
				r.opts.InstanceTypes = []string{c.kind}
				if data := strings.NewReplacer(`"`, "", "'", "").Replace(sandboxtest.UserData(t, r.launch())); !strings.Contains(data, "GPUS="+c.gpus+"\n") {
					t.Errorf("the machine is not told to expect %s GPUs", c.gpus)
				}
				wantSame(t, "warned", r.said(progress.Warning, "driver"), c.warning != "")
				if c.warning != "" {
					r.wantSaid(progress.Warning, c.warning)
				}
			})
		})
	}
}

func TestOnlyAMetalTypeGetsTheLongerDefaultBootTimeout(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		r.opts.InstanceTypes, r.opts.ManyJobs = []string{"g5.xlarge", "g4dn.metal"}, true
		r.boots = []sandbox.Boot{{Never: true}, {After: 22 * time.Minute}}
		_, _ = r.fail("--boot-timeout of 10m")

		r.Refuse(sandbox.Refusal{Type: "g5.xlarge"})
		m := r.launch()
		wantSame(t, "the reconciler's timeout", m.Tag(cloud.TagBootTimeout), "30m0s")
		if !strings.Contains(sandboxtest.UserData(t, m), "1800") {
			t.Error("the guard is not given 1800 seconds")
		}
		wantSame(t, "warned", r.said(progress.Warning, "--boot-timeout"), false)

		r.opts.BootTimeout = cloud.DefaultBootTimeout
		given := r.launch()
		wantSame(t, "a timeout that was given", given.Tag(cloud.TagBootTimeout), "10m0s")
		wantSame(t, "the shape", given.Tag(cloud.TagShape), m.Tag(cloud.TagShape))
		r.wantSaid(progress.Warning, "g4dn.metal can take 20m to start")
	})
}

func TestSettingsThatASlowBootWouldOutlastAreWarnedOf(t *testing.T) {
	for _, c := range []struct {
		opts   StartOptions
		says   string
		warned bool
	}{
		{StartOptions{Spec: cloud.Spec{InstanceTypes: []string{"g4dn.metal"}, MaxLifetime: 15 * time.Minute}}, "--max-lifetime is shorter", true},
		{StartOptions{Spec: cloud.Spec{MaxLifetime: 15 * time.Minute}}, "--max-lifetime is shorter", false},
		{StartOptions{Spec: cloud.Spec{BootTimeout: 90 * time.Minute, ManyJobs: true}}, "token lasts an hour", true},
		{StartOptions{Spec: cloud.Spec{BootTimeout: 90 * time.Minute}}, "token lasts an hour", false},
	} {
		inSandbox(t, func(t *testing.T, r *rig) {
			r.opts.InstanceTypes, r.opts.MaxLifetime = c.opts.InstanceTypes, c.opts.MaxLifetime
			r.opts.BootTimeout, r.opts.ManyJobs = c.opts.BootTimeout, c.opts.ManyJobs
			r.launch()
			wantSame(t, c.says, r.said(progress.Warning, c.says), c.warned)
		})
	}
}
