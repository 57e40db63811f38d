package ec2_test

import (
	"fmt"
	"math"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/sandbox"
)

var getProducts = sandbox.Match{Op: "GetProducts"}

func clientOf(t *testing.T, w *sandbox.World, cacheDir string) *ec2.Client {
	t.Helper()
	client, err := ec2.New(t.Context(), ec2.Options{CacheDir: cacheDir, AWS: &aws.Config{
		BaseEndpoint: aws.String(w.AWSURL()), HTTPClient: &http.Client{Transport: w.Transport()},
		Credentials: credentials.NewStaticCredentialsProvider(sandbox.AccessKeyID, sandbox.SecretKey, ""),
	}})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func TestManyPricesTakeFewCallsAndNoneInTheNextRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, dir := sandbox.New(sandbox.Options{}), t.TempDir()
		var offers []cloud.Offer
		for _, family := range strings.Fields("c5a c5i c6a c6i c7a c7i m5a m5i m6a m6i m7a m7i r5a r5i r6a r6i r7a r7i") {
			for _, size := range []int{2, 4, 8, 12, 16, 24, 32, 48} {
				offers = append(offers, cloud.Offer{Region: "us-east-2", Type: fmt.Sprintf("%s.%dxlarge", family, size), Market: cloud.OnDemand})
			}
		}
		for range 2 {
			prices, err := clientOf(t, w, dir).Prices(t.Context(), offers...)
			for _, o := range offers {
				if math.Abs(prices[o]-sandbox.Price(o.Type)) > 1e-9 || err != nil {
					t.Fatalf("%s costs %v: %v", o.Type, prices[o], err)
				}
			}
		}
		if calls := w.Calls().Count(getProducts); calls != 2 {
			t.Errorf("%d types took %d calls", len(offers), calls)
		}
	})
}

func TestASpotPriceGoesByZoneAndIsReadAgainWhenOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := sandbox.New(sandbox.Options{})
		client := clientOf(t, w, "")
		want := func(zone string, price float64) {
			t.Helper()
			if got, err := client.Price(t.Context(), cloud.Offer{Region: "us-east-1", Zone: zone, Type: "g5.xlarge", Market: cloud.Spot}); got != price {
				t.Errorf("zone %q: got %v and %v, want %v", zone, got, err, price)
			}
		}
		w.SetSpotPrice("us-east-1", "g5.xlarge", 0.3)
		w.SetSpotPrice("us-east-1b", "g5.xlarge", 0.5)
		want("us-east-1a", 0.3)
		want("", 0.5)
		w.SetSpotPrice("us-east-1b", "g5.xlarge", 0.7)
		want("us-east-1b", 0.5)
		time.Sleep(15 * time.Minute)
		want("us-east-1b", 0.7)
	})
}

func TestCallersShareAFailedLookUpButDoNotKeepIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := sandbox.New(sandbox.Options{Latency: 50 * time.Millisecond})
		client, allow := clientOf(t, w, ""), w.Deny("pricing:GetProducts")
		offer := cloud.Offer{Region: "us-east-1", Type: "g5.xlarge", Market: cloud.OnDemand}
		var callers sync.WaitGroup
		for range 20 {
			callers.Go(func() {
				if _, err := client.Price(t.Context(), offer); err == nil {
					t.Error("a price that is denied was read")
				}
			})
		}
		callers.Wait()
		allow()
		if _, err := client.Price(t.Context(), offer); err != nil || w.Calls().Count(getProducts) != 2 {
			t.Errorf("got %v after %d calls", err, w.Calls().Count(getProducts))
		}
	})
}

func TestEachPartitionIsAskedAtHomeAndOnlyDollarsAreCosts(t *testing.T) {
	for region, currency := range map[string]string{"eu-west-1": "USD", "cn-north-1": "CNY", "eusc-de-east-1": "EUR"} {
		client := clientOf(t, sandbox.New(sandbox.Options{Regions: []string{region}}), "")
		for _, market := range []cloud.Market{cloud.OnDemand, cloud.Spot} {
			offer := cloud.Offer{Region: region, Type: "g5.xlarge", Market: market}
			price, got, err := client.LocalPrice(t.Context(), offer)
			costs, _ := client.Prices(t.Context(), offer)
			if price == 0 || got != currency || (len(costs) == 1) != (currency == "USD") {
				t.Errorf("%+v: %v %s (%v), and the costs %v", offer, price, got, err, costs)
			}
		}
	}
}
