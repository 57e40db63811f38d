package ledger_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/ledger"
	"github.com/runnerctl/runnerctl/internal/ledger/store"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/sandbox/s3"
)

const day = 24 * time.Hour

// at reads a time in 2026, such as "11-03 18:00:00".
func at(text string) time.Time {
	t, err := time.Parse(time.DateTime, "2026-"+text)
	if err != nil {
		panic(err)
	}
	return t
}

var year = cloud.Period{Since: at("01-01 00:00:00"), Until: at("12-31 00:00:00")}

// book is a ledger in a simulated bucket. Each use opens it anew, as a new process would.
type book struct {
	*s3.Bucket
	t testing.TB
}

func newBook(t testing.TB) book { return book{s3.New(s3.Options{}), t} }

func (b book) must(err error) {
	if b.t.Helper(); err != nil {
		b.t.Fatal(err)
	}
}

func (b book) open() *ledger.Ledger {
	l, err := ledger.Open(b.t.Context(), input.LedgerAddress{Bucket: s3.Name}, ledger.Options{AWS: b.Config()})
	b.must(err)
	return l
}

func (b book) record(now time.Time, kind ledger.Kind, entries ...ledger.Entry) {
	b.must(b.open().Record(b.t.Context(), now, kind, entries...))
}

func (b book) index() *ledger.Index {
	index, err := b.open().Index(b.t.Context())
	b.must(err)
	return index
}

func (b book) rollUp(now time.Time) { b.must(b.index().RollUp(b.t.Context(), now)) }

func (b book) sum(within cloud.Period, by ...ledger.Grouping) *ledger.Summary {
	s, err := b.open().Summarize(b.t.Context(), within, year.Until.Add(day), by...)
	b.must(err)
	return s
}

// machine costs $3.60 an hour, which is a tenth of a cent a second.
func machine(id string, launched time.Time) ledger.Entry {
	return ledger.Entry{
		ID: id, Region: "us-east-1", Type: "g5.xlarge", Market: cloud.OnDemand, Scope: "github.com/acme/ml", Prices: ledger.Prices{Hourly: new(3.6)},
		Launched: launched, Deadline: launched.Add(6 * time.Hour), BootTimeout: 600, IdleTimeout: 900,
	}
}

func lasting(e ledger.Entry, life time.Duration) ledger.Entry {
	e.End = &ledger.End{At: e.Launched.Add(life), From: ledger.FromEC2, Noticed: e.Launched.Add(life)}
	return e
}

func near(t testing.TB, what string, got, want float64) {
	if t.Helper(); math.Abs(got-want) > 1e-6 {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func TestEachMachineCountsOnceWhoeverWritesItAndWhicheverRollUpsSurvive(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		type write struct {
			when time.Time
			kind ledger.Kind
			e    ledger.Entry
		}
		minutes := func(most int) time.Duration {
			return time.Duration(rapid.IntRange(1, most).Draw(rt, "minutes")) * time.Minute
		}
		within := cloud.Period{Since: at("11-01 00:00:00").Add(minutes(5000))}
		within.Until = within.Since.Add(minutes(5000))
		var writes []write
		var want float64
		for i := range rapid.IntRange(1, 5).Draw(rt, "machines") {
			e := machine(fmt.Sprint("i-", i), at("11-01 00:00:00").Add(minutes(6000)))
			ended := lasting(e, minutes(4000))
			want += 3.6 * max(0, min(ended.End.At.Sub(within.Since), within.Until.Sub(within.Since))-max(0, e.Launched.Sub(within.Since))).Hours()
			for _, kind := range rapid.SliceOfN(rapid.SampledFrom([]ledger.Kind{ledger.Launch, ledger.Seen}), 0, 2).Draw(rt, "launch") {
				writes = append(writes, write{e.Launched.Add(minutes(3)), kind, e})
			}
			for _, kind := range rapid.SliceOfN(rapid.SampledFrom([]ledger.Kind{ledger.Ending, ledger.Closed}), 1, 3).Draw(rt, "end") {
				writes = append(writes, write{ended.End.At.Add(minutes(3000)), kind, ended})
			}
		}
		slices.SortStableFunc(writes, func(a, b write) int { return a.when.Compare(b.when) })
		b := newBook(t)
		for _, w := range writes {
			if b.record(w.when, w.kind, w.e); rapid.Bool().Draw(rt, "roll up") {
				b.rollUp(w.when)
			}
		}
		for _, key := range slices.Sorted(maps.Keys(b.Objects())) {
			if strings.HasPrefix(key, "days/") && rapid.IntRange(0, 2).Draw(rt, "harm") == 0 {
				b.Set(key, rapid.SampledFrom([][]byte{nil, []byte("{"), []byte("{}")}).Draw(rt, "with"))
			}
		}
		if got := b.sum(within).Total.Cost.USD; math.Abs(got-want) > 1e-6 {
			rt.Fatalf("the total is %v, want %v, from %v", got, want, slices.Sorted(maps.Keys(b.Objects())))
		}
	})
}

func TestAnUnusableObjectIsNamedAndHidesNoOtherEvenAfterARollUp(t *testing.T) {
	b := newBook(t)
	b.record(at("11-03 12:00:00"), ledger.Closed, lasting(machine("i-good", at("11-03 10:00:00")), time.Hour))
	good := string(b.Objects()["log/2026-11-03/i-good.closed.json"])
	named := func(id string) string { return strings.ReplaceAll(good, "i-good", id) }
	for name, text := range map[string]string{
		"i-cut.closed.json": good[:80], "i-empty.closed.json": "", "i-copy.closed.json": good, "notes.txt": "hello",
		"i-price.closed.json": strings.Replace(named("i-price"), "3.6", "-3.6", 1), "i-later.closed.json": `{"schema":2,"id":{"aws":"i-later"}}`,
	} {
		b.Set("log/2026-11-03/"+name, append([]byte{}, text...))
	}
	check := func(machines, skipped int) {
		t.Helper()
		s := b.sum(year)
		if s.Total.Machines != machines || len(s.Skipped) != skipped || !strings.Contains(fmt.Sprint(s.Skipped), "i-later.closed.json it is in format 2") {
			t.Errorf("%d machines, and skipped: %v", s.Total.Machines, s.Skipped)
		}
	}
	check(1, 6)
	b.rollUp(at("11-04 01:00:00"))
	check(1, 6)
	b.Set("log/2026-11-03/i-cut.closed.json", []byte(named("i-cut")))
	b.Set("log/2026-11-03/i-empty.closed.json", nil)
	check(2, 4)
}

func TestADayIsNotRolledUpWhileAWriteMayBeUnderWayOrAnObjectCannotBeFetched(t *testing.T) {
	b := newBook(t)
	b.record(at("11-03 23:59:59"), ledger.Launch, machine("i-1", at("11-03 23:58:00")))
	b.rollUp(at("11-04 00:05:00"))
	index := b.index()
	b.Inject(s3.Get, s3.Fault{Status: 403, Times: 1})
	if err := index.RollUp(t.Context(), at("11-04 01:00:00")); err == nil || len(b.Objects()) != 1 {
		t.Fatalf("%v, with %d objects", err, len(b.Objects()))
	}
	b.rollUp(at("11-04 01:00:00"))
	calls := b.Calls(s3.Any)
	if !b.index().IsCurrent(machine("i-1", at("11-03 23:58:00"))) || b.Calls(s3.Any)-calls != 3 {
		t.Errorf("the roll-up lost the open entry, or it took %d calls to find", b.Calls(s3.Any)-calls)
	}
}

func TestAnOpenEntryCountsUpToNowOrItsLatestDeadline(t *testing.T) {
	b, e := newBook(t), machine("i-1", at("11-03 10:00:00"))
	b.record(e.Launched, ledger.Launch, e)
	costAt := func(now time.Time) float64 {
		s, err := b.open().Summarize(t.Context(), cloud.Period{Since: year.Since, Until: now}, now)
		b.must(err)
		near(t, "the estimated part", s.Total.EstimatedUSD, s.Total.Cost.USD)
		return s.Total.Cost.USD
	}
	near(t, "the cost after a second", costAt(at("11-03 10:00:01")), 0.06)
	near(t, "the cost after an hour", costAt(at("11-03 11:00:00")), 3.6)
	near(t, "the cost after a week", costAt(at("11-10 11:00:00")), 6*3.6)

	if e.Deadline = e.Deadline.Add(2 * time.Hour); b.index().IsCurrent(e) {
		t.Error("a new deadline needs no writing")
	}
	b.record(at("11-03 12:00:00"), ledger.Seen, e)
	near(t, "the cost after an extension", costAt(at("11-10 11:00:00")), 8*3.6)
}

func TestOnlyTheFirstClaimOfAnEventWinsEvenIfItsReplyIsLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBook(t)
		b.Inject(s3.Put, s3.Fault{LoseReply: true, Times: 1})
		for _, want := range []bool{true, false} {
			if first, err := b.open().Claim(t.Context(), "ended i-1", time.Now()); first != want || err != nil {
				t.Errorf("got %t, %v, want %t", first, err, want)
			}
		}
	})
}

// refusingStore refuses to write machine i-0, and takes a second over any other.
type refusingStore struct{ store.Folder }

func (s refusingStore) Create(ctx context.Context, key string, data []byte) error {
	if strings.Contains(key, "/i-0.") {
		time.Sleep(time.Millisecond) // until the others are under way
		return errors.New("refused")
	}
	if err := pace.Pause(ctx, time.Second); err != nil {
		return err
	}
	return s.Folder.Create(ctx, key, data)
}

func TestAFailedWriteLetsThoseUnderWayFinishAndBeginsNoMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		folder, entries := store.Folder{Path: t.TempDir()}, make([]ledger.Entry, 3*store.Width)
		for i := range entries {
			entries[i] = ledger.Entry{ID: fmt.Sprint("i-", i), Launched: year.Since}
		}
		err := ledger.New(refusingStore{folder}).Record(t.Context(), year.Since, ledger.Seen, entries...)
		written, _ := folder.List(t.Context(), "log/", "", "")
		if err == nil || err.Error() != "refused" || len(written) != store.Width-1 {
			t.Errorf("%d objects were written, want %d; error: %v", len(written), store.Width-1, err)
		}
	})
}
