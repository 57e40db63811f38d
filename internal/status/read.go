package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/samber/lo"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/cloud/ec2"
	"github.com/runnerctl/runnerctl/internal/awserr"
	"github.com/runnerctl/runnerctl/internal/ending"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/runner"
)

// readTimeout keeps one silent region from holding up the answer.
const readTimeout = 20 * time.Second

// hostedLabel matches the labels of GitHub's own machines.
var hostedLabel = regexp.MustCompile(`^(?i:ubuntu|windows|macos)-`)

// A Question says whose pools and jobs are meant. A repository's include its organization's pools.
type Question struct {
	GitHub  *runner.Client
	Cloud   *ec2.Client
	Scope   runner.Scope
	Regions []string

	// Queued are jobs that the caller has read. They count even if their run is out of the queue's sight.
	Queued []runner.Job
	// OnlyPool, where set, leaves the other pools out. If there is none of that name, GitHub is not asked.
	OnlyPool string
}

// A Report is the pools, and the jobs that wait for them.
type Report struct {
	At      time.Time
	Pools   []PoolReport
	Waiting []WaitingJob // oldest first
	// ForNoPool are the other jobs that wait for a self-hosted runner. Another fleet may be about to take them.
	ForNoPool []runner.Job

	// Of all the scope's machines, whether or not they are a pool's.
	Machines int
	Hourly   cloud.Total

	ServedAt   time.Time // when serve was last heard from; zero if never
	BudgetLeft *float64  // as serve last said
	// ServesErrors are what serve says is wrong. The Remarks are about this reading.
	ServesErrors []string
	report.Remarks

	noticesErr error
}

// PoolReport is one pool. Its Reason is that of the job which will wait longest or, with no job, what would hold one up.
type PoolReport struct {
	Pool
	Machines, Waiting int
	Hourly            cloud.Total
}

// Read reads serve's notices, EC2 and GitHub at once. What cannot be read is in the report.
func Read(ctx context.Context, q Question) Report {
	var (
		r      Report
		queue  Queue
		github sync.WaitGroup
	)
	readQueue := sync.OnceFunc(func() { github.Go(func() { queue = ReadQueue(ctx, q.GitHub, q.Scope, nil) }) })
	if q.OnlyPool == "" {
		readQueue()
	}
	machines, pools := r.readAWS(ctx, q)
	isMeant := func(pool string) bool { return q.OnlyPool == "" || strings.EqualFold(pool, q.OnlyPool) }
	if q.OnlyPool != "" && !slices.ContainsFunc(pools, func(p Pool) bool { return isMeant(p.Name) }) {
		return r
	}
	readQueue()
	prices, err := q.Cloud.Prices(ctx, cloud.Offers(lo.Filter(machines, func(m cloud.Machine, _ int) bool { return m.Billing() }))...)
	r.NoteError(err)
	github.Wait()

	r.Problem(errors.Join(queue.Problems...))
	r.Notes = append(r.Notes, queue.Notes...)
	queue.Waiting = lo.UniqBy(append(queue.Waiting, q.Queued...), func(job runner.Job) int64 { return job.ID })
	slices.SortFunc(queue.Waiting, oldestFirst)
	if r.ServedAt.IsZero() {
		pools = append(pools, poolsBySet(ctx, q, pools, queue.Waiting)...)
	}
	for i, p := range pools {
		if r.noticesErr != nil && p.ServedAt.IsZero() && p.Reason == NotServed {
			pools[i].Reason, pools[i].Detail = Error, "the reason is unknown, since serve's status cannot be read: "+r.noticesErr.Error()
		}
	}
	r.At = q.Cloud.Now()
	explained := Explain(ctx, q.GitHub, pools, queue.Waiting, r.At)
	r.Waiting = lo.Filter(explained, func(w WaitingJob, _ int) bool { return isMeant(w.Pool) })
	r.ForNoPool = lo.Filter(queue.Waiting, func(job runner.Job, _ int) bool {
		return !hostedLabel.MatchString(job.Labels[0]) && !slices.ContainsFunc(explained, func(w WaitingJob) bool { return w.ID == job.ID })
	})
	r.Machines, r.Hourly = burning(machines, prices)
	r.addPools(lo.Filter(pools, func(p Pool, _ int) bool { return isMeant(p.Name) }), machines, prices)
	return r
}

func (r *Report) addPools(pools []Pool, machines []cloud.Machine, prices cloud.Prices) {
	byPool := lo.GroupBy(machines, func(m cloud.Machine) [2]string { return [2]string{m.Scope, m.Pool} })
	for _, p := range pools {
		waiting := lo.Filter(r.Waiting, func(w WaitingJob, _ int) bool { return w.Pool == p.Name && w.Reason != Labels })
		// A job that GitHub passes over says nothing of the pool.
		if last, _, waits := lo.FindLastIndexOf(waiting, func(w WaitingJob) bool { return !slices.Contains(p.PassedOver, w.RunID) }); waits {
			p.Reason, p.Detail = last.Reason, last.Detail
		} else if p.Reason == MaxMachines && p.MaxMachines > 0 {
			p.Reason, p.Detail = "", ""
		}
		count, hourly := burning(byPool[[2]string{p.Scope.String(), p.Name}], prices)
		r.Pools = append(r.Pools, PoolReport{p, count, len(waiting), hourly})
	}
}

// PoolRegions returns the regions of the pools that a serve has published, for the scope or for its organization.
func PoolRegions(ctx context.Context, q Question) (regions []string) {
	ctx, cancel := context.WithTimeout(ctx, ec2.OptionalTimeout)
	defer cancel()
	for _, scope := range q.scopes() {
		notices, _ := readNotices(ctx, q.Cloud, q.Regions, scope)
		regions = lo.Union(regions, regionsOf(lo.FlatMap(notices, func(n Notice, _ int) []Pool { return n.Pools })))
	}
	return regions
}

func regionsOf(pools []Pool) []string {
	return lo.Uniq(lo.FlatMap(pools, func(p Pool, _ int) []string { return p.Regions }))
}

func burning(machines []cloud.Machine, prices cloud.Prices) (live int, hourly cloud.Total) {
	for _, m := range machines {
		if m.Billing() {
			hourly.Add(prices.Of(m.Offer()))
		}
	}
	return len(cloud.Listing{Machines: machines}.Live()), hourly
}

func (q Question) scopes() []runner.Scope {
	return lo.Uniq([]runner.Scope{q.Scope, q.Scope.Org()})
}

// readAWS returns the scopes' machines, ended ones too, and the pools that a notice or a machine names.
func (r *Report) readAWS(ctx context.Context, q Question) (machines []cloud.Machine, pools []Pool) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	var (
		scopes        = q.scopes()
		notices, errs = make([][]Notice, len(scopes)), make([]error, len(scopes))
		ssm           sync.WaitGroup
	)
	for i, scope := range scopes {
		ssm.Go(func() { notices[i], errs[i] = readNotices(ctx, q.Cloud, q.Regions, scope) })
	}
	listed, err := q.Cloud.List(ctx, q.Regions, cloud.Query{})
	ssm.Wait()
	r.noticesErr = cmp.Or(errs...)
	r.Problem(errors.Join(awserr.Distinct(err, r.noticesErr)...))
	for i, scope := range scopes {
		pools = append(pools, r.addNotices(scope, notices[i], q.Cloud.Now())...)
	}
	further, err := q.Cloud.List(ctx, lo.Without(regionsOf(pools), q.Regions...), cloud.Query{})
	r.Problem(err)

	for _, scope := range scopes {
		ours := lo.Filter(slices.Concat(listed.Machines, further.Machines), func(m cloud.Machine, _ int) bool { return m.Managed() && m.Scope == scope.String() })
		machines, pools = append(machines, ours...), withPoolsOf(ours, pools, scope, q)
	}
	slices.SortStableFunc(pools, func(a, b Pool) int { return strings.Compare(a.Name, b.Name) })
	return machines, pools
}

// addNotices takes each pool from the newest notice that has it.
func (r *Report) addNotices(scope runner.Scope, notices []Notice, now time.Time) (pools []Pool) {
	for _, n := range notices {
		r.ServedAt = cloud.Later(r.ServedAt, n.At)
		silence := ""
		isSilent := n.Stopped || now.Sub(n.At) > silentAfter
		switch {
		case isSilent && !notices[0].Stopped && now.Sub(notices[0].At) <= silentAfter:
			silence = "the serve that runs lacks this pool, and the one that had it was last heard from at " + report.Time(n.At)
		case n.Stopped:
			silence = "serve was stopped at " + report.Time(n.At) + ": start it again"
		case isSilent:
			silence = "serve has not been heard from since " + report.Time(n.At) + ": see that it runs, and can reach AWS"
		default:
			r.ServesErrors, r.Notes, r.BudgetLeft = lo.Union(r.ServesErrors, n.Errors), lo.Union(r.Notes, n.Notes), cmp.Or(r.BudgetLeft, n.BudgetLeft)
		}
		for _, p := range n.Pools {
			if p.Scope, p.ServedAt = scope, n.At; silence != "" {
				p.Booting, p.PassedOver, p.StalledSince, p.Reason, p.Detail = 0, nil, time.Time{}, NotServed, silence
			}
			pools = append(pools, p)
		}
	}
	pools = lo.UniqBy(pools, func(p Pool) string { return p.Name })
	for _, p := range pools {
		if p.Reason == Error {
			r.ServesErrors = lo.Union(r.ServesErrors, []string{p.Detail})
		}
	}
	return pools
}

// withPoolsOf goes by a pool's machines where no notice has the pool, or where they were launched long after the last notice.
func withPoolsOf(machines []cloud.Machine, pools []Pool, scope runner.Scope, q Question) []Pool {
	isServed := slices.ContainsFunc(pools, func(p Pool) bool { return p.Scope == scope && p.Reason != NotServed })
	for name, its := range lo.GroupBy(machines, func(m cloud.Machine) string { return m.Pool }) {
		slices.SortFunc(its, func(a, b cloud.Machine) int { return b.Created.Compare(a.Created) })
		i := slices.IndexFunc(pools, func(p Pool) bool { return p.Scope == scope && p.Name == name })
		switch p := poolByMachines(its, scope, q); {
		case name == "":
		case i >= 0 && its[0].Created.Sub(pools[i].ServedAt) > silentAfter:
			pools[i] = p
		case i < 0 && !isServed:
			pools = append(pools, p)
		case i < 0 && len(cloud.Listing{Machines: its}.Live()) > 0:
			p.Booting, p.Reason, p.Detail = 0, NotServed, "the pools file that serve has lacks this pool"
			pools = append(pools, p)
		}
	}
	return pools
}

// poolByMachines takes the newest machine first.
func poolByMachines(machines []cloud.Machine, scope runner.Scope, q Question) Pool {
	p := unpublished(Pool{Name: machines[0].Pool, LabelsUnknown: true, MaxMachines: machines[0].PoolLimit, Scope: scope}, q)
	live := cloud.Listing{Machines: machines}.Live()
	p.Booting = lo.CountBy(live, func(m cloud.Machine) bool {
		return m.Run.ID == 0 && m.Claimed.IsZero() && q.Cloud.Now().Sub(m.Created) < m.BootTimeout
	})
	sinceLastJob := lo.TakeWhile(machines, func(m cloud.Machine) bool { return m.Run.ID == 0 })
	if failed, found := lo.Find(sinceLastJob, func(m cloud.Machine) bool { return m.Ended == ending.Rollback }); found {
		p.Reason, p.Detail = FailedBoots, "a machine failed to boot: `runnerctl why "+failed.ID+"` gives the cause"
	} else if p.MaxMachines > 0 && len(live) >= p.MaxMachines {
		p.Reason, p.Detail = MaxMachines, FullDetail(p.MaxMachines)
	}
	return p
}

// FullDetail explains the reason MaxMachines.
func FullDetail(maxMachines int) string {
	if maxMachines == 0 {
		return "the pool is paused: its max-machines is 0"
	}
	return fmt.Sprintf("the pool is at its max-machines of %d: wait for a machine to end, or raise that", maxMachines)
}

func unpublished(p Pool, q Question) Pool {
	p.Reason, p.Detail = NotServed, fmt.Sprintf("no serve has published its status in %s: start one, or give its first region with --region, "+
		"or apply terraform/serve again so that it may", strings.Join(q.Regions, " or "))
	return p
}

// poolsBySet is for a scope of which nothing is published. It takes any scale set that a queued job names for a pool.
func poolsBySet(ctx context.Context, q Question, known []Pool, queued []runner.Job) (pools []Pool) {
	others := otherFleets{github: q.GitHub}
	for _, job := range queued {
		for _, scope := range q.scopes() {
			if _, found := poolOf(slices.Concat(known, pools), job); found || hostedLabel.MatchString(job.Labels[0]) {
				break
			}
			if p, found := others.setFor(ctx, scope, job, job.Labels); found {
				pools = append(pools, unpublished(p, q))
			}
		}
	}
	return pools
}
