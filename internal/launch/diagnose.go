package launch

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/console"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/runner"
)

const (
	consoleLines = 20
	// consoleLag is a little more than the most that EC2's live console has been seen to trail.
	consoleLag = 50 * time.Second
	// firstStageWithin is ample time for an image to begin its user data, and for the console to show it.
	firstStageWithin = 5 * time.Minute
)

// stageAdvice is the likeliest fix for a boot that got no further than a stage.
var stageAdvice = map[string]string{
	console.StageBundle:    "Check that the machine can reach the --ledger's bucket, and that the bucket's policy lets its network in",
	console.StageDownload:  "Check that the subnet and the security group let the machine reach GitHub, or pass --proxy",
	console.StagePackages:  "Check that the machine can reach its package mirrors, or use an image that has libicu",
	console.StageScratch:   "Raise --boot-timeout, or leave out --scratch",
	console.StagePull:      "Raise --boot-timeout, or leave out --pull",
	console.StagePreRunner: "Check --pre-runner-script",
	console.StageGPU:       "Check that the image has an NVIDIA driver for this type, or pass --skip-gpu-check if the job installs one",
	console.StageRegister:  "Check that the machine can reach GitHub, and --runner-group",
	console.StageRunner:    "Check that the machine can reach GitHub",
	console.StageOnline:    "It may have taken another job that asked for its labels",
}

// endedEarly explains a machine that went, or whose guard gave up, before its runner was seen online.
func (a *attempt) endedEarly(ctx context.Context, m cloud.Machine) error {
	if m.StateReason == cloud.TerminatedByCall {
		how := "by somebody else"
		if m.Ended != "" {
			how = "by runnerctl (" + m.Ended + ")"
		}
		return &BootError{InstanceID: m.ID, Cause: "was ended " + how + " before its runner came online"}
	}
	text, err := a.poller.readConsole(ctx, a.news, m)
	return bootError(a.req.Scope, m, "powered off before its runner came online", text, err)
}

// neverOnline explains a machine that is still there at the boot timeout.
func (a *attempt) neverOnline(ctx context.Context, m cloud.Machine) error {
	text, err := a.poller.readConsole(ctx, a.news, m)
	// The GPU check may have failed already, unseen, and only then is the machine replaced.
	until := time.Now().Add(min(consoleLag, m.BootTimeout))
	for awaitsGPUs(console.Parse(text)) && time.Now().Before(until) && pace.Pause(ctx, a.poller.pace.consoles) == nil {
		text, err = a.poller.readConsole(ctx, a.news, m)
	}
	return bootError(a.req.Scope, m, "did not come online within the --boot-timeout of "+report.Span(m.BootTimeout), text, err)
}

func awaitsGPUs(log console.Log) bool { return log.Stage == console.StageGPU && log.Reason == "" }

// bootError prefers the guard's own reason to what was seen from outside.
func bootError(scope runner.Scope, m cloud.Machine, what, text string, unreadable error) error {
	log := console.Parse(text)
	if log.Reason != "" {
		what = fmt.Sprintf("ended itself before its runner came online (%s: %s)", log.Reason, cmp.Or(log.Detail, "no detail"))
	}
	later := fmt.Sprintf("`%s` can read all of it in about five minutes", whyCommand(scope, m))
	switch {
	case text == "" && unreadable != nil:
		what += fmt.Sprintf(", and %v", unreadable)
	case text == "":
		what += "; the cause is unknown, since EC2 shows nothing of its console yet. " + later
	case log.Reason != "":
		what += "; " + explainBoot(log)
	case log.Stage != "" || log.Panic:
		what += "; " + explainBoot(log) + ". The console lags by up to a minute; " + later
	case m.State == cloud.Running && m.BootTimeout >= firstStageWithin:
		what += "; its console shows no boot stage. Check that the image runs user data with cloud-init and systemd"
	default:
		what += "; the cause is unknown, since its console, which lags by up to a minute, shows no boot stage yet. " + later
	}
	return &BootError{
		InstanceID: m.ID, Cause: what, Console: console.Tail(text, consoleLines),
		badGPU: log.Reason == console.ReasonBadGPU && !lacksDriver(log),
	}
}

func explainBoot(log console.Log) string {
	switch {
	case log.Panic:
		return "its kernel panicked"
	case log.Stage == "":
		return "its console may say more"
	case log.DiskFull:
		return "its disk was full in boot stage " + log.Stage + ". Raise --disk-size"
	case lacksDriver(log):
		return "its image has no NVIDIA driver. Pass an --image that has one, or --skip-gpu-check if the job installs one"
	}
	return "its boot reached stage " + log.Stage + ". " + cmp.Or(stageAdvice[log.Stage], "Its console may say why")
}

// lacksDriver tells a fault of the image, which another machine would have too, from one of the hardware.
func lacksDriver(log console.Log) bool {
	return log.Reason == console.ReasonBadGPU &&
		slices.ContainsFunc(log.LastWords, func(line string) bool { return strings.Contains(line, "No such file or directory: 'nvidia-smi'") })
}

func whyCommand(scope runner.Scope, m cloud.Machine) string {
	flag := "--repo"
	if scope.IsOrg() {
		flag = "--org"
	}
	return fmt.Sprintf("runnerctl why %s --region %s %s %s", m.ID, m.Region, flag, scope.Name())
}
