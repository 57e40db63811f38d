package ec2

import (
	"context"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/awserr"
	"github.com/runnerctl/runnerctl/internal/pace"
)

// TagAttachments writes the tags on the machine's network interfaces and its
// spot request, for a machine whose launch call could not.
func (c *Client) TagAttachments(ctx context.Context, m cloud.Machine, tags []cloud.Tag) error {
	const doing = "tag a machine's network interface and spot request"
	out, err := c.ec2(m.Region).DescribeInstances(ctx, &sdk.DescribeInstancesInput{InstanceIds: []string{m.ID}})
	if err != nil {
		return failed(doing, m.Region, err)
	}
	var (
		ids    []string
		listed bool
	)
	for _, reservation := range out.Reservations {
		for _, instance := range reservation.Instances {
			for _, attached := range instance.NetworkInterfaces {
				// An interface that outlasts the machine came from an override, and has tags of its own.
				borrowed := attached.Attachment != nil && attached.Attachment.DeleteOnTermination != nil && !*attached.Attachment.DeleteOnTermination
				listed = true
				if !borrowed && attached.NetworkInterfaceId != nil {
					ids = append(ids, *attached.NetworkInterfaceId)
				}
			}
			if instance.SpotInstanceRequestId != nil {
				ids = append(ids, *instance.SpotInstanceRequestId)
			}
		}
	}
	if !listed {
		return failed(doing, m.Region, &awserr.APIError{Code: "InvalidNetworkInterfaceID.NotFound", Message: "EC2 lists none for " + m.ID})
	}
	if len(ids) == 0 {
		return nil
	}
	_, err = c.ec2(m.Region).CreateTags(ctx, &sdk.CreateTagsInput{Resources: ids, Tags: sdkTags(tags)})
	return failed(doing, m.Region, err)
}

const attachmentPause = 2 * time.Second

// tagAttachments follows Terraform's launch call, which cannot tag them. It
// waits for EC2 to list them, but not once the attempt is over.
func (cr *Creator) tagAttachments(ctx, attempt context.Context, m cloud.Machine) error {
	if backend, _ := cr.engine.wait(); backend == nil || len(cr.spec.Tags) == 0 {
		return nil
	}
	ctx, release := pace.Grace(ctx, attempt, OptionalTimeout)
	defer release()
	for {
		err := cr.aws.TagAttachments(ctx, m, m.Tags)
		tooNew := strings.HasSuffix(awserr.Code(err), ".NotFound")
		if !tooNew && !awserr.IsTemporary(err) || pace.Pause(attempt, attachmentPause) != nil {
			return err
		}
	}
}
