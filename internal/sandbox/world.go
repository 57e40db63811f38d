package sandbox

import (
	"cmp"
	"container/heap"
	"crypto/rsa"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"time"
)

// The identities that every world has.
const (
	Token          = "ghp_sandbox0000000000000000000000000000"
	AccessKeyID    = "AKIASANDBOX000000000"
	SecretKey      = "sandbox-secret-key"
	Account        = "123456789012"
	InstallationID = 4242
)

// Options shape a world. The zero value answers at once, and is as harsh as the real services are known to be.
type Options struct {
	Repo      string   // the default repository, whose owner is an organization; acme/ml
	Regions   []string // the enabled regions, the default first; us-east-1, us-east-2, us-west-2, eu-west-1
	ServerURL string   // https://github.com
	APIPrefix string   // such as /api/v3; the API then answers nowhere else
	Start     time.Time
	Seed      uint64 // of ids and names

	Latency      time.Duration // of each call, in real time
	PendingFor   time.Duration // from launch to running
	ShutdownFor  time.Duration // from shutting-down to terminated; 90s
	TagsLast     time.Duration // from an instance's end until it loses its tags; 20m
	IndexLag     time.Duration // by which filtered lists of runs trail the truth; 1m
	VisibleAfter time.Duration // from launch until EC2 admits to the instance
	OfflineAfter time.Duration // from a runner's going silent until GitHub shows it
	CancelAfter  time.Duration // from an accepted cancel to the run's end

	// Boot decides what becomes of each launched instance. It may use the world. With none, nothing comes online.
	Boot func(*Instance) Boot

	RateLimit int  // GitHub calls an hour; 5,000
	Throttle  bool // apply EC2's token buckets and GitHub's 900 points a minute

	AppID  int64          // where set, the only issuer whose JWTs pass
	AppKey *rsa.PublicKey // where set, JWTs must verify against it

	Release Release // the runner that GitHub offers
}

// World is one simulated GitHub and one AWS account. It and all of its handles are safe for concurrent use.
type World struct {
	opts Options

	mu     sync.Mutex
	offset time.Duration
	now    time.Time // fixed while mu is held
	agenda agenda
	serial int64
	random *rand.Rand

	calls  Calls
	hooks  []*hook
	faults []*fault

	servers   []*http.Server
	githubURL string
	awsURL    string

	scopes      map[string]*scope
	runners     []*Runner
	runnerNamed map[string]*Runner
	runs        map[int64]*Run
	jobs        map[int64]*Job
	tokens      map[string]credential
	checks      []CheckRun
	grants      Grants
	quotas      map[string]*quota

	sets      []*ScaleSet
	setTokens map[string]setToken
	troubles  ScaleSetTroubles
	queued    []*Job        // oldest first; some may have started
	changed   chan struct{} // closed to wake the polls that are held; nil while there are none

	regions     map[string]*region
	instances   []*Instance
	instance    map[string]*Instance
	refusals    []*refusal
	buckets     map[string]*bucket
	expiredKeys map[string]bool
}

// New makes a world. It starts nothing: see Listen and Transport.
func New(opts Options) *World {
	opts.Repo = cmp.Or(opts.Repo, "acme/ml")
	opts.ServerURL = cmp.Or(opts.ServerURL, "https://github.com")
	opts.RateLimit = cmp.Or(opts.RateLimit, 5000)
	opts.Release.Version = cmp.Or(opts.Release.Version, "2.336.0")
	opts.ShutdownFor = cmp.Or(opts.ShutdownFor, 90*time.Second)
	opts.TagsLast = cmp.Or(opts.TagsLast, 20*time.Minute)
	opts.IndexLag = cmp.Or(opts.IndexLag, time.Minute)
	if len(opts.Regions) == 0 {
		opts.Regions = []string{"us-east-1", "us-east-2", "us-west-2", "eu-west-1"}
	}
	w := &World{
		opts:        opts,
		serial:      1000,
		random:      rand.New(rand.NewPCG(opts.Seed, 1)),
		githubURL:   "http://github.sandbox.invalid",
		awsURL:      "http://aws.sandbox.invalid",
		scopes:      map[string]*scope{},
		runnerNamed: map[string]*Runner{},
		runs:        map[int64]*Run{},
		jobs:        map[int64]*Job{},
		tokens:      map[string]credential{Token: {}},
		grants:      Grants{},
		quotas:      map[string]*quota{},
		setTokens:   map[string]setToken{},
		regions:     map[string]*region{},
		instance:    map[string]*Instance{},
		buckets:     map[string]*bucket{},
		expiredKeys: map[string]bool{},
	}
	if !opts.Start.IsZero() {
		w.offset = time.Until(opts.Start)
	}
	w.scope(opts.Repo)
	return w
}

// Now is the world's time: the real time, plus however far it has been advanced.
func (w *World) Now() time.Time {
	defer w.lock()()
	return w.now
}

// Advance moves the clock forward.
func (w *World) Advance(d time.Duration) {
	defer w.lock()()
	w.offset += d
	w.wake()
}

// lock takes the world's one lock and plays whatever has come due, each event at its own time, so that a jump of the
// clock gives the same history as waiting would. It returns the unlock.
func (w *World) lock() func() {
	w.mu.Lock()
	now := time.Now().Add(w.offset).UTC()
	for len(w.agenda) > 0 && !w.agenda[0].at.After(now) {
		e := heap.Pop(&w.agenda).(event)
		w.now = e.at
		e.do()
	}
	w.now = now
	return w.mu.Unlock
}

func (w *World) after(d time.Duration, do func()) {
	e := event{at: w.now.Add(d), order: w.nextID(), do: do}
	if heap.Push(&w.agenda, e); w.agenda[0].order == e.order {
		w.wake()
	}
}

// wake has each held poll look again.
func (w *World) wake() {
	if w.changed != nil {
		close(w.changed)
		w.changed = nil
	}
}

func (w *World) nextID() int64 {
	w.serial++
	return w.serial
}

func (w *World) awsID(prefix string) string {
	return fmt.Sprintf("%s-0%016x", prefix, w.random.Uint64())
}

func (w *World) randomText(n int) string {
	const alphabet = "abcdefghijklmnopqrstuvwxyz0123456789"
	text := make([]byte, n)
	for i := range text {
		text[i] = alphabet[w.random.IntN(len(alphabet))]
	}
	return string(text)
}

func (w *World) host() string {
	_, host, _ := strings.Cut(w.opts.ServerURL, "://")
	return strings.ToLower(host)
}

type event struct {
	at    time.Time
	order int64
	do    func()
}

// agenda is a heap of events, the earliest first.
type agenda []event

func (a agenda) Len() int      { return len(a) }
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a agenda) Less(i, j int) bool {
	return cmp.Or(a[i].at.Compare(a[j].at), cmp.Compare(a[i].order, a[j].order)) < 0
}
func (a *agenda) Push(e any) { *a = append(*a, e.(event)) }
func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}
