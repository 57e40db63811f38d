package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/internal/cli/render"
	"github.com/runnerctl/runnerctl/internal/history"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/internal/why"
	"github.com/runnerctl/runnerctl/runner"
)

func (a *app) whyCommand() *cobra.Command {
	var (
		f         fleet
		id, label string
	)
	cmd := &cobra.Command{
		Use:   "why ID|NAME|LABEL|POOL|RUN-URL",
		Short: "Explain why a job waits, why a machine is kept, or how it ended",
		Long: `Explain why a job waits for its pool, why a machine is kept, or how it ended.
EC2 forgets a machine about an hour after its end, and --ledger then answers.
Without one, a run's URL still gives what GitHub knows of its jobs.`,
		Example: `  runnerctl why i-0ab12cd34ef567890
  runnerctl why https://github.com/acme/ml/actions/runs/123`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			query := spelledOut(cmp.Or(strings.TrimSpace(strings.Join(args, "")), id, label))
			if query == "" {
				return input.Mistake(errors.New("why needs an instance id, a runner's name, a label, a pool or a run's URL; `runnerctl list` shows the machines"))
			}
			// A run's URL names its scope, unless the machine is an organization's.
			run := runner.ParseRunURL(query)
			isImplied := run.ID != 0 && len(f.repos)+len(f.orgs) == 0
			if isImplied {
				f.repos = []input.Repo{{Host: run.Repo.Host, Owner: run.Repo.Owner, Name: run.Repo.Repo}}
			}
			reconciler, _, err := a.reconciler(cmd.Context(), &f)
			if err != nil {
				return err
			}
			e := why.Explain(cmd.Context(), reconciler, query)
			if org := run.Repo.Org(); isImplied && slices.Contains(e.OtherScopes, org.String()) {
				f.orgs = []input.Repo{{Host: org.Host, Owner: org.Owner}}
				if reconciler, _, err = a.reconciler(cmd.Context(), &f); err != nil {
					return err
				}
				e = why.Explain(cmd.Context(), reconciler, query)
			}
			if len(e.Accounts)+len(e.Jobs)+len(e.Waiting)+len(e.Pools) == 0 && len(e.Problems) == 0 {
				e.Problems = append(e.Problems, f.noAnswer(query))
			}
			document := newWhyJSON(e)
			return publish(a, whyPage(e), f.asJSON, document, document.remarksJSON)
		},
	}
	text.flag(cmd.Flags(), &label, "label", "", "the same as the argument")
	text.flag(cmd.Flags(), &id, "instance-id", "", "the same as the argument")
	f.flags(cmd.Flags())
	f.ledgerFlag(cmd.Flags())
	return cmd
}

func (f *fleet) noAnswer(query string) error {
	if f.hasLedger() {
		return fmt.Errorf("no machine answers to %q in these scopes and regions, or in the ledger. --region all looks everywhere", query)
	}
	return fmt.Errorf("no machine answers to %q in these scopes and regions. "+
		"--region all looks everywhere, and EC2 forgets a machine about an hour after its end, which a --ledger does not", query)
}

// spelledOut completes a run's address as a browser would, and leaves any other query as it is.
func spelledOut(query string) string {
	address := query
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	address = strings.Replace(address, "://www.github.com/", "://github.com/", 1)
	if runner.ParseRunURL(address).ID != 0 {
		return address
	}
	return query
}

// advice says, for each cause, what happened and what to do about it.
var advice = map[history.Cause]string{
	history.CauseStop:        "somebody ran `runnerctl stop`",
	history.CauseSpotReclaim: "EC2 wanted its spot capacity back. Use --retries, or --market on-demand",
	history.CauseDeadline:    "it reached its deadline. Raise --max-lifetime, or use `runnerctl extend` in time",
	history.CausePanic:       "the kernel panicked; the console below may name the driver",
	history.CauseMemory:      "it ran out of memory. Choose a larger type, or use --swap or --on-oom",
	history.CauseDisk:        "its disk filled up. Raise --disk-size",
	history.CauseCancelled:   "its job or run was cancelled",
	history.CauseBadGPU:      "a GPU did not answer at boot. Check that the image has a driver for this type",
	history.CauseBoot:        "it did not finish booting",
	history.CauseReboot:      "it was rebooted or shut down from within, which ends a machine",
	history.CauseGuardKilled: "something on it stopped its guard",
	history.CauseStall:       "its job was quiet for longer than --stall-timeout or --min-cpu-for allows",
	history.CauseIdle:        "no job came within its idle timeout. Check runs-on against its labels",
	history.CauseDrain:       "it was drained",
	history.CauseTerminated:  "it was terminated from outside runnerctl",
	history.CauseEC2:         "EC2 gave it up, for the reason below",
	history.CauseSilent:      "its runner lost contact with GitHub, and the console does not show why",
	history.CauseTimedOut:    "its job reached timeout-minutes. Raise that in the workflow",
}

func whyPage(e why.Explanation) page {
	p := page{title: "runnerctl why"}
	p.table(poolTable(e.Pools))
	for _, account := range e.Accounts {
		m := account.Machine
		runnerName := cmp.Or(m.Runner, "unknown")
		if account.Adopted {
			runnerName = "of another tool"
		}
		p.prose(fmt.Sprintf("%s: %s in %s, runner %s", m.ID, m.Type, placeOf(m, account.Cost), runnerName))
		p.prose(findings(account)...)

		timeline := render.Table{Columns: []render.Column{{Title: "Time"}, {Title: "When", Right: true}, {Title: "Event"}}}
		for _, event := range account.Timeline {
			when := report.Span(e.At.Sub(event.At)) + " ago"
			if event.At.After(e.At) {
				when = "in " + report.Span(event.At.Sub(e.At))
			}
			timeline.Rows = append(timeline.Rows, render.Row{Cells: []string{report.Time(event.At), when, event.What}})
		}
		timeline.Terse = true
		p.table(timeline)
		if len(account.LastWords) > 0 {
			p.prose("The runner's last lines:")
			p.code(account.LastWords)
		}
		if len(account.ConsoleTail) > 0 {
			p.prose("The console's last lines:")
			p.code(account.ConsoleTail)
		}
	}
	for _, account := range e.Jobs {
		p.prose(jobFindings(account)...)
	}
	for _, w := range e.Waiting {
		whom := lo.Ternary(w.Pool == "", "a runner", "pool "+w.Pool)
		p.prose(fmt.Sprintf("Job %q has waited %s for %s (%s): %s.", w.Name, report.Span(e.At.Sub(w.Created)), whom, w.Reason, strings.TrimSuffix(w.Detail, ".")), "Run: "+w.Run().URL(0))
	}
	return p
}

func jobFindings(account why.JobAccount) []string {
	job := account.Job
	outcome := "has not ended"
	if job.Status == runner.Completed {
		outcome = fmt.Sprintf("ended at %s as %s", report.Time(job.Completed), job.Conclusion)
	}
	lines := []string{
		fmt.Sprintf("Job %q, attempt %d: runner %s, whose machine EC2 no longer lists in these regions", job.Name, job.Attempt, job.RunnerName),
		fmt.Sprintf("GitHub: it started at %s and %s.", report.Time(job.Started), outcome),
	}
	if account.Cause != "" {
		lines = append(lines, "Cause: "+advice[account.Cause]+".")
	}
	return append(lines, "Log: "+job.URL)
}

func findings(account why.Account) []string {
	m := account.Machine
	verdict := "ended: " + account.Detail
	switch {
	case account.FromLedger && !m.Gone():
		verdict = account.Detail
	case !m.Gone():
		word, _ := actionWord(account.Verdict, true)
		verdict = fmt.Sprintf("%s, %s: %s", word, account.Reason, account.Detail)
	case account.Reason != "":
		verdict += fmt.Sprintf(" (%s)", account.Reason)
	}
	lines := []string{"Verdict: " + verdict + "."}
	if account.Cause != "" {
		lines = append(lines, "Cause: "+advice[account.Cause]+".")
	}
	if account.GuardReason != "" {
		lines = append(lines, "Guard: "+strings.TrimSuffix(account.GuardReason+", "+account.GuardDetail, ", ")+".")
	}
	if account.Usage != "" {
		lines = append(lines, "Usage: "+account.Usage+".")
	}
	state := string(m.State)
	if reason := cmp.Or(m.StateMessage, m.StateReason); reason != "" {
		state += " (" + reason + ")"
	}
	if checks := account.Checks; checks.System != "" {
		state += fmt.Sprintf("; status checks: system %s, instance %s", checks.System, checks.Instance)
	}
	if account.FromLedger {
		lines = append(lines, "From the ledger: "+cmp.Or(state, "open")+".")
	} else {
		lines = append(lines, "EC2: "+state+".")
	}
	if cost := account.Cost; cost.SoFar != nil {
		spent := report.Dollars(cost.SoFar)
		if account.Estimated {
			spent += " (estimated)"
		}
		lines = append(lines, fmt.Sprintf("Cost: %s; wasted: %s.", spent, report.Dollars(cost.Wasted)))
	}
	if m.Run.ID != 0 {
		lines = append(lines, "Run: "+m.Run.String())
	}
	return lines
}

type whyJSON struct {
	Schema   int              `json:"schema"`
	Machines []accountJSON    `json:"machines"`
	Jobs     []jobAccountJSON `json:"jobs,omitempty"`
	Waiting  []waitingJSON    `json:"waiting,omitempty"`
	Pools    []poolJSON       `json:"pools,omitempty"`
	remarksJSON
}

type jobAccountJSON struct {
	Name       string            `json:"name"`
	Attempt    int               `json:"attempt"`
	Runner     string            `json:"runner"`
	Conclusion runner.Conclusion `json:"conclusion,omitempty"`
	Cause      history.Cause     `json:"cause,omitempty"`
	Started    time.Time         `json:"started"`
	Completed  time.Time         `json:"completed,omitzero"`
	URL        string            `json:"url"`
}

type accountJSON struct {
	verdictJSON
	FromLedger    bool        `json:"from_ledger,omitempty"`
	Estimated     bool        `json:"estimated,omitempty"`
	StateReason   string      `json:"state_reason,omitempty"`
	SystemCheck   string      `json:"system_check,omitempty"`
	InstanceCheck string      `json:"instance_check,omitempty"`
	GuardReason   string      `json:"guard_reason,omitempty"`
	GuardDetail   string      `json:"guard_detail,omitempty"`
	Usage         string      `json:"usage,omitempty"`
	Timeline      []eventJSON `json:"timeline"`
	LastWords     []string    `json:"last_words,omitempty"`
	Console       []string    `json:"console,omitempty"`
}

type eventJSON struct {
	Time  time.Time `json:"time"`
	Event string    `json:"event"`
}

func newWhyJSON(e why.Explanation) whyJSON {
	j := whyJSON{Schema: render.Schema, Machines: []accountJSON{}, remarksJSON: newRemarksJSON(e.Notes, e.Problems...)}
	j.Pools, j.Waiting = lo.Map(e.Pools, newPoolJSON), lo.Map(e.Waiting, newWaitingJSON)
	for _, a := range e.Jobs {
		j.Jobs = append(j.Jobs, jobAccountJSON{
			Name: a.Job.Name, Attempt: a.Job.Attempt, Runner: a.Job.RunnerName, Conclusion: a.Job.Conclusion,
			Cause: a.Cause, Started: a.Job.Started, Completed: a.Job.Completed, URL: a.Job.URL,
		})
	}
	for _, a := range e.Accounts {
		account := accountJSON{
			verdictJSON: newVerdictJSON(a.Verdict), FromLedger: a.FromLedger, Estimated: a.Estimated, StateReason: a.Machine.StateReason,
			SystemCheck: a.Checks.System, InstanceCheck: a.Checks.Instance,
			GuardReason: a.GuardReason, GuardDetail: a.GuardDetail, Usage: a.Usage, LastWords: a.LastWords, Console: a.ConsoleTail,
		}
		for _, event := range a.Timeline {
			account.Timeline = append(account.Timeline, eventJSON{event.At, event.What})
		}
		j.Machines = append(j.Machines, account)
	}
	return j
}
