package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/sandboxtest"
)

// gpusDocument is the part of gpus --json that programs are promised.
type gpusDocument struct {
	Types  []gpuRow
	Errors []string
}

type gpuRow struct {
	Type, Region, GPU string
	Count             int      `json:"gpu_count"`
	GB                int      `json:"gpu_memory_gb"`
	Hourly            *float64 `json:"hourly_usd"`
	Spot              *float64 `json:"spot_hourly_usd"`
	Quota             *bool    `json:"quota_allows"`
}

func (r gpuRow) String() string {
	return fmt.Sprintln(r.Type, r.Region, r.Count, r.GPU, r.GB, lo.FromPtr(r.Hourly), lo.FromPtr(r.Spot), lo.FromPtr(r.Quota))
}

func TestGPUsListsTheMatchesCheapestFirstWithoutGitHub(t *testing.T) {
	w := newWorld(t, sandbox.Options{Regions: []string{"us-east-1", "us-east-2"}})
	w.SetPrice("us-east-2", "g5.xlarge", 0.7)
	w.SetSpotPrice("us-east-1c", "g6.xlarge", 0.2)
	w.SetQuota("us-east-1", sandbox.QuotaOnDemandG, 4)
	rows := decoded[gpusDocument](t, invoke(t, exitDone, "gpus", "--gpu-memory", "24 GiB", "--region", "all", "--json").stdout).Types
	mustContain(t, fmt.Sprint(rows[:4]), `[g5.xlarge us-east-2 1 A10G 24 0.7 0.28 true
 g6.xlarge us-east-1 1 L4 24 0.8048 0.2 true
 g6.xlarge us-east-2 1 L4 24 0.8048 0.3219 true
 g6.2xlarge us-east-1 1 L4 24 0.9776 0.391 false
`)
	if last := rows[len(rows)-1]; last.Type != "p5e.48xlarge" || last.Hourly != nil {
		t.Errorf("the last is %v, and not the type without a price", last)
	}
	if w.Calls().Count(sandbox.Match{Service: sandbox.GitHub})+len(w.Calls().Writes()) > 0 {
		t.Errorf("it made the calls %v", w.Calls().Ops())
	}

	text := invoke(t, exitDone, "gpus").stdout
	mustContain(t, text, "too low", "start takes only the first 5: up to $1.052, twice the cheapest on demand")
	mustLack(t, text, "g6f", "g5g", "g4ad", "p3.")
	if widest := slices.Max(lo.Map(strings.Split(text, "\n"), func(line string, _ int) int { return len(line) })); widest > 100 {
		t.Errorf("a line has %d columns", widest)
	}
	mustLack(t, invoke(t, exitDone, "gpus", "--max-price", "0.6").stdout, "g4dn.2xlarge")
	mustContain(t, invoke(t, exitBadInput, "gpus", "--gpu", "l40").stderr, "did you mean L40S?")

	w.Inject(sandbox.Match{Op: "DescribeInstanceTypes", Region: "us-east-2"}, sandbox.Fault{Status: 403})
	partial := decoded[gpusDocument](t, invoke(t, exitFailed, "gpus", "--region", "all", "--json").stdout)
	if len(partial.Types) == 0 || len(partial.Errors) != 1 {
		t.Errorf("with one region closed it gave %+v", partial)
	}
}

func TestGPUsShowsNoEurosAsDollars(t *testing.T) {
	newWorld(t, sandbox.Options{Regions: []string{"eusc-de-east-1"}})
	text := invoke(t, exitDone, "gpus", "--gpu", "L4", "--region", "eusc-de-east-1").stdout
	mustContain(t, text, "0.8048 EUR")
	mustLack(t, text, "$")
	mustContain(t, invoke(t, exitDone, "gpus", "--region", "eusc-de-east-1", "--json").stdout, `"hourly_usd": null`, `"hourly": 0.526`, `"currency": "EUR"`)
}

// BenchmarkGPUs lists every GPU in all regions, over loopback with nothing cached. A new account has 17 regions, and can turn on as many again.
func BenchmarkGPUs(b *testing.B) {
	for _, count := range []int{17, 34} {
		b.Run(fmt.Sprint("regions=", count), func(b *testing.B) {
			regions := lo.Times(count, func(i int) string { return fmt.Sprint("us-east-", i+1) })
			for b.Loop() {
				w := sandboxtest.Listen(b, sandbox.Options{Regions: regions, Latency: 50 * time.Millisecond, Throttle: true})
				for _, variable := range append(w.Env(), "RUNNER_TOOL_CACHE="+b.TempDir()) {
					name, value, _ := strings.Cut(variable, "=")
					b.Setenv(name, value)
				}
				var remarks strings.Builder
				if code := newApp(io.Discard, &remarks).run(b.Context(), []string{"gpus", "--region", "all"}); code != exitDone || remarks.Len() > 0 {
					b.Fatalf("it exited %d:\n%s", code, &remarks)
				}
				b.ReportMetric(float64(w.Calls().Count(sandbox.Match{Op: "GetProducts"})), "pricing-calls")
			}
		})
	}
}
