package sandbox

import (
	"cmp"
	"slices"
	"strconv"
)

func (c *awsCall) describeVPCs() *awsError {
	isDefault := func(id string) string { return strconv.FormatBool(id == c.region.defaultVPC) }
	vpcs := kind[string]{idParam: "VpcId", idFilter: "vpc-id", notFound: "InvalidVpcID.NotFound", fields: map[string]func(string) string{
		"vpc-id": itself, "is-default": isDefault, "isDefault": isDefault, "state": always[string]("available"),
	}}
	return vpcs.describe(c, "vpcSet", c.region.vpcs, func(id string) {
		c.out.text("vpcId", id)
		c.out.text("state", "available")
		c.out.text("cidrBlock", "172.31.0.0/16")
		c.out.text("isDefault", isDefault(id))
	})
}

var subnetKind = kind[Subnet]{idParam: "SubnetId", idFilter: "subnet-id", notFound: "InvalidSubnetID.NotFound", fields: map[string]func(Subnet) string{
	"subnet-id":               func(s Subnet) string { return s.ID },
	"vpc-id":                  func(s Subnet) string { return s.VPC },
	"availability-zone":       func(s Subnet) string { return s.Zone },
	"default-for-az":          func(s Subnet) string { return strconv.FormatBool(s.isDefault) },
	"defaultForAz":            func(s Subnet) string { return strconv.FormatBool(s.isDefault) },
	"map-public-ip-on-launch": func(s Subnet) string { return strconv.FormatBool(!s.NoPublicIP) },
	"state":                   always[Subnet]("available"),
}}

func (c *awsCall) describeSubnets() *awsError {
	d := &c.out
	return subnetKind.describe(c, "subnetSet", c.region.subnets, func(s Subnet) {
		d.text("subnetId", s.ID)
		d.text("vpcId", s.VPC)
		d.text("state", "available")
		d.text("availabilityZone", s.Zone)
		d.flag("defaultForAz", s.isDefault)
		d.flag("mapPublicIpOnLaunch", !s.NoPublicIP)
		d.flag("ipv6Native", s.IPv6Only)
		d.flag("enableDns64", s.IPv6Only && s.Route == NATGateway)
		d.number("availableIpAddressCount", map[bool]int{false: 4091}[s.Full])
	})
}

// A routeTable is one subnet's or, with no subnet, its VPC's main one. Default subnets use the main one, and so
// match no filter by subnet.
type routeTable struct {
	id, vpc, subnet string
	route           Route
	nat64           bool
}

var routeTableKind = kind[routeTable]{
	idParam: "RouteTableId", idFilter: "route-table-id", notFound: "InvalidRouteTableID.NotFound",
	fields: map[string]func(routeTable) string{
		"route-table-id":   func(t routeTable) string { return t.id },
		"vpc-id":           func(t routeTable) string { return t.vpc },
		"association.main": func(t routeTable) string { return strconv.FormatBool(t.subnet == "") },
	},
	lists: map[string]func(routeTable) []string{
		"association.subnet-id": func(t routeTable) []string { return without([]string{t.subnet}, "") },
	},
}

func (c *awsCall) describeRouteTables() *awsError {
	r, d := c.region, &c.out
	var tables []routeTable
	for _, vpc := range r.vpcs {
		main := routeTable{id: r.id("rtb", vpc), vpc: vpc, route: NoRoute}
		if vpc == r.defaultVPC {
			main.route = InternetGateway
		}
		tables = append(tables, main)
	}
	for _, s := range r.subnets {
		if !s.isDefault {
			tables = append(tables, routeTable{r.id("rtb", s.ID), s.VPC, s.ID, s.Route, s.IPv6Only})
		}
	}
	return routeTableKind.describe(c, "routeTableSet", tables, func(t routeTable) {
		d.text("routeTableId", t.id)
		d.text("vpcId", t.vpc)
		d.one("associationSet", func() { d.text("subnetId", t.subnet); d.flag("main", t.subnet == "") })
		route := func(destination, via, id string) {
			d.in("item", func() { d.text("destinationCidrBlock", destination); d.text(via, id); d.text("state", "active") })
		}
		d.in("routeSet", func() {
			route("172.31.0.0/16", "gatewayId", "local")
			switch t.route {
			case InternetGateway:
				route("0.0.0.0/0", "gatewayId", r.id("igw", t.vpc))
			case NATGateway:
				if t.nat64 {
					d.in("item", func() { d.text("destinationIpv6CidrBlock", "64:ff9b::/96"); d.text("natGatewayId", r.id("nat", t.vpc)) })
				}
				route("0.0.0.0/0", "natGatewayId", r.id("nat", t.vpc))
			case TransitGateway:
				route("0.0.0.0/0", "transitGatewayId", r.id("tgw", t.vpc))
			}
		})
	})
}

var groupKind = kind[SecurityGroup]{
	idParam: "GroupId", idFilter: "group-id", notFound: "InvalidGroup.NotFound",
	fields: map[string]func(SecurityGroup) string{
		"group-id":   func(g SecurityGroup) string { return g.ID },
		"group-name": func(g SecurityGroup) string { return g.Name },
		"vpc-id":     func(g SecurityGroup) string { return g.VPC },
	},
	tags: func(g SecurityGroup) Tags { return g.Tags },
}

func (c *awsCall) describeSecurityGroups() *awsError {
	groups, d := groupKind, &c.out
	if c.form.has("GroupName.1") {
		groups.idParam, groups.idFilter = "GroupName", "group-name"
	}
	anywhere := func() { d.one("ipRanges", func() { d.text("cidrIp", "0.0.0.0/0") }) }
	return groups.describe(c, "securityGroupInfo", c.region.groups, func(g SecurityGroup) {
		d.text("groupId", g.ID)
		d.text("groupName", g.Name)
		d.text("vpcId", g.VPC)
		d.text("ownerId", Account)
		d.in("ipPermissions", func() {
			if g.Name == "default" {
				d.in("item", func() { d.text("ipProtocol", "-1"); d.one("groups", func() { d.text("groupId", g.ID) }) })
			}
			for _, port := range g.OpenPorts {
				d.in("item", func() {
					d.text("ipProtocol", "tcp")
					d.number("fromPort", port)
					d.number("toPort", port)
					anywhere()
				})
			}
		})
		if !g.NoEgress {
			d.one("ipPermissionsEgress", func() { d.text("ipProtocol", "-1"); anywhere() })
		}
		d.tags(g.Tags)
	})
}

func (c *awsCall) createSecurityGroup() *awsError {
	r := c.region
	g := SecurityGroup{Name: c.form.get("GroupName"), VPC: cmp.Or(c.form.get("VpcId"), r.defaultVPC), Tags: c.form.tagsFor("security-group")}
	switch {
	case g.VPC == "":
		return fail("VPCIdNotSpecified", "No default VPC for this user")
	case !slices.Contains(r.vpcs, g.VPC):
		return fail("InvalidVpcID.NotFound", "The vpc ID '%s' does not exist", g.VPC)
	case c.form.flag("DryRun"):
		return errDryRun
	case slices.ContainsFunc(r.groups, func(other SecurityGroup) bool { return other.Name == g.Name && other.VPC == g.VPC }):
		return fail("InvalidGroup.Duplicate", "The security group '%s' already exists for VPC '%s'", g.Name, g.VPC)
	}
	g.ID = c.w.awsID("sg")
	r.groups = append(r.groups, g)
	c.out.text("groupId", g.ID)
	return nil
}

func (c *awsCall) describeKeyPairs() *awsError {
	keys := kind[string]{idParam: "KeyName", idFilter: "key-name", notFound: "InvalidKeyPair.NotFound", fields: map[string]func(string) string{"key-name": itself}}
	return keys.describe(c, "keySet", c.region.keyPairs, func(name string) {
		c.out.text("keyName", name)
		c.out.text("keyPairId", c.region.id("key", name))
	})
}
