package ending

import (
	"errors"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/runner"
)

var (
	now               = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	repo              = runner.NewScope("github.com", "acme", "ml")
	launcher, claimer = runner.RunRef{Repo: repo, ID: 1}, runner.RunRef{Repo: repo, ID: 2}
)

// reading is of an idle machine for many jobs, changed as given.
func reading(changes ...func(*evidence.Reading)) *evidence.Reading {
	m := &cloud.Machine{ID: "i-1", Record: cloud.Record{Run: runner.ParseRunURL(launcher.URL(1)), Runner: "gpu", ManyJobs: true, IdleTimeout: 15 * time.Minute}}
	r := &evidence.Reading{Subject: evidence.Ours(m, repo)}
	r.Runners = []evidence.Registration{{Runner: runner.Runner{Status: "online"}, Scope: repo}}
	for _, change := range changes {
		change(r)
	}
	return r
}

func busy(r *evidence.Reading)    { r.Runners[0].Busy = true }
func offline(r *evidence.Reading) { r.Runners[0].Status = "offline" }
func unknown(r *evidence.Reading) { r.Unknown = errors.New("503") }
func shared(r *evidence.Reading)  { r.Machine.Shared = true }
func inOrg(r *evidence.Reading)   { r.Scopes[0] = runner.NewScope("github.com", "acme", "") }
func jobOver(r *evidence.Reading) { r.Machine.ManyJobs, r.Last = false, &runner.Job{} }
func awaited(r *evidence.Reading) { r.Awaited = &runner.Job{} }

// failed makes it a machine with a --hold-on-failure of 30 minutes, whose only job failed a minute ago.
func failed(r *evidence.Reading) {
	r.Machine.ManyJobs, r.Machine.State, r.Machine.HoldOnFailure = false, cloud.Running, 30*time.Minute
	r.Runners, r.Last = nil, &runner.Job{Conclusion: runner.Failure, Completed: now.Add(-time.Minute)}
}

func claimed(r *evidence.Reading) {
	r.Machine.Claimed, r.Machine.Claim = now.Add(-time.Minute), cloud.Claim{Nonce: "n", Run: runner.ParseRunURL(claimer.URL(1))}
}

func TestInUse(t *testing.T) {
	starting := func(r *evidence.Reading) { r.StartJob = &runner.Job{Status: runner.InProgress, RunnerName: "host"} }
	for name, c := range map[string]struct {
		reading *evidence.Reading
		by      Caller
		want    Use
	}{
		"idle":                                {reading(), Caller{}, Free},
		"a job, whatever its runner shows":    {reading(offline, func(r *evidence.Reading) { r.Working = &runner.Job{} }), Caller{}, Working},
		"busy":                                {reading(busy), Caller{}, Busy},
		"busy after its only job":             {reading(busy, jobOver), Caller{}, Free},
		"busy and offline, with no job found": {reading(busy, offline), Caller{}, Free},
		"busy and offline, with jobs unread":  {reading(busy, offline, unknown), Caller{}, Busy | Unknown},
		"busy and offline in an organization": {reading(busy, offline, shared, inOrg), Caller{}, Busy},
		"held":                                {reading(func(r *evidence.Reading) { r.Machine.HoldUntil = now.Add(time.Second) }), Caller{}, Held},
		"held until now":                      {reading(func(r *evidence.Reading) { r.Machine.HoldUntil = now }), Caller{}, Free},
		"awaited":                             {reading(awaited), Caller{}, Awaited},
		"awaited after its only job":          {reading(awaited, jobOver), Caller{}, Free},
		"claimed by another run":              {reading(claimed), Caller{Run: launcher}, Claimed},
		"claimed by the caller":               {reading(claimed), Caller{Run: claimer}, Free},
		"claimed, and used since":             {reading(claimed, func(r *evidence.Reading) { r.ClaimUsed = true }), Caller{}, Free},
		"claimed, and draining":               {reading(claimed, func(r *evidence.Reading) { r.Machine.Drain = now }), Caller{}, Free},
		"claimed an idle timeout ago":         {reading(claimed, func(r *evidence.Reading) { r.Machine.IdleTimeout = time.Minute }), Caller{}, Free},
		"started by another job":              {reading(starting), Caller{RunnerName: "other"}, Starting},
		"started by the caller":               {reading(starting), Caller{RunnerName: "host"}, Free},
	} {
		if got := InUse(c.reading, c.by, now); got != c.want {
			t.Errorf("%s: got %08b, want %08b", name, got, c.want)
		}
	}
}

func TestOnlyAFailureHoldsAMachineAndOnlyForAWhile(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*evidence.Reading)
		want   Use
	}{
		"a failure":               {func(*evidence.Reading) {}, HeldAfterFailure},
		"a success":               {func(r *evidence.Reading) { r.Last.Conclusion = runner.Success }, Free},
		"a cancel":                {func(r *evidence.Reading) { r.Last.Conclusion = runner.Cancelled }, Free},
		"a timeout":               {func(r *evidence.Reading) { r.Last.Conclusion = runner.TimedOut }, Free},
		"exit 75 or a notice":     {func(r *evidence.Reading) { r.LeftOnNotice = true }, Free},
		"a drain":                 {func(r *evidence.Reading) { r.Machine.Drain = now }, Free},
		"a stopped machine":       {func(r *evidence.Reading) { r.Machine.State = cloud.Stopped }, Free},
		"no hold was asked for":   {func(r *evidence.Reading) { r.Machine.HoldOnFailure = 0 }, Free},
		"a second is left":        {func(r *evidence.Reading) { r.Machine.HoldOnFailure = time.Minute + time.Second }, HeldAfterFailure},
		"the hold is over":        {func(r *evidence.Reading) { r.Machine.HoldOnFailure = time.Minute }, Free},
		"the deadline is near":    {func(r *evidence.Reading) { r.Machine.Deadline = now.Add(time.Second) }, HeldAfterFailure},
		"the deadline has passed": {func(r *evidence.Reading) { r.Machine.Deadline = now }, Free},
	} {
		if got := InUse(reading(failed, c.change), Caller{}, now); got != c.want {
			t.Errorf("%s: got %08b, want %08b", name, got, c.want)
		}
	}
}

func TestWhatEachCallerRespects(t *testing.T) {
	// Whoever spares a job spares the hold after it too.
	const work, others = Working | Busy | HeldAfterFailure, Awaited | Starting | Unknown
	own, ids := Caller{Run: launcher}, []string{"i-1"}
	for name, c := range map[string]struct{ got, want Use }{
		"the reconciler, past the deadline": {ForReconciler(reading(), Expired), Unknown},
		"the reconciler, for idleness":      {ForReconciler(reading(), Idle), work | Held | Claimed | Awaited | Unknown},
		"the reconciler, for a quiet job":   {ForReconciler(reading(busy), Quiet), Held | Unknown},
		"the reconciler, for quiet alone":   {ForReconciler(reading(), Quiet), work | Held | Unknown},

		"a person, by id":                    {ForStop(Caller{}, ids, false)(reading(shared, claimed), Stop), work},
		"a person, by label":                 {ForStop(Caller{}, nil, true)(reading(claimed), Stop), work | Held | Claimed},
		"its run, by label":                  {ForStop(own, nil, true)(reading(), Stop), work | Held},
		"its run, by id, if it is shared":    {ForStop(own, ids, false)(reading(shared), Stop), work | Claimed | Awaited | Unknown},
		"its run, as a whole":                {ForStop(own, nil, false)(reading(), Stop), work | Held | others},
		"its run, after another's claim":     {ForStop(own, nil, true)(reading(claimed), Stop), work | Held | Claimed | others},
		"its run, if a job may have failed":  {ForStop(own, ids, false)(reading(failed), Stop), work | Unknown},
		"a person, if a job may have failed": {ForStop(Caller{}, ids, false)(reading(failed), Stop), work},
		"serve":                              {ForServe(reading(), Idle), work | Held | Unknown},
		"a rollback":                         {ForRollback(func(string) bool { return false })(reading(), Rollback), work | Held},
		"a rollback, where a job can come":   {ForRollback(func(string) bool { return true })(reading(), Rollback), work | Held | Claimed | Unknown},
		"--force":                            {Force(reading(), Stop), Free},
	} {
		if c.got != c.want {
			t.Errorf("%s: got %08b, want %08b", name, c.got, c.want)
		}
	}
}
