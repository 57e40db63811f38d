package sandbox

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

const (
	// A job that no runner takes in this time is withdrawn and assigned again, this many times.
	withdrawnAfter, maxWithdrawals = 5 * time.Minute, 3
	// sessionLapsesAfter is from one measurement. Here it counts from when the last poll is due to end.
	sessionLapsesAfter = 50 * time.Second
	// lateCompletionsAfter is how long one JobCompleted was seen not to come.
	lateCompletionsAfter = 6 * time.Minute
)

// ScaleSetTroubles are the ways in which the scale set service has been seen to go wrong.
// See also ScaleSet.Delete, Announce, SendUnreadable and DropSession, Runner.Remove, and Boot.Never.
type ScaleSetTroubles struct {
	ExtraAssigned     int           // is added to totalAssignedJobs
	ZeroAssigned      bool          // totalAssignedJobs is 0
	LoseMessages      bool          // job events are never sent; messages still bring the counts
	RepeatMessages    bool          // each job event is sent twice
	LateStarts        bool          // a JobStarted waits for the next poll
	LateCompletions   bool          // the JobCompleted of a job that ran comes six minutes late
	NoRefresh         bool          // every refresh of a session answers 404, while its polls work
	RemoveBusyRunners bool          // a working runner's removal is not refused
	EmptyPolls        bool          // a poll answers 200 with no body
	NoQueue           bool          // a new session has no queue
	OutdatedRunners   bool          // runners come online, and are given no work
	DropIdleRunners   time.Duration // a runner is removed this long after it connects, unless it has a job
	DropExtraLabels   bool          // a new set gets only its first label, as on GHES before 3.21
	// Acquiring is no fault, but GHES's way: a job is only offered, until the listener acquires it.
	Acquiring bool
}

// SetScaleSetTroubles replaces the troubles of all scale sets.
func (w *World) SetScaleSetTroubles(t ScaleSetTroubles) {
	defer w.lock()()
	w.troubles = t
	for _, s := range w.sets {
		s.startJobs()
	}
	w.wake()
}

// A ScaleSet is assigned the queued jobs that ask for its labels, while its listener polls.
// Its idle runners take them at once, with no call to Dispatch.
type ScaleSet struct {
	ID   int64
	Name string

	w       *World
	scope   *scope
	group   int64
	labels  []string
	deleted bool
	session *setSession
	runners []*Runner
	offered []*Job
	jobs    []*Job // assigned, and waiting or running

	events   []jobEvent // not yet in a message
	message  *setMessage
	told     setStatistics // in the last message
	capacity int
	polled   bool // capacity has been advertised
}

// ScaleSet returns the set of that name, or nil.
func (w *World) ScaleSet(name string) *ScaleSet {
	defer w.lock()()
	return w.findSet(func(s *ScaleSet) bool { return s.Name == name })
}

func (w *World) findSet(match func(*ScaleSet) bool) *ScaleSet {
	if i := slices.IndexFunc(w.sets, match); i >= 0 {
		return w.sets[i]
	}
	return nil
}

// AddScaleSet makes a set in the default repository, with no listener.
func (w *World) AddScaleSet(name string) *ScaleSet {
	defer w.lock()()
	return w.addScaleSet(w.scope(""), 1, []string{name})
}

func (w *World) addScaleSet(in *scope, group int64, labels []string) *ScaleSet {
	s := &ScaleSet{ID: w.nextID(), Name: labels[0], w: w, scope: in, group: group, labels: labels}
	w.sets = append(w.sets, s)
	return s
}

// ScaleSetState is a set at one moment.
type ScaleSetState struct {
	Labels   []string
	GroupID  int64
	Listener string // the owner of its session; empty if it has none
	Capacity int    // as last advertised
	Unread   bool   // a message waits to be acknowledged
}

// State returns what is known of the set.
func (s *ScaleSet) State() ScaleSetState {
	defer s.w.lock()()
	state := ScaleSetState{Labels: s.labels, GroupID: s.group, Capacity: s.capacity, Unread: s.message != nil || len(s.events) > 0}
	if s.hasSession() {
		state.Listener = s.session.owner
	}
	return state
}

// Delete is GitHub deleting the set by itself. Its idle runners go with it, and its waiting jobs return to the queue.
func (s *ScaleSet) Delete() {
	defer s.w.lock()()
	s.delete()
}

func (s *ScaleSet) delete() {
	s.deleted, s.w.sets = true, without(s.w.sets, s)
	for _, j := range slices.Concat(s.jobs, s.offered) {
		j.set = nil
	}
	for _, r := range slices.Clone(s.runners) {
		if r.job == nil {
			r.remove(Removal{})
		}
	}
	s.w.wake()
}

// DropSession ends the session behind its listener's back. That listener's polls still work, until its token expires.
func (s *ScaleSet) DropSession() {
	defer s.w.lock()()
	s.session = nil
}

// Announce sends an event, such as JobCompleted, whether or not it is true. The runner may be nil.
func (s *ScaleSet) Announce(event string, j *Job, on *Runner) {
	defer s.w.lock()()
	s.events = append(s.events, j.event(event, on))
	s.w.wake()
}

// SendUnreadable puts a message that no listener understands ahead of all others.
func (s *ScaleSet) SendUnreadable() {
	defer s.w.lock()()
	if s.message == nil {
		s.message = &setMessage{ID: s.w.nextID(), Type: "RunnerScaleSetJobMessages", Body: `[{"messageType":"JobAssigned","workflowRunId":"?"}`}
		s.w.wake()
	}
}

func (s *ScaleSet) announce(event string, j *Job) {
	switch t, e := s.w.troubles, j.event(event, j.runner); {
	case t.LoseMessages:
	case t.LateCompletions && event == "JobCompleted" && j.runner != nil:
		s.w.after(lateCompletionsAfter, func() { s.events = append(s.events, e); s.w.wake() })
	case t.RepeatMessages:
		s.events = append(s.events, e, e)
	default:
		s.events = append(s.events, e)
	}
	s.w.wake()
}

func (s *ScaleSet) takes(j *Job) bool {
	asRunner := Runner{scope: s.scope, labels: s.labels, group: s.group}
	return j.status == Queued && j.set == nil && asRunner.suits(j)
}

// strandIfUnwanted strands a job that is queued while its set's capacity is 0.
func (w *World) strandIfUnwanted(j *Job) {
	j.stranded = j.spec.Stranded || w.findSet(func(s *ScaleSet) bool { return s.polled && s.capacity == 0 && s.hasSession() && s.takes(j) }) != nil
}

// TakeSecondJob has the runner's job cancelled just as it arrives, so that the runner is not used up.
// It takes the set's next job, of which no JobStarted is sent.
func (r *Runner) TakeSecondJob() {
	defer r.w.lock()()
	r.ephemeral, r.unannounced = false, true
	r.job.finish(Cancelled, OperationCancelled)
	if r.ephemeral = true; r.set != nil {
		r.set.startJobs()
	}
}

// assignJobs fills the set up to the capacity that its listener has just advertised.
func (s *ScaleSet) assignJobs() {
	s.w.queued = slices.DeleteFunc(s.w.queued, func(j *Job) bool { return j.status == InProgress || j.status == Completed })
	for _, j := range s.w.queued {
		switch {
		case len(s.jobs)+len(s.offered) >= s.capacity:
			return
		case !s.takes(j), j.stranded:
		case s.w.troubles.Acquiring:
			j.set, s.offered = s, append(s.offered, j)
			s.announce("JobAvailable", j)
		default:
			s.assign(j)
		}
	}
}

func (s *ScaleSet) assign(j *Job) {
	assigned := s.w.now
	j.set, j.assigned, s.jobs = s, assigned, append(s.jobs, j)
	s.announce("JobAssigned", j)
	if j.withdrawals < maxWithdrawals {
		s.w.after(withdrawnAfter, func() {
			if j.set == s && j.status == Queued && j.assigned.Equal(assigned) {
				j.withdrawals++
				s.release(j)
			}
		})
	}
	s.startJobs()
}

// release ends the set's part in a job, which is finished or withdrawn.
func (s *ScaleSet) release(j *Job) {
	j.set, s.jobs, s.offered = nil, without(s.jobs, j), without(s.offered, j)
	s.announce("JobCompleted", j)
}

func (s *ScaleSet) startJobs() {
	for _, j := range s.jobs {
		if j.status != Queued || s.w.troubles.OutdatedRunners {
			continue
		}
		if i := slices.IndexFunc(s.runners, (*Runner).free); i >= 0 {
			j.start(s.runners[i])
		}
	}
}

func (s *ScaleSet) connected(r *Runner) {
	if i := slices.IndexFunc(s.w.queued, func(j *Job) bool { return j.stranded && s.takes(j) }); i >= 0 && r.free() && !s.w.troubles.OutdatedRunners {
		j := s.w.queued[i]
		j.set, s.jobs = s, append(s.jobs, j)
		j.start(r)
	}
	s.startJobs()
	if after := s.w.troubles.DropIdleRunners; after > 0 {
		s.w.after(after, func() {
			if r.job == nil {
				r.remove(Removal{})
			}
		})
	}
}

type setStatistics struct {
	Available int `json:"totalAvailableJobs"`
	Assigned  int `json:"totalAssignedJobs"`
	Running   int `json:"totalRunningJobs"`
}

func (s *ScaleSet) statistics() setStatistics {
	counts := setStatistics{Available: len(s.offered), Assigned: len(s.jobs) + s.w.troubles.ExtraAssigned}
	for _, j := range s.jobs {
		if j.status == InProgress {
			counts.Running++
		}
	}
	if s.w.troubles.ZeroAssigned {
		counts.Assigned = 0
	}
	return counts
}

type jobEvent struct {
	Type       string `json:"messageType"`
	JobID      string `json:"jobId"`
	RequestID  int64  `json:"runnerRequestId"`
	Owner      string `json:"ownerName"`
	Repository string `json:"repositoryName"`
	RunID      int64  `json:"workflowRunId"`
	Name       string `json:"jobDisplayName"`
	Queued     string `json:"queueTime"`
	Assigned   string `json:"scaleSetAssignTime"`
	Started    string `json:"runnerAssignTime"`
	Finished   string `json:"finishTime"`
	RunnerID   int64  `json:"runnerId,omitempty"`
	RunnerName string `json:"runnerName,omitempty"`
	Result     string `json:"result,omitempty"`
}

func (j *Job) event(kind string, on *Runner) jobEvent {
	const unset = "0001-01-01T00:00:00"
	w := j.run.w
	if j.uuid == "" {
		j.uuid = w.randomUUID()
	}
	e := jobEvent{
		Type: kind, JobID: j.uuid, RunID: j.run.ID, Name: j.Name,
		Queued: stamp(j.created), Assigned: cmp.Or(stamp(j.assigned), unset), Started: unset, Finished: unset,
	}
	e.Owner, e.Repository, _ = strings.Cut(j.run.repo.name, "/")
	if w.troubles.Acquiring || kind == "JobAvailable" {
		e.RequestID = j.ID
	}
	if on != nil {
		e.RunnerID, e.RunnerName, e.Started = on.ID, on.Name, stamp(j.started)
	}
	if kind == "JobCompleted" {
		e.Finished, e.Result = stamp(w.now), cmp.Or(map[Conclusion]string{Success: "succeeded", Failure: "failed"}[j.conclusion], "canceled")
	}
	return e
}
