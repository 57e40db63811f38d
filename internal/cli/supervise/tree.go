//go:build linux || darwin

package supervise

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// identity tells a process from a later one that is given the same id.
type identity struct {
	pid     int
	started uint64
}

type process struct {
	identity
	name          string
	parent, group int
	zombie        bool
	// These have bit n-1 set for signal n.
	ignored, caught uint64
}

func has(signals uint64, sig syscall.Signal) bool { return signals&(1<<(sig-1)) != 0 }

// tree is the processes that descend from the commands. It goes by parentage,
// which setsid does not change, and not by process group.
type tree struct {
	self int
	// inherited are the descendants that this process had before it started
	// anything, as after `helper & exec runnerctl`. They are not ours to signal.
	inherited map[identity]bool
	// last lets members find a process again after its parent has gone.
	last []process
}

func newTree() (*tree, error) {
	self, err := adoptOrphans()
	if err != nil {
		return nil, err
	}
	all, err := listProcesses()
	if err != nil {
		return nil, fmt.Errorf("cannot list processes: %w", err)
	}
	t := &tree{self: self}
	t.inherited = identities(t.pick(all))
	return t, nil
}

// members lists the tree, zombies included. A child cannot vanish until it is
// reaped, so where orphans are adopted no race makes a live tree look empty.
func (t *tree) members() []process {
	if all, err := listProcesses(); err == nil {
		t.last = t.pick(all)
	}
	return t.last
}

// freeze suspends the tree and lists it, so that a signal reaches all of it at
// one instant. Otherwise a child forked after the listing would be missed, and
// a second listing would hit what a signal handler starts to save its work.
func (t *tree) freeze() []process {
	const rounds = 20 // for a process that we may not suspend, and that keeps forking
	var frozen []process
	giveUp := time.Now().Add(freezePatience)
	for range rounds {
		seen := identities(frozen)
		fresh := slices.DeleteFunc(slices.Clone(t.members()), func(p process) bool { return seen[p.identity] })
		if len(fresh) == 0 {
			break
		}
		suspend(fresh, giveUp)
		frozen = append(frozen, fresh...)
	}
	return frozen
}

// freezePatience covers the fork of a large process, and leaves most of the
// time that the runner allows after a cancel. It is used up by a process that
// waits for a driver, a network disk, or its own suspended child after vfork.
const freezePatience = 2 * time.Second

// suspend waits for SIGSTOP to take effect: a fork that is under way finishes
// first, and its child is in no listing until then.
func suspend(processes []process, giveUp time.Time) {
	signalled := slices.DeleteFunc(slices.Clone(processes), func(p process) bool { return p.signal(unix.SIGSTOP) != nil })
	for _, p := range signalled {
		for p.canRun() && time.Now().Before(giveUp) {
			time.Sleep(time.Millisecond)
		}
	}
}

// thaw wakes children first, so that no shell finds its job suspended.
func thaw(frozen []process) {
	for _, p := range slices.Backward(frozen) {
		_ = p.signal(unix.SIGCONT) // It may have ended by now.
	}
}

// pick puts parents before their children.
func (t *tree) pick(all []process) []process {
	known, children := identities(t.last), map[int][]process{}
	for _, p := range all {
		if known[p.identity] && !adoptsOrphans && p.parent == 1 {
			p.parent = t.self
		}
		if !t.inherited[p.identity] && p.pid != t.self {
			children[p.parent] = append(children[p.parent], p)
		}
	}
	members := children[t.self]
	for i := 0; i < len(members); i++ {
		parent := members[i]
		for _, child := range children[parent.pid] {
			// The listing is not atomic: an older process names an earlier holder of the id.
			if child.started >= parent.started {
				members = append(members, child)
			}
		}
	}
	return members
}

func ignoring(processes []process, sig syscall.Signal) []process {
	return slices.DeleteFunc(slices.Clone(processes), func(p process) bool { return !has(p.ignored, sig) })
}

// signalAll reports whether any process took the signal.
func signalAll(processes []process, sig syscall.Signal) (reached bool) {
	for _, p := range processes {
		if p.signal(sig) == nil {
			reached = true
		}
	}
	return reached
}

// fromKeyboard reports whether sig most likely came from Ctrl-C or Ctrl-\,
// which a terminal sends to our whole process group. Passed on, it would
// interrupt the clean-up that the first one began.
func fromKeyboard(sig syscall.Signal) bool {
	foreground, err := unix.IoctlGetInt(unix.Stdin, unix.TIOCGPGRP)
	return (sig == unix.SIGINT || sig == unix.SIGQUIT) && err == nil && foreground == unix.Getpgrp()
}

func outsideOurGroup(processes []process) []process {
	ours := unix.Getpgrp()
	return slices.DeleteFunc(slices.Clone(processes), func(p process) bool { return p.group == ours })
}

func identities(processes []process) map[identity]bool {
	set := map[identity]bool{}
	for _, p := range processes {
		set[p.identity] = true
	}
	return set
}

// describe names the first few processes. They choose their own names, so
// those are quoted.
func describe(processes []process) string {
	const shown = 3
	var names []string
	for _, p := range processes[:min(shown, len(processes))] {
		names = append(names, strconv.Quote(p.name))
	}
	text := strings.Join(names, ", ")
	if len(processes) > shown {
		text += fmt.Sprintf(" and %d more", len(processes)-shown)
	}
	return text
}
