package reconcile_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/runnerctl/runnerctl/internal/history"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/why"
	r "github.com/runnerctl/runnerctl/reconcile"
)

// why asks about one machine.
func (s *scene) why(query string) why.Account {
	s.t.Helper()
	e := why.Explain(s.t.Context(), s.reconciler(), query)
	if len(e.Problems) > 0 || len(e.Accounts) != 1 {
		s.t.Fatalf("%s: got %+v", query, e)
	}
	return e.Accounts[0]
}

func TestWhyTellsEndingsApart(t *testing.T) {
	for _, c := range []struct {
		want history.Cause
		end  func(workflow)
	}{
		{history.CauseCancelled, func(w workflow) { w.run.Cancel(); w.m.PowerOff("runnerctl: ended reason=runner-exit\n") }},
		{history.CauseSpotReclaim, func(w workflow) { w.m.Reclaim() }},
		{history.CauseSpotReclaim, func(w workflow) { w.m.SetConsole("runnerctl: spot-notice\n"); w.exit(sandbox.ExitCode(75)) }},
		{history.CauseDeadline, func(w workflow) { w.m.SetTag("runnerctl:deadline", w.in(4*minute)); w.exit(sandbox.ExitCode(75)) }},
		{history.CauseDrain, func(w workflow) { w.m.SetTag("runnerctl:drain", w.in(0)); w.exit(sandbox.ExitCode(75)) }},
		{history.CauseMemory, func(w workflow) { w.m.SetConsole("runnerctl: oom-kill oom-kills=1\n"); w.exit(sandbox.ExitCode(137)) }},
		{history.CauseDisk, func(w workflow) { w.exit("System.IO.IOException: No space left on device") }},
		{history.CausePanic, func(w workflow) {
			w.m.PowerOff("Kernel panic - not syncing: Fatal exception\nrunnerctl: ended reason=second-boot\n")
		}},
		{history.CauseReboot, func(w workflow) { w.m.PowerOff("runnerctl: ended reason=shutdown\n") }},
		{history.CauseTerminated, func(w workflow) { w.m.SetConsole("runnerctl: ended reason=shutdown\n"); w.m.Terminate() }},
		{history.CauseReboot, func(w workflow) { w.m.PowerOff("runnerctl: ended reason=second-boot\n") }},
		{history.CauseDeadline, func(w workflow) { w.m.PowerOff("runnerctl: disk-full\nrunnerctl: ended reason=deadline\n") }},
		{history.CauseTerminated, func(w workflow) { w.m.Terminate() }},
		{history.CauseTerminated, func(w workflow) { w.m.SetConsole("runnerctl: disk-full\n"); w.m.Terminate() }},
		{history.CauseDisk, func(w workflow) {
			w.train.Finish(sandbox.Failure, "No space left on device")
			w.Advance(minute)
			w.m.Terminate()
		}},
		{"", func(w workflow) { w.m.SetConsole("runnerctl: oom-kill oom-kills=1\n") }}, // and works on
		{history.CauseSilent, func(w workflow) { w.m.Crash() }},
		{history.CauseTimedOut, func(w workflow) { w.train.Finish(sandbox.TimedOut) }},
		{"", func(w workflow) {
			w.train.Finish(sandbox.Success) // having got over a killed worker
			w.m.PowerOff("runnerctl: oom-kill oom-kills=1\nrunnerctl: ended reason=runner-exit\n")
		}},
	} {
		t.Run("cause "+string(c.want), func(t *testing.T) {
			s := newScene(t)
			w := s.workflow(spec{Market: "spot"})
			c.end(w)
			s.Advance(12 * minute)
			if a := s.why(w.m.ID); a.Cause != c.want {
				t.Errorf("got %+v", a)
			}
			s.expectNoWrites()
		})
	}
}

func TestWhyFindsAMachineByAnyOfItsNames(t *testing.T) {
	s := newScene(t)
	w := s.workflow(spec{Label: "Nightly"})
	s.workflow(spec{})
	w.m.SetChecks(sandbox.StatusChecks{Instance: "impaired"})
	id, page := strconv.FormatInt(w.run.ID, 10), strings.TrimSuffix(w.run.URL(), "/attempts/1")+"/job/7?pr=2"
	for _, query := range []string{w.m.ID, w.m.Runner().Name, "nightly", w.run.URL(), page, id} {
		if a := s.why(query); a.Machine.ID != w.m.ID || a.Reason != r.Working || a.Checks.Instance != "impaired" || len(a.Timeline) != 3 {
			t.Errorf("%s: got %+v", query, a)
		}
	}
}

func TestWhyFindsTheSharedMachineThatARunUsed(t *testing.T) {
	s := newScene(t)
	m, run := s.AddMachine(spec{Many: true}), s.AddRun(sandbox.RunSpec{})
	s.AddMachine(spec{Many: true})
	run.AddJob(sandbox.JobSpec{On: m.Runner()})
	if a := s.why(run.URL()); a.Machine.ID != m.ID {
		t.Errorf("got %+v", a)
	}
}

func TestWhyFindsAnAdoptedMachineAfterItsEnd(t *testing.T) {
	s := newScene(t)
	s.adopt("ec2-gha")
	m := s.ghaMachine("acme/ml")
	name := s.AddRunner(sandbox.RunnerSpec{Name: "ec2-" + m.ID + "-0", Offline: true, On: m}).Name
	s.pass()
	s.Advance(6 * minute)
	s.expect(s.pass(), m, r.End, r.Offline)
	for _, query := range []string{m.ID, name, m.Tag("URL")} {
		if a := s.why(query); a.Reason != r.Offline {
			t.Errorf("%s: got %+v", query, a)
		}
	}
}

func TestAPassRecordsTheCausesThatWhyWouldGive(t *testing.T) {
	s := newScene(t)
	full, silent, reclaimed := s.workflow(spec{}), s.workflow(spec{}), s.workflow(spec{Market: "spot"})
	full.train.Finish(sandbox.Failure, "No space left on device")
	silent.m.Crash()
	reclaimed.m.Crash() // which leaves its registration behind
	reclaimed.m.Reclaim()
	recovered := s.workflow(spec{Many: true})
	recovered.m.SetConsole("runnerctl: oom-kill oom-kills=1\n")
	recovered.train.Finish(sandbox.Success)
	recovered.m.Terminate()
	s.Advance(15 * minute)
	report := s.pass()
	if a, b := s.verdict(report, full.m).Cause, s.verdict(report, silent.m).Cause; a != history.CauseDisk || b != history.CauseSilent {
		t.Errorf("the causes are %q and %q", a, b)
	}
	s.says(report.Removals[0].Detail, reclaimed.m.ID, "cause: spot reclaim")
	s.says(report.Removals[1].Detail, recovered.m.ID, "cause: terminated by hand")
}

func TestAPassReadsTheConsoleBeforeItsTerminationBlanksIt(t *testing.T) {
	s := newScene(t)
	w := s.workflow(spec{})
	w.m.WriteConsole("Kernel panic - not syncing: Fatal exception\n")
	w.m.Crash()
	s.Advance(15 * minute)
	if v := s.verdict(s.pass(), w.m); v.Action != r.End || v.Cause != history.CausePanic {
		t.Errorf("got %+v", v)
	}
	s.says(strings.Join(why.Explain(t.Context(), s.reconciler(), w.m.ID).Notes, "\n"), "about five minutes")
	s.Advance(sandbox.ConsoleBlank)
	if e := why.Explain(t.Context(), s.reconciler(), w.m.ID); e.Accounts[0].Cause != history.CausePanic || len(e.Notes) > 0 {
		t.Errorf("got %+v", e)
	}
}

func TestWhyFindsAMachineThatHasLostItsTagsByItsID(t *testing.T) {
	s := newScene(t)
	reclaimed, stopped := s.workflow(spec{Market: "spot"}), s.workflow(spec{Tags: sandbox.Tags{"runnerctl:ended": "stop"}})
	stranger := s.AddInstance(sandbox.InstanceSpec{})
	reclaimed.m.Reclaim()
	stopped.m.Terminate()
	s.Advance(30 * minute)
	if a := s.why(reclaimed.m.ID); a.Cause != history.CauseSpotReclaim {
		t.Errorf("got %+v", a)
	}
	if a := s.why(stopped.m.ID); a.Cause != "" || strings.Contains(a.Detail, "not by runnerctl") {
		t.Errorf("its ender is unknown, and got %+v", a)
	}
	if e := why.Explain(t.Context(), s.reconciler(), stranger.ID); len(e.Accounts) > 0 {
		t.Errorf("a live machine without tags is none of ours, and got %+v", e)
	}
}

func TestWhyTellsGitHubsHalfOfTheStoryOnceEC2HasForgotten(t *testing.T) {
	for want, end := range map[history.Cause]func(workflow){
		history.CauseTimedOut: func(w workflow) { w.train.Finish(sandbox.TimedOut) },
		history.CauseDisk:     func(w workflow) { w.exit("No space left on device") },
		history.CauseSilent:   func(w workflow) { w.m.Crash() },
		"":                    func(w workflow) { w.train.Finish(sandbox.Success) },
	} {
		t.Run("cause "+string(want), func(t *testing.T) {
			s := newScene(t)
			w := s.workflow(spec{})
			end(w)
			w.m.Terminate()
			if e := why.Explain(t.Context(), s.reconciler(), w.run.URL()); len(e.Accounts) != 1 || len(e.Jobs) != 0 {
				t.Errorf("while EC2 remembers: %+v", e)
			}
			s.Advance(3 * hour)
			if e := why.Explain(t.Context(), s.reconciler(), w.run.URL()); len(e.Jobs) != 1 || e.Jobs[0].Job.Name != "train" || e.Jobs[0].Cause != want {
				t.Errorf("got %+v", e)
			}
		})
	}
}
