package guest

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/runner"
)

// Config is everything that a machine is told at launch.
type Config struct {
	RunnerName string

	// Exactly one of JITConfig, for a machine that takes one job, and
	// Registration, for one that takes many, must be set.
	JITConfig    string
	Registration *Registration

	Download runner.Download

	// Deadline holds until the machine's deadline tag says otherwise.
	Deadline time.Time
	// Launched, where set, keeps a machine that is slow to start from waiting too long for Pull.
	Launched time.Time

	BootTimeout time.Duration // from the start of user data until the runner listens
	IdleTimeout time.Duration // without a job
	GPUs        int           // NVIDIA GPUs that must answer; 0 is no check

	cloud.Guest
}

// Registration lets a machine register its own runner.
type Registration struct {
	URL    string // of the repository or organization
	Token  string // a registration token
	Group  string // the runner group's name; empty is the default group
	Labels []string
}

var (
	sha256Pattern = regexp.MustCompile(`^[0-9a-fA-F]{64}$`)
	userPattern   = regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_.-]{0,31}$`)
	pullPattern   = regexp.MustCompile(`^(\w[\w./:@-]*(,\w[\w./:@-]*)*)?$`)
)

// validate never quotes a value that may be, or hold, a secret.
func (c Config) validate() error {
	switch {
	case c.RunnerName == "":
		return errors.New("the runner has no name")
	case (c.JITConfig == "") == (c.Registration == nil):
		return errors.New("the runner needs either a JIT configuration or a registration, and not both")
	case c.Registration != nil && (!isWebURL(c.Registration.URL) || c.Registration.Token == ""):
		return errors.New("the registration needs a token and the URL of a repository or organization")
	case !isWebURL(c.Download.URL):
		return errors.New("the runner's download needs an http or https URL")
	case !sha256Pattern.MatchString(c.Download.SHA256):
		return fmt.Errorf("the runner's download needs a SHA-256 checksum of 64 hex digits, not %q", c.Download.SHA256)
	case c.Deadline.IsZero():
		return errors.New("the machine has no deadline")
	case c.BootTimeout <= 0 || c.IdleTimeout <= 0:
		return errors.New("the boot timeout and the idle timeout must be above zero")
	case c.StopNotice < 0 || c.StallTimeout < 0 || c.SwapMiB < 0 || c.GPUs < 0:
		return errors.New("the stop notice, the stall timeout, the swap size and the number of GPUs cannot be negative")
	case c.HoldOnFailure < 0 || c.HoldOnFailure > 0 && c.Registration != nil:
		return errors.New("a hold after a failure cannot be negative, and is only for a machine that takes one job")
	case !pullPattern.MatchString(c.Pull):
		return errors.New("the images to pull must be names such as redis:7, separated by commas alone")
	case c.User != "" && !userPattern.MatchString(c.User):
		return fmt.Errorf("%q cannot be the runner's user: use at most 32 letters, digits, dots, dashes and underscores, starting with a letter", c.User)
	case c.Proxy != "" && !isWebURL(c.proxyURL()):
		return errors.New("the proxy must be a URL such as http://proxy.example.com:3128")
	case !utf8.ValidString(c.PreRunnerScript) || strings.ContainsRune(c.PreRunnerScript, 0):
		return errors.New("the pre-runner script is not UTF-8 text: save it as UTF-8, and have it download anything binary")
	}
	for _, v := range append(c.settings(), c.runnerEnvironment()...) {
		if !utf8.ValidString(v.value) || strings.ContainsFunc(v.value, unicode.IsControl) {
			return fmt.Errorf("%s must be a single line of text", v.name)
		}
	}
	return nil
}

func isWebURL(s string) bool {
	u, err := url.Parse(s)
	return err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https")
}
