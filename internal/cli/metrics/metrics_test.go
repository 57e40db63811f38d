package metrics_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/runnerctl/runnerctl/internal/cli/metrics"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/reconcile"
)

func TestHealthFailsWhenPassesStopAndNotWhenTheyFail(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		recorder := metrics.New(time.Minute)
		expect := func(want int) {
			t.Helper()
			reply := httptest.NewRecorder()
			if recorder.Handler().ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/healthz", nil)); reply.Code != want {
				t.Errorf("got %d, want %d", reply.Code, want)
			}
		}
		expect(http.StatusOK)
		time.Sleep(20 * time.Minute)
		expect(http.StatusServiceUnavailable)
		recorder.Record(reconcile.Report{Remarks: report.Remarks{Problems: []error{errors.New("GitHub is down")}}}, nil, time.Second)
		expect(http.StatusOK)
	})
}

func TestCountersShowAtZeroBeforeTheirFirstIncrease(t *testing.T) {
	reply := httptest.NewRecorder()
	metrics.New(time.Minute).Handler().ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for _, line := range []string{`runnerctl_passes_total{result="failed"} 0`, `runnerctl_machines_ended_total{reason="expired"} 0`} {
		if !strings.Contains(reply.Body.String(), line) {
			t.Errorf("%s is missing", line)
		}
	}
}
