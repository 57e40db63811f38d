package doctor

import (
	"errors"
	"slices"
	"testing"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/examples"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/connect"
	"github.com/runnerctl/runnerctl/internal/sandbox/sandboxtest"
	"github.com/runnerctl/runnerctl/provision"
)

func TestWhichStepsCleanUpARepositoryInARegion(t *testing.T) {
	for step, want := range map[string]bool{
		`{with: {mode: reconcile, region: us-east-1}}`:                      true,
		`{with: {mode: " Reconcile", region: all, repo: "acme/*"}}`:         true,
		`{with: {aws-region: us-east-1}}, {with: {mode: reconcile}}`:        true,
		`{with: {mode: reconcile, region: us-west-2}}`:                      false,
		`{with: {mode: reconcile, region: us-east-1, repo: acme/web}}`:      false,
		`{with: {mode: reconcile, region: us-east-1, dry-run: "true"}}`:     false,
		`{with: {mode: reconcile, region: "${{ vars.REGION }}"}}`:           false,
		`{with: {mode: stop, region: us-east-1}}, {run: runnerctl version}`: false,
	} {
		passes := readWorkflow("jobs: {clean: {steps: [" + step + "]}}").passes()
		if got := slices.ContainsFunc(passes, func(p pass) bool { return p.covers(connect.Repo, connect.Repo, "us-east-1") }); got != want {
			t.Errorf("%s: got %t", step, got)
		}
	}
}

func TestOneFailureHidesNoOtherCheckAndNothingIsLeft(t *testing.T) {
	w := sandboxtest.Listen(t, sandbox.Options{})
	w.AddWorkflow(sandbox.Workflow{Path: ".github/workflows/" + examples.CleanupFile, Content: examples.Cleanup})
	clients := sandboxtest.Connect(t, w)
	working := Options{Repo: connect.Repo, StartOptions: provision.StartOptions{
		GitHub: clients.GitHub, Cloud: clients.Cloud,
		Spec: cloud.Spec{
			Scope: connect.Repo, Regions: []string{connect.Region}, Engine: cloud.EC2,
		},
	}}
	withoutAWS := working
	withoutAWS.Cloud, withoutAWS.Regions, withoutAWS.CloudErr = nil, nil, errors.New("no profile")
	count := func(o Options) map[Status]int {
		counts := map[Status]int{}
		for _, check := range Examine(t.Context(), o) {
			counts[check.Status]++
		}
		return counts
	}

	all, some := count(working), count(withoutAWS)
	if all[Failed] > 0 || some[Failed] != 1 || some[Unchecked] == 0 || some[OK] == 0 || some[OK] >= all[OK] {
		t.Errorf("with AWS: %v; without: %v", all, some)
	}
	if len(w.Instances())+len(w.Runners()) > 0 {
		t.Errorf("%d machines and %d runners are left", len(w.Instances()), len(w.Runners()))
	}
}
