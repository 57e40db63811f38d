package ec2

import (
	"testing"

	"github.com/runnerctl/runnerctl/cloud"
)

func TestATypesQuotaGoesByAllItsLeadingLetters(t *testing.T) {
	for instanceType, want := range map[string][2]string{
		"g6e.xlarge":       {"L-DB2E81BA", "L-3819A6DF"},
		"gr6.4xlarge":      {"L-DB2E81BA", "L-3819A6DF"},
		"p4d.24xlarge":     {"L-417A185B", "L-7212CCBC"},
		"p5en.48xlarge":    {"L-417A185B", "L-C4BD4855"},
		"p6-b200.48xlarge": {"L-417A185B", "L-7212CCBC"},
		"dl1.24xlarge":     {"L-6E869C2A", "L-85EED4F7"},
		"d3.xlarge":        {"L-1216C47A", "L-34B43A08"},
		"inf2.xlarge":      {"L-1945791B", "L-B5D1601B"},
		"im4gn.large":      {"L-1216C47A", "L-34B43A08"},
	} {
		if got := [2]string{QuotaOf(instanceType, cloud.OnDemand).Code, QuotaOf(instanceType, cloud.Spot).Code}; got != want {
			t.Errorf("%s: got %v, want %v", instanceType, got, want)
		}
	}
}
