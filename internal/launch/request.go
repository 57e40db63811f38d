package launch

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/runnerctl/runnerctl/runner"
)

// A Request is the settings of a launch that mean the same on any cloud. Every default
// has been filled in. provision.StartOptions describes the fields that it shares.
type Request struct {
	Scope     runner.Scope
	ServerURL string
	Workflow  Workflow
	Regions   []string

	Count       int
	Label       string
	ExtraLabels []string
	RunnerGroup string
	ManyJobs    bool
	Guest       Guest
	Bucket      Bucket // nil where there is none

	// FromPool names the pool whose settings these are. MaxMachines then counts only the machines launched with it.
	FromPool string

	ReuseIdle   bool
	MinTimeLeft time.Duration
	Shape       string // machines of equal shape can stand in for each other

	CapacityTimeout, MaxLifetime, IdleTimeout time.Duration
	MaxMachines, Retries                      int
	OnOOM                                     string

	Scheduled   bool // the Creator gives each machine a schedule
	AwaitCreate bool // a machine is ready only once Create has returned, even if its runner is online
	Force       bool

	Log     *Log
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

// Guest is what the machine does for its jobs. The fields are those of guest.Config.
type Guest struct {
	User            string
	PreRunnerScript string
	Proxy, NoProxy  string
	SwapMiB         int
	StopNotice      time.Duration
	StallTimeout    time.Duration
	SkipGPUCheck    bool // for an image whose jobs install the driver

	Scratch       bool
	Pull          string // container images, separated by commas
	NoUsage       bool
	HoldOnFailure time.Duration
}

func (w Workflow) attemptURL() string {
	if w.Run.ID == 0 {
		return ""
	}
	return w.Run.URL(max(w.Attempt, 1))
}

// Shared reports whether the jobs of another run could ask for the machines.
func (r Request) Shared() bool {
	run := r.Workflow.Run
	numbers := strings.FieldsFunc(r.Label, func(c rune) bool { return c < '0' || c > '9' })
	private := r.Label == "" || slices.Contains(numbers, strconv.FormatInt(run.ID, 10))
	return !r.Scope.Contains(run.Repo) || len(r.ExtraLabels) > 0 || !private
}
