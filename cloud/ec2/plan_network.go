package ec2

import (
	"slices"
	"strings"

	"github.com/samber/lo"
)

// site is a subnet that a machine can use, with the groups that it gets there.
type site struct {
	Subnet
	groups []string
}

func (p *Planner) sitesOf(res *regionResources, f *findings) []site {
	switch {
	case len(res.subnets) > 0:
	case len(p.spec.Subnets) > 0:
		f.mention("none of the subnets is in %s: add one to --subnet", res.region)
	default:
		f.exclude("%s has no default VPC: pass --subnet, or make one with `aws ec2 create-default-vpc --region %[1]s`", res.region)
	}
	var sites []site
	for _, subnet := range res.subnets {
		if groups := p.groupsFor(res, subnet, f); p.hasWayOut(res, subnet, f) && len(groups) > 0 && p.letOut(res, groups, f) {
			sites = append(sites, site{subnet, groups})
			p.checkSSH(res, groups)
		}
	}
	return sites
}

// letOut refuses groups that let no connection out. An override may add one that does.
func (p *Planner) letOut(res *regionResources, groups []string, f *findings) bool {
	open := slices.ContainsFunc(res.groups, func(g SecurityGroup) bool { return !g.NoEgress && slices.Contains(groups, g.ID) })
	if !open && p.spec.TerraformOverride == "" {
		f.exclude("%s has no outbound rule, so a machine cannot reach GitHub: add one, or pass another --security-group", strings.Join(groups, " with "))
	}
	return open || p.spec.TerraformOverride != ""
}

// checkSSH warns of a key pair that nobody could use. An override may add groups that we cannot see.
func (p *Planner) checkSSH(res *regionResources, groups []string) {
	open := slices.ContainsFunc(res.groups, func(g SecurityGroup) bool { return g.AdmitsSSH && slices.Contains(groups, g.ID) })
	if p.spec.KeyName != "" && !open && p.spec.TerraformOverride == "" {
		p.log.Warn("--key-name is of no use while %s lets nobody in on port 22: pass a --security-group that does, "+
			"or use `runnerctl shell`, which needs no open port", strings.Join(groups, " with "))
	}
}

func (p *Planner) groupsFor(res *regionResources, subnet Subnet, f *findings) []string {
	inVPC := slices.DeleteFunc(slices.Clone(res.groups), func(g SecurityGroup) bool { return g.VPC != subnet.VPC })
	if len(p.spec.SecurityGroups) == 0 {
		return p.closedGroupOf(subnet.VPC, inVPC, f)
	}
	var ids []string
	for _, group := range inVPC {
		ids = append(ids, group.ID)
	}
	switch {
	case len(ids) > 0:
	case len(res.groups) == 0:
		f.mention("none of the security groups is in %s: add one to --security-group", res.region)
	case len(p.spec.Subnets) == 0:
		f.exclude("%s is in %s, not in the default VPC of %s: pass a --subnet of that VPC", res.groups[0].ID, res.groups[0].VPC, res.region)
	default:
		f.exclude("%s is in %s, and none of the security groups is: add one of that VPC to --security-group", subnet.ID, subnet.VPC)
	}
	return ids
}

// closedGroupOf finds a group that lets nobody in. Making one is not an option:
// it would outlive the launch, and clash with the one from terraform/setup. So
// the VPC's default group has to do, but only as long as it is as AWS made it.
func (p *Planner) closedGroupOf(vpc string, groups []SecurityGroup, f *findings) []string {
	if group, ok := lo.Find(groups, func(g SecurityGroup) bool { return g.Name == closedGroup }); ok {
		if len(group.Admits) > 0 {
			p.log.Warn("security group %s (%s) has been opened to %s; a runner needs no inbound rule", closedGroup, group.ID, strings.Join(group.Admits, ", "))
		}
		return []string{group.ID}
	}
	group, ok := lo.Find(groups, func(g SecurityGroup) bool { return g.Name == defaultGroup })
	outsiders := slices.DeleteFunc(slices.Clone(group.Admits), func(source string) bool { return source == group.ID })
	switch {
	case !ok:
		f.exclude("%s shows no security group named %s or %s: pass --security-group", vpc, closedGroup, defaultGroup)
		return nil
	case len(outsiders) > 0:
		f.exclude("%s has no security group named %s, and its default group lets in %s: apply terraform/setup, "+
			"which makes one that lets in nobody, or accept this one with --security-group %s", vpc, closedGroup, strings.Join(outsiders, ", "), group.ID)
		return nil
	case len(group.Admits) > 0:
		p.log.Note("%s has no security group named %s (terraform/setup makes it), so machines join its default group, whose members can reach each other", vpc, closedGroup)
	}
	return []string{group.ID}
}

// hasWayOut refuses a subnet only where a machine is sure not to reach GitHub.
func (p *Planner) hasWayOut(res *regionResources, subnet Subnet, f *findings) bool {
	egress, known := res.egress[subnet.ID]
	public := subnet.PublicIP
	if p.spec.PublicIP != nil {
		public = *p.spec.PublicIP
	}
	if !known || p.spec.Guest.Proxy != "" || egress == NATEgress || egress == InternetEgress && public {
		return true
	}
	if egress == PrivateEgress {
		p.log.Warn("%s leads to no internet or NAT gateway of its own; if the boot stops at the download, its gateway does not reach GitHub", subnet.ID)
		return true
	}

	cause, fix := "has no route out of its VPC", "add a route to a NAT or internet gateway, or pass another --subnet or a --proxy"
	if egress == InternetEgress {
		cause, fix = "leads to an internet gateway, but the machine would have no public address", "pass --public-ip, another --subnet or a --proxy"
	}
	if subnet.IPv6Only {
		cause, fix = "is IPv6-only and has no NAT64", "turn on DNS64 and route 64:ff9b::/96 to a NAT gateway, or pass another --subnet or a --proxy"
	}
	// A company's own GitHub may be inside the VPC, and an override may change the network.
	hosted := p.spec.Scope.Host == "github.com" || strings.HasSuffix(p.spec.Scope.Host, ".ghe.com")
	if !hosted || p.spec.TerraformOverride != "" {
		p.log.Warn("%s %s; if the boot stops at the download, %s", subnet.ID, cause, fix)
		return true
	}
	f.exclude("%s %s, so a machine there cannot reach GitHub: %s", subnet.ID, cause, fix)
	return false
}
