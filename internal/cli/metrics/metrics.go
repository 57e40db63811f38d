// Package metrics shows a watching reconciler to Prometheus and to health checks.
package metrics

import (
	"fmt"
	"math"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"

	"github.com/runnerctl/runnerctl/reconcile"
)

// Recorder keeps the figures of the passes so far.
type Recorder struct {
	registry *prometheus.Registry
	interval time.Duration

	machines *prometheus.GaugeVec
	ended    *prometheus.CounterVec
	passes   *prometheus.CounterVec
	reruns   prometheus.Counter
	hourly   prometheus.Gauge
	seconds  prometheus.Gauge
	clean    prometheus.Gauge

	// For serve.
	waits *prometheus.HistogramVec

	mu       sync.Mutex // also keeps a scrape from seeing half of a pass's figures
	lastPass time.Time
}

// New returns a Recorder for passes that begin at the given interval.
func New(interval time.Duration) *Recorder {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	m := &Recorder{
		registry: registry,
		interval: interval,
		lastPass: time.Now(),
		machines: with.NewGaugeVec(prometheus.GaugeOpts{Name: "runnerctl_machines", Help: "Machines in the last pass, by verdict."}, []string{"action", "reason"}),
		ended:    with.NewCounterVec(prometheus.CounterOpts{Name: "runnerctl_machines_ended_total", Help: "Machines ended, by rule."}, []string{"reason"}),
		passes:   with.NewCounterVec(prometheus.CounterOpts{Name: "runnerctl_passes_total", Help: "Passes: ok, or failed where something could not be read or done."}, []string{"result"}),
		reruns:   with.NewCounter(prometheus.CounterOpts{Name: "runnerctl_reruns_total", Help: "Runs retried or rescued."}),
		hourly:   with.NewGauge(prometheus.GaugeOpts{Name: "runnerctl_hourly_usd", Help: "What the running machines cost an hour; NaN if a price is unknown."}),
		seconds:  with.NewGauge(prometheus.GaugeOpts{Name: "runnerctl_pass_duration_seconds", Help: "How long the last pass took."}),
		clean:    with.NewGauge(prometheus.GaugeOpts{Name: "runnerctl_last_ok_pass_timestamp_seconds", Help: "When the last pass without a failure ended."}),
	}
	// Prometheus sees no increase in a counter that it has never seen at zero.
	m.passes.WithLabelValues("ok")
	m.passes.WithLabelValues("failed")
	for _, reason := range []reconcile.Reason{
		reconcile.Expired, reconcile.Stopped, reconcile.Quiet, reconcile.Finished, reconcile.Orphaned, reconcile.Offline, reconcile.Idle,
	} {
		m.ended.WithLabelValues(string(reason))
	}
	return m
}

// Record takes in a pass. hourly is nil where the fleet's price is unknown.
func (m *Recorder) Record(r reconcile.Report, hourly *float64, took time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lastPass = time.Now()
	m.seconds.Set(took.Seconds())
	m.hourly.Set(math.NaN())
	if hourly != nil {
		m.hourly.Set(*hourly)
	}
	m.machines.Reset()
	for _, v := range r.Machines {
		m.machines.WithLabelValues(string(v.Action), string(v.Reason)).Inc()
		if v.Action == reconcile.End && v.Err == nil && !r.DryRun {
			m.ended.WithLabelValues(string(v.Reason)).Inc()
		}
	}
	for _, run := range r.Runs {
		if run.Rerun && !r.DryRun {
			m.reruns.Inc()
		}
	}
	if len(r.Problems) > 0 {
		m.passes.WithLabelValues("failed").Inc()
		return
	}
	m.passes.WithLabelValues("ok").Inc()
	m.clean.SetToCurrentTime()
}

// Handler serves /metrics and /healthz. Health means that passes keep coming,
// not that they succeed: a restart would not mend an outage, a revoked token or a wrong setting.
func (m *Recorder) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(prometheus.GathererFunc(m.gather), promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		m.mu.Lock()
		silence := time.Since(m.lastPass)
		m.mu.Unlock()
		if silence > m.interval+reconcile.LongestPass+3*time.Minute {
			http.Error(w, fmt.Sprintf("no pass has ended for %s", silence.Round(time.Second)), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return mux
}

func (m *Recorder) gather() ([]*dto.MetricFamily, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.registry.Gather()
}
