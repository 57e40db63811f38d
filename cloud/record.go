package cloud

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/runnerctl/runnerctl/runner"
)

// The keys of tag format 1. Running machines carry them, so none may change
// its meaning; readers must not require one that was added later.
const (
	TagSchema      = "runnerctl:schema"
	TagScope       = "runnerctl:scope"
	TagRunner      = "runnerctl:runner"
	TagRunnerID    = "runnerctl:runner-id"
	TagLabel       = "runnerctl:label"
	TagJobs        = "runnerctl:jobs"
	TagShared      = "runnerctl:shared"
	TagRun         = "runnerctl:run"
	TagStartJob    = "runnerctl:start-job"
	TagRetries     = "runnerctl:retries"
	TagOnOOM       = "runnerctl:on-oom"
	TagShape       = "runnerctl:shape"
	TagCreated     = "runnerctl:created"
	TagDeadline    = "runnerctl:deadline"
	TagBootTimeout = "runnerctl:boot-timeout"
	TagIdleTimeout = "runnerctl:idle-timeout"
	TagSchedule    = "runnerctl:schedule"
	TagSuspect     = "runnerctl:suspect"
	TagHoldUntil   = "runnerctl:hold-until"
	TagDrain       = "runnerctl:drain"
	TagClaimed     = "runnerctl:claimed"
	TagClaimedBy   = "runnerctl:claimed-by"
	TagRetired     = "runnerctl:retired"
	TagEnded       = "runnerctl:ended"

	TagPool          = "runnerctl:pool"
	TagScaleSet      = "runnerctl:scale-set"
	TagPoolSettings  = "runnerctl:pool-settings"
	TagFromPool      = "runnerctl:from-pool"
	TagHoldOnFailure = "runnerctl:hold-on-failure"
)

// Format is the format of the tags that this version writes and reads.
const Format = "1"

// The timeouts of a machine whose launch named none.
const (
	DefaultBootTimeout = 10 * time.Minute
	DefaultIdleTimeout = 15 * time.Minute
)

// Tag is an EC2 tag.
type Tag struct{ Key, Value string }

// TimeTag returns a tag that holds a time.
func TimeTag(key string, t time.Time) Tag { return Tag{key, t.UTC().Format(time.RFC3339)} }

// Record is all that runnerctl knows of a machine. It lives in the machine's
// tags and nowhere else.
type Record struct {
	Scope    string // github.com/acme/ml, or github.com/acme
	Runner   string
	RunnerID int64 // 0 where the machine registers itself
	Label    string
	ManyJobs bool
	Shared   bool              // other runs could use it
	Run      runner.RunAttempt // that launched it, if any. In a Pool, the run of its job
	StartJob int64
	Retries  int
	OnOOM    string // instance type for the attempt after one that ran out of memory
	Shape    string // digest of the launch settings; equal shapes can stand in for each other

	Pool      string // set where `serve` launched it, and its runner is in that scale set
	ScaleSet  int64  // that set's id, which changes if GitHub deletes the set
	PoolLimit int    // the pool's max-machines at the launch
	// PoolSettings is the Spec's PoolDigest at the launch. It is empty on a machine of an earlier release.
	PoolSettings string
	FromPool     string // set where `start --pool` launched it

	Created     time.Time
	Deadline    time.Time
	BootTimeout time.Duration
	IdleTimeout time.Duration
	// HoldOnFailure is how long it stays after its job has failed.
	HoldOnFailure time.Duration

	// Written after the launch.
	Schedule  string
	Suspect   Mark
	HoldUntil time.Time
	Drain     time.Time
	Claimed   time.Time // when its idle timeout was last restarted
	Claim     Claim
	Ended     string
}

// Rename calls the record's scope by another of its names, in the addresses of its runs too.
func (r *Record) Rename(scope string) {
	names := strings.NewReplacer("//"+r.Scope+"/", "//"+scope+"/")
	rename := func(run runner.RunAttempt) runner.RunAttempt { return runner.ParseRunURL(names.Replace(run.String())) }
	r.Scope, r.Run, r.Claim.Run = scope, rename(r.Run), rename(r.Claim.Run)
}

// Claim names the later `start` that took a machine over. The other fields are as in Record.
type Claim struct {
	Nonce    string // unique to that start; empty where there is no claim
	Retries  int
	StartJob int64
	OnOOM    string
	Run      runner.RunAttempt
}

// Tag returns the claim as it is stored. A dash stands for an empty word.
func (c Claim) Tag() Tag {
	return Tag{TagClaimedBy, fmt.Sprint(cmp.Or(c.Run.String(), "-"), " ", c.StartJob, " ", c.Retries, " ", c.Nonce, " ", cmp.Or(c.OnOOM, "-"))}
}

// readClaim treats a garbled claim as one without an owner.
func readClaim(value string) (c Claim) {
	var run string
	if _, err := fmt.Sscan(value, &run, &c.StartJob, &c.Retries, &c.Nonce, &c.OnOOM); err != nil {
		return Claim{}
	}
	c.Run, c.OnOOM = runner.ParseRunURL(run), strings.TrimPrefix(c.OnOOM, "-")
	return c
}

// Mark is a suspicion and when it first arose. GitHub keeps no times for a
// runner, so this is how "offline for five minutes" survives between passes.
type Mark struct {
	Reason string
	Since  time.Time
}

// Tag returns the mark as it is stored.
func (m Mark) Tag() Tag {
	return Tag{TagSuspect, m.Reason + " " + m.Since.UTC().Format(time.RFC3339)}
}

// LaunchTags returns the tags that go into the launch call.
func (r Record) LaunchTags() []Tag {
	jobs := "one"
	if r.ManyJobs {
		jobs = "many"
	}
	tags := []Tag{
		{TagSchema, Format},
		{TagScope, r.Scope},
		{TagRunner, r.Runner},
		{TagLabel, r.Label},
		{TagJobs, jobs},
		{TagShared, strconv.FormatBool(r.Shared)},
		TimeTag(TagCreated, r.Created),
		TimeTag(TagDeadline, r.Deadline),
		{TagBootTimeout, r.BootTimeout.String()},
		{TagIdleTimeout, r.IdleTimeout.String()},
	}
	text := func(key, value string) {
		if value != "" {
			tags = append(tags, Tag{key, value})
		}
	}
	number := func(key string, value int64) {
		if value != 0 {
			text(key, strconv.FormatInt(value, 10))
		}
	}
	number(TagRunnerID, r.RunnerID)
	text(TagRun, r.Run.String())
	number(TagStartJob, r.StartJob)
	number(TagRetries, int64(r.Retries))
	text(TagOnOOM, r.OnOOM)
	text(TagShape, r.Shape)
	text(TagPool, r.Pool)
	text(TagPoolSettings, r.PoolSettings)
	text(TagFromPool, r.FromPool)
	if r.ScaleSet != 0 {
		text(TagScaleSet, fmt.Sprint(r.ScaleSet, " ", r.PoolLimit))
	}
	if r.HoldOnFailure > 0 {
		text(TagHoldOnFailure, r.HoldOnFailure.String())
	}
	return tags
}

// ReadTags fills in the machine's Record, with what could be read, and its Damage, with the first tag that could not.
// People edit tags by hand, and a mistyped deadline must not read as long past.
func (m *Machine) ReadTags() {
	m.Format, m.TagsLost = m.Tag(TagSchema), len(m.Tags) == 0
	t := tagReader{m: m}
	r := Record{
		Scope:       strings.ToLower(t.text(TagScope)),
		Runner:      t.text(TagRunner),
		RunnerID:    t.number(TagRunnerID),
		Label:       t.text(TagLabel),
		ManyJobs:    t.text(TagJobs) != "one",
		Run:         runner.ParseRunURL(t.text(TagRun)),
		StartJob:    t.number(TagStartJob),
		Retries:     int(t.number(TagRetries)),
		OnOOM:       t.text(TagOnOOM),
		Shape:       t.text(TagShape),
		Created:     t.time(TagCreated),
		Deadline:    t.time(TagDeadline),
		BootTimeout: t.duration(TagBootTimeout, DefaultBootTimeout),
		IdleTimeout: t.duration(TagIdleTimeout, DefaultIdleTimeout),
		Schedule:    t.text(TagSchedule),
		Suspect:     readMark(t.text(TagSuspect)),
		HoldUntil:   t.time(TagHoldUntil),
		Drain:       t.time(TagDrain),
		Claimed:     t.time(TagClaimed),
		Claim:       readClaim(t.text(TagClaimedBy)),
		Ended:       t.text(TagEnded),

		Pool:          t.text(TagPool),
		PoolSettings:  t.text(TagPoolSettings),
		FromPool:      t.text(TagFromPool),
		HoldOnFailure: t.duration(TagHoldOnFailure, 0),
	}
	_, _ = fmt.Sscan(t.text(TagScaleSet), &r.ScaleSet, &r.PoolLimit) // no ending depends on these, so garbled ones stay zero
	r.Shared = r.Run.ID == 0 || r.Pool != "" || strings.EqualFold(t.text(TagShared), "true")
	if r.Created.IsZero() {
		r.Created = m.Launched
	}
	if m.Managed() {
		t.require(TagRunner)
		t.require(TagDeadline)
	}
	m.Record, m.Damage = r, t.err
}

// readMark treats a garbled mark as none, which only restarts the wait.
func readMark(value string) Mark {
	reason, when, _ := strings.Cut(value, " ")
	since, err := time.Parse(time.RFC3339, when)
	if err != nil {
		return Mark{}
	}
	return Mark{reason, since}
}

type tagReader struct {
	m   *Machine
	err error
}

func (t *tagReader) text(key string) string { return strings.TrimSpace(t.m.Tag(key)) }

func (t *tagReader) require(key string) {
	if t.err == nil && t.text(key) == "" {
		t.err = fmt.Errorf("tag %s is missing; restore it, or end the machine with `runnerctl stop %s`", key, t.m.ID)
	}
}

func (t *tagReader) time(key string) time.Time {
	return readTag(t, key, "a time such as 2026-01-31T18:00:00Z", time.Time{}, func(s string) (time.Time, error) {
		return time.Parse(time.RFC3339, s)
	})
}

func (t *tagReader) duration(key string, fallback time.Duration) time.Duration {
	return readTag(t, key, "a duration such as 15m", fallback, time.ParseDuration)
}

func (t *tagReader) number(key string) int64 {
	return readTag(t, key, "a whole number", 0, func(s string) (int64, error) { return strconv.ParseInt(s, 10, 64) })
}

func readTag[T any](t *tagReader, key, want string, fallback T, parse func(string) (T, error)) T {
	text := t.text(key)
	if text == "" {
		return fallback
	}
	value, err := parse(text)
	if err == nil {
		return value
	}
	if t.err == nil {
		t.err = fmt.Errorf("tag %s is %q; change it to %s", key, text, want)
	}
	return fallback
}
