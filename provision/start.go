package provision

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/runner"
)

// optionalTimeout bounds a look-up that a launch can do without.
const optionalTimeout = 3 * time.Second

// starter is one call of Start or Check.
type starter struct {
	aws    *cloud.Client
	github *runner.Client
	opts   StartOptions
	open   func(context.Context) (launcher, error)

	// Set once planning is over.
	plan    plan
	label   string
	engine  launcher
	board   *board
	watcher *watcher

	mu       sync.Mutex
	said     map[string]bool
	tickets  []*ticket
	attempts []Attempt
}

func newStarter(opts StartOptions) *starter {
	s := &starter{aws: opts.Cloud, github: opts.GitHub, opts: opts.withDefaults(), said: map[string]bool{}}
	s.open = s.openEngine
	return s
}

// Start launches machines and returns once all their runners are online. It is
// all or nothing: after a failure, or once ctx ends, it takes away what it made,
// in the second case within ten seconds.
//
// The result holds the attempts even beside an error, which may wrap an
// [*InputError] or a [*BootError].
func Start(ctx context.Context, opts StartOptions) (StartResult, error) {
	return newStarter(opts).start(ctx)
}

func (s *starter) start(ctx context.Context) (StartResult, error) {
	if problems := s.opts.contradictions(); len(problems) > 0 {
		return StartResult{}, errors.Join(problems...)
	}
	cleanup, release := outlive(context.WithoutCancel(ctx), ctx, rollbackTime)
	defer release()
	engine := s.openInBackground(ctx)
	defer engine.close()

	machines, err := s.provideAll(ctx, engine)
	result := StartResult{Label: s.label, Attempts: s.attempts}
	if err == nil {
		result.Machines = machines
		s.sweepStrays(cleanup, ctx)
		return result, nil
	}
	if ctx.Err() != nil {
		err = fmt.Errorf("the launch was interrupted: %w", context.Cause(ctx))
	}
	err = errors.Join(err, s.rollBack(cleanup, ctx, &result))
	return result, err
}

func (s *starter) provideAll(ctx context.Context, engine *openingEngine) ([]Started, error) {
	if problems := s.makePlan(ctx); len(problems) > 0 {
		return nil, errors.Join(problems...)
	}
	s.label = s.opts.Label
	if s.label == "" {
		s.label = uniqueLabel()
	}

	reused := s.reuseIdle(ctx)
	wanted := s.opts.Count - len(reused)
	if wanted == 0 {
		return reused, nil
	}
	err := s.checkRoom(ctx, wanted)
	if err != nil {
		return nil, err
	}
	if s.engine, err = engine.wait(); err != nil {
		return nil, err
	}
	s.stateLimits()
	launched, err := s.launchAll(ctx, wanted, reused)
	return slices.Concat(reused, launched), err
}

func (s *starter) launchAll(ctx context.Context, count int, reused []Started) ([]Started, error) {
	s.board, s.watcher = newBoard(s.opts.Regions), newWatcher(s)
	defer s.watcher.run(ctx)()

	early := &muster{starter: s, ready: make(chan cloud.Machine, s.opts.Count)}
	for _, m := range reused {
		early.ready <- m.Machine
	}
	machines := make([]Started, count)
	group, launching := errgroup.WithContext(ctx)
	for i := range machines {
		group.Go(func() (err error) {
			if machines[i], err = s.provide(launching); err == nil {
				early.ready <- machines[i].Machine
			}
			return err
		})
	}
	var err error
	go func() {
		defer close(early.ready)
		err = group.Wait()
	}()
	if early.keep(launching); err != nil {
		return machines, err
	}
	return machines, early.rollCall(ctx)
}

// stateLimits says what the chosen settings leave uncovered.
func (s *starter) stateLimits() {
	if s.opts.SchedulerRole == "" {
		s.note("without --scheduler-role, a machine that hangs is ended only when `runnerctl reconcile` next runs")
	}
	if s.opts.ManyJobs {
		s.note("with --jobs many, any job on the machine can read a token that registers runners in %s for an hour", s.opts.Scope.Name())
	}
}

func (s *starter) phase(format string, args ...any) { s.emit(Phase, fmt.Sprintf(format, args...)) }
func (s *starter) note(format string, args ...any)  { s.once(Note, fmt.Sprintf(format, args...)) }
func (s *starter) warn(format string, args ...any)  { s.once(Warning, fmt.Sprintf(format, args...)) }

// once keeps what is true of many placements or machines from being said for each.
func (s *starter) once(level Level, text string) {
	if s.firstTime(text) {
		s.emit(level, text)
	}
}

func (s *starter) firstTime(topic string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	repeated := s.said[topic]
	s.said[topic] = true
	return !repeated
}

func (s *starter) emit(level Level, text string) {
	if s.opts.Progress != nil {
		s.opts.Progress(Event{level, text})
	}
}

func (s *starter) hide(secret string) {
	if s.opts.Secret != nil && secret != "" {
		s.opts.Secret(secret)
	}
}

func (s *starter) wanted() string { return report.Count(s.opts.Count, "machine") }
