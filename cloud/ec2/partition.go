package ec2

import "strings"

// Dollars is the only currency in which costs are reported.
const Dollars = "USD"

// partition is a group of regions with its own accounts, console and prices.
type partition struct {
	prefix   string // of its regions' names
	name     string
	console  string // empty where it is not public
	currency string
	// The Pricing API answers for a whole partition, but from only a few regions. Empty means none.
	pricingRegion string
}

var partitions = []partition{
	{"cn-", "AWS China", "console.amazonaws.cn", "CNY", "cn-northwest-1"},
	{"eusc-", "the European Sovereign Cloud", "console.amazonaws-eusc.eu", "EUR", "eusc-de-east-1"},
	{"us-gov-", "GovCloud", "console.amazonaws-us-gov.com", Dollars, ""},
	{"us-iso-", "AWS ISO", "", Dollars, "us-iso-east-1"},
	{"us-isob-", "AWS ISO-B", "", Dollars, "us-isob-east-1"},
	{"us-isof-", "AWS ISO-F", "", Dollars, "us-isof-south-1"},
	{"eu-isoe-", "AWS ISO-E", "", "local currency", "eu-isoe-west-1"}, // AWS does not say which
}

func partitionOf(region string) partition {
	for _, p := range partitions {
		if strings.HasPrefix(region, p.prefix) {
			return p
		}
	}
	return partition{"", "AWS", "console.aws.amazon.com", Dollars, "us-east-1"}
}

// Currency returns the code of the currency that a region is billed in.
func Currency(region string) string { return partitionOf(region).currency }

// HasPriceList reports whether a region's on-demand prices can be read.
func HasPriceList(region string) bool { return partitionOf(region).pricingRegion != "" }
