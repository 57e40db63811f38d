//go:build lab

package setup

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/test/lab"
)

// What the account is taken to have: a role behind the profile "trainer", and a
// key of its own as the default for disks.
const (
	instanceRole  = "arn:aws:iam::" + sandbox.Account + ":role/trainer"
	schedulerRole = "arn:aws:iam::" + sandbox.Account + ":role/runnerctl-scheduler"
	diskKey       = "arn:aws:kms:us-east-1:" + sandbox.Account + ":key/1234abcd-12ab-34cd-56ef-1234567890ab"
)

func arn(service, resource string) string {
	return "arn:aws:" + service + ":us-east-1:" + sandbox.Account + ":" + resource
}

// requestsOf returns what IAM is asked when AWS gets the call. schedule is the
// name in the path of a call to Scheduler.
func requestsOf(call lab.Call, schedule string, tagsOf func(instanceID string) sandbox.Tags) []request {
	action := call.Service + ":" + call.Action
	var body struct {
		Name, Path string
		Target     struct{ RoleArn string }
	}
	_ = json.Unmarshal(call.Body, &body) // only some services speak JSON

	if call.Service == "s3" {
		return []request{s3Request(call)}
	}
	switch action {
	case "ssm:StartSession", "ssm:GetConnectionStatus":
		var session struct{ Target, DocumentName string }
		_ = json.Unmarshal(call.Body, &session) // the sandbox refuses what is not JSON
		requests := []request{onTarget(action, tagsOf(session.Target))}
		if session.DocumentName != "" {
			requests = append(requests, request{action, "arn:aws:ssm:us-east-1::document/" + session.DocumentName, nil})
		}
		return requests
	case "ssm:TerminateSession":
		return []request{onSession(action, "${aws:userid}")}
	case "sts:GetCallerIdentity": // it needs no permission
		return nil
	case "ec2:RunInstances":
		return launchRequests(call.Params)
	case "ec2:TerminateInstances", "ec2:CreateTags", "ec2:DeleteTags", "ec2:GetConsoleOutput", "ec2:DescribeInstanceAttribute", "ec2:ModifyInstanceAttribute":
		var requests []request
		for _, id := range slices.Concat(call.Params["InstanceId"], list(call.Params, "InstanceId.%d"), list(call.Params, "ResourceId.%d")) {
			var r request
			switch {
			case strings.HasPrefix(id, "eni-"):
				r = request{action, arn("ec2", "network-interface/"+id), conditionKeys{}}
			case strings.HasPrefix(id, "sir-"):
				r = request{action, arn("ec2", "spot-instances-request/"+id), conditionKeys{}}
			default:
				r = onInstance(action, tagsOf(id))
			}
			maps.Copy(r.context, askedTags(call.Params, "Tag"))
			for name, value := range call.Params {
				if attribute, ok := strings.CutSuffix(name, ".Value"); ok && action == "ec2:ModifyInstanceAttribute" {
					r.context["ec2:Attribute/"+attribute] = value
				}
			}
			requests = append(requests, r)
		}
		return requests
	case "ssm:GetParametersByPath":
		return []request{{action, arn("ssm", "parameter"+body.Path), nil}}
	case "ssm:GetParameter", "ssm:PutParameter":
		if strings.HasPrefix(body.Name, "/aws/") {
			return []request{{action, "arn:aws:ssm:us-east-1::parameter" + body.Name, nil}}
		}
		return []request{{action, arn("ssm", "parameter"+body.Name), nil}}
	}
	if call.Service != "scheduler" {
		return []request{{action, "*", nil}}
	}
	requests := []request{{action, arn("scheduler", "schedule/default/"+schedule), nil}}
	if body.Target.RoleArn != "" {
		requests = append(requests, passRole(body.Target.RoleArn, "scheduler"))
	}
	return requests
}

func onInstance(action string, tags sandbox.Tags) request {
	r := request{action, arn("ec2", "instance/i-0123456789abcdef0"), conditionKeys{}}
	for key, value := range tags {
		r.context["aws:ResourceTag/"+key] = []string{value}
	}
	return r
}

func passRole(role, service string) request {
	return request{"iam:PassRole", role, conditionKeys{"iam:PassedToService": {service + ".amazonaws.com"}}}
}

// launchRequests asks once for each resource that the launch makes or uses, and
// for what EC2 then does in the caller's name.
func launchRequests(p url.Values) []request {
	var requests []request
	tags := map[string]conditionKeys{}
	for i, kind := range list(p, "TagSpecification.%d.ResourceType") {
		tags[kind] = askedTags(p, fmt.Sprintf("TagSpecification.%d.Tag", i+1))
		onCreate := maps.Clone(tags[kind])
		onCreate["ec2:CreateAction"] = []string{"RunInstances"}
		requests = append(requests, request{"ec2:CreateTags", arn("ec2", kind+"/*"), onCreate})
	}
	use := func(kind string, ids ...string) {
		for _, id := range ids {
			requests = append(requests, request{"ec2:RunInstances", arn("ec2", kind+"/"+id), tags[kind]})
		}
	}
	use("instance", "*")
	use("volume", "*")
	use("network-interface", "*")
	use("subnet", slices.Concat(p["SubnetId"], p["NetworkInterface.1.SubnetId"])...)
	use("security-group", slices.Concat(list(p, "SecurityGroupId.%d"), list(p, "NetworkInterface.1.SecurityGroupId.%d"))...)
	use("key-pair", p["KeyName"]...)
	use("placement-group", p["Placement.GroupName"]...)
	use("capacity-reservation", p["CapacityReservationSpecification.CapacityReservationTarget.CapacityReservationId"]...)
	// An image and the snapshots behind it have no account in their ARNs.
	requests = append(requests,
		request{"ec2:RunInstances", "arn:aws:ec2:us-east-1::image/" + p.Get("ImageId"), nil},
		request{"ec2:RunInstances", "arn:aws:ec2:us-east-1::snapshot/snap-of-" + p.Get("ImageId"), nil})

	if p.Get("InstanceMarketOptions.MarketType") == "spot" {
		use("spot-instances-request", "*")
		requests = append(requests, request{"iam:CreateServiceLinkedRole",
			"arn:aws:iam::" + sandbox.Account + ":role/aws-service-role/spot.amazonaws.com/AWSServiceRoleForEC2Spot",
			conditionKeys{"iam:AWSServiceName": {"spot.amazonaws.com"}}})
	}
	if profile := p.Get("IamInstanceProfile.Name"); profile != "" {
		requests = append(requests, passRole("arn:aws:iam::"+sandbox.Account+":role/"+profile, "ec2"))
	}
	if slices.Contains(list(p, "BlockDeviceMapping.%d.Ebs.Encrypted"), "true") {
		// What EBS asks of a key in order to make a volume from a snapshot.
		for _, action := range []string{"CreateGrant", "Decrypt", "DescribeKey", "GenerateDataKeyWithoutPlaintext", "ReEncryptFrom", "ReEncryptTo"} {
			requests = append(requests, request{"kms:" + action, diskKey, conditionKeys{"kms:ViaService": {"ec2.us-east-1.amazonaws.com"}}})
		}
	}
	return requests
}

func askedTags(p url.Values, prefix string) conditionKeys {
	keys := conditionKeys{"aws:TagKeys": list(p, prefix+".%d.Key")}
	for i, key := range keys["aws:TagKeys"] {
		keys["aws:RequestTag/"+key] = p[fmt.Sprintf("%s.%d.Value", prefix, i+1)]
	}
	return keys
}

// list reads the parameters whose names are the format with 1, 2 and so on.
func list(p url.Values, format string) []string {
	var values []string
	for n := 1; p.Has(fmt.Sprintf(format, n)); n++ {
		values = append(values, p.Get(fmt.Sprintf(format, n)))
	}
	return values
}
