package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/internal/pace"
)

const (
	// rollbackTime is what a rollback has after a signal. Actions kills a cancelled step after ten seconds.
	rollbackTime = 8500 * time.Millisecond
	// Each step before a termination gets this long, so that a silent GitHub cannot keep a machine alive.
	stepAfterSignal, stepTimeout = 1200 * time.Millisecond, 20 * time.Second

	// EC2 may take a while to list a new machine.
	lateTries, latePause = 8, 500 * time.Millisecond
)

// rollback takes away what a launch has made. A reused machine is not among that.
type rollback struct {
	plan
	made *syncList[*registration]

	ended, spared []string // by undoAll
}

// undoAll undoes the whole launch. Its error names whatever may be left. It hurries once the launch's own context has ended.
func (r *rollback) undoAll(ctx, launch context.Context) error {
	u := r.begin(launch, r.made.all())
	if len(u.open) > 0 {
		r.req.Log.Phase("rolling back")
	}
	u.run(ctx, lateTries)
	r.ended, r.spared = append(r.ended, u.ended...), append(r.spared, u.spared...)
	return u.leftovers()
}

// discard undoes one registration in mid-launch. What it cannot finish is tried again at the end.
func (r *rollback) discard(ctx context.Context, reg *registration) {
	r.begin(ctx, []*registration{reg}).run(ctx, 1)
}

// endStrays follows a success, and ends any machine that a failed attempt turns out to have made.
func (r *rollback) endStrays(ctx, launch context.Context) {
	u := r.begin(launch, slices.DeleteFunc(r.made.all(), func(reg *registration) bool { return reg.delivered }))
	u.run(ctx, 1)
	if err := u.leftovers(); err != nil {
		r.req.Log.Warn("%v", err)
	}
}

func (r *rollback) begin(launch context.Context, all []*registration) *undo {
	req := r.req
	step := func(ctx context.Context) (context.Context, context.CancelFunc) {
		ctx, expire := context.WithTimeout(ctx, stepTimeout)
		ctx, release := pace.Grace(ctx, launch, stepAfterSignal)
		return ctx, func() { release(); expire() }
	}
	return &undo{
		plan: r.plan, made: r.made,
		ender: &ending.Ender{
			Cloud: r.aws, GitHub: r.github, Observer: evidence.NewObserver(r.github), Step: step,
			Caller: ending.Caller{Run: req.Workflow.Run, RunnerName: req.Workflow.RunnerName},
		},
		open: slices.DeleteFunc(all, func(reg *registration) bool { return reg.cleanedUp }),
	}
}

// undo is one try at taking away some registrations and their machines.
type undo struct {
	plan
	ender *ending.Ender
	made  *syncList[*registration]

	open          []*registration
	deregistered  []*registration
	ended, spared []string
}

func (u *undo) run(ctx context.Context, tries int) {
	if len(u.open) == 0 {
		return
	}
	for try := 1; try <= tries; try++ {
		if u.retire(ctx, u.find(ctx)); try == 1 {
			u.deregister(ctx) // so that a machine which appears too late finds no registration, and ends itself
		}
		if try == tries || !slices.ContainsFunc(u.open, mayBeRunning) || pace.Pause(ctx, latePause) != nil {
			break
		}
	}
	u.removeSchedules(ctx)
	if u.req.ManyJobs { // such a machine can register itself until the moment it ends
		u.deregistered = nil
	}
	u.deregister(ctx) // GitHub has had time to recover, or to learn that a job is over
	for _, reg := range u.open {
		reg.cleanedUp = !mayBeRunning(reg) && slices.Contains(u.deregistered, reg)
	}
}

func mayBeRunning(reg *registration) bool { return reg.machine.Region != "" && !reg.machine.Gone() }

// find looks the machines up by their label, which needs no reply from a launch call, and returns their ids.
func (u *undo) find(ctx context.Context) (listed []string) {
	ctx, done := u.ender.Step(ctx)
	defer done()
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	var regions []string
	for _, reg := range u.open {
		if mayBeRunning(reg) && !slices.Contains(regions, reg.machine.Region) {
			regions = append(regions, reg.machine.Region)
		}
	}
	found, err := u.aws.List(ctx, regions, cloud.Query{Label: u.label})
	for _, reg := range u.open {
		reg.failure = err
	}
	for _, m := range found.Machines {
		reg, known := lo.Find(u.open, func(reg *registration) bool { return reg.name == m.Runner && cmp.Or(reg.machine.ID, m.ID) == m.ID })
		if twin, ours := lo.Find(u.open, func(reg *registration) bool { return reg.name == m.Runner }); ours && !known {
			// A repeated call made a second machine, which its client token should have prevented.
			reg = &registration{name: twin.name, credential: twin.credential, news: twin.news}
			u.open = append(u.open, reg)
			u.made.add(reg)
		}
		if reg != nil && !reg.machine.Gone() {
			reg.machine, listed = m, append(listed, m.ID)
		}
	}
	return listed
}

func (u *undo) policy() ending.Policy {
	req := u.req
	if req.Force {
		return ending.Force
	}
	// No job can ask for a label that the launch made up and has not published.
	labelsAreKnown := req.Label != "" || len(req.ExtraLabels) > 0
	return ending.ForRollback(func(runnerName string) bool {
		return labelsAreKnown && slices.ContainsFunc(u.open, func(reg *registration) bool { return reg.name == runnerName && reg.seenOnline() })
	})
}

func (u *undo) retire(ctx context.Context, listed []string) {
	running := slices.DeleteFunc(slices.Clone(u.open), func(reg *registration) bool { return !mayBeRunning(reg) })
	readings, orders := make([]*evidence.Reading, len(running)), make([]ending.Order, len(running))
	for i, reg := range running {
		readings[i] = &evidence.Reading{Subject: evidence.Ours(&reg.machine, u.req.Scope), At: evidence.WallClock()}
		orders[i] = ending.Order{Reading: readings[i], Reason: func() string { return ending.Rollback }}
	}
	if !u.req.Force {
		u.ender.ReadGitHub(ctx, readings)
	}
	for i, outcome := range u.ender.Retire(ctx, orders, u.policy()) {
		reg, log := running[i], u.req.Log
		if outcome.Deregistered {
			u.deregistered = append(u.deregistered, reg)
		}
		switch m := &reg.machine; {
		case outcome.KeptBy != ending.Free:
			log.Warn("%s is left running, because %s; `runnerctl stop --force %s` ends it",
				cmp.Or(m.ID, reg.name), outcome.KeptBy.Explain(readings[i]), cmp.Or(m.ID, "--label "+reg.name))
			u.spared, reg.cleanedUp = append(u.spared, cmp.Or(m.ID, reg.name)), true
		case outcome.Err != nil:
			reg.failure = outcome.Err
		// EC2 also answers "not found" for a machine that is too new, so only one that it has listed counts as ended.
		case m.ID != "" && (m.State != cloud.Pending || slices.Contains(listed, m.ID)):
			m.State, u.ended = cloud.ShuttingDown, append(u.ended, m.ID)
			log.Phase("ended %s", m.ID)
		}
	}
	u.open = slices.DeleteFunc(u.open, func(reg *registration) bool { return reg.cleanedUp })
}

// deregister removes the registrations that the ender has left.
func (u *undo) deregister(ctx context.Context) {
	ctx, done := u.ender.Step(ctx)
	defer done()
	left := slices.DeleteFunc(slices.Clone(u.open), func(reg *registration) bool { return slices.Contains(u.deregistered, reg) })
	errs := make([]error, len(left))
	pace.Each(len(left), func(i int) { errs[i] = u.unregister(ctx, left[i]) })
	for i, reg := range left {
		if errs[i] == nil {
			u.deregistered = append(u.deregistered, reg)
		} else if !mayBeRunning(reg) {
			u.req.Log.Note("runner %s is left for `runnerctl reconcile` to remove: %v", reg.name, errs[i])
		}
	}
}

func (u *undo) removeSchedules(ctx context.Context) {
	pace.Each(len(u.open), func(i int) {
		if m := u.open[i].machine; m.Gone() && u.req.SchedulerRole != "" {
			m.Schedule = m.Runner // its usual name, which may not have been recorded yet
			u.req.Log.OptionalError(ctx, u.aws.RemoveSchedule(ctx, m))
		}
	})
}

func (u *undo) leftovers() error {
	var errs []error
	for _, reg := range u.open {
		switch {
		case !mayBeRunning(reg):
		case reg.machine.ID == "" && reg.failure == nil:
			u.req.Log.Note("a launch call had no clear answer, and EC2 lists no machine for it. If one appears it ends itself, "+
				"or `runnerctl stop --region %s --label %s` ends it", reg.machine.Region, reg.name)
		default:
			cause := strings.TrimSuffix(cmp.Or(reg.failure, errors.New("EC2 does not list it yet")).Error(), ".")
			errs = append(errs, fmt.Errorf("the machine of runner %s may still be running (%s): end it with `runnerctl stop --region %s %s`",
				reg.name, cause, reg.machine.Region, cmp.Or(reg.machine.ID, "--label "+reg.name)))
		}
	}
	return errors.Join(errs...)
}
