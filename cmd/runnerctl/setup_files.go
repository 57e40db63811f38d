package main

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/examples"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/pool"
	"github.com/runnerctl/runnerctl/internal/setup"
)

// setupFiles are init's files. Those that exist are the user's by now, and setup leaves them alone.
type setupFiles struct {
	missing  []newFile
	existing []newFile // with the text that they have
	// poolsChange says how the clone's pools differ from those that serve has. The clone may be out of date.
	poolsChange string
}

// planFiles also completes the request with what serve needs of them.
func (o *setupOptions) planFiles(ctx context.Context, c *connection, remembered setup.Remembered) (files setupFiles, _ error) {
	serve := *cmp.Or(o.serve, &remembered.Serve)
	if remembered.Serve && !serve {
		return files, errors.New("--serve=false would leave serve running: to go over to the action, run `runnerctl uninstall` first")
	}
	if len(o.Repos) == 0 && (!serve || o.Org.Owner == "") {
		return files, errors.New("no repository is named: pass --repo OWNER/NAME, or --repo 'OWNER/*' for all")
	}
	if _, err := repositoryRoot(); err != nil {
		return files, errors.New("this is not a git repository: run setup in a clone of the one that is to get the workflows")
	}
	like := initOptions{action: o.action, regions: o.Regions, org: input.Repo{Owner: o.Org.Owner}, auth: string(o.Auth), serve: serve}
	dir, err := like.complete(ctx)
	if err != nil {
		return files, err
	}
	wanted := []newFile{
		{filepath.Join(dir, examples.GPUFile), like.fillIn(examples.GPU)},
		{filepath.Join(dir, examples.CleanupFile), like.fillIn(examples.Cleanup)},
	}
	if serve {
		wanted = like.poolFiles(dir)
		wanted[0].text = cmp.Or(remembered.Pools, wanted[0].text)
	}
	// The clone of some other repository gets no file, and has no say in the pools.
	if current, err := (target{}).scopes(ctx, c.server); err != nil || slices.Contains(o.Repos, current[0]) || o.Org.Contains(current[0]) && serve {
		if err := files.sort(wanted); err != nil {
			return files, err
		}
	}
	if serve {
		pools, _ := lo.Find(slices.Concat(files.existing, wanted), func(f newFile) bool { return f.path == wanted[0].path })
		files.poolsChange = describePoolsChange(remembered.Pools, pools.text)
		return files, o.planServe(ctx, c, pools, imageOf(cmp.Or(o.action, releasedAction(), like.action)))
	}
	return files, nil
}

func (files *setupFiles) sort(wanted []newFile) error {
	for _, f := range wanted {
		switch text, err := input.File(f.path); {
		case errors.Is(err, fs.ErrNotExist):
			files.missing = append(files.missing, f)
		case err != nil:
			return err
		default:
			files.existing = append(files.existing, newFile{f.path, string(text)})
		}
	}
	return nil
}

// planServe finds a mistake in the pools now, which a task on Fargate would take minutes to show.
func (o *setupOptions) planServe(ctx context.Context, c *connection, file newFile, image string) error {
	pools, err := poolsFile{text: file.text}.load(nil)
	if err == nil {
		_, err = resolvePools(ctx, c, pools, "", true)
	}
	if err != nil {
		return errors.New(strings.ReplaceAll(err.Error(), "--config", defaultPoolsFile))
	}
	o.Serve = &setup.Serve{Image: image, Pools: file.text, PoolNames: lo.Map(pools, func(p pool.Pool, _ int) string { return p.Name }), Notify: o.webhook}
	return nil
}

func describePoolsChange(deployed, text string) string {
	if deployed == "" || deployed == text {
		return ""
	}
	names := func(text string) []string {
		pools, _ := poolsFile{text: text}.load(nil) // planServe reports a mistake
		return lo.Map(pools, func(p pool.Pool, _ int) string { return p.Name })
	}
	change := "Replace the pools file that serve has with this clone's, which differs"
	if removed := lo.Without(names(deployed), names(text)...); len(removed) > 0 {
		change += ", and removes pool " + strings.Join(removed, ", ")
	}
	return change + "."
}

// contradicts returns what an existing workflow lacks of the settings, or "".
func (o *setupOptions) contradicts(f newFile) string {
	secret := "secrets." + variableFor(lo.Ternary(o.Auth == setup.AsApp, "app-private-key", "github-token"))
	switch {
	case o.Serve != nil:
		return lo.Ternary(usesAction.MatchString(f.text), "only `runs-on` and a pool's name", "")
	case !strings.Contains(f.text, secret):
		return secret
	case strings.Contains(f.text, " org: ") != (o.Org.Owner != ""):
		return lo.Ternary(o.Org.Owner == "", "no org", "org: "+o.Org.Owner)
	case !strings.Contains(f.text, o.Regions[0]):
		return "the region " + o.Regions[0]
	case !strings.Contains(f.text, o.action):
		return o.action
	}
	return ""
}

func baseNames(files []newFile) string {
	return strings.Join(lo.Map(files, func(f newFile, _ int) string { return filepath.Base(f.path) }), " and ")
}

func (files setupFiles) summary() (lines []string) {
	if len(files.missing) > 0 {
		lines = append(lines, "Write "+baseNames(files.missing)+" in this clone.")
	}
	if len(files.existing) > 0 {
		lines = append(lines, "Leave "+baseNames(files.existing)+" in this clone unchanged.")
	}
	return lo.Compact(append(lines, files.poolsChange))
}

func (files setupFiles) toDo(o *setupOptions) (lines []string) {
	command := "runnerctl init --region " + strings.Join(o.Regions, ",") + " --auth " + string(o.Auth) + lo.Ternary(o.Org.Owner == "", "", " --org "+o.Org.Owner) +
		lo.Ternary(o.action == "", "", " --action "+o.action)
	for _, f := range files.existing {
		if lacked := o.contradicts(f); lacked != "" {
			lines = append(lines, "Have "+filepath.Base(f.path)+" use "+lacked+lo.Ternary(o.Serve == nil, ", or replace the workflows: "+command+" --force", ", or it will not use serve."))
		}
	}
	if o.Serve == nil && (len(o.Repos) > 1 || len(files.missing)+len(files.existing) == 0) {
		lines = append(lines, "In the clone of each other repository, write its workflows: "+command)
	}
	if len(files.missing) > 0 {
		lines = append(lines, `Push to the default branch: git add .github && git commit -m "Add GPU runners" && git push`, "Run the first job: gh workflow run "+examples.GPUFile)
	}
	return lines
}
