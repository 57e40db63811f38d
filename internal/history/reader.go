package history

import (
	"context"
	"errors"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/awserr"
	"github.com/runnerctl/runnerctl/internal/console"
	"github.com/runnerctl/runnerctl/internal/ledger"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/runner"
)

const (
	// Consoles are saved before at most this many machines are ended, and for at most this long, since they are billing.
	maxSavedConsoles = 20
	saveTimeout      = 2 * time.Second
)

// These name no job and no machine, so that a report has each once.
var (
	ErrNoAnnotations = errors.New(`a cause may be missing: reading a job's annotations needs "Checks: read", which a fine-grained token cannot have`)
	ErrConsoleBlank  = errors.New("a cause may be missing: EC2 shows no console for about five minutes after a machine's end. `runnerctl why` can read it then")
)

// A Reader gathers the evidence of an End, from EC2 and GitHub or, for a machine that EC2 has forgotten, from the ledger.
type Reader struct {
	Cloud  *ec2.Client
	GitHub *runner.Client

	saved    map[string]savedConsole    // by machine id
	recorded map[string]*ledger.Console // of machines about which EC2 has no more to say; nil for one that was never read
}

// savedConsole is the console of a machine that was about to be ended.
type savedConsole struct {
	text   string
	readAt time.Time
	err    error
}

// SaveConsoles reads the consoles that ending these machines would blank.
func (r *Reader) SaveConsoles(ctx context.Context, machines []cloud.Machine) {
	if len(machines) > maxSavedConsoles {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, saveTimeout)
	defer cancel()
	read := make([]savedConsole, len(machines))
	pace.Each(len(machines), func(i int) {
		read[i].readAt = r.Cloud.Now()
		read[i].text, read[i].err = r.Cloud.Console(ctx, machines[i])
	})
	r.saved = map[string]savedConsole{}
	for i, m := range machines {
		if ctx.Err() == nil || read[i].err == nil {
			r.saved[m.ID] = read[i]
		}
	}
}

// Read adds the annotations and the console. Beside an error, the End holds what could be read.
func (r *Reader) Read(ctx context.Context, e *End) error {
	return errors.Join(r.ReadConsole(ctx, e), r.ReadAnnotations(ctx, e))
}

// ReadSaved is Read for a machine that has just been terminated, and whose console is blank unless it was saved.
func (r *Reader) ReadSaved(ctx context.Context, e *End) error {
	saved, found := r.saved[e.Machine.ID]
	if !found {
		saved.err = ErrConsoleBlank
	}
	e.setConsole(saved.text)
	return errors.Join(saved.err, r.ReadAnnotations(ctx, e))
}

// ReadAnnotations adds the annotations of a job that did not succeed.
func (r *Reader) ReadAnnotations(ctx context.Context, e *End) (err error) {
	if e.Conclusion == "" || e.Conclusion == runner.Success || e.Run().ID == 0 {
		return nil
	}
	e.Annotated, err = r.GitHub.Annotations(ctx, e.Run().Repo, e.Job)
	e.AnnotationsDenied = runner.IsDenied(err)
	if e.AnnotationsDenied {
		return ErrNoAnnotations
	}
	return err
}

// ReadConsole adds the machine's console.
func (r *Reader) ReadConsole(ctx context.Context, e *End) error {
	if e.Machine == nil {
		return nil
	}
	if c, recorded := r.recorded[e.Machine.ID]; recorded {
		e.Console, e.ConsoleBlank, e.Unseen = c.Log(), c == nil, e.Machine.StateReason == ""
		return nil
	}
	if saved := r.saved[e.Machine.ID]; saved.text != "" && saved.readAt.Sub(e.Completed) >= console.Lag {
		e.setConsole(saved.text)
		return nil
	}
	text, err := r.Cloud.Console(ctx, *e.Machine)
	if err == nil {
		e.setConsole(text)
	}
	e.ConsoleDenied = awserr.IsDenied(err)
	return err
}

func (e *End) setConsole(text string) {
	e.ConsoleText, e.Console, e.ConsoleBlank = text, console.Parse(text), text == ""
}
