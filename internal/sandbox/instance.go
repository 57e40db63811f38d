package sandbox

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// A State is an instance's, as EC2 names it.
type State string

// An instance's states.
const (
	Pending      State = "pending"
	Running      State = "running"
	ShuttingDown State = "shutting-down"
	Terminated   State = "terminated"
	Stopping     State = "stopping"
	Stopped      State = "stopped"
)

// A Market is a way to pay for an instance.
type Market string

// The markets.
const (
	OnDemand      Market = "on-demand"
	Spot          Market = "spot"
	CapacityBlock Market = "capacity-block"
)

// An Ender is who or what terminated an instance.
type Ender string

// The enders.
const (
	ByAPI      Ender = "api"      // a TerminateInstances call
	BySchedule Ender = "schedule" // an EventBridge schedule
	ByGuest    Ender = "guest"    // PowerOff
	ByEC2      Ender = "ec2"      // Reclaim, or a launch that died while pending
	ByPerson   Ender = "person"   // Terminate
)

const poweredOff = "Client.InstanceInitiatedShutdown"

// Tags are an instance's or a volume's.
type Tags = map[string]string

// An Ending is the ground truth about a termination.
type Ending struct {
	At      time.Time
	By      Ender
	Caller  string // the access key id, for ByAPI
	Reason  string // EC2's state reason code
	Working bool   // a job was truly in progress on the instance, and died with it
	Job     *Job   // that job
	Tags    Tags   // as they stood
}

// An Instance is an EC2 instance. Its handle still works after EC2 has forgotten it.
type Instance struct {
	ID string

	w         *World
	region    *region
	serial    int64
	launch    Launch
	tags      Tags
	launched  time.Time     // the latest start
	attached  time.Time     // the first
	ran       time.Duration // up to its latest stop or its end
	visibleAt time.Time
	forgotten bool
	state     State
	changed   time.Time
	reason    string
	protected bool
	crashed   bool
	agent     bool // its SSM agent connects
	ending    *Ending
	runners   []*Runner

	console []consoleWrite
	checks  StatusChecks
	cpu     func(time.Time) (percent float64, ok bool)
}

// InstanceSpec describes a bare instance: somebody else's, or another tool's.
type InstanceSpec struct {
	Region    string
	Zone      string // the region's first
	Type      string // g4dn.xlarge
	Market    Market
	Age       time.Duration
	Tags      Tags
	Protected bool // against termination
}

// AddInstance adds a running instance with only the tags given.
func (w *World) AddInstance(spec InstanceSpec) *Instance {
	defer w.lock()()
	return w.addInstance(spec)
}

func (w *World) addInstance(spec InstanceSpec) *Instance {
	r := w.region(spec.Region)
	launch := Launch{
		Region: r.name, Zone: cmp.Or(spec.Zone, r.zones[0]), Type: cmp.Or(spec.Type, "g4dn.xlarge"), Market: cmp.Or(spec.Market, OnDemand),
		Image: r.images[0].ID, Tags: spec.Tags, ShutdownBehavior: "terminate", Protected: spec.Protected,
	}
	if subnet := r.defaultSubnet(launch.Zone); subnet != nil {
		launch.Subnet = subnet.ID
	}
	i := w.newInstance(r, launch)
	i.state, i.launched, i.attached = Running, w.now.Add(-spec.Age), w.now.Add(-spec.Age)
	return i
}

func (w *World) newInstance(r *region, launch Launch) *Instance {
	i := &Instance{
		ID: w.awsID("i"), w: w, region: r, serial: w.nextID(), launch: launch, tags: Tags{},
		launched: w.now, attached: w.now, state: Pending, protected: launch.Protected,
	}
	maps.Copy(i.tags, launch.Tags)
	r.instances, w.instances, w.instance[i.ID] = append(r.instances, i), append(w.instances, i), i
	return i
}

// Instance returns the instance with that id, or nil.
func (w *World) Instance(id string) *Instance {
	defer w.lock()()
	return w.instance[id]
}

// Instances returns every instance that there has ever been, in the order added.
func (w *World) Instances() []*Instance {
	defer w.lock()()
	return slices.Clone(w.instances)
}

// Live returns the instances that have not been ended.
func (w *World) Live() []*Instance {
	defer w.lock()()
	return slices.DeleteFunc(slices.Clone(w.instances), func(i *Instance) bool { return i.ending != nil })
}

func (i *Instance) visible() bool { return !i.forgotten && !i.w.now.Before(i.visibleAt) }

func (i *Instance) host(r *Runner) {
	if !slices.Contains(i.runners, r) {
		i.runners, r.instance = append(i.runners, r), i
	}
}

func (i *Instance) silence() {
	for _, r := range i.runners {
		if r.alive {
			r.goSilent()
		}
	}
}

func (i *Instance) workingOn() *Job {
	for _, r := range i.runners {
		if r.working() {
			return r.job
		}
	}
	return nil
}

func (i *Instance) terminate(by Ender, caller, reason string) {
	if i.ending != nil {
		return
	}
	w, job := i.w, i.workingOn()
	i.ending = &Ending{At: w.now, By: by, Caller: caller, Reason: reason, Working: job != nil, Job: job, Tags: maps.Clone(i.tags)}
	i.stopBilling()
	i.state, i.reason, i.changed = ShuttingDown, reason, w.now
	i.shutDown(job)
	w.after(w.opts.ShutdownFor, func() { i.state = Terminated })
	w.after(w.opts.ShutdownFor+time.Hour, func() { i.forgotten = true })
}

func (i *Instance) stop(reason string) {
	if i.ending == nil && i.state != Stopped {
		i.stopBilling()
		i.state, i.reason, i.changed = Stopped, reason, i.w.now
		i.shutDown(i.workingOn())
	}
}

func (i *Instance) stopBilling() {
	if i.state != Stopped {
		i.ran += i.w.now.Sub(i.launched)
	}
}

// Ran is how long a stopped or ended instance was billed for, before EC2's minimum.
func (i *Instance) Ran() time.Duration {
	defer i.w.lock()()
	return i.ran
}

// shutDown is the orderly shutdown that EC2 asks of a guest, in which the runner still reports its job. A guest that
// has crashed or cut its own power reports nothing.
func (i *Instance) shutDown(working *Job) {
	i.silence()
	if working != nil && i.reason != poweredOff {
		i.w.after(shutdownReportedAfter, working.reportShutdown)
	}
}

// shownTags are none once a terminated instance has lost them, which is long before EC2 forgets it.
func (i *Instance) shownTags() Tags {
	if i.state == Terminated && i.w.now.Sub(i.ending.At) >= i.w.opts.TagsLast {
		return nil
	}
	return i.tags
}

// Terminate is a person's click in the console. A job in progress shows as cancelled soon after.
func (i *Instance) Terminate() {
	defer i.w.lock()()
	i.terminate(ByPerson, "", "Client.UserInitiatedShutdown")
}

// Reclaim is EC2 taking a spot instance back. A job in progress shows as cancelled soon after; with a Crash first,
// its runner goes silent instead.
func (i *Instance) Reclaim() {
	defer i.w.lock()()
	i.terminate(ByEC2, "", "Server.SpotInstanceTermination")
}

// Stop leaves the instance stopped.
func (i *Instance) Stop() {
	defer i.w.lock()()
	i.stop("Client.UserInitiatedShutdown")
}

// Restart runs a stopped instance again, which resets its launch time. Its runners stay silent.
func (i *Instance) Restart() {
	defer i.w.lock()()
	if i.state == Stopped {
		i.state, i.reason, i.launched = Running, "", i.w.now
	}
}

// Crash hangs the guest: the instance runs on and bills, and its runners go silent.
func (i *Instance) Crash() {
	defer i.w.lock()()
	i.crashed = true
	i.silence()
}

// PowerOff is the guest's own doing, after it has added lastWords to its console. The instance is terminated or
// stopped, as its launch asked.
func (i *Instance) PowerOff(lastWords string) {
	defer i.w.lock()()
	i.powerOff(lastWords)
}

// GuardPowersOff is PowerOff after lines of the guard's, which the kernel stamps with its uptime.
func (i *Instance) GuardPowersOff(lines ...string) {
	defer i.w.lock()()
	i.guardPowersOff(lines...)
}

func (i *Instance) guardPowersOff(lines ...string) {
	uptime := max(i.w.now.Sub(i.launched), time.Millisecond) // no guard runs at zero
	stamp := fmt.Sprintf("[%12.6f] runnerctl: ", uptime.Seconds())
	i.powerOff(stamp + strings.Join(lines, "\n"+stamp) + "\n")
}

func (i *Instance) powerOff(lastWords string) {
	i.writeConsole(lastWords)
	if i.launch.ShutdownBehavior == "terminate" || i.launch.Market == Spot {
		i.terminate(ByGuest, "", poweredOff)
	} else {
		i.stop(poweredOff)
	}
}

// HideFor makes EC2 deny for a while that the instance exists, as it may do of a new one.
func (i *Instance) HideFor(d time.Duration) {
	defer i.w.lock()()
	i.visibleAt = i.w.now.Add(d)
}

// SetProtected turns termination protection on or off.
func (i *Instance) SetProtected(on bool) {
	defer i.w.lock()()
	i.protected = on
}

// StatusChecks are EC2's results: ok where empty, or impaired, initializing, insufficient-data.
type StatusChecks struct{ System, Instance, EBS string }

// SetChecks sets the results of EC2's status checks.
func (i *Instance) SetChecks(checks StatusChecks) {
	defer i.w.lock()()
	i.checks = checks
}

// SetCPU gives CloudWatch a steady load from that long ago, and keeps what it had for the time before.
// An instance starts with no data at all, and a negative percent is a gap in it.
func (i *Instance) SetCPU(percent float64, since time.Duration) {
	defer i.w.lock()()
	from, earlier := i.w.now.Add(-since), i.cpu
	i.cpu = func(t time.Time) (float64, bool) {
		if t.Before(from) && earlier != nil {
			return earlier(t)
		}
		return percent, percent >= 0 && !t.Before(from)
	}
}

// SetTag sets one tag.
func (i *Instance) SetTag(key, value string) {
	defer i.w.lock()()
	i.tags[key] = value
}

// DeleteTag removes one tag.
func (i *Instance) DeleteTag(key string) {
	defer i.w.lock()()
	delete(i.tags, key)
}

// Tag returns one tag's value, or the empty string.
func (i *Instance) Tag(key string) string {
	defer i.w.lock()()
	return i.tags[key]
}

// Tags returns a copy of the tags.
func (i *Instance) Tags() Tags {
	defer i.w.lock()()
	return maps.Clone(i.tags)
}

// State is the instance's.
func (i *Instance) State() State {
	defer i.w.lock()()
	return i.state
}

// Ending is how the instance was terminated, or nil.
func (i *Instance) Ending() *Ending {
	defer i.w.lock()()
	return i.ending
}

// Ended reports whether the instance is terminated, or on its way there.
func (i *Instance) Ended() bool { return i.Ending() != nil }

// Working reports whether a job is truly in progress on the instance, whatever GitHub shows.
func (i *Instance) Working() bool {
	defer i.w.lock()()
	return i.workingOn() != nil
}

// Runner is the instance's first runner, even once removed. It is nil if the instance never had one.
func (i *Instance) Runner() *Runner {
	defer i.w.lock()()
	if len(i.runners) == 0 {
		return nil
	}
	return i.runners[0]
}

// Launch is what the instance was launched with. Its maps and slices are not to be changed.
func (i *Instance) Launch() Launch { return i.launch }

func (i *Instance) String() string {
	return fmt.Sprintf("%s (%s in %s)", i.ID, i.launch.Type, i.launch.Zone)
}
