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
	// tidyEvery is how often the pool looks again at scale sets that should go.
	tidyEvery = 5 * time.Minute
)

func newRetryPauses() *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: time.Second, MaxInterval: 30 * time.Second, Multiplier: 2, RandomizationFactor: 0.2}
}

// listener is what the pool's listener keeps from one session to the next.
type listener struct {
	*poolRunner
	pollPauses *backoff.ExponentialBackOff
	// madeFor are the settings for which it has made the set anew. An old GitHub Enterprise Server drops extra labels, however often it is asked.
	madeFor     *setSettings
	nextTidy    time.Time
	isTidy      bool
	retryLabels bool // the set could not be made anew
}

// listen holds the pool's session for as long as it can, and takes it again after any loss.
func (p *poolRunner) listen(ctx context.Context) {
	l := &listener{poolRunner: p, pollPauses: newRetryPauses()}
	for pauses := newRetryPauses(); ctx.Err() == nil; {
		var wanted *setSettings
		current, end := context.WithCancel(ctx)
		p.locked(func(s *state) { wanted, p.endSession = s.wantedSet, end })
		if wanted == nil { // no job is to be assigned to a pool that has never been able to launch
			p.planned.wait(ctx, time.Minute)
			end()
			continue
		}
		session, err := l.open(ctx, wanted)
		if err == nil {
			pauses.Reset()
			err = l.follow(current, session, wanted)
			p.close(ctx, session)
		}
		pause := takeoverPoll
		if !errors.Is(err, scaleset.ErrSessionTaken) && current.Err() == nil {
			p.log.Error("not listening", "error", err.Error())
			p.update(func(s *state) { s.sessionErr = err })
			pause = pauses.NextBackOff()
		}
		_ = pace.Pause(current, pause) // the loop checks ctx
		end()
	}
}

func (l *listener) open(ctx context.Context, wanted *setSettings) (*scaleset.Session, error) {
	set, err := l.findOrMakeSet(ctx, wanted)
	if err != nil {
		return nil, err
	}
	session, err := l.service.Open(ctx, set, l.opts.Owner)
	if errors.Is(err, scaleset.ErrSessionTaken) {
		l.update((*state).standBy)
	}
	if err != nil {
		return nil, err
	}
	wrongLabels := labelChanges(set.LabelNames(), append([]string{l.name}, wanted.extraLabels...))
	if len(wrongLabels) > 0 && l.madeFor != wanted {
		l.madeFor, l.isTidy, l.nextTidy = wanted, false, time.Time{}
		l.close(ctx, session)
		if err := l.setAside(ctx, set, session.Statistics.Running); err != nil {
			l.log.Warn("scale set not made anew", "error", err.Error())
			l.retryLabels, l.nextTidy = true, l.now().Add(tidyEvery)
		} else {
			l.log.Info("scale set made anew", "labels", strings.Join(wrongLabels, ","), "detail", "a set's labels cannot be changed")
		}
		return l.open(ctx, wanted)
	}
	l.opts.Allowance.Book.Expire() // the last listener may have launched until a moment ago
	l.update(func(s *state) {
		s.set, s.openedAt, s.confirmed, s.counts, s.standby, s.sessionErr = set, s.now, s.now, session.Statistics, false, nil
		s.log.Info("listening", "scale_set", set.ID, "max_machines", s.MaxMachines, "warm", s.Warm)
		if len(wrongLabels) > 0 {
			s.log.Warn("labels differ", "labels", strings.Join(wrongLabels, ","), "detail", "GitHub Enterprise Server allows a set several labels from 3.21")
		}
	})
	l.relist.send()
	return session, nil
}

func (s *state) standBy() {
	if !s.standby {
		s.log.Info("waiting", "detail", "another listener has this pool; this one takes over when that stops, or its session lapses")
	}
	s.standby, s.sessionErr = true, nil
}

func (p *poolRunner) close(ctx context.Context, session *scaleset.Session) {
	p.update(func(s *state) { s.openedAt = time.Time{} })
	closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), reconcile.StopGrace)
	defer cancel()
	if err := session.Close(closing); err != nil {
		p.log.Warn("session left open", "error", err.Error())
	}
}

// follow polls until the session or its set is gone, or it has not been able to show for minutes that it is still ours.
func (l *listener) follow(ctx context.Context, session *scaleset.Session, wanted *setSettings) error {
	var (
		p           = l.poolRunner
		pauses      = l.pollPauses
		refreshed   = p.now()
		lastMessage int64
	)
	for {
		if !l.isTidy && !p.now().Before(l.nextTidy) {
			if l.retryLabels {
				l.madeFor, l.retryLabels = nil, false
				p.locked(func(*state) { p.endSession() })
			}
			l.isTidy, l.nextTidy = !p.tidySets(ctx, wanted.group), p.now().Add(tidyEvery)
		}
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
		if ctx.Err() == nil {
			p.update(func(s *state) { s.sessionErr = err })
		}
		pause := time.Duration(0)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, scaleset.ErrSetGone), errors.Is(err, scaleset.ErrSessionGone), err != nil && p.now().Sub(refreshed) > sessionTrustedFor:
			return err
		case err != nil:
			p.log.Warn("poll failed", "error", err.Error())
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
	p.weighBudget(ctx)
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
