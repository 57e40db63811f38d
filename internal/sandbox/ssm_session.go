package sandbox

import (
	"slices"
	"strings"
)

// A Session is one that Session Manager has opened.
type Session struct {
	ID, Token string
	Target    string
	Command   string
	Ended     bool // by a TerminateSession call
}

// SetAgent says whether the instance's SSM agent is connected for as long as the instance runs. None is until it is told to be.
func (i *Instance) SetAgent(connected bool) {
	defer i.w.lock()()
	i.agent = connected
}

// SetProfile gives the instance an instance profile, by name.
func (i *Instance) SetProfile(name string) {
	defer i.w.lock()()
	i.launch.Profile = name
}

// SetStreamURL names the WebSocket to which the default region's sessions send the plugin. The stream itself is not simulated.
func (w *World) SetStreamURL(address string) {
	defer w.lock()()
	w.region("").streamURL = address
}

// Sessions returns every session that there has been on the instance, oldest first.
func (i *Instance) Sessions() []Session {
	defer i.w.lock()()
	var all []Session
	for _, s := range i.region.sessions {
		if s.Target == i.ID {
			all = append(all, *s)
		}
	}
	return all
}

func (c *awsCall) agentConnected(id string) bool {
	c.Targets = []string{id}
	i := c.w.instance[id]
	return i != nil && i.region == c.region && i.state == Running && !i.crashed && i.agent
}

func (c *awsCall) getConnectionStatus() *awsError {
	var status struct{ Target, Status string }
	if err := readJSON(c, &status); err != nil {
		return err
	}
	if status.Status = "notconnected"; c.agentConnected(status.Target) {
		status.Status = "connected"
	}
	return writeJSON(c, status)
}

func (c *awsCall) startSession() *awsError {
	var ask struct {
		Target, DocumentName string
		Parameters           map[string][]string
	}
	if err := readJSON(c, &ask); err != nil {
		return err
	}
	command := ask.Parameters["command"]
	switch {
	case ask.DocumentName != "AWS-StartInteractiveCommand":
		return fail("InvalidDocument", "The sandbox has no document named %q.", ask.DocumentName)
	case len(command) != 1 || command[0] == "" || len(command[0]) > 65535 || strings.Contains(command[0], "{{"):
		return fail("InvalidParameters", "The parameter command is missing, too long, or refers to another.")
	case !c.agentConnected(ask.Target):
		return fail("TargetNotConnected", "%s is not connected.", ask.Target)
	}
	s := &Session{ID: "sandbox-" + c.w.randomText(17), Token: c.w.randomText(60), Target: ask.Target, Command: command[0]}
	c.region.sessions = append(c.region.sessions, s)
	return writeJSON(c, map[string]string{"SessionId": s.ID, "TokenValue": s.Token, "StreamUrl": c.region.streamURL + "/v1/data-channel/" + s.ID})
}

func (c *awsCall) terminateSession() *awsError {
	var ask struct {
		ID string `json:"SessionId"`
	}
	if err := readJSON(c, &ask); err != nil {
		return err
	}
	if at := slices.IndexFunc(c.region.sessions, func(s *Session) bool { return s.ID == ask.ID }); at >= 0 {
		c.region.sessions[at].Ended = true
	}
	return writeJSON(c, ask)
}
