package launch

import (
	"context"
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/runner"
)

const (
	// handover is how long a machine is left to whoever launched or claimed it.
	// GitHub does not show their job until their start job has finished.
	handover = 2 * time.Minute
	// claimLag is allowed for a claim to reach the machine's guard.
	claimLag = time.Minute

	// EC2 has no conditional write. So a claim is written within claimWithin of seeing the machine
	// unclaimed, and read back after claimSettle. A rival's claim, or an ending, has shown by then.
	claimWithin, claimSettle = 3 * time.Second, 4 * time.Second
)

// reuser takes idle machines in place of new ones. Any failure only means that a machine is launched.
type reuser struct{ plan }

func (r reuser) claimIdle(ctx context.Context) (reused []Started) {
	req := r.req
	if !req.ReuseIdle {
		return nil
	}
	found, err := r.aws.List(ctx, req.Regions, cloud.Query{Scope: req.Scope.String(), Label: r.label, Shape: req.Shape})
	req.Log.OptionalError(ctx, err)
	machines := found.Machines
	slices.SortStableFunc(machines, func(a, b cloud.Machine) int { return b.Deadline.Compare(a.Deadline) })
	observer := evidence.NewObserver(r.github)
	for idle := r.idle(ctx, observer, machines, r.isUnclaimed); len(idle) > 0 && len(reused) < req.Count; {
		wanted := idle[:min(len(idle), req.Count-len(reused))]
		idle = idle[len(wanted):]
		for _, m := range r.idle(ctx, observer.Again(), r.claim(ctx, wanted), func(*evidence.Reading) bool { return true }) {
			req.Log.Phase("reusing %s, which is idle and has %s left", m.ID, report.Span(m.Deadline.Sub(r.aws.Now())))
			reused = append(reused, Started{Machine: m, Reused: true, Price: r.priceOf(ctx, m)})
		}
	}
	return reused
}

// idle returns the machines that fit the request, are online without a job, and pass the test.
func (r reuser) idle(ctx context.Context, observer *evidence.Observer, machines []cloud.Machine, test func(*evidence.Reading) bool) (idle []cloud.Machine) {
	readings := readingsOf(r.req.Scope, slices.DeleteFunc(machines, func(m cloud.Machine) bool { return !r.fits(m) }))
	observer.ReadInFull(ctx, readings)
	for _, reading := range readings {
		r.req.Log.OptionalError(ctx, reading.Unknown)
		use := ending.InUse(reading, ending.Caller{}, r.aws.Now())
		if reading.Online() && !use.Has(ending.Working|ending.Busy|ending.Held|ending.Unknown) && test(reading) {
			idle = append(idle, *reading.Machine)
		}
	}
	return idle
}

func (r reuser) fits(m cloud.Machine) bool {
	return m.Managed() && m.Damage == nil && m.State == cloud.Running && m.Ended == "" &&
		m.ManyJobs && (m.Shared || m.Run.RunRef == r.req.Workflow.Run) &&
		m.MetadataTags && // or its guard would never learn of the claim
		m.Drain.IsZero() && m.Deadline.Sub(r.aws.Now()) >= r.req.MinTimeLeft
}

// isUnclaimed is false for a machine that another job is about to use, or that may end before a claim reaches it.
func (r reuser) isUnclaimed(reading *evidence.Reading) bool {
	m, last, now := reading.Machine, reading.Last, r.aws.Now()
	use := ending.InUse(reading, ending.Caller{}, now)
	if reading.Claimer().ID == 0 { // nothing shows when such a claimer has given up, so it gets only the handover
		use &^= ending.Claimed
	}
	idleSince := cloud.Later(m.Created, m.Claimed)
	if last != nil && !last.Completed.Before(idleSince) {
		idleSince = last.Completed
	} else if now.Sub(idleSince) < handover {
		return false
	}
	// A new claim would overwrite the retries that the last claimer's failed job may be owed.
	owedRetry := last != nil && last.Conclusion != runner.Success && m.Claim.Retries > 0 && reading.Claimer() != r.req.Workflow.Run
	// Skip a machine near its idle timeout. One that is far past it must have had a job that was not seen.
	aboutToEnd := now.Sub(idleSince.Add(m.IdleTimeout)).Abs() < min(claimLag, m.IdleTimeout/4)
	return use == ending.Free && !owedRetry && !aboutToEnd
}

// claim returns, freshly read, the machines on which this launch's claim stands.
func (r reuser) claim(ctx context.Context, machines []cloud.Machine) []cloud.Machine {
	req := r.req
	claim := cloud.Claim{Nonce: nonce(), Run: req.Workflow.attempt(), StartJob: r.startJob, Retries: req.Retries, OnOOM: req.OnOOM}
	claimed := r.writeClaim(ctx, machines, claim)
	for _, err := range r.aws.ClearMark(ctx, claimed) {
		req.Log.OptionalError(ctx, err) // the reconciler counts from the later of mark and claim
	}
	if len(claimed) == 0 || pace.Pause(ctx, claimSettle) != nil {
		return nil
	}
	fresh, err := r.aws.Reread(ctx, claimed...)
	req.Log.OptionalError(ctx, err)
	return slices.DeleteFunc(fresh.Machines, func(m cloud.Machine) bool { return m.Claim.Nonce != claim.Nonce })
}

func (r reuser) writeClaim(ctx context.Context, seen []cloud.Machine, claim cloud.Claim) []cloud.Machine {
	log := r.req.Log
	writing, cancel := context.WithTimeout(ctx, claimWithin)
	defer cancel()
	fresh, err := r.aws.Reread(writing, seen...)
	log.OptionalError(ctx, err)
	machines := slices.DeleteFunc(fresh.Machines, func(m cloud.Machine) bool {
		return !slices.ContainsFunc(seen, func(old cloud.Machine) bool {
			return old.ID == m.ID && old.Claim == m.Claim && old.Claimed.Equal(m.Claimed)
		})
	})
	failures := r.aws.Claim(writing, machines, claim)
	return slices.DeleteFunc(machines, func(m cloud.Machine) bool {
		log.OptionalError(ctx, failures[m.ID])
		return failures[m.ID] != nil
	})
}
