package cloud

import (
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// State is an instance's state, in EC2's words.
type State string

// The states of an instance.
const (
	Pending      State = "pending"
	Running      State = "running"
	Stopping     State = "stopping"
	Stopped      State = "stopped"
	ShuttingDown State = "shutting-down"
	Terminated   State = "terminated"
)

// The state reasons that tell who ended an instance.
const (
	SpotReclaim      = "Server.SpotInstanceTermination"
	PoweredItselfOff = "Client.InstanceInitiatedShutdown"
	TerminatedByCall = "Client.UserInitiatedShutdown"
)

// Machine is an EC2 instance and the record in its tags.
type Machine struct {
	Record
	// Damage names a tag that is missing or unreadable, and the fix. Its field
	// in Record is zero.
	Damage error

	ID           string
	Region       string
	Zone         string
	Type         string
	Market       Market
	MetadataTags bool // its guard can see tags that are written after the launch
	Tags         []Tag

	PrivateIP, PublicIP string // empty where it has none, as once it has ended
	InstanceProfile     string // its ARN, or empty

	State        State
	StateReason  string // EC2's code, such as SpotReclaim
	StateMessage string
	Launched     time.Time // the latest start
	Halted       time.Time // when it stopped running, where EC2 says
}

// Tag returns the value of a tag, or "".
func (m *Machine) Tag(key string) string {
	for _, t := range m.Tags {
		if t.Key == key {
			return t.Value
		}
	}
	return ""
}

// Managed reports whether the machine's tags are in the format that this version reads.
func (m *Machine) Managed() bool { return m.Tag(TagSchema) == schema }

// LaterFormat reports whether a version that we do not understand launched it.
func (m *Machine) LaterFormat() bool { return !m.Managed() && m.Tag(TagSchema) != "" }

// Gone reports whether the machine is terminated, or past the point of return.
func (m *Machine) Gone() bool { return m.State == ShuttingDown || m.State == Terminated }

func newMachine(region string, in *types.Instance) Machine {
	m := Machine{
		ID:           aws.ToString(in.InstanceId),
		Region:       region,
		Type:         string(in.InstanceType),
		Market:       OnDemand,
		MetadataTags: in.MetadataOptions != nil && in.MetadataOptions.InstanceMetadataTags == types.InstanceMetadataTagsStateEnabled,
		Tags:         make([]Tag, len(in.Tags)),
		PrivateIP:    aws.ToString(in.PrivateIpAddress),
		PublicIP:     aws.ToString(in.PublicIpAddress),
		Launched:     aws.ToTime(in.LaunchTime),
		Halted:       transitionTime(aws.ToString(in.StateTransitionReason)),
	}
	if in.InstanceLifecycle != "" {
		m.Market = Market(in.InstanceLifecycle)
	}
	if in.IamInstanceProfile != nil {
		m.InstanceProfile = aws.ToString(in.IamInstanceProfile.Arn)
	}
	if in.Placement != nil {
		m.Zone = aws.ToString(in.Placement.AvailabilityZone)
	}
	if in.State != nil {
		m.State = State(in.State.Name)
	}
	if in.StateReason != nil {
		m.StateReason, m.StateMessage = aws.ToString(in.StateReason.Code), aws.ToString(in.StateReason.Message)
	}
	for i, t := range in.Tags {
		m.Tags[i] = Tag{aws.ToString(t.Key), aws.ToString(t.Value)}
	}
	m.Record, m.Damage = readRecord(&m)
	return m
}

// transitionTime reads "User initiated (2026-01-31 18:00:00 GMT)", the only
// place where EC2 says when an instance stopped running.
func transitionTime(reason string) time.Time {
	_, when, _ := strings.Cut(reason, "(")
	t, err := time.Parse("2006-01-02 15:04:05 MST)", when)
	if err != nil {
		return time.Time{}
	}
	return t.UTC()
}
