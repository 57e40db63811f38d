package ending

import (
	"cmp"
	"fmt"

	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/internal/report"
)

// Explain puts the weightiest of the uses into words.
func (u Use) Explain(r *evidence.Reading) string {
	switch {
	case u.Has(Working):
		return fmt.Sprintf("job %q is in progress on it", r.Working.Name)
	case u.Has(Busy):
		return "its runner is busy"
	case u.Has(Held):
		return "it is on hold until " + report.Time(r.Machine.HoldUntil)
	case u.Has(HeldAfterFailure):
		return fmt.Sprintf("job %q failed, and --hold-on-failure keeps it until %s", r.Last.Name, report.Time(r.FailureHoldEnd()))
	case u.Has(Claimed):
		return cmp.Or(r.Machine.Claim.Run.String(), "another start") + " has claimed it"
	case u.Has(Awaited):
		return fmt.Sprintf("job %q is waiting for it", r.Awaited.Name)
	case u.Has(Starting):
		return fmt.Sprintf("job %q, which started it, is still running", r.StartJob.Name)
	case u.Has(Unknown):
		return "GitHub could not say whether another job needs it"
	}
	return "no job was using it"
}
