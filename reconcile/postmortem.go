package reconcile

import (
	"context"
	"errors"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/console"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/runner"
)

const (
	// Consoles are read before at most this many machines are ended, and for at most this long, since they are billing.
	maxLastConsoles    = 20
	lastConsoleTimeout = 2 * time.Second
)

// errNoAnnotations names no job, so that a report has it once.
var errNoAnnotations = errors.New(`a cause may be missing: reading a job's annotations needs "Checks: read", which a fine-grained token cannot have`)

var errConsoleBlank = errors.New("a cause may be missing: EC2 shows no console for about five minutes after a machine's end. `runnerctl why` can read it then")

// postmortem finds out what happened to machines that end.
type postmortem struct {
	cloud        *cloud.Client
	github       *runner.Client
	report       *Report
	lastConsoles map[string]lastConsole // by machine id
}

// lastConsole is the console of a machine that was about to be ended.
type lastConsole struct {
	text   string
	readAt time.Time
	err    error
}

// readLastConsoles reads the consoles that ending these machines would blank.
func (p *postmortem) readLastConsoles(ctx context.Context, machines []*machineState) {
	if len(machines) > maxLastConsoles {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, lastConsoleTimeout)
	defer cancel()
	read := make([]lastConsole, len(machines))
	pace.Each(len(machines), func(i int) {
		read[i].readAt = p.cloud.Now()
		read[i].text, read[i].err = p.cloud.Console(ctx, *machines[i].Machine)
	})
	p.lastConsoles = map[string]lastConsole{}
	for i, m := range machines {
		if ctx.Err() == nil || read[i].err == nil {
			p.lastConsoles[m.Machine.ID] = read[i]
		}
	}
}

// causeOfEnded explains a machine that this pass has ended.
func (p *postmortem) causeOfEnded(ctx context.Context, m *machineState) (Cause, error) {
	if m.reason == Expired {
		return CauseDeadline, nil
	}
	last, read := p.lastConsoles[m.Machine.ID]
	if !read && p.report.DryRun {
		last.text, last.err = p.cloud.Console(ctx, *m.Machine)
	} else if !read {
		last.err = errConsoleBlank
	}
	cause, err := p.cause(ctx, m.snapshot, last.text)
	return cause, errors.Join(last.err, err)
}

// cause weighs the machine's console and its last job's annotations. Beside an error, it holds what shows without them.
func (p *postmortem) cause(ctx context.Context, s snapshot, consoleText string) (Cause, error) {
	annotated, err := p.annotationsOf(ctx, s.Last)
	return diagnose(s, console.Parse(consoleText), annotated), err
}

func (p *postmortem) annotationsOf(ctx context.Context, job *runner.Job) (runner.Signs, error) {
	if job == nil || job.Conclusion != runner.Failure && job.Conclusion != runner.Cancelled {
		return runner.Signs{}, nil
	}
	run, _, ok := runner.ParseRunURL(job.URL)
	if !ok {
		return runner.Signs{}, nil
	}
	annotated, err := p.github.Annotations(ctx, run.Repo, *job)
	if runner.IsDenied(err) {
		err = errNoAnnotations
	}
	return annotated, err
}

// causeInWords explains a machine that no pass ended, since no other line of the report does.
func (p *postmortem) causeInWords(ctx context.Context, m *cloud.Machine) string {
	if m == nil {
		return ""
	}
	text, err := p.cloud.Console(ctx, *m)
	p.report.noteError(err)
	// Its job is not read, so nothing shows whether that got over a lack of memory or disk.
	log := console.Parse(text)
	cause := diagnose(snapshotOf(m, nil), console.Log{Reason: log.Reason, Panic: log.Panic}, runner.Signs{})
	if cause == "" {
		return ""
	}
	return "; cause: " + report.Words(cause)
}

// snapshotOf is for a machine about which GitHub has not been asked.
func snapshotOf(m *cloud.Machine, last *runner.Job) snapshot {
	return snapshot{Reading: evidence.Reading{Subject: evidence.Subject{Machine: m}, Facts: evidence.Facts{Last: last}}}
}
