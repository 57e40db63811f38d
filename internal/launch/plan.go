package launch

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/runner"
)

// registrationTokenLife is fixed by GitHub. A machine for many jobs uses its token last in its boot.
const registrationTokenLife = time.Hour

// plan is all that is known before the first thing is made, and the clients to make it with. Each part of a launch embeds it.
type plan struct {
	aws     *ec2.Client
	github  *runner.Client
	engine  *ec2.Engine
	creator *ec2.Creator

	req        Request
	label      string
	candidates []ec2.Candidate
	downloads  map[ec2.Arch]runner.Download
	group      runner.Group // zero for a repository
	startJob   int64
	inMatrix   bool
	pool       *PoolLaunch // nil except in a PoolLauncher

	// usageMayNotFit is why the usage figures would give way to the largest registration, if they would.
	usageMayNotFit error
}

// plan asks GitHub and EC2 at once, and returns all that is wrong.
func (l *Launcher) plan(ctx context.Context, req Request, engine *ec2.Engine) (plan, []error) {
	req.Log.Phase("checking a launch of %s for %s in %s", report.Count(req.Count, "machine"), req.Scope.Name(), strings.Join(req.Regions, ", "))
	p := plan{
		aws: l.aws, github: l.github, engine: engine, creator: ec2.NewCreator(l.aws, engine, req.Spec, req.Log),
		req: req, label: cmp.Or(req.Label, runner.Prefix+nonce()), downloads: map[ec2.Arch]runner.Download{},
	}
	var (
		checks              sync.WaitGroup
		accessErr, groupErr error
	)
	download := func(arch ec2.Arch) (runner.Download, error) {
		return l.downloads.Get(ctx, arch, l.answersLast, func() (runner.Download, error) { return l.github.Download(ctx, req.Scope, archLabel(arch)) })
	}
	// Asking for a download also shows whether the credentials can manage runners.
	checks.Go(func() { p.downloads[ec2.X86], accessErr = download(ec2.X86) })
	checks.Go(func() {
		p.group, groupErr = l.groups.Get(ctx, req.RunnerGroup, l.answersLast, func() (runner.Group, error) { return findGroup(ctx, l.github, req) })
	})
	checks.Go(func() {
		jobs, err := jobsOfRun(ctx, l.github, req.Workflow)
		req.Log.OptionalError(ctx, err)
		p.startJob, p.inMatrix = req.Workflow.ownJob(jobs).ID, req.Workflow.inMatrix(jobs)
		warnOfUnreadableAnnotations(ctx, l.github, req, jobs)
	})
	candidates, problems := ec2.NewPlanner(l.aws, req.Spec, req.Log).Plan(ctx)
	checks.Wait()

	if accessErr == nil && slices.ContainsFunc(candidates, func(c ec2.Candidate) bool { return c.Kind.Arch == ec2.ARM }) {
		p.downloads[ec2.ARM], accessErr = download(ec2.ARM)
	}
	p.candidates = l.unavailable.moveLast(candidates)
	p.warnOfTimeouts()
	largest, userDataErr := p.checkUserData(l.aws.Now())
	p.usageMayNotFit = largest.UsageLeftOut
	return p, Problems(append(problems, cmp.Or(accessErr, groupErr), p.checkSwap(), userDataErr)...)
}

func nonce() string { return strings.ToLower(rand.Text()[:10]) }

func findGroup(ctx context.Context, github *runner.Client, req Request) (runner.Group, error) {
	if !req.Scope.IsOrg() {
		return runner.Group{}, nil
	}
	group, admission, err := github.GroupFor(ctx, req.Scope, req.RunnerGroup, req.Workflow.Run)
	switch _, unknown := errors.AsType[*runner.UnknownGroupError](err); {
	case unknown:
		err = input.Mistake(err)
	case admission.Excluded != "" && !req.Shared():
		err = input.Mistakef("this run's jobs would never reach the machine, since %s", admission.Excluded)
	case admission.Excluded != "": // with labels that others know, the machine may be meant for their jobs
		req.Log.Warn("only other workflows can use the machine, since %s", admission.Excluded)
	case admission.Unknown != "" && ctx.Err() == nil:
		req.Log.Warn("%s", admission.Unknown)
	}
	return group, err
}

// warnOfUnreadableAnnotations tries the token on one of the run's jobs. The kind of
// token does not tell, since a public repository shows annotations to any.
func warnOfUnreadableAnnotations(ctx context.Context, github *runner.Client, req Request, jobs []runner.Job) {
	if req.Retries == 0 || req.Workflow.Run.ID == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, ec2.OptionalTimeout)
	defer cancel()
	job := append(jobs, runner.Job{})[0] // GitHub checks the permission first, so the id 0 serves too
	if _, err := github.Annotations(ctx, req.Workflow.Run.Repo, job); runner.IsDenied(err) && !errors.Is(err, runner.ErrNotFound) {
		req.Log.Warn("--retries: this token cannot read the annotations of jobs. %s", runner.WithoutAnnotations)
	}
}

// warnOfTimeouts never refuses, since a boot may take far less than its timeout.
func (p plan) warnOfTimeouts() {
	for _, c := range p.candidates {
		if p.req.MaxLifetime < c.BootTimeout {
			p.req.Log.Warn("--max-lifetime is shorter than the --boot-timeout of %s, and counts from the launch, so the machine may end before it is online",
				report.Span(c.BootTimeout))
		}
		if p.req.ManyJobs && c.BootTimeout > registrationTokenLife {
			p.req.Log.Warn("with --jobs many, the machine's registration token lasts an hour, so a boot that takes longer fails whatever --boot-timeout is: " +
				"move slow work from --pre-runner-script into the image or the job")
		}
	}
	if p.req.Guest.StopNotice >= p.req.MaxLifetime {
		p.req.Log.Warn("--stop-notice is no shorter than --max-lifetime, so jobs are asked to stop from the start")
	}
}

// checkSwap refuses only what cannot fit, since it is not known how much of its disk an image leaves free.
func (p plan) checkSwap() error {
	for _, c := range p.candidates {
		if gib := p.req.Guest.SwapMiB >> 10; gib >= c.Disk.SizeGiB && gib > 0 {
			return input.Mistakef("--swap is a file of %d GiB on a disk of %d GiB: add --disk-size +%[1]d, or ask for less", gib, c.Disk.SizeGiB)
		}
	}
	return nil
}
