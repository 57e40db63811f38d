package cloud_test

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/connect"
)

func TestAllMeansEveryEnabledRegion(t *testing.T) {
	w, client := newAccount(t)
	w.AddMachine(sandbox.MachineSpec{})
	w.AddMachine(sandbox.MachineSpec{Region: "eu-west-1"})
	regions, err := client.Regions(t.Context(), []string{ec2.AllRegions})
	if err != nil || !slices.Equal(regions, []string{"eu-west-1", "us-east-1", "us-east-2", "us-west-2"}) {
		t.Fatalf("got %v, %v", regions, err)
	}
	if found, err := client.List(t.Context(), regions, cloud.Query{}); err != nil || len(found.Machines) != 2 {
		t.Errorf("found %d machines: %v", len(found.Machines), err)
	}
}

func TestAStarInATagIsNoWildcard(t *testing.T) {
	w, client := newAccount(t)
	w.AddInstance(sandbox.InstanceSpec{Tags: sandbox.Tags{"Team": "ml"}})
	star := w.AddInstance(sandbox.InstanceSpec{Tags: sandbox.Tags{"Team": "*"}})
	listed, err := client.List(t.Context(), []string{connect.Region}, cloud.Query{Adopt: []cloud.TagPattern{{Key: "Team", Value: "*"}}})
	found := listed.Machines
	if err != nil || len(found) != 1 || found[0].ID != star.ID {
		t.Errorf("found %d machines: %v", len(found), err)
	}
}

func TestAnIdThatEC2HasForgottenDoesNotFailItsBatch(t *testing.T) {
	w, client := newAccount(t)
	instance := w.AddMachine(sandbox.MachineSpec{})
	batch := []cloud.Machine{{ID: "i-0123456789abcdef0", Region: connect.Region}, readBack(t, client, instance)}
	if failures := client.Terminate(t.Context(), batch); len(failures) > 0 || !instance.Ended() {
		t.Errorf("ended: %v; failures: %v", instance.Ended(), failures)
	}
}

func TestErrorsNameTheFix(t *testing.T) {
	for code, want := range map[string]string{
		"UnauthorizedOperation": "Allow ec2:DescribeInstances",
		"AuthFailure":           "Renew them",
	} {
		w, client := newAccount(t)
		w.Inject(sandbox.Match{Service: sandbox.EC2}, sandbox.Fault{Code: code})
		if _, err := client.List(t.Context(), []string{connect.Region}, cloud.Query{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave: %v", code, err)
		}
	}
}

func TestCostsFollowTheMarketAndStopWithTheMachine(t *testing.T) {
	w, client := newAccount(t)
	w.SetSpotPrice("us-east-1b", "g5.xlarge", 0.25)
	onDemand := w.AddMachine(sandbox.MachineSpec{Type: "g5.xlarge", Age: 2 * time.Hour})
	spot := w.AddMachine(sandbox.MachineSpec{Type: "g5.xlarge", Age: 2 * time.Hour, Market: "spot", Zone: "us-east-1b"})
	spot.Reclaim()
	w.Advance(30 * time.Minute)

	machines := []cloud.Machine{readBack(t, client, onDemand), readBack(t, client, spot)}
	for range 2 {
		prices, err := client.Prices(t.Context(), cloud.Offers(machines)...)
		if err != nil {
			t.Fatal(err)
		}
		for i, want := range []float64{2.5 * sandbox.Price("g5.xlarge"), 2 * 0.25} {
			if cost := prices.Cost(&machines[i], time.Time{}, w.Now()); math.Abs(*cost.SoFar-want) > 0.02 || cost.Wasted != nil {
				t.Errorf("%s: cost %.3f, want %.3f and an unknown waste", machines[i].Market, *cost.SoFar, want)
			}
		}
	}
	calls := w.Calls()
	if n := calls.Count(sandbox.Match{Op: "GetProducts"}) + calls.Count(sandbox.Match{Op: "DescribeSpotPriceHistory"}); n != 2 {
		t.Errorf("%d look-ups for two prices", n)
	}
}
