package ec2

import (
	"context"
	"encoding/base64"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/awserr"
)

// Console returns the last 64 KB of the machine's serial console. Its jobs can
// write there, so the text is never a reason to end a machine.
//
// Empty text means unknown: the console of a running machine trails by up to a
// minute, and is blank for about five minutes after the machine's end.
func (c *Client) Console(ctx context.Context, m cloud.Machine) (string, error) {
	// A running Nitro machine has a live console. Any other has only the copy that EC2 stored at its last change of state.
	live := m.State == cloud.Running || m.State == cloud.Pending
	text, err := c.console(ctx, m, live)
	if text == "" && err == nil {
		return c.console(ctx, m, !live) // its state may have changed since it was read
	}
	return text, err
}

func (c *Client) console(ctx context.Context, m cloud.Machine, live bool) (string, error) {
	if err := c.in(m.Region).paced.reads.Wait(ctx); err != nil {
		return "", err
	}
	in := &sdk.GetConsoleOutputInput{InstanceId: &m.ID}
	if live {
		in.Latest = &live
	}
	out, err := c.ec2(m.Region).GetConsoleOutput(ctx, in)
	if code := awserr.Code(err); code == "UnsupportedOperation" || code == "IncorrectInstanceState" {
		return "", nil
	}
	if err != nil {
		return "", failed("read the console", m.Region, err)
	}
	text, err := base64.StdEncoding.DecodeString(aws.ToString(out.Output))
	if err != nil {
		return "", fmt.Errorf("cannot decode the console of %s: %w", m.ID, err)
	}
	return string(text), nil
}

// StatusChecks are EC2's own probes: "ok", "impaired", "initializing" and so
// on, or "" for a machine that is not running.
type StatusChecks struct {
	System   string // the host
	Instance string // the guest; exhausted memory or a panic fails this one
}

// StatusChecks reads the machine's status checks.
func (c *Client) StatusChecks(ctx context.Context, m cloud.Machine) (StatusChecks, error) {
	out, err := c.ec2(m.Region).DescribeInstanceStatus(ctx, &sdk.DescribeInstanceStatusInput{InstanceIds: []string{m.ID}})
	if err != nil {
		return StatusChecks{}, failed("read status checks", m.Region, err)
	}
	var checks StatusChecks
	for _, s := range out.InstanceStatuses {
		if s.SystemStatus != nil {
			checks.System = string(s.SystemStatus.Status)
		}
		if s.InstanceStatus != nil {
			checks.Instance = string(s.InstanceStatus.Status)
		}
	}
	return checks, nil
}
