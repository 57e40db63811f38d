package runnerservice

import (
	"io"
	"net/http"
	"path"
	"regexp"

	"github.com/runnerctl/runnerctl/internal/sandbox"
)

var timestamps = regexp.MustCompile(`(?m)^\x{FEFF}?\d{4}-\d\d-\d\dT[\d:.]+Z `)

// Log returns the job's log, without timestamps. Until the runner has sent the whole, which it does just before it
// reports, the log has only the steps that have ended.
func (s *Service) Log(job *sandbox.Job) string {
	defer s.lock()()
	a := s.assignmentOf(job)
	if a == nil {
		return ""
	}
	log := a.jobLog
	if len(log) == 0 {
		log = a.stepLogs
	}
	return timestamps.ReplaceAllString(string(log), "")
}

// summaryStep stands in an address for a step's id, where what is sent is a summary.
const summaryStep = "summary"

// Summary returns the summaries of the job's steps, one after the other.
func (s *Service) Summary(job *sandbox.Job) string {
	defer s.lock()()
	if a := s.assignmentOf(job); a != nil {
		return string(a.summary)
	}
	return ""
}

// results answers every call of the results service alike. Those that ask where to put a log read the address.
func (s *Service) results(out http.ResponseWriter, r *http.Request) {
	ask, ok := decode[struct {
		Job  string `json:"workflow_job_run_backend_id"`
		Step string `json:"step_backend_id"`
	}](s, out, r)
	if !ok {
		return
	}
	target := s.url + path.Join("/logs", ask.Job, ask.Step)
	answer(out, http.StatusOK, struct {
		OK          bool   `json:"ok"`
		LogsURL     string `json:"logs_url"`
		SummaryURL  string `json:"summary_url"`
		SummaryMax  int    `json:"soft_size_limit"`
		StorageType string `json:"blob_storage_type"`
	}{true, target, s.url + path.Join("/logs", ask.Job, summaryStep), 1 << 20, "BLOB_STORAGE_TYPE_UNSPECIFIED"})
}

func (s *Service) appendLog(out http.ResponseWriter, r *http.Request) {
	text, err := io.ReadAll(r.Body)
	if err != nil {
		s.refuse(out, r, http.StatusBadRequest, err.Error())
		return
	}
	defer s.lock()()
	switch a := s.assignments[r.PathValue("job")]; {
	case a == nil:
	case r.PathValue("step") == summaryStep:
		a.summary = append(a.summary, text...)
	case r.PathValue("step") == "":
		a.jobLog = append(a.jobLog, text...)
	default:
		a.stepLogs = append(a.stepLogs, text...)
	}
	out.WriteHeader(http.StatusCreated)
}
