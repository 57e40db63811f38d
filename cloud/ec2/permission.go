package ec2

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/awserr"
)

// Identity returns the ARN of whoever the credentials belong to. It needs no
// permission. An empty region stands for any.
func (c *Client) Identity(ctx context.Context, region string) (string, error) {
	if region == "" {
		region = homeRegion
	}
	out, err := sts.NewFromConfig(c.config(region)).GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	if err != nil {
		return "", failed("sign in to AWS", region, err)
	}
	return aws.ToString(out.Arn), nil
}

// Action is a call to EC2, as IAM names it.
type Action string

// The actions that DryRun can try.
const (
	TerminateInstances        Action = "ec2:TerminateInstances"
	CreateTags                Action = "ec2:CreateTags"
	DeleteTags                Action = "ec2:DeleteTags"
	GetConsoleOutput          Action = "ec2:GetConsoleOutput"
	DescribeInstanceAttribute Action = "ec2:DescribeInstanceAttribute"
	ModifyInstanceAttribute   Action = "ec2:ModifyInstanceAttribute"
)

// DryRun asks whether the action would be allowed on the machine, and changes
// nothing. Nil means yes and IsDenied no; any other error leaves it open.
func (c *Client) DryRun(ctx context.Context, action Action, m cloud.Machine) error {
	var (
		api, dry, ids = c.ec2(m.Region), aws.Bool(true), []string{m.ID}
		mark          = []types.Tag{{Key: aws.String(cloud.TagSuspect), Value: aws.String("")}}
		err           error
	)
	switch action {
	case TerminateInstances:
		_, err = api.TerminateInstances(ctx, &sdk.TerminateInstancesInput{DryRun: dry, InstanceIds: ids})
	case CreateTags:
		_, err = api.CreateTags(ctx, &sdk.CreateTagsInput{DryRun: dry, Resources: ids, Tags: mark})
	case DeleteTags:
		_, err = api.DeleteTags(ctx, &sdk.DeleteTagsInput{DryRun: dry, Resources: ids, Tags: mark})
	case GetConsoleOutput:
		_, err = api.GetConsoleOutput(ctx, &sdk.GetConsoleOutputInput{DryRun: dry, InstanceId: &m.ID})
	case DescribeInstanceAttribute:
		_, err = api.DescribeInstanceAttribute(ctx, &sdk.DescribeInstanceAttributeInput{
			DryRun: dry, InstanceId: &m.ID, Attribute: types.InstanceAttributeNameInstanceInitiatedShutdownBehavior,
		})
	case ModifyInstanceAttribute:
		_, err = api.ModifyInstanceAttribute(ctx, &sdk.ModifyInstanceAttributeInput{
			DryRun: dry, InstanceId: &m.ID, InstanceInitiatedShutdownBehavior: &types.AttributeValue{Value: aws.String("terminate")},
		})
	default:
		return fmt.Errorf("there is no dry run of %s", action)
	}
	if awserr.Code(err) == "DryRunOperation" {
		return nil
	}
	return failed("make a dry run on "+m.ID, m.Region, err)
}
