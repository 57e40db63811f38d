package ledger

import (
	"cmp"
	"strings"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/runner"
)

// Entry is what is known about one machine. It is stored data: a field may be added, but none may change its meaning.
type Entry struct {
	Schema   int       `json:"schema"`
	ID       string    `json:"id"`
	Recorded time.Time `json:"recorded_at"`

	Region string       `json:"region"`
	Zone   string       `json:"zone,omitempty"`
	Type   string       `json:"type"`
	Market cloud.Market `json:"market"`
	Prices

	Scope    string `json:"scope"`
	Repo     string `json:"repo,omitempty"`
	Workflow string `json:"workflow,omitempty"`
	Actor    string `json:"actor,omitempty"`
	Pool     string `json:"pool,omitempty"`
	Served   bool   `json:"served,omitempty"` // `serve` launched it
	Runner   string `json:"runner,omitempty"`
	Label    string `json:"label,omitempty"`
	Owner
	Claim *Owner `json:"claim,omitempty"` // the later start that took it over

	Tags      map[string]string `json:"tags,omitempty"`      // the user's own
	Handovers []Handover        `json:"handovers,omitempty"` // oldest first

	Requested time.Time `json:"requested_at,omitzero"` // when `start` began
	Launched  time.Time `json:"launched_at"`
	Online    time.Time `json:"online_at,omitzero"`
	Alive     time.Time `json:"alive_at,omitzero"`   // it was still running then
	Claimed   time.Time `json:"claimed_at,omitzero"` // a claim or a warm lease last restarted its idle timeout
	Stopped   time.Time `json:"stopped_at,omitzero"` // somebody stopped it, and it has not been seen running since
	Deadline  time.Time `json:"deadline,omitzero"`
	HoldUntil time.Time `json:"hold_until,omitzero"`

	ManyJobs      bool    `json:"many_jobs,omitempty"`
	Shared        bool    `json:"shared,omitempty"`
	BootTimeout   Seconds `json:"boot_timeout_s,omitempty"`
	IdleTimeout   Seconds `json:"idle_timeout_s,omitempty"`
	HoldOnFailure Seconds `json:"hold_on_failure_s,omitempty"`

	End *End `json:"end,omitempty"` // nil while the entry is open
}

// Prices are in US dollars an hour. Nil is unknown.
type Prices struct {
	Hourly   *float64 `json:"hourly_usd"`
	OnDemand *float64 `json:"on_demand_hourly_usd,omitempty"` // of a spot machine's type
	Disk     *float64 `json:"disk_hourly_usd,omitempty"`
	Address  *float64 `json:"address_hourly_usd,omitempty"`
}

// Owner is a run that a machine served, and what a retry of that run needs.
type Owner struct {
	Run      string `json:"run,omitempty"`
	StartJob int64  `json:"start_job,omitempty"`
	Retries  int    `json:"retries,omitempty"`
	OnOOM    string `json:"on_oom,omitempty"`
}

// Seconds is a length of time as it is stored.
type Seconds int64

// Duration converts it.
func (s Seconds) Duration() time.Duration { return time.Duration(s) * time.Second }

// End is how a machine ended.
type End struct {
	At        time.Time  `json:"at"`
	From      TimeSource `json:"time_from"`
	Estimated bool       `json:"estimated"`
	Noticed   time.Time  `json:"noticed_at"` // when it was first found to have ended

	Reason      string `json:"reason,omitempty"`       // what runnerctl recorded, if it ended the machine
	StateReason string `json:"state_reason,omitempty"` // EC2's code
	Cause       string `json:"cause,omitempty"`

	Jobs       []Job     `json:"jobs,omitempty"`     // oldest first
	AllJobs    bool      `json:"all_jobs,omitempty"` // it ran no others
	LastWorked time.Time `json:"last_worked_at,omitzero"`

	GPUPercent *float64 `json:"gpu_percent,omitempty"` // how busy its last job kept its GPUs
	Console    *Console `json:"console,omitempty"`
	// Examined is set once nothing more can be learned, since the console has been read or never will be.
	Examined bool `json:"examined,omitempty"`
}

// Job is a job that a machine ran.
type Job struct {
	Name       string            `json:"name"`
	URL        string            `json:"url,omitempty"`
	Conclusion runner.Conclusion `json:"conclusion,omitempty"` // empty if it was in progress at the machine's end
	Queued     time.Time         `json:"queued_at,omitzero"`
	Started    time.Time         `json:"started_at"`
	Completed  time.Time         `json:"completed_at,omitzero"`
}

// FromMachine returns what EC2 and the tags say about a machine, apart from its end.
func FromMachine(m *cloud.Machine) Entry {
	e := Entry{
		Schema: Schema, ID: m.ID, Region: m.Region, Zone: m.Zone, Type: m.Type, Market: cmp.Or(m.Market, cloud.OnDemand),
		Scope: m.Scope, Pool: cmp.Or(m.Pool, m.FromPool), Served: m.Pool != "", Runner: m.Runner, Label: m.Label,
		Owner:    Owner{m.Run.String(), m.StartJob, m.Retries, m.OnOOM},
		Launched: cmp.Or(m.Launched, m.Created).UTC(), Deadline: m.Deadline.UTC(), HoldUntil: m.HoldUntil.UTC(),
		Claimed: m.Claimed.UTC(), Tags: userTags(m), ManyJobs: m.ManyJobs, Shared: m.Shared,
		BootTimeout: Seconds(m.BootTimeout.Seconds()), IdleTimeout: Seconds(m.IdleTimeout.Seconds()), HoldOnFailure: Seconds(m.HoldOnFailure.Seconds()),
	}
	if c := m.Claim; c.Run.ID != 0 {
		e.Claim = &Owner{c.Run.String(), c.StartJob, c.Retries, c.OnOOM}
		if c.Run.ID != m.Run.ID && !m.Claimed.IsZero() {
			e.Handovers = []Handover{handoverTo(c.Run.RunRef, m.Claimed)}
		}
	}
	if m.State == cloud.Stopped {
		e.Stopped = m.Halted.UTC()
	}
	if m.Run.ID != 0 {
		e.Repo = m.Run.Repo.Name()
	} else if scope, _ := runner.ParseScope(m.Scope); !scope.IsOrg() {
		e.Repo = scope.Name()
	}
	if m.State == cloud.Running && m.PublicIP == "" {
		e.Address = new(0.0)
	} else if m.PublicIP != "" {
		e.Address = new(AddressHourly)
	}
	return e
}

// userTags leaves out the tags that AWS and runnerctl write.
func userTags(m *cloud.Machine) map[string]string {
	tags := map[string]string{}
	for _, t := range m.Tags {
		if !strings.HasPrefix(t.Key, "runnerctl:") && !strings.HasPrefix(t.Key, "aws:") && t != (cloud.Tag{Key: "Name", Value: m.Runner}) {
			tags[t.Key] = t.Value
		}
	}
	return tags
}

// SeenAt is the entry of a machine that EC2 listed at that time.
func SeenAt(m *cloud.Machine, listed time.Time) Entry {
	e := FromMachine(m)
	e.Alive = cmp.Or(e.Stopped, listed)
	return e
}

// Machine returns what the entry knows of a machine that EC2 has forgotten.
func (e *Entry) Machine() cloud.Machine {
	m := cloud.Machine{
		Format: cloud.Format, ID: e.ID, Region: e.Region, Zone: e.Zone, Type: e.Type, Market: e.Market, State: cloud.Terminated, Launched: e.Launched,
		Record: cloud.Record{
			Scope: e.Scope, Runner: e.Runner, Label: e.Label, ManyJobs: e.ManyJobs, Shared: e.Shared,
			Run: runner.ParseRunURL(e.Run), StartJob: e.StartJob, Retries: e.Retries, OnOOM: e.OnOOM,
			Created: e.Launched, Deadline: e.Deadline, HoldUntil: e.HoldUntil,
			BootTimeout: e.BootTimeout.Duration(), IdleTimeout: e.IdleTimeout.Duration(), HoldOnFailure: e.HoldOnFailure.Duration(),
		},
	}
	if e.Served {
		m.Pool = e.Pool
	} else {
		m.FromPool = e.Pool
	}
	if c := e.Claim; c != nil {
		m.Claim = cloud.Claim{Run: runner.ParseRunURL(c.Run), StartJob: c.StartJob, Retries: c.Retries, OnOOM: c.OnOOM}
	}
	if end := e.End; end != nil {
		m.Ended, m.StateReason = end.Reason, end.StateReason
		m.TagsLost = end.Reason == "" && end.StateReason == cloud.TerminatedByCall
		if end.From.certainty() == exact {
			m.Halted = end.At
		}
	}
	return m
}

// RunURL is where to read about the machine's latest work: its run, or else its last job.
func (e *Entry) RunURL() string {
	if n := len(e.Handovers); n > 0 {
		return e.Handovers[n-1].Run
	}
	last, _ := e.lastJob()
	return cmp.Or(e.Run, last.URL)
}
