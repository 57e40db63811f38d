package terraform

import (
	"embed"
	"encoding/base64"
	"io/fs"
	"os"
	"strings"

	"github.com/runnerctl/runnerctl/cloud"
)

//go:embed instance/*.tf
var module embed.FS

// requirements names the provider and the versions that the module accepts.
//
//go:embed instance/versions.tf
var requirements []byte

// Names in the module that the code depends on.
const (
	resourceType    = "aws_instance"
	instanceAddress = resourceType + ".runner"
	providerFile    = "provider.tf"
)

func writeModule(dir string) error {
	files, err := fs.Sub(module, "instance")
	if err != nil {
		return err
	}
	return os.CopyFS(dir, files)
}

// variables mirrors the variables in instance/main.tf. It reaches Terraform as JSON, in
// which no string is a template, so users' text stays text.
type variables struct {
	Region              string            `json:"region"`
	Image               string            `json:"image"`
	InstanceType        string            `json:"instance_type"`
	Subnet              string            `json:"subnet,omitempty"`
	SecurityGroups      []string          `json:"security_groups,omitempty"`
	PublicIP            *bool             `json:"public_ip,omitempty"`
	InstanceProfile     string            `json:"instance_profile,omitempty"`
	KeyName             string            `json:"key_name,omitempty"`
	Market              cloud.Market      `json:"market,omitempty"`
	CapacityReservation string            `json:"capacity_reservation,omitempty"`
	Disk                diskVariable      `json:"disk"`
	OtherDevices        []string          `json:"other_devices,omitempty"`
	MetadataTags        bool              `json:"metadata_tags"`
	UserData            string            `json:"user_data"`
	Tags                map[string]string `json:"tags"`
}

type diskVariable struct {
	Device          string `json:"-"` // the provider reads it from the image
	SizeGiB         int    `json:"size,omitempty"`
	Type            string `json:"type,omitempty"`
	ThroughputMiBps int    `json:"throughput,omitempty"`
	IOPS            int    `json:"iops,omitempty"`
}

func newVariables(o cloud.Order) variables {
	tags := make(map[string]string, len(o.Tags))
	for _, tag := range o.Tags {
		tags[tag.Key] = tag.Value
	}
	return variables{
		Region:         o.Region,
		Image:          o.Image,
		InstanceType:   o.Type,
		Subnet:         o.Subnet,
		SecurityGroups: o.SecurityGroups,
		PublicIP:       o.Spec.PublicIP,
		// The provider takes only a name, which is what an ARN ends in.
		InstanceProfile:     o.Spec.InstanceProfile[strings.LastIndex(o.Spec.InstanceProfile, "/")+1:],
		KeyName:             o.Spec.KeyName,
		Market:              o.Market,
		CapacityReservation: o.Reservation,
		Disk:                diskVariable(o.Disk),
		OtherDevices:        o.OtherDevices,
		MetadataTags:        o.MetadataTags(),
		UserData:            base64.StdEncoding.EncodeToString(o.UserData),
		Tags:                tags,
	}
}
