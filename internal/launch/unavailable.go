package launch

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/runnerctl/runnerctl/cloud/ec2"
)

// rememberRefusalsFor is how long later launches try a placement last after it lacked capacity.
const rememberRefusalsFor = 3 * time.Minute

// unavailablePlacements holds refusals, so that one machine's refusal spares the others a call.
type unavailablePlacements struct {
	mu       sync.Mutex
	refusals []*ec2.Refusal
}

func (u *unavailablePlacements) add(r *ec2.Refusal) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.refusals = append(u.refusals, r)
}

// find returns the latest refusal that rules the candidate out. One that waiting may mend counts only if it came since then.
func (u *unavailablePlacements) find(c ec2.Candidate, since time.Time) *ec2.Refusal {
	if c.Barred != nil {
		return c.Barred
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, r := range slices.Backward(u.refusals) {
		if r.RulesOut(c) && (r.Remedy != ec2.TryLater || !r.At.Before(since)) {
			return r
		}
	}
	return nil
}

// moveLast puts the candidates that were refused lately after the others, and forgets older refusals.
func (u *unavailablePlacements) moveLast(candidates []ec2.Candidate) []ec2.Candidate {
	u.mu.Lock()
	u.refusals = slices.DeleteFunc(u.refusals, func(r *ec2.Refusal) bool { return time.Since(r.At) > rememberRefusalsFor })
	u.mu.Unlock()
	var first, last []ec2.Candidate
	for _, c := range candidates {
		if u.find(c, time.Time{}) == nil {
			first = append(first, c)
		} else {
			last = append(last, c)
		}
	}
	return append(first, last...)
}

// EC2's bucket for RunInstances, in each region.
const launchBurst, launchesPerSecond = 5, 2

// regionGates pace the launch calls in each region.
type regionGates struct{ byRegion sync.Map }

type gate struct {
	turn chan struct{}
	pace *rate.Limiter
}

// admit waits for a turn to make a launch call. It returns false, and uses
// no turn, if another machine's refusal has ruled the candidate out meanwhile.
func (g *regionGates) admit(ctx context.Context, c ec2.Candidate, refused *unavailablePlacements, since time.Time) (bool, error) {
	stored, _ := g.byRegion.LoadOrStore(c.Region, gate{make(chan struct{}, 1), rate.NewLimiter(launchesPerSecond, launchBurst)})
	region := stored.(gate)
	select {
	case region.turn <- struct{}{}:
		defer func() { <-region.turn }()
	case <-ctx.Done():
		return false, ctx.Err()
	}
	if refused.find(c, since) != nil {
		return false, nil
	}
	return true, region.pace.Wait(ctx)
}
