package launch

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/console"
	"github.com/runnerctl/runnerctl/internal/pace"
)

// bootFailures are the reasons after which the guard lingers, so that its console can be read.
var bootFailures = []string{console.ReasonBootFailed, console.ReasonBadGPU, console.ReasonBootTimeout}

// pollConsoles reads the consoles while the machines run, since EC2 shows
// nothing of one for five minutes after its machine ends.
func (p *poller) pollConsoles(ctx context.Context) time.Duration {
	followed := slices.Concat(slices.Collect(maps.Values(p.byScope()))...)
	pace.Each(len(followed), func(i int) {
		sub := followed[i]
		m, _ := sub.seen()
		if m.State != cloud.Running {
			return
		}
		text, _ := p.readConsole(ctx, sub, m) // a console that cannot be read is mentioned if the boot fails
		log := console.Parse(text)
		for _, note := range log.Notes {
			sub.log.Note("%s says: %s", m.ID, note)
		}
		if log.Stage != "" && log.Stage != sub.stage {
			sub.stage = log.Stage
			sub.log.Phase("%s is in boot stage %s", m.ID, log.Stage)
		}
		if log.Stage == console.StageOnline { // from then on, a job could have written any line
			sub.seenOnline.Store(true)
		} else if slices.Contains(bootFailures, log.Reason) {
			replace(sub.bootFailed, struct{}{})
		}
	})
	return p.pace.consoles
}

// readConsole returns the last text that was not empty, even beside an error. "" means unknown.
func (p *poller) readConsole(ctx context.Context, sub *subscription, m cloud.Machine) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*ec2.OptionalTimeout)
	defer cancel()
	text, err := p.aws.Console(ctx, m)

	sub.mu.Lock()
	defer sub.mu.Unlock()
	// EC2's stored copy can be older than the live console was, so the guard's last word stands.
	older := console.Parse(text).Reason == "" && console.Parse(sub.console).Reason != ""
	if strings.TrimSpace(text) != "" && !older {
		sub.console = text
	}
	return sub.console, err
}
