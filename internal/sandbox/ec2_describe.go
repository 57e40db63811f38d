package sandbox

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var instanceKind = kind[*Instance]{
	fields: map[string]func(*Instance) string{
		"instance-id":         func(i *Instance) string { return i.ID },
		"instance-state-name": func(i *Instance) string { return string(i.state) },
		"instance-type":       func(i *Instance) string { return i.launch.Type },
		"instance-lifecycle":  (*Instance).lifecycle,
		"client-token":        func(i *Instance) string { return i.launch.ClientToken },
		"availability-zone":   func(i *Instance) string { return i.launch.Zone },
		"image-id":            func(i *Instance) string { return i.launch.Image },
		"subnet-id":           func(i *Instance) string { return i.launch.Subnet },
	},
	tags: func(i *Instance) Tags { return i.shownTags() },
}

var stateCodes = map[State]int{Pending: 0, Running: 16, ShuttingDown: 32, Terminated: 48, Stopping: 64, Stopped: 80}

var stateReasons = map[string]string{
	"Client.UserInitiatedShutdown":        "User initiated shutdown",
	"Client.InstanceInitiatedShutdown":    "Instance initiated shutdown",
	"Client.VolumeLimitExceeded":          "Volume limit exceeded",
	"Server.SpotInstanceTermination":      "Spot instance termination",
	"Server.InsufficientInstanceCapacity": "Insufficient capacity to satisfy instance request",
}

var instanceIDPattern = regexp.MustCompile(`^i-([0-9a-f]{8}|[0-9a-f]{17})$`)

// named finds the instances that the call names. One bad id fails them all.
func (c *awsCall) named() ([]*Instance, *awsError) {
	if len(c.Targets) > 1000 {
		return nil, fail("InvalidParameterValue", "A call takes at most 1000 ids")
	}
	var found []*Instance
	var missing []string
	for _, id := range c.Targets {
		switch i := c.w.instance[id]; {
		case i != nil && i.region == c.region && i.visible():
			found = append(found, i)
		case !instanceIDPattern.MatchString(id):
			return nil, fail("InvalidInstanceID.Malformed", "Invalid id: %q", id)
		default:
			missing = append(missing, id)
		}
	}
	switch len(missing) {
	case 0:
		return found, nil
	case 1:
		return nil, fail("InvalidInstanceID.NotFound", "The instance ID '%s' does not exist", missing[0])
	}
	return nil, fail("InvalidInstanceID.NotFound", "The instance IDs '%s' do not exist", strings.Join(missing, ", "))
}

// instancePage selects a page, and writes the token of the next. A token is the serial to carry on from, so a whole
// walk takes linear time.
func (c *awsCall) instancePage(keep func(*Instance) bool) ([]*Instance, *awsError) {
	passes, err := instanceKind.filter(c.form)
	if err != nil {
		return nil, err
	}
	size, token := c.form.number("MaxResults"), c.form.get("NextToken")
	digits, afterEmptyPage := strings.CutSuffix(token, "-empty")
	from, badToken := strconv.ParseInt(cmp.Or(digits, "0"), 10, 64)
	switch {
	case c.form.has("MaxResults") && c.Targets != nil:
		return nil, fail("InvalidParameterCombination", "The parameter instancesSet cannot be used with the parameter maxResults")
	case c.form.has("MaxResults") && (size < 5 || size > 1000):
		return nil, fail("InvalidParameterValue", "Value ( %d ) for parameter maxResults is invalid. Expecting a value from 5 to 1000.", size)
	case badToken != nil:
		return nil, fail("InvalidParameterValue", "Unable to parse pagination token")
	}

	candidates := c.region.instances
	if c.Targets != nil {
		if candidates, err = c.named(); err != nil {
			return nil, err
		}
	} else {
		if c.fault != nil && c.fault.EmptyPage && !afterEmptyPage {
			c.out.text("nextToken", fmt.Sprint(from, "-empty"))
			return nil, nil
		}
		at, _ := slices.BinarySearchFunc(candidates, from, func(i *Instance, serial int64) int { return cmp.Compare(i.serial, serial) })
		candidates = candidates[at:]
	}
	var page []*Instance
	for _, i := range candidates {
		if !i.visible() || !keep(i) || !passes(i) {
			continue
		}
		if len(page) == cmp.Or(size, 1000) {
			c.out.text("nextToken", fmt.Sprint(i.serial))
			break
		}
		page = append(page, i)
	}
	return page, nil
}

func (c *awsCall) describeInstances() *awsError {
	page, err := c.instancePage(func(*Instance) bool { return true })
	each(&c.out, "reservationSet", page, func(i *Instance) { c.out.reservation([]*Instance{i}) })
	return err
}

func (i *Instance) lifecycle() string {
	if i.launch.Market == OnDemand {
		return ""
	}
	return string(i.launch.Market)
}

func (i *Instance) getsPublicIP() bool {
	if asked := i.launch.PublicIP; asked != nil {
		return *asked
	}
	return slices.ContainsFunc(i.region.subnets, func(s Subnet) bool { return s.ID == i.launch.Subnet && !s.NoPublicIP })
}

func (d *document) reservation(instances []*Instance) {
	d.text("reservationId", "r"+instances[0].ID[1:])
	d.text("ownerId", Account)
	each(d, "instancesSet", instances, d.instance)
}

func (d *document) state(name string, state State) {
	d.in(name, func() { d.number("code", stateCodes[state]); d.text("name", string(state)) })
}

func (d *document) instance(i *Instance) {
	l := &i.launch
	t, _ := findType(l.Type)
	d.text("instanceId", i.ID)
	d.text("imageId", l.Image)
	d.state("instanceState", i.state)
	d.text("instanceType", l.Type)
	d.text("architecture", t.arch)
	d.text("instanceLifecycle", i.lifecycle())
	d.text("spotInstanceRequestId", i.spotRequestID())
	d.time("launchTime", i.launched)
	d.in("placement", func() { d.text("availabilityZone", l.Zone) })
	d.text("clientToken", l.ClientToken)
	d.text("keyName", l.KeyName)
	d.text("capacityReservationId", l.Reservation)
	if i.reason != "" {
		who, when := "User", " ("+i.changed.Format("2006-01-02 15:04:05")+" GMT)"
		if strings.HasPrefix(i.reason, "Server.") {
			who = "Service"
		}
		if i.reason == poweredOff {
			when = "" // as in public listings of stopped instances
		}
		d.text("reason", who+" initiated"+when)
		d.in("stateReason", func() {
			d.text("code", i.reason)
			d.text("message", i.reason+": "+cmp.Or(stateReasons[i.reason], "Error on launch"))
		})
	}
	if l.MetadataTokens != "" || l.MetadataTags {
		d.in("metadataOptions", func() {
			d.text("httpTokens", l.MetadataTokens)
			d.text("instanceMetadataTags", map[bool]string{true: "enabled", false: "disabled"}[l.MetadataTags])
		})
	}
	if i.state != Terminated { // A terminated instance has lost its network.
		d.text("subnetId", l.Subnet)
		d.text("privateIpAddress", fmt.Sprintf("172.31.%d.%d", i.serial>>8&255, i.serial&255))
		if i.state == Running && i.getsPublicIP() { // EC2 assigns it after the launch call, and takes it back at a stop.
			d.text("ipAddress", fmt.Sprintf("198.18.%d.%d", i.serial>>8&255, i.serial&255))
		}
		if arn := l.Profile; arn != "" {
			if !strings.HasPrefix(arn, "arn:") {
				arn = "arn:aws:iam::" + Account + ":instance-profile/" + arn
			}
			d.in("iamInstanceProfile", func() { d.text("arn", arn) })
		}
		each(d, "groupSet", l.SecurityGroups, func(id string) { d.text("groupId", id) })
		d.one("networkInterfaceSet", func() {
			d.text("networkInterfaceId", i.interfaceID())
			d.in("attachment", func() {
				d.number("deviceIndex", 0)
				d.time("attachTime", i.attached)
				d.flag("deleteOnTermination", true)
			})
		})
	}
	d.tags(i.shownTags())
}

func (c *awsCall) describeInstanceStatus() *awsError {
	if len(c.Targets) > 100 {
		return fail("InvalidParameterValue", "A call takes at most 100 instance ids")
	}
	all, d := c.form.flag("IncludeAllInstances"), &c.out
	page, err := c.instancePage(func(i *Instance) bool { return all || i.state == Running })
	each(d, "instanceStatusSet", page, func(i *Instance) {
		d.text("instanceId", i.ID)
		d.text("availabilityZone", i.launch.Zone)
		d.state("instanceState", i.state)
		check := func(name, result string) {
			d.in(name, func() {
				if i.state != Running {
					d.text("status", "not-applicable")
					return
				}
				d.text("status", cmp.Or(result, "ok"))
				detail := cmp.Or(map[string]string{"": "passed", "ok": "passed", "impaired": "failed"}[result], result)
				d.one("details", func() { d.text("name", "reachability"); d.text("status", detail) })
			})
		}
		check("systemStatus", i.checks.System)
		check("instanceStatus", i.checks.Instance)
		check("attachedEbsStatus", i.checks.EBS)
	})
	return err
}
