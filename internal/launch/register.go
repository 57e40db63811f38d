package launch

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/runner"
)

const (
	// registrationLife is how long an unused registration is trusted. GitHub names no
	// figure, and people have seen one lapse after five minutes.
	registrationLife = 2 * time.Minute
	// largestJIT is a little more than the largest configuration that people report.
	largestJIT = 4608
	// realJITSaves is the least room that a real configuration leaves, since part of it compresses.
	realJITSaves = 350
)

// credential is what lets a machine's runner connect.
type credential struct {
	runnerID  int64
	jitConfig string
	token     string
}

// register makes one of GitHub's three kinds of registration. It may be repeated for the same name.
func (p plan) register(ctx context.Context, name string) (c credential, err error) {
	switch scope := p.req.Scope; {
	case p.pool != nil: // the scale set has the labels and the group
		c.runnerID, c.jitConfig, err = p.github.ScaleSets(scope).Register(ctx, p.pool.ScaleSet, name)
	case p.req.ManyJobs: // the machine registers itself
		c.token, err = p.github.RegistrationToken(ctx, scope)
	default:
		c.runnerID, c.jitConfig, err = p.github.Register(ctx, scope, runner.Registration{Name: name, Labels: p.labels(name), GroupID: p.group.ID})
	}
	return c, err
}

// unregister succeeds where there is no such runner.
func (p plan) unregister(ctx context.Context, reg *registration) error {
	switch {
	case p.pool != nil:
		return p.github.ScaleSets(p.req.Scope).RemoveNamed(ctx, reg.name)
	case reg.credential.runnerID == 0:
		return p.github.RemoveNamed(ctx, p.req.Scope, reg.name)
	}
	if err := p.github.Remove(ctx, p.req.Scope, reg.credential.runnerID); !errors.Is(err, runner.ErrNotFound) {
		return err
	}
	return nil
}

// registration is a runner's identity, and what has been made under it.
type registration struct {
	name       string
	arch       ec2.Arch
	made       time.Time
	download   runner.Download
	credential credential

	// machine has a Region once a launch call may have made it, and an ID once that is known.
	machine   cloud.Machine
	news      *subscription // of its last attempt; a poll may still answer after that has ended
	delivered bool          // its attempt succeeded
	cleanedUp bool          // a rollback has nothing left to do for it
	failure   error         // why a rollback could not end its machine
}

func (r *registration) seenOnline() bool { return r.news != nil && r.news.seenOnline.Load() }

// reusableFor is true after EC2 has clearly refused. Where a machine may exist, another registration is made.
func (r *registration) reusableFor(c ec2.Candidate) bool {
	return r.machine.Region == "" && r.arch == c.Kind.Arch && time.Since(r.made) < registrationLife
}

// registrar registers the runners of one launch.
type registrar struct {
	plan
	pace *rate.Limiter
	made *syncList[*registration]
}

func (r registrar) newRegistration(ctx context.Context, arch ec2.Arch) (*registration, error) {
	if err := r.pace.Wait(ctx); err != nil {
		return nil, err
	}
	req := r.req
	reg := &registration{name: runner.NewName(r.aws.Now()), arch: arch, download: r.downloads[arch]}
	r.made.add(reg) // before the call, so that a rollback finds a registration whose reply was lost

	err := waitOutOutage(ctx, req.Log, func() (err error) {
		if r.downloads[arch].Token != "" { // it is short-lived
			if reg.download, err = r.github.Download(ctx, req.Scope, archLabel(arch)); err != nil {
				return err
			}
		}
		reg.credential, err = r.register(ctx, reg.name)
		return err
	})
	if err != nil {
		reg.cleanedUp = req.ManyJobs
		return nil, blameAccess(err)
	}
	reg.made = time.Now()
	req.Log.Hide(cmp.Or(reg.credential.token, reg.credential.jitConfig))
	req.Log.Hide(reg.download.Token)
	return reg, nil
}

// largestRegistration takes as much room in user data as a real registration can.
func (p plan) largestRegistration(arch ec2.Arch, now time.Time) *registration {
	secret := noise(0, largestJIT)
	reg := &registration{name: runner.NewName(now), download: p.downloads[arch], credential: credential{jitConfig: secret}}
	if p.req.ManyJobs {
		reg.credential = credential{token: secret[:64]}
	}
	if reg.download.SHA256 == "" { // GitHub could not be asked
		reg.download = runner.Download{URL: "https://github.com/actions/runner", SHA256: strings.Repeat("0", 64)}
	}
	return reg
}

// noise is text that does not compress, and is the same for the same seed.
func noise(seed byte, length int) string {
	random := make([]byte, base64.StdEncoding.DecodedLen(length))
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(random) // it never fails
	return base64.StdEncoding.EncodeToString(random)
}

func archLabel(arch ec2.Arch) string {
	if arch == ec2.ARM {
		return "arm64"
	}
	return "x64"
}

// labels leaves out self-hosted and the like. With them, any waiting job of the
// scope could take the machine before its own job is queued.
func (p plan) labels(runnerName string) []string {
	return lo.UniqBy(slices.Concat([]string{p.label, runnerName}, p.req.ExtraLabels), strings.ToLower)
}
