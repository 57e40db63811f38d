package provision

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/console"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/report"
)

const (
	consoleLines = 20
	// EC2's copy of the console can trail the power-off, and the reason is in its last lines.
	consoleTries, consolePause = 3, 2 * time.Second
)

// stageAdvice is the likeliest fix for a boot that got no further than a stage.
var stageAdvice = map[string]string{
	"":                     "Check that the image runs user data with cloud-init and systemd",
	console.StageDownload:  "Check that the subnet and the security group let the machine reach GitHub, or pass --proxy",
	console.StagePackages:  "Check that the machine can reach its package mirrors, or use an image that has libicu",
	console.StagePreRunner: "Check --pre-runner-script",
	console.StageGPU:       "Check that the image has an NVIDIA driver for this type, or pass --skip-gpu-check if the job installs one",
	console.StageRegister:  "Check that the machine can reach GitHub, and --runner-group",
	console.StageRunner:    "Check that the machine can reach GitHub",
	console.StageOnline:    "It may have taken another job that asked for its labels",
}

// endedEarly explains a machine that went before its runner was seen online.
func (s *starter) endedEarly(ctx context.Context, m cloud.Machine) error {
	if m.StateReason == cloud.TerminatedByCall {
		how := "by somebody else"
		if m.Ended != "" {
			how = "by runnerctl (" + m.Ended + ")"
		}
		return &BootError{InstanceID: m.ID, Cause: "was ended " + how + " before its runner came online"}
	}
	text, err := s.readConsole(ctx, m)
	for try := 1; try < consoleTries && err == nil && console.Parse(text).Reason == "" && pace.Pause(ctx, consolePause) == nil; try++ {
		text, err = s.readConsole(ctx, m)
	}
	what := "powered off before its runner came online"
	if log := console.Parse(text); log.Reason != "" {
		what = fmt.Sprintf("ended itself before its runner came online (%s: %s)", log.Reason, cmp.Or(log.Detail, "no detail"))
	}
	return bootError(m, what, text, err)
}

// neverOnline explains a machine that is still there at the boot timeout.
func (s *starter) neverOnline(ctx context.Context, m cloud.Machine) error {
	text, err := s.readConsole(ctx, m)
	return bootError(m, fmt.Sprintf("did not come online within the --boot-timeout of %s", report.Span(s.opts.BootTimeout)), text, err)
}

func (s *starter) readConsole(ctx context.Context, m cloud.Machine) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*optionalTimeout)
	defer cancel()
	return s.aws.Console(ctx, m)
}

func bootError(m cloud.Machine, what, text string, unreadable error) error {
	log := console.Parse(text)
	switch {
	case unreadable != nil:
		what += fmt.Sprintf(", and %v", unreadable)
	case log.Panic:
		what += "; its kernel panicked"
	case log.Stage == "":
		what += "; its console shows no boot stage. " + stageAdvice[""]
	case log.DiskFull:
		what += "; its disk was full in boot stage " + log.Stage + ". Raise --disk-size"
	default:
		what += "; its boot reached stage " + log.Stage + ". " + cmp.Or(stageAdvice[log.Stage], "Its console may say why")
	}
	return &BootError{InstanceID: m.ID, Cause: what, Console: console.Tail(text, consoleLines), badGPU: log.Reason == console.ReasonBadGPU}
}
