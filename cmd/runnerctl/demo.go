package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/cli/demo"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/connect"
	"github.com/runnerctl/runnerctl/internal/status"
	"github.com/runnerctl/runnerctl/provision"
	"github.com/runnerctl/runnerctl/reconcile"
	"github.com/runnerctl/runnerctl/runner"
)

func (a *app) demoCommand() *cobra.Command {
	var (
		serve    bool
		htmlPath string
	)
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch the real code clean up, launch and report in a simulated fleet",
		Example: `  runnerctl demo
  runnerctl demo --serve   # then paste its lines into another terminal`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			w := demo.BadNight()
			if err := w.Listen(); err != nil {
				return fmt.Errorf("cannot serve the sandbox on loopback: %w", err)
			}
			defer w.Close()
			if serve {
				a.serveDemo(cmd.Context(), w)
				return nil
			}
			// The story is one stream, and no workflow should take its outputs or annotations for real.
			story := &app{stdout: a.stdout, stderr: a.stdout, screen: a.screen, logScreen: a.screen}
			if err := story.runDemo(cmd.Context(), w); err != nil {
				return err
			}
			story.print("")
			story.print("$ runnerctl serve   # with a shortened log")
			showStatus := func(q status.Question) error {
				story.print("")
				story.print("$ runnerctl status")
				_, err := fmt.Fprint(a.stdout, statusPage(status.Read(cmd.Context(), q), q).text(a.screen))
				return err
			}
			if err := demo.Pools(cmd.Context(), a.stdout, showStatus); err != nil {
				return err
			}
			return story.demoReport(cmd.Context(), htmlPath)
		},
	}
	boolean.flag(cmd.Flags(), &serve, "serve", "", "keep the sandbox up, and print the environment that reaches it")
	kind[string]{name: "FILE", parse: input.Text}.flag(cmd.Flags(), &htmlPath, "html", "", "write the simulated month's report here (default: in a temporary folder)")
	return cmd
}

func (a *app) runDemo(ctx context.Context, w *sandbox.World) error {
	clients, err := connect.Loopback(w)
	if err != nil {
		return err
	}
	regions := []string{connect.Region}
	a.print("This fleet is simulated: GitHub and EC2 are stand-ins on loopback, and nothing is billed. The code that runs against them is the real one.")
	a.print("")
	a.print("$ runnerctl reconcile")
	pass := reconcile.New(reconcile.Options{
		GitHub: clients.GitHub, Cloud: clients.Cloud, Scopes: []runner.Scope{connect.Repo}, Regions: regions, Policy: reconcile.DefaultPolicy(),
	}).Pass(ctx)
	if err := a.showPass(pass, false); err != nil {
		return err
	}
	for _, instance := range w.Live() {
		if !slices.ContainsFunc(pass.Machines, func(v reconcile.Verdict) bool { return v.Machine.ID == instance.ID }) {
			a.print("Somebody else's instance, %s (%s), is still running.", instance.ID, instance.Tag("Name"))
		}
	}

	a.print("")
	a.print("$ runnerctl start --engine ec2 --gpu-memory 24   # while EC2 has run out of L4s")
	return a.launchAndRecord(ctx, ledgerServices{}, provision.StartOptions{
		GitHub: clients.GitHub, Cloud: clients.Cloud,
		Spec: cloud.Spec{
			Scope: connect.Repo, Regions: regions,
			Engine: cloud.EC2, Need: cloud.Need{GPUMemoryGB: 24},
		},
	}, false)
}

func (a *app) serveDemo(ctx context.Context, w *sandbox.World) {
	// The sandbox has no answers for Terraform's provider.
	for _, variable := range append(w.Env(), variableFor("engine")+"="+string(cloud.EC2)) {
		name, value, _ := strings.Cut(variable, "=")
		fmt.Fprintf(a.stdout, "export %s='%s'\n", name, value)
	}
	a.say("A simulated fleet of %s is up. Paste the lines above into another terminal, and try\n"+
		"runnerctl list, why, reconcile, start and stop. Ctrl-C ends it.", report.Count(len(w.Live()), "instance"))
	<-ctx.Done()
}
