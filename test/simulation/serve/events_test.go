package serve

import (
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/status"
)

// events are what can happen in a history. Each reports whether it found something to happen to.
var events = map[string]func(*history) bool{
	"jobs arrive":      (*history).arrive,
	"faults stop":      (*history).calm,
	"a job is failing": onJob(func(_ *history, j *job) { j.result = sandbox.Failure }),
	"a run is cancelled": onJob(func(_ *history, j *job) {
		j.Run().Cancel()
	}),
	"a working runner shows as idle": onJob(func(_ *history, j *job) {
		if r := j.Runner(); r != nil {
			r.SetBusy(false)
		}
	}),

	"a runner takes a second job after a cancel": (*history).takeSecondJob,
	"a job is never announced": func(h *history) bool {
		h.queuedJobs = append(h.queuedJobs, h.queueStranded(oneOf(h.Rand, h.pools...).name))
		return true
	},

	"the file changes": (*history).editFile,
	"the AWS key expires": func(h *history) bool {
		h.ExpireKey(h.accessKey())
		h.promises.outage = true
		return true
	},
	"the AWS key is renewed": func(h *history) bool {
		h.renewKey()
		return true
	},
	"a region fails or hangs": func(h *history) bool {
		region, fault := oneOf(h.Rand, "us-east-1", "us-east-2"), oneOf(h.Rand, sandbox.Fault{Status: 503}, sandbox.Fault{Hang: true})
		h.tell("  %s: %+v", region, fault)
		h.Inject(sandbox.Match{Region: region}, fault)
		h.promises.outage = true
		return true
	},

	"a copy gets SIGTERM inside a call": onCopy(func(h *history, p *process) {
		p.callsToSIGTERM.Store(1 + h.Int64N(12))
		h.arrive()
		h.serve()
	}),
	"a copy starts": func(h *history) bool { return len(h.running()) < 2 && h.serve() != nil },
	"a copy is killed within a few calls": onCopy(func(h *history, p *process) {
		p.callsToLive.Store(1 + h.Int64N(30))
		h.arrive()
		h.serve()
	}),
	"a copy is restarted": onCopy(func(h *history, p *process) {
		p.terminate()
		h.serve()
	}),
	"a copy is killed and left dead": onCopy(func(_ *history, p *process) { p.callsToLive.Store(1) }),
	"a copy sleeps": onCopy(func(h *history, p *process) {
		p.freeze(oneOf(h.Rand, time.Minute, 5*time.Minute, 20*time.Minute))
	}),

	"the set is deleted":      onSet(func(_ *history, s *sandbox.ScaleSet) { s.Delete() }),
	"a message is unreadable": onSet(func(_ *history, s *sandbox.ScaleSet) { s.SendUnreadable() }),
	"the session passes to a second copy": onSet(func(h *history, s *sandbox.ScaleSet) {
		s.DropSession()
		h.serve()
		h.wait(5 * time.Second)
		h.arrive()
	}),
	"a message is false": onSet(func(h *history, s *sandbox.ScaleSet) {
		if len(h.queuedJobs) == 0 {
			h.arrive()
		}
		j := oneOf(h.Rand, h.queuedJobs...)
		event, on := oneOf(h.Rand, "JobAssigned", "JobStarted", "JobCompleted", "JobCompleted"), j.Runner()
		if runners := h.Runners(); len(runners) > 0 && h.IntN(2) == 0 {
			on = oneOf(h.Rand, runners...)
		}
		h.tell("  %s, with a runner: %t", event, on != nil)
		s.Announce(event, j.Job, on)
	}),
	"the service goes wrong": func(h *history) bool {
		sometimes := func() bool { return h.IntN(4) == 0 }
		rarely := func() bool { return h.IntN(16) == 0 }
		troubles := sandbox.ScaleSetTroubles{
			ExtraAssigned: oneOf(h.Rand, 0, 0, 1, 30), ZeroAssigned: sometimes(), LoseMessages: sometimes(), RepeatMessages: sometimes(),
			LateStarts: sometimes(), LateCompletions: sometimes(), NoRefresh: rarely(), EmptyPolls: rarely(), NoQueue: rarely(),
			DropIdleRunners: oneOf(h.Rand, 0, 0, 0, time.Minute), Acquiring: sometimes(),
		}
		h.tell("  %+v", troubles)
		h.SetScaleSetTroubles(troubles)
		return true
	},

	"a machine hangs": onMachine((*machine).hang),
	"a machine is reclaimed": onOneOf(func(h *history) []*machine { return h.machines }, func(h *history, m *machine) {
		h.truths.note(m.pool, status.NoCapacity, h.Now())
		m.Reclaim()
	}),
	"boots go wrong": func(h *history) bool {
		h.setBoot(oneOf(h.Rand, sandbox.Boot{Never: true}, sandbox.Boot{PowerOff: true, After: 30 * time.Second}, sandbox.Boot{After: bootTimeout - time.Second}))
		return true
	},
	"EC2 has no room": func(h *history) bool { return h.Refuse(sandbox.Refusal{Times: oneOf(h.Rand, 0, 1, 5)}) != nil },
	"calls fail": func(h *history) bool {
		match := oneOf(h.Rand, sandbox.Match{Service: sandbox.GitHub}, sandbox.Match{Service: sandbox.ScaleSets}, sandbox.Match{Service: sandbox.EC2},
			sandbox.Match{Service: sandbox.Scheduler}, sandbox.Match{Op: "RunInstances"}, sandbox.Match{Op: "CreateTags"}, sandbox.Match{Op: "TerminateInstances"},
			sandbox.Match{Op: "AddSetRunner"}, sandbox.Match{Op: "RemoveSetRunner"}, sandbox.Match{Op: "OpenSession"}, sandbox.Match{Op: "ListRunners"})
		fault := oneOf(h.Rand, sandbox.Fault{Status: 503}, sandbox.Fault{Drop: true}, sandbox.Fault{LoseReply: true}, sandbox.Fault{Delay: 25 * time.Second})
		fault.Times = oneOf(h.Rand, 0, 1, 4, 20)
		h.tell("  %+v: %+v", match, fault)
		h.Inject(match, fault)
		h.promises.outage = h.promises.outage || fault.Times != 1
		return true
	},
}

func (h *history) arrive() bool {
	label, count, takes := oneOf(h.Rand, h.pools...).name, oneOf(h.Rand, 1, 1, 2, 5), oneOf(h.Rand, 0, time.Minute, 5*time.Minute, 20*time.Minute)
	if len(h.jobs)+count > 7 { // the backlog has to clear in a few hours, on one machine
		count, takes = 1, time.Minute
	}
	h.tell("  %d for %s, of %v", count, label, takes)
	h.queuedJobs = append(h.queuedJobs, h.queue(label, count, takes)...)
	return true
}

// takeSecondJob brings its own first job, since it needs one that has only just started.
func (h *history) takeSecondJob() bool {
	first := h.queue(oneOf(h.Rand, h.pools...).name, 1, 5*time.Minute)[0]
	h.queuedJobs = append(h.queuedJobs, first)
	for first.Runner() == nil && h.Now().Sub(first.queued) < 3*time.Minute {
		h.wait(step)
	}
	r := first.Runner()
	if r == nil || !r.State().Working {
		return false
	}
	h.queuedJobs = append(h.queuedJobs, h.queue(first.label, 1, 20*time.Minute)...)
	time.Sleep(time.Second)
	r.TakeSecondJob()
	r.SetStatus(oneOf(h.Rand, sandbox.Online, sandbox.Offline))
	return true
}

// editFile changes one thing in the file as it first was.
func (h *history) editFile() bool {
	pools := slices.Clone(h.firstFile)
	p, change := &pools[h.IntN(len(pools))], oneOf(h.Rand, "type", "labels", "regions", "limit", "pause", "removal", "mistake")
	h.tell("  %s of %s", change, p.name)
	switch change {
	case "type":
		*p = p.with(ofType("g5.xlarge"))
	case "labels":
		*p = p.with(labelled("self-hosted"))
	case "regions":
		*p = p.with(inRegions("us-east-2"))
	case "limit":
		p.MaxMachines = max(p.Warm, 1)
	case "pause":
		p.MaxMachines = 0
	case "removal":
		pools = pools[:1]
	case "mistake":
		*p = p.with(ofType("g5.xlarg"))
	}
	h.edit(pools...)
	h.promises.badFile = change == "mistake"
	return true
}

func onOneOf[T any](candidates func(*history) []T, do func(*history, T)) func(*history) bool {
	return func(h *history) bool {
		found := candidates(h)
		if len(found) > 0 {
			do(h, oneOf(h.Rand, found...))
		}
		return len(found) > 0
	}
}

func onJob(do func(*history, *job)) func(*history) bool {
	return onOneOf(func(h *history) []*job { return h.jobs }, do)
}

func onCopy(do func(*history, *process)) func(*history) bool {
	return onOneOf((*history).running, do)
}

func onMachine(do func(*machine)) func(*history) bool {
	return onOneOf(func(h *history) []*machine { return h.machines }, func(h *history, m *machine) {
		h.tell("  %v", m)
		do(m)
	})
}

func onSet(do func(*history, *sandbox.ScaleSet)) func(*history) bool {
	return onOneOf(func(h *history) []*sandbox.ScaleSet {
		return slices.DeleteFunc([]*sandbox.ScaleSet{h.ScaleSet("gpu"), h.ScaleSet("big")}, func(s *sandbox.ScaleSet) bool { return s == nil })
	}, do)
}
