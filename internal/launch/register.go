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

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/scaleset"
	"github.com/runnerctl/runnerctl/runner"
)

const (
	// registrationLife is how long an unused registration is trusted. GitHub names no
	// figure, and people have seen one lapse after five minutes.
	registrationLife = 2 * time.Minute
	// largestJIT is a little more than the largest configuration that people report.
	largestJIT = 4608
)

type registry interface {
	Download(ctx context.Context, scope runner.Scope, arch string) (runner.Download, error)
	Register(context.Context, runner.Scope, runner.Registration) (runner.JIT, error)
	RegistrationToken(context.Context, runner.Scope) (string, error)
	RemoveNamed(ctx context.Context, scope runner.Scope, name string) error
	ScaleSets(runner.Scope) *scaleset.Client
}

// credential is what lets a machine's runner connect.
type credential struct {
	runnerID  int64
	jitConfig string
	token     string
}

// A registrationForm is one of GitHub's ways to register a runner. It may be repeated for the same name.
type registrationForm interface {
	register(context.Context, runner.Scope, runner.Registration) (credential, error)
	// remove succeeds where there is no such runner. The id is 0 where it is not known.
	remove(ctx context.Context, scope runner.Scope, id int64, name string) error
}

func (p plan) registrationForm(github GitHub) registrationForm {
	switch {
	case p.pool != nil:
		return inScaleSet{github, p.pool.ScaleSet}
	case p.req.ManyJobs:
		return byToken{justInTime{github}}
	}
	return justInTime{github}
}

// justInTime registers a runner for one job, before its machine exists.
type justInTime struct{ github GitHub }

func (f justInTime) register(ctx context.Context, scope runner.Scope, r runner.Registration) (credential, error) {
	jit, err := f.github.Register(ctx, scope, r)
	return credential{runnerID: jit.RunnerID, jitConfig: jit.Config}, err
}

func (f justInTime) remove(ctx context.Context, scope runner.Scope, id int64, name string) error {
	if id == 0 {
		return f.github.RemoveNamed(ctx, scope, name)
	}
	if err := f.github.Remove(ctx, scope, id); !errors.Is(err, runner.ErrNotFound) {
		return err
	}
	return nil
}

// inScaleSet registers a runner for one job of a pool. The scale set has the labels and the group.
type inScaleSet struct {
	github registry
	setID  int64
}

func (f inScaleSet) register(ctx context.Context, scope runner.Scope, r runner.Registration) (credential, error) {
	id, config, err := f.github.ScaleSets(scope).Register(ctx, f.setID, r.Name)
	return credential{runnerID: id, jitConfig: config}, err
}

func (f inScaleSet) remove(ctx context.Context, scope runner.Scope, _ int64, name string) error {
	return f.github.ScaleSets(scope).RemoveNamed(ctx, name)
}

// byToken lets the machine register itself, for many jobs.
type byToken struct{ justInTime }

func (f byToken) register(ctx context.Context, scope runner.Scope, _ runner.Registration) (credential, error) {
	token, err := f.github.RegistrationToken(ctx, scope)
	return credential{token: token}, err
}

// registration is a runner's identity, and what has been made under it.
type registration struct {
	name       string
	arch       cloud.Arch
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

// reusableFor is true after the cloud has clearly refused. Where a machine may exist, another registration is made.
func (r *registration) reusableFor(c Candidate) bool {
	return r.machine.Region == "" && r.arch == c.Kind.Arch && time.Since(r.made) < registrationLife
}

// registrar registers the runners of one launch.
type registrar struct {
	plan   plan
	github GitHub
	pace   *rate.Limiter
	now    func() time.Time
	made   *syncList[*registration]
}

func (r registrar) register(ctx context.Context, arch cloud.Arch) (*registration, error) {
	if err := r.pace.Wait(ctx); err != nil {
		return nil, err
	}
	req, form := r.plan.req, r.plan.registrationForm(r.github)
	reg := &registration{name: runner.NewName(r.now()), arch: arch, download: r.plan.downloads[arch]}
	r.made.add(reg) // before the call, so that a rollback finds a registration whose reply was lost

	err := waitOutOutage(ctx, req.Log, func() (err error) {
		if r.plan.downloads[arch].Token != "" { // it is short-lived
			if reg.download, err = r.github.Download(ctx, req.Scope, archLabel(arch)); err != nil {
				return err
			}
		}
		reg.credential, err = form.register(ctx, req.Scope, runner.Registration{Name: reg.name, Labels: r.plan.labels(reg.name), GroupID: r.plan.group.ID})
		return err
	})
	if err != nil {
		reg.cleanedUp = req.ManyJobs
		return nil, blameAccess(err)
	}
	reg.made = time.Now()
	req.Log.hide(cmp.Or(reg.credential.token, reg.credential.jitConfig))
	req.Log.hide(reg.download.Token)
	return reg, nil
}

// largestRegistration takes as much room in user data as a real registration can.
func (p plan) largestRegistration(arch cloud.Arch, now time.Time) *registration {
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

func archLabel(arch cloud.Arch) string {
	if arch == cloud.ARM {
		return "arm64"
	}
	return "x64"
}

// labels leaves out self-hosted and the like. With them, any waiting job of the
// scope could take the machine before its own job is queued.
func (p plan) labels(runnerName string) []string {
	var labels []string
	for _, label := range slices.Concat([]string{p.label, runnerName}, p.req.ExtraLabels) {
		if !slices.ContainsFunc(labels, func(other string) bool { return strings.EqualFold(other, label) }) {
			labels = append(labels, label)
		}
	}
	return labels
}
