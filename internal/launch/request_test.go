package launch

import (
	"testing"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/runner"
)

func TestAMachineIsSharedWhereAnotherRunCouldAskForIt(t *testing.T) {
	repo := runner.NewScope("github.com", "acme", "ml")
	inRun := Workflow{Run: runner.RunRef{Repo: repo, ID: 4711}}
	for name, c := range map[string]struct {
		req    Request
		shared bool
	}{
		"a unique label":             {Request{Workflow: inRun, Spec: cloud.Spec{Scope: repo}}, false},
		"the run id in the label":    {Request{Workflow: inRun, Spec: cloud.Spec{Scope: repo, Label: "gpu-4711-1"}}, false},
		"the run id inside a number": {Request{Workflow: inRun, Spec: cloud.Spec{Scope: repo, Label: "gpu-147110"}}, true},
		"a chosen label":             {Request{Workflow: inRun, Spec: cloud.Spec{Scope: repo, Label: "gpu"}}, true},
		"extra labels":               {Request{Workflow: inRun, Spec: cloud.Spec{Scope: repo, ExtraLabels: []string{"gpu"}}}, true},
		"no workflow":                {Request{Spec: cloud.Spec{Scope: repo}}, true},
		"another repository's":       {Request{Workflow: inRun, Spec: cloud.Spec{Scope: runner.NewScope("github.com", "acme", "web")}}, true},
	} {
		if c.req.Shared() != c.shared {
			t.Errorf("%s: shared is %t", name, !c.shared)
		}
	}
}
