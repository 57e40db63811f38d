//go:build lab

package engine

import (
	"strings"
	"testing"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/connect"
	"github.com/runnerctl/runnerctl/internal/sandbox/sandboxtest"
	"github.com/runnerctl/runnerctl/provision"
	"github.com/runnerctl/runnerctl/test/lab"
)

// withEachEngine runs whole launches against the sandbox, which unlike moto denies as IAM does.
func withEachEngine(t *testing.T, test func(*testing.T, *sandbox.World, provision.StartOptions)) {
	for _, engine := range []cloud.Engine{cloud.EC2, cloud.Terraform} {
		t.Run(string(engine), func(t *testing.T) {
			w := sandboxtest.Listen(t, sandbox.Options{Boot: sandbox.BootAfter(0)})
			lab.Setenv(t, append(lab.Env(t), w.Env()...))
			clients := sandboxtest.Connect(t, w)
			test(t, w, provision.StartOptions{
				GitHub: clients.GitHub, Cloud: clients.Cloud,
				Spec: cloud.Spec{
					Scope: connect.Repo, Regions: []string{connect.Region}, Engine: engine,
				},
			})
		})
	}
}

func TestEachEngineFallsBackPastFaultsAndDenialsAndTagsWhatItGets(t *testing.T) {
	withEachEngine(t, func(t *testing.T, w *sandbox.World, opts provision.StartOptions) {
		opts.Regions, opts.InstanceTypes = []string{"us-east-1", "us-east-2", "us-west-2"}, []string{"g5.xlarge", "g6.xlarge"}
		opts.Market, opts.Tags = cloud.Spot, []cloud.Tag{{Key: "team", Value: "ml"}}
		w.Inject(sandbox.Match{Op: "RunInstances", Region: "us-east-1"}, sandbox.Fault{Status: 500, Code: "NovelFault"})
		w.DenyLaunch(sandbox.Denial{By: sandbox.ServiceControlPolicy, Region: "us-east-2", Resource: "spot-instances-request"})
		w.Refuse(sandbox.Refusal{Type: "g5.xlarge", Code: "UnsupportedOperation"})

		result, err := provision.Start(t.Context(), opts)
		if err != nil || len(result.Attempts) != 6 || len(w.Live()) != 1 || len(w.Runners()) != 1 {
			t.Fatalf("got %v after %+v, want one machine after 3 faults, a denial and a refusal", err, result.Attempts)
		}
		got := w.Live()[0].Launch()
		if got.Region != "us-west-2" || got.Type != "g6.xlarge" || got.InterfaceTags["team"] != "ml" || got.SpotRequestTags["team"] != "ml" {
			t.Errorf("got a %s in %s, with %v on its interface and %v on its request", got.Type, got.Region, got.InterfaceTags, got.SpotRequestTags)
		}
	})
}

func TestEachEngineTriesOnDemandWhereSpotMayNotUseTheImagesKey(t *testing.T) {
	withEachEngine(t, func(t *testing.T, w *sandbox.World, opts provision.StartOptions) {
		opts.Market = cloud.SpotFirst
		w.Refuse(sandbox.Refusal{Market: sandbox.Spot, WhilePending: true, Code: "Client.InternalError"})
		result, err := provision.Start(t.Context(), opts)
		if err != nil || len(result.Attempts) != 2 || result.Machines[0].Market != cloud.OnDemand {
			t.Errorf("got %v after %+v", err, result.Attempts)
		}
	})
}

func TestEachEngineRepeatsWhatAWSDeniedAndFailsAtOnce(t *testing.T) {
	withEachEngine(t, func(t *testing.T, w *sandbox.World, opts provision.StartOptions) {
		opts.Market, opts.InstanceProfile = cloud.SpotFirst, "trainer"
		w.DenyLaunch(sandbox.Denial{By: sandbox.PermissionsBoundary, Action: "iam:PassRole", Resource: "role"})
		result, err := provision.Start(t.Context(), opts)
		callersToFix := input.IsMistake(err)
		if !callersToFix || len(result.Attempts) != 1 || !strings.Contains(err.Error(), "boundary changed to permit iam:PassRole") {
			t.Errorf("got %v after %d attempts", err, len(result.Attempts))
		}
	})
}
