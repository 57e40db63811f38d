//go:build lab

package guest

import (
	"testing"
	"time"
)

// BenchmarkBoot times the user data, from its first line until the runner is online, with one option at a time.
// A guest with a local disk boots cold, which is slower throughout, so scratch has a baseline of its own.
func BenchmarkBoot(b *testing.B) {
	l := newLab(b)
	for _, option := range []struct {
		name string
		set  func(*machine)
	}{
		{"none", func(*machine) {}},
		{"usage", func(m *machine) { m.config.NoUsage = false }},
		{"hold-on-failure", func(m *machine) { m.config.HoldOnFailure = time.Hour }},
		{"pull", func(m *machine) { m.config.Pull = registryHost + "/private" }},
		{"an unused disk", func(m *machine) { m.addDisk("AWS1A") }},
		{"scratch", func(m *machine) { m.addDisk("AWS1A"); m.config.Scratch = true }},
	} {
		b.Run(option.name, func(b *testing.B) {
			var total time.Duration
			for b.Loop() {
				m := l.newMachine(b)
				m.serveImages()
				m.config.NoUsage, m.config.PreRunnerScript = true, registryLogin
				option.set(m)
				m.queue("true")
				m.start()
				began := m.waitStage("guard")
				total += m.waitStage("online").Sub(began)
				m.jobSucceeds()
				m.waitFor("the power-off", m.isOff)
				m.stepAside()
			}
			b.ReportMetric(total.Seconds()/float64(b.N), "s/boot")
		})
	}
}
