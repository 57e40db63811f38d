package launch

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/internal/awserr"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/progress"
	"github.com/runnerctl/runnerctl/internal/report"
)

// Only a launch waits for an outage to end. The clients give up within seconds,
// so that a pass, a stop and a rollback are never held up.
const longestOutage, outagePause = time.Minute, 3 * time.Second

// response is an error that holds an answer from GitHub or AWS.
type response interface {
	error
	HTTPStatusCode() int
}

// IsOutage reports whether a service failed in a way that usually passes. An
// unknown host, a refused connection and a bad certificate usually do not.
func IsOutage(err error) bool {
	if answer, ok := errors.AsType[response](err); ok && answer.HTTPStatusCode() >= http.StatusBadRequest {
		return answer.HTTPStatusCode() >= http.StatusInternalServerError
	}
	if awserr.NeedsCredentials(err) { // the search for them ends in a timeout
		return false
	}
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return !dns.IsNotFound
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op == "read" || op.Op == "write" || op.Timeout()
	}
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// waitOutOutage repeats a step for as long as all that is wrong with it is a short outage.
func waitOutOutage(ctx context.Context, log *progress.Log, step func() error) error {
	giveUp := time.Now().Add(longestOutage)
	for {
		err := step()
		problems := report.Errors(err)
		lasting := slices.ContainsFunc(problems, func(err error) bool { return !IsOutage(err) })
		if err == nil || lasting || ctx.Err() != nil || time.Now().After(giveUp) {
			return err
		}
		if log.FirstTime("an outage") {
			log.Warn("%v (still trying, for up to %s)", problems[0], report.Span(longestOutage))
		}
		if err := pace.Pause(ctx, outagePause); err != nil {
			return err
		}
	}
}
