package setup

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/connect"
	"github.com/runnerctl/runnerctl/provision"
	"github.com/runnerctl/runnerctl/runner"
)

func scopesNamed(names string) []runner.Scope {
	return lo.Map(strings.Fields(names), func(name string, _ int) runner.Scope { return lo.Must(runner.ParseScope("github.com/" + name)) })
}

func TestWhatGoesWithAScope(t *testing.T) {
	r := newRecord()
	r.Repositories, r.Removed = []string{"Acme/ml", "acme@1/byhand@2", "acme/web", "acme/old"}, []string{"acme/old"}
	r.Scopes["github.com/acme/ml"] = &scopeRecord{Workflows: map[string]int64{"acme/ml": 1}}
	r.Scopes["github.com/acme"] = &scopeRecord{Workflows: map[string]int64{"acme/web": 2}}
	for named, want := range map[string]string{
		"acme/ml":     "Acme/ml | acme acme/byhand",
		"acme/byhand": "acme@1/byhand@2 | acme acme/ml",
		"acme":        "acme/web | acme/ml acme/byhand",
		"acme/*":      "Acme/ml acme@1/byhand@2 | acme",
		"acme acme/*": "Acme/ml acme@1/byhand@2 acme/web | ",
		"acme/web":    "acme/web | acme acme/ml acme/byhand",
		"acme/old":    " | acme acme/ml acme/byhand",
	} {
		removal := &Removal{Account: &Account{record: r}, UninstallRequest: UninstallRequest{Scopes: scopesNamed(named)}}
		removal.choose()
		if got := strings.Join(removal.entries, " ") + " | " + strings.Join(removal.others, " "); got != want {
			t.Errorf("%s: got %q, want %q", named, got, want)
		}
	}
}

func TestUninstallEndsOnlyIdleMachinesOfItsScopeAndSeesThemTerminated(t *testing.T) {
	unreadable := func(m sandbox.Match) func(*sandbox.World) {
		return func(w *sandbox.World) { w.Inject(m, sandbox.Fault{Status: 500}) }
	}
	for name, c := range map[string]struct {
		trouble func(*sandbox.World)
		refusal string
	}{
		"idle":           {trouble: func(*sandbox.World) {}},
		"working":        {func(w *sandbox.World) { w.AddMachine(sandbox.MachineSpec{Working: true}) }, "working on job"},
		"GitHub is down": {unreadable(sandbox.Match{Service: sandbox.GitHub}), "may be working"},
		"a region is":    {unreadable(sandbox.Match{Op: "DescribeInstances", Region: "us-west-2"}), "may be running there"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := sandbox.New(sandbox.Options{})
				clients := lo.Must(connect.Through(w, w.Transport()))
				idle, ended := w.AddMachine(sandbox.MachineSpec{Region: "eu-west-1"}), w.AddMachine(sandbox.MachineSpec{})
				another := w.AddMachine(sandbox.MachineSpec{Scope: "acme/web"})
				ended.Terminate()
				w.Advance(5 * time.Minute)
				c.trouble(w)
				r := &Removal{Account: &Account{Options: Options{GitHub: clients.GitHub, Cloud: clients.Cloud, Progress: silent}}, scopes: scopesNamed("acme/ml")}
				r.record.Regions, r.Stopped = []string{"us-east-1"}, func(context.Context, string, provision.StopResult) {}

				err := r.survey(t.Context())
				if c.refusal != "" {
					wantError(t, err, c.refusal)
					if wantError(t, r.endMachines(t.Context()), c.refusal); idle.Ended() {
						t.Error("a refused uninstall ended a machine")
					}
					r.Force, err = true, nil
				}
				check(t, err)
				check(t, r.endMachines(t.Context()))
				if live := w.Live(); idle.State() != sandbox.Terminated || len(live) != 1 || live[0] != another {
					t.Errorf("the idle machine is %s, and %v are left", idle.State(), live)
				}
				if c.refusal == "" && (len(w.Runners()) != 1 || strings.Join(r.others, "") != "the machines of acme/web") {
					t.Errorf("%d runners are left, and the roles are kept for %q", len(w.Runners()), r.others)
				}
			})
		})
	}
}
