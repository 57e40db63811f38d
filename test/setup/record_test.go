//go:build lab

package setup

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"golang.org/x/sync/errgroup"

	"github.com/runnerctl/runnerctl/cloud"
	ours "github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/s3"
	"github.com/runnerctl/runnerctl/terraform"
	"github.com/runnerctl/runnerctl/test/lab"
)

const adoptedTag = `tag:team "a"=ml=gpu`

// recorder runs runnerctl against a sandbox, and keeps what IAM would be asked.
type recorder struct {
	*sandbox.World
	t    *testing.T
	env  []string
	role role // where set, a call that it does not allow is denied

	mu       sync.Mutex
	requests []request
	output   strings.Builder // of all commands so far
}

func newRecorder(t *testing.T) *recorder {
	r := &recorder{World: sandbox.New(sandbox.Options{Boot: sandbox.BootAfter(0)}), t: t}
	check(t, r.Listen())
	t.Cleanup(r.Close)
	target, err := url.Parse(r.AWSURL())
	check(t, err)
	onward, bucket := httputil.NewSingleHostReverseProxy(target), s3.New(s3.Options{})

	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		call, err := lab.ReadCall(req)
		if err != nil {
			return
		}
		if refused, ok := r.authorize(call, path.Base(req.URL.Path)); !ok {
			w.Header().Set("Date", r.Now().UTC().Format(http.TimeFormat))
			deny(w, call, refused)
			return
		}
		if call.Service == "s3" {
			bucket.ServeHTTP(w, req)
			return
		}
		onward.ServeHTTP(w, req)
	}))
	t.Cleanup(proxy.Close)
	r.env = append(r.Env(), "AWS_ENDPOINT_URL="+proxy.URL, "RUNNERCTL_ENGINE=ec2", "RUNNERCTL_SCHEDULER_ROLE="+schedulerRole)
	return r
}

// authorize records the call's requests, and returns the first that the role does not allow.
func (r *recorder) authorize(call lab.Call, schedule string) (refused request, ok bool) {
	requests := requestsOf(call, schedule, func(id string) sandbox.Tags { return r.Instance(id).Tags() })
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requests = append(r.requests, requests...)
	for _, asked := range requests {
		if r.role != nil && !r.role.allows(asked) {
			return asked, false
		}
	}
	return request{}, true
}

// deny answers in AWS's own words, which name the action and the resource.
func deny(w http.ResponseWriter, call lab.Call, refused request) {
	code, message := "AccessDeniedException", fmt.Sprintf(
		"User: arn:aws:sts::%s:assumed-role/runnerctl/GitHubActions is not authorized to perform: %s on resource: %s because no identity-based policy allows the %[2]s action",
		sandbox.Account, refused.action, refused.resource)
	if call.Service == "ec2" {
		code, message = "UnauthorizedOperation", "You are not authorized to perform this operation. "+message+". Encoded authorization failure message: bGFi"
	}
	lab.Refuse(w, call, code, message)
}

// runnerctl has a new HOME each time, so that no price comes from a cache.
func (r *recorder) runnerctl(args ...string) {
	r.t.Helper()
	home := r.t.TempDir()
	r.output.WriteString(run(r.t, home, append(slices.Clone(r.env), "HOME="+home), append([]string{lab.Binary(r.t)}, args...)...))
}

func (r *recorder) recorded() []request {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.requests
}

func (r *recorder) marked(ago time.Duration) string {
	return "idle " + r.Now().Add(-ago).UTC().Format(time.RFC3339)
}

func (r *recorder) wantEnded(want bool, machines ...*sandbox.Instance) {
	r.t.Helper()
	for _, m := range machines {
		if m.Ended() != want {
			r.t.Errorf("%s with the tags %v ended: %t, want %t, after:\n%s", m.ID, m.Tags(), m.Ended(), want, &r.output)
		}
	}
}

// adopting has, for each tool, a machine to mark, one to clear and one to end.
func adopting(t *testing.T) *recorder {
	r := newRecorder(t)
	machines := map[string][]*sandbox.Instance{}
	for _, state := range []struct {
		name, mark string
		busy       bool
	}{{"a", "", false}, {"b", r.marked(time.Minute), true}, {"c", r.marked(time.Hour), false}} {
		for _, tags := range []sandbox.Tags{{"Id": "cml-" + state.name}, {"Repository": "acme/ml", "Workflow": "CI", "URL": "none"}, {`team "a"`: "ml=gpu"}} {
			m := r.AddInstance(sandbox.InstanceSpec{Age: 3 * time.Hour, Tags: tags})
			name := "ec2-" + m.ID + "-0"
			m.SetTag("Name", name)
			if state.mark != "" {
				m.SetTag(cloud.TagSuspect, state.mark)
			}
			r.AddRunner(sandbox.RunnerSpec{Name: name, On: m, Busy: state.busy})
			machines[state.name] = append(machines[state.name], m)
		}
	}
	// Only its user data ties this one to its runner. Where that may not be read, it is left alone.
	stock := r.AddInstance(sandbox.InstanceSpec{Age: 3 * time.Hour, Tags: sandbox.Tags{`team "a"`: "ml=gpu", cloud.TagSuspect: r.marked(time.Hour)}})
	stock.SetUserData("./config.sh --url https://github.com/acme/ml --token AAB --labels k3x9q")
	r.AddRunner(sandbox.RunnerSpec{Name: "ip-10-0-0-7", Labels: []string{"k3x9q"}, On: stock})

	r.runnerctl("reconcile", "--adopt", "cml", "--adopt", "ec2-gha", "--adopt", adoptedTag)
	r.wantEnded(false, slices.Concat(machines["a"], machines["b"])...)
	r.wantEnded(true, machines["c"]...)
	r.wantEnded(true, stock)
	return r
}

// leaks are machines that give a pass a reason for each call that it can make.
type leaks struct {
	overdue, idle *sandbox.Instance
	wanted        []*sandbox.Instance
}

func addLeaks(r *recorder) leaks {
	overdue := r.AddMachine(sandbox.MachineSpec{Deadline: -time.Hour, Age: 8 * time.Hour})
	overdue.AddSchedule(overdue.Runner().Name, r.Now().Add(time.Hour))
	idle := r.AddMachine(sandbox.MachineSpec{Market: sandbox.Spot})
	working := r.AddMachine(sandbox.MachineSpec{Working: true, Age: 3 * time.Hour, Tags: sandbox.Tags{cloud.TagSuspect: r.marked(time.Minute)}})
	// A pass that was killed left this schedule before the deadline, and without its tag.
	extended := r.AddMachine(sandbox.MachineSpec{Working: true, Deadline: 5 * time.Hour})
	extended.AddSchedule(extended.Runner().Name, r.Now().Add(time.Hour))
	extended.DeleteTag(cloud.TagSchedule)
	run := r.AddRun(sandbox.RunSpec{})
	awaited := r.AddMachine(sandbox.MachineSpec{Run: run})
	run.AddJob(sandbox.JobSpec{Labels: []string{awaited.Tag(cloud.TagLabel)}})
	return leaks{overdue, idle, []*sandbox.Instance{working, extended, awaited}}
}

func cleaning(t *testing.T) *recorder {
	r := newRecorder(t)
	fleet := addLeaks(r)
	r.runnerctl("list", "--region", "all")
	r.runnerctl("reconcile", "--min-cpu", "3", "--min-cpu-for", "1h")
	r.runnerctl("why", fleet.idle.ID)
	r.runnerctl("stop", fleet.idle.ID)
	r.wantEnded(true, fleet.overdue, fleet.idle)
	r.wantEnded(false, fleet.wanted...)
	return r
}

func launching(t *testing.T) *recorder {
	r := newRecorder(t)
	r.AddKeyPair(lab.Region, "laptop")
	r.AddImage(sandbox.Image{Parameter: "/runnerctl/image"})
	reservation := r.AddReservation(sandbox.Reservation{Count: 2})

	r.runnerctl("start", "--market", "spot", "--max-price", "5", "--max-machines", "9", "--image", "/runnerctl/image", "--tags", "team=ml")
	r.runnerctl("start", "--capacity-reservation", reservation, "--key-name", "laptop", "--instance-profile", "trainer", "--public-ip", "--tags", "team=ml")
	for range 2 {
		r.runnerctl("start", "--jobs", "many", "--reuse-idle", "--label", "warm")
		r.Advance(5 * time.Minute) // a new machine is left to whoever launched it
	}
	if live := r.Live(); len(live) != 3 || live[0].Tag("team") != "ml" || live[1].Tag("team") != "ml" {
		t.Fatalf("three launches and a reuse left %d machines, or some without their tags:\n%s", len(live), &r.output)
	}
	id := r.Live()[0].ID
	r.runnerctl("hold", "--for", "8h", id)
	r.runnerctl("hold", "--for", "0", id)
	r.runnerctl("extend", "--by", "1h", id)
	r.runnerctl("drain", "--within", "1h", id)
	r.runnerctl("stop", "--force", id)
	r.wantEnded(true, r.Instance(id))
	r.runnerctl("doctor")

	// A launch that fails reads the console and rolls back.
	r.Refuse(sandbox.Refusal{WhilePending: true})
	if out, err := command(t.TempDir(), r.env, lab.Binary(t), "start"); err == nil {
		t.Fatalf("start passed without capacity:\n%s", out)
	}
	return r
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

// requestsOfLateTags is what start asks after Terraform has launched a spot machine with --tags.
func requestsOfLateTags(t *testing.T) []request {
	r := newRecorder(t)
	r.runnerctl("start", "--market", "spot", "--tags", "team=ml")
	lab.Setenv(t, r.env)
	client, err := ours.New(t.Context(), ours.Options{})
	check(t, err)
	found, err := client.List(t.Context(), []string{lab.Region}, cloud.Query{IDs: []string{r.Live()[0].ID}})
	check(t, err)
	check(t, client.TagAttachments(t.Context(), found.Machines[0], found.Machines[0].Tags))
	return r.recorded()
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
	override := filepath.Join(t.TempDir(), "override.tf")
	check(t, os.WriteFile(override, []byte(`resource "aws_instance" "runner" { placement_group = "training" }`), 0o600))
	engine, err := terraform.Open(t.Context(), terraform.Options{Override: override})
	check(t, err)
	defer engine.Close()

	plain := cloud.Order{UserData: []byte("boot"),
		Tags: cloud.Record{Scope: "github.com/acme/ml"}.LaunchTags(),
		Placement: cloud.Placement{Image: lab.Image,
			Subnet: *aws.Subnets(lab.Region)[0].SubnetId, SecurityGroups: []string{*groups.SecurityGroups[0].GroupId},
			Disk: cloud.Disk{Device: "/dev/sda1", SizeGiB: 20, Type: "gp3"},
			Offer: cloud.Offer{
				Region: lab.Region, Type: "g4dn.xlarge",
			},
		},
	}
	// The provider asks more about spot machines, and about types that burst.
	fancy := plain
	fancy.Market, fancy.Type, fancy.Spec.InstanceProfile, fancy.Spec.PublicIP, fancy.OtherDevices = cloud.Spot, "t3.large", "trainer", new(true), []string{"/dev/sdb"}
	var launches errgroup.Group
	for _, spec := range []cloud.Order{plain, fancy} {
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
