// Package status says why jobs wait for their pools. serve publishes a [Notice] of what only it can know, and
// [Read] joins that to GitHub's queue and EC2's machines. So anybody can ask, with no way in to serve.
package status

// Reason is why a job waits.
type Reason string

// The reasons.
const (
	Booting      Reason = "booting" // a machine is on its way
	MaxMachines  Reason = "max-machines"
	NoCapacity   Reason = "no-capacity"
	Quota        Reason = "quota"
	Budget       Reason = "budget"
	FailedBoots  Reason = "failed-boots"
	UnusedIdlers Reason = "unused-machines" // machines idled out, or lost their runners, while GitHub's count asked for them
	Error        Reason = "error"
	Labels       Reason = "labels" // the job names a pool, or nearly does, but no pool has all its labels
	NotServed    Reason = "not-served"
)

// Reasons lists them all, for metrics that should start at zero.
var Reasons = []Reason{Booting, MaxMachines, NoCapacity, Quota, Budget, FailedBoots, UnusedIdlers, Error, Labels, NotServed}

// publicAdvice can be shown to anybody who can read the repository. It has no amounts, no ids and no text of AWS's.
var publicAdvice = map[Reason]string{
	MaxMachines:  "Its pool is full, or paused. It starts when the pool has room: wait, or raise the pool's max-machines.",
	NoCapacity:   "EC2 has no capacity for its pool just now. It starts when there is some: wait, or give the pool more types or regions.",
	Quota:        "The AWS account's quota has no room for another machine. Wait for one to end, or have the quota raised.",
	Budget:       "The month's budget has no room for another machine. Have the budget raised, or wait for next month.",
	FailedBoots:  "Its pool's machines fail to boot. Have the pool's image, network and pre-runner-script checked.",
	UnusedIdlers: "Its pool's last machines got no job from GitHub, so new ones are launched slowly. Cancel the run and start it again.",
	Error:        "Its pool cannot launch machines. Tell whoever runs runnerctl.",
	NotServed:    "Its pool does not get it from GitHub. Have it checked that the pool exists, and that its runner group admits this workflow.",
}

// PublicAdvice gives the reason and the fix, for the job's commit.
func (w WaitingJob) PublicAdvice() string {
	if w.Reason == Labels { // the detail has nothing but labels
		return "Its runs-on fits no pool, since " + w.Detail + "."
	}
	return publicAdvice[w.Reason]
}
