package main

import (
	"strings"
	"testing"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/runnerctl/runnerctl/internal/cli/render"
	"github.com/runnerctl/runnerctl/internal/sandbox"
)

// fleetDocument spells the JSON contract out, apart from the types that write it.
type fleetDocument struct {
	Schema   int `json:"schema"`
	Machines []struct {
		ID       string    `json:"id"`
		Action   string    `json:"action"`
		Reason   string    `json:"reason"`
		Detail   string    `json:"detail"`
		Cause    string    `json:"cause"`
		Deadline time.Time `json:"deadline"`
		Cost     *float64  `json:"cost_usd"`
	} `json:"machines"`
	Hourly *float64 `json:"hourly_usd"`
	Errors []string `json:"errors"`
}

func orphanAndWorker(w *sandbox.World) (orphan, worker *sandbox.Instance) {
	return w.AddMachine(sandbox.MachineSpec{Runner: sandbox.RunnerGone, Age: 2 * time.Hour}),
		w.AddMachine(sandbox.MachineSpec{Working: true, Age: time.Hour, Deadline: time.Hour})
}

func TestReconcileReportsEachVerdictAsJSON(t *testing.T) {
	w := newWorld(t, sandbox.Options{})
	orphan, worker := orphanAndWorker(w)
	got := decoded[fleetDocument](t, invoke(t, exitDone, "reconcile", "--json").stdout)
	if got.Schema != 1 || len(got.Machines) != 2 || *got.Hourly != sandbox.Price("g4dn.xlarge") || !orphan.Ended() || worker.Ended() {
		t.Fatalf("got %+v", got)
	}
	for i, want := range [][3]string{{orphan.ID, "end", "orphaned"}, {worker.ID, "keep", "working"}} {
		if m := got.Machines[i]; [3]string{m.ID, m.Action, m.Reason} != want || m.Detail == "" {
			t.Errorf("got %+v, want %v", m, want)
		}
	}
}

func TestALeakFailsOnlyOnRequestAndAFailureComesFirst(t *testing.T) {
	w := newWorld(t, sandbox.Options{})
	orphan, _ := orphanAndWorker(w)
	mustContain(t, invoke(t, exitLeak, "reconcile", "--dry-run", "--fail-on-leak").stdout, "would end  "+orphan.ID)
	invoke(t, exitDone, "reconcile", "--dry-run")
	mustContain(t, invoke(t, exitFailed, "reconcile", "--fail-on-leak", "--repo", "acme/ml", "--repo", "acme/secret").stderr, "acme/secret", "Administration")
	if invoke(t, exitDone, "reconcile", "--fail-on-leak"); !orphan.Ended() {
		t.Error("the scope that failed stopped the other")
	}
}

func TestWaitStaysForTheOfflineTimeout(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	w := newWorld(t, sandbox.Options{})
	m := w.AddMachine(sandbox.MachineSpec{Runner: sandbox.RunnerOffline})
	out := invoke(t, exitLeak, "reconcile", "--wait", "--offline-timeout", "2 seconds", "--fail-on-leak")
	mustContain(t, out.stderr, "Waiting on 1 marked machine")
	if mustContain(t, out.stdout, "ended   "+m.ID); !m.Ended() {
		t.Error("it still runs")
	}
}

func TestAJobsNameStaysTextInTheLogAndTheSummary(t *testing.T) {
	w := newWorld(t, sandbox.Options{})
	files := inActions(t)
	run := w.AddRun(sandbox.RunSpec{})
	m := w.AddMachine(sandbox.MachineSpec{Run: run, Runner: sandbox.RunnerOffline})
	run.AddJob(sandbox.JobSpec{
		Name: "a\n::stop-commands::x\x1b[2J ##[error]b | <img src=x> [c](d)",
		On:   m.Runner(), Age: time.Hour, Conclusion: sandbox.Failure, EndedAgo: 10 * time.Minute,
	})
	out := invoke(t, exitDone, "reconcile")
	mustLack(t, out.stdout+out.stderr, "\n::stop-commands", "\x1b", "##[")
	mustContain(t, out.stderr, "::warning::ended "+m.ID, "::add-mask::"+sandbox.Token)
	mustContain(t, contentsOf(t, files.summary), "| ended | "+m.ID, `b \| \<img src=x\> \[c\](d)`)
	mustContain(t, contentsOf(t, files.outputs), "leaks=1\n")
}

func TestListShowsLifetimeAndMoneyAndChangesNothing(t *testing.T) {
	w := newWorld(t, sandbox.Options{})
	orphanAndWorker(w)
	mustContain(t, invoke(t, exitDone, "list").stdout, "[####....]", `job "train" in progress`, "$0.53/h", "2 machines burning $1.05 an hour", "would end 1 now")
	if writes := w.Calls().Writes(); len(writes) > 0 {
		t.Errorf("it wrote: %v", writes)
	}
	invoke(t, exitDone, "list")
	if n := w.Calls().Count(sandbox.Match{Op: "GetProducts"}); n != 1 {
		t.Errorf("two commands looked one price up %d times", n)
	}
}

func TestAPriceThatCannotBeReadShowsAsUnknown(t *testing.T) {
	w := newWorld(t, sandbox.Options{})
	orphanAndWorker(w)
	w.Deny("pricing:*")
	out := invoke(t, exitDone, "list")
	mustContain(t, out.stdout, "unknown", "2 machines of unknown price.")
	mustLack(t, out.stdout, "$")
	mustContain(t, out.stderr, "note: ", "pricing:GetProducts")
	if got := decoded[fleetDocument](t, invoke(t, exitDone, "list", "--json").stdout); got.Hourly != nil || got.Machines[0].Cost != nil {
		t.Errorf("got %+v", got)
	}
}

func TestReportsFitEightyColumns(t *testing.T) {
	w := newWorld(t, sandbox.Options{})
	m, _ := orphanAndWorker(w)
	w.AddMachine(sandbox.MachineSpec{Type: "g4dn.12xlarge", Age: 30 * time.Hour, Runner: sandbox.RunnerOffline, Deadline: 23*time.Hour + 30*time.Minute})
	for _, args := range [][]string{{"list"}, {"why", m.ID}, {"reconcile", "--dry-run"}} {
		var out strings.Builder
		a := newApp(&out, &out)
		a.screen = render.Screen{Width: 80, Color: true}
		if code := a.run(t.Context(), args); code != exitDone {
			t.Fatalf("%v exited %d:\n%s", args, code, &out)
		}
		for line := range strings.Lines(out.String()) {
			if width := ansi.StringWidth(line); width > 80 {
				t.Errorf("%v has a line of %d columns: %s", args, width, line)
			}
		}
	}
}

func TestWhyShowsTheCauseTheTimelineAndTheGuardsWords(t *testing.T) {
	w := newWorld(t, sandbox.Options{})
	run := w.AddRun(sandbox.RunSpec{})
	m := w.AddMachine(sandbox.MachineSpec{Run: run, Working: true})
	run.Job("train").Finish(sandbox.Failure, sandbox.ExitCode(137))
	m.PowerOff("runnerctl: oom-kill oom-kills=1\nrunnerctl: ended reason=runner-exit\nrunnerctl: last ::error::Killed\nreboot: Power down\n")
	w.Advance(sandbox.ConsoleBlank)

	t.Setenv("GITHUB_REPOSITORY", "acme/elsewhere") // the URL names the scope
	mustContain(t, invoke(t, exitDone, "why", run.URL()).stdout, "it powered itself off", "ran out of memory", "Guard: runner-exit",
		"Client.InstanceInitiatedShutdown", "launched", `job "train" failed`, "  | ::error::Killed", "  | reboot: Power down")
	if got := decoded[fleetDocument](t, invoke(t, exitDone, "why", run.URL(), "--json").stdout); got.Machines[0].Cause != "out-of-memory" {
		t.Errorf("got %+v", got)
	}
	for _, spelling := range []string{strings.TrimPrefix(run.URL(), "https://"), strings.Replace(run.URL(), "//", "//www.", 1)} {
		mustContain(t, invoke(t, exitDone, "why", spelling).stdout, m.ID)
	}
	mustContain(t, invoke(t, exitDone, "why", "--repo", "acme/ml", "--instance-id", m.ID, "--label", "other").stdout, m.ID)
	w.AddScope("acme/elsewhere")
	mustContain(t, invoke(t, exitFailed, "why", m.ID).stderr, "belongs to github.com/acme/ml", "no machine answers")
}

func TestWhyShowsWhatTheJobUsed(t *testing.T) {
	const usage = "GPU 10%/unknown busy, peak 2.0/unknown of 22.5 GiB; CPU 96%; memory peak 9.1 of 15.4 GiB; disk peak 31 of 116 GiB"
	w := newWorld(t, sandbox.Options{})
	m, silent := w.AddMachine(sandbox.MachineSpec{}), w.AddMachine(sandbox.MachineSpec{})
	m.PowerOff("runnerctl: ended reason=runner-exit\nrunnerctl: usage " + usage + "\n")
	w.Advance(sandbox.ConsoleBlank)
	mustContain(t, invoke(t, exitDone, "why", m.ID).stdout, "Usage: "+usage)
	mustContain(t, invoke(t, exitDone, "why", m.ID, "--json").stdout, `"usage": "`+usage)
	mustLack(t, invoke(t, exitDone, "why", silent.ID).stdout, "Usage")
}

func TestTheBurnRateIsUnknownWhileARegionCannotBeRead(t *testing.T) {
	w := newWorld(t, sandbox.Options{})
	w.AddMachine(sandbox.MachineSpec{Working: true})
	w.Inject(sandbox.Match{Op: "DescribeInstances", Region: "us-west-2"}, sandbox.Fault{Code: "UnauthorizedOperation"})
	for _, command := range []string{"list", "reconcile"} {
		mustContain(t, invoke(t, exitFailed, command, "--region", "us-east-1,us-west-2").stdout, "burning at least $0.53")
		mustContain(t, invoke(t, exitFailed, command, "--region", "us-west-2", "--json").stdout, `"hourly_usd": null`)
	}
}

func TestTheDemoSaysThatItIsSimulatedAndNeedsNoSettings(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	outside := newWorld(t, sandbox.Options{})
	t.Setenv("TMPDIR", t.TempDir())
	out := invoke(t, exitDone, "demo").stdout
	_, page, _ := strings.Cut(out, "\nWrote ")
	page, _, _ = strings.Cut(page, "\n")
	mustContain(t, out+contentsOf(t, page), "Saved by spot: $", "<h1>Runner costs", "Nightly training")
	mustContain(t, out, "This fleet is simulated", "expired:", "orphaned:", "idle:", "although GitHub shows it offline",
		"Ended 11 machines", "Kept 1 machine", "Somebody else's instance", "InsufficientInstanceCapacity", "us-east-1b", "runs-on: runnerctl-")
	mustContain(t, out, "warm=true", "warm=false", "pool=big reason=no-capacity", "result=succeeded")
	if n := strings.Count(out, "cause: disk full"); n != 8 || len(outside.Calls()) > 0 {
		t.Errorf("%d full disks; %d calls went to the account in the environment", n, len(outside.Calls()))
	}
}

func TestWhyShowsGitHubsHalfOfTheStoryOnceEC2HasForgotten(t *testing.T) {
	w := newWorld(t, sandbox.Options{})
	run := w.AddRun(sandbox.RunSpec{})
	m := w.AddMachine(sandbox.MachineSpec{Run: run, Working: true})
	run.Job("train").Finish(sandbox.TimedOut)
	m.PowerOff("")
	w.Advance(3 * time.Hour)
	mustContain(t, invoke(t, exitDone, "why", run.URL()).stdout, `Job "train"`, m.Runner().Name, "as timed_out", "timeout-minutes")
	mustContain(t, invoke(t, exitDone, "why", run.URL(), "--json").stdout, `"conclusion": "timed_out"`, `"cause": "timed-out"`)
}
