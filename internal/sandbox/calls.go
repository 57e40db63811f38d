package sandbox

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// A Service is one of GitHub's, or an AWS service by its IAM prefix.
type Service string

// The simulated services.
const (
	GitHub        Service = "github"
	ScaleSets     Service = "scalesets" // GitHub's too, but on other hosts and outside its rate limits
	EC2           Service = "ec2"
	SSM           Service = "ssm"
	STS           Service = "sts"
	Scheduler     Service = "scheduler"
	Pricing       Service = "pricing"
	CloudWatch    Service = "cloudwatch"
	ServiceQuotas Service = "servicequotas"
)

// A Call is one request. The fields from Time on are empty in a Before hook.
type Call struct {
	Service Service
	Op      string   // AWS's action, or a name from githubRoutes or setRoutes; empty for a path that GitHub lacks
	Write   bool     // it asks for a change; a dry run and the minting of an App's token do not
	Region  string   // AWS only
	Scope   string   // GitHub only: acme/ml or acme, in lower case
	URL     string   // GitHub only: path and query
	Page    int      // GitHub only: the page asked for, from 1
	Targets []string // the instance, runner, run or job ids that it names, or a schedule's or new runner's name
	TagKeys []string // those that CreateTags would write
	Caller  string   // the token or access key id

	Time   time.Time
	Status int    // 0 if it was dropped unanswered
	Code   string // AWS's error code
	Lost   bool   // no reply reached the caller
}

func (c Call) String() string {
	words := slices.Concat([]string{string(c.Service) + ":" + c.Op, c.Region + c.Scope}, c.Targets, []string{fmt.Sprint(c.Status), c.Code})
	return strings.TrimSpace(strings.Join(words, " "))
}

// A Match selects calls. An empty field matches anything. An Op that no service has panics, so that a typing
// mistake cannot leave a test checking nothing.
type Match struct {
	Service Service
	Op      string
	Region  string
	Scope   string
	Target  string
	TagKey  string
	Page    int
	Writes  bool // only calls that ask for a change
}

func (m Match) matches(c Call) bool {
	return wants(m.Service, c.Service) && wants(m.Op, c.Op) && wants(m.Region, c.Region) && wants(m.Page, c.Page) &&
		wants(strings.ToLower(m.Scope), c.Scope) && wants(m.Writes, c.Write) &&
		(m.Target == "" || slices.Contains(c.Targets, m.Target)) && (m.TagKey == "" || slices.Contains(c.TagKeys, m.TagKey))
}

// wants reports whether got is what was wanted, if anything was.
func wants[T comparable](want, got T) bool {
	var anything T
	return want == anything || want == got
}

func (m Match) mustBeKnown() {
	_, known := awsOps[m.Op]
	known = known || slices.ContainsFunc(setRoutes, func(r setRoute) bool { return r.op == m.Op })
	if m.Op != "" && !known && !slices.ContainsFunc(githubRoutes, func(r githubRoute) bool { return r.op == m.Op }) {
		panic(fmt.Sprintf("sandbox: no operation is named %q; see githubRoutes, setRoutes and awsOps", m.Op))
	}
}

// Calls is a log, oldest first.
type Calls []Call

// Calls returns every call since the world began, or since ResetCalls.
func (w *World) Calls() Calls {
	defer w.lock()()
	return slices.Clone(w.calls)
}

// ResetCalls empties the log.
func (w *World) ResetCalls() {
	defer w.lock()()
	w.calls = nil
}

// Where returns the calls that match.
func (calls Calls) Where(m Match) Calls {
	m.mustBeKnown()
	var found Calls
	for _, c := range calls {
		if m.matches(c) {
			found = append(found, c)
		}
	}
	return found
}

// Count counts the calls that match.
func (calls Calls) Count(m Match) int { return len(calls.Where(m)) }

// Writes returns the calls that asked for a change, granted or not.
func (calls Calls) Writes() Calls { return calls.Where(Match{Writes: true}) }

// Ops lists the operations' names.
func (calls Calls) Ops() []string {
	var ops []string
	for _, c := range calls {
		ops = append(ops, c.Op)
	}
	return ops
}

type moment int

const (
	beforeCall moment = iota
	afterCall
)

type hook struct {
	when  moment
	match Match
	once  bool
	do    func(Call)
}

// Before runs do ahead of each matching call. It may use the world, and it may block. If it cancels the caller's
// context, a call through Transport has no effect.
func (w *World) Before(m Match, do func(Call)) (remove func()) {
	return w.addHook(&hook{beforeCall, m, false, do})
}

// After runs do once each matching call has had its effect, before the reply is sent. It may use the world.
func (w *World) After(m Match, do func(Call)) (remove func()) {
	return w.addHook(&hook{afterCall, m, false, do})
}

// BeforeNext is Before, for one call only.
func (w *World) BeforeNext(m Match, do func(Call)) { w.addHook(&hook{beforeCall, m, true, do}) }

// AfterNext is After, for one call only.
func (w *World) AfterNext(m Match, do func(Call)) { w.addHook(&hook{afterCall, m, true, do}) }

func (w *World) addHook(h *hook) (remove func()) {
	h.match.mustBeKnown()
	return enlist(w, &w.hooks, h)
}

func (w *World) runHooks(when moment, c Call) {
	var due []*hook
	unlock := w.lock()
	w.hooks = slices.DeleteFunc(w.hooks, func(h *hook) bool {
		if h.when != when || !h.match.matches(c) {
			return false
		}
		due = append(due, h)
		return h.once
	})
	unlock()
	for _, h := range due {
		h.do(c)
	}
}

// enlist adds item to one of the world's lists, and returns what takes it out again.
func enlist[T comparable](w *World, list *[]T, item T) (remove func()) {
	defer w.lock()()
	*list = append(*list, item)
	return func() {
		defer w.lock()()
		*list = without(*list, item)
	}
}

func without[T comparable](list []T, item T) []T {
	if i := slices.Index(list, item); i >= 0 {
		return slices.Delete(list, i, i+1)
	}
	return list
}
