package launch

import (
	"context"
	"fmt"
	"time"

	"github.com/runnerctl/runnerctl/internal/report"
)

const (
	// rollbackReserve is kept of the credentials' life for a rollback.
	rollbackReserve = time.Minute
	// lastAttemptReserve is kept, beside the boot timeout, for the last launch
	// call, the rollback, and the age that the credentials had when we got them.
	lastAttemptReserve = 5 * time.Minute

	longerSession = "In a workflow, raise role-duration-seconds and set AWS_CREDENTIAL_EXPIRATION; see docs/launching.md"
)

// waitLimit ends a launch's waits while its credentials still allow a rollback.
type waitLimit struct {
	plan
	longestBoot   time.Duration
	capacityUntil time.Time // the end of CapacityTimeout
}

func newWaitLimit(p plan) waitLimit {
	w := waitLimit{plan: p, capacityUntil: time.Now().Add(p.req.CapacityTimeout)}
	for _, c := range p.candidates {
		w.longestBoot = max(w.longestBoot, c.BootTimeout)
	}
	return w
}

// left returns how much of a wait until then remains. Where the credentials allow less, cutShort says so.
func (w waitLimit) left(ctx context.Context, until time.Time) (left time.Duration, cutShort string) {
	left = time.Until(until)
	if left <= 0 {
		return 0, ""
	}
	expiry := w.aws.CredentialsExpiry(ctx)
	allowed := expiry.At.Sub(w.aws.Now()) - w.longestBoot - lastAttemptReserve
	if expiry.At.IsZero() || allowed >= left {
		return left, ""
	}
	verb := "may expire"
	if expiry.Certain {
		verb = "expire"
	}
	return max(allowed, 0), fmt.Sprintf("the AWS credentials %s at %s, and a later machine could not be rolled back. %s",
		verb, report.Time(expiry.At), longerSession)
}

// warnOfShortCredentials says at the outset that CapacityTimeout cannot be used in full.
func (w waitLimit) warnOfShortCredentials(ctx context.Context) {
	if left, cutShort := w.left(ctx, w.capacityUntil); cutShort != "" {
		w.req.Log.Warn("--capacity-timeout is cut to %s, since %s", report.Span(left), cutShort)
	}
}

// beforeExpiry returns a context that ends while the credentials still allow a
// rollback. A guess at their expiry is no reason to give up a booting machine.
func (w waitLimit) beforeExpiry(ctx context.Context) (context.Context, context.CancelFunc) {
	expiry := w.aws.CredentialsExpiry(ctx)
	if !expiry.Certain {
		return ctx, func() {}
	}
	return context.WithTimeoutCause(ctx, expiry.At.Sub(w.aws.Now())-rollbackReserve,
		fmt.Errorf("the launch was given up while it could still be rolled back, since the AWS credentials expire at %s. %s",
			report.Time(expiry.At), longerSession))
}
