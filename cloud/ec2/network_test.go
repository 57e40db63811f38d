package ec2

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

func TestOnlyALiveDefaultRouteIsACertainWayOut(t *testing.T) {
	everywhere := new("0.0.0.0/0")
	for name, c := range map[string]struct {
		route types.Route
		want  Egress
	}{
		"an internet gateway":    {types.Route{DestinationCidrBlock: everywhere, GatewayId: new("igw-1")}, InternetEgress},
		"a NAT gateway":          {types.Route{DestinationCidrBlock: everywhere, NatGatewayId: new("nat-1")}, NATEgress},
		"a deleted NAT gateway":  {types.Route{DestinationCidrBlock: everywhere, NatGatewayId: new("nat-1"), State: types.RouteStateBlackhole}, NoEgress},
		"an endpoint for S3":     {types.Route{DestinationPrefixListId: new("pl-1"), GatewayId: new("vpce-1")}, NoEgress},
		"a firewall's endpoint":  {types.Route{DestinationCidrBlock: everywhere, GatewayId: new("vpce-1")}, PrivateEgress},
		"a peering":              {types.Route{DestinationCidrBlock: new("10.1.0.0/16"), VpcPeeringConnectionId: new("pcx-1")}, PrivateEgress},
		"a way out by IPv6 only": {types.Route{DestinationIpv6CidrBlock: new("::/0"), GatewayId: new("igw-1")}, NoEgress},
	} {
		local := types.Route{DestinationCidrBlock: new("10.0.0.0/16"), GatewayId: new("local")}
		if got := egressOf(Subnet{}, types.RouteTable{Routes: []types.Route{local, c.route}}); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestAnIPv6OnlySubnetReachesGitHubOnlyThroughNAT64(t *testing.T) {
	nat64, everywhere := types.Route{DestinationIpv6CidrBlock: new("64:ff9b::/96"), NatGatewayId: new("nat-1")}, new("::/0")
	for name, c := range map[string]struct {
		route types.Route
		dns64 bool
		want  Egress
	}{
		"NAT64":                   {nat64, true, NATEgress},
		"NAT64 without DNS64":     {nat64, false, NoEgress},
		"an internet gateway":     {types.Route{DestinationIpv6CidrBlock: everywhere, GatewayId: new("igw-1")}, true, NoEgress},
		"an egress-only gateway":  {types.Route{DestinationIpv6CidrBlock: everywhere, EgressOnlyInternetGatewayId: new("eigw-1")}, true, NoEgress},
		"a NAT gateway, for IPv4": {types.Route{DestinationCidrBlock: new("0.0.0.0/0"), NatGatewayId: new("nat-1")}, true, NoEgress},
		"a transit gateway":       {types.Route{DestinationIpv6CidrBlock: everywhere, TransitGatewayId: new("tgw-1")}, true, PrivateEgress},
	} {
		if got := egressOf(Subnet{IPv6Only: true, DNS64: c.dns64}, types.RouteTable{Routes: []types.Route{c.route}}); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestOnlyARuleForOutsidersThatCoversPort22AdmitsSSH(t *testing.T) {
	office, members := []types.IpRange{{CidrIp: new("192.0.2.0/24")}}, []types.UserIdGroupPair{{GroupId: new("sg-1")}}
	for name, c := range map[string]struct {
		rule types.IpPermission
		want bool
	}{
		"all traffic":      {types.IpPermission{IpProtocol: new("-1"), IpRanges: office}, true},
		"a range of ports": {types.IpPermission{IpProtocol: new("tcp"), FromPort: new(int32(0)), ToPort: new(int32(1024)), IpRanges: office}, true},
		"a bastion":        {types.IpPermission{IpProtocol: new("-1"), UserIdGroupPairs: []types.UserIdGroupPair{{GroupId: new("sg-2")}}}, true},
		"UDP":              {types.IpPermission{IpProtocol: new("udp"), FromPort: new(int32(22)), ToPort: new(int32(22)), IpRanges: office}, false},
		"its own members":  {types.IpPermission{IpProtocol: new("-1"), UserIdGroupPairs: members}, false},
	} {
		if got := newSecurityGroup(types.SecurityGroup{GroupId: new("sg-1"), IpPermissions: []types.IpPermission{c.rule}}).AdmitsSSH; got != c.want {
			t.Errorf("%s: got %t, want %t", name, got, c.want)
		}
	}
}
