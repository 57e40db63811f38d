package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/runner"
)

// A launch call that has made no machine in this time is stuck. Each further
// machine of the launch adds to it, since they queue for Terraform's workers.
const callTimeout, callTimeoutPerMachine = 2 * time.Minute, 10 * time.Second

// lookTimeout keeps a silent region from holding up the fallback to another.
const lookTimeout = 10 * time.Second

// silenceTimeout is how long a launch call may go unanswered before its region is doubted, where there is another to try.
// GitHub withdraws a pool's job after five minutes.
const silenceTimeout = 15 * time.Second

// priceGrace is how long an unanswered price may hold up a runner that is online.
const priceGrace = 300 * time.Millisecond

// ambiguousLaunchError is a failed launch call that may have made a machine all the same.
type ambiguousLaunchError struct{ error }

var errSilentRegion = errors.New("the region does not answer")

func (e ambiguousLaunchError) Unwrap() error { return e.error }

// attempt lasts from a launch call until the runner is online. It takes news from the engine,
// EC2 and GitHub in any order, since Terraform is still waiting long after the other two know better.
type attempt struct {
	plan
	poller         *poller
	hasOtherRegion bool // that is still to be tried, now or in a pool's next launch

	candidate ec2.Candidate
	reg       *registration
	news      *subscription
	reply     chan createReply // nil once Create has returned
	limit     *time.Timer
	began     time.Time
	ranked    bool // it is known to be within MaxMachines
	listed    bool // GitHub has listed the runner
	missed    bool // and then left it out, which a lagging replica may do once

	outage      error // why GitHub's latest answer is missing; nil if it came
	outageBegan time.Time

	background *sync.WaitGroup
	waiting    context.Context // ends with the wait for the runner
	price      *float64
}

type createReply struct {
	id  string
	err error
}

func (a *attempt) run(ctx context.Context, c ec2.Candidate, reg *registration) (Started, error) {
	req, record := a.req, a.record(c, reg, a.aws.Now())
	userData, err := a.userData(ctx, c, reg, record)
	if err == nil {
		err = a.admit(ctx, c, record)
	}
	if err != nil {
		return Started{}, err
	}
	order := req.Order(c.Placement, record, userData)
	reg.machine = order.Machine()
	a.candidate, a.reg, a.began, a.reply, a.background = c, reg, time.Now(), make(chan createReply, 1), new(sync.WaitGroup)
	a.limit = time.NewTimer(callTimeout + time.Duration(req.Count)*callTimeoutPerMachine)
	defer a.limit.Stop()
	a.news = a.poller.follow(req.Scope, reg.machine, req.Log)
	defer a.poller.forget(a.news)
	reg.news = a.news

	req.Log.Phase("launching %s", c)
	waiting, stopWaiting := context.WithCancel(ctx)
	a.waiting = waiting
	go func(reply chan<- createReply) {
		id, err := a.creator.Create(waiting, c, order)
		reply <- createReply{id, err}
	}(a.reply)
	err = a.await(ctx)
	if stopWaiting(); a.reply != nil {
		reg.machine.ID = cmp.Or(reg.machine.ID, (<-a.reply).id)
	}
	if a.background.Wait(); err != nil {
		return Started{}, err
	}
	reg.delivered = true
	req.Log.Phase("%s is online after %s", reg.machine.ID, report.Span(time.Since(a.began)))
	return Started{Machine: reg.machine, Price: a.price, Image: c.Image, Disk: c.Disk}, nil
}

func (a *attempt) await(ctx context.Context) (err error) {
	silence := time.After(silenceTimeout)
	for online := false; err == nil && (!online || a.reg.machine.ID == "" || a.req.awaitsEngine() && a.reply != nil); {
		select {
		case reply := <-a.reply:
			a.reply = nil
			err = a.onReply(ctx, reply)
		case m := <-a.news.machine:
			err = a.onMachine(ctx, m)
		case seen := <-a.news.runner:
			if !online {
				online, err = a.onRunner(ctx, seen)
			}
			if online && a.reg.machine.ID == "" {
				err = a.look(ctx)
			}
		case <-a.news.bootFailed:
			if !online {
				err = a.endedEarly(ctx, a.reg.machine)
			}
		case <-silence:
			err = a.onSilence(ctx)
		case <-a.limit.C:
			err = a.onTimeout(ctx, online)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	if err == nil && !a.ranked {
		err = machineLimit{a.plan}.checkRank(ctx, a.reg.machine.ID)
	}
	return err
}

func (a *attempt) onReply(ctx context.Context, reply createReply) error {
	a.accepted(ctx, reply.id)
	if reply.err == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	_, refused := errors.AsType[*ec2.Refusal](reply.err)
	if a.reg.machine.ID == "" && (refused || input.IsMistake(reply.err)) {
		a.reg.machine = cloud.Machine{}
		a.req.Allowance.Release(a.reg.name)
		return reply.err
	}

	// Whatever the engine says, it is EC2 that knows whether there is a machine.
	switch err := a.look(ctx); {
	case err != nil:
		return err
	case a.reg.machine.ID == "":
		return ambiguousLaunchError{reply.err}
	case a.req.awaitsEngine():
		return fmt.Errorf("the override may not have been applied to %s in full: %s", a.reg.machine.ID, reply.err.Error())
	}
	a.req.Log.Note("%s was launched, although the engine failed: %v", a.reg.machine.ID, reply.err)
	return nil
}

// onSilence gives the region up if it has made no machine. Terraform's calls queue, so it may go on while EC2 answers others.
func (a *attempt) onSilence(ctx context.Context) error {
	if a.reg.machine.ID != "" || !a.hasOtherRegion {
		return nil
	}
	found, err := a.find(ctx)
	switch {
	case len(found) > 0:
		return a.onMachine(ctx, found[0])
	case err == nil && a.req.Engine == cloud.Terraform:
		return nil
	}
	return ambiguousLaunchError{errSilentRegion}
}

// look asks EC2 now, rather than wait for the poller's next turn.
func (a *attempt) look(ctx context.Context) error {
	found, err := a.find(ctx)
	if a.req.Log.OptionalError(ctx, err); len(found) == 0 {
		return nil
	}
	return a.onMachine(ctx, found[0])
}

func (a *attempt) find(ctx context.Context) ([]cloud.Machine, error) {
	limited, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	query := cloud.Query{Runner: a.reg.name}
	if id := a.reg.machine.ID; id != "" {
		query = cloud.Query{IDs: []string{id}}
	}
	found, err := a.aws.List(limited, []string{a.candidate.Region}, query)
	return found.Machines, err
}

// accepted starts the boot timeout and the background calls, the first time that the machine's id is known.
func (a *attempt) accepted(ctx context.Context, id string) {
	if id == "" || a.reg.machine.ID != "" {
		return
	}
	a.reg.machine.ID = id
	a.news.id.Store(&id)
	a.limit.Reset(a.candidate.BootTimeout)
	a.req.Log.Phase("%s is booting; waiting up to %s for runner %s", id, report.Span(a.candidate.BootTimeout), a.reg.name)
	m := a.reg.machine
	a.background.Go(func() {
		pricing, release := pace.Grace(ctx, a.waiting, priceGrace)
		defer release()
		a.price = a.priceOf(pricing, m)
	})
	if a.pool == nil {
		a.background.Go(func() { a.creator.Complete(ctx, a.waiting, m) })
		return
	}
	a.pool.Accepted(m)
	a.background.Go(func() { // a pool's machine outlives a signal, and so still needs its schedule
		completing, release := pace.Grace(context.WithoutCancel(ctx), ctx, rollbackTime)
		defer release()
		a.creator.Complete(completing, a.waiting, m)
	})
}

func (a *attempt) onMachine(ctx context.Context, m cloud.Machine) error {
	a.accepted(ctx, m.ID)
	if m.ID != a.reg.machine.ID {
		return nil
	}
	if !m.Managed() { // it has lost its tags, and the rollback needs the record
		m.Record = a.reg.machine.Record
	}
	a.reg.machine = m
	switch refused := ec2.RefusalOfEnded(a.candidate, m); {
	case m.State == cloud.Pending, m.State == cloud.Running && a.ranked:
		return nil
	case m.State == cloud.Running:
		a.ranked = true
		return machineLimit{a.plan}.checkRank(ctx, m.ID)
	case m.Gone() && refused != nil:
		return refused
	}
	return a.endedEarly(ctx, m)
}

func (a *attempt) onRunner(ctx context.Context, seen runnerStatus) (online bool, err error) {
	if a.outage == nil {
		a.outageBegan = time.Now()
	}
	a.outage = nil
	if IsOutage(seen.err) {
		a.outage = seen.err
	}
	limit, limited := errors.AsType[*runner.RateLimitError](seen.err)
	switch {
	case a.pool != nil:
		// A short job can use the runner up between two polls. The pool hears of that, and this attempt does not.
		gone := seen.err == nil && !seen.found
		over := seen.online() || gone && a.missed
		a.missed = gone
		return over, nil
	case limited && limit.Reset.After(a.began.Add(a.candidate.BootTimeout)), runner.IsDenied(seen.err):
		return false, fmt.Errorf("cannot see whether the runner comes online: %w", seen.err)
	case seen.err != nil:
		return false, nil //nolint:nilerr // the poller has reported it, and asks again
	case !seen.found && a.listed && !a.missed:
		a.missed = true
		return false, nil
	case !seen.found && a.listed:
		// The machine knows why, if it is the one that went first.
		if err := a.look(ctx); err != nil {
			return false, err
		}
		return false, fmt.Errorf("runner %s was removed from GitHub before it was seen online: "+
			"another job may have used it up, or another tool removes offline runners", a.reg.name)
	}
	a.listed, a.missed = seen.found, false
	return seen.online(), nil
}

func (a *attempt) onTimeout(ctx context.Context, online bool) error {
	if a.reg.machine.ID == "" {
		if err := a.look(ctx); err != nil || a.reg.machine.ID != "" {
			return err
		}
		return ambiguousLaunchError{fmt.Errorf("the launch call made no machine in %s", report.Span(time.Since(a.began)))}
	}
	if online {
		return fmt.Errorf("%s is online, but Terraform has not finished applying the override: raise --boot-timeout", a.reg.machine.ID)
	}
	if a.outage == nil {
		return a.neverOnline(ctx, a.reg.machine)
	}
	// The runner may be online, unseen.
	if time.Since(a.outageBegan) < longestOutage {
		a.limit.Reset(outagePause)
		return nil
	}
	return errors.Join(fmt.Errorf("cannot see whether the runner came online: %w", a.outage), a.neverOnline(ctx, a.reg.machine))
}
