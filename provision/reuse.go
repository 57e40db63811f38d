package provision

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/evidence"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/runner"
)

const (
	// handover is how long a machine is left to whoever launched or claimed it,
	// whose job GitHub does not show until their start job has finished.
	handover = 2 * time.Minute
	// claimLag is allowed for a claim to reach the machine's metadata.
	claimLag = time.Minute
	// claimSettle lets an ending that began before the claim show.
	claimSettle = time.Second
)

// shape digests the settings that a job could tell apart. An image counts as it
// was asked for, so that a new release does not strand the machines of the last.
func (o StartOptions) shape() string {
	sorted := func(list []string) []string { return slices.Sorted(slices.Values(list)) }
	tags := slices.SortedFunc(slices.Values(o.Tags), func(a, b cloud.Tag) int { return strings.Compare(a.Key, b.Key) })
	override, _ := os.ReadFile(o.TerraformOverride) // the engine reports one that cannot be read
	digest := sha256.New()
	_ = json.NewEncoder(digest).Encode([]any{ // plain data, into a writer that cannot fail
		sorted(o.InstanceTypes), o.Market, sorted(o.Reservations), o.Image, o.Disk, o.Guest,
		sorted(o.Subnets), sorted(o.SecurityGroups), o.PublicIP, o.InstanceProfile, o.KeyName,
		sorted(o.ExtraLabels), o.RunnerGroup, tags, override,
	})
	return hex.EncodeToString(digest.Sum(nil)[:8])
}

// reuseIdle claims up to Count idle machines. Whatever goes wrong here only
// means that a new machine is launched.
func (s *starter) reuseIdle(ctx context.Context) []Started {
	if !s.opts.ReuseIdle {
		return nil
	}
	machines, err := s.fleet(ctx, cloud.TagIs(cloud.TagLabel, s.label), cloud.TagIs(cloud.TagShape, s.plan.shape))
	s.passOver(ctx, err)
	machines = slices.DeleteFunc(machines, func(m cloud.Machine) bool { return !s.reusable(m) })
	slices.SortFunc(machines, func(a, b cloud.Machine) int { return b.Deadline.Compare(a.Deadline) })

	var idle []cloud.Machine
	for i, facts := range s.examine(ctx, machines) {
		s.passOver(ctx, facts.Unknown)
		if len(idle) < s.opts.Count && isFree(facts) && s.unspokenFor(machines[i], facts) {
			idle = append(idle, machines[i])
		}
	}
	var reused []Started
	for _, m := range s.claim(ctx, idle) {
		s.phase("reusing %s, which is idle and has %s left", m.ID, report.Span(m.Deadline.Sub(s.aws.Now())))
		reused = append(reused, Started{Machine: m, Reused: true, Price: s.price(ctx, m.Offer())})
	}
	return reused
}

func (s *starter) reusable(m cloud.Machine) bool {
	run, _, _ := runner.ParseRunURL(m.Run)
	now := s.aws.Now()
	return m.Managed() && m.Damage == nil && m.State == cloud.Running && m.Ended == "" &&
		m.ManyJobs && (m.Shared || run == s.opts.Workflow.Run) &&
		m.MetadataTags && // or its guard would never learn of the claim
		m.Drain.IsZero() && !m.HoldUntil.After(now) && m.Deadline.Sub(now) >= s.opts.MinTimeLeft
}

func isFree(f evidence.Facts) bool {
	return f.Unknown == nil && f.Online() && !f.Busy() && f.Working == nil
}

// unspokenFor is false for a machine that another job is about to use, or
// whose idle timeout could fire before the claim reaches it.
func (s *starter) unspokenFor(m cloud.Machine, f evidence.Facts) bool {
	now, taken := s.aws.Now(), m.Created
	if m.Claimed.After(taken) {
		taken = m.Claimed
	}
	idleSince := taken
	if f.Last != nil && !f.Last.Completed.Before(taken) {
		idleSince = f.Last.Completed
	} else if now.Sub(taken) < handover || f.StartJob != nil && f.StartJob.Status != runner.Completed {
		return false
	}
	// Well past its timeout, it must have had a job in a run that we do not read.
	lastMoment := now.Sub(idleSince.Add(m.IdleTimeout)).Abs() < min(claimLag, m.IdleTimeout/4)
	return f.Awaited == nil && !lastMoment
}

// claim restarts the machines' idle timeouts, and returns those that are still there afterwards.
func (s *starter) claim(ctx context.Context, machines []cloud.Machine) []cloud.Machine {
	if len(machines) == 0 {
		return nil
	}
	failed := s.aws.SetTags(ctx, machines, cloud.TimeTag(cloud.TagClaimed, s.aws.Now()))
	for _, err := range s.aws.RemoveTag(ctx, machines, cloud.TagSuspect) {
		s.passOver(ctx, err) // the reconciler counts from the later of the two
	}
	var ids []string
	for _, m := range machines {
		if s.passOver(ctx, failed[m.ID]); failed[m.ID] == nil {
			ids = append(ids, m.ID)
		}
	}
	if pace.Pause(ctx, claimSettle) != nil {
		return nil
	}
	fresh, err := s.aws.Find(ctx, s.opts.Regions, ids)
	s.passOver(ctx, err)
	var kept []cloud.Machine
	for i, facts := range s.examine(ctx, fresh) {
		if s.reusable(fresh[i]) && isFree(facts) {
			kept = append(kept, fresh[i])
		}
	}
	return kept
}

func (s *starter) examine(ctx context.Context, machines []cloud.Machine) []evidence.Facts {
	subjects := make([]evidence.Subject, len(machines))
	for i := range machines {
		subjects[i] = evidence.Ours(&machines[i], s.opts.Scope)
	}
	return evidence.NewObserver(s.github).Examine(ctx, subjects)
}
