package sandbox

import (
	"cmp"
	"net/http"
	"strings"
	"time"
)

// A Limit is one of GitHub's rate limits.
type Limit int

// The primary limit answers with X-RateLimit-Remaining: 0 and a reset time; a secondary one with Retry-After.
const (
	Primary Limit = iota + 1
	Secondary
)

// A Fault is what happens to a call instead of the usual.
type Fault struct {
	Skip  int // let this many matching calls through first
	Times int // strike this many; 0 is until removed

	Status  int    // answer with this status, and have no effect
	Code    string // or with this AWS error code, under its usual status
	Message string

	// Limit answers as a rate limit does, with 403 unless Status says 429. It lifts once Wait has passed since it
	// first struck. Without a Wait, that is a minute, and a secondary limit sends no Retry-After.
	Limit Limit
	Wait  time.Duration

	Drop      bool          // the connection drops, and the call has no effect
	LoseReply bool          // the call has its effect, and then the connection drops
	Delay     time.Duration // the reply is this much later, in real time
	Hang      bool          // there is no answer, and no effect, until the caller gives up
	EmptyPage bool          // DescribeInstances gives no instances, but a NextToken; never twice running

	denied   bool
	deniedBy Policy
}

func (f Fault) refuses() bool { return f.Status != 0 || f.Code != "" || f.Limit != 0 || f.denied }

type fault struct {
	Fault
	match Match
	seen  int
	lifts time.Time
}

// Inject makes the matching calls go wrong. Where several faults match a call, the earliest injected strikes.
func (w *World) Inject(m Match, f Fault) (remove func()) {
	m.mustBeKnown()
	return enlist(w, &w.faults, &fault{Fault: f, match: m})
}

// Hide makes a repository or organization answer 404 to everything, as it does to a token without access.
func (w *World) Hide(scope string) (remove func()) {
	return w.Inject(Match{Service: GitHub, Scope: scope}, Fault{Status: http.StatusNotFound})
}

// Deny refuses an AWS action as IAM does, dry runs included: "ec2:CreateTags", or "pricing:*".
func (w *World) Deny(action string) (remove func()) {
	service, op, ok := strings.Cut(action, ":")
	if !ok {
		panic("sandbox: Deny takes service:Action, not " + action)
	}
	return w.Inject(Match{Service: Service(service), Op: strings.TrimSuffix(op, "*")}, Fault{denied: true})
}

// ClearFaults removes whatever Inject, Hide, Deny, DenyBy, DenyLaunch, Refuse and Grant have set.
func (w *World) ClearFaults() {
	defer w.lock()()
	w.faults, w.refusals = nil, nil
	clear(w.grants)
}

func (w *World) strike(c Call) *fault {
	for _, f := range w.faults {
		lifted := !f.lifts.IsZero() && !w.now.Before(f.lifts)
		if lifted || !f.match.matches(c) || !f.suits(c) {
			continue
		}
		f.seen++
		if f.seen <= f.Skip || f.Times > 0 && f.seen > f.Skip+f.Times {
			continue
		}
		if f.Limit != 0 && f.lifts.IsZero() {
			f.lifts = w.now.Add(cmp.Or(f.Wait, time.Minute))
		}
		return f
	}
	return nil
}

// suits reports whether the fault is one that the call can have.
func (f *fault) suits(c Call) bool {
	switch {
	case f.Limit != 0:
		return c.Service == GitHub
	case f.EmptyPage:
		return c.Op == "DescribeInstances"
	}
	return f.Code == "" || c.Service != GitHub && c.Service != ScaleSets
}
