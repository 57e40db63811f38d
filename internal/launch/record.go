package launch

import (
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/guest"
)

// record is made anew for each attempt, so that time spent on refusals is not taken from the machine's life.
func (p plan) record(c Candidate, reg *registration, now time.Time) cloud.Record {
	now = now.Truncate(time.Second)
	r := cloud.Record{
		Scope:       p.req.Scope.String(),
		Runner:      reg.name,
		RunnerID:    reg.credential.runnerID,
		Label:       p.label,
		ManyJobs:    p.req.ManyJobs,
		Shared:      p.req.Shared(),
		Run:         p.req.Workflow.attemptURL(),
		StartJob:    p.startJob,
		Retries:     p.req.Retries,
		OnOOM:       p.req.OnOOM,
		Shape:       p.req.Shape,
		Created:     now,
		Deadline:    now.Add(p.req.MaxLifetime).Truncate(time.Second),
		BootTimeout: c.BootTimeout,
		IdleTimeout: p.req.IdleTimeout,

		FromPool:      p.req.FromPool,
		HoldOnFailure: p.req.Guest.HoldOnFailure,
	}
	if p.pool != nil {
		r.Pool, r.ScaleSet, r.PoolLimit = p.label, p.pool.ScaleSet, p.pool.Limit
	}
	if !c.Until.IsZero() && c.Until.Before(r.Deadline) {
		p.req.Log.Note("the deadline is brought forward to when EC2 ends the machines of %s", c.Reservation)
		r.Deadline = c.Until
	}
	return r
}

func (p plan) userData(c Candidate, reg *registration, r cloud.Record) ([]byte, error) {
	g, download := p.req.Guest, reg.download
	config := guest.Config{
		RunnerName:      reg.name,
		JITConfig:       reg.credential.jitConfig,
		Download:        guest.Download{URL: download.URL, SHA256: download.SHA256, Version: download.Version, Token: download.Token},
		Deadline:        r.Deadline,
		Launched:        r.Created,
		BootTimeout:     r.BootTimeout,
		IdleTimeout:     r.IdleTimeout,
		StopNotice:      g.StopNotice,
		StallTimeout:    g.StallTimeout,
		SwapMiB:         g.SwapMiB,
		User:            g.User,
		PreRunnerScript: g.PreRunnerScript,
		Proxy:           g.Proxy,
		NoProxy:         g.NoProxy,
		Scratch:         g.Scratch,
		Pull:            g.Pull,
		NoUsage:         g.NoUsage,
		HoldOnFailure:   g.HoldOnFailure,
	}
	if !g.SkipGPUCheck {
		config.GPUs = c.Kind.GPUs
	}
	if token := reg.credential.token; token != "" {
		config.Registration = &guest.Registration{URL: p.req.ServerURL + "/" + p.req.Scope.Name(), Token: token, Group: p.group.Name, Labels: p.labels(reg.name)}
	}
	data, err := guest.UserData(config)
	if err != nil {
		return nil, &InputError{err}
	}
	// A plan's placeholder for a registration is larger than a real one, so it is no ground for this note.
	if !g.NoUsage && !reg.made.IsZero() && !guest.UsageFits(config) {
		p.req.Log.Note("jobs get no usage figures, since --pre-runner-script leaves no room for them in the user data: shorten it, or pass --usage=false")
	}
	return data, nil
}
