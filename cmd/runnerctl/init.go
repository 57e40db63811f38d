package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/examples"
	"github.com/runnerctl/runnerctl/internal/input"
)

type initOptions struct {
	action  string
	regions []string
	machine cloud.Spec // its Need or its InstanceTypes
	org     input.Repo
	auth    string
	ledger  string
	force   bool
	serve   bool
}

func (a *app) initCommand() *cobra.Command {
	var o initOptions
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Write the GPU and cleanup workflows for this repository",
		Example: `  runnerctl init --action OWNER/runnerctl@v1 --region us-east-2
  runnerctl init --action OWNER/runnerctl@v1 --org acme --auth app --gpu-memory 24
  runnerctl init --serve --region us-east-2`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			a.settleNeedOrType(cmd.Flags(), &o.machine)
			dir, err := o.complete(cmd.Context())
			if err != nil {
				return input.Mistake(err)
			}
			files := []newFile{
				{filepath.Join(dir, examples.GPUFile), o.fillIn(examples.GPU)},
				{filepath.Join(dir, examples.CleanupFile), o.fillIn(examples.Cleanup)},
			}
			if o.ledger != "" {
				files = append(files, newFile{filepath.Join(dir, examples.ReportFile), o.fillIn(examples.Report)})
			}
			nextSteps := o.nextSteps
			if o.serve {
				files, nextSteps = o.poolFiles(dir), o.nextStepsOfServe
			}
			if err := writeAll(files, o.force); err != nil {
				return err
			}
			fmt.Fprint(a.stdout, nextSteps(files).text(a.screen))
			return nil
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	kind[string]{name: "OWNER/runnerctl@REF", parse: actionRef}.flag(flags, &o.action, "action", "", "where the workflows get the action (default: where this repository's other workflows do)")
	listOf("LIST", input.Regions).flag(flags, &o.regions, "region", "", "the regions to launch in, best first (default: the AWS configuration's)")
	listOf("LIST", input.InstanceTypes).flag(flags, &o.machine.InstanceTypes, "instance-type", "", "instance types, best first (default: ask for any GPU)")
	kind[input.Repo]{name: "NAME", parse: input.Organization}.flag(flags, &o.org, "org", "", "register the runners with this organization, not with the repository")
	choice("token", "app").flag(flags, &o.auth, "auth", "token", "whether the workflows reach GitHub with a token or as an App")
	kind[string]{name: "ADDRESS", parse: bucketLedger}.flag(flags, &o.ledger, "ledger", "", "have the workflows keep this s3://BUCKET/PREFIX, and report on it each week (default: the repository's variable RUNNERCTL_LEDGER, and no report)")
	boolean.flag(flags, &o.serve, "serve", "", "write a pools file and a workflow for serve, in place of those for the action")
	boolean.flag(flags, &o.force, "force", "", "replace workflows that exist")
	needFlags(flags, &o.machine.Need)
	return cmd
}

const placeholderAction = "OWNER/runnerctl@v1"

var (
	actionPattern = regexp.MustCompile(`^\w[\w-]*/[\w.-]+@\w[\w./+-]*$`)
	usesAction    = regexp.MustCompile(`(?m)^[ -]*uses: *["']?(\w[\w-]*/runnerctl)(?:/\.github/workflows/runner\.yml)?(@\w[\w./+-]*)`)
)

func actionRef(s string) (string, error) {
	s, err := input.Text(s)
	if err == nil && (!actionPattern.MatchString(s) || strings.HasPrefix(s, "OWNER/")) {
		err = fmt.Errorf("%.80q is not an action: write %s, where OWNER is the account that you got runnerctl from, and v1 any tag or commit", s, placeholderAction)
	}
	return s, err
}

func bucketLedger(s string) (string, error) {
	at, err := input.Ledger(s)
	switch {
	case err != nil:
	case at.Bucket == "":
		err = fmt.Errorf("%.80q is a folder, which a workflow loses when its job ends: write s3://BUCKET/PREFIX", at)
	case strings.ContainsFunc(at.Path, func(r rune) bool {
		return !strings.ContainsRune("/._-", r) && !unicode.IsLetter(r) && !unicode.IsDigit(r)
	}):
		err = fmt.Errorf("the prefix %.80q cannot go into a workflow and a command as it is: keep it to letters, digits and / . _ -", at.Path)
	}
	return at.String(), err
}

// complete finds the workflows' folder, and the settings that were not given.
func (o *initOptions) complete(ctx context.Context) (dir string, err error) {
	root, rootErr := repositoryRoot()
	dir = filepath.Join(root, ".github", "workflows")

	var actionErr, regionErr error
	if o.action == "" {
		o.action, actionErr = actionUsedIn(dir)
	}
	if o.serve { // it needs the action's address only to point editors at the schema
		actionErr = nil
	}
	if slices.Contains(o.regions, ec2.AllRegions) {
		regionErr = errors.New(`--region: "all" gives no order to launch in: list the regions, best first`)
	} else if len(o.regions) == 0 {
		var client *ec2.Client
		client, regionErr = ec2.New(ctx, ec2.Options{})
		if regionErr == nil {
			o.regions, regionErr = client.Regions(ctx, nil)
		}
		if regionErr == nil {
			o.regions, regionErr = input.Regions(o.regions[0])
		}
	}
	return dir, errors.Join(rootErr, actionErr, regionErr, errors.Join(o.machine.Resolved().Contradictions()...))
}

// machineSettings say which machine to get, each as a key and a value.
func (o *initOptions) machineSettings() [][2]string {
	switch {
	case o.machine.Need.IsSet():
		return needSettings(o.machine.Need)
	case len(o.machine.InstanceTypes) == 0 && ec2.HasPriceList(o.regions[0]): // there is no choosing without prices
		return [][2]string{{"gpu", input.AnyGPU}}
	}
	return [][2]string{{"instance-type", strings.Join(o.machine.Resolved().InstanceTypes, ",")}}
}

func repositoryRoot() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; ; dir = filepath.Dir(dir) {
		// In a worktree or a submodule, .git is a file.
		if _, err := os.Stat(filepath.Join(dir, ".git")); err == nil {
			return dir, nil
		}
		if dir == filepath.Dir(dir) {
			return "", errors.New("this is not a git repository: run init in a clone of the one that is to get the workflows")
		}
	}
}

// actionUsedIn never guesses an owner: whoever holds that name gets the
// workflows' AWS role and GitHub token.
func actionUsedIn(dir string) (string, error) {
	var found []string
	entries, _ := os.ReadDir(dir) // what cannot be read has nothing to tell
	for _, entry := range entries {
		text, _ := input.File(filepath.Join(dir, entry.Name()))
		for _, m := range usesAction.FindAllStringSubmatch(string(text), -1) {
			if action := m[1] + m[2]; !strings.HasPrefix(action, "OWNER/") && !slices.Contains(found, action) {
				found = append(found, action)
			}
		}
	}
	switch len(found) {
	case 0:
		if action := releasedAction(); action != "" {
			return action, nil
		}
		return "", fmt.Errorf("say where the workflows get the action: pass --action %s, where OWNER is the account that you got runnerctl from", placeholderAction)
	case 1:
		return found[0], nil
	}
	return "", fmt.Errorf("this repository's workflows use %s: choose one with --action", strings.Join(found, " and "))
}

var anyGPULine = regexp.MustCompile(`(?m)^(?P<indent> *)gpu: any\n`)

// fillIn changes an example as text, since a YAML encoder would lose its layout.
func (o *initOptions) fillIn(example string) string {
	const (
		token     = "github-token: ${{ secrets.RUNNERCTL_GITHUB_TOKEN }}"
		ledger    = "ledger: ${{ vars.RUNNERCTL_LEDGER }}"
		nextInput = "\n          "
	)
	access := token
	if o.auth == "app" {
		access = "app-id: ${{ vars.RUNNERCTL_APP_ID }}" + nextInput + "app-private-key: ${{ secrets.RUNNERCTL_APP_PRIVATE_KEY }}"
	}
	if o.org.Owner != "" {
		access += nextInput + "org: " + yamlText(o.org.Owner)
	}
	chosenLedger := ledger
	if o.ledger != "" {
		chosenLedger = "ledger: " + yamlText(o.ledger)
	}
	var machine string
	for _, s := range o.machineSettings() {
		machine += "${indent}" + s[0] + ": " + s[1] + "\n" // only names and numbers, so no quotes
	}
	example = anyGPULine.ReplaceAllString(strings.ReplaceAll(example, "\r\n", "\n"), machine)
	return strings.NewReplacer(
		token, access,
		ledger, chosenLedger,
		"uses: "+placeholderAction, "uses: "+yamlText(o.action),
		"aws-region: us-east-1", "aws-region: "+yamlText(o.regions[0]),
		"region: us-east-1", "region: "+yamlText(strings.Join(o.regions, ",")),
	).Replace(example)
}

// yamlText quotes a value where it needs it, as an organization named "null" does.
func yamlText(value string) string {
	text, _ := yaml.Marshal(value) // a string always encodes
	return strings.TrimSpace(string(text))
}

func written(files []newFile) (lines []string) {
	for _, f := range files {
		lines = append(lines, "Wrote "+f.path)
	}
	return lines
}

func (o *initOptions) ledgerArgument() string {
	if o.ledger == "" {
		return ""
	}
	return " --ledger " + o.ledger
}

func (o *initOptions) nextSteps(files []newFile) page {
	regions := strings.Join(o.regions, ",")
	check := "runnerctl doctor --region " + regions
	for _, s := range o.machineSettings() {
		check += " --" + s[0] + " " + s[1]
	}
	if o.org.Owner != "" {
		check += " --org " + o.org.Owner
	}
	check += o.ledgerArgument()
	credentials := "gh secret set RUNNERCTL_GITHUB_TOKEN"
	if o.auth == "app" {
		credentials = "gh variable set RUNNERCTL_APP_ID; gh secret set RUNNERCTL_APP_PRIVATE_KEY < KEY.pem"
	}
	var p page
	p.prose(written(files)...)
	p.prose("Next, as docs/setup.md describes:",
		"1. Run `runnerctl setup` for this repository, if nobody has, and go to 3. Or apply terraform/setup for "+regions+", and run the gh commands that it prints.",
		"2. Give the workflows access to runners: "+credentials,
		"3. Commit these files, and push them to the default branch.",
		"4. Check it all, the GPU quota too: "+check,
		"5. Run the first job: gh workflow run "+examples.GPUFile)
	return p
}
