package reconcile

import (
	"time"

	"github.com/runnerctl/runnerctl/cloud"
)

// Policy is the user's side of the rules. Start from DefaultPolicy: the zero
// Policy ends nothing but expired and stopped machines.
type Policy struct {
	// OfflineTimeout is how long a runner must be seen offline.
	OfflineTimeout time.Duration
	// MaxTerminations bounds what one pass ends on the word of GitHub or
	// CloudWatch, in case that word is wrong about everything at once.
	MaxTerminations int

	// MinCPU, in percent, ends a machine that has stayed below it for
	// MinCPUFor, even in the middle of a job. Zero turns the rule off.
	MinCPU    float64
	MinCPUFor time.Duration

	// AdoptedIdleTimeout stands in for the tag that adopted machines lack.
	AdoptedIdleTimeout time.Duration
}

// DefaultPolicy returns the policy of `runnerctl reconcile` with no flags.
func DefaultPolicy() Policy {
	return Policy{OfflineTimeout: 5 * time.Minute, MaxTerminations: 100, AdoptedIdleTimeout: cloud.DefaultIdleTimeout}
}

// cpuLag is how far CloudWatch's newest sample may trail the present.
const cpuLag = 2 * cloud.CPUPeriod

func (p Policy) watchesCPU() bool { return p.MinCPU > 0 && p.MinCPUFor > 0 }

// quiet reports whether an unbroken series of samples, newest first, reaches
// the present and stays below the minimum for long enough. A gap is not quiet.
func (p Policy) quiet(samples []cloud.CPUSample, now time.Time) bool {
	if !p.watchesCPU() || len(samples) == 0 {
		return false
	}
	until := samples[0].Start.Add(cloud.CPUPeriod)
	if now.Sub(until) > cpuLag {
		return false
	}
	if until.After(now) {
		until = now // the newest period is still open
	}
	from := until
	for _, sample := range samples {
		if sample.Percent >= p.MinCPU || from.Sub(sample.Start) > cloud.CPUPeriod {
			return false
		}
		from = sample.Start
		if until.Sub(from) >= p.MinCPUFor {
			return true
		}
	}
	return false
}
