package sandbox

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

func (c *awsCall) describeRegions() *awsError {
	regions := kind[string]{idParam: "RegionName", idFilter: "region-name", notFound: "InvalidParameterValue", fields: map[string]func(string) string{
		"region-name": itself, "opt-in-status": always[string]("opt-in-not-required"),
	}}
	return regions.describe(c, "regionInfo", c.w.opts.Regions, func(name string) {
		c.out.text("regionName", name)
		c.out.text("optInStatus", "opt-in-not-required")
	})
}

func (c *awsCall) describeZones() *awsError {
	zones := kind[string]{idParam: "ZoneName", idFilter: "zone-name", notFound: "InvalidParameterValue", fields: map[string]func(string) string{
		"zone-name": itself, "region-name": always[string](c.Region), "state": always[string]("available"),
		"zone-type": always[string]("availability-zone"), "opt-in-status": always[string]("opt-in-not-required"),
	}}
	return zones.describe(c, "availabilityZoneInfo", c.region.zones, func(zone string) {
		c.out.text("zoneName", zone)
		c.out.text("zoneState", "available")
		c.out.text("zoneType", "availability-zone")
		c.out.text("regionName", c.Region)
	})
}

func (image Image) ownerAlias() string {
	if image.Owner == amazonAccount || image.Owner == canonicalAccount {
		return "amazon"
	}
	return ""
}

func (image Image) platform() string { return map[bool]string{true: "windows"}[image.Windows] }

var imageKind = kind[Image]{idParam: "ImageId", idFilter: "image-id", notFound: "InvalidAMIID.NotFound", fields: map[string]func(Image) string{
	"image-id":            func(image Image) string { return image.ID },
	"name":                func(image Image) string { return image.Name },
	"architecture":        func(image Image) string { return image.Arch },
	"state":               func(image Image) string { return image.State },
	"owner-id":            func(image Image) string { return image.Owner },
	"owner-alias":         Image.ownerAlias,
	"platform":            Image.platform,
	"image-type":          always[Image]("machine"),
	"root-device-type":    always[Image]("ebs"),
	"virtualization-type": always[Image]("hvm"),
}}

var imageIDPattern = regexp.MustCompile(`^ami-([0-9a-f]{8}|[0-9a-f]{17})$`)

func (c *awsCall) describeImages() *awsError {
	for _, id := range c.form.list("ImageId") {
		if !imageIDPattern.MatchString(id) {
			return fail("InvalidAMIID.Malformed", "Invalid id: %q (expecting \"ami-...\")", id)
		}
	}
	owners, d := c.form.list("Owner"), &c.out
	images := slices.DeleteFunc(slices.Clone(c.region.images), func(image Image) bool {
		return owners != nil && !slices.ContainsFunc(owners, func(owner string) bool {
			return owner == image.Owner || owner == image.ownerAlias() || owner == "self" && image.Owner == Account
		})
	})
	return imageKind.describe(c, "imagesSet", images, func(image Image) {
		d.text("imageId", image.ID)
		d.text("name", image.Name)
		d.text("description", image.Description)
		d.text("bootMode", image.BootMode)
		d.flag("enaSupport", !image.NoENA)
		d.text("imageState", image.State)
		d.text("imageOwnerId", image.Owner)
		d.text("imageOwnerAlias", image.ownerAlias())
		d.text("architecture", image.Arch)
		d.text("platform", image.platform())
		d.text("platformDetails", map[bool]string{true: "Windows", false: "Linux/UNIX"}[image.Windows])
		d.time("creationDate", image.Created)
		d.text("rootDeviceType", "ebs")
		d.text("rootDeviceName", image.RootDevice)
		d.text("virtualizationType", "hvm")
		d.in("blockDeviceMapping", func() {
			for _, device := range append([]string{image.RootDevice}, image.ExtraDisks...) {
				d.in("item", func() {
					d.text("deviceName", device)
					d.in("ebs", func() {
						d.text("snapshotId", c.region.id("snap", image.ID+device))
						d.number("volumeSize", image.DiskGiB)
						d.text("volumeType", "gp3")
						d.flag("deleteOnTermination", !image.KeepDisks)
						d.flag("encrypted", false)
					})
				})
			}
			// Real images list instance-store slots too, which have no ebs member.
			d.in("item", func() { d.text("deviceName", "/dev/sdz"); d.text("virtualName", "ephemeral0") })
		})
	})
}

var typeKind = kind[instanceType]{idParam: "InstanceType", idFilter: "instance-type", notFound: "InvalidInstanceType", pageSize: 100, fields: map[string]func(instanceType) string{
	"instance-type":                         func(t instanceType) string { return t.name },
	"processor-info.supported-architecture": func(t instanceType) string { return t.arch },
}}

// describeTypes knows only the types that the region offers somewhere.
func (c *awsCall) describeTypes() *awsError {
	d := &c.out
	types := slices.DeleteFunc(slices.Clone(catalogue), func(t instanceType) bool { return !c.region.offers("", t.name) })
	for _, name := range c.form.list("InstanceType") {
		if _, known := findType(name); !known || !c.region.offers("", name) {
			return fail("InvalidInstanceType", "The following supplied instance types do not exist: [%s]", name)
		}
	}
	return typeKind.describe(c, "instanceTypeSet", types, func(t instanceType) {
		d.text("instanceType", t.name)
		d.flag("bareMetal", t.metal())
		if !t.metal() {
			d.text("hypervisor", "nitro")
		}
		d.strings("supportedBootModes", t.bootModes()...)
		d.in("networkInfo", func() { d.text("enaSupport", map[bool]string{true: "supported", false: "required"}[t.in("p3")]) })
		d.strings("supportedUsageClasses", "on-demand", "spot")
		d.in("processorInfo", func() { d.strings("supportedArchitectures", t.arch) })
		d.in("vCpuInfo", func() { d.number("defaultVCpus", t.vcpus) })
		d.in("memoryInfo", func() { d.number("sizeInMiB", t.memGiB<<10) })
		d.flag("instanceStorageSupported", t.localDiskGB > 0)
		if size := t.localDiskGB; size > 0 {
			d.in("instanceStorageInfo", func() { d.number("totalSizeInGB", size); d.text("nvmeSupport", "required") })
		}
		if t.in("inf2") {
			d.in("neuronInfo", func() { d.one("neuronDevices", func() { d.text("name", "Inferentia2") }) })
		}
		if t.gpu == "" {
			return
		}
		d.in("gpuInfo", func() {
			d.one("gpus", func() {
				d.text("name", t.gpu)
				d.text("manufacturer", map[bool]string{true: "AMD", false: "NVIDIA"}[strings.HasPrefix(t.gpu, "Radeon")])
				d.number("logicalGpuCount", max(t.gpus, 1))
				d.number("count", t.gpus)
				d.text("gpuPartitionSize", fmt.Sprint(t.share()))
				d.in("memoryInfo", func() { d.number("sizeInMiB", t.gpuMiB) })
			})
			d.number("totalGpuMemoryInMiB", max(t.gpus, 1)*t.gpuMiB)
		})
	})
}

// offerings lists those of the named types, or with no names of all.
func (r *region) offerings(names []string) []offering {
	var all []offering
	for _, t := range catalogue {
		if names != nil && !slices.Contains(names, t.name) {
			continue
		}
		for _, zone := range r.zones {
			if r.offers(zone, t.name) {
				all = append(all, offering{zone, t.name})
			}
		}
	}
	return all
}

var offeringKind = kind[offering]{pageSize: 1000, fields: map[string]func(offering) string{
	"instance-type":       func(o offering) string { return o.instanceType },
	"location":            func(o offering) string { return o.zone },
	"availability-zone":   func(o offering) string { return o.zone },
	"product-description": always[offering]("Linux/UNIX"),
}}

func (c *awsCall) describeOfferings() *awsError {
	offerings, locationType := c.region.offerings(nil), c.form.get("LocationType")
	switch locationType {
	case "availability-zone":
	case "region", "":
		for i := range offerings {
			offerings[i].zone = c.Region
		}
		offerings, locationType = slices.Compact(offerings), "region"
	default:
		return fail("InvalidParameterValue", "The sandbox does not simulate the location type %s.", locationType)
	}
	return offeringKind.describe(c, "instanceTypeOfferingSet", offerings, func(o offering) {
		c.out.text("instanceType", o.instanceType)
		c.out.text("locationType", locationType)
		c.out.text("location", o.zone)
	})
}

// describeSpotPrices gives each zone one price, which has been in force for a week.
func (c *awsCall) describeSpotPrices() *awsError {
	products := c.form.list("ProductDescription")
	offerings := slices.DeleteFunc(c.region.offerings(c.form.list("InstanceType")), func(o offering) bool {
		return products != nil && !slices.Contains(products, "Linux/UNIX") || !wants(c.form.get("AvailabilityZone"), o.zone)
	})
	return offeringKind.describe(c, "spotPriceHistorySet", offerings, func(o offering) {
		t, _ := findType(o.instanceType)
		c.out.text("instanceType", t.name)
		c.out.text("availabilityZone", o.zone)
		c.out.text("productDescription", "Linux/UNIX")
		c.out.text("spotPrice", fmt.Sprintf("%.6f", c.region.spotPrice(o.zone, t)))
		c.out.time("timestamp", c.w.now.Add(-7*24*time.Hour))
	})
}

func (c *awsCall) describeReservations() *awsError {
	reservations := kind[Reservation]{
		idParam: "CapacityReservationId", idFilter: "capacity-reservation-id", notFound: "InvalidCapacityReservationId.NotFound",
		fields: map[string]func(Reservation) string{
			"capacity-reservation-id": func(res Reservation) string { return res.ID },
			"instance-type":           func(res Reservation) string { return res.Type },
			"availability-zone":       func(res Reservation) string { return res.Zone },
			"state":                   func(res Reservation) string { return res.stateAt(c.w.now) },
		},
	}
	d := &c.out
	return reservations.describe(c, "capacityReservationSet", c.region.reservations, func(res Reservation) {
		d.text("capacityReservationId", res.ID)
		d.text("instanceType", res.Type)
		d.text("instancePlatform", "Linux/UNIX")
		d.text("availabilityZone", res.Zone)
		d.text("state", res.stateAt(c.w.now))
		d.text("instanceMatchCriteria", "targeted")
		d.text("reservationType", map[bool]string{true: "capacity-block", false: "default"}[res.Block])
		d.number("totalInstanceCount", res.Count)
		d.number("availableInstanceCount", c.region.available(res))
		d.time("endDate", res.Ends)
	})
}
