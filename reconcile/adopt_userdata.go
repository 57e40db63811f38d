package reconcile

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/runner"
)

// bootRegistration is the runner that a machine's user data sets up, as
// machulav/ec2-github-runner writes it. The zero value stands for none.
type bootRegistration struct {
	scope string // as runner.Scope prints it
	label string // from config.sh, whose runner is often named after a host name that we cannot know
	name  string // from a just-in-time configuration
}

var (
	configCommand = regexp.MustCompile(`(?m)^[^#\n]*\bconfig\.(?:sh|cmd) .*`)
	urlOption     = regexp.MustCompile(` --url ["']?(https?://[\w.:/-]+)(?:["'\s]|$)`)
	labelsOption  = regexp.MustCompile(` --labels ["']?([\w.-]+)(?:[,"'\s]|$)`)
	jitOption     = regexp.MustCompile(` --jitconfig ["']?([A-Za-z0-9+/]+=*)`)
)

func readBootRegistration(userData string) bootRegistration {
	if jit := jitOption.FindStringSubmatch(userData); jit != nil {
		return readJITConfig(jit[1])
	}
	for _, command := range configCommand.FindAllString(userData, -1) {
		if url, labels := urlOption.FindStringSubmatch(command), labelsOption.FindStringSubmatch(command); url != nil && labels != nil {
			return bootRegistration{scope: scopeAt(url[1]), label: strings.ToLower(labels[1])}
		}
	}
	return bootRegistration{}
}

func readJITConfig(encoded string) bootRegistration {
	var (
		files struct {
			Runner []byte `json:".runner"`
		}
		settings struct{ AgentName, GitHubURL string }
	)
	document, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || json.Unmarshal(document, &files) != nil || json.Unmarshal(files.Runner, &settings) != nil {
		return bootRegistration{}
	}
	return bootRegistration{scope: scopeAt(settings.GitHubURL), name: settings.AgentName}
}

func scopeAt(url string) string {
	_, scope, _ := strings.Cut(strings.ToLower(url), "://")
	return strings.TrimRight(scope, "/")
}

// matchByUserData finds the runners of machines that were adopted by a tag, where no runner's name fits.
func (p pass) matchByUserData(ctx context.Context) {
	nameless := p.fleet.where(func(m *machineState) bool {
		return m.Adopted() && m.Machine.State != cloud.Stopped && !m.Machine.Gone() && p.adoptedByTag(m.Machine) && !p.hasRunnerByName(ctx, m)
	})
	found, errs := make([]bootRegistration, len(nameless)), make([]error, len(nameless))
	pace.Each(len(nameless), func(i int) {
		data, err := p.Cloud.UserData(ctx, *nameless[i].Machine)
		found[i], errs[i] = readBootRegistration(string(data)), err
	})
	machinesWith := lo.CountValues(found)
	// A machine that could not be read may have any label.
	allRead := !slices.ContainsFunc(errs, func(err error) bool { return err != nil })
	for i, m := range nameless {
		switch err := errs[i]; {
		case err != nil && m.Retired():
			// Its runner is removed, so only its label could show a job that still runs on it.
			m.decision, m.refusal, m.err = keep(Unknown), report.FirstSentence(err), err
		case err != nil:
			p.NoteError(err)
		default:
			p.ownRunnerOf(ctx, m, found[i], allRead && machinesWith[found[i]] == 1)
		}
	}
}

func (p pass) adoptedByTag(m *cloud.Machine) bool {
	return slices.ContainsFunc(p.opts.Adopt, func(a Adoption) bool { return a.tag.Key != "" && slices.Contains(m.Tags, a.tag) })
}

func (p pass) hasRunnerByName(ctx context.Context, m *machineState) bool {
	return slices.ContainsFunc(m.Scopes, func(scope runner.Scope) bool {
		list, _ := p.Observer.Runners(ctx, scope) // the observer keeps a failure, and the machine is then unknown
		return slices.ContainsFunc(list.Items, func(r runner.Runner) bool { return m.Owns(r.Name) })
	})
}

// ownRunnerOf gives the machine the runner that its user data describes. It
// ignores a label that two machines or two runners have.
func (p pass) ownRunnerOf(ctx context.Context, m *machineState, boot bootRegistration, onlyMachine bool) {
	i := slices.IndexFunc(m.Scopes, func(scope runner.Scope) bool { return scope.String() == boot.scope })
	if i < 0 {
		return
	}
	m.Scopes, m.BootLabel = m.Scopes[i:i+1], boot.label
	name := boot.name
	if boot.label != "" {
		list, _ := p.Observer.Runners(ctx, m.Scopes[0])
		labelled := slices.DeleteFunc(slices.Clone(list.Items), func(r runner.Runner) bool { return !r.Has(boot.label) })
		if len(labelled) != 1 || !onlyMachine {
			return
		}
		name = labelled[0].Name
	}
	byName := m.Owns
	m.Owns = func(other string) bool { return other == name || byName(other) }
}
