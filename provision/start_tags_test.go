package provision

import (
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/sandbox"
)

var createTags = sandbox.Match{Op: "CreateTags"}

func (r *rig) withTags(engine cloud.Engine) {
	r.opts.Market, r.opts.Tags = cloud.Spot, []cloud.Tag{{Key: "team", Value: "ml"}}
	if engine == cloud.Terraform {
		r.useWaiter(10*time.Second, nil)
	}
}

// teamTags are those of the instance, its disks, its network interface and its spot request.
func teamTags(m *sandbox.Instance) [4]string {
	l := m.Launch()
	return [4]string{l.Tags["team"], l.VolumeTags["team"], l.InterfaceTags["team"], l.SpotRequestTags["team"]}
}

func TestTagsReachTheNetworkInterfaceAndTheSpotRequest(t *testing.T) {
	for engine, laterCalls := range map[cloud.Engine]int{cloud.EC2: 0, cloud.Terraform: 2} {
		inWorld(t, sandbox.Options{VisibleAfter: 15 * time.Second}, func(t *testing.T, r *rig) {
			r.withTags(engine)
			wantSame(t, "spot", teamTags(r.launch()), [4]string{"ml", "ml", "ml", "ml"})
			r.opts.Market = cloud.OnDemand
			wantSame(t, "on-demand", teamTags(r.launch()), [4]string{"ml", "ml", "ml", ""})
			r.opts.Tags = nil
			wantSame(t, "the interface's tags without --tags", len(r.launch().Launch().InterfaceTags), 0)
			wantSame(t, "calls", []int{r.Calls().Count(runInstances), r.Calls().Count(createTags)}, []int{3, laterCalls})
		})
	}
}

func TestAPolicyThatDeniesThoseTagsIsToBeAppliedAgain(t *testing.T) {
	inSandbox(t, func(_ *testing.T, r *rig) {
		r.withTags(cloud.EC2)
		r.DenyLaunch(sandbox.Denial{Action: "ec2:CreateTags", Resource: "network-interface"})
		_, _ = r.fail("ec2:CreateTags", "apply terraform/setup again")
	})
}
