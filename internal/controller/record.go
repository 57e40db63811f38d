package controller

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/runner"
)

// recordTimeout is the longest that EC2 can hold up a poll.
const recordTimeout = 2 * time.Second

// recordRuns writes each job's run on its machine, for `list`, `why` and retries. What fails is tried again after the next listing.
func (p *poolRunner) recordRuns(ctx context.Context) {
	var byRun map[runner.RunRef][]cloud.Machine
	p.locked(func(s *state) { byRun = s.unrecordedRuns() })
	limited, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	runs := slices.SortedFunc(maps.Keys(byRun), runner.RunRef.Compare)
	pace.Each(len(runs), func(i int) {
		failures := p.opts.Cloud.RecordRun(limited, byRun[runs[i]], runs[i])
		p.locked(func(s *state) {
			for _, written := range byRun[runs[i]] {
				m, err := s.machines[written.ID], failures[written.ID]
				if m != nil && (err == nil || m.State == cloud.Terminated) { // EC2 may refuse tags on one that is terminated
					m.Run, m.updated = runner.RunAttempt{RunRef: runs[i]}, s.now
				}
				if err != nil && ctx.Err() == nil {
					s.log.Warn("run not recorded", "machine", written.ID, "error", err.Error())
				}
			}
		})
	})
}
