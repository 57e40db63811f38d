package controller

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/scaleset"
	"github.com/runnerctl/runnerctl/reconcile"
)

const (
	// takeoverPoll is how often a second copy asks for the session.
	takeoverPoll = 10 * time.Second
	// refreshEvery bounds how long a copy that has lost its session goes on launching.
	refreshEvery = 45 * time.Second
	// shortestPoll keeps a queue that answers at once, with nothing new, from being asked without a pause.
	shortestPoll = time.Second
)

func newRetryPauses() *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: time.Second, MaxInterval: 30 * time.Second, Multiplier: 2, RandomizationFactor: 0.2}
}

// listen holds the pool's session for as long as it can, and takes it again after any loss.
func (p *poolRunner) listen(ctx context.Context) {
	for pauses := newRetryPauses(); ctx.Err() == nil; {
		var planned bool
		var group string
		p.locked(func(s *state) {
			planned = s.launcher != nil
			if planned {
				group = s.launcher.Group().Name
			}
		})
		if !planned { // no job is to be assigned to a pool that has never been able to launch
			p.planned.wait(ctx, time.Minute)
			continue
		}
		session, err := p.open(ctx, group)
		if err == nil {
			pauses.Reset()
			err = p.follow(ctx, session)
			p.close(ctx, session)
		}
		pause := takeoverPoll
		if !errors.Is(err, scaleset.ErrSessionTaken) && ctx.Err() == nil {
			p.state.log.Error("not listening", "error", err.Error())
			pause = pauses.NextBackOff()
		}
		_ = pace.Pause(ctx, pause) // the loop checks ctx
	}
}

func (p *poolRunner) open(ctx context.Context, group string) (*scaleset.Session, error) {
	labels := p.settings.Spec.ExtraLabels
	set, err := p.service.Ensure(ctx, group, p.settings.Name, labels)
	var session *scaleset.Session
	if err == nil {
		session, err = p.service.Open(ctx, set, p.opts.Owner)
	}
	p.update(func(s *state) {
		taken := errors.Is(err, scaleset.ErrSessionTaken)
		if taken && !s.standby {
			s.log.Info("waiting", "detail", "another listener has this pool; this one takes over when that stops, or its session lapses")
		}
		s.standby = taken
		if err != nil {
			return
		}
		s.set, s.openedAt, s.confirmed, s.counts = set, s.now, s.now, session.Statistics
		s.log.Info("listening", "scale_set", set.ID, "max_machines", s.MaxMachines, "warm", s.Warm)
		if lacking := set.Lacks(labels); len(lacking) > 0 {
			s.log.Warn("labels missing", "labels", strings.Join(lacking, ","), "detail",
				"a scale set keeps the labels that it was made with: run `runnerctl serve --remove "+s.Name+"`. GitHub Enterprise Server allows several from 3.21")
		}
	})
	if err == nil {
		p.relist.send()
	}
	return session, err
}

func (p *poolRunner) close(ctx context.Context, session *scaleset.Session) {
	p.update(func(s *state) { s.openedAt = time.Time{} })
	closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), reconcile.StopGrace)
	defer cancel()
	if err := session.Close(closing); err != nil {
		p.state.log.Warn("session left open", "error", err.Error())
	}
}

// follow polls until the session or its set is gone, or it has not been able to show for minutes that it is still ours.
func (p *poolRunner) follow(ctx context.Context, session *scaleset.Session) error {
	var (
		pauses      = newRetryPauses()
		refreshed   = p.now()
		lastMessage int64
	)
	for {
		var err error
		began, heard := time.Now(), lastMessage
		if p.now().Sub(refreshed) > refreshEvery {
			if err = session.Refresh(ctx); err == nil {
				refreshed = p.now()
				p.update(func(s *state) { s.confirmed, s.counts = refreshed, session.Statistics })
			}
		}
		if err == nil {
			heard, err = p.poll(ctx, session, lastMessage)
		}
		pause := time.Duration(0)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, scaleset.ErrSetGone), errors.Is(err, scaleset.ErrSessionGone), err != nil && p.now().Sub(refreshed) > sessionTrustedFor:
			return err
		case err != nil:
			p.state.log.Warn("poll failed", "error", err.Error())
			pause = pauses.NextBackOff()
		case heard == lastMessage:
			pause = shortestPoll - time.Since(began)
			fallthrough
		default:
			pauses.Reset()
		}
		lastMessage = heard
		_ = pace.Pause(ctx, pause) // the next call fails if ctx has ended
	}
}

// poll handles one message, if one comes, and returns the id of the last that was handled.
func (p *poolRunner) poll(ctx context.Context, session *scaleset.Session, last int64) (int64, error) {
	if session.Statistics.Available > 0 { // offers whose messages were lost, or went to an earlier session
		offers, err := session.Offers(ctx)
		if err == nil {
			err = session.Acquire(ctx, offers)
		}
		session.Statistics.Available = 0
		if err != nil {
			return last, err
		}
	}
	polling, restart := context.WithCancel(ctx)
	defer restart()
	var capacity int
	p.locked(func(s *state) {
		capacity = decide(s.Limits, s.facts()).capacity
		p.pollCapacity, p.restartPoll = capacity, restart
	})
	message, err := session.Poll(polling, capacity)
	if message == nil {
		if polling.Err() != nil {
			err = nil
		}
		return last, err
	}

	p.update(func(s *state) { s.hear(message) })
	offers := slices.DeleteFunc(slices.Clone(message.Jobs), func(j scaleset.Job) bool { return j.Event != scaleset.Available })
	acquireErr := session.Acquire(ctx, offers) // if this fails, the next refresh shows the offers again
	// A message is given again until it is acknowledged, so a crash before this loses no job's run.
	p.recordRuns(ctx)
	return message.ID, errors.Join(acquireErr, session.Acknowledge(ctx, message))
}
