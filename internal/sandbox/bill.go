package sandbox

import "time"

// Hourly is what AWS bills for an hour of the instance, with its gp3 disks and its address.
func (i *Instance) Hourly() float64 {
	defer i.w.lock()()
	kind, _ := findType(i.launch.Type)
	hourly := i.region.price(kind)
	if i.launch.Market == Spot {
		hourly = i.region.spotPrice(i.launch.Zone, kind)
	}
	for _, d := range i.launch.Disks {
		hourly += 0.08 * float64(d.GiB) / 730
	}
	if i.getsPublicIP() {
		hourly += 0.005
	}
	return hourly
}

// MostCost is the instance's bill up to the deadline in its tags, or up to its end if that came first.
func (i *Instance) MostCost() float64 {
	until, _ := time.Parse(time.RFC3339, i.Tag("runnerctl:deadline"))
	if e := i.Ending(); e != nil {
		if until, _ = time.Parse(time.RFC3339, e.Tags["runnerctl:deadline"]); e.At.Before(until) {
			until = e.At
		}
	}
	return i.Hourly() * max(until.Sub(i.attached), 0).Hours()
}
