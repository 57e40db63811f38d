package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/console"
	"github.com/runnerctl/runnerctl/internal/launch"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/progress"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/provision"
)

// The checks of Live, in order.
const (
	liveLaunch       = "live: launch"
	liveBoot         = "live: boot"
	liveGPUs         = "live: GPUs"
	liveRunner       = "live: runner"
	liveTag          = "live: tag"
	livePowerOff     = "live: power-off"
	liveConsole      = "live: console"
	liveSchedule     = "live: schedule"
	liveRegistration = "live: registration"
)

var liveChecks = []string{liveLaunch, liveBoot, liveGPUs, liveRunner, liveTag, livePowerOff, liveConsole, liveSchedule, liveRegistration}

const (
	// afterBoot is what the machine's lifetime has beyond its boot timeout.
	afterBoot = 10 * time.Minute
	// guardPatience is ample: the guard reads its tags every 5 seconds, and goes within 30 of a drain.
	guardPatience   = 3 * time.Minute
	consolePatience = console.BlankAfterEnd + 4*time.Minute
	livePoll        = 3 * time.Second
)

// A Provisioner is package provision's Start and Stop, with whatever the caller does around them.
type Provisioner interface {
	Start(context.Context, provision.StartOptions) (launch.Result, error)
	Stop(context.Context, provision.StopOptions) (provision.StopResult, error)
}

// Live launches one machine that no job can ask for, drains it, and watches it end itself. However that goes, it ends the machine.
func Live(ctx context.Context, o Options, p Provisioner) []Check {
	if cmp.Or(o.ScopeErr, o.GitHubErr, o.CloudErr, o.RegionErr, ctx.Err()) != nil {
		return notReached("GitHub, AWS and a region", liveChecks...)
	}
	o.Count, o.Label, o.ExtraLabels, o.ManyJobs, o.ReuseIdle, o.Retries, o.OnOOM, o.CapacityTimeout = 1, "", nil, false, false, 0, "", 0
	o.MinTimeLeft, o.Workflow = 0, launch.Workflow{}
	o.MaxLifetime = cmp.Or(o.BootTimeout, cloud.DefaultBootTimeout) + afterBoot
	l := &live{Options: o, log: &progress.Log{Progress: o.Progress}}
	l.announce(ctx)

	began := time.Now()
	result, err := p.Start(ctx, o.StartOptions)
	if err != nil {
		l.explainFailedStart(err)
		return append(l.checks, notReached("a runner that came online", liveChecks[len(l.checks):]...)...)
	}
	l.machine = result.Machines[0].Machine
	l.add(OK.of(liveLaunch, "%s, a %s in %s", l.machine.ID, l.machine.Type, l.machine.Zone), OK.of(liveBoot, "it ran every stage"), l.gpus(ctx),
		OK.of(liveRunner, "online %s after the start", report.Span(time.Since(began).Round(time.Second))))

	scheduleErr := l.findSchedule(ctx)
	poweredOff := l.drain(ctx)
	// The machine goes before the wait for its console, and after a signal too.
	ending, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	_, stopErr := p.Stop(ending, provision.StopOptions{GitHub: o.GitHub, Cloud: o.Cloud, Selection: l.selection()})
	tidied := []Check{l.schedule(ending, scheduleErr), l.registration(ending)}
	if stopErr != nil {
		tidied = append(tidied, Failed.of("live: stop", "%v. %s runs until its deadline, unless you end it", stopErr, l.machine.ID))
	}
	if poweredOff {
		l.add(l.consoleReason(ctx))
	} else {
		l.add(notReached("a machine that powered itself off", liveChecks[len(l.checks):slices.Index(liveChecks, liveSchedule)]...)...)
	}
	return append(l.checks, tidied...)
}

type live struct {
	Options
	log     *progress.Log
	machine cloud.Machine
	checks  []Check
}

func (l *live) add(checks ...Check) { l.checks = append(l.checks, checks...) }

func (l *live) selection() provision.Selection {
	return provision.Selection{Scope: l.Scope, Regions: []string{l.machine.Region}, Query: cloud.Query{IDs: []string{l.machine.ID}}}
}

func (l *live) announce(ctx context.Context) {
	cost := "a few cents for a small type"
	if len(l.InstanceTypes) > 0 {
		if hourly, err := l.Cloud.Price(ctx, cloud.Offer{Region: l.Regions[0], Type: l.InstanceTypes[0], Market: cloud.OnDemand}); err == nil {
			cost = "about " + report.Dollars(new(hourly/12))
		}
	}
	l.log.Phase("this launches one real machine for some five minutes, which costs %s; its lifetime is %s", cost, report.Span(l.MaxLifetime))
}

var (
	gpuTrouble    = regexp.MustCompile(`stage gpu|` + console.ReasonBadGPU)
	runnerTrouble = regexp.MustCompile(`reached stage (register|runner|online)|stage (register|runner) failed|the runner exited`)
)

// explainFailedStart blames the check at which the launch stopped. The runner comes after the GPUs, and those after the rest of the boot.
func (l *live) explainFailedStart(err error) {
	boot, launched := errors.AsType[*launch.BootError](err)
	if !launched {
		l.add(Failed.of(liveLaunch, "%v", err))
		return
	}
	l.add(OK.of(liveLaunch, "%s", boot.InstanceID))
	failed := liveBoot
	if gpuTrouble.MatchString(boot.Cause) {
		failed = liveGPUs
	} else if runnerTrouble.MatchString(boot.Cause) {
		failed = liveRunner
	}
	for _, name := range liveChecks[1:slices.Index(liveChecks, failed)] {
		l.add(lo.Ternary(name == liveGPUs && l.Guest.SkipGPUCheck, Unchecked, OK).of(name, "the boot got past this"))
	}
	l.add(Failed.of(failed, "%v Its console ends: %s", err, strings.Join(lo.Subset(boot.Console, -5, 5), " | ")))
}

// gpus goes by the boot, which starts no runner until every GPU answers.
func (l *live) gpus(ctx context.Context) Check {
	types, err := l.Cloud.InstanceTypes(ctx, l.machine.Region, []string{l.machine.Type})
	switch t := lo.FirstOrEmpty(types); {
	case err != nil:
		return Unchecked.of(liveGPUs, "%v", err)
	case l.Guest.SkipGPUCheck:
		return Unchecked.of(liveGPUs, "--skip-gpu-check is set")
	case t.GPUs == 0:
		return Unchecked.of(liveGPUs, "a %s has none of NVIDIA's", l.machine.Type)
	default:
		return OK.of(liveGPUs, "the boot found %d x %s working", t.GPUs, t.GPUName)
	}
}

// await reports whether done held within the patience.
func await(ctx context.Context, patience time.Duration, done func() bool) bool {
	for until := time.Now().Add(patience); !done(); {
		if time.Now().After(until) || pace.Pause(ctx, livePoll) != nil {
			return false
		}
	}
	return true
}

// drain makes the checks of the tag and of the power-off, as far as it gets.
func (l *live) drain(ctx context.Context) (poweredOff bool) {
	l.log.Phase("draining %s, which should now power itself off", l.machine.ID)
	if _, err := provision.Adjust(ctx, provision.AdjustOptions{Cloud: l.Cloud, Selection: l.selection(), Change: provision.Drain(0)}); err != nil {
		l.add(Failed.of(liveTag, "%v", err))
		return false
	}
	began, m := time.Now(), l.machine
	var unread error
	halted := await(ctx, guardPatience, func() bool {
		var listed cloud.Listing
		listed, unread = l.Cloud.Reread(ctx, m)
		if now, found := listed.ByID(m.ID); found {
			m = now
		}
		return !m.Billing()
	})
	switch {
	case !halted && cmp.Or(ctx.Err(), unread) != nil:
		l.add(Unchecked.of(liveTag, "%v", cmp.Or(ctx.Err(), unread)))
		return false
	case !halted:
		l.add(Failed.of(liveTag, "it ran on for %s after a drain, so hold and extend would not reach it either. "+
			"Check that the image lets root read the metadata service, and that no key in --tags has a space or a slash", report.Span(guardPatience)))
		return false
	case m.StateReason != cloud.PoweredItselfOff:
		l.add(Unchecked.of(liveTag, "something else ended the machine first (%s): run this again", m.StateReason))
		return false
	}
	l.add(OK.of(liveTag, "the guard powered off %s after a drain", report.Span(time.Since(began).Round(time.Second))))
	if m.Gone() {
		l.add(OK.of(livePowerOff, "EC2 terminated it"))
	} else {
		l.add(Failed.of(livePowerOff, "EC2 only stopped it, so its disk would be billed until a clean-up. Find what sets its shutdown behaviour to stop"))
	}
	return true
}

func (l *live) consoleReason(ctx context.Context) Check {
	l.log.Phase("waiting for its console, which EC2 can keep blank for %s; nothing is billed meanwhile", report.Span(console.BlankAfterEnd))
	var (
		reason string
		err    error
	)
	await(ctx, consolePatience, func() bool {
		var text string
		text, err = l.Cloud.Console(ctx, l.machine)
		reason = console.Parse(text).Reason
		return reason != ""
	})
	switch {
	case reason == console.ReasonDrain:
		return OK.of(liveConsole, "it gives the reason: %s", reason)
	case reason != "":
		// Then it was not the tag that ended the machine.
		l.checks[slices.Index(liveChecks, liveTag)] = Unchecked.of(liveTag, "the guard had another reason to power off")
		return Failed.of(liveConsole, "it gives the reason %s, not %s: see `runnerctl why %s`", reason, console.ReasonDrain, l.machine.ID)
	case ctx.Err() != nil:
		return Unchecked.of(liveConsole, "%v", ctx.Err())
	case err != nil:
		return Failed.of(liveConsole, "%v", err)
	}
	return Failed.of(liveConsole, "it gave no reason within %s, so `why` cannot tell how such machines end. Check that the image's kernel writes to the serial console", report.Span(consolePatience))
}

// findSchedule returns ec2.ErrNoSchedule if there is none. It changes nothing, since it asks for a time that has passed.
func (l *live) findSchedule(ctx context.Context) error {
	if l.SchedulerRole == "" {
		return nil
	}
	return l.Cloud.PostponeSchedule(ctx, l.machine, time.Time{})
}

func (l *live) schedule(ctx context.Context, whileRunning error) Check {
	switch err := l.findSchedule(ctx); {
	case l.SchedulerRole == "":
		return Unchecked.of(liveSchedule, "needs --scheduler-role")
	case whileRunning != nil:
		return Failed.of(liveSchedule, "%v. Check --scheduler-role, and that this identity may pass it", whileRunning)
	case errors.Is(err, ec2.ErrNoSchedule):
		return OK.of(liveSchedule, "it was made, and is gone")
	default:
		return Failed.of(liveSchedule, "%v", cmp.Or(err, errors.New("it is left after the machine's end: allow scheduler:DeleteSchedule")))
	}
}

func (l *live) registration(ctx context.Context) Check {
	_, found, err := l.GitHub.RunnerNamed(ctx, l.Scope, l.machine.Runner)
	if found {
		err = fmt.Errorf("runner %s is still registered: see that the token may remove runners", l.machine.Runner)
	}
	if err != nil {
		return Failed.of(liveRegistration, "%v", err)
	}
	return OK.of(liveRegistration, "it is gone")
}
