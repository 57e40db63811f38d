package history

import (
	"slices"

	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/internal/report"
)

// A Pass is what one pass of the reconciler has seen and done. Retries, the ledger and `why` go on from it.
type Pass struct {
	*evidence.Fleet
	*report.Remarks
	*Reader
	Observer *evidence.Observer
	Regions  []string
	DryRun   bool
	Judged   []Judged
}

// Judged is a machine that was live when a pass began, and what the pass made of it.
type Judged struct {
	*evidence.Reading
	Outcome    ending.Outcome
	Cause      Cause // where the pass ended it
	AtWork     bool
	Untroubled bool // it works or waits its turn, or could not be judged
}

// IsLargeAndHealthy reports whether to skip the calls that only look for trouble.
func (p *Pass) IsLargeAndHealthy() bool {
	return len(p.Judged) > evidence.Few && !slices.ContainsFunc(p.Judged, func(m Judged) bool { return !m.AtWork })
}
