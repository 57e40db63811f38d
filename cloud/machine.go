// Package cloud is the model: what a launch asks for, the machines that it makes, and what they cost.
// It makes no call. Package ec2 does.
package cloud

import (
	"time"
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
	// Format is that of its record, and empty for a machine that has none.
	Format string
	// TagsLost means that EC2 dropped its tags after its end, perhaps before anybody had read the reason in them.
	TagsLost bool

	ID           string
	Region       string
	Zone         string
	Type         string
	Market       Market
	Image        string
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
func (m *Machine) Managed() bool { return m.Format == Format }

// LaterFormat reports whether a version that we do not understand launched it.
func (m *Machine) LaterFormat() bool { return !m.Managed() && m.Format != "" }

// Gone reports whether the machine is terminated, or past the point of return.
func (m *Machine) Gone() bool { return m.State == ShuttingDown || m.State == Terminated }

// Billing reports whether the machine runs, or is about to.
func (m *Machine) Billing() bool { return m.State == Pending || m.State == Running }

// CPUPeriod is the span of one sample: the finest that EC2's free monitoring has.
const CPUPeriod = 5 * time.Minute

// CPUSample is the highest CPU use in the period that begins at Start.
type CPUSample struct {
	Start   time.Time
	Percent float64
}

// Failures holds, by instance id, why a change did not reach a machine.
type Failures map[string]error
