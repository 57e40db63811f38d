package provision

import (
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/progress"
	"github.com/runnerctl/runnerctl/internal/sandbox"
)

func TestFullZonesArePassedAtOnceUnderOneRegistration(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		r.Refuse(sandbox.Refusal{Zone: "us-east-1a"})
		r.Refuse(sandbox.Refusal{Zone: "us-east-1b"})
		began := time.Now()
		m := r.launch()
		wantSame(t, "zone", m.Launch().Zone, "us-east-1c")
		launches := r.Calls().Where(runInstances)
		wantSame(t, "launch calls and registrations", []int{len(launches), r.Calls().Count(sandbox.Match{Op: "GenerateJITConfig"})}, []int{3, 1})
		wantSame(t, "time spent waiting before the third call", launches[2].Time.Sub(began), 0)
		r.wantSaid(progress.Phase, "no g4dn.xlarge in us-east-1b (on-demand): InsufficientInstanceCapacity")
	})
}

func TestPlacementsGoByRegionMarketTypeAndZoneEachInTheOrderGiven(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		east, west := r.Subnets("us-east-1"), r.Subnets("us-west-2")
		r.opts.Regions, r.opts.Market = []string{"us-west-2", "us-east-2", "us-east-1"}, cloud.SpotFirst
		r.opts.InstanceTypes, r.opts.Subnets = []string{"g6.xlarge", "g5.xlarge"}, []string{east[2].ID, west[1].ID, east[0].ID}
		r.StopOffering("us-east-1a", "g6.xlarge")
		r.Refuse(sandbox.Refusal{})
		result, _ := r.fail("EC2 refused every placement", "g5.xlarge in us-east-1a (on-demand): Insufficient", "--capacity-timeout")
		wantSame(t, "attempts", placesTried(result), []string{
			"g6.xlarge in us-west-2b (spot)", "g5.xlarge in us-west-2b (spot)",
			"g6.xlarge in us-west-2b (on-demand)", "g5.xlarge in us-west-2b (on-demand)",
			"g6.xlarge in us-east-1c (spot)", "g5.xlarge in us-east-1c (spot)", "g5.xlarge in us-east-1a (spot)",
			"g6.xlarge in us-east-1c (on-demand)", "g5.xlarge in us-east-1c (on-demand)", "g5.xlarge in us-east-1a (on-demand)",
		})
	})
}

func TestEachIDIsUsedInItsOwnRegion(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		r.opts.Regions = []string{"us-east-1", "eu-west-1"}
		for _, region := range r.opts.Regions {
			r.opts.Subnets = append(r.opts.Subnets, r.AddSubnet(sandbox.Subnet{Zone: region + "b", VPC: otherVPC}))
			r.opts.SecurityGroups = append(r.opts.SecurityGroups, r.AddSecurityGroup(sandbox.SecurityGroup{Region: region, VPC: otherVPC}))
			r.opts.Image.IDs = append(r.opts.Image.IDs, r.AddImage(sandbox.Image{Region: region}))
		}
		r.Refuse(sandbox.Refusal{Region: "us-east-1"})
		launch := r.launch().Launch()
		wantSame(t, "subnet, image and groups", append([]string{launch.Subnet, launch.Image}, launch.SecurityGroups...),
			[]string{r.opts.Subnets[1], r.opts.Image.IDs[1], r.opts.SecurityGroups[1]})
	})
}

func TestARegionThatDoesNotAnswerIsPassedOver(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		r.opts.Regions = []string{"us-east-1", "us-east-2"}
		r.Inject(sandbox.Match{Region: "us-east-1", Service: sandbox.EC2}, sandbox.Fault{Status: 503, Delay: time.Hour})
		began := time.Now()
		wantSame(t, "region", r.launch().Launch().Region, "us-east-2")
		wantSame(t, "the wait for the silent region", r.Calls().Where(runInstances)[0].Time.Sub(began), 20*time.Second)
		r.wantSaid(progress.Warning, "us-east-1")
	})
}

func TestAQuotaOfZeroIsNamedAndNeitherAnotherZoneNorWaitingIsTried(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		r.SetQuota("us-east-1", sandbox.QuotaOnDemandG, 0)
		r.opts.InstanceTypes, r.opts.CapacityTimeout = []string{"g4dn.xlarge", "g5.xlarge"}, time.Hour
		result, _ := r.fail(`"Running On-Demand G and VT instances" in us-east-1 is 0 vCPUs`, "raise it at https://", sandbox.QuotaOnDemandG)
		wantSame(t, "attempts", len(result.Attempts), 1)
	})
}

func TestARefusalRulesOutNoMoreAndNoLessThanItConcerns(t *testing.T) {
	for code, next := range map[string]string{
		"InsufficientFreeAddressesInSubnet":                 "g5.xlarge in us-east-1b (spot)",
		"Unsupported":                                       "g5.xlarge in us-east-1b (spot)",
		"MaxSpotInstanceCountExceeded":                      "p4d.24xlarge in us-east-1a (spot)",
		"AuthFailure.ServiceLinkedRoleCreationNotPermitted": "g5.xlarge in us-east-1a (on-demand)",
		"VolumeLimitExceeded":                               "g5.xlarge in us-east-2a (spot)",
		"PendingVerification":                               "g5.xlarge in us-east-2a (spot)",
	} {
		inSandbox(t, func(t *testing.T, r *rig) {
			r.opts.Regions, r.opts.Market = []string{"us-east-1", "us-east-2"}, cloud.SpotFirst
			r.opts.InstanceTypes = []string{"g5.xlarge", "g6.xlarge", "p4d.24xlarge"}
			r.Refuse(sandbox.Refusal{Code: code, Times: 1})
			wantSame(t, code, placesTried(r.succeed())[1:], []string{next})
		})
	}
}

func TestSpotIsOneTimeAndLeavesItsShutdownBehaviourAlone(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		r.opts.Market = cloud.Spot
		launch := r.launch().Launch()
		wantSame(t, "request", []string{string(launch.Market), launch.SpotType, launch.ShutdownBehavior}, []string{"spot", "one-time", ""})
	})
}

func TestAMachineThatEC2EndsWhilePendingCountsAsARefusal(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		r.Refuse(sandbox.Refusal{Zone: "us-east-1a", WhilePending: true})
		r.opts.SchedulerRole = schedulerRole
		m := r.launch()
		wantSame(t, "zone", m.Launch().Zone, "us-east-1b")
		wantSame(t, "schedules", len(r.Schedules()), 1)
		if m.Runner() == r.Instances()[0].Runner() {
			t.Error("two machines were given one registration")
		}
		r.wantJust(m)
		r.wantSaid(progress.Phase, "Server.InsufficientInstanceCapacity")
	})
}

func TestCapacityTimeoutBacksOffAndTakesNothingFromTheMachinesLife(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		time.AfterFunc(10*time.Minute, r.Refuse(sandbox.Refusal{}))
		r.opts.CapacityTimeout, r.opts.MaxLifetime = 20*time.Minute, time.Hour
		result := r.succeed()
		if left := time.Until(result.Machines[0].Deadline); left < time.Hour-bootTime-2*time.Second {
			t.Errorf("the machine has only %s left", left)
		}
		if rounds := len(result.Attempts) / 3; rounds < 10 || rounds > 15 {
			t.Errorf("%d rounds in ten minutes", rounds)
		}
		registrations := r.Calls().Where(sandbox.Match{Op: "GenerateJITConfig"})
		if age := result.Machines[0].Created.Sub(registrations[len(registrations)-1].Time); age > 2*time.Minute {
			t.Errorf("the machine got a registration that was %s old", age)
		}
		r.wantJust(r.Instance(result.Machines[0].ID))
	})
}

func TestCapacityTimeoutEnds(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		r.Refuse(sandbox.Refusal{})
		r.opts.CapacityTimeout = 3 * time.Minute
		began := time.Now()
		_, _ = r.fail("refused every placement for 3m")
		wantSame(t, "time taken", time.Since(began).Round(10*time.Second), 3*time.Minute)
	})
}

func TestCapacityTimeoutWaitsForAQuotaThatOtherMachinesAreUsing(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		r.SetQuota("us-east-1", sandbox.QuotaOnDemandG, 4)
		other := r.AddInstance(sandbox.InstanceSpec{})
		time.AfterFunc(time.Minute, other.Terminate)
		r.opts.CapacityTimeout = 5 * time.Minute
		r.launch()
		wantSame(t, "who ended the other machine", other.Ending().By, sandbox.ByPerson)
	})
}

func TestThrottlingIsWaitedOutInTheSamePlacement(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		r.Inject(runInstances, sandbox.Fault{Code: "RequestLimitExceeded", Times: 7})
		wantSame(t, "zone", r.launch().Launch().Zone, "us-east-1a")

		r.Inject(runInstances, sandbox.Fault{Code: "RequestLimitExceeded"})
		_, _ = r.fail("keeps throttling")
	})
}

func TestReservationsAreFilledInOrderAndNothingElseIsBought(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		ends := r.Now().Add(2 * time.Hour).UTC()
		reserved := r.AddReservation(sandbox.Reservation{Zone: "us-east-1c", Type: "g5.xlarge"})
		block := r.AddReservation(sandbox.Reservation{Zone: "us-east-1b", Type: "p5.48xlarge", Block: true, Ends: ends})
		r.opts.Reservations, r.opts.MaxPrice = []string{block, reserved}, 2

		m := r.launch()
		wantSame(t, "the first machine", []string{m.Launch().Reservation, string(m.Launch().Market)}, []string{block, "capacity-block"})
		wantSame(t, "its deadline", m.Tag(cloud.TagDeadline), ends.Add(-30*time.Minute).Format(time.RFC3339))
		wantSame(t, "the second machine", r.launch().Launch().Reservation, reserved)
		_, _ = r.fail("ReservationCapacityExceeded")
	})
}

func TestMaxPriceLeavesOutTheDearTypesMarketsAndZones(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		r.opts.InstanceTypes, r.opts.Market, r.opts.MaxPrice = []string{"p5.48xlarge", "g5.xlarge"}, cloud.SpotFirst, 1
		r.SetSpotPrice("us-east-1a", "g5.xlarge", 1.002)
		r.Refuse(sandbox.Refusal{})
		result, _ := r.fail()
		wantSame(t, "attempts", placesTried(result), []string{"g5.xlarge in us-east-1b (spot)", "g5.xlarge in us-east-1c (spot)"})
	})
}

func TestMaxMachinesCountsTheScopesLiveMachinesInAllGivenRegions(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		r.AddMachine(sandbox.MachineSpec{Region: "us-east-2"})
		r.AddMachine(sandbox.MachineSpec{Scope: "acme/web"})
		r.AddMachine(sandbox.MachineSpec{}).Terminate()
		r.opts.Regions, r.opts.MaxMachines = []string{"us-east-1", "us-east-2"}, 2
		r.launch()
		r.ResetCalls()
		_, _ = r.fail("acme/ml has 2 machines", "--max-machines 2")
		wantSame(t, "writes", len(r.Calls().Writes()), 0)
	})
}

func TestOfLaunchesThatAllFoundRoomOnlyMaxMachinesStay(t *testing.T) {
	inWorld(t, sandbox.Options{Latency: 50 * time.Millisecond, PendingFor: 5 * time.Second}, func(t *testing.T, r *rig) {
		r.opts.MaxMachines = 2
		errs := make(chan error)
		for range 4 {
			go func() {
				_, err := r.startWith(t.Context())
				errs <- err
			}()
		}
		failed := 0
		for range 4 {
			if err := <-errs; err != nil {
				failed++
				r.wantError(err, "at the same moment")
			}
		}
		wantSame(t, "failures, machines and runners", []int{failed, len(r.Live()), len(r.Runners())}, []int{2, 2, 2})
	})
}
