package provision

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/progress"
	"github.com/runnerctl/runnerctl/internal/sandbox"
)

var (
	need24GB     = cloud.Need{GPUMemoryGB: 24}
	threeRegions = []string{"us-east-1", "us-east-2", "us-west-2"}
)

func TestANeedComesToTheCheapestTypeThatMeetsIt(t *testing.T) {
	for _, c := range []struct {
		need cloud.Need
		want string
	}{
		{cloud.Need{GPUs: []string{"any"}}, "g4dn.xlarge"}, // a share, an AMD and an arm64 type all cost less
		{cloud.Need{GPUMemoryGB: 16}, "g4dn.xlarge"},
		{cloud.Need{GPUMemoryGB: 17}, "g6.xlarge"}, // a T4's 16,384 MiB are over 17 billion bytes
		{cloud.Need{GPUMemoryGB: 24}, "g6.xlarge"},
		{cloud.Need{GPUMemoryGB: 25}, "g6e.xlarge"},
		{cloud.Need{GPUMemoryGB: 48}, "g6e.xlarge"},
		{cloud.Need{GPUMemoryGB: 141}, "p5en.48xlarge"}, // p5e has no hourly price
		{cloud.Need{GPUs: []string{"L4"}}, "g6.xlarge"},
		{cloud.Need{GPUs: []string{"H100", "A10G"}}, "g5.xlarge"},
		{cloud.Need{GPUs: []string{"A100"}, GPUMemoryGB: 80}, "p4de.24xlarge"},
		{cloud.Need{GPUs: []string{"RTXPRO6000"}}, "g7e.2xlarge"},
		{cloud.Need{GPUCount: 2}, "g4dn.12xlarge"},
		{cloud.Need{CPUs: 9}, "g4dn.4xlarge"},
		{cloud.Need{MemoryGB: 128}, "gr6.4xlarge"},
	} {
		inSandbox(t, func(t *testing.T, r *rig) {
			r.opts.Need = c.need
			wantSame(t, fmt.Sprintf("%+v", c.need), r.launch().Launch().Type, c.want)
			if r.said(progress.Warning, "") || r.said(progress.Note, "left out") {
				t.Errorf("%+v: it spoke of types that nobody asked for:\n%s", c.need, r.log())
			}
		})
	}
}

func TestANeedThatNothingMeetsIsRefusedWithItsCause(t *testing.T) {
	for words, need := range map[string]cloud.Need{
		"did you mean H100?":                   {GPUs: []string{"H1000"}},
		"did you mean A10G?":                   {GPUs: []string{"A10"}},
		"T4, V100: check --gpu and --region":   {GPUs: []string{"MI300"}},
		"with that GPU has is --gpu-memory 24": {GPUs: []string{"L4"}, GPUMemoryGB: 48},
		"--gpu-count 8":                        {GPUCount: 9},
		"proprietary driver":                   {GPUs: []string{"V100"}},
	} {
		inSandbox(t, func(_ *testing.T, r *rig) {
			r.opts.Need = need
			r.refuse(words)
		})
	}
	inSandbox(t, func(_ *testing.T, r *rig) {
		r.opts.Need, r.opts.InstanceTypes = need24GB, []string{"g5.xlarge"}
		r.refuse("keep one or the other")
		r.opts.InstanceTypes, r.opts.MaxPrice = nil, 0.5
		r.refuse("within $0.5 an hour", "would reach on-demand g6.xlarge")
	})
}

func TestAScriptMakesNoDriverlessGPUAChoiceUnlessItIsNamed(t *testing.T) {
	for _, guest := range []cloud.Guest{{PreRunnerScript: "true"}, {SkipGPUCheck: true}} {
		inSandbox(t, func(t *testing.T, r *rig) {
			r.SetPrice("us-east-1", "p3.2xlarge", 0.1)
			r.opts.Need, r.opts.Guest = cloud.Need{GPUCount: 1}, guest
			wantSame(t, "any GPU", r.launch().Launch().Type, "g4dn.xlarge")
			r.opts.Need.GPUs = []string{"V100"}
			wantSame(t, "a V100", r.launch().Launch().Type, "p3.2xlarge")
		})
	}
}

func TestNothingOverTwiceTheCheapestIsBoughtUnlessMaxPriceAllows(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		r.opts.Need = cloud.Need{GPUs: []string{"L4"}}
		for _, name := range []string{"g6.xlarge", "g6.2xlarge", "g6.4xlarge", "gr6.4xlarge"} {
			r.Refuse(sandbox.Refusal{Type: name})
		}
		_, err := r.fail("no capacity for on-demand g6.xlarge at $0.8048 in 3 placements", "The limit is $1.61 an hour", "would reach on-demand g6.8xlarge (1 x L4 of 24 GB) at $2.014")
		if input.IsMistake(err) || strings.Count(err.Error(), "\n") > 3 {
			t.Errorf("want a short failure that is no mistake, got %v", err)
		}
		r.opts.MaxPrice = 2.1
		wantSame(t, "the type", r.launch().Launch().Type, "g6.8xlarge")
		r.wantSaid(progress.Note, "chose g6.8xlarge in us-east-1a (on-demand), with 1 x L4 of 24 GB, at $2.014 an hour")
		r.wantSaid(progress.Note, "gr6.4xlarge at $1.539 in 3 placements of us-east-1. The cause: no capacity")
	})
}

func TestWhatTheQuotaRulesOutCostsNoLaunchCall(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		r.opts.Need, r.opts.Regions, r.opts.Market = need24GB, threeRegions[:2], cloud.SpotFirst
		for _, region := range r.opts.Regions {
			r.SetQuota(region, sandbox.QuotaSpotG, 0)
			r.SetQuota(region, sandbox.QuotaOnDemandG, 0)
		}
		// The P quota has room, and a p5 is not what anybody meant.
		if _, err := r.fail(`"Running On-Demand G and VT instances" in us-east-2 is 0 vCPUs`, "servicequotas"); input.IsMistake(err) {
			t.Errorf("a quota is no mistake: %v", err)
		}
		if _, problems := Check(t.Context(), r.opts); len(problems) != 4 {
			t.Errorf("want a problem for each quota, got %v", problems)
		}
		wantSame(t, "launch calls", r.Calls().Count(runInstances), 0)

		time.Sleep(time.Minute)
		r.SetQuota("us-east-2", sandbox.QuotaOnDemandG, 4)
		r.Refuse(sandbox.Refusal{Type: "g6.xlarge"})
		wantSame(t, "the attempts", placesTried(r.succeed()), []string{
			"g6.xlarge in us-east-2a (on-demand)", "g6.xlarge in us-east-2b (on-demand)", "g6.xlarge in us-east-2c (on-demand)", "g5.xlarge in us-east-2a (on-demand)",
		})
		r.wantSaid(progress.Note, `g6.2xlarge at $0.9776 in 3 placements of us-east-2. The cause: the quota "Running On-Demand G and VT instances" in us-east-2 is 4 vCPUs`)
	})
}

func TestAQuotaThatIsNotKnownRulesNothingOut(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		r.Deny("servicequotas:GetServiceQuota")
		r.Deny("ec2:DescribeInstanceTypeOfferings")
		r.opts.Need, r.opts.Market = need24GB, cloud.Spot
		wantSame(t, "the type", r.launch().Launch().Type, "g6.xlarge")
	})
}

func TestWithoutPricesANeedBuysNothing(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		allow := r.Deny("pricing:GetProducts")
		r.opts.Need = need24GB
		r.refuse("choosing by GPU takes prices", "pricing:GetProducts")
		r.opts.Market = cloud.Spot
		r.refuse("without --max-price")
		r.opts.MaxPrice = 1
		wantSame(t, "spot, under a limit that was given", r.launch().Launch().Type, "g6.xlarge")

		allow()
		r.Inject(sandbox.Match{Op: "GetProducts"}, sandbox.Fault{Status: 503, Times: 7})
		r.opts.Market = cloud.OnDemand
		wantSame(t, "after a short outage", r.launch().Launch().Type, "g6.xlarge")
	})
}

func TestPricesAreReadInOneCallForEachRegionAndMarket(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		r.opts.Need, r.opts.Regions, r.opts.Market = cloud.Need{GPUCount: 1}, threeRegions, cloud.SpotFirst
		r.launch()
		r.launch()
		for _, op := range []string{"GetProducts", "DescribeSpotPriceHistory", "DescribeInstanceTypes", "DescribeInstanceTypeOfferings"} {
			wantSame(t, op, r.Calls().Count(sandbox.Match{Op: op}), len(threeRegions))
		}
	})
}

func TestOnOOMReplacesANeed(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		r.opts.Need, r.opts.OnOOM = need24GB, "g5.typo"
		r.refuse("check --on-oom")
		r.opts.OnOOM = "g4dn.12xlarge" // neither a match, nor within the limit
		run := r.AddRun(sandbox.RunSpec{})
		wantSame(t, "the first attempt", r.attemptOf(run, "start", finishing(sandbox.Failure, kernelKill, outOfMemory)).Launch().Type, "g6.xlarge")
		r.rerun(run)
		wantSame(t, "the second", r.attemptOf(run, "start", passing).Launch().Type, "g4dn.12xlarge")
	})
}

func TestBesideReservationsANeedOnlySaysWhichWillDo(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		small, large := r.AddReservation(sandbox.Reservation{}), r.AddReservation(sandbox.Reservation{Type: "p5.48xlarge", Block: true})
		r.opts.Need, r.opts.Reservations = need24GB, []string{small}
		r.refuse("holds g4dn.xlarge, which does not have 1 x GPU of 24 GB")
		r.opts.Reservations = []string{small, large}
		wantSame(t, "the reservation", r.launch().Launch().Reservation, large)
	})
}

func TestEurosAreReadFromTheirOwnEndpointAndNeverShownAsDollars(t *testing.T) {
	const region = "eusc-de-east-1"
	inWorld(t, sandbox.Options{Regions: []string{region}}, func(t *testing.T, r *rig) {
		r.opts.Need, r.opts.Regions, r.opts.Market = need24GB, []string{region}, cloud.Spot
		if price := r.succeed().Machines[0].Price; price != nil || strings.Contains(r.log(), "$") {
			t.Errorf("the price is %v dollars, after:\n%s", lo.FromPtr(price), r.log())
		}
		r.wantSaid(progress.Note, "at 0.3219 EUR an hour")
		wantSame(t, "Pricing's region", r.Calls().Where(sandbox.Match{Op: "GetProducts"})[0].Region, region)

		time.Sleep(time.Minute)
		r.SetQuota(region, sandbox.QuotaSpotG, 0)
		_, _ = r.fail("https://eusc-de-east-1.console.amazonaws-eusc.eu/servicequotas")
	})
}

// typesOf24GB are written out, so that what a shortage should come to owes nothing to the code that chooses.
// They are all that could be within the limit, as spot too.
var typesOf24GB = strings.Fields(`g5.xlarge g5.2xlarge g5.4xlarge g5.8xlarge g5.12xlarge g5.16xlarge g6.xlarge g6.2xlarge g6.4xlarge g6.8xlarge
	g6.12xlarge g6.16xlarge gr6.4xlarge gr6.8xlarge g6e.xlarge g6e.2xlarge g6e.4xlarge g6e.8xlarge g7e.2xlarge g7e.4xlarge g7e.8xlarge`)

// shortage gives threeRegions prices at random, and fills that share of their placements. It returns the price of each
// placement that has capacity, and the limit on price.
func (r *rig) shortage(seed uint64, full float64) (open map[cloud.Offer]float64, limit float64) {
	random := rand.New(rand.NewPCG(seed, 0))
	open = map[cloud.Offer]float64{}
	var onDemand []float64
	for i, region := range threeRegions {
		markUp := 1 + 0.2*random.Float64()*float64(min(i, 1)) // us-east-1 is the cheapest, and so sets the limit
		for _, name := range typesOf24GB {
			listed := float64(int(sandbox.Price(name)*markUp*1e4+0.5)) / 1e4
			r.SetPrice(region, name, listed)
			onDemand = append(onDemand, listed)
			for _, zone := range []string{region + "a", region + "b", region + "c"} {
				spot := float64(int(listed*(0.35+0.6*random.Float64())*1e4)) / 1e4
				r.SetSpotPrice(zone, name, spot)
				for _, terms := range []lo.Entry[cloud.Market, float64]{{Key: cloud.OnDemand, Value: listed}, {Key: cloud.Spot, Value: spot}} {
					if random.Float64() < full {
						r.Refuse(sandbox.Refusal{Zone: zone, Type: name, Market: sandbox.Market(terms.Key)})
					} else {
						open[cloud.Offer{Region: region, Zone: zone, Type: name, Market: terms.Key}] = terms.Value
					}
				}
			}
		}
	}
	return open, 2 * slices.Min(onDemand)
}

// startInShortage returns the price that a start paid, or 0 if it failed. For a need, it checks that against the best that could be had.
func startInShortage(t *testing.T, seed uint64, full float64, set func(*cloud.Spec)) (paid float64) {
	inWorld(t, sandbox.Options{Latency: 50 * time.Millisecond, Throttle: true}, func(t *testing.T, r *rig) {
		open, limit := r.shortage(seed, full)
		set(&r.opts.Spec)
		result, err := r.startWith(t.Context())
		if err == nil {
			paid = open[result.Machines[0].Offer()]
		}
		var best float64
		for _, market := range r.opts.Resolved().Markets() {
			if best == 0 {
				best = lo.Min(lo.Values(lo.PickBy(open, func(o cloud.Offer, price float64) bool {
					return o.Market == market && price <= limit && slices.Contains(r.opts.Regions, o.Region)
				})))
			}
		}
		if r.opts.Need.IsSet() && paid != best {
			t.Errorf("seed %d: it paid %v where the best was %v (%v):\n%s", seed, paid, best, err, r.log())
		}
	})
	return paid
}

func TestInAShortageItGetsTheCheapestPlacementThatHasCapacity(t *testing.T) {
	for seed := range uint64(12) {
		startInShortage(t, seed, 0.97, func(s *cloud.Spec) {
			s.Need, s.Regions, s.Market = need24GB, threeRegions, []cloud.Market{cloud.OnDemand, cloud.Spot, cloud.SpotFirst}[seed%3]
		})
	}
}
