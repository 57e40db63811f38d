package launch

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/budget"
	"github.com/runnerctl/runnerctl/internal/progress"
	"github.com/runnerctl/runnerctl/runner"
)

// A Request is a Spec that is Resolved, and who asks for it.
type Request struct {
	cloud.Spec
	Workflow  Workflow
	Bucket    Bucket // nil where there is none
	Allowance budget.Allowance
	Log       *progress.Log
	// Publish, where set, is given the result of a launch that has succeeded. If it
	// fails, the launch is rolled back, since nobody would know of the machines.
	Publish func(Result) error
}

// A Bucket carries what does not fit in a machine's user data.
type Bucket interface {
	// ShareBundle returns an address from which anyone can fetch the bundle, from now and for so long.
	ShareBundle(ctx context.Context, bundle []byte, now time.Time, lasts time.Duration) (url string, err error)
}

// Workflow is the job that asks for the launch. It is zero outside a workflow.
type Workflow struct {
	Run        runner.RunRef
	Attempt    int
	RunnerName string // of the runner that this job is on
	Cells      int    // in the job's matrix, where known
	Delegated  bool   // the job is all of a reusable workflow, whose caller gets its outputs
}

func (w Workflow) attempt() runner.RunAttempt {
	if w.Run.ID == 0 {
		return runner.RunAttempt{}
	}
	return runner.RunAttempt{RunRef: w.Run, Attempt: max(w.Attempt, 1)}
}

// awaitsEngine reports whether a machine is ready only once the engine has returned, even if its runner is online.
// An override may ask for things that Terraform does after the launch call.
func (r Request) awaitsEngine() bool { return r.TerraformOverride != "" }

// Shared reports whether the jobs of another run could ask for the machines.
func (r Request) Shared() bool {
	run := r.Workflow.Run
	numbers := strings.FieldsFunc(r.Label, func(c rune) bool { return c < '0' || c > '9' })
	private := r.Label == "" || slices.Contains(numbers, strconv.FormatInt(run.ID, 10))
	return !r.Scope.Contains(run.Repo) || len(r.ExtraLabels) > 0 || !private
}
