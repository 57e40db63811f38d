//go:build lab

package engine

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/terraform"
	"github.com/runnerctl/runnerctl/test/lab"
)

func instance(body string) string { return "resource \"aws_instance\" \"runner\" {\n" + body + "\n}\n" }

func TestAnOverrideReachesTheLaunchCall(t *testing.T) {
	hcl := instance(`
		placement_group         = "cluster"
		disable_api_termination = false
		timeouts { create = "5m" }
		private_dns_name_options { hostname_type = "resource-name" }
		tags                    = merge(var.tags, { team = "vision" })
		root_block_device {
		  volume_size = var.disk.size
		  encrypted   = true
		  kms_key_id  = "arn:aws:kms:us-east-1:123456789012:key/ours"
		}`) + "provider \"aws\" {\n default_tags {\n tags = { cost = \"ml\" }\n }\n}\n"
	const json = `{"resource": {"aws_instance": {"runner": {"placement_group": "cluster"}}}}`

	for _, c := range []struct {
		tool, file, text string
		market           cloud.Market
		want             []string
	}{
		{"terraform", "extra.tf", hcl, cloud.OnDemand, []string{"cluster", "vision", "key/ours", `"ml"`, "runnerctl:schema"}},
		{"tofu", "windows.tf", "\uFEFF" + strings.ReplaceAll(hcl, "\n", "\r\n"), cloud.Spot, []string{"cluster", "vision", "one-time"}},
		{"terraform", "extra.tf.json", "\uFEFF" + json, cloud.Spot, []string{"cluster"}},
	} {
		t.Run(c.tool+"/"+c.file, func(t *testing.T) {
			aws := account(t)
			aws.Inject(lab.Fault{Action: "RunInstances", Refuse: noCapacity})
			engine := open(t, terraform.Options{Binary: c.tool, Override: writeFile(t, c.file, c.text)})
			spec := plainOrder()
			spec.Market, spec.OtherDevices = c.market, []string{"/dev/sdb"}
			refusedLaunch(t, aws, engine, spec)
			call := strings.Join(meaning(refusedLaunch(t, aws, engine, spec).Params), "\n") // a second plan, in the same place
			for _, want := range c.want {
				if !strings.Contains(call, want) {
					t.Errorf("the launch call lacks %s:\n%s", want, call)
				}
			}
		})
	}
}

func TestAnOverrideThatCouldLeakIsRefusedBeforeAnythingIsMade(t *testing.T) {
	// One file may have many faults, and each must be named.
	manyFaults := instance(`
		tags                                 = { team = "vision" }
		volume_tags                          = {}
		user_data_base64                     = "ZWNobw=="
		instance_initiated_shutdown_behavior = "stop"
		disable_api_termination              = true
		disable_api_stop                     = timestamp() != ""
		instance_type                        = "p5.48xlarge"
		ami                                  = "ami-0123456789abcdef0"
		region                               = "eu-west-1"
		metadata_options { http_tokens = "optional" }
		root_block_device { delete_on_termination = false }
		ebs_block_device {
		  device_name           = "/dev/sdf"
		  delete_on_termination = false
		}
		provisioner "local-exec" { command = "true" }`) + "provider \"aws\" {\n max_retries = 25\n profile = null\n}\n"
	named := []string{
		"tags = merge", "volume_tags = merge", "user data", "shutdown_behavior", "disable_api_termination", "disable_api_stop",
		"--instance-type", "--image", "--region", "http_tokens", "instance_metadata_tags", "root_block_device",
		"/dev/sdf", "/dev/sdb", "provisioner", "max_retries", "profile",
	}
	persistent := instance("instance_market_options {\n market_type = \"spot\"\n spot_options { spot_instance_type = \"persistent\" }\n}")

	for _, c := range []struct {
		name, tool, text string
		market           cloud.Market
		want             []string
	}{
		{"many faults", "terraform", manyFaults, cloud.OnDemand, named},
		{"many faults", "tofu", manyFaults, cloud.OnDemand, named},
		{"persistent spot", "terraform", persistent, cloud.Spot, []string{"one-time"}},
		{"another market", "terraform", persistent, cloud.OnDemand, []string{"--market"}},
		{"a count", "terraform", instance("count = 2"), cloud.OnDemand, []string{"--count"}},
		{"another resource", "tofu", `resource "aws_eip" "extra" {}`, cloud.OnDemand, []string{"line 1", "aws_eip"}},
		{"plain user data", "terraform", instance(`user_data = "echo"`), cloud.OnDemand, []string{"user_data"}},
		{"the secret where it is invalid", "terraform", instance("tenancy = var.user_data"), cloud.OnDemand, []string{"tenancy"}},
		{"a backend", "terraform", "terraform {\n backend \"local\" {}\n}", cloud.OnDemand, []string{"ackend"}},
		{"a typing error in a block", "tofu", instance("cpu_options { cores = 2 }"), cloud.OnDemand, []string{"line 2", "cores"}},
		{"a typing error", "terraform", instance("monitorng = true"), cloud.OnDemand, []string{"monitorng"}},
	} {
		t.Run(c.tool+"/"+c.name, func(t *testing.T) {
			aws := account(t)
			spec := plainOrder()
			spec.Market, spec.OtherDevices = c.market, []string{"/dev/sdb"}
			_, err := open(t, terraform.Options{Binary: c.tool, Override: writeFile(t, "bad.tf", c.text)}).Launch(t.Context(), spec)

			refusal, ok := errors.AsType[*terraform.OverrideError](err)
			if !ok {
				t.Fatalf("got %v, want an OverrideError", err)
			}
			for _, want := range c.want {
				if !slices.ContainsFunc(refusal.Problems, func(p string) bool { return strings.Contains(p, want) }) {
					t.Errorf("no problem mentions %q: %v", want, err)
				}
			}
			if strings.Contains(err.Error(), userDataBase64) {
				t.Errorf("the error has the user data: %v", err)
			}
			if calls := aws.Calls("RunInstances"); len(calls) > 0 {
				t.Errorf("%d launch calls went out", len(calls))
			}
		})
	}
}
