package doctor

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/awserr"
	"github.com/runnerctl/runnerctl/internal/cli/shell"
)

const (
	profileCheck    = "shell profile"
	pluginCheck     = "shell plugin"
	permissionCheck = "shell permission"
	agentCheck      = "shell agent"
)

// shell checks what `runnerctl shell` needs. A launch works without any of it, so nothing here fails.
func (o Options) shell(ctx context.Context) []Check {
	switch {
	case o.InstanceProfile == "" && o.Guest.HoldOnFailure > 0 && o.KeyName == "":
		return []Check{Warning.of(profileCheck, "--hold-on-failure keeps a machine that nobody can get into: %s", shell.ProfileAdvice)}
	case o.InstanceProfile == "":
		return notReached("--instance-profile, which is optional: with one and AWS's session-manager-plugin, `runnerctl shell` gets into a machine", profileCheck)
	case o.Workflow.Run.ID != 0:
		return notReached("the computer and the AWS identity of whoever opens the shell: run doctor there", pluginCheck, permissionCheck, agentCheck)
	}
	found, err := o.Cloud.List(ctx, o.Regions, cloud.Query{})
	if err != nil {
		return append(notReached("a list of the machines", permissionCheck, agentCheck), plugin(ctx))
	}
	machines := slices.DeleteFunc(found.Machines, func(m cloud.Machine) bool { return !m.Managed() })
	return []Check{plugin(ctx), o.sessionPermission(ctx, machines), o.agent(ctx, machines)}
}

func plugin(ctx context.Context) Check {
	found, err := shell.FindPlugin(ctx)
	if err != nil {
		return Warning.of(pluginCheck, "%v", err)
	}
	return OK.of(pluginCheck, "%s, version %s", found.Path, found.Version)
}

// sessionPermission asks for a session on a machine that has ended, since the call has no dry run.
func (o Options) sessionPermission(ctx context.Context, machines []cloud.Machine) Check {
	i := slices.IndexFunc(machines, func(m cloud.Machine) bool { return m.State == cloud.Terminated })
	if i < 0 {
		return Unchecked.of(permissionCheck, "ssm:StartSession can be tried only on a machine of ours that has ended: run this again soon after one has")
	}
	switch _, err := o.Cloud.StartSession(ctx, machines[i], "true"); {
	case err == nil, errors.Is(err, ec2.ErrAgentOffline):
		return OK.of(permissionCheck, "ssm:StartSession")
	case awserr.IsDenied(err):
		return Warning.of(permissionCheck, "%v", shell.WithPolicyAdvice(err))
	default:
		return Unchecked.of(permissionCheck, "%v", err)
	}
}

// agent shows at once whether the profile, the image and the network let the SSM agent connect.
func (o Options) agent(ctx context.Context, machines []cloud.Machine) Check {
	i := slices.IndexFunc(machines, func(m cloud.Machine) bool {
		hasProfile := m.InstanceProfile == o.InstanceProfile || strings.HasSuffix(m.InstanceProfile, "/"+o.InstanceProfile)
		return hasProfile && m.State == cloud.Running && o.Cloud.Now().Sub(m.Launched) >= shell.AgentStartUp
	})
	if i < 0 {
		return Unchecked.of(agentCheck, "needs a machine with the profile %s that has been running for a few minutes", o.InstanceProfile)
	}
	switch online, err := o.Cloud.AgentOnline(ctx, machines[i]); {
	case err != nil:
		return Unchecked.of(agentCheck, "%v", shell.WithPolicyAdvice(err))
	case !online:
		return Warning.of(agentCheck, "the SSM agent of %s is not connected: %s", machines[i].ID, shell.AgentAdvice)
	}
	return OK.of(agentCheck, "the SSM agent of %s is connected", machines[i].ID)
}
