package sandbox

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Presence is how a machine's runner stands when the machine is added.
type Presence int

// The ways that a runner can stand.
const (
	RunnerOnline      Presence = iota
	RunnerOffline              // it was online once
	RunnerNeverOnline          // registered, and still to connect; with Many, still to register
	RunnerGone                 // removed
)

// MachineSpec describes a machine of runnerctl's. The zero value was started outside any workflow half an hour ago,
// and is online and idle.
type MachineSpec struct {
	Scope    string        // acme/ml or acme; the run's repository, or the default one
	Run      *Run          // the run that started it; with none it is shared
	Age      time.Duration // 30m
	Deadline time.Duration // from now, so negative if overdue; by default 6h30m from its creation

	Runner  Presence
	Working bool // job "train" of Run is in progress on it; a Run is made if there is none

	Pool        *ScaleSet // serve launched it for this set, with a limit of 10; its run tag is then that of its job
	Label       string
	ExtraLabels []string // these make it shared
	Shared      bool
	Many        bool // --jobs many: its runner is not ephemeral, and has no id in the tags
	StartJob    *Job
	Retries     int
	BootTimeout time.Duration // 10m
	IdleTimeout time.Duration // 15m
	Tags        Tags          // laid over the others; an empty value removes the tag

	Region string
	Zone   string
	Type   string // g4dn.xlarge
	Market Market
}

// AddMachine adds a running instance with format 1 tags, and its runner.
func (w *World) AddMachine(spec MachineSpec) *Instance {
	defer w.lock()()
	spec.Age = cmp.Or(spec.Age, 30*time.Minute)
	spec.Label = cmp.Or(spec.Label, "runnerctl-"+w.randomText(10))
	if spec.Run == nil && spec.Working {
		run := RunSpec{Age: spec.Age}
		if strings.Contains(spec.Scope, "/") {
			run.Repo = spec.Scope
		}
		spec.Run = w.addRun(run)
	}
	if spec.Run != nil {
		spec.Scope = cmp.Or(spec.Scope, spec.Run.repo.name)
	}

	name := fmt.Sprintf("runnerctl-%d-%s", w.now.Add(-spec.Age).Unix(), w.randomText(8))
	var r *Runner
	if spec.Pool != nil {
		spec.Label, spec.Shared, r = spec.Pool.Name, true, spec.Pool.register(name)
	} else if !spec.Many || spec.Runner != RunnerNeverOnline {
		labels := append([]string{spec.Label, name}, spec.ExtraLabels...)
		r = w.register(w.scope(spec.Scope), name, labels, !spec.Many)
	}
	i := w.addInstance(InstanceSpec{
		Region: spec.Region, Zone: spec.Zone, Type: spec.Type, Market: spec.Market, Age: spec.Age, Tags: w.machineTags(spec, name, r),
	})
	i.launch.MetadataTags = true
	if r == nil {
		return i
	}
	i.host(r)
	if spec.Runner != RunnerNeverOnline {
		r.connect()
	}
	if spec.Working {
		spec.Run.addJob(JobSpec{On: r, Labels: labelsOf(spec.Pool), Age: max(spec.Age-2*time.Minute, 0)})
	}
	switch {
	case spec.Runner == RunnerGone:
		r.remove(Removal{})
	case spec.Runner == RunnerOffline && spec.Working:
		r.status = Offline // GitHub is wrong: the job lives.
	case spec.Runner == RunnerOffline:
		r.status = Offline
		r.goSilent()
	}
	return i
}

func labelsOf(set *ScaleSet) []string {
	if set == nil {
		return nil
	}
	return set.labels
}

func (w *World) machineTags(spec MachineSpec, name string, r *Runner) Tags {
	created := w.now.Add(-spec.Age)
	deadline := created.Add(6*time.Hour + 30*time.Minute)
	if spec.Deadline != 0 {
		deadline = w.now.Add(spec.Deadline)
	}
	tags := Tags{
		"Name":                   name,
		"runnerctl:schema":       "1",
		"runnerctl:scope":        w.host() + "/" + strings.ToLower(w.scope(spec.Scope).name),
		"runnerctl:runner":       name,
		"runnerctl:label":        spec.Label,
		"runnerctl:jobs":         "many",
		"runnerctl:created":      stamp(created),
		"runnerctl:deadline":     stamp(deadline),
		"runnerctl:boot-timeout": cmp.Or(spec.BootTimeout, 10*time.Minute).String(),
		"runnerctl:idle-timeout": cmp.Or(spec.IdleTimeout, 15*time.Minute).String(),
	}
	if !spec.Many {
		tags["runnerctl:jobs"], tags["runnerctl:runner-id"] = "one", strconv.FormatInt(r.ID, 10)
	}
	if spec.Shared || len(spec.ExtraLabels) > 0 {
		tags["runnerctl:shared"] = "true"
	}
	if spec.Run != nil {
		tags["runnerctl:run"] = spec.Run.attemptURL(len(spec.Run.attempts))
	}
	if spec.Pool != nil {
		tags["runnerctl:pool"], tags["runnerctl:scale-set"] = spec.Pool.Name, fmt.Sprint(spec.Pool.ID, " 10")
		if spec.Run != nil {
			tags["runnerctl:run"] = spec.Run.htmlURL()
		}
	}
	if spec.StartJob != nil {
		tags["runnerctl:start-job"] = strconv.FormatInt(spec.StartJob.ID, 10)
	}
	if spec.Retries > 0 {
		tags["runnerctl:retries"] = strconv.Itoa(spec.Retries)
	}
	maps.Copy(tags, spec.Tags)
	maps.DeleteFunc(tags, func(_, value string) bool { return value == "" })
	return tags
}

// Boot is what becomes of a launched instance. The zero value comes online at once.
type Boot struct {
	After    time.Duration // from the launch, by the world's clock
	Console  string        // written at the launch; with PowerOff, when the boot fails
	Never    bool          // it runs on, and never comes online
	PowerOff bool          // the boot fails instead, and the guest powers off a minute later
	Labels   []string      // for a runner that registers itself, beside the one in its runnerctl:label tag
}

// guardLingers is how long a machine stays on after a failed boot, so that its console can be read.
const guardLingers = time.Minute

// BootAfter is an Options.Boot under which every machine comes online after the delay.
func BootAfter(delay time.Duration) func(*Instance) Boot {
	return func(*Instance) Boot { return Boot{After: delay} }
}

func (w *World) boot(launched []*Instance) {
	if w.opts.Boot == nil {
		return
	}
	for _, i := range launched {
		i.Boot(w.opts.Boot(i))
	}
}

// Boot sets the instance booting, from now. If its registration is gone by the time it is up, it powers off, as a
// real one does when its runner exits.
func (i *Instance) Boot(b Boot) {
	w := i.w
	defer w.lock()()
	if !b.PowerOff {
		i.writeConsole(b.Console)
	}
	if b.Never {
		return
	}
	w.after(max(b.After, i.attached.Add(w.opts.PendingFor).Sub(w.now)), func() {
		switch {
		case i.state != Running || i.crashed:
		case b.PowerOff:
			i.writeConsole(b.Console)
			w.after(guardLingers, func() { i.powerOff("") })
		case i.tags["runnerctl:runner"] != "":
			i.startRunner(b.Labels)
		}
	})
}

func (i *Instance) startRunner(labels []string) {
	if len(i.runners) == 0 && i.tags["runnerctl:runner-id"] == "" {
		if own := i.tags["runnerctl:label"]; !slices.Contains(labels, own) {
			labels = append([]string{own}, labels...)
		}
		_, scope, _ := strings.Cut(i.tags["runnerctl:scope"], "/")
		i.host(i.w.register(i.w.scope(scope), i.tags["runnerctl:runner"], labels, i.tags["runnerctl:jobs"] == "one"))
	}
	if len(i.runners) == 0 || i.runners[0].removal != nil {
		i.guardPowersOff("ended reason=boot-failed detail=the runner exited")
		return
	}
	i.runners[0].connect()
}
