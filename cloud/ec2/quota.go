package ec2

import (
	"context"
	"errors"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/servicequotas"

	"github.com/runnerctl/runnerctl/cloud"
)

// Quota is a limit on the vCPUs that an account may run in one region, for a
// family of types in one market.
type Quota struct {
	Name string
	Code string
}

type quotaFamily struct{ name, onDemand, spot string }

var (
	standardFamily = quotaFamily{"Standard (A, C, D, H, I, M, R, T, Z)", "L-1216C47A", "L-34B43A08"}
	graphicsFamily = quotaFamily{"G and VT", "L-DB2E81BA", "L-3819A6DF"}

	// quotaFamilies goes by the letters that a type's name begins with.
	quotaFamilies = map[string]quotaFamily{
		"g": graphicsFamily, "gr": graphicsFamily, "vt": graphicsFamily,
		"p":   {"P", "L-417A185B", "L-7212CCBC"},
		"dl":  {"DL", "L-6E869C2A", "L-85EED4F7"},
		"f":   {"F", "L-74FC7D96", "L-88CF9481"},
		"inf": {"Inf", "L-1945791B", "L-B5D1601B"},
		"trn": {"Trn", "L-2C3B7624", "L-6B0D517C"},
		"x":   {"X", "L-7295265B", "L-E3A00192"},
		"hpc": {"HPC", "L-F7808C92", ""},
		"u":   {"High Memory", "L-43DA4232", ""},
	}
	leadingLetters   = regexp.MustCompile(`^[a-z]*`)
	namedInSpotQuota = regexp.MustCompile(`^p[2-5]\D`)
)

// QuotaOf returns the quota that a machine counts against.
func QuotaOf(instanceType string, market cloud.Market) Quota {
	family, ok := quotaFamilies[leadingLetters.FindString(instanceType)]
	if !ok {
		family = standardFamily
	}
	switch {
	case market != cloud.Spot || family.spot == "":
	case strings.HasPrefix(instanceType, "p5"):
		return Quota{"All P5 Spot Instance Requests", "L-C4BD4855"}
	case family.name == "P":
		return Quota{"All P4, P3 and P2 Spot Instance Requests", family.spot}
	default:
		return Quota{"All " + family.name + " Spot Instance Requests", family.spot}
	}
	return Quota{"Running On-Demand " + family.name + " instances", family.onDemand}
}

// isQuotaCertain is false for a P family as spot, unless a quota's name has that family in it.
func isQuotaCertain(instanceType string, market cloud.Market) bool {
	return market != cloud.Spot || !strings.HasPrefix(instanceType, "p") || namedInSpotQuota.MatchString(instanceType)
}

// URL returns the page on which the quota is raised, or words for it where the console is not public.
func (q Quota) URL(region string) string {
	if partitionOf(region).console == "" {
		return "the console's page for the quota " + q.Code
	}
	return "https://" + region + "." + partitionOf(region).console + "/servicequotas/home/services/ec2/quotas/" + q.Code
}

// QuotaVCPUs returns how many vCPUs the quota allows, used or not.
func (c *Client) QuotaVCPUs(ctx context.Context, region string, q Quota) (int, error) {
	out, err := servicequotas.NewFromConfig(c.config(region)).GetServiceQuota(ctx,
		&servicequotas.GetServiceQuotaInput{ServiceCode: aws.String("ec2"), QuotaCode: &q.Code})
	if err == nil && (out.Quota == nil || out.Quota.Value == nil) {
		err = errors.New("the reply has no value")
	}
	if err != nil {
		return 0, failed("read the quota "+q.Code, region, err)
	}
	return int(*out.Quota.Value), nil
}
