package ec2

import (
	"context"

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
	api := ssm.NewFromConfig(c.config(region))
	var pages [][]string // a page has ten at most, which is what one call may delete
	for list := ssm.NewGetParametersByPathPaginator(api, &ssm.GetParametersByPathInput{Path: &path}); list.HasMorePages(); {
		page, err := list.NextPage(ctx)
		if err != nil {
			return failed("read the parameters under "+path, region, err)
		}
		if len(page.Parameters) > 0 {
			pages = append(pages, convert(page.Parameters, func(p types.Parameter) string { return aws.ToString(p.Name) }))
		}
	}
	for _, names := range pages {
		if _, err := api.DeleteParameters(ctx, &ssm.DeleteParametersInput{Names: names}); err != nil {
			return failed("delete the parameters under "+path, region, err)
		}
	}
	return nil
}
