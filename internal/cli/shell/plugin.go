package shell

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/hashicorp/go-version"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
)

const (
	pluginName = "session-manager-plugin"
	pluginPage = "https://docs.aws.amazon.com/systems-manager/latest/userguide/session-manager-working-with-install-plugin.html"

	// AWS has announced that earlier plugins will stop working.
	oldestPlugin    = "1.2.764.0"
	sessionVariable = "AWS_SSM_START_SESSION_RESPONSE"

	versionTimeout = 30 * time.Second
)

// Plugin is AWS's Session Manager plugin.
type Plugin struct{ Path, Version string }

// FindPlugin looks on PATH. Its error says how to get a plugin that will do.
func FindPlugin(ctx context.Context) (Plugin, error) {
	path, err := exec.LookPath(pluginName)
	if err != nil {
		return Plugin{}, fmt.Errorf("AWS's %s is not on PATH: install it from %s", pluginName, pluginPage)
	}
	ctx, cancel := context.WithTimeout(ctx, versionTimeout)
	defer cancel()
	out, err := exec.CommandContext(ctx, path, "--version").Output()
	if err != nil {
		return Plugin{}, fmt.Errorf("%s does not run (%w): install it again from %s", path, err, pluginPage)
	}
	p := Plugin{path, strings.TrimSpace(string(out))}
	if v, err := version.NewVersion(p.Version); err == nil && v.LessThan(version.Must(version.NewVersion(oldestPlugin))) {
		return Plugin{}, fmt.Errorf("%s is version %s, which AWS is retiring: install %s or later from %s",
			path, p.Version, oldestPlugin, pluginPage)
	}
	return p, nil
}

// join runs the plugin until the session is over. It takes no context, because Ctrl-C
// cancels runnerctl's, and here Ctrl-C is for whatever runs on the machine.
func (p Plugin) join(m cloud.Machine, s ec2.Session, terminal Terminal, in io.Reader, out io.Writer) error {
	reply, err := json.Marshal(struct {
		ID    string `json:"SessionId"`
		URL   string `json:"StreamUrl"`
		Token string `json:"TokenValue"`
	}{s.ID, s.StreamURL, s.Token})
	if err != nil {
		return err
	}
	const profile = "" // the plugin reads AWS_PROFILE itself
	cmd := exec.Command(p.Path, sessionVariable, m.Region, "StartSession", profile, fmt.Sprintf(`{"Target":%q}`, m.ID), s.Endpoint)
	cmd.Env = append(os.Environ(), sessionVariable+"="+string(reply))
	cmd.Stdout, cmd.Stderr = out, terminal.Err

	// The plugin passes these keys on to the machine, so they must not stop or kill this process.
	keys := make(chan os.Signal, 1)
	signal.Notify(keys, keySignals...)
	defer signal.Stop(keys)
	quit := make(chan os.Signal, 1)
	signal.Notify(quit, syscall.SIGTERM, syscall.SIGHUP)
	defer signal.Stop(quit)

	if terminal.isInteractive() {
		cmd.Stdin = terminal.In
		defer terminal.save()()
	} else {
		// The plugin exits at the end of its input, in the middle of the command. This pipe stays open until Wait.
		pipe, err := cmd.StdinPipe()
		if err != nil {
			return err
		}
		go func() { _, _ = io.Copy(pipe, in) }()
		// With no keyboard, an interrupt is a script's or a workflow's request to stop.
		signal.Notify(quit, os.Interrupt)
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("cannot run %s: %w", p.Path, err)
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	select {
	case err = <-exited:
	case received := <-quit:
		_ = cmd.Process.Kill() // it may just have exited
		<-exited
		return errors.New("the session was closed on a signal: " + received.String())
	}
	if err != nil {
		return fmt.Errorf("%s failed: %w", pluginName, err)
	}
	return nil
}
