package sandbox

import (
	"cmp"
	"crypto/rsa"
	"slices"
	"strings"
	"time"
)

// A Status is what GitHub shows of a runner.
type Status string

// A runner's statuses.
const (
	Online  Status = "online"
	Offline Status = "offline"
)

// silentJobFailsAfter is how long the last renewal of a job's lease lasts.
const silentJobFailsAfter = 10 * time.Minute

// RunnerSpec describes a registration. The zero value is somebody's own runner, online and idle.
type RunnerSpec struct {
	Scope     string // acme/ml or acme; the default repository
	Name      string
	Labels    []string
	Offline   bool
	Busy      bool
	Ephemeral bool
	On        *Instance // the machine that it runs on, if any
}

// A Runner is a registration, and the process behind it. What GitHub shows of it can be set apart from the truth.
type Runner struct {
	ID   int64
	Name string

	w         *World
	scope     *scope
	labels    []string
	group     int64
	ephemeral bool
	config    string
	clientID  string // with key, how a real runner's process proves who it is
	key       *rsa.PublicKey
	instance  *Instance
	set       *ScaleSet

	status      Status
	busy        bool
	stuck       bool
	unannounced bool // no JobStarted is sent for its job

	alive      bool // the process is there and connected
	everOnline bool
	silences   int // tells a timer that the silence which started it is over
	job        *Job
	removal    *Removal
}

// A Removal is how a registration went.
type Removal struct {
	At      time.Time
	ByAPI   bool // somebody called DeleteRunner
	Caller  string
	Working bool // it truly had a job in progress, which the removal killed
}

// AddRunner registers a runner.
func (w *World) AddRunner(spec RunnerSpec) *Runner {
	defer w.lock()()
	r := w.register(w.scope(spec.Scope), cmp.Or(spec.Name, "runner-"+w.randomText(6)), spec.Labels, spec.Ephemeral)
	r.connect()
	r.busy = spec.Busy
	if spec.Offline {
		r.goSilent()
		r.status = Offline
	}
	if spec.On != nil {
		spec.On.host(r)
	}
	return r
}

func (w *World) register(s *scope, name string, labels []string, ephemeral bool) *Runner {
	if old := s.byName[name]; old != nil {
		old.remove(Removal{})
	}
	r := &Runner{
		ID: w.nextID(), Name: name, w: w, scope: s, labels: slices.Clone(labels), group: 1, ephemeral: ephemeral, status: Offline,
	}
	s.runners, s.byID[r.ID], s.byName[name] = append(s.runners, r), r, r
	w.runners, w.runnerNamed[name] = append(w.runners, r), r
	r.goSilent()
	return r
}

// Runner returns the latest runner of that name in any scope, even a removed one, or nil.
func (w *World) Runner(name string) *Runner {
	defer w.lock()()
	return w.runnerNamed[name]
}

// Runners returns the registrations that exist, in every scope, oldest first.
func (w *World) Runners() []*Runner {
	defer w.lock()()
	return slices.DeleteFunc(slices.Clone(w.runners), func(r *Runner) bool { return r.removal != nil })
}

// Connect brings the runner online. It needs no instance.
func (r *Runner) Connect() {
	defer r.w.lock()()
	r.connect()
}

func (r *Runner) connect() {
	if r.removal == nil {
		r.alive, r.everOnline, r.status = true, true, Online
		r.silences++
		if r.set != nil {
			r.set.connected(r)
		}
	}
}

// GoSilent kills the runner's process. It goes offline; its job is dead, but shows in progress for ten more minutes.
func (r *Runner) GoSilent() {
	defer r.w.lock()()
	if r.alive {
		r.goSilent()
	}
}

func (r *Runner) goSilent() {
	r.alive = false
	r.silences++
	silence := r.silences
	ifStillSilent := func(d time.Duration, do func()) {
		r.w.after(d, func() {
			if r.silences == silence {
				do()
			}
		})
	}
	if delay := r.w.opts.OfflineAfter; delay > 0 && r.status == Online {
		ifStillSilent(delay, func() { r.status = Offline })
	} else {
		r.status = Offline
	}
	forgotten := 14 * 24 * time.Hour
	if r.ephemeral {
		forgotten = 24 * time.Hour
	}
	ifStillSilent(forgotten, func() { r.remove(Removal{}) })
	if r.job != nil {
		r.job.die()
	}
}

// SetStatus changes only what GitHub shows: a job in progress carries on.
func (r *Runner) SetStatus(status Status) {
	defer r.w.lock()()
	r.status = status
}

// SetBusy changes only what GitHub shows, and so whether it refuses to delete the runner.
func (r *Runner) SetBusy(busy bool) {
	defer r.w.lock()()
	r.busy = busy
}

// StickBusy makes the runner busy, and keeps it busy and registered after its job.
func (r *Runner) StickBusy() {
	defer r.w.lock()()
	r.busy, r.stuck = true, true
}

// Remove deletes the registration behind our back, busy or not.
func (r *Runner) Remove() {
	defer r.w.lock()()
	r.remove(Removal{})
}

func (r *Runner) remove(how Removal) {
	if r.removal != nil {
		return
	}
	how.At, how.Working = r.w.now, r.working()
	r.removal, r.alive, r.status = &how, false, Offline
	r.scope.runners = without(r.scope.runners, r)
	if r.set != nil {
		r.set.runners = without(r.set.runners, r)
	}
	delete(r.scope.byID, r.ID)
	delete(r.scope.byName, r.Name)
	if r.job != nil {
		r.job.die()
	}
}

func (r *Runner) working() bool { return r.job != nil && !r.job.dead }

// free reports whether the runner could truly take a job now.
func (r *Runner) free() bool { return r.alive && r.job == nil && !r.stuck }

func (r *Runner) suits(j *Job) bool {
	owner, _, _ := strings.Cut(j.run.repo.name, "/")
	if r.scope != j.run.repo && !strings.EqualFold(r.scope.name, owner) {
		return false
	}
	for _, want := range j.spec.Labels {
		if !slices.ContainsFunc(r.labels, func(label string) bool { return strings.EqualFold(label, want) }) {
			return false
		}
	}
	return len(j.spec.Labels) > 0 && r.groupAdmits(j)
}

// RunnerState is a runner at one moment.
type RunnerState struct {
	Scope     string
	Labels    []string
	GroupID   int64
	Ephemeral bool
	JITConfig string // as handed out, if it was
	Status    Status // as shown
	Busy      bool   // as shown
	Alive     bool   // the truth
	Working   bool   // the truth
	Job       *Job   // the one that GitHub has in progress on it
	Removal   *Removal
}

// State returns all that is known of the runner.
func (r *Runner) State() RunnerState {
	defer r.w.lock()()
	return RunnerState{
		Scope: r.scope.name, Labels: slices.Clone(r.labels), GroupID: r.group, Ephemeral: r.ephemeral, JITConfig: r.config,
		Status: r.status, Busy: r.busy, Alive: r.alive, Working: r.working(), Job: r.job, Removal: r.removal,
	}
}

// Registered reports whether GitHub still has the runner.
func (r *Runner) Registered() bool {
	defer r.w.lock()()
	return r.removal == nil
}
