//go:build lab && linux

package engine

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/terraform"
	"github.com/runnerctl/runnerctl/test/lab"
)

// BenchmarkLaunch times, from a standing start, the first launch call and each
// further one after a refusal. Every iteration runs the baseline and the engines
// back to back, so that the ratios hold on a machine whose load changes.
//
//	go test -tags lab -run '^$' -bench Launch -benchtime 5x ./test/engine
//
// The baseline is plain "init" and "apply" on the same module, which spares it
// the provider's retries and identity calls too. "cold" starts with an empty
// cache, as on a hosted runner; nothing is downloaded, by it or by the baseline.
// CPU time is that of the engine, Terraform and the provider, and not moto's.
func BenchmarkLaunch(b *testing.B) {
	for _, tool := range []string{"terraform", "tofu"} {
		b.Run(tool, func(b *testing.B) {
			binary := lab.Tool(b, tool)
			var plain, cold, warm timing
			for b.Loop() {
				plain.add(measure(b, func() func() { return baseline(b, binary) }))
				cache := b.TempDir()
				engine := func() func() {
					b.Setenv("RUNNER_TOOL_CACHE", cache)
					return launching(b, open(b, terraform.Options{Binary: binary}))
				}
				cold.add(measure(b, engine))
				warm.add(measure(b, engine))
			}
			b.ReportMetric(0, "ns/op")
			plain.first.report(b, "plain-first", nil)
			plain.further.report(b, "plain-refusal", nil)
			cold.first.report(b, "cold-first", &plain.first)
			warm.first.report(b, "warm-first", &plain.first)
			warm.further.report(b, "refusal", &plain.further)
		})
	}
	b.Run("ec2", func(b *testing.B) {
		var total timing
		for b.Loop() {
			total.add(measure(b, func() func() { return launching(b, direct(b)) }))
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(total.first.wall.Seconds()/float64(b.N), "first-s")
		b.ReportMetric(total.further.wall.Seconds()/float64(b.N), "refusal-s")
	})
}

type cost struct{ wall, cpu time.Duration }

func (c cost) report(b *testing.B, name string, baseline *cost) {
	b.ReportMetric(c.wall.Seconds()/float64(b.N), name+"-s")
	b.ReportMetric(c.cpu.Seconds()/float64(b.N), name+"-cpu-s")
	if baseline != nil {
		b.ReportMetric(c.wall.Seconds()/baseline.wall.Seconds(), name+"-ratio")
		b.ReportMetric(c.cpu.Seconds()/baseline.cpu.Seconds(), name+"-cpu-ratio")
	}
}

type timing struct{ first, further cost }

func (t *timing) add(u timing) {
	t.first = cost{t.first.wall + u.first.wall, t.first.cpu + u.first.cpu}
	t.further = cost{t.further.wall + u.further.wall, t.further.cpu + u.further.cpu}
}

// measure has an engine prepared, and refused three times. The clocks are read
// as each launch call reaches the proxy.
func measure(b *testing.B, prepare func() (attempt func())) timing {
	const further = 2
	aws := account(b)
	var start cost
	epoch := time.Now()
	calls := make(chan cost, 1+further)
	aws.Inject(lab.Fault{Action: "RunInstances", Refuse: noCapacity, When: func(call lab.Call) bool {
		calls <- cost{call.Time.Sub(epoch), cpuSoFar()}
		return true
	}})

	start.cpu = cpuSoFar()
	start.wall = time.Since(epoch)
	attempt := prepare()
	for range 1 + further {
		attempt()
	}
	if len(calls) != 1+further {
		b.Fatalf("%d launch calls, want %d", len(calls), 1+further)
	}
	first, _, last := <-calls, <-calls, <-calls
	return timing{
		first:   cost{first.wall - start.wall, first.cpu - start.cpu},
		further: cost{(last.wall - first.wall) / further, (last.cpu - first.cpu) / further},
	}
}

func launching(b *testing.B, engine launcher) (attempt func()) {
	return func() {
		if _, err := engine.Launch(b.Context(), plainOrder()); err == nil || !strings.Contains(err.Error(), noCapacity) {
			b.Fatalf("got %v, want a refusal", err)
		}
	}
}

func baseline(b *testing.B, binary string) (attempt func()) {
	dir := copyModule(b)
	spec := plainOrder()
	vars, err := json.Marshal(map[string]any{
		"region": spec.Region, "image": spec.Image, "instance_type": spec.Type,
		"disk":          map[string]any{"size": spec.Disk.SizeGiB, "type": spec.Disk.Type},
		"metadata_tags": true, "user_data": userDataBase64,
		"tags": map[string]string{"runnerctl:schema": "1", "Name": "gpu"},
	})
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, "terraform.tfvars.json"), vars, 0o600)
	}
	if err != nil {
		b.Fatal(err)
	}
	run := func(want string, args ...string) {
		cmd := exec.Command(binary, args...)
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); !strings.Contains(string(out), want) {
			b.Fatalf("%v: %v\n%s", args, err, out)
		}
	}
	run("successfully initialized", "init", "-no-color")
	return func() { run(noCapacity, "apply", "-no-color", "-auto-approve") }
}
