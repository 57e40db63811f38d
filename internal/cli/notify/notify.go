// Package notify posts one short message to a webhook when a pass has found something that people should know.
package notify

import (
	"context"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/internal/budget"
	"github.com/runnerctl/runnerctl/internal/ledger"
	"github.com/runnerctl/runnerctl/reconcile"
)

const (
	// ledgerTimeout bounds all the claims of one message. What is unclaimed by then is announced anyway.
	ledgerTimeout = 5 * time.Second
	// memoryLife is how long an event is remembered without a ledger. EC2 has forgotten its machine long before.
	memoryLife = 45 * 24 * time.Hour
	// maxWaiting is how many passes can wait for a slow webhook before their news is dropped.
	maxWaiting = 100
)

// Options configures a Notifier.
type Options struct {
	URL     string // a secret
	Subject string // what the passes look after, such as "acme/ml"
	// Watcher tells these passes from others that share the ledger, whose errors begin and end apart.
	Watcher string
	Link    string         // to the log of the passes, if it has an address
	Ledger  *ledger.Ledger // may be nil
	Warn    func(string)   // is told when a message could not be posted
	Client  *http.Client   // may be nil
}

// Notifier remembers what it has announced. A nil Notifier does nothing.
type Notifier struct {
	opts Options

	mu      sync.Mutex
	waiting []news
	idle    chan struct{} // closed once nothing waits; nil while nothing does

	// Only the goroutine that posts touches these.
	announced map[string]time.Time
	failing   bool
	inStep    bool // the ledger has been told of failing
}

// New makes no call.
func New(opts Options) *Notifier { return &Notifier{opts: opts, announced: map[string]time.Time{}} }

// Pass announces what is new in a pass's report and in the month's spending, which may be zero. It returns at once.
func (n *Notifier) Pass(r reconcile.Report, spent budget.Month) {
	if n != nil && !r.DryRun {
		n.add(newsOf(r, spent))
	}
}

// Tell announces a headline and the first few of its details. It returns at once.
func (n *Notifier) Tell(headline string, details []string) {
	if n != nil {
		n.add(news{headline: headline, details: lo.Map(details, func(line string, _ int) event { return event{line: plain(line)} })})
	}
}

func (n *Notifier) add(found news) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.waiting) < maxWaiting {
		n.waiting = append(n.waiting, found)
	}
	if n.idle == nil {
		n.idle = make(chan struct{})
		go n.work()
	}
}

// Wait returns once all is posted or given up, or after that long. Call it last, before the process exits.
func (n *Notifier) Wait(ctx context.Context, patience time.Duration) {
	if n == nil {
		return
	}
	n.mu.Lock()
	idle := n.idle
	n.mu.Unlock()
	if idle == nil {
		return
	}
	select {
	case <-idle:
	case <-ctx.Done():
	case <-time.After(patience):
		n.opts.Warn("the webhook of --notify has not answered, so its message may be lost")
	}
}

func (n *Notifier) work() {
	for {
		n.mu.Lock()
		if len(n.waiting) == 0 {
			close(n.idle)
			n.idle = nil
			n.mu.Unlock()
			return
		}
		next := n.waiting[0]
		n.waiting = n.waiting[1:]
		behind := len(n.waiting) > 0
		n.mu.Unlock()
		if text := n.unannounced(next, behind).text(n.opts.Subject, n.opts.Link); text != "" {
			if err := post(n.opts.Client, n.opts.URL, text); err != nil {
				n.opts.Warn("--notify: " + err.Error())
			}
		}
	}
}

// unannounced claims the events before they are posted, so that a crash can lose a message but never repeat one.
func (n *Notifier) unannounced(all news, behind bool) (fresh news) {
	if all.headline != "" {
		return all
	}
	ctx, cancel := context.WithTimeout(context.Background(), ledgerTimeout)
	defer cancel()
	maps.DeleteFunc(n.announced, func(_ string, at time.Time) bool { return all.at.Sub(at) > memoryLife })
	fresh = news{ended: n.claim(ctx, all.ended, all.at), lost: n.claim(ctx, all.lost, all.at), budget: n.claim(ctx, all.budget, all.at)}

	failing := len(all.problems) > 0
	begun := failing && !n.failing
	// A ledger that has missed a change is told again, but not while that would hold up other news.
	if n.opts.Ledger != nil && (failing != n.failing || !n.inStep && !behind) {
		first, err := n.opts.Ledger.Switch(ctx, "errors of "+n.opts.Watcher, failing, all.at)
		begun, n.inStep = begun && (first || err != nil), err == nil
	}
	n.failing = failing
	if begun {
		fresh.problems = all.problems
	}
	return fresh
}

func (n *Notifier) claim(ctx context.Context, events []event, now time.Time) (fresh []event) {
	taken := make([]bool, len(events))
	var claims sync.WaitGroup
	for i, e := range events {
		_, taken[i] = n.announced[e.name]
		if !taken[i] && n.opts.Ledger != nil {
			claims.Go(func() {
				first, err := n.opts.Ledger.Claim(ctx, e.name, now)
				taken[i] = err == nil && !first
			})
		}
		n.announced[e.name] = now
	}
	claims.Wait()
	for i, e := range events {
		if !taken[i] {
			fresh = append(fresh, e)
		}
	}
	return fresh
}
