package launch

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/budget"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/progress"
	"github.com/runnerctl/runnerctl/runner"
)

// A PoolLauncher launches the machines of one pool, any number at once, from a plan that was made
// ahead. They share their refusals. It should be replaced every few minutes, since images,
// prices and the runner's version change.
type PoolLauncher struct {
	launcher *Launcher
	plan
	refused *unavailablePlacements
}

// PoolLaunch is what differs between the launches of a PoolLauncher.
type PoolLaunch struct {
	ScaleSet  int64
	Limit     int // for the machine's record; it is the pool that keeps it
	Allowance budget.Allowance
	Log       *progress.Log
	// Accepted is told of each machine that EC2 accepts, which is more than one if a machine has to be replaced.
	Accepted func(cloud.Machine)
}

// Prepare plans a request whose Label is the pool's name. It makes nothing.
func (l *Launcher) Prepare(ctx context.Context, req Request, engine *ec2.Engine) (*PoolLauncher, error) {
	req.Pool, req.MaxMachines = "", 0
	p, problems := l.plan(ctx, req, engine)
	if err := errors.Join(append(problems, p.engine.Ready())...); err != nil {
		return nil, err
	}
	return &PoolLauncher{l, p, new(unavailablePlacements)}, nil
}

// Group is the runner group, and zero for a repository.
func (s *PoolLauncher) Group() runner.Group { return s.group }

// HasImage reports whether a launch in the machine's region would use its image. It is true where the plan lacks that region.
func (s *PoolLauncher) HasImage(m *cloud.Machine) bool {
	inRegion := lo.Filter(s.candidates, func(c ec2.Candidate, _ int) bool { return c.Region == m.Region && c.Type == m.Type })
	return len(inRegion) == 0 || inRegion[0].Image == m.Image
}

// Room is how many more machines the budget allows, in the placement that is tried first.
func (s *PoolLauncher) Room(ctx context.Context, allowance budget.Allowance) int {
	return allowance.Room(ctx, s.ask(s.candidates[0]))
}

// ErrRunnerGone comes with a machine that is left running, since a short job may have used its runner up.
var ErrRunnerGone = errors.New("its runner was removed from GitHub before it was seen online")

// Launch tries each placement once, and returns when a runner is online. Once
// ctx ends it leaves a booting machine, or a launch call that may yet make one, to the pool's next listener.
func (s *PoolLauncher) Launch(ctx context.Context, pool PoolLaunch) (Started, error) {
	cleanup, release := pace.Grace(context.WithoutCancel(ctx), ctx, rollbackTime)
	defer release()
	p := s.plan
	p.pool, p.req.Log, p.req.Allowance, p.candidates = &pool, pool.Log, pool.Allowance, s.launcher.unavailable.moveLast(p.candidates)
	g := s.launcher.newGroup(p)
	loop := g.fallback
	loop.refused = s.refused

	machine, err := loop.provide(ctx)
	if last := loop.registration; ctx.Err() != nil && last != nil && mayBeRunning(last) && !p.req.awaitsEngine() {
		last.delivered = true
	}
	g.rollback.endStrays(cleanup, ctx)
	if err == nil && !loop.registration.seenOnline() {
		err = ErrRunnerGone
	}
	return machine, err
}

// A PoolRefusal means that EC2 refused every placement of a PoolLauncher.
type PoolRefusal struct {
	Quota      bool // one of the refusals was for a quota or a reservation that is full
	NoCapacity bool // one was for a lack of capacity
	text       string
}

func (e *PoolRefusal) Error() string { return e.text }

func (round refusedRound) poolFailure() error {
	text := "EC2 refused every placement: " + strings.Join(round.briefCauses(), "; ")
	if round.isMistake() {
		return input.Mistakef("%s", text)
	}
	return &PoolRefusal{
		Quota:      slices.ContainsFunc(round, func(r ec2.Refusal) bool { return r.HeldBy != nil }),
		NoCapacity: slices.ContainsFunc(round, func(r ec2.Refusal) bool { return r.NoCapacity }),
		text:       text,
	}
}
