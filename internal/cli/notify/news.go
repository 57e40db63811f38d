package notify

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/budget"
	"github.com/runnerctl/runnerctl/internal/cli/render"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/internal/retry"
	"github.com/runnerctl/runnerctl/reconcile"
)

const (
	linesShown   = 3 // of each kind
	maxTextRunes = 240
)

// event is something that is announced once.
type event struct {
	name string // the same for every process that sees it
	line string
	cost cloud.Cost
}

// news is what one pass has to tell, or else a headline with its details.
type news struct {
	at                  time.Time
	ended, lost, budget []event
	problems            []error

	headline string
	details  []event
}

func newsOf(r reconcile.Report, spent budget.Month) news {
	n := news{at: r.At, problems: r.Problems}
	for _, v := range r.Machines {
		if !v.EndedALeak() {
			continue
		}
		m, why := v.Machine, fmt.Sprintf("%s: %s", v.Reason, v.Detail)
		if v.Cause != "" {
			why += "; cause: " + report.Words(v.Cause)
		}
		line := fmt.Sprintf("%s (%s, %s) %s. %s", m.ID, plain(m.Type), report.Dollars(v.Cost.SoFar), plain(why), plain(m.Run.String()))
		n.ended = append(n.ended, event{"ended " + m.ID, line, v.Cost})
	}
	slices.SortStableFunc(n.ended, func(a, b event) int { return cmp.Compare(orZero(b.cost.SoFar), orZero(a.cost.SoFar)) })
	for _, v := range r.Runs {
		if url := v.Run.URL(v.Attempt); v.Lost || v.Kind == retry.Stranded {
			n.lost = append(n.lost, event{name: "lost " + url, line: fmt.Sprintf("Job \"%s\" has lost its machine: %s. %s", plain(v.Job), plain(v.Detail), plain(url))})
		}
	}
	for _, level := range []float64{budget.Low, 1} {
		if spent.Since.IsZero() || spent.Share() < level {
			break
		}
		line := fmt.Sprintf("%s. `runnerctl report --since %s` shows where it went.", spent, spent.Since.Format("2006-01"))
		if level == 1 {
			line = "The budget is reached, and nothing more is launched: " + line
		} else {
			line = "80% of the budget is spent: " + line
		}
		n.budget = append(n.budget, event{name: fmt.Sprintf("budget %s %g %g", spent.Since.Format("2006-01"), spent.Budget, level), line: line})
	}
	return n
}

func orZero(usd *float64) float64 { return *cmp.Or(usd, new(0.0)) }

// text is empty where there is nothing to tell.
func (n news) text(subject, logURL string) string {
	var lines []string
	list := func(events []event) {
		for _, e := range events[:min(len(events), linesShown)] {
			lines = append(lines, "• "+strings.TrimSpace(e.line))
		}
		if more := len(events) - linesShown; more > 0 {
			lines = append(lines, fmt.Sprintf("• and %d more", more))
		}
	}
	if n.headline != "" {
		lines = append(lines, n.headline)
		list(n.details)
	}
	if len(n.ended) > 0 {
		lines = append(lines, "Ended "+report.Count(len(n.ended), "leaked machine")+spending(n.ended)+".")
		list(n.ended)
	}
	if len(n.lost) > 0 {
		lines = append(lines, report.Count(len(n.lost), "run")+" lost a job.")
		list(n.lost)
	}
	if len(n.problems) > 0 {
		lines = append(lines, "Passes have begun to fail, so a leak may go unnoticed. The first error: "+plain(n.problems[0].Error()))
	}
	if len(n.budget) > 0 {
		lines = append(lines, n.budget[len(n.budget)-1].line)
	}
	if len(lines) == 0 {
		return ""
	}
	if logURL != "" {
		lines = append(lines, "Log: "+plain(logURL))
	}
	return "runnerctl, " + plain(subject) + ": " + strings.Join(lines, "\n")
}

func spending(ended []event) string {
	sum := func(part func(cloud.Cost) *float64) string {
		var usd float64
		unknown := 0
		for _, e := range ended {
			usd += orZero(part(e.cost))
			if part(e.cost) == nil {
				unknown++
			}
		}
		switch unknown {
		case 0:
			return report.Dollars(&usd)
		case len(ended):
			return "unknown"
		}
		return "at least " + report.Dollars(&usd)
	}
	return fmt.Sprintf(" (cost: %s; wasted: %s)", sum(func(c cloud.Cost) *float64 { return c.SoFar }), sum(func(c cloud.Cost) *float64 { return c.Wasted }))
}

// Slack reads <!channel> and <url|text>. Other services that take its format read a bare @channel and [text](url).
var markup = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "@", "@\u200b", "](", "]\u200b(")

// plain makes users' text one short line that mentions nobody.
func plain(text string) string {
	if runes := []rune(render.Line(text)); len(runes) > maxTextRunes {
		text = string(runes[:maxTextRunes-1]) + "…"
	}
	return markup.Replace(render.Line(text))
}
