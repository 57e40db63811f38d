package guest

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/runnerctl/runnerctl/internal/report"
)

type variable struct{ name, value string }

// settings are what the boot script and the guard read. Only root can. Those that are empty are left out.
func (c Config) settings() []variable {
	all := []variable{
		{"DEADLINE", strconv.FormatInt(c.Deadline.Unix(), 10)},
		{"BOOT_TIMEOUT", seconds(c.BootTimeout)},
		{"IDLE_TIMEOUT", seconds(c.IdleTimeout)},
		{"STOP_NOTICE", seconds(c.StopNotice)},
		{"STALL_TIMEOUT", seconds(c.StallTimeout)},
		{"HOLD_ON_FAILURE", seconds(c.HoldOnFailure)},
		{"GPUS", strconv.Itoa(c.GPUs)},
		{"RUNNER_USER", cmp.Or(c.User, "runner")},
		{"DOWNLOAD_URL", c.Download.URL},
		{"DOWNLOAD_SHA256", strings.ToLower(c.Download.SHA256)},
		{"DOWNLOAD_VERSION", strings.TrimPrefix(c.Download.Version, "v")},
		{"DOWNLOAD_TOKEN", c.Download.Token},
	}
	if r := c.Registration; r != nil {
		all = append(all, []variable{
			{"RUNNER_NAME", c.RunnerName},
			{"REGISTER_URL", r.URL},
			{"REGISTER_TOKEN", r.Token},
			{"REGISTER_GROUP", r.Group},
			{"REGISTER_LABELS", strings.Join(r.Labels, ",")},
		}...)
	}
	if c.SwapMiB > 0 {
		all = append(all, variable{"SWAP_MIB", strconv.Itoa(c.SwapMiB)})
	}
	if c.Pull != "" {
		all = append(all, variable{"PULL", c.Pull}, variable{"PULL_UNTIL", strconv.FormatInt(c.pullUntil().Unix(), 10)})
	}
	if c.HoldOnFailure > 0 {
		all = append(all, variable{"HOLD_TEXT", report.Span(c.HoldOnFailure)})
	}
	return slices.DeleteFunc(all, func(v variable) bool { return v.value == "" })
}

// pullUntil is when the boot stops waiting for its pulls. It leaves the runner a quarter of the boot timeout, which
// whoever waits for the machine counts from the launch. The boot applies the same share to its own clock.
func (c Config) pullUntil() time.Time {
	if c.Launched.IsZero() {
		return c.Deadline
	}
	return c.Launched.Add(c.BootTimeout * 3 / 4)
}

// runnerEnvironment is for the runner alone, which hides its own inputs from jobs.
func (c Config) runnerEnvironment() []variable {
	if c.JITConfig == "" {
		return nil
	}
	return []variable{{"ACTIONS_RUNNER_INPUT_JITCONFIG", c.JITConfig}}
}

// proxyEnvironment has both spellings, since tools disagree on which to read.
func (c Config) proxyEnvironment() []variable {
	if c.Proxy == "" {
		return nil
	}
	// Service containers and instance profile credentials are never behind the proxy.
	direct := strings.FieldsFunc("localhost,127.0.0.1,169.254.169.254,"+c.NoProxy, func(r rune) bool {
		return r == ',' || unicode.IsSpace(r) || unicode.IsControl(r)
	})
	var env []variable
	for _, v := range []variable{
		{"http_proxy", c.proxyURL()},
		{"https_proxy", c.proxyURL()},
		{"no_proxy", strings.Join(direct, ",")},
	} {
		env = append(env, v, variable{strings.ToUpper(v.name), v.value})
	}
	return env
}

// proxyURL spells out what tools fill in differently: only curl takes a bare
// host:port, and only curl takes a missing port for 1080.
func (c Config) proxyURL() string {
	proxy := strings.TrimSpace(c.Proxy)
	if !strings.Contains(proxy, "://") {
		proxy = "http://" + proxy
	}
	if u, err := url.Parse(proxy); err == nil && u.Scheme == "http" && u.Host != "" && u.Port() == "" {
		u.Host += ":80"
		return u.String()
	}
	return proxy
}

// seconds rounds up, so that a short timeout never turns into "off".
func seconds(d time.Duration) string {
	whole := d / time.Second
	if d%time.Second > 0 {
		whole++
	}
	return strconv.FormatInt(int64(whole), 10)
}

// environmentFile uses the one way of quoting that bash, systemd and Python's
// shlex all read alike.
func environmentFile(variables []variable) string {
	var b strings.Builder
	for _, v := range variables {
		b.WriteString(v.name + "='" + strings.ReplaceAll(v.value, "'", `'"'"'`) + "'\n")
	}
	return b.String()
}
