package serve

import (
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/status"
)

func needing(gb int, market cloud.Market) func(*cloud.Spec) {
	return func(s *cloud.Spec) { s.Need, s.Market = cloud.Need{GPUMemoryGB: gb}, market }
}

func TestAChangeOfPricesReplacesNoWarmMachineAndAChangeOfNeedDoes(t *testing.T) {
	play(t, func(w *world) {
		w.serve()
		w.wait(10 * time.Minute)
		w.SetSpotPrice("us-east-1", "g6.xlarge", 5) // beyond the limit, too
		w.wait(time.Hour)
		expect(w, "machines after the price has moved", len(w.Instances()), 1)

		w.queue("gpu", 1, time.Hour)
		w.wait(5 * time.Minute)
		expect(w, "the next machine", w.Instances()[1].Launch().Type, "g6.2xlarge")
		expect(w, "lines that give its price", len(w.lines("chose g6.2xlarge")), 1)

		w.edit(gpu(3, 1).with(needing(48, cloud.Spot)))
		w.wait(10 * time.Minute)
		expect(w, "the first idle machine has ended", w.Instances()[1].Ended(), true)
		expect(w, "the one in its place", w.Instances()[2].Launch().Type, "g6e.xlarge")
	}, gpu(3, 1).with(needing(24, cloud.Spot)))
}

func TestAPoolWithoutQuotaMakesNoLaunchCallAndSoonSeesItRaised(t *testing.T) {
	play(t, func(w *world) {
		w.SetQuota("us-east-1", sandbox.QuotaOnDemandG, 0)
		// The world learns of a full quota from launch calls, and here there are none.
		quotaRaised := w.After(sandbox.Match{Op: "GetServiceQuota"}, func(c sandbox.Call) { w.truths.note("", status.Quota, c.Time) })
		w.serve()
		j := w.queue("gpu", 1, time.Minute)[0]
		w.wait(11 * time.Minute)
		expect(w, "the reason", w.reasonOf(j).Reason, status.Quota)
		expect(w, "launch calls", w.Calls().Count(launchCall), 0)

		w.SetQuota("us-east-1", sandbox.QuotaOnDemandG, 8)
		quotaRaised()
		w.waitForJobs(6 * time.Minute)
	}, gpu(3, 0).with(needing(24, cloud.OnDemand)))
}

func TestAHundredPoolsShareTheirReadsOfTheCataloguePricesAndQuotas(t *testing.T) {
	t.Parallel()
	pools := manyPools(100, gpu(3, 0))
	for i := range pools {
		pools[i] = pools[i].with(needing([]int{16, 24, 48}[i%3], cloud.SpotFirst))
	}
	playIn(t, benchOptions, func(w *world) {
		w.watch, w.truths.every = 5*time.Minute, time.Hour
		w.serve()
		w.wait(25 * time.Minute) // three plans of each
		// Each of the three needs may have a call for prices, and there are five quotas.
		for op, most := range map[string]int{
			"DescribeInstanceTypes": 1, "DescribeInstanceTypeOfferings": 1, "GetProducts": 3 + 1, "DescribeSpotPriceHistory": 3 * 2, "GetServiceQuota": 5 * 3,
		} {
			if calls := w.Calls().Count(sandbox.Match{Op: op}); calls == 0 || calls > most {
				t.Errorf("%d calls of %s, want 1 to %d", calls, op, most)
			}
		}
		expect(w, "plans that failed", len(w.lines("cannot plan")), 0)
	}, pools...)
}

func BenchmarkOneJobByNeed(b *testing.B) {
	w := newWorld(b, benchOptions, []pool{gpu(100, 0).with(needing(24, cloud.SpotFirst))})
	b.Cleanup(w.close)
	w.setBoot(sandbox.Boot{After: time.Second})
	w.serve()
	w.wait(step)
	var toLaunch time.Duration
	for b.Loop() {
		w.ResetCalls()
		j := w.queue("gpu", 1, time.Hour)[0]
		toLaunch += w.accepted(1, launchCall).Sub(j.queued)
		j.Finish(sandbox.Success)
		w.accepted(1, terminateCall)
	}
	b.ReportMetric(toLaunch.Seconds()/float64(b.N), "s-to-launch")
}
