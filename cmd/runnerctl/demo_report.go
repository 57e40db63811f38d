package main

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/runnerctl/runnerctl/internal/cli/costs"
	"github.com/runnerctl/runnerctl/internal/cli/demo"
	"github.com/runnerctl/runnerctl/internal/ledger"
)

// demoReport reports on a simulated month. Without a path, the page goes into a new temporary folder.
func (a *app) demoReport(ctx context.Context, htmlPath string) error {
	now := time.Now()
	book, month, err := demo.Month(ctx, now)
	if err != nil {
		return err
	}
	summary, err := book.Report(ctx, costs.ForPage(ledger.Query{Period: month, BudgetUSD: new(demo.BudgetUSD)}), now)
	if err != nil {
		return err
	}
	a.print("")
	a.print("$ runnerctl report --budget %.0f --html costs.html   # of a made-up month", demo.BudgetUSD)
	if err := a.showReport(summary, &reportOptions{by: ledger.ByWorkflow}); err != nil {
		return err
	}
	if htmlPath == "" {
		folder, err := os.MkdirTemp("", "runnerctl-demo-")
		if err != nil {
			a.print("There is no temporary folder for the page (%v): give --html a file's name.", err)
			return nil
		}
		htmlPath = filepath.Join(folder, "costs.html")
	}
	return a.writePage(htmlPath, summary)
}
