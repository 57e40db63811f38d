package evidence

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/connect"
)

var listJobs = sandbox.Match{Op: "ListJobs"}

type world struct {
	*sandbox.World
	connect.Clients
	t *testing.T
}

func inWorld(t *testing.T, test func(world)) {
	synctest.Test(t, func(t *testing.T) {
		w := sandbox.New(sandbox.Options{})
		clients, err := connect.Through(w, w.Transport())
		if err != nil {
			t.Fatal(err)
		}
		test(world{w, clients, t})
	})
}

func (w world) unread(m *sandbox.Instance) *Reading {
	found, err := w.Cloud.Reread(w.t.Context(), cloud.Machine{ID: m.ID, Region: connect.Region})
	if err != nil {
		w.t.Fatal(err)
	}
	return &Reading{Subject: Ours(&found.Machines[0], connect.Repo)}
}

func (w world) read(m *sandbox.Instance) *Reading {
	r := w.unread(m)
	NewObserver(w.GitHub).ReadInFull(w.t.Context(), []*Reading{r})
	return r
}

func TestAFullReadingFindsEachKindOfJob(t *testing.T) {
	inWorld(t, func(w world) {
		run := w.AddRun(sandbox.RunSpec{})
		start := run.AddJob(sandbox.JobSpec{Name: "start", Conclusion: sandbox.Success})
		m := w.AddMachine(sandbox.MachineSpec{Run: run, StartJob: start, Many: true, Shared: true, Label: "gpu"})
		last := run.AddJob(sandbox.JobSpec{Name: "last", On: m.Runner(), Conclusion: sandbox.Failure})
		run.AddJob(sandbox.JobSpec{Name: "for any runner", Labels: []string{"self-hosted"}})
		awaited := run.AddJob(sandbox.JobSpec{Name: "next", Labels: []string{"GPU"}})
		working := w.AddRun(sandbox.RunSpec{}).AddJob(sandbox.JobSpec{On: m.Runner()})

		r := w.read(m)
		if got := [4]int64{r.StartJob.ID, r.Last.ID, r.Awaited.ID, r.Working.ID}; got != [4]int64{start.ID, last.ID, awaited.ID, working.ID} || r.Unknown != nil {
			w.t.Errorf("found the jobs %v: %v", got, r.Unknown)
		}
	})
}

func TestASharedSearchFollowsEveryMachinesRunner(t *testing.T) {
	inWorld(t, func(w world) {
		spec := sandbox.MachineSpec{Many: true, Shared: true, Label: "gpu"}
		quick, slow := w.AddMachine(spec), w.AddMachine(spec)
		w.Before(sandbox.Match{Op: "ListRunners"}, func(c sandbox.Call) {
			if strings.Contains(c.URL, slow.Runner().Name) {
				time.Sleep(time.Second)
				w.AddRun(sandbox.RunSpec{}).AddJob(sandbox.JobSpec{On: slow.Runner()})
			}
		})
		readings := []*Reading{w.unread(quick), w.unread(slow)}
		if NewObserver(w.GitHub).ReadInFull(w.t.Context(), readings); readings[1].Working == nil {
			w.t.Errorf("missed a job that began before its runner was read: %+v", readings[1].Facts)
		}
	})
}

func TestA404MeansGoneOnlyWhileAListSucceeds(t *testing.T) {
	inWorld(t, func(w world) {
		run := w.AddRun(sandbox.RunSpec{})
		m := w.AddMachine(sandbox.MachineSpec{Run: run, Runner: sandbox.RunnerGone})
		run.Delete()
		if r := w.read(m); r.Unknown != nil || r.RunState != RunDeleted || len(r.Runners) > 0 {
			w.t.Errorf("with access: %+v", r.Facts)
		}
		w.Inject(sandbox.Match{Service: sandbox.GitHub}, sandbox.Fault{Status: http.StatusNotFound})
		if r := w.read(m); r.Unknown == nil || r.RunState == RunDeleted {
			w.t.Errorf("without access: %+v", r.Facts)
		}
	})
}

// The newest thousand runs are read whatever their status, so only a larger repository depends on the lists by status.
func TestASearchFindsARunBehindAThousandNewerOnes(t *testing.T) {
	for _, c := range []struct{ status, then sandbox.Progress }{
		{status: "requested"}, {status: "pending"}, {status: sandbox.Waiting}, {status: sandbox.Queued}, {status: sandbox.InProgress},
		{sandbox.Waiting, sandbox.Queued},
	} {
		inWorld(t, func(w world) {
			run := w.AddRun(sandbox.RunSpec{Age: 2 * time.Hour})
			run.AddJob(sandbox.JobSpec{Hosted: true})
			run.SetStatus(c.status)
			for range maxListedRuns {
				w.AddRun(sandbox.RunSpec{Age: time.Hour, Conclusion: sandbox.Success})
			}
			w.Before(sandbox.Match{Op: "ListRuns"}, func(call sandbox.Call) {
				if c.then != "" && strings.HasSuffix(call.URL, "status="+string(c.status)) {
					time.Sleep(time.Second) // the other lists have been read by then
					run.SetStatus(c.then)
				}
			})
			if jobs, err := NewObserver(w.GitHub).Search(w.t.Context(), connect.Repo); len(jobs) != 1 || err != nil {
				w.t.Errorf("%+v: found %d jobs: %v", c, len(jobs), err)
			}
		})
	}
}

func TestARepeatedSearchReadsWhatHasChangedAndSomeOfTheRest(t *testing.T) {
	inWorld(t, func(w world) {
		var runs []*sandbox.Run
		for range 300 {
			runs = append(runs, w.AddRun(sandbox.RunSpec{Age: time.Hour}))
		}
		observer := NewObserver(w.GitHub)
		search := func(what string, reads, jobs int) {
			w.ResetCalls()
			found, err := observer.Again().Search(w.t.Context(), connect.Repo)
			if got := w.Calls().Count(listJobs); got != reads || len(found) != jobs || err != nil {
				w.t.Errorf("%s: read %d runs and found %d jobs (%v), want %d and %d", what, got, len(found), err, reads, jobs)
			}
		}
		search("at first", 300, 0)
		time.Sleep(time.Second)
		runs[299].AddJob(sandbox.JobSpec{Hosted: true})
		search("after a job has started", 1+maxRereadRuns, 1)
		time.Sleep(reuseJobsFor)
		search("much later", 300, 1)
	})
}
