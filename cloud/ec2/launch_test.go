package ec2

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/awserr"
)

// launchEndpoint gives its replies in turn, and accepts any call after the last.
type launchEndpoint struct {
	mu      sync.Mutex
	replies []http.HandlerFunc
	calls   []url.Values
}

func (e *launchEndpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_ = r.ParseForm()
	e.mu.Lock()
	defer e.mu.Unlock()
	e.calls = append(e.calls, r.PostForm)
	if n := len(e.calls); n <= len(e.replies) {
		e.replies[n-1](w, r)
		return
	}
	_, _ = io.WriteString(w, "<RunInstancesResponse><instancesSet><item><instanceId>i-0abc</instanceId></item></instancesSet></RunInstancesResponse>")
}

func (e *launchEndpoint) seen() []url.Values {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.calls
}

func launchClient(t *testing.T, replies ...http.HandlerFunc) (*Client, *launchEndpoint) {
	t.Helper()
	endpoint := &launchEndpoint{replies: replies}
	server := httptest.NewServer(endpoint)
	t.Cleanup(server.Close)
	client, err := New(t.Context(), Options{AWS: &aws.Config{
		BaseEndpoint: &server.URL,
		Credentials:  credentials.NewStaticCredentialsProvider("test", "test", ""),
		Retryer:      func() aws.Retryer { return retry.AddWithMaxBackoffDelay(retry.NewStandard(), time.Millisecond) },
	}})
	if err != nil {
		t.Fatal(err)
	}
	return client, endpoint
}

// launchRefusal quotes the user data, as a careless proxy might.
func launchRefusal(status int, code string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(status)
		fmt.Fprintf(w, "<Response><Errors><Error><Code>%s</Code><Message>no %s</Message></Error></Errors></Response>", code, r.PostForm.Get("UserData"))
	}
}

func launchSpec() cloud.Order {
	return cloud.Order{
		UserData: []byte("\x1f\x8b a private key"), Tags: []cloud.Tag{{Key: "a", Value: "1"}, {Key: "b", Value: "2"}},
		Placement: cloud.Placement{Image: "ami-0abc",
			Disk: cloud.Disk{Device: "/dev/xvda"}, OtherDevices: []string{"/dev/sdb"},
			Offer: cloud.Offer{
				Region: "us-east-1", Type: "g5.xlarge",
			},
		},
	}
}

func TestTheLaunchCallCarriesEverythingThatEndsAMachine(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*cloud.Order)
		want   map[string]string
	}{
		"on demand": {func(*cloud.Order) {}, map[string]string{
			"InstanceInitiatedShutdownBehavior":            "terminate",
			"InstanceMarketOptions.MarketType":             "",
			"MaxCount":                                     "1",
			"UserData":                                     base64.StdEncoding.EncodeToString(launchSpec().UserData),
			"MetadataOptions.HttpTokens":                   "required",
			"MetadataOptions.HttpPutResponseHopLimit":      "1",
			"BlockDeviceMapping.1.DeviceName":              "/dev/xvda",
			"BlockDeviceMapping.1.Ebs.Encrypted":           "true",
			"BlockDeviceMapping.1.Ebs.DeleteOnTermination": "true",
			"BlockDeviceMapping.2.DeviceName":              "/dev/sdb",
			"BlockDeviceMapping.2.Ebs.DeleteOnTermination": "true",
			"TagSpecification.1.Tag.1.Key":                 "a",
			"TagSpecification.2.ResourceType":              "volume",
			"TagSpecification.2.Tag.2.Value":               "2",
		}},
		"spot": {func(s *cloud.Order) { s.Market = cloud.Spot }, map[string]string{
			"InstanceMarketOptions.SpotOptions.SpotInstanceType": "one-time",
			"InstanceInitiatedShutdownBehavior":                  "",
		}},
		"with a profile": {func(s *cloud.Order) { s.Spec.InstanceProfile = "trainer" }, map[string]string{
			"IamInstanceProfile.Name":                 "trainer",
			"MetadataOptions.HttpPutResponseHopLimit": "2",
		}},
	} {
		client, endpoint := launchClient(t)
		spec := launchSpec()
		c.change(&spec)
		if id, err := client.Launch(t.Context(), spec); id != "i-0abc" || err != nil {
			t.Fatalf("%s: got %q, %v", name, id, err)
		}
		for key, want := range c.want {
			if got := endpoint.seen()[0].Get(key); got != want {
				t.Errorf("%s: %s is %q, want %q", name, key, got, want)
			}
		}
	}
}

func TestALaunchRepeatsWithTheSameTokenAndTheNextLaunchHasAnother(t *testing.T) {
	lost := func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
	client, endpoint := launchClient(t, lost, launchRefusal(http.StatusServiceUnavailable, "RequestLimitExceeded"))
	for range 2 {
		if _, err := client.Launch(t.Context(), launchSpec()); err != nil {
			t.Fatal(err)
		}
	}
	var tokens []string
	for _, call := range endpoint.seen() {
		tokens = append(tokens, call.Get("ClientToken"))
	}
	if len(tokens) != 4 || tokens[0] != tokens[1] || tokens[1] != tokens[2] || tokens[2] == tokens[3] {
		t.Errorf("client tokens %q, want three alike and then another", tokens)
	}
}

func TestALaunchRefusedForCapacityIsNotRepeated(t *testing.T) {
	for _, code := range []string{"InsufficientInstanceCapacity", "InsufficientReservedInstanceCapacity", "UnfulfillableCapacity"} {
		client, endpoint := launchClient(t, launchRefusal(http.StatusInternalServerError, code))
		_, err := client.Launch(t.Context(), launchSpec())
		if awserr.Code(err) != code || len(endpoint.seen()) != 1 {
			t.Fatalf("got %v after %d calls, want %s after 1", err, len(endpoint.seen()), code)
		}
		if strings.Contains(err.Error(), base64.StdEncoding.EncodeToString(launchSpec().UserData)) {
			t.Errorf("the error has the user data: %v", err)
		}
	}
}

func TestCheckLaunchPassesOnlyWhenEC2SaysThatItWouldHaveLaunched(t *testing.T) {
	client, endpoint := launchClient(t,
		launchRefusal(http.StatusPreconditionFailed, "DryRunOperation"), launchRefusal(http.StatusForbidden, "UnauthorizedOperation"))
	if err := client.CheckLaunch(t.Context(), launchSpec()); err != nil || endpoint.seen()[0].Get("DryRun") != "true" {
		t.Errorf("got %v from %v, want a dry run that passes", err, endpoint.seen())
	}
	if err := client.CheckLaunch(t.Context(), launchSpec()); !awserr.IsDenied(err) {
		t.Errorf("got %v, want a denial", err)
	}
	if err := client.CheckLaunch(t.Context(), launchSpec()); err == nil {
		t.Error("an endpoint that made a machine passed the check")
	}
}
