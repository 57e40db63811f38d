package supervise

import (
	"slices"

	"github.com/samber/lo"
)

var (
	shells = []string{"sh", "ash", "bash", "dash", "ksh", "zsh"}
	// wrappers catch the signal only to pass it on, either to too many processes or to a shell that dies of it.
	wrappers = []string{"timeout", "uv", "make", "mamba", "micromamba", "runnerctl"}
)

// The two ends of a pipe.
const reading, writing = 0, 1

// traits are what decides when a process gets the stop signal.
type traits struct {
	id, parent int
	program    string
	catches    bool
	// catchesAll is true of a shell with a trap on EXIT, which may have none on our signal.
	catchesAll bool
	// rank means that torchrun, or another launcher, started the process or one of its ancestors.
	rank  bool
	pipes [2][]string // by the end that it has open
}

// A plan sorts a job's processes so that each program can save. The guard's stop.py does the same at a shutdown,
// and the two share testdata/stops.json.
type plan struct {
	processes map[int]traits
	children  map[int][]int
	told      map[int]bool
	wasHeld   []int

	savers []int // get the signal, while their children and the ends of their pipes live on
	held   []int // are above a saver, and must neither end nor go on before it has ended
	rest   []int // have nothing to save
}

// newPlan is called again whenever a process has ended. It adds to told the readers of a saver's pipes, which need no
// signal, since they end when their input does.
func newPlan(processes []traits, told map[int]bool, wasHeld []int) *plan {
	p := &plan{processes: map[int]traits{}, children: map[int][]int{}, told: told, wasHeld: wasHeld}
	for _, t := range processes {
		p.processes[t.id], p.children[t.parent] = t, append(p.children[t.parent], t.id)
	}
	for _, t := range processes {
		if _, hasParent := p.processes[t.parent]; !hasParent {
			p.visit(t.id)
		}
	}
	for _, id := range p.savers {
		p.spare(id, reading)
		p.spare(id, writing)
	}
	return p
}

// tells reports whether the process gets the signal now.
func (p *plan) tells(id int) bool {
	return !p.told[id] && (slices.Contains(p.savers, id) || slices.Contains(p.rest, id))
}

// visit reports whether anything on the branch catches the signal.
func (p *plan) visit(id int) bool {
	t := p.processes[id]
	shell, catches := slices.Contains(shells, t.program), t.catches && !slices.Contains(wrappers, t.program)
	passedOver := slices.Contains(p.wasHeld, id) || p.launches(id) || shell && t.catchesAll
	first, below := t.catches && p.told[id] || catches && !passedOver, false
	if shell || !first {
		for _, child := range p.children[id] {
			below = p.visit(child) || below
		}
	}
	switch {
	case below && !first:
		p.held = append(p.held, id)
	case first || catches:
		p.savers = append(p.savers, id)
	default:
		p.rest = append(p.rest, id)
	}
	return first || catches || below
}

// launches reports whether the process is a launcher of ranks, or above one.
func (p *plan) launches(id int) bool {
	return slices.ContainsFunc(p.children[id], func(child int) bool { return p.processes[child].rank && !p.processes[id].rank || p.launches(child) })
}

// hasRanks reports whether the process is the parent of a rank.
func (p *plan) hasRanks(id int) bool {
	return slices.ContainsFunc(p.children[id], func(child int) bool { return p.processes[child].rank })
}

// spare takes out of the rest the readers, or the writers, of a process's pipes, and so on along the pipeline.
func (p *plan) spare(id, end int) {
	shared := func(other int) []string {
		return lo.Intersect(p.processes[other].pipes[end], p.processes[id].pipes[1-end])
	}
	isOtherEnd := func(other int) bool { return len(shared(other)) > 0 }
	for at := slices.IndexFunc(p.rest, isOtherEnd); at >= 0; at = slices.IndexFunc(p.rest, isOtherEnd) {
		other := p.rest[at]
		p.rest = slices.Delete(p.rest, at, at+1)
		// A reader that holds the pipe open for writing too, as with `exec 3<>fifo`, never sees its input end.
		if !lo.Every(p.processes[other].pipes[writing], shared(other)) {
			p.told[other] = true
		}
		p.spare(other, end)
	}
}
