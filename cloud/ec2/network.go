package ec2

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// Subnet is a place for a machine in one zone.
type Subnet struct {
	ID       string
	VPC      string
	Zone     string
	PublicIP bool // machines get a public address unless they decline it
	IPv6Only bool
	DNS64    bool // names that have only IPv4 addresses, as GitHub's do, resolve to NAT64's range
}

// Subnets returns those of the subnets that the region has, sorted by zone.
// With no ids it returns the default VPC's.
func (c *Client) Subnets(ctx context.Context, region string, ids []string) ([]Subnet, error) {
	in := &sdk.DescribeSubnetsInput{Filters: where("subnet-id", ids...)}
	if len(ids) == 0 {
		in.Filters = where("default-for-az", "true")
	}
	found, err := allPages(ctx, sdk.NewDescribeSubnetsPaginator(c.ec2(region), in),
		func(page *sdk.DescribeSubnetsOutput) []types.Subnet { return page.Subnets })
	subnets := convert(found, func(s types.Subnet) Subnet {
		return Subnet{aws.ToString(s.SubnetId), aws.ToString(s.VpcId), aws.ToString(s.AvailabilityZone),
			aws.ToBool(s.MapPublicIpOnLaunch), aws.ToBool(s.Ipv6Native), aws.ToBool(s.EnableDns64)}
	})
	slices.SortStableFunc(subnets, func(a, b Subnet) int { return strings.Compare(a.Zone, b.Zone) })
	return subnets, failed("look up subnets", region, err)
}

// SecurityGroup is a firewall in one VPC.
type SecurityGroup struct {
	ID   string
	Name string
	VPC  string
	// Admits lists whom its inbound rules let in: address ranges, prefix lists
	// and groups, its own id among them if its members may reach each other.
	Admits []string
	// AdmitsSSH is whether a rule opens TCP port 22 to anybody but the group's own members.
	AdmitsSSH bool
	// NoEgress means that it has no outbound rule, as when Terraform has made it without an egress block.
	NoEgress bool
}

// SecurityGroups returns those of the groups that the region has.
func (c *Client) SecurityGroups(ctx context.Context, region string, ids []string) ([]SecurityGroup, error) {
	return c.describeGroups(ctx, region, where("group-id", ids...))
}

// SecurityGroupsNamed returns the groups with one of the names, in every VPC of the region.
func (c *Client) SecurityGroupsNamed(ctx context.Context, region string, names ...string) ([]SecurityGroup, error) {
	return c.describeGroups(ctx, region, where("group-name", names...))
}

func (c *Client) describeGroups(ctx context.Context, region string, filters []types.Filter) ([]SecurityGroup, error) {
	found, err := allPages(ctx, sdk.NewDescribeSecurityGroupsPaginator(c.ec2(region), &sdk.DescribeSecurityGroupsInput{Filters: filters}),
		func(page *sdk.DescribeSecurityGroupsOutput) []types.SecurityGroup { return page.SecurityGroups })
	return convert(found, newSecurityGroup), failed("look up security groups", region, err)
}

func newSecurityGroup(in types.SecurityGroup) SecurityGroup {
	group := SecurityGroup{ID: aws.ToString(in.GroupId), Name: aws.ToString(in.GroupName), VPC: aws.ToString(in.VpcId), NoEgress: len(in.IpPermissionsEgress) == 0}
	for _, rule := range in.IpPermissions {
		sources := slices.Concat(
			convert(rule.IpRanges, func(r types.IpRange) string { return aws.ToString(r.CidrIp) }),
			convert(rule.Ipv6Ranges, func(r types.Ipv6Range) string { return aws.ToString(r.CidrIpv6) }),
			convert(rule.PrefixListIds, func(p types.PrefixListId) string { return aws.ToString(p.PrefixListId) }),
			convert(rule.UserIdGroupPairs, func(p types.UserIdGroupPair) string { return aws.ToString(p.GroupId) }))
		group.Admits = append(group.Admits, sources...)
		if coversSSH(rule) && slices.ContainsFunc(sources, func(source string) bool { return source != group.ID }) {
			group.AdmitsSSH = true
		}
	}
	slices.Sort(group.Admits)
	group.Admits = slices.Compact(group.Admits)
	return group
}

func coversSSH(rule types.IpPermission) bool {
	const anyProtocol, port = "-1", 22
	protocol := aws.ToString(rule.IpProtocol)
	return protocol == anyProtocol || protocol == "tcp" && aws.ToInt32(rule.FromPort) <= port && port <= aws.ToInt32(rule.ToPort)
}

// Egress is how a subnet's routes lead to IPv4 addresses outside its VPC. GitHub has no others.
type Egress int

// The kinds of egress, from none to certain.
const (
	NoEgress       Egress = iota
	PrivateEgress         // to a peering, transit gateway, VPN or appliance, beyond which we cannot see
	InternetEgress        // serves only machines that have a public address
	NATEgress
)

// Egress reads the route table of each subnet, and returns the result by subnet id.
func (c *Client) Egress(ctx context.Context, region string, subnets []Subnet) (map[string]Egress, error) {
	vpcs := convert(subnets, func(s Subnet) string { return s.VPC })
	slices.Sort(vpcs)
	in := &sdk.DescribeRouteTablesInput{Filters: where("vpc-id", slices.Compact(vpcs)...)}
	tables, err := allPages(ctx, sdk.NewDescribeRouteTablesPaginator(c.ec2(region), in),
		func(page *sdk.DescribeRouteTablesOutput) []types.RouteTable { return page.RouteTables })
	if err != nil {
		return nil, failed("look up routes", region, err)
	}
	own, main := map[string]types.RouteTable{}, map[string]types.RouteTable{}
	for _, table := range tables {
		for _, link := range table.Associations {
			if aws.ToBool(link.Main) {
				main[aws.ToString(table.VpcId)] = table
			} else {
				own[aws.ToString(link.SubnetId)] = table
			}
		}
	}
	egress := map[string]Egress{}
	for _, s := range subnets {
		if table, ok := own[s.ID]; ok {
			egress[s.ID] = egressOf(s, table)
		} else if table, ok := main[s.VPC]; ok {
			egress[s.ID] = egressOf(s, table)
		}
	}
	return egress, nil
}

// nat64Range is where a NAT gateway offers all of IPv4 to machines that have only IPv6.
const nat64Range = "64:ff9b::/96"

func egressOf(s Subnet, table types.RouteTable) Egress {
	best := NoEgress
	for _, route := range table.Routes {
		gateway, destination := aws.ToString(route.GatewayId), aws.ToString(cmp.Or(route.DestinationCidrBlock, route.DestinationIpv6CidrBlock))
		everywhere := destination == "0.0.0.0/0" || destination == nat64Range
		internet := strings.HasPrefix(gateway, "igw-") || route.EgressOnlyInternetGatewayId != nil
		switch {
		case route.State == types.RouteStateBlackhole, gateway == "local":
		case destination != "" && strings.Contains(destination, ":") != s.IPv6Only: // for the other kind of address
		case s.IPv6Only && (internet || everywhere && !s.DNS64):
		case everywhere && route.NatGatewayId != nil:
			return NATEgress
		case everywhere && internet:
			return InternetEgress
		case route.DestinationPrefixListId != nil && strings.HasPrefix(gateway, "vpce-"): // leads to S3 or DynamoDB only
		default:
			best = PrivateEgress
		}
	}
	return best
}
