package runnerservice

import (
	"net/http"
	"time"

	"github.com/runnerctl/runnerctl/internal/sandbox"
)

// An assignment is a job that a runner has been offered.
type assignment struct {
	id  string
	job *sandbox.Job

	cancelled        bool // by Service.Cancel
	cancellationSent bool
	result           *Result
	stepLogs, jobLog []byte
	summary          []byte
}

// A Result is all that a runner reported at the end of a job.
type Result struct {
	sandbox.Report
	Outputs map[string]string
}

// Result returns what the job's runner reported, or nil if it has not.
func (s *Service) Result(job *sandbox.Job) *Result {
	defer s.lock()()
	if a := s.assignmentOf(job); a != nil {
		return a.result
	}
	return nil
}

func (s *Service) assignmentOf(job *sandbox.Job) *assignment {
	for _, a := range s.assignments {
		if a.job == job {
			return a
		}
	}
	return nil
}

// Cancel is a person's cancel of a run. The runners of its jobs are told, and the run ends once they have reported.
// Run.Cancel tells them too, but ends the jobs at once, so that the sandbox keeps nothing of their reports.
func (s *Service) Cancel(run *sandbox.Run) {
	defer s.lock()()
	for _, a := range s.assignments {
		if a.job.Run() == run && a.job.Status() == sandbox.InProgress {
			a.cancelled = true
		}
	}
	s.cancelOnceReported(run)
}

func (s *Service) cancelOnceReported(run *sandbox.Run) {
	for _, job := range run.Jobs() {
		if s.assignmentOf(job) != nil && job.Status() == sandbox.InProgress {
			return
		}
	}
	run.Cancel()
}

func (a *assignment) cancellationDue() bool {
	return a.result == nil && !a.cancellationSent && (a.cancelled || a.job.Status() == sandbox.Completed)
}

func (s *Service) acquireJob(out http.ResponseWriter, r *http.Request) {
	ask, ok := decode[struct {
		ID string `json:"jobMessageId"`
	}](s, out, r)
	if !ok {
		return
	}
	defer s.lock()()
	a := s.assignments[ask.ID]
	if a == nil {
		s.refuse(out, r, http.StatusNotFound, "no such job")
		return
	}
	definition, defined := s.definitions[a.job.Name]
	if !defined {
		s.refuse(out, r, http.StatusUnprocessableEntity, "job "+a.job.Name+" has no steps: call Define before adding it")
		return
	}
	answer(out, http.StatusOK, s.renderJob(a, definition))
}

func (s *Service) renewJob(out http.ResponseWriter, _ *http.Request) {
	answer(out, http.StatusOK, struct {
		Until time.Time `json:"lockedUntil"`
	}{time.Now().Add(10 * time.Minute).UTC()})
}

type completionJSON struct {
	JobID       string                  `json:"jobId"`
	Conclusion  string                  `json:"conclusion"`
	Outputs     map[string]variableJSON `json:"outputs"`
	Annotations []annotationJSON        `json:"annotations"`
	Steps       []struct {
		Name        string           `json:"name"`
		Conclusion  string           `json:"conclusion"`
		Annotations []annotationJSON `json:"annotations"`
	} `json:"stepResults"`
}

type annotationJSON struct {
	Level   string `json:"level"`
	Message string `json:"message"`
}

// conclusions turns the runner's words into those of the REST API.
var conclusions = map[string]sandbox.Conclusion{
	"succeeded": sandbox.Success, "succeededWithIssues": sandbox.Success, "failed": sandbox.Failure,
	"abandoned": sandbox.Failure, "canceled": sandbox.Cancelled, "skipped": sandbox.Skipped,
}

func (s *Service) completeJob(out http.ResponseWriter, r *http.Request) {
	completion, ok := decode[completionJSON](s, out, r)
	if !ok {
		return
	}
	defer s.lock()()
	a := s.assignments[completion.JobID]
	switch {
	case a == nil:
		s.refuse(out, r, http.StatusNotFound, "no such job")
		return
	case conclusions[completion.Conclusion] == "":
		s.refuse(out, r, http.StatusBadRequest, "unknown conclusion "+completion.Conclusion)
		return
	case a.result == nil: // The listener may report again after its worker, and the first report stands.
		a.result = completion.result()
		a.job.Report(a.result.Report)
		if a.cancelled {
			s.cancelOnceReported(a.job.Run())
		}
	}
	answer(out, http.StatusOK, struct{}{})
}

func (c completionJSON) result() *Result {
	result := &Result{Report: sandbox.Report{Conclusion: conclusions[c.Conclusion]}, Outputs: map[string]string{}}
	annotations := c.Annotations
	for _, step := range c.Steps {
		result.Steps = append(result.Steps, sandbox.Step{Name: step.Name, Conclusion: conclusions[step.Conclusion]})
		annotations = append(annotations, step.Annotations...)
	}
	for _, a := range annotations {
		result.Annotations = append(result.Annotations, sandbox.Annotation{Level: a.Level, Message: a.Message})
	}
	for name, output := range c.Outputs {
		result.Outputs[name] = output.Value
	}
	return result
}
