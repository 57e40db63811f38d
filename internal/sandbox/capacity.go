package sandbox

import (
	"cmp"
	"fmt"
	"time"
)

// A Refusal is EC2's answer to the launches that it matches. An empty field matches anything.
type Refusal struct {
	Region string
	Zone   string
	Type   string
	Market Market

	Code    string // InsufficientInstanceCapacity; or Unsupported, VcpuLimitExceeded, MaxSpotInstanceCountExceeded...
	Message string // in place of the code's usual one
	Skip    int    // let this many matching launches through first
	Times   int    // 0 is until removed

	// WhilePending accepts the launch, and terminates the instance when it should have come to run.
	// Code is then the state reason, by default Server.InsufficientInstanceCapacity.
	WhilePending bool
}

type refusal struct {
	Refusal
	seen   int
	denial *Denial // set by DenyLaunch, whose refusals come before any dry run
}

func (r Refusal) matches(l Launch) bool {
	return wants(r.Region, l.Region) && wants(r.Zone, l.Zone) && wants(r.Type, l.Type) && wants(r.Market, l.Market)
}

// Refuse makes EC2 turn launches down, other than those into a capacity reservation.
func (w *World) Refuse(r Refusal) (remove func()) {
	return enlist(w, &w.refusals, &refusal{Refusal: r})
}

func (w *World) refusal(l Launch) Refusal {
	for _, r := range w.refusals {
		if r.denial != nil || !r.matches(l) {
			continue
		}
		if r.seen++; r.seen > r.Skip && (r.Times == 0 || r.seen <= r.Skip+r.Times) {
			found := r.Refusal
			if found.WhilePending {
				found.Code = cmp.Or(found.Code, "Server.InsufficientInstanceCapacity")
			}
			found.Code = cmp.Or(found.Code, "InsufficientInstanceCapacity")
			return found
		}
	}
	return Refusal{}
}

func launchError(code string, l Launch) *awsError {
	switch code {
	case "InsufficientInstanceCapacity":
		return fail(code, "We currently do not have sufficient %s capacity in the Availability Zone you requested (%s).", l.Type, l.Zone)
	case "Unsupported":
		return fail(code, "Your requested instance type (%s) is not supported in your requested Availability Zone (%s).", l.Type, l.Zone)
	case "VcpuLimitExceeded":
		return fail(code, "You have requested more vCPU capacity than your current vCPU limit allows for the instance bucket "+
			"that the specified instance type belongs to.")
	case "UnsupportedOperation":
		return fail(code, "The instance configuration for this AWS Marketplace product is not supported. "+
			"Please see the AWS Marketplace site for more information about supported instance types, regions, and operating systems.")
	case "MaxSpotInstanceCountExceeded":
		return fail(code, "Max spot instance count exceeded")
	}
	return fail(code, "Cannot launch %s in %s.", l.Type, l.Zone)
}

// StopOffering withdraws a type from a zone or a whole region. At first every zone offers every type.
func (w *World) StopOffering(regionOrZone, instanceType string) {
	defer w.lock()()
	r, zone := w.place(regionOrZone)
	r.notOffered[offering{zone, instanceType}] = true
}

// SetPrice sets a type's on-demand price in a region, in dollars an hour.
func (w *World) SetPrice(region, instanceType string, price float64) {
	defer w.lock()()
	w.region(region).prices[instanceType] = price
}

func (r *region) price(t instanceType) float64 { return cmp.Or(r.prices[t.name], t.price) }

// SetSpotPrice sets a type's price, in dollars an hour, in a zone or a whole region.
func (w *World) SetSpotPrice(regionOrZone, instanceType string, price float64) {
	defer w.lock()()
	r, zone := w.place(regionOrZone)
	r.spotPrices[offering{zone, instanceType}] = price
}

func (r *region) spotPrice(zone string, t instanceType) float64 {
	return cmp.Or(r.spotPrices[offering{zone, t.name}], r.spotPrices[offering{"", t.name}], r.price(t)*SpotShare)
}

// unsetQuota is what a quota reads as until SetQuota. Only one that was set binds, so that fleets can be any size.
const unsetQuota = 768

// SetQuota sets a vCPU quota, such as QuotaOnDemandG, which launches then cannot exceed.
func (w *World) SetQuota(region, code string, vcpus int) {
	if quotaNames[code] == "" {
		panic(fmt.Sprintf("sandbox: no quota has the code %q", code))
	}
	defer w.lock()()
	w.region(region).quotas[code] = vcpus
}

// room is how many more such instances the quota allows, up to the number wanted. An instance holds its
// share until it has finished shutting down.
func (r *region) room(t instanceType, market Market, wanted int) int {
	code := quotaCode(t.name, market)
	left, binds := r.quotas[code]
	if !binds || market == CapacityBlock {
		return wanted
	}
	for _, i := range r.instances {
		if i.state != Terminated && i.state != Stopped && quotaCode(i.launch.Type, i.launch.Market) == code {
			used, _ := findType(i.launch.Type)
			left -= used.vcpus
		}
	}
	return min(wanted, left/t.vcpus)
}

// A Reservation is a targeted capacity reservation, or a Capacity Block.
type Reservation struct {
	Zone  string // which gives the region; the default region's first
	ID    string
	Type  string // g4dn.xlarge
	Count int    // 1
	Block bool
	State string // active
	Ends  time.Time
}

// AddReservation adds a reservation and returns its id.
func (w *World) AddReservation(res Reservation) string {
	defer w.lock()()
	r, zone := w.place(res.Zone)
	res.ID, res.Zone, res.Type = cmp.Or(res.ID, w.awsID("cr")), cmp.Or(zone, r.zones[0]), cmp.Or(res.Type, "g4dn.xlarge")
	res.Count, res.State = cmp.Or(res.Count, 1), cmp.Or(res.State, "active")
	r.reservations = append(r.reservations, res)
	return res.ID
}

func (res Reservation) stateAt(now time.Time) string {
	if !res.Ends.IsZero() && !now.Before(res.Ends) {
		return "expired"
	}
	return res.State
}

func (r *region) available(res Reservation) int {
	left := res.Count
	for _, i := range r.instances {
		if i.launch.Reservation == res.ID && i.state != Terminated {
			left--
		}
	}
	return left
}
