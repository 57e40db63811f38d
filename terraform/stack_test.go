package terraform

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// A Stack runs no "terraform init", and so has only the provider that a launch installs.
func TestSetupPinsTheProviderThatALaunchDoes(t *testing.T) {
	setup, err := accountModules.ReadFile("setup/versions.tf")
	pin := regexp.MustCompile(`\sversion = "[^"]+"`)
	if want := pin.Find(requirements); err != nil || want == nil || !slices.Equal(pin.Find(setup), want) {
		t.Errorf("setup has%s, and instance%s (%v)", pin.Find(setup), want, err)
	}
}

func TestVariablesAreReadInEitherSyntaxAndStayText(t *testing.T) {
	want := map[string]any{"shell": true, "budget": 499.5, "image": nil, "launch_from": []any{"${x}"}, "vpcs": map[string]any{"vpc-1": "us-east-2"}}
	for name, text := range map[string]string{
		"a.tfvars":      "shell = true # a comment\r\nbudget = 499.5\nimage = null\nlaunch_from = [\"$${x}\"]\nvpcs = { vpc-1 = \"us-east-2\" }",
		"a.tfvars.json": `{"shell": true, "budget": 499.5, "image": null, "launch_from": ["${x}"], "vpcs": {"vpc-1": "us-east-2"}}`,
	} {
		got, err := ParseVariables(name, []byte(text))
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
	for _, text := range []string{"shell = yes", `config = file("x")`, "shell true", "block {}"} {
		if _, err := ParseVariables("a.tfvars", []byte(text)); err == nil || !strings.Contains(err.Error(), "a.tfvars:1") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
