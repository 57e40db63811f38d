package controller

import (
	"cmp"
	"log/slog"
	"maps"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/scaleset"
	"github.com/runnerctl/runnerctl/reconcile"
	"github.com/runnerctl/runnerctl/runner"
)

const (
	// longestQueue is when GitHub gives up on a job that has not started.
	longestQueue = 24 * time.Hour
	// jobKeptFor is how long a job is remembered whose machine is not listed.
	jobKeptFor = 2 * unlistedFor
)

// job is what is known of one job.
type job struct {
	id                        string // in the scale set service; empty if only the REST API has shown the job
	restID                    int64  // 0 until the REST API has shown it
	name                      string
	run                       runner.RunRef
	queued, assigned, started time.Time
	heard                     time.Time
	ended                     time.Time // when we heard so; zero until then
}

func (j *job) isOver() bool { return !j.ended.IsZero() }

func (j *job) attrs() slog.Attr {
	return slog.Group("", "job", j.name, "run", j.run.URL(0))
}

// hear takes in a message. Hearing one twice changes nothing.
func (s *state) hear(message *scaleset.Message) {
	if message.Statistics != nil {
		s.counts = *message.Statistics
	}
	if message.Unreadable != nil {
		s.log.Warn("message skipped", "error", message.Unreadable.Error())
	}
	for _, event := range message.Jobs {
		j := &job{
			id: event.ID, name: event.Name, run: runner.RunRef{Repo: runner.NewScope(s.scope.Host, event.Owner, event.Repository), ID: event.RunID},
			queued: event.Queued.Time, assigned: cmp.Or(event.AssignedAt.Time, s.now), started: cmp.Or(event.StartedAt.Time, s.now), heard: s.now,
		}
		_, wasWaiting := s.waiting[event.ID]
		switch {
		case event.Event == scaleset.Assigned:
			s.waiting[event.ID] = j
			if !wasWaiting {
				s.log.Info("job queued", j.attrs())
			}
		case event.Event != scaleset.Started && event.Event != scaleset.Completed:
		case event.RunnerName == "":
			s.queue.unheard, s.queue.lastNews = false, s.now
			if delete(s.waiting, event.ID); wasWaiting {
				s.log.Info("job withdrawn", j.attrs(), "detail", "it was cancelled, or GitHub will assign it again")
			}
		default:
			delete(s.waiting, event.ID)
			s.jobStarted(event.RunnerName, j, wasWaiting)
			if event.Event == scaleset.Completed {
				s.jobEnded(event.RunnerName, event.Result)
			}
		}
	}
}

func (s *state) machineOf(runnerName string) *machine {
	var found *machine
	for _, m := range s.machines {
		if m.Runner == runnerName && (found == nil || found.state == ended) {
			found = m
		}
	}
	return found
}

func (s *state) jobStarted(runnerName string, j *job, wasAnnounced bool) {
	if known := s.started[runnerName]; known != nil && known.run == j.run && (known.id == "" || known.id == j.id) {
		return
	}
	s.started[runnerName] = j
	if !wasAnnounced { // the count, or the queue, was right about a job that no message had named
		s.backOffs.unused.clear()
		s.queue.nextProbe = time.Time{}
	}
	s.queue.drop(j)
	clear(s.queue.passedOver)
	if s.fault() == nil {
		s.unableSince = time.Time{}
	}
	line := []any{j.attrs(), "runner", runnerName}
	if m := s.machineOf(runnerName); m != nil {
		line = append(line, "machine", m.ID, "warm", m.Created.Before(j.queued))
		s.setState(m, Working)
	}
	if !j.queued.IsZero() {
		line = append(line, "wait_seconds", seconds(j.started.Sub(j.queued)))
		if s.onJobStarted != nil {
			s.onJobStarted(s.Name, max(j.started.Sub(j.queued), 0))
		}
	}
	s.log.Info("job started", line...)
}

// jobEnded logs the job's whole story in one line.
func (s *state) jobEnded(runnerName, result string) {
	j, m := s.started[runnerName], s.machineOf(runnerName)
	if j.isOver() {
		return
	}
	j.ended = s.now
	known := func(key string, t time.Time) slog.Attr {
		if t.IsZero() {
			return slog.Attr{}
		}
		return slog.Time(key, t.Truncate(time.Second))
	}
	if m == nil {
		m = &machine{state: ended}
	}
	s.log.Info("job ended", j.attrs(), "result", result, "machine", m.ID, known("queued", j.queued), known("launched", m.Created),
		known("online", m.online), known("started", j.started), known("ended", s.now), s.cost(m))
	if m.state != Held {
		s.setState(m, Finished)
	}
}

// learnFromPass takes the prices, and the jobs whose messages were lost.
func (s *state) learnFromPass(report reconcile.Report) {
	for _, v := range report.Machines {
		if m := s.machines[v.Machine.ID]; m != nil {
			m.hourly = cmp.Or(v.Cost.Hourly, m.hourly)
			if v.Job == nil || m.state == ended {
				continue
			}
			s.learnJob(m, *v.Job, time.Time{})
			if j := s.started[m.Runner]; j != nil && j.restID == v.Job.ID && v.Job.Status == runner.Completed {
				s.jobEnded(m.Runner, cmp.Or(resultWords[v.Job.Conclusion], string(v.Job.Conclusion)))
			}
		}
	}
}

// learnJobs takes in jobs that the REST API was asked for at that time.
func (s *state) learnJobs(jobs []runner.Job, asked time.Time) {
	byRunner := lo.KeyBy(s.live(), func(m *machine) string { return m.Runner })
	for _, found := range jobs {
		if m := byRunner[found.RunnerName]; m != nil {
			s.learnJob(m, found, asked)
		}
	}
}

func (s *state) learnJob(m *machine, found runner.Job, asked time.Time) {
	known, run := s.started[m.Runner], found.Run()
	// A runner whose job was cancelled as it arrived can take another.
	isSecond := known != nil && known.isOver() && asked.After(known.ended) && found.Status == runner.InProgress && known.restID != found.ID && (known.restID != 0 || known.run != run)
	j := &job{restID: found.ID, name: found.Name, run: run, queued: found.Created, started: found.Started, heard: s.now}
	switch {
	case run.ID == 0:
	case known == nil && m.Run.RunRef == run: // an earlier copy saw it start
		s.started[m.Runner] = j
	case known == nil || isSecond:
		announced := len(s.waiting)
		maps.DeleteFunc(s.waiting, func(_ string, w *job) bool { return w.run == run && w.name == found.Name })
		delete(s.started, m.Runner)
		s.jobStarted(m.Runner, j, len(s.waiting) < announced)
	case known.run == run && (known.restID == 0 || found.Status == runner.InProgress):
		known.restID = found.ID
	}
}

// unrecordedRuns returns, by run, the machines whose run tag does not yet name the run of their job.
func (s *state) unrecordedRuns() map[runner.RunRef][]cloud.Machine {
	byRun := map[runner.RunRef][]cloud.Machine{}
	for _, m := range s.machines {
		if j := s.started[m.Runner]; j != nil && s.scope.Contains(j.run.Repo) && m.Run.RunRef != j.run {
			byRun[j.run] = append(byRun[j.run], m.Machine)
		}
	}
	return byRun
}

func (s *state) forgetJobs() {
	known := map[string]bool{}
	for _, m := range s.machines {
		known[m.Runner] = true
	}
	maps.DeleteFunc(s.started, func(runnerName string, j *job) bool { return !known[runnerName] && s.now.Sub(j.heard) > jobKeptFor })
	maps.DeleteFunc(s.waiting, func(_ string, j *job) bool { return s.now.Sub(j.heard) > longestQueue })
}

// resultWords are a scale set's words for the conclusions of the REST API.
var resultWords = map[runner.Conclusion]string{runner.Success: "succeeded", runner.Failure: "failed", runner.Cancelled: "canceled"}
