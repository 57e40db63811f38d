package simulation

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

type invariant string

const (
	workIsSafe      invariant = "no working job is ended"
	wantedIsKept    invariant = "a held, booting, claimed or awaited machine is kept"
	failureIsHeld   invariant = "a failed job's machine is kept for its hold"
	waitsRunOut     invariant = "no wait is cut short"
	reasonsAreTrue  invariant = "a verdict's reason is true"
	foreignIsLeft   invariant = "nothing foreign is touched"
	dryRunIsDry     invariant = "a dry run writes nothing"
	endsAreBounded  invariant = "a pass ends at most --max-terminations"
	deadlineHolds   invariant = "no machine outlives its deadline"
	schedulesHold   invariant = "every machine has its schedule"
	leaksEnd        invariant = "every leak ends within its bound"
	clutterGoes     invariant = "every dead registration is removed"
	retryIsEarned   invariant = "no retry after a cancel, a stop or the job's own failure"
	retryIsBounded  invariant = "no more re-runs than allowed"
	newerRunIsSafe  invariant = "no re-run cancels a newer run"
	lostIsRetried   invariant = "a lost job is retried"
	rescueIsNeeded  invariant = "a rescue cancels only a stranded run"
	rescueSparesJob invariant = "a rescue cancels no working job"

	claimHasOneOwner      invariant = "a claim has one owner"
	nothingIsUnreported   invariant = "a start leaves nothing unreported"
	everyPlacementIsTried invariant = "a start gives up only after every placement"
	reportsAreTrue        invariant = "a machine that stop reports as ended has ended"
)

// expectedChecks are those that the default histories must all run.
func expectedChecks() []situation {
	checks := []situation{
		"a termination by a pass", "a termination by start", "a termination by stop", "a removal by a pass", "a removal by start", "a removal by stop",
		"a re-run", "a cancel",
	}
	for _, which := range []invariant{
		workIsSafe, waitsRunOut, foreignIsLeft, dryRunIsDry, endsAreBounded, deadlineHolds, schedulesHold, leaksEnd, clutterGoes, lostIsRetried,
		claimHasOneOwner, nothingIsUnreported, everyPlacementIsTried, reportsAreTrue,
	} {
		checks = append(checks, situation(which))
	}
	for _, reason := range strings.Fields("expired held stopped unmatched quiet unknown working finished booting orphaned offline awaited idle") {
		checks = append(checks, situation(reasonsAreTrue)+situation(": "+reason))
	}
	return checks
}

const (
	// Neither GitHub nor EC2 can make a write depend on a read, so there is
	// always a moment between the two. These are the longest that it may last.
	endingWindow = 30 * time.Second // for a machine or a runner
	runWindow    = 10 * time.Second // for a re-run or a cancel

	// EC2's clock is read in whole seconds, and tags are written in them.
	rounding = 2 * time.Second
)

// The invariants leave out these cases and no others.
const (
	lateAndLying   situation = "excluded: a job arrived within 30 s of its runner's removal, and busy was false"
	lateAndOffline situation = "excluded: a job started within 30 s of the end, on a runner that had just shown offline"
	lateAndQuiet   situation = "excluded: a job started within 30 s of the end of a machine that was quiet"
	outOfSight     situation = "excluded: an organization's runner worked for a repository that is not searched, and showed idle or offline"
	lateReprieve   situation = "excluded: a hold or an extension came within 30 s of the end"
	lateMove       situation = "excluded: a second extension came within 30 s of a pass's mending a schedule"
	lateStop       situation = "excluded: somebody ended a machine within 30 s of a pass that was ending it anyway"
	lateAttempt    situation = "excluded: a whole attempt began and ended within 10 s of a re-run"
	lateCancel     situation = "excluded: somebody cancelled a run within a minute after a shutdown had cancelled its job"
	lateRescue     situation = "excluded: a job or an attempt started within 10 s of a rescue"
	namedUnknown   situation = "excluded: stop ended a machine that it was given by id or label, while GitHub could not be asked"
	unseenRollback situation = "excluded: a failed start ended a machine that it had never seen online, while GitHub could not be asked"
	unreadHold     situation = "excluded: a stop by label or a failed start ended a held machine, whose tags EC2 would not show"
	unseenFailure  situation = "excluded: a hold was for a job of a deleted run, of a repository that is not searched, or beyond the first page of finished runs"
	lateFailedJob  situation = "excluded: a job that had just arrived, or whose runner was dead, failed within 30 s of the end of a machine with a hold"
	lateFailure    situation = "excluded: a job failed by itself within a minute of its deadline, or after it"
	stoppedTillDue situation = "excluded: somebody stopped a machine, and it reached its deadline before any pass had recorded that"
	silentUnseen   situation = "excluded: somebody ended a machine whose runner said nothing, and only the ledger remembers it"
	twoChanges     situation = "excluded: a hold or an extension ran beside another, or while the machine's schedule was being made"
	stuckOnline    situation = "excluded: busy was stuck on an online runner not known to be spent, which lasts until its deadline"
)

// A situation is something that the histories should cover.
type situation string

// expected lists the situations that the default histories must all reach. Those
// that arise only a handful of times are just counted: any change could lose them by luck.
var expected = slices.Concat(eventNames(), weatherNames(), []situation{
	"ended: expired", "ended: expired in the middle of a job", "ended: stopped", "ended: quiet", "ended: finished",
	"ended: orphaned", "ended: offline", "ended: idle", "ended: an adopted machine",
	"verdict: keep held", "verdict: keep unknown", "verdict: keep booting", "verdict: keep awaited", "verdict: keep unmatched",
	"verdict: keep working", "verdict: mark idle", "verdict: mark offline", "verdict: mark orphaned",
	"kept: a job whose runner showed idle", "kept: a job whose runner showed offline", "kept: a job of another run",
	"kept: a failed job's machine", "ended: after the hold for a failure",
	"pass: dry", "pass: beside another", "pass: killed", "pass: over a crowd",
	"race: a job reached a machine as it was ended", "race: GitHub refused a removal", "race: a page shifted",
	"race: a run changed lists", "race: a deadline moved as its schedule was made", "schedule: written",
	"run: retried", "run: retried for the last time", "run: rescued", "run: not retried",
	"start: succeeded true", "start: succeeded false", "start: reused a machine", "start: spared a machine", "start: killed", "start: beside another",
	"stop: spared a machine", "stop: killed", "stop: beside another", "adjust: written", "race: two starts claimed one machine",
	"leak: a machine", "leak: a registration", "leak: a lost job",
})

// A tally counts the histories in which each situation arose.
type tally map[situation]int

func (s *sim) saw(what situation) { s.seen[what] = 1 }

func (t tally) add(other tally) {
	for what, n := range other {
		t[what] += n
	}
}

func (t tally) missing(expected []situation) (names []string) {
	for _, what := range expected {
		if t[what] == 0 {
			names = append(names, string(what))
		}
	}
	return names
}

func (t tally) String() string {
	var text strings.Builder
	for _, what := range slices.Sorted(maps.Keys(t)) {
		fmt.Fprintf(&text, "%7d  %s\n", t[what], what)
	}
	return text.String()
}

// check counts that the invariant was tested, and records it if it does not hold.
func (s *sim) check(which invariant, holds bool, format string, args ...any) {
	if s.checks[situation(which)]++; !holds {
		s.broke(which, format, args...)
	}
}

// broke records the history's first violation, in the form that the mutation runner reads.
func (s *sim) broke(which invariant, format string, args ...any) {
	if s.violation == "" {
		s.violation = fmt.Sprintf("broken: [%s] %s", which, fmt.Sprintf(format, args...))
		s.tell("^^^ here")
	}
}
