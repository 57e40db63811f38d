package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// foreignNames are settings of ec2-gha and CML, each with the input that does
// its job here. They are refused and not read, since units and defaults differ.
var foreignNames = map[string]string{
	"aws_region":                  "region",
	"aws_subnet_id":               "subnet",
	"aws_tags":                    "tags",
	"cloudwatch_logs_group":       "pre-runner-script",
	"ec2_home_dir":                "runner-user",
	"ec2_image_id":                "image",
	"ec2_instance_profile":        "instance-profile",
	"ec2_instance_type":           "instance-type",
	"ec2_key_name":                "key-name",
	"ec2_root_device_size":        "disk-size",
	"ec2_security_group_id":       "security-group",
	"ec2_userdata":                "pre-runner-script",
	"extra_gh_labels":             "extra-labels",
	"instance_count":              "count",
	"max_instance_lifetime":       "max-lifetime",
	"runner_grace_period":         "idle-timeout",
	"runner_initial_grace_period": "idle-timeout",
	"runner_registration_timeout": "boot-timeout",
	"ssh_pubkey":                  "key-name",

	"cloud-aws-security-group": "security-group",
	"cloud-aws-subnet":         "subnet",
	"cloud-gpu":                "gpu",
	"cloud-hdd-size":           "disk-size",
	"cloud-metadata":           "tags",
	"cloud-permission-set":     "instance-profile",
	"cloud-region":             "region",
	"cloud-spot":               "market",
	"cloud-spot-price":         "max-price",
	"cloud-startup-script":     "pre-runner-script",
	"cloud-type":               "instance-type",
	"labels":                   "label",
}

// refuseUnknown refuses the inputs of a launch that are plainly meant to shape
// its machine: another tool's, and ours written with underscores.
func (inputs actionInputs) refuseUnknown(isFlag func(name string) bool) error {
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(inputs)) {
		ours, foreign := foreignNames[name]
		if !foreign {
			ours = strings.ReplaceAll(name, "_", "-")
		}
		if ours != name && isFlag(ours) {
			errs = append(errs, fmt.Errorf("input %s is not one of runnerctl's: use %s, which docs/reference.md describes", inputs[name].spelling, ours))
		}
	}
	return errors.Join(errs...)
}
