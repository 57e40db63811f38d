package status

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/awserr"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/runner"
)

const (
	// heartbeat is how often a notice is written although nothing has changed. After silentAfter, its writer counts as gone.
	heartbeat, silentAfter = 20 * time.Second, 50 * time.Second
	// forgottenAfter is how far a parameter may trail the newest before it is taken for an earlier copy's leftover.
	forgottenAfter = 5 * time.Minute

	longestText, mostTexts, mostRuns = 700, 10, 50
	// envelopeBytes is room for all of a notice but its lists.
	envelopeBytes = 200
)

// A Notice is what one copy of serve says of itself. It is no stored data: nothing depends on it, and its format may change.
type Notice struct {
	At         time.Time `json:"at"`
	Stopped    bool      `json:"stopped,omitempty"`
	BudgetLeft *float64  `json:"budget_left_usd,omitempty"`
	Pools      []Pool    `json:"pools,omitempty"`
	Errors     []string  `json:"errors,omitempty"`
	Notes      []string  `json:"notes,omitempty"`
}

// Pool is what serve says of one pool.
type Pool struct {
	Name        string   `json:"name"`
	ExtraLabels []string `json:"labels,omitempty"`
	// LabelsUnknown lets any job that names the pool count as its own.
	LabelsUnknown bool     `json:"labels_unknown,omitempty"`
	Regions       []string `json:"regions"`
	MaxMachines   int      `json:"max_machines"`

	// Booting is how many machines are on their way. Any further job waits for the Reason, which is empty if nothing would hold it up.
	Booting int    `json:"booting,omitempty"`
	Reason  Reason `json:"reason,omitempty"`
	Detail  string `json:"detail,omitempty"`
	// PassedOver are the runs whose jobs GitHub does not give to the pool.
	PassedOver []int64 `json:"passed_over,omitempty"`
	// StalledSince is set once the pool has been unable to serve for long.
	StalledSince time.Time `json:"stalled_since,omitzero"`

	Scope    runner.Scope `json:"-"`
	ServedAt time.Time    `json:"-"` // zero where no notice has the pool
}

func parameterPath(scope runner.Scope) string {
	return "/runnerctl/status/" + strings.ReplaceAll(scope.String(), ":", "_") // SSM takes no colon before a port
}

// A Publisher writes one copy's notices. It is for one goroutine.
type Publisher struct {
	Cloud  *ec2.Client
	Region string
	Scope  runner.Scope

	written map[string]Notice // by the parameter's name
}

// Publish writes the parts of the notice that have changed, or are due for a heartbeat.
func (p *Publisher) Publish(ctx context.Context, n Notice) error {
	parts := map[string]Notice{}
	for name := range p.written {
		parts[name] = Notice{} // emptied, unless it is still needed
	}
	// Two copies may each have some of a scope's pools, and must not write over each other.
	whose := crc32.ChecksumIEEE([]byte(strings.Join(slices.Sorted(slices.Values(lo.Map(n.Pools, func(p Pool, _ int) string { return p.Name }))), " ")))
	for i, part := range n.split() {
		parts[fmt.Sprintf("%s/pools-%08x-%d", parameterPath(p.Scope), whose, i)] = part
	}
	// The parts that are in use come first, so that no pool is missing for a moment.
	names := slices.SortedFunc(maps.Keys(parts), func(a, b string) int { return cmp.Or(len(parts[b].Pools)-len(parts[a].Pools), strings.Compare(a, b)) })
	for _, name := range names {
		part, last := parts[name], p.written[name]
		isDue := p.Cloud.Now().Sub(last.At) >= heartbeat
		if part.At = last.At; reflect.DeepEqual(part, last) && !isDue {
			continue
		}
		part.At = p.Cloud.Now().Truncate(time.Second)
		if err := p.Cloud.PutParameter(ctx, p.Region, name, encode(part)); err != nil {
			return err
		}
		if p.written = lo.Assign(p.written, map[string]Notice{name: part}); len(part.Pools)+len(part.Errors)+len(part.Notes) == 0 {
			delete(p.written, name)
		}
	}
	return nil
}

// Withdraw leaves the parameters to the copy that has taken the pools over.
func (p *Publisher) Withdraw() { p.written = nil }

// split masks the notice, and packs it into parts that each fit a parameter.
func (n Notice) split() (parts []Notice) {
	room := 0
	partFor := func(item any) *Notice {
		size := len(encode(item)) + len(",")
		if size > room {
			parts, room = append(parts, Notice{Stopped: n.Stopped, BudgetLeft: n.BudgetLeft}), ec2.MaxParameterBytes-envelopeBytes
		}
		room -= size
		return &parts[len(parts)-1]
	}
	for _, pool := range n.Pools {
		pool.Detail, pool.PassedOver = publishable(pool.Detail), lo.Take(pool.PassedOver, mostRuns)
		if len(encode(pool)) > ec2.MaxParameterBytes-envelopeBytes {
			pool.ExtraLabels, pool.LabelsUnknown = nil, true
		}
		part := partFor(pool)
		part.Pools = append(part.Pools, pool)
	}
	for _, text := range lo.Take(n.Errors, mostTexts) {
		part := partFor(publishable(text))
		part.Errors = append(part.Errors, publishable(text))
	}
	for _, text := range lo.Take(n.Notes, mostTexts) {
		part := partFor(publishable(text))
		part.Notes = append(part.Notes, publishable(text))
	}
	return parts
}

// publishable also parts double braces, which SSM refuses as a reference to another parameter.
func publishable(text string) string {
	text = strings.ReplaceAll(report.Masked(text), "{{", "{ {")
	for most := longestText; len(encode(text)) > longestText; most /= 2 {
		text = ansi.Truncate(text, most-len("…")-len(`""`), "…")
	}
	return text
}

func encode(value any) string {
	data, _ := json.Marshal(value) // only plain structs come here
	return string(data)
}

// readNotices returns the parts that are published for the scope, newest first.
func readNotices(ctx context.Context, client *ec2.Client, regions []string, scope runner.Scope) ([]Notice, error) {
	values, errs := make([][]string, len(regions)), make([]error, len(regions))
	pace.Each(len(regions), func(i int) { values[i], errs[i] = client.Parameters(ctx, regions[i], parameterPath(scope)) })
	parts := lo.FilterMap(slices.Concat(values...), func(value string, _ int) (part Notice, readable bool) {
		readable = json.Unmarshal([]byte(value), &part) == nil
		return part, readable
	})
	// A copy that stops and its successor can write in the same second.
	slices.SortStableFunc(parts, func(a, b Notice) int {
		return cmp.Or(b.At.Compare(a.At), lo.Ternary(a.Stopped, 1, 0)-lo.Ternary(b.Stopped, 1, 0))
	})
	recent := lo.Filter(parts, func(part Notice, _ int) bool { return parts[0].At.Sub(part.At) < forgottenAfter })
	return recent, errors.Join(lo.Reject(errs, func(err error, _ int) bool { return awserr.IsClosedRegion(err) })...)
}
