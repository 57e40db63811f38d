package provision_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/connect"
	"github.com/runnerctl/runnerctl/internal/sandbox/sandboxtest"
	"github.com/runnerctl/runnerctl/provision"
)

// BenchmarkStop measures, over loopback and with new clients, the stop of a
// label whose machine has an online runner and a schedule.
func BenchmarkStop(b *testing.B) {
	for _, latency := range []time.Duration{0, 50 * time.Millisecond} {
		b.Run(fmt.Sprintf("latency=%s", latency), func(b *testing.B) {
			w := sandboxtest.Listen(b, sandbox.Options{Latency: latency})
			for b.Loop() {
				m := w.AddMachine(sandbox.MachineSpec{Run: w.AddRun(sandbox.RunSpec{})})
				m.AddSchedule(m.Runner().Name, w.Now().Add(time.Hour))
				clients := sandboxtest.Connect(b, w)
				selection := provision.Selection{Scope: connect.Repo, Regions: []string{connect.Region}, Query: cloud.Query{Name: m.Tag("runnerctl:label")}}
				_, err := provision.Stop(b.Context(), provision.StopOptions{GitHub: clients.GitHub, Cloud: clients.Cloud, Selection: selection})
				if err != nil || !m.Ended() {
					b.Fatalf("ended: %v; error: %v", m.Ended(), err)
				}
			}
		})
	}
}
