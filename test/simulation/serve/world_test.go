package serve

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/runnerctl/runnerctl/internal/sandbox/connect"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/controller"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/runner"
)

const (
	bootTime    = 90 * time.Second
	bootTimeout = 10 * time.Minute
	idleTimeout = 15 * time.Minute
	maxLifetime = 2 * time.Hour

	// step is how often the guards, the jobs and the invariants are looked at.
	step = 5 * time.Second

	reloadEvery = 20 * time.Second
	// lateCallLag is how long after its caller has hung up a call takes effect.
	lateCallLag = 4 * time.Second
)

// pool is one entry of a pools file.
type pool struct {
	name string
	controller.Limits
	change    func(*cloud.Spec) // where set
	budgetUSD *float64
}

func gpu(maxMachines, warm int) pool {
	return pool{name: "gpu", Limits: controller.Limits{MaxMachines: maxMachines, Warm: warm}}
}

// with returns the pool with one more change to its settings.
func (p pool) with(change func(*cloud.Spec)) pool {
	earlier := p.change
	p.change = func(s *cloud.Spec) {
		if earlier != nil {
			earlier(s)
		}
		change(s)
	}
	return p
}

func inRegions(regions ...string) func(*cloud.Spec) {
	return func(s *cloud.Spec) { s.Regions = regions }
}
func ofType(name string) func(*cloud.Spec) {
	return func(s *cloud.Spec) { s.InstanceTypes = []string{name} }
}
func labelled(labels ...string) func(*cloud.Spec) {
	return func(s *cloud.Spec) { s.ExtraLabels = labels }
}

// world is the sandbox, and what would act in it without us. Only the test's goroutine changes it, apart from what mu guards.
type world struct {
	*sandbox.World
	t     testing.TB
	pools []pool // as the file has them, and changed only by edit
	// These apply to the copies that are started from then on.
	scope  runner.Scope
	asApp  bool
	watch  time.Duration
	adjust func(*controller.Options)

	began     time.Time
	copies    []*process
	jobs      []*job // those that have not finished
	machines  []*machine
	promises  promises
	truths    truths
	lateCalls sync.WaitGroup

	mu       sync.Mutex
	launched []*sandbox.Instance // since the last step
	boot     sandbox.Boot
	log      []string
	file     []controller.Pool // pools, resolved; nil until it is read
	spending spending
	renewals int // of the AWS key
}

// job is one that will take so long once it has started.
type job struct {
	*sandbox.Job
	label    string
	takes    time.Duration
	result   sandbox.Conclusion
	queued   time.Time
	started  time.Time
	stranded bool
}

func (j *job) waited() time.Duration { return j.started.Sub(j.queued) }

// play runs the test in a new world, which begins at midnight UTC on Saturday 1 January 2000.
func play(t *testing.T, test func(*world), pools ...pool) {
	t.Helper()
	t.Parallel()
	playIn(t, sandbox.Options{}, test, pools...)
}

func playIn(t *testing.T, opts sandbox.Options, test func(*world), pools ...pool) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, opts, pools)
		defer w.close()
		test(w)
	})
}

func newWorld(t testing.TB, opts sandbox.Options, pools []pool) *world {
	w := &world{t: t, pools: pools, scope: connect.Repo, watch: 30 * time.Second, boot: sandbox.Boot{After: bootTime}, promises: newPromises()}
	opts.Boot = func(i *sandbox.Instance) sandbox.Boot {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.launched = append(w.launched, i)
		return w.boot
	}
	w.World = sandbox.New(opts)
	w.began = w.Now()
	w.watchTruths()
	w.SetQuota("us-east-2", sandbox.QuotaOnDemandG, 100_000)
	w.SetQuota("us-east-1", sandbox.QuotaOnDemandG, 100_000)
	return w
}

func (w *world) close() {
	for _, p := range w.copies {
		p.kill()
	}
	w.lateCalls.Wait()
	if w.t.Failed() || *onlyHistory > 0 {
		w.t.Logf("the log:\n%s", strings.Join(w.lines(""), "\n"))
	}
}

// edit changes the pools file.
func (w *world) edit(pools ...pool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pools, w.file, w.promises.editedAt = pools, nil, w.Now()
}

func (w *world) poolsFile() []controller.Pool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, entry := range w.pools[len(w.file):] {
		spec := cloud.Spec{
			Scope: w.scope, Regions: []string{"us-east-1"}, Label: entry.name, Engine: cloud.EC2,
			MaxLifetime: maxLifetime, BootTimeout: bootTimeout, IdleTimeout: idleTimeout, SchedulerRole: schedulerRole,
		}
		if entry.change != nil {
			entry.change(&spec)
		}
		w.file = append(w.file, controller.Pool{Name: entry.name, Limits: entry.Limits, BudgetUSD: entry.budgetUSD, Spec: spec.Resolved()})
	}
	return w.file
}

func (w *world) accessKey() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return fmt.Sprint("AKIASANDBOX", w.renewals)
}

func (w *world) renewKey() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.renewals++
}

func (w *world) setBoot(boot sandbox.Boot) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.boot = boot
}

func (w *world) tell(format string, args ...any) {
	line := fmt.Sprintf("%9s  %s", w.Now().Sub(w.began).Round(time.Second), fmt.Sprintf(format, args...))
	w.mu.Lock()
	defer w.mu.Unlock()
	w.log = append(w.log, line)
}

// lines returns those of the log that have the text in them.
func (w *world) lines(text string) []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.log), func(line string) bool { return !strings.Contains(line, text) })
}

// queue adds jobs that will succeed, each in a run of its own.
func (w *world) queue(label string, count int, takes time.Duration) (jobs []*job) {
	for range count {
		jobs = append(jobs, w.queueIn(w.AddRun(sandbox.RunSpec{}), "train", takes, label))
	}
	return jobs
}

func (w *world) queueIn(run *sandbox.Run, name string, takes time.Duration, labels ...string) *job {
	j := &job{Job: run.AddJob(sandbox.JobSpec{Name: name, Labels: labels}), label: labels[0], takes: takes, result: sandbox.Success, queued: w.Now()}
	w.jobs = append(w.jobs, j)
	return j
}

func (w *world) wait(d time.Duration) {
	w.t.Helper()
	for until := w.Now().Add(d); w.Now().Before(until); {
		time.Sleep(min(step, until.Sub(w.Now())))
		w.advance()
	}
}

// waitFor fails the test unless it comes true in time.
func (w *world) waitFor(what string, within time.Duration, done func() bool) {
	w.t.Helper()
	for until := w.Now().Add(within); !done(); w.wait(step) {
		if !w.Now().Before(until) {
			w.broken("[%s] it is still not so after %v", what, within)
		}
	}
}

func (w *world) waitForJobs(within time.Duration) {
	w.t.Helper()
	w.waitFor("every job has run", within, func() bool { return len(w.jobs) == 0 })
}

func (w *world) advance() {
	w.t.Helper()
	now := w.Now()
	w.mu.Lock()
	launched := w.launched
	w.launched = nil
	w.mu.Unlock()
	for _, i := range launched {
		w.machines = append(w.machines, newMachine(i))
	}
	w.machines = slices.DeleteFunc(w.machines, func(m *machine) bool {
		m.guard(now)
		w.checkMachine(m, now)
		return m.Ended()
	})
	w.checkLimits(now)
	w.checkBudgets(now)
	w.checkReasons(now)
	w.jobs = slices.DeleteFunc(w.jobs, func(j *job) bool { return j.advance(now) })
}

func (j *job) advance(now time.Time) (over bool) {
	if j.started.IsZero() && j.Runner() != nil {
		j.started = now
	}
	if j.Status() == sandbox.InProgress && j.Runner().State().Working && now.Sub(j.started) >= j.takes {
		j.Finish(j.result)
	}
	if j.Status() != sandbox.Completed {
		return false
	}
	if !slices.ContainsFunc(j.Run().Jobs(), func(other *sandbox.Job) bool { return other.Status() != sandbox.Completed }) {
		j.Run().Complete(j.Conclusion())
	}
	return true
}

// live returns the pool's machines that have not ended, as of the last step.
func (w *world) live(pool string) []*machine {
	return slices.DeleteFunc(slices.Clone(w.machines), func(m *machine) bool { return m.pool != pool || m.Ended() })
}

func (w *world) idle(pool string) []*machine {
	return slices.DeleteFunc(w.live(pool), func(m *machine) bool { return !m.Runner().State().Alive || m.Working() })
}

// machineHours is what all machines have been billed for since then.
func (w *world) machineHours(since time.Time) (hours float64) {
	for _, i := range w.Instances() {
		from, to := tagTime(i, "runnerctl:created"), w.Now()
		if e := i.Ending(); e != nil {
			to = e.At
		}
		hours += max(min(to.Sub(from), to.Sub(since)), 0).Hours()
	}
	return hours
}

func expect[T comparable](w *world, what string, got, want T) {
	w.t.Helper()
	if got != want {
		w.t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// SetScaleSetTroubles also tells the invariants.
func (w *world) SetScaleSetTroubles(troubles sandbox.ScaleSetTroubles) {
	w.promises.gitHubErrs = w.promises.gitHubErrs || troubles != sandbox.ScaleSetTroubles{}
	w.World.SetScaleSetTroubles(troubles)
}

// queueStranded adds a job that no scale set is told of.
func (w *world) queueStranded(label string) *job {
	queued := w.AddRun(sandbox.RunSpec{}).AddJob(sandbox.JobSpec{Labels: []string{label}, Stranded: true})
	j := &job{Job: queued, label: label, takes: time.Minute, result: sandbox.Success, queued: w.Now(), stranded: true}
	w.jobs = append(w.jobs, j)
	return j
}
