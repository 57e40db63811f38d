//go:build lab && linux

package e2e

import (
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/sandboxtest"
	"github.com/runnerctl/runnerctl/test/lab"
)

// newPricedScene takes on-demand prices and quotas from the sandbox, since moto has neither. The catalogue is still moto's.
func newPricedScene(t *testing.T) *scene {
	t.Helper()
	s := newScene(t)
	prices := sandboxtest.Listen(t, sandbox.Options{}).AWSURL()
	s.setenv("AWS_ENDPOINT_URL_PRICING="+prices, "AWS_ENDPOINT_URL_SERVICE_QUOTAS="+prices)
	return s
}

func TestBothEnginesRouteANeedAroundAShortage(t *testing.T) {
	t.Parallel()
	for _, engine := range []string{"ec2", "terraform"} {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			s := newPricedScene(t)
			s.aws.Inject(lab.Fault{Action: "RunInstances", Refuse: "InsufficientInstanceCapacity", When: func(c lab.Call) bool {
				return c.Params.Get("InstanceType") == "g6.xlarge"
			}})
			subnet := *s.aws.Subnets(lab.Region)[0].SubnetId
			start := s.runnerctl("start", "--engine", engine, "--gpu-memory", "24", "--subnet", subnet, "--json")
			start.report()
			want(t, "the type", string(s.machines(1)[0].InstanceType), "g6.2xlarge")
			wantText(t, start.stderr(), "chose g6.2xlarge", "not to be had: on-demand g6.xlarge")
		})
	}
}

// moto's catalogue is a copy of EC2's.
func TestTheSandboxHasTheGPUsThatMotoHas(t *testing.T) {
	t.Parallel()
	type gpu struct {
		Type, GPU string
		Count     int `json:"gpu_count"`
		GB        int `json:"gpu_memory_gb"`
		CPUs      int
		Memory    int `json:"memory_gb"`
	}
	s := newPricedScene(t)
	list := func() map[gpu]bool {
		var document struct{ Types []gpu }
		run := s.runnerctl("gpus", "--json")
		run.report()
		check(t, json.Unmarshal([]byte(run.stdout()), &document))
		found := map[gpu]bool{}
		for _, g := range document.Types {
			found[g] = true
		}
		return found
	}
	ofMoto := list()
	s.setenv(s.github.Env()...)
	want(t, "moto has an L4", ofMoto[gpu{"g6.xlarge", "L4", 1, 24, 4, 16}], true)
	if diff := cmp.Diff(ofMoto, list()); diff != "" {
		t.Errorf("-moto +sandbox:\n%s", diff)
	}
}
