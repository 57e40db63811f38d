package ec2

import "strings"

const dollars = "USD"

// partition is a group of regions with its own accounts, console and prices.
type partition struct {
	name     string
	console  string
	currency string
	// The Pricing API answers for a whole partition, but from only a few regions. Empty means none.
	pricingRegion string
}

func partitionOf(region string) partition {
	switch {
	case strings.HasPrefix(region, "cn-"):
		return partition{"AWS China", "console.amazonaws.cn", "CNY", "cn-northwest-1"}
	case strings.HasPrefix(region, "us-gov-"):
		return partition{"GovCloud", "console.amazonaws-us-gov.com", dollars, ""}
	}
	return partition{"AWS", "console.aws.amazon.com", dollars, "us-east-1"}
}
