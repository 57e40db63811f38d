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
}

// planFiles also completes the request with what serve needs of them.
func (o *setupOptions) planFiles(ctx context.Context, c *connection, remembered setup.Remembered) (files setupFiles, _ error) {
	serve := *cmp.Or(o.serve, &remembered.Serve)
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
	return lines
}

func (files setupFiles) toDo(o *setupOptions) (lines []string) {
	command := "runnerctl init --region " + strings.Join(o.Regions, ",") + " --auth " + string(o.Auth) + lo.Ternary(o.Org.Owner == "", "", " --org "+o.Org.Owner) +
		lo.Ternary(o.action == "", "", " --action "+o.action)
	if o.Serve == nil {
		secret := "secrets." + variableFor(lo.Ternary(o.Auth == setup.AsApp, "app-private-key", "github-token"))
		if stale := lo.Reject(files.existing, func(f newFile, _ int) bool { return strings.Contains(f.text, secret) }); len(stale) > 0 {
			lines = append(lines, "Have "+baseNames(stale)+" use "+secret+", or replace the workflows: "+command+" --force")
		}
		if len(o.Repos) > 1 || len(files.missing)+len(files.existing) == 0 {
			lines = append(lines, "In the clone of each other repository, write its workflows: "+command)
		}
	}
	if len(files.missing) > 0 {
		lines = append(lines, `Push to the default branch: git add .github && git commit -m "Add GPU runners" && git push`, "Run the first job: gh workflow run "+examples.GPUFile)
	}
	return lines
}
