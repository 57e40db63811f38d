package reconcile_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/connect"
	"github.com/runnerctl/runnerctl/reconcile"
	"github.com/runnerctl/runnerctl/runner"
)

const callLatency = 20 * time.Millisecond

// A benchFleet is one-job machines, spread evenly over runs. The first few are
// dead: their job failed, and of every two, one's runner is offline and one's is gone.
type benchFleet struct {
	machines, runs, dead int

	// The most calls that a pass may make. With dead machines, they are counted up to the last termination.
	githubCalls, ec2Calls int
}

var benchFleets = []benchFleet{
	{machines: 1000, runs: 100, githubCalls: 30, ec2Calls: 1},
	{machines: 1000, runs: 1000, githubCalls: 30, ec2Calls: 1},
	{machines: 1000, runs: 100, dead: 100, githubCalls: 330, ec2Calls: 10},
	{machines: 1000, runs: 1000, dead: 100, githubCalls: 330, ec2Calls: 10},
	{machines: 10_000, runs: 10_000, githubCalls: 120, ec2Calls: 10},
}

func (f benchFleet) String() string {
	return fmt.Sprintf("machines=%d/runs=%d/dead=%d", f.machines, f.runs, f.dead)
}

func (f benchFleet) world() *sandbox.World {
	w := sandbox.New(sandbox.Options{Latency: callLatency, Throttle: true})
	runs := make([]*sandbox.Run, f.runs)
	for i := range runs {
		runs[i] = w.AddRun(sandbox.RunSpec{Age: time.Hour})
	}
	for i := range f.machines {
		spec := sandbox.MachineSpec{Run: runs[i%f.runs], Working: i >= f.dead}
		if spec.Working {
			w.AddMachine(spec)
			continue
		}
		spec.Runner = []sandbox.Presence{sandbox.RunnerOffline, sandbox.RunnerGone}[i%2]
		spec.Run.AddJob(sandbox.JobSpec{On: w.AddMachine(spec).Runner(), Conclusion: sandbox.Failure, EndedAgo: 10 * time.Minute})
		if f.runs == f.machines {
			spec.Run.Complete(sandbox.Failure)
		}
	}
	return w
}

// costOfPass is what the sandbox saw of a pass.
type costOfPass struct {
	github, ec2 int       // up to the last termination, if there was one
	afterwards  int       // of any service
	lastEnded   time.Time // or zero
}

func (f benchFleet) costOfPass(tb testing.TB, w *sandbox.World) (cost costOfPass) {
	tb.Helper()
	for i, m := range w.Instances() {
		if m.Ended() != (i < f.dead) {
			tb.Fatalf("machine %d: ended is %t, with the first %d dead", i, m.Ended(), f.dead)
		}
	}
	calls := w.Calls()
	until := len(calls)
	for i, c := range calls {
		if c.Status >= 400 && c.Status != 404 {
			tb.Fatalf("the pass ran into a limit: %v", c)
		}
		if c.Op == "TerminateInstances" {
			until, cost.lastEnded = i+1, c.Time
		}
	}
	cost.github = calls[:until].Count(sandbox.Match{Service: sandbox.GitHub})
	cost.ec2 = calls[:until].Count(sandbox.Match{Service: sandbox.EC2})
	cost.afterwards = len(calls) - until
	return cost
}

func benchPass(github *runner.Client, aws *ec2.Client) error {
	report := reconcile.New(reconcile.Options{
		GitHub: github, Cloud: aws, Scopes: []runner.Scope{connect.Repo}, Regions: []string{connect.Region}, Policy: reconcile.DefaultPolicy(),
	}).Pass(context.Background())
	return errors.Join(report.Problems...)
}

func TestAPassMakesFewCallsAtAnySize(t *testing.T) {
	for _, f := range benchFleets {
		t.Run(f.String(), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := f.world()
				clients, err := connect.Through(w, w.Transport())
				if err == nil {
					err = benchPass(clients.GitHub, clients.Cloud)
				}
				if err != nil {
					t.Fatal(err)
				}
				if cost := f.costOfPass(t, w); cost.github > f.githubCalls || cost.ec2 > f.ec2Calls {
					t.Errorf("%d calls to GitHub and %d to EC2, want at most %d and %d", cost.github, cost.ec2, f.githubCalls, f.ec2Calls)
				}
			})
		})
	}
}

func TestRegionsAndScopesAreReadAtTheSameTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := sandbox.New(sandbox.Options{Latency: time.Second})
		clients, err := connect.Through(w, w.Transport())
		if err != nil {
			t.Fatal(err)
		}
		opts := reconcile.Options{GitHub: clients.GitHub, Cloud: clients.Cloud, Regions: []string{"us-east-1", "us-east-2", "us-west-2"}}
		for i, region := range opts.Regions {
			scope := runner.NewScope("github.com", "acme", "repo"+strconv.Itoa(i))
			opts.Scopes = append(opts.Scopes, scope)
			w.AddMachine(sandbox.MachineSpec{Scope: scope.Name(), Region: region, Working: true})
		}
		reconcile.New(opts).Pass(t.Context())
		for _, op := range []string{"DescribeInstances", "ListRunners"} {
			if calls := w.Calls().Where(sandbox.Match{Op: op}); len(calls) != 3 || !calls[0].Time.Equal(calls[2].Time) {
				t.Errorf("%s: want three calls at once, got %+v", op, calls)
			}
		}
	})
}

// BenchmarkPass runs each pass in a new process, as a cleanup workflow does,
// which also keeps the sandbox's memory out of the figure.
func BenchmarkPass(b *testing.B) {
	for _, f := range benchFleets {
		b.Run(f.String(), func(b *testing.B) {
			totals := map[string]float64{}
			for range b.N {
				for unit, value := range f.measure(b) {
					totals[unit] += value
				}
			}
			for unit, total := range totals {
				b.ReportMetric(total/float64(b.N), unit)
			}
		})
	}
}

func (f benchFleet) measure(b *testing.B) map[string]float64 {
	w := f.world()
	if err := w.Listen(); err != nil {
		b.Fatal(err)
	}
	defer w.Close()
	child := exec.CommandContext(b.Context(), os.Args[0])
	child.Env, child.Stderr = append(w.Env(), benchChild+"=1"), os.Stderr
	out, err := child.Output()
	var began, took, peak int64
	if err == nil {
		_, err = fmt.Sscan(string(out), &began, &took, &peak)
	}
	if err != nil {
		b.Fatal(err)
	}
	cost := f.costOfPass(b, w)
	figures := map[string]float64{
		"ns/op":        float64(took),
		"github-calls": float64(cost.github),
		"ec2-calls":    float64(cost.ec2),
		"peak-MB":      float64(peak) / 1e6,
		"cpu-s":        (child.ProcessState.UserTime() + child.ProcessState.SystemTime()).Seconds(),
	}
	if f.dead > 0 {
		figures["s-to-last-end"] = cost.lastEnded.Sub(time.Unix(0, began)).Seconds()
		figures["calls-afterwards"] = float64(cost.afterwards)
	}
	return figures
}

// benchChild, in the environment, makes this binary run one pass and print its figures.
const benchChild = "RUNNERCTL_BENCH_CHILD"

func init() {
	if os.Getenv(benchChild) == "" {
		return
	}
	if err := passAsChild(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func passAsChild() error {
	began := time.Now()
	github, githubErr := runner.New(runner.Options{APIURL: os.Getenv("GITHUB_API_URL"), Token: sandbox.Token})
	aws, awsErr := ec2.New(context.Background(), ec2.Options{})
	if err := errors.Join(githubErr, awsErr); err != nil {
		return err
	}
	err := benchPass(github, aws)
	fmt.Println(began.UnixNano(), time.Since(began).Nanoseconds(), peakMemory())
	return err
}

// peakMemory is the peak resident size on Linux, and elsewhere all that Go has taken from the system.
func peakMemory() uint64 {
	status, _ := os.ReadFile("/proc/self/status")
	if m := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status); m != nil {
		kB, _ := strconv.ParseUint(string(m[1]), 10, 64)
		return kB << 10
	}
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.Sys
}
