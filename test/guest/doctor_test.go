//go:build lab

package guest

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/console"
	"github.com/runnerctl/runnerctl/internal/sandbox"
)

// liveDoctor does EC2's part: it shows the guest its tags, and terminates the instance when the guest powers off.
func liveDoctor(m *machine) {
	w := newWorkflow(m)
	standInGPUs(m, 1)
	drained := make(chan time.Time, 1)
	w.world.After(sandbox.Match{Op: "CreateTags"}, func(call sandbox.Call) {
		if slices.Contains(call.TagKeys, cloud.TagDrain) {
			drained <- m.tag("drain", 0)
		}
	})
	doctor := w.runnerctl("doctor", "--live", "--json", "--engine", "ec2", "--boot-timeout", "30m",
		"--scheduler-role", "arn:aws:iam::"+sandbox.Account+":role/runnerctl-scheduler")
	var result bytes.Buffer
	doctor.Stdout, doctor.Stderr = &result, m.Output()
	check(m.TB, doctor.Start())
	exited := make(chan error, 1)
	go func() { exited <- doctor.Wait() }()

	select {
	case w.instance = <-w.launched:
	case err := <-exited:
		m.Fatalf("doctor launched nothing: %v\n%s", err, &result)
	}
	m.tag("deadline", time.Hour) // without which the guard takes tags to be off
	m.startWith(w.instance.Launch().UserData)
	m.waitFor("the drain", func() bool { return len(drained) > 0 })
	// The guard gives a runner that has just come online ten seconds to take a job.
	m.ends(console.ReasonDrain, (<-drained).Add(10*time.Second))
	w.instance.PowerOff(m.text())
	w.world.Advance(console.BlankAfterEnd)
	<-exited // with 1, since this repository has no cleanup workflow

	var document struct {
		Checks []struct{ Name, Status, Detail string }
	}
	check(m.TB, json.Unmarshal(result.Bytes(), &document))
	passed := 0
	for _, c := range document.Checks {
		if strings.HasPrefix(c.Name, "live: ") && c.Status == "ok" {
			passed++
		}
	}
	if passed != 9 {
		m.Errorf("%d of the 9 live checks passed:\n%s", passed, &result)
	}
}
