//go:build lab && linux

package runner

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/sandboxtest"
)

var (
	configArguments      = regexp.MustCompile(`(?s)--unattended .*?[^\\]\n`)
	registrationSettings = regexp.MustCompile(`(?m)^(REGISTER_[A-Z]+|RUNNER_NAME)='.*'$`)
)

// registerAndListen runs config.sh with the arguments that register.sh has for it, and the settings in the user data.
func (m *machine) registerAndListen() {
	settings := strings.Join(registrationSettings.FindAllString(sandboxtest.UserData(m.T, m.instance), -1), "\n")
	arguments := configArguments.FindString(m.read(guestFile("register.sh")))
	m.check(m.command("bash", "-euc", settings+"\nACTIONS_RUNNER_INPUT_TOKEN=$REGISTER_TOKEN ./config.sh "+arguments).Run())
	m.listen()
}

func TestAMachineForManyJobsRegistersItselfAndCarriesNothingFromOneJobToTheNext(t *testing.T) {
	s := newScene(t)
	m := s.startWith((*machine).registerAndListen, "--jobs", "many", "--extra-labels", "a10g,big")
	runner := m.instance.Runner()
	want(s, "name", runner.Name, m.instance.Tag("runnerctl:runner"))
	want(s, "labels", slices.Sorted(slices.Values(runner.State().Labels)), []string{"a10g", "big", "gpu", runner.Name})

	first := s.queue("first", s.withRunnerctl(job{Steps: []step{{Run: "$RUNNERCTL_BINARY time-left --need 7h"}}}))
	want(s, "the first job's annotations", s.result(first).Annotations, []sandbox.Annotation{failure(sandbox.ExitCode(75)), askedToResume})
	second := s.queue("second", job{Steps: []step{{Run: "exit 1"}}})
	want(s, "the second job's annotations", s.result(second).Annotations, []sandbox.Annotation{failure(sandbox.ExitCode(1))})
	want(s, "still running and registered", m.running() && runner.Registered(), true)

	stop := s.runnerctl("stop", "--instance-id", m.instance.ID)
	stop.Stdout, stop.Stderr = s.Output(), s.Output()
	s.check(stop.Run())
	s.waitFor("the runner to be turned away", func() bool { return !m.running() })
}

func TestAMachineForManyJobsJoinsItsOrganizationsGroup(t *testing.T) {
	s := newScene(t)
	group := s.world.AddRunnerGroup("acme", sandbox.RunnerGroup{Name: "GPU machines"})
	m := s.startWith((*machine).registerAndListen, "--jobs", "many", "--org", "acme", "--runner-group", "GPU machines")
	state := m.instance.Runner().State()
	want(s, "scope", state.Scope, "acme")
	want(s, "group", state.GroupID, group)
}
