package ec2

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/awserr"
)

// Launch asks EC2 for the machine and returns its id as soon as EC2 accepts.
// The machine is then pending, and may still die for lack of capacity.
//
// An error that has no code of AWS's leaves it open whether a machine was made.
func (c *Client) Launch(ctx context.Context, o cloud.Order) (instanceID string, err error) {
	retryer := new(launchRetryer)
	out, err := c.ec2(o.Region).RunInstances(ctx, runInstancesInput(o), retryer.install)
	// Any other refusal shows that the client token has no machine. Throttling comes before EC2 looks at the token.
	if retryer.unanswered != nil && refusalKindOf(awserr.Code(err)) == kindThrottled {
		err = retryer.unanswered
	}
	if err == nil && len(out.Instances) == 0 {
		err = errors.New("EC2's reply names no instance")
	}
	if err != nil {
		return "", launchError(o, err)
	}
	return aws.ToString(out.Instances[0].InstanceId), nil
}

// CheckLaunch makes Launch's call as a dry run, which costs nothing. EC2 then
// checks permissions and parameters, but not capacity.
func (c *Client) CheckLaunch(ctx context.Context, o cloud.Order) error {
	in := runInstancesInput(o)
	in.DryRun = aws.Bool(true)
	_, err := c.ec2(o.Region).RunInstances(ctx, in, new(launchRetryer).install)
	if err == nil {
		err = errors.New("the endpoint ignored the dry run, and may have made a machine")
	}
	if awserr.Code(err) == "DryRunOperation" {
		return nil
	}
	return launchError(o, err)
}

// launchError hides the user data, should the endpoint quote the request.
func launchError(o cloud.Order, err error) error {
	secret := base64.StdEncoding.EncodeToString(o.UserData)
	if secret != "" && strings.Contains(err.Error(), secret) {
		err = &redactedError{awserr.APIError{Code: awserr.Code(err), Message: strings.ReplaceAll(err.Error(), secret, "(user data)")}, awserr.Status(err)}
	}
	return failed("launch "+o.Type, o.Region, err)
}

// redactedError keeps the HTTP status of an error whose text had to be replaced.
type redactedError struct {
	awserr.APIError
	status int
}

func (e *redactedError) Unwrap() error       { return &e.APIError }
func (e *redactedError) HTTPStatusCode() int { return e.status }

// launchRetryer does not repeat a call that EC2 refused for lack of capacity.
// The SDK would, since that is an HTTP 500, but the next zone is a better bet.
type launchRetryer struct {
	aws.Retryer
	unanswered error // of a try that may have made a machine
}

func (r *launchRetryer) install(opts *sdk.Options) { r.Retryer, opts.Retryer = opts.Retryer, r }

func (r *launchRetryer) IsErrorRetryable(err error) bool {
	code := strings.TrimPrefix(awserr.Code(err), "Server.")
	refused := strings.HasPrefix(code, "Insufficient") || code == "UnfulfillableCapacity"
	if !refused && refusalKindOf(awserr.Code(err)) != kindThrottled {
		r.unanswered = err
	}
	return !refused && r.Retryer.IsErrorRetryable(err)
}

// runInstancesInput is the twin of terraform/instance/main.tf.
func runInstancesInput(o cloud.Order) *sdk.RunInstancesInput {
	in := &sdk.RunInstancesInput{
		// The SDK's retries carry the same token, so a lost reply costs no second machine.
		ClientToken:         aws.String(rand.Text()),
		MinCount:            aws.Int32(1),
		MaxCount:            aws.Int32(1),
		ImageId:             aws.String(o.Image),
		InstanceType:        types.InstanceType(o.Type),
		KeyName:             unlessZero(o.Spec.KeyName),
		UserData:            unlessZero(base64.StdEncoding.EncodeToString(o.UserData)),
		BlockDeviceMappings: blockDevices(o),
		MetadataOptions:     metadataOptions(o),
		TagSpecifications:   launchTags(o),
	}

	if o.Spec.PublicIP == nil {
		in.SubnetId, in.SecurityGroupIds = unlessZero(o.Subnet), o.SecurityGroups
	} else {
		in.NetworkInterfaces = []types.InstanceNetworkInterfaceSpecification{{
			DeviceIndex:              aws.Int32(0),
			SubnetId:                 unlessZero(o.Subnet),
			Groups:                   o.SecurityGroups,
			AssociatePublicIpAddress: o.Spec.PublicIP,
		}}
	}

	if strings.HasPrefix(o.Spec.InstanceProfile, "arn:") {
		in.IamInstanceProfile = &types.IamInstanceProfileSpecification{Arn: &o.Spec.InstanceProfile}
	} else if o.Spec.InstanceProfile != "" {
		in.IamInstanceProfile = &types.IamInstanceProfileSpecification{Name: &o.Spec.InstanceProfile}
	}

	if o.Market != "" && o.Market != cloud.OnDemand {
		in.InstanceMarketOptions = &types.InstanceMarketOptionsRequest{MarketType: types.MarketType(o.Market)}
	}
	if o.Market == cloud.Spot {
		// A one-time spot machine terminates on power-off without being told to.
		in.InstanceMarketOptions.SpotOptions = &types.SpotMarketOptions{
			SpotInstanceType:             types.SpotInstanceTypeOneTime,
			InstanceInterruptionBehavior: types.InstanceInterruptionBehaviorTerminate,
		}
	} else {
		in.InstanceInitiatedShutdownBehavior = types.ShutdownBehaviorTerminate
	}
	if o.Reservation != "" {
		in.CapacityReservationSpecification = &types.CapacityReservationSpecification{
			CapacityReservationTarget: &types.CapacityReservationTarget{CapacityReservationId: &o.Reservation},
		}
	}
	return in
}

func blockDevices(o cloud.Order) []types.BlockDeviceMapping {
	var devices []types.BlockDeviceMapping
	add := func(disk cloud.Disk) {
		devices = append(devices, types.BlockDeviceMapping{
			DeviceName: aws.String(disk.Device),
			Ebs: &types.EbsBlockDevice{
				DeleteOnTermination: aws.Bool(true),
				Encrypted:           aws.Bool(true),
				VolumeSize:          unlessZero(int32(disk.SizeGiB)),
				VolumeType:          types.VolumeType(disk.Type),
				Throughput:          unlessZero(int32(disk.ThroughputMiBps)),
				Iops:                unlessZero(int32(disk.IOPS)),
			},
		})
	}
	add(o.Disk)
	for _, device := range o.OtherDevices {
		add(cloud.Disk{Device: device})
	}
	return devices
}

func metadataOptions(o cloud.Order) *types.InstanceMetadataOptionsRequest {
	options := &types.InstanceMetadataOptionsRequest{
		HttpEndpoint:            types.InstanceMetadataEndpointStateEnabled,
		HttpTokens:              types.HttpTokensStateRequired,
		HttpPutResponseHopLimit: aws.Int32(1),
		InstanceMetadataTags:    types.InstanceMetadataTagsStateDisabled,
	}
	if o.Spec.InstanceProfile != "" {
		options.HttpPutResponseHopLimit = aws.Int32(2) // a container is one hop further from its credentials
	}
	if o.MetadataTags() {
		options.InstanceMetadataTags = types.InstanceMetadataTagsStateEnabled
	}
	return options
}

func launchTags(o cloud.Order) []types.TagSpecification {
	if len(o.Tags) == 0 {
		return nil
	}
	resources := []types.ResourceType{types.ResourceTypeInstance, types.ResourceTypeVolume}
	if o.TagsAttachments() {
		resources = append(resources, types.ResourceTypeNetworkInterface)
	}
	if o.TagsAttachments() && o.Market == cloud.Spot { // EC2 refuses tags for a resource that the call does not make
		resources = append(resources, types.ResourceTypeSpotInstancesRequest)
	}
	return convert(resources, func(resource types.ResourceType) types.TagSpecification {
		return types.TagSpecification{ResourceType: resource, Tags: sdkTags(o.Tags)}
	})
}

func sdkTags(tags []cloud.Tag) []types.Tag {
	return convert(tags, func(t cloud.Tag) types.Tag { return types.Tag{Key: &t.Key, Value: &t.Value} })
}

// unlessZero leaves a zero value out of a request.
func unlessZero[T comparable](v T) *T {
	var zero T
	if v == zero {
		return nil
	}
	return &v
}
