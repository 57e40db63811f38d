package ec2

import (
	"context"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/runnerctl/runnerctl/cloud"
)

// Reservation is a capacity reservation or a Capacity Block.
type Reservation struct {
	ID     string
	Zone   string
	Type   string
	Market cloud.Market // OnDemand or CapacityBlock
	State  string       // only "active" can be launched into
	Start  time.Time
	End    time.Time // zero where it has none
}

// Reservations returns those of the reservations that the region has.
func (c *Client) Reservations(ctx context.Context, region string, ids []string) ([]Reservation, error) {
	// This call has no filter for ids, and an id of another region would fail it.
	found, err := allPages(ctx, sdk.NewDescribeCapacityReservationsPaginator(c.ec2(region), &sdk.DescribeCapacityReservationsInput{}),
		func(page *sdk.DescribeCapacityReservationsOutput) []types.CapacityReservation {
			return page.CapacityReservations
		})
	wanted := slices.DeleteFunc(convert(found, newReservation), func(r Reservation) bool { return !slices.Contains(ids, r.ID) })
	return wanted, failed("look up capacity reservations", region, err)
}

func newReservation(in types.CapacityReservation) Reservation {
	r := Reservation{
		ID:     aws.ToString(in.CapacityReservationId),
		Zone:   aws.ToString(in.AvailabilityZone),
		Type:   aws.ToString(in.InstanceType),
		Market: cloud.OnDemand,
		State:  string(in.State),
		Start:  aws.ToTime(in.StartDate),
		End:    aws.ToTime(in.EndDate),
	}
	if in.ReservationType == types.CapacityReservationTypeCapacityBlock {
		r.Market = cloud.CapacityBlock
	}
	return r
}
