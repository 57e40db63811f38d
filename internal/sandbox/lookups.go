package sandbox

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

const callerARN = "arn:aws:sts::" + Account + ":assumed-role/runnerctl/sandbox"

func (c *awsCall) getCallerIdentity() *awsError {
	c.out.text("Account", Account)
	c.out.text("Arn", callerARN)
	c.out.text("UserId", "AROASANDBOX000000000:sandbox")
	return nil
}

func readJSON[T any](c *awsCall, into *T) *awsError {
	if err := json.Unmarshal(c.body, into); err != nil {
		return fail("SerializationException", "%v", err)
	}
	return nil
}

func writeJSON[T any](c *awsCall, value T) *awsError {
	c.out.Write(jsonReply(0, value).body)
	return nil
}

func (c *awsCall) getServiceQuota() *awsError {
	type serviceQuota struct {
		ServiceCode, QuotaCode, QuotaName string
		Value                             float64
		Adjustable                        bool
	}
	var q serviceQuota
	if err := readJSON(c, &q); err != nil {
		return err
	}
	if q.QuotaName = quotaNames[q.QuotaCode]; q.ServiceCode != "ec2" || q.QuotaName == "" {
		return fail("NoSuchResourceException", "The request failed because the specified quota does not exist.")
	}
	q.Value, q.Adjustable = unsetQuota, true
	if vcpus, set := c.region.quotas[q.QuotaCode]; set {
		q.Value = float64(vcpus)
	}
	return writeJSON(c, struct{ Quota serviceQuota }{q})
}

// A product is one of those that a type has in a region. The plain one comes last, so that a caller who leaves out a
// filter gets the wrong price, as it would from AWS.
type product struct {
	os, tenancy, software, capacity string
	priceFactor                     float64
}

var products = []product{
	{"Linux", "Shared", "NA", "AllocatedCapacityReservation", 0},
	{"Windows", "Shared", "NA", "Used", 1.35},
	{"Linux", "Dedicated", "NA", "Used", 1.06},
	{"Linux", "Shared", "SQL Std", "Used", 1.9},
	{"Linux", "Shared", "NA", "Used", 1},
}

const productJSON = `{"serviceCode":"AmazonEC2","product":{"productFamily":"Compute Instance","sku":"%[1]s","attributes":%[2]s},` +
	`"terms":{"OnDemand":{"%[1]s.JRTCKXETXF":{"sku":"%[1]s","priceDimensions":{"%[1]s.JRTCKXETXF.6YS6EN2CT7":` +
	`{"unit":"Hrs","beginRange":"0","endRange":"Inf","pricePerUnit":{"%[4]s":"%.10[3]f"}}}}}}}`

type productFilter struct{ Type, Field, Value string }

func (f productFilter) passes(value string) bool {
	if f.Type == "ANY_OF" {
		return strings.Contains(","+f.Value+",", ","+value+",")
	}
	return strings.EqualFold(f.Value, value)
}

func (c *awsCall) getProducts() *awsError {
	var ask struct {
		ServiceCode string
		Filters     []productFilter
		MaxResults  int
		NextToken   int `json:",string"`
	}
	if err := readJSON(c, &ask); err != nil {
		return err
	}
	// An account's keys work in its own partition only, and GovCloud has no Pricing API.
	served, currency := []string{"us-east-1", "eu-central-1", "ap-south-1"}, "USD"
	switch home := c.w.opts.Regions[0]; {
	case strings.HasPrefix(home, "cn-"):
		served, currency = []string{"cn-northwest-1"}, "CNY"
	case strings.HasPrefix(home, "eusc-"):
		served, currency = []string{"eusc-de-east-1"}, "EUR"
	case strings.HasPrefix(home, "us-gov-"):
		served = nil
	}
	if !slices.Contains(served, c.Region) {
		return fail("InvalidParameterException", "The Pricing API is not served from %s.", c.Region)
	}
	if ask.ServiceCode != "AmazonEC2" {
		return fail("NotFoundException", "There is no service with the code %q.", ask.ServiceCode)
	}
	if ask.MaxResults > 100 || slices.ContainsFunc(ask.Filters, func(f productFilter) bool { return len(f.Value) > 1024 }) {
		return fail("InvalidParameterException", "A page has at most 100 products, and a filter's value at most 1024 characters.")
	}
	allows := func(field, value string) bool {
		return !slices.ContainsFunc(ask.Filters, func(f productFilter) bool { return f.Field == field && !f.passes(value) })
	}
	list := []string{}
	for _, region := range c.w.opts.Regions {
		if !allows("regionCode", region) {
			continue
		}
		for _, t := range catalogue {
			if !allows("instanceType", t.name) {
				continue
			}
			for n, p := range products {
				attributes := map[string]string{
					"instanceType": t.name, "regionCode": region, "operatingSystem": p.os, "tenancy": p.tenancy, "preInstalledSw": p.software,
					"capacitystatus": p.capacity, "licenseModel": "No License required", "marketoption": "OnDemand",
				}
				if !slices.ContainsFunc(ask.Filters, func(f productFilter) bool { return !f.passes(attributes[f.Field]) }) {
					list = append(list, fmt.Sprintf(productJSON, fmt.Sprintf("SANDBOX%09d", n), jsonReply(0, attributes).body, c.w.region(region).price(t)*p.priceFactor, currency))
				}
			}
		}
	}
	list, next := list[min(max(ask.NextToken, 0), len(list)):], 0
	if ask.MaxResults <= 0 {
		ask.MaxResults = 100
	}
	if len(list) > ask.MaxResults {
		list, next = list[:ask.MaxResults], ask.NextToken+ask.MaxResults
	}
	return writeJSON(c, struct {
		FormatVersion string
		PriceList     []string
		NextToken     int `json:",string,omitempty"`
	}{"aws_v1", list, next})
}
