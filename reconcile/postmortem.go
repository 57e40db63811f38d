package reconcile

import (
	"context"
	"errors"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/console"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/runner"
)

// errNoAnnotations names no job, so that a report has it once.
var errNoAnnotations = errors.New(`a cause may be missing: reading a job's annotations needs "Checks: read", which a fine-grained token cannot have`)

// postmortem reads the machine's console and its last job's annotations. Beside an error, it holds what could be read.
func (p *pass) postmortem(ctx context.Context, s snapshot) (cause Cause, consoleText string, err error) {
	consoleText, err = p.Cloud.Console(ctx, *s.Machine)
	annotated := runner.OwnFailure
	if job := s.Last; job != nil && job.Conclusion == runner.Failure {
		if run, _, ok := runner.ParseRunURL(job.URL); ok {
			var unread error
			annotated, unread = p.GitHub.Cause(ctx, run.Repo, *job)
			if runner.IsDenied(unread) {
				unread = errNoAnnotations
			}
			err = errors.Join(err, unread)
		}
	}
	return diagnose(s, console.Parse(consoleText), annotated), consoleText, err
}

// epitaph gives the cause of an end that no pass brought about, which no other line of the report holds.
func (p *pass) epitaph(ctx context.Context, m *cloud.Machine) string {
	if m == nil {
		return ""
	}
	text, err := p.Cloud.Console(ctx, *m)
	p.report.noteError(err)
	// Its job is not read, so nothing shows whether that got over a lack of memory or disk.
	log := console.Parse(text)
	cause := diagnose(snapshot{Subject: evidence.Subject{Machine: m}}, console.Log{Reason: log.Reason, Panic: log.Panic}, runner.OwnFailure)
	if cause == "" {
		return ""
	}
	return "; cause: " + report.Words(cause)
}
