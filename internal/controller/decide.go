package controller

import (
	"cmp"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/internal/status"
)

const (
	// maxUnaccepted bounds a pool's launches that EC2 has yet to accept, so that the other pools get their turn.
	maxUnaccepted = 10
	// longestWarm is the age by which a warm machine's lease has run out.
	longestWarm = 12 * time.Hour
	// longestRenewalGap leaves time for several failed renewals within the idle timeout.
	longestRenewalGap = 5 * time.Minute
)

// facts are all that a decision rests on.
type facts struct {
	now          time.Time
	current      bool // the session and the list of machines are there, and not old
	partlyListed bool // one of the pool's regions is missing from that list
	mayLaunch    bool // there is a plan, and the pool is closed to forks

	assigned, running int // jobs, by GitHub's count
	announced         int // jobs that a message has named as assigned, and none as started or withdrawn
	justAnnounced     int // those of them from the last few minutes
	// unheard is set where the REST API shows a queued job that no machine could be meant for.
	unheard   bool
	nextProbe time.Time

	machines   []*machine // the live ones, oldest first
	launching  int        // launches that have no live machine
	unaccepted int        // launches that have had none yet
	backOffs   backOffs
	budgetRoom *int // how many more machines the budget allows; nil for any
}

// decision is what to do now.
type decision struct {
	launch int
	renew  []*machine
	retire []retirement

	capacity int           // how many jobs GitHub may assign, those that run included
	booting  int           // machines that are on their way, and likely to arrive
	served   int           // waiting jobs that have a machine on its way
	unserved int           // and those that have none
	limit    status.Reason // what keeps the pool from launching more; empty if nothing would

	// unexplained is the part of GitHub's count of waiting jobs that no message accounts for.
	unexplained int
}

type retirement struct {
	machine *machine
	reason  string
}

// decide says what to launch, renew and retire. It goes up at once and down on evidence:
// no count ends a machine, and package ending checks each one that is retired.
func decide(l Limits, f facts) decision {
	count := func(state State) int { return lo.CountBy(f.in(state), func(m *machine) bool { return !m.outdated }) }
	working, ready := max(count(Working), f.running), count(Starting)+count(Idle)+f.launching
	// Messages are a floor, since the count has been seen at 0 beside a job that was just assigned.
	waiting := max(f.assigned-working, f.justAnnounced, 0)
	announced, warm := min(f.announced, waiting), 0
	if l.WarmHours.Include(f.now) {
		warm = min(l.Warm, l.MaxMachines)
	}

	d := decision{capacity: l.MaxMachines - count(Held), unexplained: waiting - announced}
	d.launch = max(waiting+warm-ready, 0)
	limitTo := func(most int, reason status.Reason) {
		if most < d.launch || most <= 0 && d.limit == "" {
			d.launch, d.limit = max(most, 0), reason
		}
	}
	// While a back-off lasts, one machine at a time finds out whether the trouble is over.
	probe := func(b backOff, outstanding int) int {
		if outstanding > 0 || f.now.Before(b.until) {
			return 0
		}
		return 1
	}
	b, unproven := f.backOffs, count(Starting)+count(Lost)+f.launching
	occupied := len(f.machines) + f.launching
	if f.partlyListed { // GitHub's count has the jobs that run in the missing region
		occupied += working - count(Working)
	}
	// A job that the set was never told of goes to the next runner that registers, so one machine goes looking for it.
	probes := f.unheard && waiting == 0 && count(Starting)+f.launching == 0
	probeIsDue := probes && !f.now.Before(f.nextProbe)
	if probeIsDue {
		d.launch = max(d.launch, 1)
	}
	limitTo(l.MaxMachines-occupied, status.MaxMachines)
	if probes && d.launch == 0 {
		limitTo(0, status.UnusedIdlers)
	}
	if b.unused.active() {
		limitTo(max(announced+warm-ready, probe(b.unused, unproven+max(count(Idle)-warm, 0))), status.UnusedIdlers)
	}
	if b.lostRunners.active() {
		limitTo(max(announced-ready, probe(b.lostRunners, unproven+len(f.idleSinceLastLoss()))), status.UnusedIdlers)
	}
	if b.failedBoots.active() {
		limitTo(probe(b.failedBoots, unproven), status.FailedBoots)
	}
	if b.refusals.active() {
		limitTo(probe(b.refusals, f.unaccepted), b.refusedFor)
	}
	if !f.current || !f.mayLaunch {
		limitTo(0, status.Error)
	}
	if b.failedBoots.active() || b.refusals.active() || !f.mayLaunch {
		// An assigned job is withdrawn after five minutes without a runner, where a queued one waits for a day.
		d.capacity = min(d.capacity, working+ready+1)
	}
	if f.budgetRoom != nil { // one job beyond it gets the refusal, and so its reason
		d.capacity = min(d.capacity, working+count(Starting)+count(Idle)+max(*f.budgetRoom, 1))
	}
	d.capacity = max(d.capacity, 1) // a job that is queued while the capacity is 0 may never be assigned
	d.booting = count(Starting) + f.launching + d.launch
	switch {
	case b.refusals.active(): // a launch that will probably be refused too is no machine on its way
		d.booting, d.limit = d.booting-d.launch-f.unaccepted, b.refusedFor
	case b.failedBoots.active():
		d.booting, d.limit = 0, status.FailedBoots
	}
	d.served = min(waiting, d.booting+count(Idle))
	d.unserved = waiting - d.served
	d.launch = min(d.launch, max(maxUnaccepted-f.unaccepted, 0))

	if f.current {
		leased := f.toLease(warm)
		if probeIsDue && d.limit == status.MaxMachines && d.launch == 0 && len(leased) > 0 { // a warm machine idles out, and so makes room for it
			leased = leased[:len(leased)-1]
		}
		d.renew = slices.DeleteFunc(slices.Clone(leased), func(m *machine) bool {
			return !m.mayAct(f.now) || f.now.Sub(m.Claimed) < min(m.IdleTimeout/3, longestRenewalGap)
		})
		d.retire = f.toRetire(l.MaxMachines, leased, d.limit == status.MaxMachines && d.unserved > 0)
	}
	return d
}

func (f facts) in(state State) []*machine {
	return slices.DeleteFunc(slices.Clone(f.machines), func(m *machine) bool { return m.state != state })
}

// idleSinceLastLoss returns the idle machines that can show whether GitHub still removes new runners.
func (f facts) idleSinceLastLoss() []*machine {
	return slices.DeleteFunc(f.in(Idle), func(m *machine) bool { return m.Created.Before(f.backOffs.lostRunners.last.Truncate(time.Second)) })
}

// toLease picks the warm machines: first those whose lease was renewed last, so that the others run out.
func (f facts) toLease(warm int) []*machine {
	idle := slices.DeleteFunc(f.in(Idle), func(m *machine) bool {
		return m.outdated || m.PoolSettings == "" || f.now.Add(m.IdleTimeout).Sub(m.Created) > longestWarm
	})
	slices.SortStableFunc(idle, func(a, b *machine) int { return b.Claimed.Compare(a.Claimed) })
	return idle[:min(warm, len(idle))]
}

func (f facts) toRetire(maxMachines int, leased []*machine, needsRoom bool) (orders []retirement) {
	order := func(m *machine, reason string) {
		if m.mayAct(f.now) {
			orders = append(orders, retirement{m, reason})
		}
	}
	for _, m := range slices.Concat(f.in(Finished), f.in(Held)) {
		order(m, ending.Finished)
	}
	// Two copies can both launch during a takeover. Both then choose the same machines: the newest that have no job.
	spare := slices.Concat(f.in(Lost), f.in(Starting), f.in(Idle))
	slices.SortFunc(spare, func(a, b *machine) int { return cmp.Or(b.Created.Compare(a.Created), cmp.Compare(a.ID, b.ID)) })
	excess := len(f.machines) - len(f.in(Finished)) - maxMachines
	for i, m := range spare {
		idledOut := m.state == Idle && !slices.Contains(leased, m) && f.now.Sub(m.idleSince()) >= m.IdleTimeout
		// A lost machine may be on hold after a job that nobody saw.
		inTheWay := m.state == Lost && needsRoom && m.HoldOnFailure == 0
		if i < excess || idledOut || m.outdated || inTheWay {
			order(m, ending.Idle)
		}
	}
	return orders
}
