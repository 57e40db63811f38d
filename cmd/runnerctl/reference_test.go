package main

import (
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"
)

var update = flag.Bool("update", false, "rewrite the generated parts of action.yml and the docs")

// commandLineOnly are the flags that make no sense in a workflow step.
var commandLineOnly = []string{"watch", "listen"}

// keepInStep compares the text between two markers in a file with what it should be.
func keepInStep(t *testing.T, path, begin, end, want string) {
	t.Helper()
	head, rest, began := strings.Cut(strings.ReplaceAll(contentsOf(t, path), "\r\n", "\n"), begin)
	got, tail, ended := strings.Cut(rest, end)
	switch {
	case !began || !ended:
		t.Fatalf("%s lacks %q or %q", path, begin, end)
	case *update:
		if err := os.WriteFile(path, []byte(head+begin+want+end+tail), 0o644); err != nil {
			t.Fatal(err)
		}
	case got != want:
		t.Errorf("%s is out of step; run `make generate`:\n%s", path, cmp.Diff(got, want))
	}
}

func settingsOf(cmd *cobra.Command) []*pflag.Flag {
	var flags []*pflag.Flag
	cmd.Flags().VisitAll(func(f *pflag.Flag) { flags = append(flags, f) })
	return flags
}

func commands() []*cobra.Command {
	return slices.DeleteFunc(slices.Clone(newApp(io.Discard, io.Discard).root().Commands()), func(c *cobra.Command) bool { return c.Hidden })
}

func TestTheActionHasAnInputForEachFlagOfEachMode(t *testing.T) {
	type meaning struct {
		usage string
		modes []string
	}
	names, meanings := []string{}, map[string][]meaning{}
	for _, cmd := range commands() {
		for _, f := range settingsOf(cmd) {
			if !slices.Contains(modes, cmd.Name()) || slices.Contains(commandLineOnly, f.Name) {
				continue
			}
			usage := f.Usage
			if f.DefValue != "" {
				usage += " (default: " + f.DefValue + ")"
			}
			if meanings[f.Name] == nil {
				names = append(names, f.Name)
			}
			i := slices.IndexFunc(meanings[f.Name], func(m meaning) bool { return m.usage == usage })
			if i < 0 {
				i, meanings[f.Name] = len(meanings[f.Name]), append(meanings[f.Name], meaning{usage: usage})
			}
			meanings[f.Name][i].modes = append(meanings[f.Name][i].modes, cmd.Name())
		}
	}

	var want strings.Builder
	declare := func(name, description string) { fmt.Fprintf(&want, "  %s:\n    description: %q\n", name, description) }
	declare("mode", "The command: "+strings.Join(modes, ", "))
	want.WriteString("    required: true\n")
	for _, name := range names {
		var parts []string
		for _, m := range meanings[name] {
			parts = append(parts, "["+strings.Join(m.modes, ", ")+"] "+m.usage)
		}
		declare(name, strings.Join(parts, ". "))
	}
	for _, alias := range slices.Sorted(maps.Keys(aliases)) {
		if meanings[aliases[alias]] == nil {
			t.Errorf("%s stands for %s, which no mode takes", alias, aliases[alias])
		}
		declare(alias, "The same as "+aliases[alias])
	}
	for _, translated := range translations {
		declare(translated.name, "[start, doctor] From machulav/ec2-github-runner. "+translated.description)
	}
	keepInStep(t, "../../action.yml", "\ninputs:\n", "outputs:\n", want.String()+"\n")
}

func TestEachModeIsACommand(t *testing.T) {
	for _, mode := range modes {
		if !slices.ContainsFunc(commands(), func(c *cobra.Command) bool { return c.Name() == mode }) {
			t.Errorf("there is no command %s", mode)
		}
	}
}

func TestNoInputIsPastedIntoAScript(t *testing.T) {
	var action struct {
		Runs struct{ Steps []struct{ Run string } }
	}
	if err := yaml.Unmarshal([]byte(contentsOf(t, "../../action.yml")), &action); err != nil || len(action.Runs.Steps) == 0 {
		t.Fatalf("%d steps: %v", len(action.Runs.Steps), err)
	}
	for _, step := range action.Runs.Steps {
		mustLack(t, step.Run, "${{")
	}
}

var flagName = regexp.MustCompile(`--[a-z-]+`)

func TestTheReferenceListsEachFlag(t *testing.T) {
	var shared target
	sharedFlags := &cobra.Command{}
	shared.flags(sharedFlags.Flags())

	var want strings.Builder
	table := func(flags []*pflag.Flag) {
		if len(flags) > 0 {
			want.WriteString("\n| Flag | Default | Meaning |\n|---|---|---|\n")
		}
		for _, f := range flags {
			spelled := strings.TrimSuffix("--"+f.Name+" "+f.Value.Type(), " bool")
			row := []string{"`" + spelled + "`", f.DefValue, flagName.ReplaceAllString(f.Usage, "`$0`")}
			for i := range row {
				row[i] = strings.ReplaceAll(row[i], "|", `\|`)
			}
			fmt.Fprintf(&want, "| %s |\n", strings.Join(row, " | "))
		}
	}
	want.WriteString("\n### Scope, regions and credentials\n")
	table(settingsOf(sharedFlags))
	all := commands()
	start := all[0]
	for _, cmd := range all {
		shares := func(other *cobra.Command) func(*pflag.Flag) bool {
			return func(f *pflag.Flag) bool {
				same := other.Flags().Lookup(f.Name)
				return same != nil && same.Usage == f.Usage
			}
		}
		flags, listed := settingsOf(cmd), shares(sharedFlags)
		fmt.Fprintf(&want, "\n### `%s`\n\n%s.", cmd.Use, cmd.Short)
		switch {
		case cmd != start && cmd.Flags().Lookup("engine") != nil:
			listed = shares(start)
			fmt.Fprintf(&want, " It takes the settings of `%s`.", start.Name())
		case cmd.Flags().Lookup("github-token") != nil:
			want.WriteString(" It takes the scope, regions and credentials.")
		case slices.ContainsFunc(flags, listed):
			want.WriteString(" It takes the scope and regions, and needs nothing from GitHub.")
		}
		want.WriteString("\n")
		table(slices.DeleteFunc(flags, listed))
		for _, f := range settingsOf(cmd) {
			mustContain(t, want.String(), "| `--"+f.Name)
		}
	}
	keepInStep(t, "../../docs/reference.md", "<!-- begin flags -->\n", "<!-- end flags -->", want.String()+"\n")
}
