//go:build linux || darwin

package supervise

import (
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// A stop carries out a plan: it signals each process of the tree in its turn.
type stop struct {
	signal syscall.Signal
	// traits are read once, since a program may drop its handler as it saves. What starts later is part of the saving.
	traits  map[identity]traits
	told    map[int]bool
	held    map[identity]*hold
	wasHeld []int
	// ignoring are the processes that were ignoring the signal when it came.
	ignoring []process
}

// beginStop suspends the tree meanwhile, so that no process sees another react before its own signal has come.
func beginStop(t *tree, signal syscall.Signal) *stop {
	s := &stop{signal: signal, traits: map[identity]traits{}, told: map[int]bool{}, held: map[identity]*hold{}}
	members := t.freeze()
	for _, p := range members {
		s.learn(p)
	}
	s.advance(members)
	thaw(slices.DeleteFunc(members, func(p process) bool { return s.held[p.identity] != nil && !s.held[p.identity].traced }))
	return s
}

func (s *stop) learn(p process) {
	t := p.traits()
	// Every shell catches SIGINT, and one with a trap on EXIT catches even SIGVTALRM.
	t.id, t.catches, t.catchesAll = p.pid, has(p.caught, s.signal), has(p.caught, unix.SIGVTALRM) || s.signal == unix.SIGINT
	s.traits[p.identity] = t
	delete(s.told, p.pid) // an earlier process may have had the id
}

// advance signals those of the tree's members whose turn has come.
func (s *stop) advance(members []process) {
	var known, later []process
	var processes []traits
	for _, p := range members {
		switch t, isKnown := s.traits[p.identity]; {
		case p.zombie:
		case isKnown:
			t.parent = p.parent
			known, processes = append(known, p), append(processes, t)
		default:
			later = append(later, p)
		}
	}
	plan := newPlan(processes, s.told, s.wasHeld)
	s.wasHeld = plan.held
	for _, p := range known {
		if slices.Contains(plan.held, p.pid) && s.held[p.identity] == nil {
			s.held[p.identity] = p.hold(plan.hasRanks(p.pid))
		}
	}
	for _, p := range known {
		if plan.tells(p.pid) {
			s.tell(p)
		}
	}
	if len(plan.savers) > 0 {
		return
	}
	// With the saving over, whatever it has left behind gets its turn. What a pipe's reader has started is that reader's.
	for _, p := range later {
		s.learn(p)
		s.told[p.pid] = s.told[p.parent]
	}
}

// tell sees to it that a process which was held does not go on to its next command, as it would if it ignored the
// signal, or took a SIGINT to have been its child's alone.
func (s *stop) tell(p process) {
	signal, held := s.signal, s.held[p.identity]
	switch {
	case held == nil:
		s.ignoring = append(s.ignoring, ignoring([]process{p}, signal)...)
	case !s.traits[p.identity].catches:
		signal = unix.SIGKILL
	case signal == unix.SIGINT:
		signal = unix.SIGTERM
	}
	s.told[p.pid] = true
	_ = p.signal(signal) // It may have ended by now.
	if held != nil {
		held.release()
		delete(s.held, p.identity)
	}
}

// abandon lets every held process run again.
func (s *stop) abandon() {
	for _, held := range s.held {
		held.release()
	}
}

// A hold keeps a process from noticing that its children end.
type hold struct {
	process
	// traced means that only its main thread is stopped. Otherwise all of it is suspended.
	traced bool
}

// hold stops only the main thread of a launcher, since another of torchrun's serves its ranks while they save.
// Any other program is suspended whole, or its other threads would go on to their next commands.
func (p process) hold(isLauncher bool) *hold {
	h := &hold{p, isLauncher && p.stopMainThread()}
	if !h.traced {
		_ = p.signal(unix.SIGSTOP) // It may be another user's.
	}
	return h
}

func (h *hold) release() {
	// Either fails if the process has been killed.
	if h.traced {
		_ = unix.PtraceDetach(h.pid)
	} else {
		_ = h.signal(unix.SIGCONT)
	}
}
