package demo

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/ledger"
	"github.com/runnerctl/runnerctl/internal/sandbox/s3"
	"github.com/runnerctl/runnerctl/runner"
)

// workflow is one kind of work that the simulated team runs.
type workflow struct {
	name, job, instanceType string
	onDemand, spot          float64 // US dollars an hour; no spot price means that it never uses spot
	perDay                  float64
	nightly                 bool // it runs at weekends too
	length                  time.Duration
	gpuPercent              float64
	hold                    time.Duration // after a failure
}

var workflows = []workflow{
	{name: "Nightly training", job: "train", instanceType: "g5.12xlarge", onDemand: 5.672, spot: 2.31, perDay: 1, nightly: true, length: 6 * time.Hour, gpuPercent: 88},
	{name: "Pull request tests", job: "gpu-tests", instanceType: "g6.xlarge", onDemand: 0.805, perDay: 22, length: 28 * time.Minute, gpuPercent: 24},
	{name: "Hyperparameter sweep", job: "sweep", instanceType: "g5.xlarge", onDemand: 1.006, spot: 0.43, perDay: 9, length: 3 * time.Hour, gpuPercent: 71},
	{name: "Model evaluation", job: "eval", instanceType: "g6e.xlarge", onDemand: 1.861, perDay: 4, length: 80 * time.Minute, gpuPercent: 56, hold: 30 * time.Minute},
}

// BudgetUSD is the team's budget for a month.
const BudgetUSD = 1500.0

// Month returns the thirty days before now, and a ledger in a simulated bucket that has those and the month before them.
func Month(ctx context.Context, now time.Time) (*ledger.Ledger, cloud.Period, error) {
	until := now.UTC().Truncate(24 * time.Hour)
	month := cloud.Period{Since: until.AddDate(0, 0, -30), Until: until}
	l, err := ledger.Open(ctx, input.LedgerAddress{Bucket: s3.Name}, ledger.Options{AWS: s3.New(s3.Options{}).Config()})
	dice := rand.New(rand.NewPCG(1, 2))
	for day := month.Since.AddDate(0, 0, -31); day.Before(until) && err == nil; day = day.AddDate(0, 0, 1) {
		var entries []ledger.Entry
		for _, w := range workflows {
			runs, hours := w.perDay*(0.4+1.2*dice.Float64()), 12.0
			if w.nightly {
				runs, hours = w.perDay, 0
			} else if day.Weekday() == time.Saturday || day.Weekday() == time.Sunday {
				runs /= 6
			}
			for range int(runs) {
				entries = append(entries, w.machine(dice, day.Add(time.Duration((2+hours*dice.Float64())*float64(time.Hour)))))
			}
		}
		err = l.Record(ctx, day.Add(23*time.Hour), ledger.Closed, entries...)
	}
	return l, month, err
}

// machine makes up one machine's life. Most end themselves after their job.
func (w workflow) machine(dice *rand.Rand, launched time.Time) ledger.Entry {
	about := func(d time.Duration) time.Duration { return time.Duration(float64(d) * (0.6 + 0.8*dice.Float64())) }
	e := ledger.Entry{
		ID: fmt.Sprintf("i-0%016x", dice.Uint64()), Region: "us-east-1", Type: w.instanceType, Market: cloud.OnDemand,
		Scope: "github.com/acme/ml", Repo: "acme/ml", Workflow: w.name,
		Owner:     ledger.Owner{Run: fmt.Sprintf("https://github.com/acme/ml/actions/runs/%d/attempts/1", launched.Unix())},
		Prices:    ledger.Prices{Hourly: &w.onDemand, Disk: ledger.DiskHourly(cloud.Disk{SizeGiB: 150}), Address: new(0.005)},
		Requested: launched.Add(-about(20 * time.Second)), Launched: launched, Online: launched.Add(about(100 * time.Second)),
		HoldOnFailure: ledger.Seconds(w.hold.Seconds()),
	}
	if w.spot > 0 {
		e.Market, e.Hourly, e.OnDemand = cloud.Spot, &w.spot, &w.onDemand
	}
	job := ledger.Job{Name: w.job, Conclusion: runner.Success, Started: e.Online.Add(about(10 * time.Second))}
	job.Completed = job.Started.Add(about(w.length))
	end := ledger.End{At: job.Completed.Add(10 * time.Second), From: ledger.FromConsole, AllJobs: true, GPUPercent: new(w.gpuPercent * (0.9 + 0.2*dice.Float64()))}
	switch luck := dice.IntN(100); {
	case luck < 3:
		job.Conclusion, end.Reason, end.At = runner.Failure, ending.Finished, job.Completed.Add(about(2*time.Hour))
		end.Cause = []string{"disk-full", "out-of-memory", "kernel-panic"}[luck]
	case luck < 9 && w.spot > 0:
		job.Conclusion, end.StateReason, end.Cause = runner.Failure, cloud.SpotReclaim, "spot-reclaim"
	case luck < 9 && w.hold > 0:
		job.Conclusion, end.At = runner.Failure, job.Completed.Add(w.hold)
	case luck < 16 && !w.nightly: // its run was cancelled before the job came
		end.At, end.Cause, end.GPUPercent = e.Online.Add(cloud.DefaultIdleTimeout), "idle", nil
		e.End = &end
		return e
	case luck == 99:
		end.From, end.Estimated = ledger.FromJob, true
	}
	end.Jobs, e.End = []ledger.Job{job}, &end
	return e
}
