package ec2

import (
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/aws/aws-sdk-go-v2/service/ssm/types"

	"github.com/runnerctl/runnerctl/cloud"
)

// ErrAgentOffline means that Session Manager has no connection from the machine's SSM agent.
var ErrAgentOffline = errors.New("its SSM agent is not connected")

// Session is a terminal on a machine, which AWS's Session Manager plugin can join.
type Session struct {
	ID        string
	StreamURL string
	Token     string // a secret: it admits whoever has it
	Endpoint  string // of SSM, where one is configured
}

// StartSession opens a session that runs the command in sh, as the SSM agent's own user.
func (c *Client) StartSession(ctx context.Context, m cloud.Machine, command string) (Session, error) {
	api := ssm.NewFromConfig(c.config(m.Region))
	out, err := api.StartSession(ctx, &ssm.StartSessionInput{
		Target:       &m.ID,
		DocumentName: aws.String("AWS-StartInteractiveCommand"),
		Parameters:   map[string][]string{"command": {command}},
	})
	if _, offline := errors.AsType[*types.TargetNotConnected](err); offline {
		return Session{}, fmt.Errorf("cannot open a session on %s: %w", m.ID, ErrAgentOffline)
	}
	if err != nil {
		return Session{}, failed("open a session on "+m.ID, m.Region, err)
	}
	return Session{aws.ToString(out.SessionId), aws.ToString(out.StreamUrl), aws.ToString(out.TokenValue), aws.ToString(api.Options().BaseEndpoint)}, nil
}

// EndSession closes a session, and does nothing to one that is closed.
func (c *Client) EndSession(ctx context.Context, m cloud.Machine, s Session) error {
	_, err := ssm.NewFromConfig(c.config(m.Region)).TerminateSession(ctx, &ssm.TerminateSessionInput{SessionId: &s.ID})
	return failed("close the session on "+m.ID, m.Region, err)
}

// AgentOnline reports whether the machine's SSM agent is connected to Session Manager.
func (c *Client) AgentOnline(ctx context.Context, m cloud.Machine) (bool, error) {
	out, err := ssm.NewFromConfig(c.config(m.Region)).GetConnectionStatus(ctx, &ssm.GetConnectionStatusInput{Target: &m.ID})
	if err != nil {
		return false, failed("ask after the SSM agent of "+m.ID, m.Region, err)
	}
	return out.Status == types.ConnectionStatusConnected, nil
}
