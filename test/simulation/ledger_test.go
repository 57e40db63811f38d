package simulation

import (
	"context"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/ledger"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/s3"
	"github.com/runnerctl/runnerctl/reconcile"
)

const ledgerIsTrue invariant = "the ledger's total is within 1% of the truth"

// ec2Remembers is how long EC2 lists a machine after its end.
const ec2Remembers = time.Hour

// A cleanPass is one that wrote, and met no fault.
type cleanPass struct {
	began, finished time.Time
	ended           []string
}

func (s *sim) noteCleanPass(p *process, report reconcile.Report) {
	if p.dry || p.failed || len(report.Problems) > 0 {
		return
	}
	clean := cleanPass{began: p.began, finished: s.now()}
	for _, v := range report.Machines {
		// Of a stopped machine, a pass beside this one may record the time of the termination first.
		if v.Action == reconcile.End && v.Err == nil && (s.machine(v.Machine.ID).lastStopped.IsZero() || !p.troubled) {
			clean.ended = append(clean.ended, v.Machine.ID)
		}
	}
	s.cleanPasses = append(s.cleanPasses, clean)
}

// withLedger gives a theme's passes a ledger, which prepare may then break.
func (t theme) withLedger(prepare func(*sim, *s3.Bucket)) theme {
	open := t.open
	t.open = func(s *sim) {
		bucket := s3.New(s3.Options{})
		book, err := ledger.Open(context.Background(), input.LedgerAddress{Bucket: s3.Name}, ledger.Options{AWS: bucket.Config()})
		must(err)
		s.opts.Ledger = book
		prepare(s, bucket)
		open(s)
	}
	return t
}

// Every other invariant is checked here too, now that retries can rest on the ledger.
func TestTheLedgerMatchesTheTruthWhereverAPassSawTheEnd(t *testing.T) {
	drawn, checks := 0, tally{}
	rapid.Check(t, func(rt *rapid.T) {
		h := anyHistory.Draw(rt, "history")
		if drawn++; h.Setting%4 != 0 {
			return
		}
		var bucket *s3.Bucket
		s := h.playAs(t, h.theme().withLedger(func(s *sim, b *s3.Bucket) {
			bucket, s.market = b, oneOf(s.dice, sandbox.OnDemand, sandbox.Spot)
			for range oneOf(s.dice, 0, 0, 3) {
				fault := oneOf(s.dice, s3.Fault{Status: http.StatusForbidden, Times: 3}, s3.Fault{LoseReply: true, Times: 2})
				op := oneOf(s.dice, s3.Put, s3.Put, s3.Get, s3.List)
				s.after(s.seconds(0, 3600), func() { b.Inject(op, fault) })
			}
		}), func(s *sim) {
			bucket.Mend()
			s.checkLedger()
		})
		if checks.add(s.checks); s.violation != "" {
			rt.Fatalf("%s\n%s", s.story(), s.violation)
		}
	})
	compared := checks[situation(ledgerIsTrue)]
	if t.Logf("%d totals were compared, of %d machines", compared, checks["a machine's cost"]); compared < drawn/10 {
		t.Errorf("only %d of %d histories had a total to compare", compared, drawn)
	}
}

func (s *sim) checkLedger() {
	for range 2 {
		s.calmPass()
		s.wait(7 * time.Minute)
	}
	seen := slices.DeleteFunc(slices.Clone(s.machines), func(m *machine) bool { return !s.passSawEnd(m) })
	if len(seen) == 0 {
		return
	}
	var truth, recorded, roundings float64
	for _, m := range seen {
		hourly := sandbox.Price(m.Launch().Type)
		if m.Launch().Market == sandbox.Spot {
			hourly *= sandbox.SpotShare
		}
		truth += hourly * max(m.Ran(), time.Minute).Hours()
		roundings += hourly * time.Second.Hours() // EC2 gives whole seconds
		s.checks["a machine's cost"]++
		s.tell("%v ran for %v, until %+v", m, m.Ran(), m.Ending().At)
	}
	_, err := s.opts.Ledger.Scan(context.Background(), cloud.Period{Until: s.now()}, func(e *ledger.Entry) {
		m := s.machine(e.ID)
		if s.check(foreignIsLeft, m.ours(), "the ledger has %v", m); slices.Contains(seen, m) {
			recorded += ledger.TotalsOf(e, s.now()).Cost.USD
			s.tell("the ledger bills %v for %.4f hours, with the end %+v", m, e.Billed(s.now()).Hours(), e.End)
		}
	})
	must(err)
	s.check(ledgerIsTrue, math.Abs(recorded-truth) <= max(truth/100, roundings), "it has $%.4f, and the truth is $%.4f", recorded, truth)
}

// passSawEnd reports whether a clean pass ended the machine, or came while it still had its tags.
// EC2 gives no time for a guest's own power-off, so that also takes a pass that could read the console.
func (s *sim) passSawEnd(m *machine) bool {
	if !m.ours() || !m.Ended() {
		return false
	}
	end := m.Ending()
	first := s.cleanPassBetween(m, end.At, end.At.Add(tagsLast))
	switch {
	case end.By == sandbox.ByAPI && slices.ContainsFunc(s.cleanPasses, func(p cleanPass) bool { return slices.Contains(p.ended, m.ID) }):
		return true
	case first < 0, !m.lastStopped.IsZero(): // a termination overwrites the time at which a stopped machine's billing ended
		return false
	}
	return end.By != sandbox.ByGuest || s.cleanPassBetween(m, s.cleanPasses[first].finished.Add(6*time.Minute), end.At.Add(ec2Remembers)) >= 0
}

// cleanPassBetween returns the index of the first clean pass in that time to which EC2 showed the machine, or -1.
func (s *sim) cleanPassBetween(m *machine, from, until time.Time) int {
	return slices.IndexFunc(s.cleanPasses, func(p cleanPass) bool {
		return p.began.After(from) && p.began.After(m.visible) && p.finished.Before(until)
	})
}

// A ledger that cannot be read adds no call to AWS or GitHub, so a history plays the same with it as without.
func TestABrokenLedgerEndsNoMachineLater(t *testing.T) {
	breakages := []func(*sim, *s3.Bucket){
		func(_ *sim, b *s3.Bucket) { b.Delete() },
		func(_ *sim, b *s3.Bucket) { b.Inject(s3.Any, s3.Fault{Status: http.StatusForbidden}) },
		func(s *sim, b *s3.Bucket) {
			b.Inject(s3.Any, s3.Fault{Hang: true})
			s.opts.Interval = -1 // any step may begin the next pass
		},
	}
	ends := 0
	for seed := range *histories / 10 {
		h := anyHistory.Example(seed)
		without := h.play(t)
		if strings.Contains(without.story(), "with a real start") {
			continue
		}
		with := h.playAs(t, h.theme().withLedger(breakages[seed%len(breakages)]), func(*sim) {})
		if with.violation != "" {
			t.Fatalf("%s\n%s", with.story(), with.violation)
		}
		if !slices.EqualFunc(with.machines, without.machines, endsNoLater) {
			t.Fatalf("a machine ends later in\n%s\nthan in\n%s", with.story(), without.story())
		}
		ends += len(slices.DeleteFunc(without.machines, func(m *machine) bool { return m.Ending() == nil }))
	}
	if t.Logf("%d ends were compared", ends); ends == 0 {
		t.Error("no machine ended")
	}
}

func endsNoLater(m, than *machine) bool {
	return than.Ending() == nil || m.Ending() != nil && !m.Ending().At.After(than.Ending().At)
}
