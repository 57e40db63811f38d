package cloud

import (
	"testing"

	"github.com/runnerctl/runnerctl/runner"
)

func TestAQueryMeansTheSameMachinesForEveryCommand(t *testing.T) {
	m := &Machine{ID: "i-0abc"}
	m.Runner, m.Label = "runnerctl-k3x", "gpu-a"
	m.Run = runner.ParseRunURL("https://github.com/acme/ml/actions/runs/7/attempts/1")
	m.Claim.Run = runner.ParseRunURL("https://github.com/acme/ml/actions/runs/9/attempts/1")
	for text, meant := range map[string]bool{
		"i-0abc": true, "runnerctl-k3x": true, "GPU-A": true, "gpu": false, "i-0ab": false,
		"https://github.com/acme/ml/actions/runs/7":            true,
		"https://github.com/acme/ml/actions/runs/7/attempts/2": true,
		"https://github.com/acme/renamed/actions/runs/7":       true,
		"https://github.com/acme/ml/actions/runs/9":            true,
		"https://github.com/acme/ml/actions/runs/8":            false,
		"https://git.example.com/acme/ml/actions/runs/7":       false,
	} {
		if ParseQuery(text).Matches(m) != meant {
			t.Errorf("%s: matches is %t", text, !meant)
		}
	}
}

func TestALabelNeverMeansTheMachineThatHasItAsItsID(t *testing.T) {
	if (Query{Name: "i-0abc"}).Matches(&Machine{ID: "i-0abc"}) {
		t.Error("it does")
	}
}
