package launch

import (
	"slices"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/cloud/ec2"
)

func inRegion(region string) (c ec2.Candidate) {
	c.Region = region
	return c
}

func TestARefusalThatWaitingMayMendCountsOnlyInItsOwnRound(t *testing.T) {
	refusedAt := time.Now()
	for remedy, lasts := range map[ec2.Remedy]bool{ec2.TryLater: false, ec2.ChangeSettings: true, ec2.ChangeAccount: true} {
		var refused unavailablePlacements
		refused.add(&ec2.Refusal{Of: inRegion("us-east-1"), Remedy: remedy, At: refusedAt})
		if refused.find(inRegion("us-east-1"), refusedAt) == nil || refused.find(inRegion("us-west-2"), refusedAt) != nil {
			t.Errorf("remedy %d: it must rule out its own region, and no other", remedy)
		}
		if got := refused.find(inRegion("us-east-1"), refusedAt.Add(time.Second)) != nil; got != lasts {
			t.Errorf("remedy %d: in the next round, ruled out is %t", remedy, got)
		}
	}
}

func TestPlacementsThatWereRefusedLatelyAreTriedLast(t *testing.T) {
	var refused unavailablePlacements
	refused.add(&ec2.Refusal{Of: inRegion("a"), Remedy: ec2.TryLater, At: time.Now()})
	refused.add(&ec2.Refusal{Of: inRegion("b"), Remedy: ec2.TryLater, At: time.Now().Add(-rememberRefusalsFor - time.Second)})
	var order []string
	for _, c := range refused.moveLast([]ec2.Candidate{inRegion("a"), inRegion("b"), inRegion("c")}) {
		order = append(order, c.Region)
	}
	if !slices.Equal(order, []string{"b", "c", "a"}) {
		t.Errorf("got %v", order)
	}
}
