package ec2

import (
	"strings"

	"github.com/runnerctl/runnerctl/cloud"
)

// refusalKind is a kind of failed launch. It tells what else is worth trying.
type refusalKind int

// The kinds of failed launch.
const (
	kindUnexplained  refusalKind = iota // no answer, or a fault of EC2's own: a machine may exist
	kindThrottled                       // the same call may pass in a moment
	kindNoCapacity                      // of this type, in this zone and market, for now
	kindNotOffered                      // this type in this zone
	kindOverQuota                       // of this family, in this region and market
	kindNoSpot                          // the account cannot buy spot machines
	kindRegionClosed                    // nothing launches in this region until somebody acts
	kindBadRequest                      // it would fail anywhere
)

var refusals = map[string]refusalKind{
	"InternalError": kindUnexplained, "InternalFailure": kindUnexplained, "ServiceUnavailable": kindUnexplained,
	"Unavailable": kindUnexplained, "UnknownError": kindUnexplained, "RequestTimeout": kindUnexplained,

	"RequestLimitExceeded": kindThrottled, "RequestResourceCountExceeded": kindThrottled, "Throttling": kindThrottled,

	"UnfulfillableCapacity": kindNoCapacity, "SpotMaxPriceTooLow": kindNoCapacity, "ReservationCapacityExceeded": kindNoCapacity,

	"Unsupported": kindNotOffered,

	"VcpuLimitExceeded": kindOverQuota, "InstanceLimitExceeded": kindOverQuota, "MaxSpotInstanceCountExceeded": kindOverQuota,

	"AuthFailure.ServiceLinkedRoleCreationNotPermitted": kindNoSpot,

	"VolumeLimitExceeded": kindRegionClosed, "MaxIOPSLimitExceeded": kindRegionClosed, "PendingVerification": kindRegionClosed,
	"NetworkInterfaceLimitExceeded": kindRegionClosed, "Blocked": kindRegionClosed,
}

// refusalKindOf sorts the error code of a launch, or the state reason of a machine
// that EC2 accepted and then ended.
func refusalKindOf(code string) refusalKind {
	switch {
	case code == "":
		return kindUnexplained
	case strings.HasPrefix(code, "Insufficient"), strings.HasPrefix(code, "Server."):
		return kindNoCapacity
	case code == cloud.PoweredItselfOff, code == cloud.TerminatedByCall:
		return kindUnexplained
	case strings.HasPrefix(code, "Client."): // a volume limit, or no right to the disk's KMS key
		return kindRegionClosed
	}
	if refusal, known := refusals[code]; known {
		return refusal
	}
	return kindBadRequest
}
