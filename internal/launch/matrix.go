package launch

import (
	"context"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/runner"
)

const labelPerCell = "Give each cell a label of its own, and write the same in runs-on, as examples/matrix.yml does"

// inMatrix reports whether the calling job is known to be one of several cells
// that share their outputs. A matrix that calls a whole workflow for each cell
// shares none, unless that workflow only hands our outputs back.
func (w Workflow) inMatrix(jobs []runner.Job) bool {
	if w.Cells > 1 {
		return true
	}
	own := w.ownJob(jobs)
	name, isCell := w.withoutCell(own.Name)
	return isCell && slices.ContainsFunc(jobs, func(other runner.Job) bool {
		otherName, isCell := w.withoutCell(other.Name)
		return isCell && otherName == name && other.Name != own.Name
	})
}

// withoutCell cuts the matrix values from a job's name. GitHub names a cell
// "start (g5.xlarge)", and a job of a workflow that it calls "start (g5.xlarge) / job".
func (w Workflow) withoutCell(name string) (rest string, isCell bool) {
	jobs := strings.Split(name, " / ")
	if w.Delegated && len(jobs) > 1 {
		jobs = jobs[:len(jobs)-1]
	}
	last := len(jobs) - 1
	job, values, _ := strings.Cut(jobs[last], " (")
	return strings.Join(append(jobs[:last], job), " / "), strings.HasSuffix(values, ")")
}

// warnOfMatrix is called once the machines are up, when other cells' machines are likely to be too.
func (p plan) warnOfMatrix(ctx context.Context) {
	switch {
	case !p.inMatrix || len(p.req.ExtraLabels) > 0: // extra labels can tell the cells apart
	case p.req.Label == "":
		p.req.Log.Warn("this job is one cell of a matrix, and GitHub keeps only the outputs of the last cell to finish, "+
			"so the label output may name another cell's machine. %s", labelPerCell)
	default:
		limited, cancel := context.WithTimeout(ctx, ec2.OptionalTimeout)
		defer cancel()
		found, err := p.aws.List(limited, p.req.Regions, cloud.Query{Label: p.label})
		other, differs := lo.Find(found.Live(), func(m cloud.Machine) bool { return m.Run == p.req.Workflow.attempt() && m.Shape != p.req.Shape })
		if err == nil && differs {
			p.req.Log.Warn("another cell of this matrix gave the label %s to %s, a %s with other settings, so a job may get either machine. %s",
				p.label, other.ID, other.Type, labelPerCell)
		}
	}
}
