package ec2

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/aws/aws-sdk-go-v2/service/ssm/types"
)

// MaxParameterBytes is the most that a free SSM parameter holds.
const MaxParameterBytes = 4096

// PutParameter writes a parameter of the free tier.
func (c *Client) PutParameter(ctx context.Context, region, name, value string) error {
	if err := c.in(region).paced.parameters.Wait(ctx); err != nil {
		return err
	}
	_, err := ssm.NewFromConfig(c.config(region)).PutParameter(ctx, &ssm.PutParameterInput{
		Name: &name, Value: &value, Type: types.ParameterTypeString, Tier: types.ParameterTierStandard, Overwrite: aws.Bool(true),
	})
	return failed("write a parameter", region, err)
}

// Parameters returns the values of the parameters that are directly under the path.
func (c *Client) Parameters(ctx context.Context, region, path string) ([]string, error) {
	found, err := c.parametersUnder(ctx, region, path)
	return convert(found, func(p types.Parameter) string { return aws.ToString(p.Value) }), err
}

func (c *Client) parametersUnder(ctx context.Context, region, path string) (found []types.Parameter, _ error) {
	pages := ssm.NewGetParametersByPathPaginator(ssm.NewFromConfig(c.config(region)), &ssm.GetParametersByPathInput{Path: &path})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, failed("read the parameters under "+path, region, err)
		}
		found = append(found, page.Parameters...)
	}
	return found, nil
}
