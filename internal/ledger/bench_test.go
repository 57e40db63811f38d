package ledger_test

import (
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/ledger"
	"github.com/runnerctl/runnerctl/internal/sandbox/s3"
)

// busyBucket serves, on loopback at 20 ms a call, so many machines over so many days that end at now. Each has three objects.
func busyBucket(b *testing.B, machines, days int, now time.Time) (*s3.Bucket, string) {
	var sample ledger.Entry
	data, err := os.ReadFile(filepath.Join(fixture, "log/2026-11-04/i-0a1b2c3d4e5f60001.closed.json"))
	if err != nil || json.Unmarshal(data, &sample) != nil {
		b.Fatal(err)
	}
	fast, slow := newBook(b), s3.New(s3.Options{Latency: 20 * time.Millisecond})
	writer, id := fast.open(), 0
	for d := range days {
		midnight := now.Truncate(day).AddDate(0, 0, d+1-days)
		var open, closed []ledger.Entry
		for ; id < machines*(d+1)/days; id++ {
			e := sample
			e.ID, e.Workflow, e.Launched, e.End = fmt.Sprintf("i-%017x", id), fmt.Sprint("workflow ", id%40), midnight, nil
			open = append(open, e)
			e.End = new(*sample.End)
			e.End.At = midnight.Add(time.Duration(1+id%20) * time.Minute)
			closed = append(closed, e)
		}
		fast.must(writer.Record(b.Context(), midnight, ledger.Closed, closed...))
		if d == days-1 {
			fast.must(writer.Record(b.Context(), midnight, ledger.Launch, open...))
			fast.must(writer.Record(b.Context(), midnight, ledger.Ending, closed...))
			break
		}
		// No reader asks for the log of a day that is rolled up, so it need not fill the benchmark's memory.
		fast.rollUp(midnight.Add(day + time.Hour))
		for key := range fast.Objects() {
			if strings.HasPrefix(key, "log/") {
				fast.Set(key, nil)
			}
		}
	}
	for key, data := range fast.Objects() {
		slow.Set(key, data)
	}
	server := httptest.NewServer(slow)
	b.Cleanup(server.Close)
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL_S3": server.URL, "AWS_ACCESS_KEY_ID": "sandbox", "AWS_SECRET_ACCESS_KEY": "sandbox", "AWS_REGION": "us-east-1",
		"AWS_PROFILE": "", "AWS_EC2_METADATA_DISABLED": "true",
	} {
		b.Setenv(name, value)
	}
	return slow, "s3://" + s3.Name
}

// BenchmarkBudget is the reading that --budget has `start` make beside its plan, at its worst: late on the month's last day.
func BenchmarkBudget(b *testing.B) {
	now := at("11-30 23:00:00")
	bucket, _ := busyBucket(b, 10_000, 30, now)
	for b.Loop() {
		l, err := ledger.Open(b.Context(), input.LedgerAddress{Bucket: s3.Name}, ledger.Options{})
		if err != nil {
			b.Fatal(err)
		}
		var spent cloud.Total
		_, err = l.Skim(b.Context(), cloud.Between(at("11-01 00:00:00"), now), func(e *ledger.Entry) { spent.Add(e.Billed(now).Cost(e.Hourly)) })
		if near(b, "the month's cost", spent.USD, 10_000*0.5*10.5/60); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(bucket.Calls(s3.Any))/float64(b.N), "calls/op")
}

// BenchmarkReport runs the real command over a year, and reads its peak memory from Linux's /proc.
func BenchmarkReport(b *testing.B) {
	binary := filepath.Join(b.TempDir(), "runnerctl")
	if out, err := exec.Command("go", "build", "-o", binary, "../../cmd/runnerctl").CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	for _, machines := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprint(machines), func(b *testing.B) {
			_, address := busyBucket(b, machines, 365, time.Now().UTC().Add(-day))
			var peak float64
			for b.Loop() {
				var out strings.Builder
				cmd := exec.Command(binary, "report", "--ledger", address, "--since", "2y", "--json", "--html", filepath.Join(b.TempDir(), "costs.html"))
				cmd.Stdout = &out
				peak = max(peak, runAndMeasure(b, cmd))
				if !strings.Contains(out.String(), fmt.Sprintf(`"machines": %d,`, machines)) {
					b.Fatalf("not every machine was counted:\n%s", &out)
				}
			}
			b.ReportMetric(peak, "peak-MB")
		})
	}
}

// runAndMeasure does not use the process's rusage, which counts the memory of the parent that started it.
func runAndMeasure(b *testing.B, cmd *exec.Cmd) (peakMB float64) {
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	done, highWater := make(chan error), regexp.MustCompile(`VmHWM:\s+(\d+) kB`)
	go func() { done <- cmd.Wait() }()
	for {
		select {
		case err := <-done:
			if err != nil || peakMB == 0 {
				b.Fatalf("%v, with a peak of %v MB", err, peakMB)
			}
			return peakMB
		case <-time.After(10 * time.Millisecond):
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
			if m := highWater.FindSubmatch(status); m != nil {
				kB, _ := strconv.ParseFloat(string(m[1]), 64)
				peakMB = kB * 1024 / 1e6
			}
		}
	}
}
