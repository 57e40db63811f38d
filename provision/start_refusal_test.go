package provision

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/progress"
	"github.com/runnerctl/runnerctl/internal/sandbox"
)

const (
	bySCP        = sandbox.ServiceControlPolicy
	freePlanText = "The specified instance type is not eligible for Free Tier. For a list of Free Tier instance types, run 'describe-instance-types'."
)

// withChoices gives the launch two regions, markets and types to fall back on.
func (r *rig) withChoices() {
	r.opts.Regions, r.opts.Market = []string{"us-east-1", "us-east-2"}, cloud.SpotFirst
	r.opts.InstanceTypes = []string{"g5.xlarge", "g6.xlarge"}
}

func denying(d sandbox.Denial) func(*rig)   { return func(r *rig) { r.DenyLaunch(d) } }
func refusing(f sandbox.Refusal) func(*rig) { return func(r *rig) { r.Refuse(f) } }

func TestWhatIsWrongInOnePlacementMovesTheLaunchToTheNext(t *testing.T) {
	const nextType, nextMarket, nextRegion = "g6.xlarge in us-east-1a (spot)", "g5.xlarge in us-east-1a (on-demand)", "g5.xlarge in us-east-2a (spot)"
	for name, c := range map[string]struct {
		arrange        func(*rig)
		place, warning string
		refusals       int
	}{
		"the seller bars a type": {refusing(sandbox.Refusal{Type: "g5.xlarge", Code: "UnsupportedOperation"}), nextType, "Marketplace", 1},
		"a type does not suit the image": {refusing(sandbox.Refusal{
			Type: "g5.xlarge", Code: "InvalidParameterCombination", Message: "Instance type g5.xlarge does not support the boot mode.",
		}), nextType, "boot mode", 1},
		"a policy denies a type":              {denying(sandbox.Denial{By: bySCP, Type: "g5.xlarge"}), nextType, "service control policy", 1},
		"a policy denies spot requests":       {denying(sandbox.Denial{By: bySCP, Resource: "spot-instances-request"}), nextMarket, "spot-instances-request", 1},
		"a policy denies spot by a condition": {denying(sandbox.Denial{By: bySCP, Market: sandbox.Spot}), nextMarket, "service control policy", 2},
		"a policy denies a region's launches": {denying(sandbox.Denial{By: bySCP, Region: "us-east-1"}), nextRegion, "service control policy", 4},
		"a policy denies a whole region": {func(r *rig) {
			r.DenyBy(bySCP, sandbox.Match{Region: "us-east-1"})
			r.opts.MaxMachines = 5
		}, nextRegion, "service control policy", 0},
		"a policy denies a subnet": {func(r *rig) {
			r.DenyLaunch(sandbox.Denial{Resource: "subnet", Subnet: r.Subnets("us-east-1")[0].ID})
		}, "g5.xlarge in us-east-1b (spot)", "subnet/", 1},
		"a region lacks the key pair": {func(r *rig) {
			r.AddKeyPair("us-east-2", "laptop")
			r.opts.KeyName = "laptop"
		}, nextRegion, "InvalidKeyPair.NotFound", 1},
		"a limit that has no rule of its own": {refusing(sandbox.Refusal{Region: "us-east-1", Code: "AddressLimitExceeded"}), nextRegion, "AddressLimitExceeded", 1},
		"spot may not use the image's key": {
			refusing(sandbox.Refusal{Market: sandbox.Spot, WhilePending: true, Code: "Client.InternalError"}), nextMarket, "AWSServiceRoleForEC2Spot", 1,
		},
		"nobody may use the image's key": {
			refusing(sandbox.Refusal{Region: "us-east-1", WhilePending: true, Code: "Client.InvalidKMSKey.InvalidState"}), nextRegion, "kms_key_arns", 2,
		},
		"a volume limit, for spot and on-demand alike": {
			refusing(sandbox.Refusal{Region: "us-east-1", WhilePending: true, Code: "Client.VolumeLimitExceeded"}), nextRegion, "VolumeLimitExceeded", 1,
		},
	} {
		t.Run(name, func(t *testing.T) {
			inSandbox(t, func(t *testing.T, r *rig) {
				r.withChoices()
				c.arrange(r)
				result := r.succeed()
				if tried := placesTried(result); len(tried) != c.refusals+1 || tried[c.refusals] != c.place {
					t.Errorf("tried %q, want %s after %d refusals", tried, c.place, c.refusals)
				}
				r.wantSaid(progress.Warning, c.warning)
				r.wantJust(r.Instance(result.Machines[0].ID))
			})
		})
	}
}

func TestWhatIsWrongEverywhereIsExplainedAndNotWaitedFor(t *testing.T) {
	for name, c := range map[string]struct {
		arrange  func(*rig)
		attempts int
		says     []string
	}{
		"a role that may not be passed": {func(r *rig) {
			r.opts.InstanceProfile = "trainer"
			r.DenyLaunch(sandbox.Denial{Action: "iam:PassRole", Resource: "role"})
		}, 1, []string{"denied iam:PassRole on arn:aws:iam::123456789012:role/trainer", "instance_role_arns"}},
		"a mistake that has no rule of its own": {
			refusing(sandbox.Refusal{Code: "InvalidNovelty", Message: "No such thing."}), 1, []string{"InvalidNovelty: No such thing"},
		},
		"a service control policy": {
			denying(sandbox.Denial{By: bySCP}), 8, []string{"explicit deny in a service control policy", "administrator", `"project"`},
		},
		"a permissions boundary": {denying(sandbox.Denial{By: sandbox.PermissionsBoundary}), 8, []string{"have the boundary changed"}},
		"the Free plan": {
			refusing(sandbox.Refusal{Code: "InvalidParameterCombination", Message: freePlanText}), 4, []string{"Free plan", "upgrade to a paid plan"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			inSandbox(t, func(t *testing.T, r *rig) {
				r.withChoices()
				r.opts.CapacityTimeout = time.Hour
				c.arrange(r)
				result, err := r.fail(c.says...)
				wantSame(t, "attempts", len(result.Attempts), c.attempts)
				wantSame(t, "the caller's to fix", input.IsMistake(err), true)
				for _, useless := range []string{"Allow ec2:RunInstances", "raise it at", "--capacity-timeout", "Encoded authorization"} {
					if strings.Contains(err.Error(), useless) {
						t.Errorf("the error has %q: %v", useless, err)
					}
				}
			})
		})
	}
}

func TestADenialBesideALackOfCapacityIsNotTheCallersToFixAndIsAskedOnce(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		r.opts.Market, r.opts.CapacityTimeout = cloud.SpotFirst, time.Minute
		r.DenyLaunch(sandbox.Denial{By: bySCP, Market: sandbox.Spot})
		r.Refuse(sandbox.Refusal{})
		result, err := r.fail("service control policy", "InsufficientInstanceCapacity", "for 1m")
		wantSame(t, "the caller's to fix", input.IsMistake(err), false)
		wantSame(t, "tries of spot", strings.Count(fmt.Sprint(placesTried(result)), "(spot)"), 1)
	})
}

func TestAQuotaRulesOutOnlyWhatItCannotHold(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		r.SetQuota("us-east-1", sandbox.QuotaSpotP5, 0)
		r.opts.Market, r.opts.InstanceTypes = cloud.Spot, []string{"p5.48xlarge"}
		_, _ = r.fail("All P5 Spot Instance Requests", sandbox.QuotaSpotP5)

		r.opts.InstanceTypes = []string{"p5.48xlarge", "p4d.24xlarge"}
		wantSame(t, "the type", r.launch().Launch().Type, "p4d.24xlarge")
	})
	inSandbox(t, func(t *testing.T, r *rig) {
		r.SetQuota("us-east-1", sandbox.QuotaOnDemandG, 8)
		r.opts.InstanceTypes = []string{"g4dn.metal", "g5.xlarge"}
		wantSame(t, "attempts", placesTried(r.succeed()), []string{"g4dn.metal in us-east-1a (on-demand)", "g5.xlarge in us-east-1a (on-demand)"})
	})
}

func TestCheckLeavesOutWhatStartWouldFallBackFrom(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		r.withChoices()
		r.DenyLaunch(sandbox.Denial{By: bySCP, Market: sandbox.Spot})
		r.Inject(sandbox.Match{Op: "RunInstances", Region: "us-east-1"}, sandbox.Fault{Status: 503})
		placements, problems := Check(t.Context(), r.opts)
		if len(problems) > 0 || len(placements) != 6 || placements[0].String() != "g5.xlarge in us-east-2a (on-demand)" {
			t.Errorf("got %v and %v", placements, problems)
		}
		r.wantSaid(progress.Warning, "service control policy")

		r.DenyLaunch(sandbox.Denial{By: bySCP})
		_, problems = Check(t.Context(), r.opts)
		r.wantError(errors.Join(problems...), "service control policy", "Unavailable")
		wantSame(t, "writes", len(r.Calls().Writes()), 0)
	})
}

func TestPricesFollowThePartition(t *testing.T) {
	in := func(region string, test func(*testing.T, *rig)) {
		inWorld(t, sandbox.Options{Regions: []string{region}}, func(t *testing.T, r *rig) {
			r.opts.Regions = []string{region}
			test(t, r)
		})
	}
	in("cn-north-1", func(t *testing.T, r *rig) {
		r.opts.MaxPrice = 0.1
		r.refuse("0.526 CNY an hour")
		r.opts.MaxPrice = 1
		wantSame(t, "a price in dollars", r.succeed().Machines[0].Price, nil)
		r.wantSaid(progress.Note, "prices there are in CNY")

		r.SetQuota("cn-north-1", sandbox.QuotaOnDemandG, 0)
		_, _ = r.fail("https://cn-north-1.console.amazonaws.cn/")
	})
	in("us-gov-west-1", func(t *testing.T, r *rig) {
		r.launch()
		r.wantSaid(progress.Note, "GovCloud has no Pricing API")
		wantSame(t, "calls to it", r.Calls().Count(sandbox.Match{Service: sandbox.Pricing}), 0)

		r.opts.Market = cloud.Spot
		wantSame(t, "spot has a price", r.succeed().Machines[0].Price != nil, true)
	})
}
