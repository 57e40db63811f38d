package launch

import (
	"context"
	"fmt"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/guest"
	"github.com/runnerctl/runnerctl/internal/input"
)

const (
	uploadTimeout = 20 * time.Second
	// longestPresignedURL is mostly the token of a role's session.
	longestPresignedURL = 2500
)

// record is made anew for each attempt, so that time spent on refusals is not taken from the machine's life.
func (p plan) record(c ec2.Candidate, reg *registration, now time.Time) cloud.Record {
	now = now.Truncate(time.Second)
	r := cloud.Record{
		Scope:       p.req.Scope.String(),
		Runner:      reg.name,
		RunnerID:    reg.credential.runnerID,
		Label:       p.label,
		ManyJobs:    p.req.ManyJobs,
		Shared:      p.req.Shared(),
		Run:         p.req.Workflow.attempt(),
		StartJob:    p.startJob,
		Retries:     p.req.Retries,
		OnOOM:       p.req.OnOOM,
		Shape:       p.req.Shape,
		Created:     now,
		Deadline:    p.deadline(c, now),
		BootTimeout: c.BootTimeout,
		IdleTimeout: p.req.IdleTimeout,

		FromPool:      p.req.Pool,
		HoldOnFailure: p.req.Guest.HoldOnFailure,
	}
	if p.pool != nil {
		r.Pool, r.ScaleSet, r.PoolLimit, r.PoolSettings = p.label, p.pool.ScaleSet, p.pool.Limit, p.req.PoolDigest()
	}
	if r.Deadline.Equal(c.Until) {
		p.req.Log.Note("the deadline is brought forward to when EC2 ends the machines of %s", c.Reservation)
	}
	return r
}

// userData uploads the machine's bundle, if that does not fit.
func (p plan) userData(ctx context.Context, c ec2.Candidate, reg *registration, r cloud.Record) ([]byte, error) {
	var (
		upload    guest.Upload
		uploadErr error
	)
	if p.req.Bucket != nil {
		upload = func(bundle []byte) (url string, _ error) {
			ctx, cancel := context.WithTimeout(ctx, uploadTimeout)
			defer cancel()
			url, uploadErr = p.req.Bucket.ShareBundle(ctx, bundle, r.Created, r.BootTimeout)
			p.req.Log.Hide(url)
			return url, uploadErr
		}
	}
	data, err := guest.Render(p.guestConfig(c, reg, r), upload)
	switch {
	case err != nil && uploadErr != nil:
		return nil, blameAccess(fmt.Errorf("the boot, with its options and --pre-runner-script, does not fit in the user data, and needs the bucket: %w", err))
	case err != nil:
		return nil, input.Mistake(err)
	case data.UsageLeftOut != nil:
		p.req.Log.Note("jobs get no usage figures, which do not fit: %v", data.UsageLeftOut)
	}
	return data.Gzipped, nil
}

// checkUserData renders the user data around placeholders for the registration and the bundle's address.
func (p plan) checkUserData(now time.Time) (guest.UserData, error) {
	c := ec2.Candidate{Kind: ec2.InstanceType{Arch: ec2.X86}, BootTimeout: cloud.DefaultBootTimeout}
	if len(p.candidates) > 0 {
		c = p.candidates[0]
	}
	var upload guest.Upload
	if p.req.Bucket != nil {
		upload = func([]byte) (string, error) { return noise(1, longestPresignedURL), nil }
	}
	reg := p.largestRegistration(c.Kind.Arch, now)
	data, err := guest.Render(p.guestConfig(c, reg, p.record(c, reg, now)), upload)
	if err != nil {
		return data, input.Mistake(err)
	}
	return data, nil
}

func (p plan) guestConfig(c ec2.Candidate, reg *registration, r cloud.Record) guest.Config {
	config := guest.Config{
		Guest:       p.req.Guest,
		RunnerName:  reg.name,
		JITConfig:   reg.credential.jitConfig,
		Download:    reg.download,
		Deadline:    r.Deadline,
		Launched:    r.Created,
		BootTimeout: r.BootTimeout,
		IdleTimeout: r.IdleTimeout,
	}
	if !config.SkipGPUCheck {
		config.GPUs = c.Kind.GPUs
	}
	if token := reg.credential.token; token != "" {
		config.Registration = &guest.Registration{URL: p.req.ServerURL + "/" + p.req.Scope.Name(), Token: token, Group: p.group.Name, Labels: p.labels(reg.name)}
	}
	return config
}
