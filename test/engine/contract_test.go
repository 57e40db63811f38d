//go:build lab

package engine

import (
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/terraform"
	"github.com/runnerctl/runnerctl/test/lab"
)

var tools = []string{"terraform", "tofu"}

func TestEveryEngineAsksEC2ForTheSameMachine(t *testing.T) {
	aws := account(t, "eu-west-1")
	aws.Inject(lab.Fault{Action: "RunInstances", Refuse: noCapacity})
	subnet := *aws.Subnets(lab.Region)[0].SubnetId
	yes, no := true, false

	cases := map[string]func(*cloud.Order){
		"on demand":         func(*cloud.Order) {},
		"spot":              func(s *cloud.Order) { s.Market = cloud.Spot },
		"another region":    func(s *cloud.Order) { s.Region = "eu-west-1" },
		"the least":         func(s *cloud.Order) { s.Market, s.Disk = "", cloud.Disk{Device: "/dev/sda1"} },
		"a subnet, a group": func(s *cloud.Order) { s.Subnet, s.SecurityGroups = subnet, []string{"sg-0a"} },
		"no public address": func(s *cloud.Order) { s.Subnet, s.Spec.PublicIP = subnet, &no },
		"a capacity block":  func(s *cloud.Order) { s.Market, s.Reservation = cloud.CapacityBlock, "cr-0a" },
		"every option": func(s *cloud.Order) {
			s.Subnet, s.SecurityGroups, s.Spec.PublicIP = subnet, []string{"sg-0b", "sg-0a"}, &yes
			s.Spec.InstanceProfile, s.Spec.KeyName = "arn:aws:iam::123456789012:instance-profile/ci/trainer", "my key"
			s.Reservation = "cr-0a"
			s.Disk = cloud.Disk{Device: "/dev/sda1", SizeGiB: 500, Type: "gp3", ThroughputMiBps: 1000, IOPS: 4000}
			s.OtherDevices = []string{"/dev/sdc", "/dev/sdb"}
		},
		"text that looks like code": func(s *cloud.Order) {
			s.Spec.KeyName = `${var.user_data}`
			s.Tags = append(s.Tags, []cloud.Tag{
				{Key: "template", Value: `${file("/etc/hostname")} %{ if true }x%{ endif } $${x}`},
				{Key: "quotes", Value: "\" }\nresource \"x\" \"y\" {\\n $(id) `id` <&>"},
				{Key: "a.b c/${d}", Value: "größe 🚀 a=b&c=d"},
				{Key: "empty"},
				{Key: "null", Value: "null"},
			}...)
		},
	}
	client := direct(t)
	for _, tool := range tools {
		engine := open(t, terraform.Options{Binary: tool})
		for name, change := range cases {
			t.Run(tool+"/"+name, func(t *testing.T) {
				spec := plainOrder()
				change(&spec)
				want, got := refusedLaunch(t, aws, client, spec), refusedLaunch(t, aws, engine, spec)
				if diff := cmp.Diff(meaning(want.Params), meaning(got.Params)); diff != "" {
					t.Errorf("the launch calls differ (-ec2 +%s):\n%s", tool, diff)
				}
				if want.Region != spec.Region || got.Region != spec.Region {
					t.Errorf("the calls went to %s and %s, want %s", want.Region, got.Region, spec.Region)
				}
			})
		}
	}
}

// spelledOut holds what the provider sends, and EC2 assumes if it is not sent.
var spelledOut = url.Values{
	"DisableApiTermination":            {"false"},
	"DisableApiStop":                   {"false"},
	"EbsOptimized":                     {"false"},
	"Monitoring.Enabled":               {"false"},
	"HibernationOptions.Configured":    {"false"},
	"IamInstanceProfile.Name":          {""},
	"Placement.AvailabilityZone":       {""},
	"MetadataOptions.HttpProtocolIpv6": {"disabled"},
}

// meaning is a launch call without what makes no difference to EC2.
func meaning(params url.Values) []string {
	params = maps.Clone(params)
	delete(params, "ClientToken")
	if arn := params.Get("IamInstanceProfile.Arn"); arn != "" {
		params.Del("IamInstanceProfile.Arn")
		params.Set("IamInstanceProfile.Name", arn[strings.LastIndex(arn, "/")+1:])
	}
	maps.DeleteFunc(params, func(name string, value []string) bool { return slices.Equal(value, spelledOut[name]) })
	return unordered(params)
}

var listItem = regexp.MustCompile(`^(.*?\.\d+)(\..*|)$`)

// unordered turns each numbered item into one line without its number, and sorts.
func unordered(params url.Values) []string {
	var lines []string
	items := map[string]url.Values{}
	for name, value := range params {
		m := listItem.FindStringSubmatch(name)
		if m == nil {
			lines = append(lines, fmt.Sprintf("%s=%q", name, value[0]))
			continue
		}
		if items[m[1]] == nil {
			items[m[1]] = url.Values{}
		}
		items[m[1]][m[2]] = value
	}
	for name, item := range items {
		lines = append(lines, fmt.Sprint(strings.TrimRight(name, "0123456789"), unordered(item)))
	}
	slices.Sort(lines)
	return lines
}
