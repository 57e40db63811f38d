// Package shell opens a shell, or runs a command, on one of runnerctl's machines. It goes
// through Session Manager, so the machine needs no open port, and AWS's plugin carries the terminal.
package shell

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/awserr"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/report"
)

// What to do about each piece that a shell needs. doctor gives the same advice.
const (
	ProfileAdvice    = "set shell = true in terraform/setup, apply it, and start machines with --instance-profile runnerctl-machine"
	PermissionAdvice = "set shell = true in terraform/setup, apply it, and attach its policy runnerctl-shell to this identity"
	AgentAdvice      = "check that the profile's role has the actions of terraform/setup/policies/machine.json, that the image has the SSM agent, " +
		"and that the machine reaches the ssm and ssmmessages endpoints"
)

const (
	// AgentStartUp is how long after a launch an agent that is offline may just be starting.
	AgentStartUp = 3 * time.Minute
	agentPoll    = 2 * time.Second
	endTimeout   = 5 * time.Second
)

// Options say what to run, and where.
type Options struct {
	Cloud    *ec2.Client
	Plugin   Plugin
	Machine  cloud.Machine
	Command  Command
	Terminal Terminal
	Progress func(string)
}

// Run returns the command's exit status, which for a shell is 0.
func Run(ctx context.Context, o Options) (status int, err error) {
	markers := newMarkers()
	session, err := o.start(ctx, o.Command.script(markers, o.Terminal))
	if err != nil {
		return 0, err
	}
	defer func() {
		// The command would otherwise outlive a plugin that was killed. AWS ends an idle session in any case.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), endTimeout)
		defer cancel()
		_ = o.Cloud.EndSession(ctx, o.Machine, session)
	}()
	if o.Command.isShell() {
		return 0, o.Plugin.join(o.Machine, session, o.Terminal, o.Terminal.shellInput(), o.Terminal.Out)
	}
	output := &commandOutput{to: o.Terminal.Out, markers: markers}
	err = o.Plugin.join(o.Machine, session, o.Terminal, o.Terminal.commandInput(), output)
	status, unfinished := output.finish()
	return status, errors.Join(err, unfinished)
}

// start asks for a session even where the machine has no instance profile,
// since an account's default host management can stand in for one.
func (o Options) start(ctx context.Context, script string) (ec2.Session, error) {
	m := o.Machine
	for first := true; ; first = false {
		session, err := o.Cloud.StartSession(ctx, m, script)
		age := o.Cloud.Now().Sub(m.Launched)
		switch {
		case !errors.Is(err, ec2.ErrAgentOffline):
			return session, WithPolicyAdvice(err)
		case m.InstanceProfile == "":
			return session, fmt.Errorf("%s has no instance profile, so Session Manager cannot reach it: %s", m.ID, ProfileAdvice)
		case age >= AgentStartUp:
			return session, fmt.Errorf("%w, %s after its launch: %s", err, report.Span(age), AgentAdvice)
		case first:
			o.Progress(fmt.Sprintf("the SSM agent of %s is not online yet; waiting up to %s", m.ID, report.Span(AgentStartUp-age)))
		}
		if err := pace.Pause(ctx, agentPoll); err != nil {
			return session, fmt.Errorf("interrupted while waiting for the SSM agent: %w", err)
		}
	}
}

// WithPolicyAdvice names the policy that has what the caller lacks. No policy helps against a denial of another kind.
func WithPolicyAdvice(err error) error {
	if denial, denied := awserr.DenialOf(err); denied && denial.LacksAllow() {
		return fmt.Errorf("AWS denied %s: %s", denial.Action, PermissionAdvice)
	}
	return err
}
