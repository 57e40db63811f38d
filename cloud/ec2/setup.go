package ec2

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/servicequotas"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/aws/aws-sdk-go-v2/service/ssm/types"

	"github.com/runnerctl/runnerctl/internal/awserr"
)

// The calls in this file are a person's, in setup and uninstall. None of our roles may make them.

// RequestQuota asks AWS to raise a quota, unless a request for it is open already.
func (c *Client) RequestQuota(ctx context.Context, region string, q Quota, vcpus int) error {
	_, err := servicequotas.NewFromConfig(c.config(region)).RequestServiceQuotaIncrease(ctx,
		&servicequotas.RequestServiceQuotaIncreaseInput{ServiceCode: aws.String("ec2"), QuotaCode: &q.Code, DesiredValue: aws.Float64(float64(vcpus))})
	if awserr.Code(err) == "ResourceAlreadyExistsException" {
		return nil
	}
	return failed("ask for more of the quota "+q.Code, region, err)
}

// DeleteParameters deletes the parameters that are directly under the path.
func (c *Client) DeleteParameters(ctx context.Context, region, path string) error {
	const mostInOneCall = 10
	found, err := c.parametersUnder(ctx, region, path)
	if err != nil {
		return err
	}
	api := ssm.NewFromConfig(c.config(region))
	for names := range slices.Chunk(convert(found, func(p types.Parameter) string { return aws.ToString(p.Name) }), mostInOneCall) {
		if _, err := api.DeleteParameters(ctx, &ssm.DeleteParametersInput{Names: names}); err != nil {
			return failed("delete the parameters under "+path, region, err)
		}
	}
	return nil
}
