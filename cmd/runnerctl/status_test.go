package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/connect"
	"github.com/runnerctl/runnerctl/internal/sandbox/sandboxtest"
	"github.com/runnerctl/runnerctl/internal/status"
)

func mustFit(t *testing.T, text string) {
	t.Helper()
	for line := range strings.Lines(text) {
		if width := len([]rune(strings.TrimSuffix(line, "\n"))); width > 100 {
			t.Errorf("%d columns: %s", width, line)
		}
	}
}

func TestEveryHelpFitsAHundredColumnsAndHasEveryFlag(t *testing.T) {
	mustFit(t, invoke(t, exitDone, "--help").stdout)
	for _, cmd := range commands() {
		help := invoke(t, exitDone, cmd.Name(), "--help").stdout
		mustFit(t, help)
		for _, f := range settingsOf(cmd) {
			mustContain(t, help, "\n  --"+f.Name)
		}
	}
	mustContain(t, invoke(t, exitDone, "start", "--help").stdout, "\nWhen it ends:\n  --max-lifetime", "\nScope and regions:\n")
}

func TestStatusWhyAndListSayWhyAnOrganizationsJobsWait(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	w := launchWorld(t)
	w.Refuse(sandbox.Refusal{Type: "g5.xlarge"})
	queue := func(labels ...string) *sandbox.Job {
		return w.AddRun(sandbox.RunSpec{}).AddJob(sandbox.JobSpec{Labels: labels})
	}
	first, foreign := queue("gpu"), queue("self-hosted", "a100")
	full, refused, mislabelled := queue("gpu"), queue("big"), queue("self-hosted", "gpu")
	s := startServe(t, onePool+"  big: {instance-type: g5.xlarge}\n", "--org", "acme")
	var got statusJSON
	s.until(func(string) bool {
		got = decoded[statusJSON](t, invoke(t, exitDone, "status", "--json").stdout) // in a clone of one of its repositories
		return slices.Equal(lo.Map(got.Waiting, func(w waitingJSON, _ int) status.Reason { return w.Reason }), []status.Reason{status.MaxMachines, status.NoCapacity, status.Labels})
	})
	if gpu := got.Pools[1]; gpu.Name != "gpu" || gpu.Machines != 1 || gpu.MaxMachines != 1 || gpu.Waiting != 1 || gpu.ServedAt == nil || *got.Hourly != 0.526 {
		t.Errorf("%+v", got)
	}
	text := invoke(t, exitDone, "status", "--org", "acme").stdout
	mustContain(t, text, "1 of 1", "no capacity for on-demand", "1 other job queued for labels of no pool here: [self-hosted, a100]", "3 jobs waiting, and 1 machine running at $0.53 an hour", "serve was last heard from")
	mustFit(t, text)
	mustFit(t, invoke(t, exitDone, "list", "--org", "acme").stdout)
	for job, want := range map[*sandbox.Job]string{full: "(max-machines)", refused: "(no-capacity)", mislabelled: "(labels): pool gpu lacks the label self-hosted", foreign: "write one of big, gpu"} {
		mustContain(t, invoke(t, exitDone, "why", job.Run().URL()).stdout, want)
	}
	mustContain(t, invoke(t, exitDone, "why", "BIG").stdout, "0 of 10", "(no-capacity)", fmt.Sprint("/runs/", refused.Run().ID))
	mustContain(t, invoke(t, exitDone, "why", refused.Run().URL(), "--org", "acme", "--region", "us-west-2").stdout, "us-west-2: ")
	s.until(func(string) bool {
		w.Dispatch()
		return first.Runner() != nil && w.Live()[0].Tag("runnerctl:run") != ""
	})
	mustContain(t, invoke(t, exitDone, "why", first.Run().URL()).stdout, w.Live()[0].ID, "working")

	files := inActions(t)
	runAction(t, exitDone, with{"mode": "status"})
	mustContain(t, contentsOf(t, files.summary), "| gpu | 1 of 1 |")
}

func TestStatusWorksWithoutServe(t *testing.T) {
	w := launchWorld(t)
	mustContain(t, invoke(t, exitDone, "status").stdout, "0 jobs waiting", "No serve has been heard from for acme/ml in us-east-1")
	w.AddScaleSet("gpu")
	queueForPool(w)
	got := decoded[statusJSON](t, invoke(t, exitDone, "status", "--json").stdout)
	if len(got.Waiting) != 1 || got.Waiting[0].Reason != status.NotServed || got.Pools[0].ServedAt != nil {
		t.Errorf("%+v", got)
	}
	w.Deny("ssm:GetParametersByPath")
	mustContain(t, invoke(t, exitFailed, "status").stderr, "ssm:GetParametersByPath")
	mustContain(t, invoke(t, exitDone, "why", got.Waiting[0].URL).stdout, "the reason is unknown")
}

// BenchmarkStatus has 100 pools, 1,000 machines and 200 waiting jobs, each job in a run of its own.
func BenchmarkStatus(b *testing.B) {
	w := sandboxtest.Listen(b, sandbox.Options{Latency: 50 * time.Millisecond, Throttle: true, RateLimit: 15_000})
	clients, err := connect.Loopback(w)
	var notice status.Notice
	for i := range 100 {
		set := w.AddScaleSet(fmt.Sprint("pool", i))
		for range 10 {
			w.AddMachine(sandbox.MachineSpec{Pool: set, Working: true})
		}
		for range 2 {
			w.AddRun(sandbox.RunSpec{Age: 5 * time.Minute}).AddJob(sandbox.JobSpec{Labels: []string{set.Name}, Age: 5 * time.Minute})
		}
		notice.Pools = append(notice.Pools, status.Pool{Name: set.Name, MaxMachines: 10, Reason: status.MaxMachines, Detail: status.FullDetail(10)})
	}
	publisher := status.Publisher{Cloud: clients.Cloud, Region: connect.Region, Scope: connect.Repo}
	if err := cmp.Or(err, publisher.Publish(b.Context(), notice)); err != nil {
		b.Fatal(err)
	}
	for _, variable := range append(w.Env(), "RUNNER_TOOL_CACHE="+b.TempDir()) {
		name, value, _ := strings.Cut(variable, "=")
		b.Setenv(name, value)
	}
	for b.Loop() {
		var out strings.Builder
		if code := newApp(&out, io.Discard).run(b.Context(), []string{"status"}); code != exitDone || !strings.Contains(out.String(), "200 jobs waiting, and 1000 machines") {
			b.Fatal(code, out.String())
		}
	}
}
