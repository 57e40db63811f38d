package ec2

import (
	"context"
	"encoding/base64"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/runnerctl/runnerctl/cloud"
)

// UserData returns what the machine was launched with. It may hold secrets, so never show it.
func (c *Client) UserData(ctx context.Context, m cloud.Machine) ([]byte, error) {
	if err := c.in(m.Region).paced.reads.Wait(ctx); err != nil {
		return nil, err
	}
	out, err := c.ec2(m.Region).DescribeInstanceAttribute(ctx, &sdk.DescribeInstanceAttributeInput{
		InstanceId: &m.ID, Attribute: types.InstanceAttributeNameUserData,
	})
	if err != nil || out.UserData == nil {
		return nil, failed("read user data", m.Region, err)
	}
	data, err := base64.StdEncoding.DecodeString(aws.ToString(out.UserData.Value))
	if err != nil {
		return nil, fmt.Errorf("cannot decode the user data of %s: %w", m.ID, err)
	}
	return data, nil
}
