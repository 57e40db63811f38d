package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/internal/scaleset"
	"github.com/runnerctl/runnerctl/runner"
)

// replacedSuffix ends the name of a set that has made way for one with other labels, and still has jobs running.
const replacedSuffix = "-replaced"

// setSettings are what a pool needs of its scale set, beside its name.
type setSettings struct {
	group       runner.Group // zero for a repository
	extraLabels []string
}

func (w *setSettings) sameAs(other *setSettings) bool {
	return other != nil && w.group.ID == other.group.ID && w.group.Name == other.group.Name && len(labelChanges(w.extraLabels, other.extraLabels)) == 0
}

// labelChanges returns the labels that only one of the lists has.
func labelChanges(a, b []string) []string {
	lower := func(labels []string) []string {
		return lo.Map(labels, func(label string, _ int) string { return strings.ToLower(label) })
	}
	onlyA, onlyB := lo.Difference(lower(a), lower(b))
	return append(onlyA, onlyB...)
}

// findOrMakeSet brings the pool's set over from another runner group, unless somebody listens to it there.
func (p *poolRunner) findOrMakeSet(ctx context.Context, wanted *setSettings) (scaleset.Set, error) {
	set, err := p.service.Find(ctx, wanted.group.Name, p.name)
	if !errors.Is(err, scaleset.ErrSetGone) {
		return set, err
	}
	twins, err := p.twins(ctx, wanted.group)
	if err != nil {
		return set, err
	}
	for _, group := range slices.Sorted(maps.Keys(twins)) {
		if checkUnattended(ctx, p.service, twins[group], p.opts.Owner) == nil && p.service.Move(ctx, twins[group], wanted.group.Name) == nil {
			p.log.Info("scale set moved", "from", group, "to", wanted.group.Name)
			break
		}
	}
	return p.service.Ensure(ctx, wanted.group.Name, p.name, wanted.extraLabels)
}

// twins returns the sets of the pool's name in the other runner groups, by group.
func (p *poolRunner) twins(ctx context.Context, own runner.Group) (map[string]scaleset.Set, error) {
	groups, err := p.runnerGroups(ctx)
	if err != nil {
		return nil, err
	}
	return setsNamed(ctx, p.service, lo.Reject(groups, func(g runner.Group, _ int) bool { return g.ID == own.ID }), p.name)
}

// groupsOf returns an organization's runner groups, or the one nameless group that a repository has.
func groupsOf(ctx context.Context, github *runner.Client, scope runner.Scope) ([]runner.Group, error) {
	if !scope.IsOrg() {
		return []runner.Group{{}}, nil
	}
	return github.Groups(ctx, scope)
}

func setsNamed(ctx context.Context, service *scaleset.Client, groups []runner.Group, name string) (map[string]scaleset.Set, error) {
	sets := map[string]scaleset.Set{}
	for _, group := range groups {
		if set, err := service.Find(ctx, group.Name, name); err == nil {
			sets[group.Name] = set
		} else if !errors.Is(err, scaleset.ErrSetGone) {
			return nil, err
		}
	}
	return sets, nil
}

// setAside frees the set's name, since a set's labels cannot be changed. One with running jobs is only renamed.
func (p *poolRunner) setAside(ctx context.Context, set scaleset.Set, running int) error {
	if running == 0 {
		return p.service.Delete(ctx, set)
	}
	return p.service.Rename(ctx, set, p.name+replacedSuffix)
}

// tidySets deletes the set that was set aside, once its jobs are over, and names the twins. It reports whether any is left.
func (p *poolRunner) tidySets(ctx context.Context, group runner.Group) (anyLeft bool) {
	groups, groupsErr := p.runnerGroups(ctx)
	replaced, err := setsNamed(ctx, p.service, groups, p.name+replacedSuffix)
	for _, set := range replaced {
		anyLeft = set.Statistics.Running > 0 || deleteUnattended(ctx, p.service, set, p.opts.Owner) != nil || anyLeft
	}
	twins, twinsErr := p.twins(ctx, group)
	var remarks report.Remarks
	for _, other := range slices.Sorted(maps.Keys(twins)) {
		remarks.Note(fmt.Sprintf("runner group %q has a scale set named %s too, which competes for the pool's jobs: "+
			"if nothing else needs it, run `runnerctl serve --org %s --remove %[2]s`", other, p.name, p.opts.Scope.Name()))
	}
	p.note(p.name, remarks.Notes)
	return anyLeft || len(twins) > 0 || cmp.Or(groupsErr, err, twinsErr) != nil
}

// checkUnattended returns [scaleset.ErrSessionTaken] if the set has a listener.
func checkUnattended(ctx context.Context, service *scaleset.Client, set scaleset.Set, owner string) error {
	session, err := service.Open(ctx, set, owner)
	if err != nil {
		return err
	}
	return session.Close(ctx)
}

func deleteUnattended(ctx context.Context, service *scaleset.Client, set scaleset.Set, owner string) error {
	if err := checkUnattended(ctx, service, set, owner); err != nil {
		return err
	}
	return service.Delete(ctx, set)
}

// ErrNoSet is wrapped by Remove's error where there is nothing to delete.
var ErrNoSet = errors.New("no scale set")

// Remove deletes the scale sets of that name that have no listener, in any runner group. It returns how many it deleted.
func Remove(ctx context.Context, github *runner.Client, scope runner.Scope, pool string) (deleted int, _ error) {
	service := github.ScaleSets(scope)
	groups, err := groupsOf(ctx, github, scope)
	if err != nil {
		return 0, err
	}
	sets, err := setsNamed(ctx, service, groups, pool)
	if err != nil {
		return 0, err
	}
	if len(sets) == 0 {
		return 0, input.Mistakef("%s has %w %s: check the name, and --org or --repo", scope.Name(), ErrNoSet, pool)
	}
	for _, set := range sets {
		if err := deleteUnattended(ctx, service, set, "runnerctl serve --remove"); err == nil {
			deleted++
		} else if errors.Is(err, scaleset.ErrRunnerBusy) {
			return deleted, fmt.Errorf("scale set %s still runs a job, and is left: try again once that has ended", pool)
		} else if !errors.Is(err, scaleset.ErrSessionTaken) {
			return deleted, err
		}
	}
	if deleted == 0 {
		return 0, input.Mistakef("scale set %s has a listener, and is left: take the pool out of its serve's file, which deletes the set, or stop that serve first", pool)
	}
	return deleted, nil
}
