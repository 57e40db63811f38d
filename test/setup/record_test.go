//go:build lab

package setup

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"golang.org/x/sync/errgroup"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/terraform"
	"github.com/runnerctl/runnerctl/test/lab"
)

const adoptedTag = `tag:team "a"=ml=gpu`

// recorder runs runnerctl against a sandbox, and keeps what IAM would be asked.
type recorder struct {
	*sandbox.World
	t   *testing.T
	env []string

	mu       sync.Mutex
	requests []request
}

func newRecorder(t *testing.T) *recorder {
	r := &recorder{World: sandbox.New(sandbox.Options{Boot: sandbox.BootAfter(0)}), t: t}
	check(t, r.Listen())
	t.Cleanup(r.Close)
	target, err := url.Parse(r.AWSURL())
	check(t, err)
	onward := httputil.NewSingleHostReverseProxy(target)

	// The sandbox names each call, but its log has no parameters. So calls pass one at a time.
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.mu.Lock()
		defer r.mu.Unlock()
		body, _ := io.ReadAll(req.Body)
		params, _ := url.ParseQuery(string(body))
		req.Body = io.NopCloser(bytes.NewReader(body))
		defer r.Before(sandbox.Match{}, func(c sandbox.Call) {
			if c.Service != sandbox.GitHub {
				call := lab.Call{Service: string(c.Service), Action: c.Op, Params: params, Body: body}
				r.requests = append(r.requests, requestsOf(call, path.Base(req.URL.Path), func(id string) sandbox.Tags { return r.Instance(id).Tags() })...)
			}
		})()
		onward.ServeHTTP(w, req)
	}))
	t.Cleanup(proxy.Close)
	r.env = append(r.Env(), "AWS_ENDPOINT_URL="+proxy.URL, "RUNNERCTL_ENGINE=ec2", "RUNNERCTL_SCHEDULER_ROLE="+schedulerRole)
	return r
}

// runnerctl has a new HOME each time, so that no price comes from a cache.
func (r *recorder) runnerctl(args ...string) {
	r.t.Helper()
	home := r.t.TempDir()
	run(r.t, home, append(slices.Clone(r.env), "HOME="+home), append([]string{lab.Binary(r.t)}, args...)...)
}

func (r *recorder) recorded() []request {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.requests
}

func requestsOfCleaning(t *testing.T, adopting bool) []request {
	r := newRecorder(t)
	marked := func(ago time.Duration) string { return "idle " + r.Now().Add(-ago).UTC().Format(time.RFC3339) }
	if adopting {
		// For each tool: a machine to mark, one to clear and one to end.
		for _, state := range []struct {
			name, mark string
			busy       bool
		}{{"a", "", false}, {"b", marked(time.Minute), true}, {"c", marked(time.Hour), false}} {
			for _, tags := range []sandbox.Tags{{"Id": "cml-" + state.name}, {"Repository": "acme/ml", "Workflow": "CI", "URL": "none"}, {`team "a"`: "ml=gpu"}} {
				m := r.AddInstance(sandbox.InstanceSpec{Age: 3 * time.Hour, Tags: tags})
				name := "ec2-" + m.ID + "-0"
				m.SetTag("Name", name)
				if state.mark != "" {
					m.SetTag(cloud.TagSuspect, state.mark)
				}
				r.AddRunner(sandbox.RunnerSpec{Name: name, On: m, Busy: state.busy})
			}
		}
		r.runnerctl("reconcile", "--adopt", "cml", "--adopt", "ec2-gha", "--adopt", adoptedTag)
		return r.recorded()
	}

	overdue := r.AddMachine(sandbox.MachineSpec{Deadline: -time.Hour, Age: 8 * time.Hour})
	overdue.AddSchedule(overdue.Runner().Name, r.Now().Add(time.Hour))
	idle := r.AddMachine(sandbox.MachineSpec{Market: sandbox.Spot})
	r.AddMachine(sandbox.MachineSpec{Working: true, Age: 3 * time.Hour, Tags: sandbox.Tags{cloud.TagSuspect: marked(time.Minute)}})
	// A pass that was killed left this schedule before the deadline, and without its tag.
	extended := r.AddMachine(sandbox.MachineSpec{Working: true, Deadline: 5 * time.Hour})
	extended.AddSchedule(extended.Runner().Name, r.Now().Add(time.Hour))
	extended.DeleteTag(cloud.TagSchedule)
	r.runnerctl("list", "--region", "all")
	r.runnerctl("reconcile", "--min-cpu", "3", "--min-cpu-for", "1h")
	r.runnerctl("why", idle.ID)
	r.runnerctl("stop", idle.ID)
	return r.recorded()
}

func requestsOfLaunching(t *testing.T) []request {
	r := newRecorder(t)
	r.AddKeyPair(lab.Region, "laptop")
	r.AddImage(sandbox.Image{Parameter: "/runnerctl/image"})
	reservation := r.AddReservation(sandbox.Reservation{Count: 2})

	r.runnerctl("start", "--market", "spot", "--max-price", "5", "--max-machines", "9", "--image", "/runnerctl/image")
	r.runnerctl("start", "--capacity-reservation", reservation, "--key-name", "laptop", "--instance-profile", "trainer", "--public-ip", "--tags", "team=ml")
	for range 2 {
		r.runnerctl("start", "--jobs", "many", "--reuse-idle", "--label", "warm")
		r.Advance(5 * time.Minute) // a new machine is left to whoever launched it
	}
	id := r.Live()[0].ID
	r.runnerctl("hold", "--for", "8h", id)
	r.runnerctl("hold", "--for", "0", id)
	r.runnerctl("extend", "--by", "1h", id)
	r.runnerctl("drain", "--within", "1h", id)
	r.runnerctl("stop", "--force", id)
	r.runnerctl("doctor")

	// A launch that fails reads the console and rolls back.
	r.Refuse(sandbox.Refusal{WhilePending: true})
	if out, err := command(t.TempDir(), r.env, lab.Binary(t), "start"); err == nil {
		t.Fatalf("start passed without capacity:\n%s", out)
	}
	return r.recorded()
}

// requestsOfSchedules is what Scheduler asks when the schedules of a launch fire.
func requestsOfSchedules(t *testing.T) []request {
	r := newRecorder(t)
	r.runnerctl("start")
	var requests []request
	for _, s := range r.Schedules() {
		for _, id := range s.Terminates() {
			requests = append(requests, onInstance("ec2:TerminateInstances", r.Instance(id).Tags()))
		}
	}
	return requests
}

// withSpotRequests returns an endpoint at which a spot instance has a request,
// as it has in EC2 and lacks in moto.
func withSpotRequests(t *testing.T, aws *lab.AWS) string {
	const spot, id = "<instanceLifecycle>spot</instanceLifecycle>", "<spotInstanceRequestId>sir-1</spotInstanceRequestId>"
	aws.Inject(lab.Fault{Action: "DescribeSpotInstanceRequests",
		Answer: "<Response><spotInstanceRequestSet><item>" + id + "<state>active</state><status><code>fulfilled</code></status>" +
			"<type>one-time</type></item></spotInstanceRequestSet></Response>"})
	target, err := url.Parse(aws.URL)
	check(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ModifyResponse = func(resp *http.Response) error {
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		resp.Body = io.NopCloser(strings.NewReader(strings.ReplaceAll(string(body), spot, spot+id)))
		resp.Header.Del("Content-Length")
		return err
	}
	server := httptest.NewServer(proxy)
	t.Cleanup(server.Close)
	return server.URL
}

// requestsOfTerraform drives the engine itself. start would stop it once the
// runner is online, which here is before the provider has read the machine back.
func requestsOfTerraform(t *testing.T) []request {
	aws := lab.NewAWS(t)
	lab.Setenv(t, slices.Concat(lab.Env(t), aws.Env(), []string{"AWS_ENDPOINT_URL=" + withSpotRequests(t, aws)}))
	callIAM(t, aws, url.Values{"Action": {"CreateInstanceProfile"}, "InstanceProfileName": {"trainer"}})
	groups, err := aws.EC2(lab.Region).DescribeSecurityGroups(t.Context(), &ec2.DescribeSecurityGroupsInput{})
	check(t, err)
	engine, err := terraform.Open(t.Context(), terraform.Options{})
	check(t, err)
	defer engine.Close()

	plain := cloud.Spec{
		Region: lab.Region, Image: lab.Image, InstanceType: "g4dn.xlarge",
		Subnet: *aws.Subnets(lab.Region)[0].SubnetId, SecurityGroups: []string{*groups.SecurityGroups[0].GroupId},
		Disk: cloud.Disk{Device: "/dev/sda1", SizeGiB: 20, Type: "gp3"}, MetadataTags: true, UserData: []byte("boot"),
		Tags: cloud.Record{Scope: "github.com/acme/ml"}.LaunchTags(),
	}
	// The provider asks more about spot machines, and about types that burst.
	fancy := plain
	fancy.Market, fancy.InstanceType, fancy.InstanceProfile, fancy.PublicIP, fancy.OtherDevices = cloud.Spot, "t3.large", "trainer", new(true), []string{"/dev/sdb"}
	var launches errgroup.Group
	for _, spec := range []cloud.Spec{plain, fancy} {
		launches.Go(func() error {
			_, err := engine.Launch(t.Context(), spec)
			return err
		})
	}
	check(t, launches.Wait())

	tags := map[string]sandbox.Tags{}
	for _, instance := range aws.Instances(lab.Region) {
		tags[*instance.InstanceId] = sandbox.Tags{}
		for _, tag := range instance.Tags {
			tags[*instance.InstanceId][*tag.Key] = *tag.Value
		}
	}
	var requests []request
	for _, call := range aws.Calls() {
		if strings.Contains(call.Agent, "terraform-provider-aws") {
			requests = append(requests, requestsOf(call, "", func(id string) sandbox.Tags { return tags[id] })...)
		}
	}
	return requests
}
