package launch

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/report"
)

// refusedRound has a copy of each refusal that ruled a candidate out, in a round that gave no machine.
type refusedRound []ec2.Refusal

func (u *unavailablePlacements) round(ctx context.Context, candidates []ec2.Candidate, began time.Time) (round refusedRound) {
	var seen []*ec2.Refusal
	for _, c := range candidates {
		if r := u.find(c, began); !slices.Contains(seen, r) {
			seen, round = append(seen, r), append(round, *r)
			if r.Refine != nil {
				r.Refine(ctx, &round[len(round)-1])
			}
		}
	}
	return round
}

// mayPass reports whether waiting could help with any of the refusals.
func (round refusedRound) mayPass() bool {
	return slices.ContainsFunc(round, func(r ec2.Refusal) bool { return r.Remedy == ec2.TryLater })
}

// isMistake reports whether every refusal is the caller's to fix.
func (round refusedRound) isMistake() bool {
	return lo.EveryBy(round, func(r ec2.Refusal) bool { return r.Remedy == ec2.ChangeSettings })
}

// noMachineError lists why each placement was refused. It wraps the first of AWS's errors.
type noMachineError struct {
	text  string
	first error
}

func (e *noMachineError) Error() string { return e.text }
func (e *noMachineError) Unwrap() error { return e.first }

// failure is the launch's error. cutShort is why it waited less than it wanted to, if it did.
func (round refusedRound) failure(waited time.Duration, cutShort string) error {
	if round.isMistake() && len(round) == 1 {
		return input.Mistake(round[0].Err)
	}
	text := "EC2 refused every placement"
	if waited > 0 {
		text += " for " + report.Span(waited)
	}
	text += ":\n  " + strings.Join(round.causes(), "\n  ")
	switch {
	case round.isMistake():
		return input.Mistake(&noMachineError{text, round[0].Err})
	case cutShort != "":
		text += "\nThe wait ended early, since " + cutShort
	case round.mayPass() && round.byNeed():
		text += "\nList more in --region, ask for less, or wait longer with --capacity-timeout"
	case round.mayPass():
		text += "\nList more in --instance-type, --subnet or --region, or wait longer with --capacity-timeout"
	}
	return &noMachineError{text, round[0].Err}
}

func (round refusedRound) byNeed() bool { return round[0].Of.Price > 0 }

// causes has a line for each cause. A need may have a hundred placements.
func (round refusedRound) causes() []string {
	if !round.byNeed() {
		return round.causesByPlacement()
	}
	return round.briefCauses()
}

// briefCauses gives the placements without capacity one line.
func (round refusedRound) briefCauses() []string {
	full, others := lo.FilterReject(round, func(r ec2.Refusal, _ int) bool { return r.NoCapacity })
	var shortage string
	if len(full) > 0 {
		shortage = "no capacity for " + summarize(lo.Map(full, func(r ec2.Refusal, _ int) ec2.Candidate { return r.Of }))
	}
	return lo.Compact(slices.Concat([]string{shortage}, others.causesByPlacement(), []string{round[0].Of.Dearer}))
}

// causesByPlacement gives placements that a policy denies alike one line, since its fix is long.
func (round refusedRound) causesByPlacement() []string {
	var lines []string
	for i, r := range round {
		alike := func(other ec2.Refusal) bool { return r.Remedy == ec2.ChangeSettings && other.Cause == r.Cause }
		if slices.ContainsFunc(round[:i], alike) {
			continue
		}
		places := []string{r.Of.String()}
		for _, other := range round[i+1:] {
			if alike(other) {
				places = append(places, other.Of.String())
			}
		}
		lines = append(lines, strings.Join(places, ", ")+": "+r.Cause)
	}
	return lines
}
