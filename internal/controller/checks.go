package controller

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/internal/status"
	"github.com/runnerctl/runnerctl/runner"
)

const (
	// checkAfter is how long a job waits, for anything but a boot, before its commit says why.
	checkAfter = 5 * time.Minute
	// checksAtOnce keeps well within the 500 things that GitHub lets a credential create in an hour.
	checksAtOnce = 3
	// checkRetry is the pause for a repository where a check could not be added. Only an App can add one.
	checkRetry = 30 * time.Minute
)

// checkRuns tells whoever looks at a commit why its job waits.
type checkRuns struct {
	*Controller
	done map[string]time.Time // until when a commit, or a whole repository, is left alone
}

func (c checkRuns) add(ctx context.Context, waiting []status.WaitingJob) {
	maps.DeleteFunc(c.done, func(_ string, until time.Time) bool { return c.now().After(until) })
	added := 0
	for _, w := range waiting {
		repo := w.Run().Repo
		commit := repo.String() + "@" + w.Commit
		if w.Reason == status.Booting || c.now().Sub(w.Created) < checkAfter || added == checksAtOnce || lo.HasKey(c.done, commit) || lo.HasKey(c.done, repo.String()) {
			continue
		}
		added++
		// A code block keeps the names in it from being read as Markdown, or as a mention.
		summary := fmt.Sprintf("```text\n%s\n```\n`runnerctl status` says more.", strings.NewReplacer("`", "'", "\n", " ").Replace(
			fmt.Sprintf("Job %q is waiting. %s", w.Name, w.PublicAdvice())))
		switch err := c.opts.GitHub.AddNeutralCheck(ctx, repo, w.Commit, "A job is waiting: "+string(w.Reason), summary); {
		case err == nil:
			c.done[commit] = c.now().Add(longestQueue)
		case ctx.Err() == nil:
			c.opts.Log.Info("no check run", "detail", err.Error())
			c.done[repo.String()] = c.now().Add(lo.Ternary(runner.IsDenied(err), checkRetry, time.Minute))
		}
	}
}
