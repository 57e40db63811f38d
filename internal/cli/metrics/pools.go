package metrics

import (
	"math"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/internal/controller"
	"github.com/runnerctl/runnerctl/internal/status"
)

// waitBuckets, in seconds, span a warm machine, a boot, and a long wait for capacity.
var waitBuckets = []float64{2, 5, 10, 30, 60, 90, 120, 180, 300, 600, 1800, 3600, 4 * 3600}

var (
	listeningDesc = prometheus.NewDesc("runnerctl_pool_listening", "1 while this process has the pool's session.", []string{"pool"}, nil)
	stalledDesc   = prometheus.NewDesc("runnerctl_pool_stalled", "1 once the pool has been unable to serve for ten minutes. Alert on this.", []string{"pool"}, nil)
	waitingDesc   = prometheus.NewDesc("runnerctl_pool_jobs_waiting", "Jobs that wait for a machine, by reason.", []string{"pool", "reason"}, nil)
	machinesDesc  = prometheus.NewDesc("runnerctl_pool_machines", "Machines, by state.", []string{"pool", "state"}, nil)
	hourlyDesc    = prometheus.NewDesc("runnerctl_pool_hourly_usd", "What the pool's machines cost an hour; NaN if a price is unknown.", []string{"pool"}, nil)
)

// AddPools adds serve's figures. Call it before the controller runs.
func (m *Recorder) AddPools(c *controller.Controller) {
	m.waits = prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "runnerctl_pool_job_wait_seconds", Help: "From a job's being queued to its start.", Buckets: waitBuckets,
	}, []string{"pool"})
	for _, s := range c.Status() {
		m.waits.WithLabelValues(s.Name)
	}
	m.registry.MustRegister(m.waits, prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		for _, s := range c.Status() {
			collect(out, s)
		}
	}))
}

// JobStarted takes in one job's wait.
func (m *Recorder) JobStarted(pool string, waited time.Duration) {
	m.waits.WithLabelValues(pool).Observe(waited.Seconds())
}

func collect(out chan<- prometheus.Metric, s controller.Status) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, append([]string{s.Name}, labels...)...)
	}
	gauge(listeningDesc, lo.Ternary(s.Listening, 1.0, 0))
	gauge(stalledDesc, lo.Ternary(s.StalledSince.IsZero(), 0, 1.0))
	gauge(hourlyDesc, lo.FromPtrOr(s.Hourly, math.NaN()))
	for _, reason := range status.Reasons {
		gauge(waitingDesc, float64(s.Waiting[reason]), string(reason))
	}
	for _, state := range controller.States {
		gauge(machinesDesc, float64(s.Machines[state]), string(state))
	}
}
