package awserr

import (
	"errors"
	"regexp"
	"slices"
	"strings"
)

// Policy is a kind of policy, as AWS's messages name it.
type Policy string

// The kinds of policy that can deny a call, besides the caller's own.
const (
	ServiceControl  Policy = "service control policy"
	ResourceControl Policy = "resource control policy"
	Boundary        Policy = "permissions boundary"
	Session         Policy = "session policy"
	Endpoint        Policy = "VPC endpoint policy"
	ResourceBased   Policy = "resource-based policy"
)

// Denial is what AWS said when it denied a call.
type Denial struct {
	Action   string // may differ from the call's own: a launch can lack iam:PassRole
	Resource string // an ARN, or empty
	Policy   Policy // empty for the caller's own policies, and where AWS does not say
	reason   string // in AWS's words, such as "with an explicit deny in a permissions boundary"
}

var (
	deniedCodes = []string{"UnauthorizedOperation", "AccessDenied", "AccessDeniedException"}
	policies    = []Policy{ServiceControl, ResourceControl, Boundary, Session, Endpoint, ResourceBased}

	actionText   = regexp.MustCompile(`not authorized to perform:? ([\w-]+:\w+)`)
	resourceText = regexp.MustCompile(`on resource:? "?(arn:[^\s"]*[^\s".])`)
	reasonText   = regexp.MustCompile(`((?:because|with an explicit deny)\b.*?)(?:\.\s|\.?$)`)
	// Naming these would turn one cause into a message for each machine.
	perMachineResource = regexp.MustCompile(`:(instance/i-|schedule/)`)
)

// operation is an error that knows which call failed.
type operation interface {
	error
	Service() string
	Operation() string
}

// DenialOf reads the error of a call that IAM refused, and returns false for any other.
func DenialOf(err error) (Denial, bool) {
	code, message := Parts(err)
	if !slices.Contains(deniedCodes, code) {
		return Denial{}, false
	}
	d := Denial{Action: submatch(actionText, message), Resource: submatch(resourceText, message), reason: submatch(reasonText, message)}
	if op, ok := errors.AsType[operation](err); ok && d.Action == "" {
		d.Action = strings.ToLower(strings.ReplaceAll(op.Service(), " ", "")) + ":" + op.Operation()
	}
	if i := slices.IndexFunc(policies, func(p Policy) bool { return strings.Contains(message, string(p)) }); i >= 0 {
		d.Policy = policies[i]
	}
	return d, true
}

func submatch(pattern *regexp.Regexp, text string) string {
	if m := pattern.FindStringSubmatch(text); m != nil {
		return m[1]
	}
	return ""
}

// LacksAllow reports whether adding a policy to the caller would end the denial.
func (d Denial) LacksAllow() bool {
	return d.Policy == "" && !strings.Contains(d.reason, "explicit deny")
}

// String repeats what AWS said, and adds a fix that can work.
func (d Denial) String() string {
	if d.Action == "" {
		d.Action = "the call"
	}
	text := "AWS denied " + d.Action
	if d.Resource != "" && !perMachineResource.MatchString(d.Resource) {
		text += " on " + d.Resource
	}
	if d.reason != "" {
		text += " " + d.reason
	}
	return text + ". " + d.fix()
}

func (d Denial) fix() string {
	switch {
	case d.Policy == ServiceControl:
		return "No IAM policy overrules a service control policy: ask the administrator of your AWS organization what it allows. " +
			`An account made as a "project" by AWS's new sign-up is denied spot, reservations and all regions but one ` +
			"until you activate advanced features; see docs/setup.md."
	case d.Policy == ResourceControl:
		return "No IAM policy overrules a resource control policy: ask the administrator of your AWS organization what it allows."
	case d.Policy == Boundary:
		return "No policy on the role overrules its permissions boundary: have the boundary changed to permit " + d.Action + "."
	case d.Policy == Session:
		return "Permit it in the session policy, which in a workflow is an input of configure-aws-credentials."
	case d.Policy == Endpoint:
		return "Permit it in the VPC endpoint policy of the network that this runs in."
	case d.Policy == ResourceBased:
		return "Permit it in the resource-based policy, such as the key's own."
	case strings.Contains(d.reason, "explicit deny"):
		return "No Allow overrules a Deny: find that statement in this identity's policies, and meet its condition or remove it."
	case d.Action == "iam:PassRole":
		return "Allow iam:PassRole on that role to this identity. In terraform/setup, list the role of an --instance-profile " +
			"in instance_role_arns, and give --scheduler-role the role that it outputs."
	}
	return "Allow " + d.Action + " to this identity. After an upgrade, apply terraform/setup again; docs/setup.md has the policy."
}

// IsDenied reports whether IAM refused the call.
func IsDenied(err error) bool {
	_, denied := DenialOf(err)
	return denied
}

// IsClosedRegion reports whether err means that the organization denies the whole region.
func IsClosedRegion(err error) bool {
	denial, _ := DenialOf(err)
	return denial.Policy == ServiceControl
}
