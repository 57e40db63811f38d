package doctor

import (
	"context"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/budget"
	"github.com/runnerctl/runnerctl/internal/ledger"
	"github.com/runnerctl/runnerctl/internal/report"
)

const ledgerTimeout = 30 * time.Second

// Ledger checks that a ledger can be listed, written and read, and what its budgets have left. The ledger may be nil.
func Ledger(ctx context.Context, book *ledger.Ledger, allowance budget.Allowance) []Check {
	if book == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, ledgerTimeout)
	defer cancel()
	now := time.Now()
	recent, err := book.Summarize(ctx, cloud.Period{Since: now.AddDate(0, 0, -1), Until: now}, now)
	if err == nil {
		err = book.Probe(ctx)
	}
	var checks []Check
	switch {
	case err != nil:
		checks = append(checks, Failed.of("ledger", "%v", err))
	case len(recent.Skipped) > 0:
		checks = append(checks, Warning.of("ledger", "%s has %s that cannot be used; `runnerctl report` names them", book, report.Count(len(recent.Skipped), "object")))
	default:
		checks = append(checks, OK.of("ledger", "%s can be listed, written and read; it has %s of the last day", book, report.Count(recent.Total.Machines, "machine")))
	}
	if !allowance.IsSet() {
		return checks
	}
	if err != nil {
		return append(checks, notReached("the ledger", "budget")...)
	}
	months, err := allowance.Read(ctx, ledgerTimeout)
	if err != nil {
		return append(checks, Failed.of("budget", "%v", err))
	}
	for _, month := range months {
		if *month.Left() == 0 {
			checks = append(checks, Failed.of("budget", "%v: %s", budget.ErrReached, month))
		} else {
			checks = append(checks, OK.of("budget", "%s", month))
		}
	}
	return checks
}
