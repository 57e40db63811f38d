//go:build lab && linux

package runner

import (
	"strings"
	"testing"
)

// The guard holds a machine if the runner's log says Failed, and the completed hook has not ruled that out.
func TestOnlyAJobThatFailedIsHeldAndToldHowToGetIn(t *testing.T) {
	const notice = "To get in: runnerctl shell i-0123"
	for name, test := range map[string]struct {
		run    string
		cancel bool
		held   bool
	}{
		"a failure":             {run: "exit 7", held: true},
		"a success":             {run: "true"},
		"a cancel":              {run: announce + "exec sleep 1000", cancel: true},
		"exit 75":               {run: "exit 75"},
		"exit 75 within a step": {run: `"$RUNNERCTL_BINARY" time-left --need 100h || exit 1`},
		"a stop notice":         {run: `echo drain >"$RUNNERCTL_STOP_FILE"; exit 1`},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			m := s.start()
			m.write(m.root+"/run/runnerctl/hold", notice+"\n")
			m.write(m.dir+"/_diag/no-hold", "")
			train := s.queue("train", s.withRunnerctl(job{Steps: []step{{Run: test.run}, {If: "always()", Run: "true"}}}))
			if test.cancel {
				m.waitForStep()
				s.service.Cancel(s.run)
			}
			s.result(train)
			m.waitFor("the runner to exit", func() bool { return !m.running() })

			const failed = `completed with result: Failed`
			s.wantIn(s.read(guestFile("guard.py")), failed)
			held := strings.Contains(s.read(m.dir+"/_diag/runner.log"), failed+"\n") && s.read(m.dir+"/_diag/no-hold") == ""
			want(s, "held", held, test.held)
			want(s, "told how to get in", strings.Contains(s.service.Log(train), notice), test.held)
		})
	}
}

func TestAJobGetsItsOwnUsageAndAdviceInItsLogAndSummary(t *testing.T) {
	s := newScene(t)
	s.start()
	train := s.queue("train", job{Steps: []step{{Run: `worker=$(</run/runnerctl/hooks/worker)
printf '%s\n' "1$worker another job's" "$worker CPU 96%" "$worker Some advice." >/run/runnerctl/usage`}}})
	want(s, "annotations", s.result(train).Annotations, nil)
	s.wantIn(s.service.Log(train), "\nrunnerctl: CPU 96%\nrunnerctl: Some advice.\n")
	want(s, "summary", s.service.Summary(train), "**Usage**\n- CPU 96%\n- Some advice.\n")
}
