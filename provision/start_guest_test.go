package provision

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/progress"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/sandboxtest"
)

func TestStartSaysWhenAJobWillBeShortOfDisk(t *testing.T) {
	const tight, useScratch, noLocalDisk = "the root disk will have about", "pass --scratch", "has no local disk"
	for name, c := range map[string]struct {
		kind  string
		guest cloud.Guest
		disk  cloud.DiskChoice
		says  []string
	}{
		"the defaults":                {kind: "g5.xlarge"},
		"the image's size":            {kind: "g5.xlarge", disk: cloud.DiskChoice{ExtraGiB: new(0)}, says: []string{tight, useScratch}},
		"scratch":                     {kind: "g5.xlarge", guest: cloud.Guest{Scratch: true}},
		"a larger disk":               {kind: "g5.xlarge", disk: cloud.DiskChoice{ExtraGiB: new(50)}},
		"a larger disk, full of swap": {kind: "g5.xlarge", disk: cloud.DiskChoice{ExtraGiB: new(50)}, guest: cloud.Guest{SwapMiB: 48 << 10}, says: []string{tight, useScratch}},
		"scratch with no local disk":  {kind: "g5g.xlarge", guest: cloud.Guest{Scratch: true}, says: []string{noLocalDisk}},
		"no GPU":                      {kind: "m5.large"},
		"no GPU, but a pull":          {kind: "m5.large", guest: cloud.Guest{Pull: "redis"}, disk: cloud.DiskChoice{ExtraGiB: new(0)}, says: []string{tight}},
	} {
		inSandbox(t, func(t *testing.T, r *rig) {
			r.opts.InstanceTypes, r.opts.Guest, r.opts.Disk = []string{c.kind}, c.guest, c.disk
			r.launch()
			var said []string
			for _, words := range []string{tight, useScratch, noLocalDisk} {
				if r.said(progress.Note, words) {
					said = append(said, words)
				}
			}
			wantSame(t, name, said, c.says)
		})
	}
}

func TestTheRootDiskGetsAHundredGiBMoreUnlessJobsWorkOnLocalDisks(t *testing.T) {
	for _, c := range []struct {
		kind    string
		scratch bool
		gib     int
	}{{"g5.xlarge", false, 175}, {"g5.xlarge", true, 75}, {"g5g.xlarge", true, 175}} {
		inSandbox(t, func(t *testing.T, r *rig) {
			r.opts.InstanceTypes, r.opts.Guest.Scratch = []string{c.kind}, c.scratch
			wantSame(t, fmt.Sprint(c), r.launch().Launch().Disks[0].GiB, c.gib)
		})
	}
}

func TestAPullFromECRNeedsAProfileOrAScript(t *testing.T) {
	const image = "123456789012.dkr.ecr.us-east-2.amazonaws.com/train:latest"
	inSandbox(t, func(_ *testing.T, r *rig) {
		r.opts.Guest.Pull = "redis," + image
		r.refuse("--pull "+image+" needs a login", "--instance-profile")
		r.opts.Guest.PreRunnerScript = "./log-in"
		r.launch()
		r.opts.Guest.PreRunnerScript, r.opts.InstanceProfile = "", "trainer"
		r.launch()
		r.opts.Guest.Pull, r.opts.InstanceProfile = "public.ecr.aws/docker/library/redis", ""
		r.launch()
	})
}

func TestANetworkThatCanNeverReachGitHubIsRefusedBeforeSpending(t *testing.T) {
	inSandbox(t, func(_ *testing.T, r *rig) {
		r.opts.Subnets = []string{r.AddSubnet(sandbox.Subnet{IPv6Only: true})}
		r.refuse("is IPv6-only and has no NAT64", "64:ff9b::/96")
		r.opts.Subnets = []string{r.AddSubnet(sandbox.Subnet{IPv6Only: true, Route: sandbox.NATGateway})}
		r.opts.SecurityGroups = []string{r.AddSecurityGroup(sandbox.SecurityGroup{NoEgress: true})}
		r.refuse("has no outbound rule")
		r.opts.SecurityGroups = append(r.opts.SecurityGroups, r.AddSecurityGroup(sandbox.SecurityGroup{}))
		r.launch()
	})
}

func TestTheMachineIsToldItsPullsAndItsHold(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		r.opts.Guest = cloud.Guest{Pull: "redis:7,alpine", HoldOnFailure: 30 * time.Minute}
		m := r.launch()
		created, err := time.Parse(time.RFC3339, m.Tag(cloud.TagCreated))
		if err != nil {
			t.Fatal(err)
		}
		for _, setting := range []string{"PULL='redis:7,alpine'", fmt.Sprintf("PULL_UNTIL='%d'", created.Unix()+450), "HOLD_ON_FAILURE='1800'"} {
			wantSame(t, setting, strings.Contains(sandboxtest.UserData(t, m), setting), true)
		}
	})
}

func TestAHoldAfterAFailureIsRefusedForManyJobs(t *testing.T) {
	inSandbox(t, func(_ *testing.T, r *rig) {
		r.opts.ManyJobs, r.opts.Guest.HoldOnFailure = true, time.Hour
		r.refuse("--hold-on-failure is for a machine that takes one job")
	})
}

func TestAHoldTakesOneOfTheUsersTagsAndLeavesRoomForEveryLaterOne(t *testing.T) {
	for pool, room := range map[string]int{"": input.MaxTags - 1, "gpu": input.MaxTags - 2} {
		inSandbox(t, func(t *testing.T, r *rig) {
			r.opts.Pool, r.opts.Guest.HoldOnFailure = pool, time.Hour
			r.opts.Retries, r.opts.OnOOM, r.opts.SchedulerRole = 1, "g5.xlarge", schedulerRole
			r.inRun(r.AddRun(sandbox.RunSpec{}), "start")
			for i := range room + 1 {
				r.opts.Tags = append(r.opts.Tags, cloud.Tag{Key: fmt.Sprint("key", i)})
			}
			r.refuse(fmt.Sprint("room for ", room), "--hold-on-failure")

			r.opts.Tags = r.opts.Tags[:room]
			m := r.launch()
			wantSame(t, "its tag", m.Tag(cloud.TagHoldOnFailure), "1h0m0s")
			later := []cloud.Tag{{Key: cloud.TagSuspect}, {Key: cloud.TagHoldUntil}, {Key: cloud.TagDrain}, {Key: cloud.TagEnded}}
			wantSame(t, "failures", r.opts.Cloud.SetTags(t.Context(), []cloud.Machine{{ID: m.ID, Region: "us-east-1"}}, later...), cloud.Failures{})
		})
	}
}

func TestStartSaysWhenUsageGivesWayToTheScript(t *testing.T) {
	inSandbox(t, func(t *testing.T, r *rig) {
		for _, lines := range []int{0, 100} {
			for range lines {
				r.opts.Guest.PreRunnerScript += "#" + rand.Text() + "\n"
			}
			Check(t.Context(), r.opts)
			wantSame(t, "doctor's note", r.said(progress.Note, "may get no usage figures"), lines > 0)
			sent := strings.Contains(sandboxtest.UserData(t, r.launch()), "usage.py")
			wantSame(t, "usage is sent", sent, lines == 0)
			wantSame(t, "the note", r.said(progress.Note, "no usage figures"), !sent)
		}
	})
}
