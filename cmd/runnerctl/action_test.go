package main

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"

	"github.com/runnerctl/runnerctl/internal/sandbox"
)

type with = map[string]string

// Actions only warns of an input that action.yml lacks.
func TestTheActionDeclaresEveryInputOfMachulavs(t *testing.T) {
	var action struct{ Inputs map[string]struct{} }
	if err := yaml.Unmarshal([]byte(contentsOf(t, "../../action.yml")), &action); err != nil {
		t.Fatal(err)
	}
	// As of its version 2.6.
	for name := range strings.FieldsSeq(`mode github-token ec2-image-id ec2-instance-type subnet-id security-group-id label ec2-instance-id
		availability-zones-config iam-role-name aws-resource-tags runner-home-dir pre-runner-script market-type block-device-mappings
		metadata-options packages run-runner-as-service run-runner-as-user use-jit runner-group-id runner-debug startup-quiet-period-seconds
		startup-retry-interval-seconds startup-timeout-minutes ec2-volume-size ec2-device-name ec2-volume-type`) {
		if _, declared := action.Inputs[name]; !declared {
			t.Errorf("action.yml lacks %s", name)
		}
	}
}

func TestMachulavsInputsBecomeOurs(t *testing.T) {
	const zones = `[{"imageId": "ami-1", "subnetId": "subnet-1", "securityGroupId": "sg-1"},
		{"imageId": "ami-2", "subnetId": "subnet-2", "securityGroupId": "sg-2", "region": "us-west-2"}]`
	for _, c := range []struct{ given, want with }{
		{with{"ec2-volume-size": "200", "ec2-volume-type": "gp2", "ec2-device-name": "/dev/xvda"}, with{"disk-size": "200", "disk-type": "gp2"}},
		{
			with{"block-device-mappings": `[{"DeviceName": "/dev/sda1", "Ebs": {"VolumeSize": "90", "Iops": 4000, "Throughput": 500, "DeleteOnTermination": true}}]` + "\n"},
			with{"disk-size": "90", "disk-iops": "4000", "disk-throughput": "500"},
		},
		{
			with{"availability-zones-config": zones, "subnet-id": "subnet-overruled"},
			with{"image": "ami-1,ami-2", "subnet": "subnet-1,subnet-2", "security-group": "sg-1,sg-2", "region": "us-east-1,us-west-2"},
		},
		{with{"startup-timeout-minutes": "20"}, with{"boot-timeout": "20m"}},
		{with{"startup-timeout-minutes": "20", "startup-quiet-period-seconds": "30"}, with{"boot-timeout": "1230s"}},
		{with{"startup-quiet-period-seconds": "30"}, with{"boot-timeout": "630s"}},
		{with{"use-jit": "true", "run-runner-as-user": "ubuntu"}, with{"jobs": "one", "runner-user": "ubuntu"}},
		{with{"use-jit": "false", "runner-group-id": "7", "org": "acme"}, with{"jobs": "many", "runner-group": "7", "org": "acme"}},
		{with{"metadata-options": `{"HttpTokens": "required", "HttpPutResponseHopLimit": 2}`, "iam-role-name": "ci"}, with{"instance-profile": "ci"}},
		{with{ // what wrappers pass on to say nothing
			"block-device-mappings": "[]", "availability-zones-config": "[]", "metadata-options": "{}", "packages": "[]", "runner-group-id": "1",
			"runner-debug": "false", "run-runner-as-service": "true", "runner-home-dir": "/actions-runner/",
		}, with{}},
	} {
		newWorld(t, sandbox.Options{})
		inputs, err := readInputs(inputsDocument(t, c.given))
		if err == nil {
			err = inputs.translate()
		}
		got := with{}
		for name, in := range inputs {
			got[name] = in.value
		}
		if diff := cmp.Diff(c.want, got); diff != "" || err != nil {
			t.Errorf("%v: %v (-want +got):\n%s", c.given, err, diff)
		}
	}
}

func TestAnInputThatCannotBeObeyedIsRefusedByNameBeforeAnyCall(t *testing.T) {
	zone := func(image string) string {
		return `{"imageId": "` + image + `", "subnetId": "subnet-01234567", "securityGroupId": "sg-01234567"}`
	}
	for _, c := range []struct{ name, value, says string }{
		{"ec2-volume-size", "big", "100GB"},
		{"ec2-volume-type", "st1", "gp3"},
		{"ec2-device-name", "/dev/sdb", "only the root disk"},
		{"block-device-mappings", `[{"DeviceName": "/dev/sdb", "Ebs": {"VolumeSize": 50}}]`, "only the root disk"},
		{"block-device-mappings", `[{"DeviceName": "/dev/sda1"}, {"DeviceName": "/dev/sdb"}]`, "2 disks"},
		{"block-device-mappings", `[{"DeviceName": "/dev/sda1", "Ebs": {"KmsKeyId": "k"}}]`, `no setting for "KmsKeyId"`},
		{"block-device-mappings", `[{"DeviceName": "/dev/sda1", "Ebs": {"DeleteOnTermination": false}}]`, "deleted with its machine"},
		{"block-device-mappings", `[{"DeviceName": "/dev/sda1", "Ebs": {"VolumeSize": 50}}]`, "keep only disk-size"},
		{"block-device-mappings", `[] []`, "not JSON"},
		{"availability-zones-config", `[{"imageId": "ami-01234567"}]`, "entry 1 needs"},
		{"availability-zones-config", "[" + zone("ami-01234567") + "," + zone("ami-89abcdef") + "]", "entries 1 and 2"},
		{"availability-zones-config", "[" + zone("ami-123") + "]", "hexadecimal"},
		{"metadata-options", `{"HttpTokens": "optional"}`, "tokens required"},
		{"metadata-options", `{"HttpPutResponseHopLimit": 2}`, "instance-profile"},
		{"packages", `["git", "docker.io"]`, "apt-get install -y git docker.io"},
		{"runner-debug", "true", "runnerctl why"},
		{"runner-group-id", "7", "the input org"},
		{"runner-home-dir", "/home/ubuntu/actions-runner", "leave it out"},
		{"startup-retry-interval-seconds", "10", "leave it out"},
		{"startup-timeout-minutes", "5m", "whole number"},
		{"startup-quiet-period-seconds", "-1", "whole number"},
		{"use-jit", "maybe", "true"},
		{"ec2_root_device_size", "100", "use disk-size"},
		{"cloud-type", "g5.xlarge", "use instance-type"},
		{"max_lifetime", "1h", "use max-lifetime"},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := launchWorld(t)
			given := with{"mode": "start", c.name: c.value}
			if strings.HasPrefix(c.says, "keep only") {
				given["disk-size"] = "60"
			}
			setInputs(t, given)
			if mustContain(t, invoke(t, exitBadInput, "action").stderr, "input "+c.name, c.says); len(w.Calls()) > 0 {
				t.Error("bad input reached the network")
			}
		})
	}
}

func TestEachForeignNamePointsToAFlagOfStart(t *testing.T) {
	flags := commands()[0].Flags()
	for name, ours := range foreignNames {
		if flags.Lookup(ours) == nil || flags.Lookup(name) != nil {
			t.Errorf("%s points to %s, which start lacks, or is itself a flag", name, ours)
		}
	}
}

func TestAMachulavWorkflowGetsItsDiskSubnetAndTimeoutAndStopOnlyWarnsOfThem(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	w := launchWorld(t)
	image := w.AddImage(sandbox.Image{Region: "us-west-2"})
	subnet := w.AddSubnet(sandbox.Subnet{Zone: "us-west-2b", VPC: "vpc-01234567"})
	group := w.AddSecurityGroup(sandbox.SecurityGroup{Region: "us-west-2", VPC: "vpc-01234567"})
	given := with{
		"mode": "start", "ec2-volume-size": "200", "startup-timeout-minutes": "20", "ec2-instance-type": `["g5.xlarge"]`,
		"availability-zones-config": `[{"imageId": "` + image + `", "subnetId": "` + subnet + `", "securityGroupId": "` + group + `", "region": "us-west-2"}]`,
	}
	setInputs(t, given)
	mustLack(t, invoke(t, exitDone, "action").stderr, "ignored")
	m := w.Live()[0]
	launch := m.Launch()
	want := []string{image, subnet, group, "g5.xlarge", "200", "20m0s"}
	got := []string{launch.Image, launch.Subnet, strings.Join(launch.SecurityGroups, ","), launch.Type, fmt.Sprint(launch.Disks[0].GiB), m.Tag("runnerctl:boot-timeout")}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the launch (-want +got):\n%s", diff)
	}

	maps.Copy(given, with{"mode": "stop", "ec2-instance-id": m.ID, "runner-debug": "true"})
	setInputs(t, given)
	if mustContain(t, invoke(t, exitDone, "action").stderr, "input runner-debug is ignored"); !m.Ended() {
		t.Error("it still runs")
	}
}
