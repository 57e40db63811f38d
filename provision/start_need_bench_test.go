package provision

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/sandboxtest"
)

// BenchmarkStartByNeed measures, over loopback with nothing cached, the time to the first launch call in three regions.
func BenchmarkStartByNeed(b *testing.B) {
	toLaunchCall := func(set func(*cloud.Spec)) time.Duration {
		r := &rig{t: b, World: sandboxtest.Listen(b, sandbox.Options{Latency: 50 * time.Millisecond, Throttle: true, Boot: sandbox.BootAfter(0)})}
		began := time.Now()
		r.connect(&http.Transport{})
		r.opts.Regions = threeRegions
		set(&r.opts.Spec)
		r.succeed()
		return r.Calls().Where(runInstances)[0].Time.Sub(began)
	}
	var byType, byNeed time.Duration
	for b.Loop() {
		byType += toLaunchCall(func(s *cloud.Spec) { s.InstanceTypes = []string{"g6.xlarge"} })
		byNeed += toLaunchCall(func(s *cloud.Spec) { s.Need = need24GB })
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(byType.Seconds()/float64(b.N), "s-by-type")
	b.ReportMetric(byNeed.Seconds()/float64(b.N), "s-by-need")
}

// BenchmarkShortages starts a machine on demand in each of 200 shortages, in simulated time. It fails if a need does not get the cheapest that had capacity.
func BenchmarkShortages(b *testing.B) {
	const shortages = 200
	ways := []lo.Entry[string, func(*cloud.Spec)]{
		{Key: "two-types-in-one-region", Value: func(s *cloud.Spec) { s.InstanceTypes = []string{"g6.xlarge", "g5.xlarge"} }},
		{Key: "need-in-one-region", Value: func(s *cloud.Spec) { s.Need = need24GB }},
		{Key: "need-in-three-regions", Value: func(s *cloud.Spec) { s.Need, s.Regions = need24GB, threeRegions }},
	}
	for _, full := range []float64{0.5, 0.8, 0.95} {
		for _, way := range ways {
			b.Run(fmt.Sprintf("full=%v/%s", full, way.Key), func(b *testing.B) {
				var paid []float64
				// synctest takes only a *testing.T.
				test := testing.InternalTest{Name: b.Name(), F: func(t *testing.T) {
					paid = lo.Compact(lo.Times(shortages, func(seed int) float64 { return startInShortage(t, uint64(seed), full, way.Value) }))
				}}
				for b.Loop() {
					if !testing.RunTests(func(_, _ string) (bool, error) { return true, nil }, []testing.InternalTest{test}) {
						b.FailNow()
					}
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(float64(len(paid)), "starts-of-200")
				b.ReportMetric(lo.Mean(paid), "mean-usd-an-hour")
			})
		}
	}
}
