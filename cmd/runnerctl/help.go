package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/internal/cli/render"
)

const headingKey = "heading"

// under puts the flags that are declared before done is called under a heading of the help.
func under(flags *pflag.FlagSet, heading string) (done func()) {
	earlier := map[string]bool{}
	flags.VisitAll(func(f *pflag.Flag) { earlier[f.Name] = true })
	return func() {
		flags.VisitAll(func(f *pflag.Flag) {
			if !earlier[f.Name] && f.Annotations == nil {
				f.Annotations = map[string][]string{headingKey: {heading}}
			}
		})
	}
}

func (a *app) help(cmd *cobra.Command, _ []string) {
	screen := a.screen.ForReading()
	var b strings.Builder
	fmt.Fprintf(&b, "%s\n\nUsage:\n  %s\n", cmp.Or(cmd.Long, cmd.Short+"."), lo.Ternary(cmd.HasSubCommands(), cmd.CommandPath()+" COMMAND [flags]", cmd.UseLine()))
	if cmd.HasExample() {
		fmt.Fprintf(&b, "\nExamples:\n%s\n", cmd.Example)
	}
	var entries []helpEntry
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() {
			entries = append(entries, helpEntry{cmp.Or(sub.GroupID, "Other commands"), sub.Name(), sub.Short})
		}
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().VisitAll(func(f *pflag.Flag) { entries = append(entries, flagEntry(f)) })
	for _, section := range lo.PartitionBy(entries, func(e helpEntry) string { return e.heading }) {
		fmt.Fprintf(&b, "\n%s:\n", section[0].heading)
		writeEntries(&b, screen, section)
	}
	fmt.Fprint(a.stdout, b.String())
}

type helpEntry struct{ heading, term, meaning string }

func flagEntry(f *pflag.Flag) helpEntry {
	e := helpEntry{lo.FirstOr(f.Annotations[headingKey], "Flags"), strings.TrimSuffix("--"+f.Name+" "+f.Value.Type(), " bool"), f.Usage}
	if f.DefValue != "" && f.DefValue != "false" {
		e.meaning += " (default: " + f.DefValue + ")"
	}
	return e
}

// writeEntries lines the meanings up. A term that is too long for its column gets a line of its own.
func writeEntries(b *strings.Builder, screen render.Screen, entries []helpEntry) {
	const longestTerm = 27
	width := min(lo.Max(lo.Map(entries, func(e helpEntry, _ int) int { return len(e.term) })), longestTerm)
	indent := strings.Repeat(" ", width+4)
	for _, e := range entries {
		if meaning := screen.Wrap(indent, e.meaning); len(e.term) > width {
			fmt.Fprintf(b, "  %s\n%s\n", e.term, meaning)
		} else {
			fmt.Fprintf(b, "  %-*s  %s\n", width, e.term, meaning[len(indent):])
		}
	}
}
