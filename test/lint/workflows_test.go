//go:build lab

package lint

import (
	"path"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/runnerctl/runnerctl/test/lab"
)

// otherYAML matches a Kubernetes manifest and a pools file.
var otherYAML = regexp.MustCompile(`(?m)^(apiVersion|pools):`)

func isWorkflow(name, text string) bool {
	return (strings.HasPrefix(name, "examples/") || strings.HasPrefix(name, ".github/workflows/")) &&
		(path.Ext(name) == ".yml" || path.Ext(name) == ".yaml") && !otherYAML.MatchString(text)
}

// actionlint checks workflows, given by path, in a project of their own. There
// they name the action as a local one, since only then are its inputs and outputs checked.
func actionlint(t *testing.T, workflows map[string]string) (string, error) {
	t.Helper()
	project := t.TempDir()
	// It knows a project by these two directories.
	write(t, project, ".git/HEAD", "")
	write(t, project, ".github/workflows/.keep", "")
	write(t, project, ".github/actionlint.yaml", "self-hosted-runner:\n  labels: [gpu]\n") // the examples' pool
	write(t, project, "action.yml", read(t, "action.yml"))

	args := []string{"-shellcheck", lab.Tool(t, "shellcheck"), "-pyflakes", ""}
	for name, text := range workflows {
		text = strings.ReplaceAll(text, "uses: OWNER/runnerctl@v1\n", "uses: ./\n")
		if strings.Contains(text, "/runnerctl@") {
			t.Errorf("%s names the action otherwise than as OWNER/runnerctl@v1, so its inputs go unchecked", name)
		}
		write(t, project, name, text)
		args = append(args, name)
	}
	return run(t, project, "actionlint", args...)
}

func TestEveryWorkflowPassesActionlint(t *testing.T) {
	t.Parallel()
	workflows := map[string]string{}
	for _, name := range tracked(t, isWorkflow) {
		workflows[name] = read(t, name)
	}
	if out, err := actionlint(t, workflows); err != nil {
		t.Errorf("actionlint: %v\n%s", err, out)
	}
}

func TestActionlintKnowsTheActionsInputsAndOutputs(t *testing.T) {
	t.Parallel()
	out, _ := actionlint(t, map[string]string{"examples/misspelt.yml": `
on: push
jobs:
  start:
    runs-on: ubuntu-latest
    outputs:
      label: ${{ steps.start.outputs.lable }}
    steps:
      - id: start
        uses: OWNER/runnerctl@v1
        with:
          instance-typ: g5.xlarge
`})
	for _, complaint := range []string{`input "instance-typ" is not defined`, `missing input "mode"`, `property "lable" is not defined`} {
		if !strings.Contains(out, complaint) {
			t.Errorf("no %q in:\n%s", complaint, out)
		}
	}
}

func TestTheActionsScriptsPassShellcheckAndHaveNothingPastedIn(t *testing.T) {
	t.Parallel()
	var action struct {
		Runs struct {
			Steps []struct{ ID, Shell, Run string }
		}
	}
	check(t, yaml.Unmarshal([]byte(read(t, "action.yml")), &action))
	if len(action.Runs.Steps) == 0 {
		t.Fatal("action.yml has no steps")
	}
	for _, step := range action.Runs.Steps {
		if strings.Contains(step.Run, "${{") {
			t.Errorf("step %s has an expression in its script: pass the value through env", step.ID)
		}
		dir, name := t.TempDir(), "step-"+step.ID
		write(t, dir, name, step.Run)
		passes(t, dir, "shellcheck", "--shell", step.Shell, name)
	}
}

// An organization that demands full commit SHAs demands them inside a called workflow too.
func TestTheReusableWorkflowPinsItsActions(t *testing.T) {
	t.Parallel()
	uses := regexp.MustCompile(`(?m)^[ -]*uses: *(\S+)`).FindAllStringSubmatch(read(t, ".github/workflows/runner.yml"), -1)
	if len(uses) == 0 {
		t.Fatal("runner.yml uses no action")
	}
	for _, use := range uses {
		if !regexp.MustCompile(`@[0-9a-f]{40}$`).MatchString(use[1]) {
			t.Errorf("%s is not pinned to a commit", use[1])
		}
	}
}
