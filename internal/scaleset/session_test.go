package scaleset_test

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/connect"
	"github.com/runnerctl/runnerctl/internal/scaleset"
)

type troubles = sandbox.ScaleSetTroubles

func TestAJobIsHeardFromItsAssignmentToItsEnd(t *testing.T) {
	r := newRig(t, troubles{})
	job, runner := r.queue("train"), r.register("one")
	assigned := r.hear(1, "1 assigned, 0 running: JobAssigned train").Jobs[0]
	if assigned.RunID != job.Run().ID || assigned.Owner+"/"+assigned.Repository != "acme/ml" || assigned.Queued.IsZero() || !assigned.StartedAt.IsZero() {
		t.Errorf("the job is %+v", assigned)
	}
	runner.Connect()
	r.hear(1, "1 assigned, 1 running: JobStarted train one")
	job.Finish(sandbox.Failure)
	r.hear(1, "0 assigned, 0 running: JobCompleted train one failed")
	if polls := r.w.Calls().Where(sandbox.Match{Op: "PollMessages"}); strings.Contains(polls[0].URL, "lastMessageId") || !strings.Contains(polls[1].URL, "lastMessageId") {
		t.Errorf("the polls were %s and %s", polls[0].URL, polls[1].URL)
	}
}

func TestCapacityIsATotal(t *testing.T) {
	r := newRig(t, troubles{})
	r.queue("a")
	r.queue("b")
	r.hear(1, "1 assigned, 0 running: JobAssigned a")
	r.hear(2, "2 assigned, 0 running: JobAssigned b")
}

func TestAPollWithNoNewsIsWaitedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, w: sandbox.New(sandbox.Options{})}
		clients, err := connect.Through(r.w, r.w.Transport())
		r.must(err)
		r.client = clients.GitHub.ScaleSets(connect.Repo)
		r.listen("")
		began := time.Now()
		if r.wantCalls(func() { r.poll(1, "nothing") }, "PollMessages 202"); time.Since(began) != 50*time.Second {
			t.Errorf("it took %v", time.Since(began))
		}
	})
}

func TestASetHasOneSessionUntilThatIsClosedOrLapses(t *testing.T) {
	r := newRig(t, troubles{})
	_, err := r.client.Open(t.Context(), r.set, "second")
	r.wantError(err, scaleset.ErrSessionTaken)
	r.must(r.session.Close(t.Context()))
	r.must(r.session.Close(t.Context()))
	r.restart()

	lapsed := r.session
	r.w.Advance(5 * time.Minute)
	r.restart()
	r.wantError(lapsed.Refresh(t.Context()), scaleset.ErrSessionGone)
}

func TestAMessageThatWasNotAcknowledgedGoesToTheNextSession(t *testing.T) {
	r := newRig(t, troubles{})
	r.queue("train")
	r.poll(1, "1 assigned, 0 running: JobAssigned train")
	r.must(r.session.Close(t.Context()))
	r.restart()
	m := r.hear(1, "1 assigned, 0 running: JobAssigned train")
	r.wantCalls(func() { r.must(r.session.Acknowledge(t.Context(), m)) }, "AcknowledgeMessage 404")
}

func TestARefusedQueueTokenIsRefreshedOnce(t *testing.T) {
	r := newRig(t, troubles{})
	r.queue("train")
	r.w.Inject(sandbox.Match{Op: "PollMessages"}, sandbox.Fault{Status: http.StatusUnauthorized, Times: 3})
	r.wantCalls(func() {
		_, err := r.session.Poll(t.Context(), 1)
		r.wantErrorWith(err, "cannot poll scale set gpu", "401")
	}, "PollMessages 401", "RefreshSession 200", "PollMessages 401")
	r.wantCalls(func() { r.poll(1, "1 assigned, 0 running: JobAssigned train") }, "PollMessages 401", "RefreshSession 200", "PollMessages 200")
}

func TestAnUnreadableMessageCanBeAcknowledgedAndBlocksNoOther(t *testing.T) {
	r := newRig(t, troubles{})
	r.w.ScaleSet("gpu").SendUnreadable()
	if r.hear(1, "0 assigned, 0 running:").Unreadable == nil {
		t.Error("the message does not say that it was unreadable")
	}
	r.queue("train")
	r.hear(1, "1 assigned, 0 running: JobAssigned train")
}

func TestAnEmptyPollIsAnErrorAndNotSilence(t *testing.T) {
	r := newRig(t, troubles{EmptyPolls: true})
	_, err := r.session.Poll(t.Context(), 1)
	r.wantErrorWith(err, "reply was empty")
}

func TestASessionWithoutAQueueIsClosedAgain(t *testing.T) {
	r := newRig(t, troubles{})
	r.must(r.session.Close(t.Context()))
	r.w.SetScaleSetTroubles(troubles{NoQueue: true})
	r.wantCalls(func() {
		_, err := r.client.Open(t.Context(), r.set, "first")
		r.wantErrorWith(err, "no usable https address")
	}, "OpenSession 200", "CloseSession 204")
}

func TestOffersAreAcquiredWhetherOrNotTheirMessageCame(t *testing.T) {
	r := newRig(t, troubles{Acquiring: true})
	r.queue("a")
	r.must(r.session.Acquire(t.Context(), r.hear(1, "0 assigned, 0 running: JobAvailable a").Jobs))
	r.hear(1, "1 assigned, 0 running: JobAssigned a")

	r.queue("b")
	r.hear(2, "1 assigned, 0 running: JobAvailable b")
	offers, err := r.session.Offers(t.Context())
	r.must(err)
	r.must(r.session.Acquire(t.Context(), offers))
	r.hear(2, "2 assigned, 0 running: JobAssigned b")

	r.w.SetScaleSetTroubles(troubles{}) // as on github.com
	r.wantCalls(func() { r.must(r.session.Acquire(t.Context(), offers)) }, "AcquireJobs 404")
}

func TestADeletedSetIsNamedAndMadeAgain(t *testing.T) {
	r := newRig(t, troubles{})
	old := r.set.ID
	r.w.ScaleSet("gpu").Delete()
	_, err := r.session.Poll(t.Context(), 1)
	r.wantError(err, scaleset.ErrSetGone)
	r.wantError(r.session.Refresh(t.Context()), scaleset.ErrSetGone)
	if r.listen(""); r.set.ID == old {
		t.Error("the set has its old id")
	}
}
