package runner

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/google/go-github/v57/github"
)

// Status is the status of a run or a job.
type Status string

// The statuses of runs and jobs.
const (
	Requested  Status = "requested"
	Pending    Status = "pending" // on a concurrency group
	Waiting    Status = "waiting" // on an environment's approval
	Queued     Status = "queued"
	InProgress Status = "in_progress"
	Completed  Status = "completed"
)

// Conclusion is how a run or a job ended.
type Conclusion string

// The conclusions that runnerctl tells apart.
const (
	Success   Conclusion = "success"
	Failure   Conclusion = "failure"
	Cancelled Conclusion = "cancelled"
	TimedOut  Conclusion = "timed_out"
)

// Run is a workflow run, as of its latest attempt.
type Run struct {
	ID         int64                  `json:"id"`
	Attempt    int                    `json:"run_attempt"`
	Status     Status                 `json:"status"`
	Conclusion Conclusion             `json:"conclusion"`
	Actor      struct{ Login string } `json:"actor"` // who set it off
}

func (r Run) id() int64 { return r.ID }

// Run reads one run. See ErrNotFound before taking it for deleted.
func (c *Client) Run(ctx context.Context, ref RunRef) (Run, error) { return readRun[Run](ctx, c, ref) }

func readRun[T any](ctx context.Context, c *Client, ref RunRef) (T, error) {
	run, _, err := get[T](ctx, c, call{ref.Repo, fmt.Sprintf("read run %d of", ref.ID), readActions, repeatable}, ref.path(""))
	return run, err
}

// Rerun starts a new attempt of a finished run: of the job with that id and
// all that depend on it or, where fromJob is 0, of every job. GitHub refuses
// with ErrRunState while the run is unfinished, which is what keeps two
// callers from both succeeding.
func (c *Client) Rerun(ctx context.Context, ref RunRef, fromJob int64) error {
	return c.rerun(ctx, ref, func(gh *github.Client) (*github.Response, error) {
		if fromJob != 0 {
			return gh.Actions.RerunJobByID(ctx, ref.Repo.Owner, ref.Repo.Repo, fromJob)
		}
		return gh.Actions.RerunWorkflowByID(ctx, ref.Repo.Owner, ref.Repo.Repo, ref.ID)
	})
}

// RerunFailed is Rerun, for the jobs that did not succeed and all that depend on them.
func (c *Client) RerunFailed(ctx context.Context, ref RunRef) error {
	return c.rerun(ctx, ref, func(gh *github.Client) (*github.Response, error) {
		return gh.Actions.RerunFailedJobsByID(ctx, ref.Repo.Owner, ref.Repo.Repo, ref.ID)
	})
}

func (c *Client) rerun(ctx context.Context, ref RunRef, send request) error {
	err := c.do(ctx, call{ref.Repo, fmt.Sprintf("re-run run %d of", ref.ID), writeActions, once}, send)
	if r, ok := errors.AsType[*refusal](err); ok && r.status == http.StatusForbidden && !r.forbidden {
		return fmt.Errorf("%w: %s", ErrRunState, r.message)
	}
	return err
}

// Cancel asks GitHub to cancel a run. It returns ErrRunState where the run has finished.
func (c *Client) Cancel(ctx context.Context, ref RunRef) error {
	// Never repeated: by the second try the run could be in its next attempt.
	what := call{ref.Repo, fmt.Sprintf("cancel run %d of", ref.ID), writeActions, once}
	err := c.do(ctx, what, func(gh *github.Client) (*github.Response, error) {
		return gh.Actions.CancelWorkflowRunByID(ctx, ref.Repo.Owner, ref.Repo.Repo, ref.ID)
	})
	if status(err) == http.StatusConflict {
		return ErrRunState
	}
	return err
}
