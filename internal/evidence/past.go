package evidence

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/runner"
)

// longestQueue is how long GitHub lets a job wait for a runner.
const longestQueue = 24 * time.Hour

// RunsDuring returns the runs that were unfinished at some time in the period, oldest first, from the repositories that
// the machine is known to work for and from any others that are given. whole is false where it may have worked for other runs.
// A run that began over a day before the period can be missed, so this is never a reason to end a machine.
func (o *Observer) RunsDuring(ctx context.Context, s Subject, others []runner.Scope, period cloud.Period) (runs []runner.RunDetails, whole bool, err error) {
	whole = !slices.ContainsFunc(s.Scopes, runner.Scope.IsOrg)
	for _, repo := range slices.Concat(s.repos(s.Scopes), others) {
		reached := false
		for number := 1; !reached && number <= maxListedRuns/runsPerPage; number++ {
			page, err := o.pageOfRuns(ctx, runPage{repo, number})
			if err != nil {
				return nil, false, err
			}
			reached = len(page) < runsPerPage
			for _, run := range page {
				reached = reached || period.Since.Sub(run.Created) > longestQueue
				if !run.Created.After(period.Until) && (mayHaveJobs(run) || !run.Updated.Before(period.Since)) {
					runs = append(runs, run)
				}
			}
		}
		whole = whole && reached
	}
	slices.SortFunc(runs, func(a, b runner.RunDetails) int { return cmp.Compare(a.ID, b.ID) })
	return slices.CompactFunc(runs, func(a, b runner.RunDetails) bool { return a.ID == b.ID }), whole, nil
}
