package sandbox

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"
	"time"
)

const (
	amazonAccount    = "898082745236"
	canonicalAccount = "099720109477"
)

type region struct {
	name         string
	zones        []string
	instances    []*Instance // by serial
	defaultVPC   string
	vpcs         []string
	subnets      []Subnet
	groups       []SecurityGroup
	images       []Image
	keyPairs     []string
	reservations []Reservation
	parameters   map[string]string
	notOffered   map[offering]bool
	prices       map[string]float64 // on demand, by type
	spotPrices   map[offering]float64
	quotas       map[string]int
	clientTokens map[string][]*Instance
	schedules    map[string]*Schedule
	sessions     []*Session
	streamURL    string

	everScheduled map[string][]*Schedule // by instance, with those that have since been replaced or deleted
}

// An offering is a type in a zone, or with no zone in all of a region's.
type offering struct{ zone, instanceType string }

// region finds a region, furnishing it on first use. The empty name is the default region.
func (w *World) region(name string) *region {
	name = cmp.Or(name, w.opts.Regions[0])
	if r := w.regions[name]; r != nil {
		return r
	}
	if !slices.Contains(w.opts.Regions, name) {
		panic("sandbox: Options.Regions lacks " + name)
	}
	r := &region{
		name: name, parameters: map[string]string{}, notOffered: map[offering]bool{}, spotPrices: map[offering]float64{},
		prices: map[string]float64{}, quotas: map[string]int{}, clientTokens: map[string][]*Instance{}, schedules: map[string]*Schedule{},
		everScheduled: map[string][]*Schedule{},
	}
	w.regions[name] = r
	r.defaultVPC = r.id("vpc", "default")
	r.vpcs = []string{r.defaultVPC}
	r.groups = []SecurityGroup{{ID: r.id("sg", "default"), Name: "default", VPC: r.defaultVPC}}
	for _, letter := range []string{"a", "b", "c"} {
		zone := name + letter
		r.zones = append(r.zones, zone)
		r.subnets = append(r.subnets, Subnet{ID: r.id("subnet", zone), Zone: zone, VPC: r.defaultVPC, isDefault: true})
	}
	for _, arch := range []struct{ aws, debian, title string }{{"x86_64", "amd64", ""}, {"arm64", "arm64", "ARM64 "}} {
		for _, os := range []struct{ version, codename, dir, disk string }{
			{"24.04", "noble", "hvm-ssd-gp3", "gp3"}, {"22.04", "jammy", "hvm-ssd", "gp2"},
		} {
			r.addImage(Image{
				Name: "Deep Learning " + arch.title + "Base OSS Nvidia Driver GPU AMI (Ubuntu " + os.version + ") 20260901",
				Arch: arch.aws, Owner: amazonAccount, DiskGiB: 75,
				Parameter: "/aws/service/deeplearning/ami/" + arch.aws + "/base-oss-nvidia-driver-gpu-ubuntu-" + os.version + "/latest/ami-id",
			})
			r.addImage(Image{
				Name: "ubuntu/images/" + os.dir + "/ubuntu-" + os.codename + "-" + os.version + "-" + arch.debian + "-server-20260901",
				Arch: arch.aws, Owner: canonicalAccount,
				Parameter: "/aws/service/canonical/ubuntu/server/" + os.version + "/stable/current/" + arch.debian + "/hvm/ebs-" + os.disk + "/ami-id",
			})
		}
	}
	return r
}

// id gives a thing an id that is the same in every world, and differs between regions.
func (r *region) id(prefix, name string) string {
	sum := fnv.New64a()
	sum.Write([]byte(name + prefix + r.name))
	return fmt.Sprintf("%s-0%016x", prefix, sum.Sum64())
}

func (r *region) offers(zone, instanceType string) bool {
	return !r.notOffered[offering{zone, instanceType}] && !r.notOffered[offering{"", instanceType}]
}

func (r *region) defaultSubnet(zone string) *Subnet {
	return find(r.subnets, func(s Subnet) bool { return s.isDefault && wants(zone, s.Zone) })
}

func find[T any](list []T, match func(T) bool) *T {
	if i := slices.IndexFunc(list, match); i >= 0 {
		return &list[i]
	}
	return nil
}

// place splits a region or a zone. The zone is empty for a whole region.
func (w *World) place(regionOrZone string) (r *region, zone string) {
	name := strings.TrimRight(regionOrZone, "abcdef")
	if name != regionOrZone {
		zone = regionOrZone
	}
	return w.region(name), zone
}

// An Image is an AMI.
type Image struct {
	Region     string
	ID         string
	Name       string
	Owner      string // an account id or "amazon"; this account
	Arch       string // x86_64
	Windows    bool
	State      string // available
	Created    time.Time
	RootDevice string   // /dev/sda1
	DiskGiB    int      // 8
	ExtraDisks []string // the device names of further EBS disks
	KeepDisks  bool     // its disks are marked to outlive an instance
	Parameter  string   // an SSM parameter that is to name it

	Description string
	BootMode    string // legacy-bios, uefi or uefi-preferred; none
	NoENA       bool
}

// AddImage adds an image and returns its id.
func (w *World) AddImage(image Image) string {
	defer w.lock()()
	image.ID = cmp.Or(image.ID, w.awsID("ami"))
	return w.region(image.Region).addImage(image)
}

func (r *region) addImage(image Image) string {
	image.ID, image.Owner = cmp.Or(image.ID, r.id("ami", image.Name)), cmp.Or(image.Owner, Account)
	image.Arch, image.State = cmp.Or(image.Arch, "x86_64"), cmp.Or(image.State, "available")
	image.RootDevice, image.DiskGiB = cmp.Or(image.RootDevice, "/dev/sda1"), cmp.Or(image.DiskGiB, 8)
	image.Created = cmp.Or(image.Created, time.Date(2026, 9, 1, 0, 0, 0, 0, time.UTC))
	if image.Owner == "amazon" {
		image.Owner = amazonAccount
	}
	if image.Parameter != "" {
		r.parameters[image.Parameter] = image.ID
	}
	r.images = append(r.images, image)
	return image.ID
}

// Images returns a region's images. The first is the x86-64 Deep Learning image on Ubuntu 24.04.
func (w *World) Images(region string) []Image {
	defer w.lock()()
	return slices.Clone(w.region(region).images)
}

// SetParameter sets an SSM parameter. An empty value removes it.
func (w *World) SetParameter(region, name, value string) {
	defer w.lock()()
	w.region(region).parameters[name] = value
}

// A Route is a subnet's way to the internet.
type Route int

// The ways out.
const (
	InternetGateway Route = iota
	NATGateway
	TransitGateway
	NoRoute
)

// A Subnet is one in a VPC.
type Subnet struct {
	Zone       string // which gives the region; the default region's first
	ID         string
	VPC        string // made on first mention; the default VPC
	Route      Route
	NoPublicIP bool // its instances get none unless they ask
	IPv6Only   bool // it then has NAT64 where its Route is NATGateway
	Full       bool // it has no address left

	isDefault bool
}

// AddSubnet adds a subnet, with a route table of its own, and returns its id.
func (w *World) AddSubnet(s Subnet) string {
	defer w.lock()()
	r, zone := w.place(s.Zone)
	s.ID, s.Zone, s.VPC = cmp.Or(s.ID, w.awsID("subnet")), cmp.Or(zone, r.zones[0]), w.vpc(r, s.VPC)
	if !slices.Contains(r.zones, s.Zone) {
		r.zones = append(r.zones, s.Zone)
	}
	r.subnets = append(r.subnets, s)
	return s.ID
}

func (w *World) vpc(r *region, id string) string {
	id = cmp.Or(id, r.defaultVPC, r.id("vpc", "custom"))
	if !slices.Contains(r.vpcs, id) {
		r.vpcs, r.groups = append(r.vpcs, id), append(r.groups, SecurityGroup{ID: w.awsID("sg"), Name: "default", VPC: id})
	}
	return id
}

// Subnets returns a region's subnets. It starts with the default VPC's, in zones a, b and c.
func (w *World) Subnets(region string) []Subnet {
	defer w.lock()()
	return slices.Clone(w.region(region).subnets)
}

// RemoveDefaultVPC takes it out of a region, with all that is in it.
func (w *World) RemoveDefaultVPC(region string) {
	defer w.lock()()
	r := w.region(region)
	r.subnets = slices.DeleteFunc(r.subnets, func(s Subnet) bool { return s.VPC == r.defaultVPC })
	r.groups = slices.DeleteFunc(r.groups, func(g SecurityGroup) bool { return g.VPC == r.defaultVPC })
	r.vpcs, r.defaultVPC = without(r.vpcs, r.defaultVPC), ""
}

// A SecurityGroup lets everything out. Each VPC has one named "default", which lets its own members in.
type SecurityGroup struct {
	Region    string
	ID        string
	Name      string
	VPC       string // made on first mention; the default VPC
	OpenPorts []int  // to the whole internet
	NoEgress  bool
	Tags      Tags
}

// AddSecurityGroup adds a group and returns its id.
func (w *World) AddSecurityGroup(g SecurityGroup) string {
	defer w.lock()()
	r := w.region(g.Region)
	g.ID, g.VPC = cmp.Or(g.ID, w.awsID("sg")), w.vpc(r, g.VPC)
	g.Name = cmp.Or(g.Name, "group-"+w.randomText(6))
	r.groups = append(r.groups, g)
	return g.ID
}

// OpenPort opens one of a region's groups to the whole internet.
func (w *World) OpenPort(region, group string, port int) {
	defer w.lock()()
	g := find(w.region(region).groups, func(g SecurityGroup) bool { return g.ID == group })
	g.OpenPorts = append(g.OpenPorts, port)
}

// SecurityGroups returns a region's groups.
func (w *World) SecurityGroups(region string) []SecurityGroup {
	defer w.lock()()
	return slices.Clone(w.region(region).groups)
}

// AddKeyPair adds an SSH key pair.
func (w *World) AddKeyPair(region, name string) {
	defer w.lock()()
	r := w.region(region)
	r.keyPairs = append(r.keyPairs, name)
}
