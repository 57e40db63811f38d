package ec2

import (
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/ssm"

	"github.com/runnerctl/runnerctl/internal/awserr"
)

// Image is what a launch needs to know of an AMI.
type Image struct {
	ID      string
	Name    string
	State   string // only "available" can be launched
	Arch    Arch
	Windows bool

	Description string
	Official    bool   // AWS, or a publisher that it has verified, owns it
	BootMode    string // "legacy-bios" or "uefi", where it insists on one
	LacksENA    bool

	RootDevice   string
	RootGiB      int      // 0 where the root is not an EBS volume
	OtherDevices []string // its other EBS volumes
}

// Images returns those of the images that the region has and the account may see.
func (c *Client) Images(ctx context.Context, region string, ids []string) ([]Image, error) {
	// A pinned image is still launchable after its owner has deprecated it.
	found, err := c.describeImages(ctx, region, &sdk.DescribeImagesInput{Filters: where("image-id", ids...), IncludeDeprecated: aws.Bool(true)})
	return convert(found, newImage), err
}

// ImagesNamed returns the owners' available images whose name matches the
// pattern, newest first.
func (c *Client) ImagesNamed(ctx context.Context, region, pattern string, owners []string) ([]Image, error) {
	found, err := c.describeImages(ctx, region, &sdk.DescribeImagesInput{
		Owners:  owners,
		Filters: slices.Concat(where("name", pattern), where("state", "available")),
	})
	slices.SortStableFunc(found, func(a, b types.Image) int {
		return strings.Compare(aws.ToString(b.CreationDate), aws.ToString(a.CreationDate))
	})
	return convert(found, newImage), err
}

// ImageParameter returns the image id that an SSM parameter holds, or "" where
// there is no such parameter or it holds something else.
func (c *Client) ImageParameter(ctx context.Context, region, name string) (string, error) {
	out, err := ssm.NewFromConfig(c.config(region)).GetParameter(ctx, &ssm.GetParameterInput{Name: &name})
	if code := awserr.Code(err); code == "ParameterNotFound" || code == "ParameterVersionNotFound" {
		return "", nil
	}
	if err != nil {
		return "", failed("read the parameter "+name, region, err)
	}
	if out.Parameter != nil {
		if id := strings.TrimSpace(aws.ToString(out.Parameter.Value)); strings.HasPrefix(id, "ami-") {
			return id, nil
		}
	}
	return "", nil
}

func (c *Client) describeImages(ctx context.Context, region string, in *sdk.DescribeImagesInput) ([]types.Image, error) {
	found, err := allPages(ctx, sdk.NewDescribeImagesPaginator(c.ec2(region), in),
		func(page *sdk.DescribeImagesOutput) []types.Image { return page.Images })
	return found, failed("look up images", region, err)
}

func newImage(in types.Image) Image {
	image := Image{
		ID:         aws.ToString(in.ImageId),
		Name:       aws.ToString(in.Name),
		State:      string(in.State),
		Arch:       Arch(in.Architecture),
		Windows:    strings.EqualFold(string(in.Platform), "windows"),
		RootDevice: aws.ToString(in.RootDeviceName),

		Description: aws.ToString(in.Description),
		Official:    aws.ToString(in.ImageOwnerAlias) == "amazon",
		LacksENA:    in.EnaSupport != nil && !*in.EnaSupport,
	}
	if in.BootMode != types.BootModeValuesUefiPreferred {
		image.BootMode = string(in.BootMode)
	}
	for _, mapping := range in.BlockDeviceMappings {
		switch device := aws.ToString(mapping.DeviceName); {
		case mapping.Ebs == nil:
		case device == image.RootDevice:
			image.RootGiB = int(aws.ToInt32(mapping.Ebs.VolumeSize))
		default:
			image.OtherDevices = append(image.OtherDevices, device)
		}
	}
	return image
}
