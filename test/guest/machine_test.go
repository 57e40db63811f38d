//go:build lab

package guest

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/console"
	userdata "github.com/runnerctl/runnerctl/internal/guest"
	"github.com/runnerctl/runnerctl/runner"
)

const (
	// patience bounds every wait for a guest. It only decides how soon a broken
	// run fails, so it is far above what a working one needs.
	patience = 5 * time.Minute

	// A machine must be off this soon after it was due.
	allowedLateness = 60 * time.Second
	// Tags and the guest's own clock are good to a second.
	clockSlack = 2 * time.Second
)

// machine is one scenario's guest. A scenario changes config and the mock, and then calls start.
type machine struct {
	testing.TB
	*mock
	*vm
	lab      *lab
	config   userdata.Config
	secrets  []string
	disks    []string                 // QEMU's arguments for them: see addDisk
	snapshot func() (snapshot, error) // that start restores
	// stepAside lets another guest start. A guest that is booting, or busy on
	// purpose, keeps its turn; one that only waits gives it up.
	stepAside func()
}

func (l *lab) newMachine(t testing.TB) *machine {
	l.turns <- struct{}{}
	m := &machine{
		TB:       t,
		lab:      l,
		snapshot: l.snapshot,
		mock: &mock{
			tags: map[string]time.Time{}, told: map[string][]message{}, released: map[string]bool{},
			download:    func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(l.runner) },
			serveBundle: func(w http.ResponseWriter, _ *http.Request, bundle []byte) { _, _ = w.Write(bundle) },
		},
		config:    newConfig(l.runnerSHA256()),
		stepAside: sync.OnceFunc(func() { <-l.turns }),
	}
	t.Cleanup(m.stepAside)
	return m
}

func newConfig(runnerSHA256 string) userdata.Config {
	return userdata.Config{
		RunnerName:  "runnerctl-1798203402-k3j9x0qa",
		JITConfig:   randomText(4608),
		Download:    runner.Download{URL: mockURL + "/download/runner.tar.gz", SHA256: runnerSHA256, Version: "2.336.0"},
		Deadline:    time.Now().Add(time.Hour),
		BootTimeout: 10 * time.Minute,
		IdleTimeout: 15 * time.Minute,
		Guest:       cloud.Guest{StopNotice: 5 * time.Minute},
	}
}

// start runs the machine's user data in a guest restored from the snapshot.
func (m *machine) start() {
	m.Helper()
	userData, err := userdata.Render(m.config, func(bundle []byte) (string, error) {
		signature := strings.ToLower(rand.Text())
		m.bundle, m.secrets = bundle, append(m.secrets, signature)
		return mockURL + "/bundle?X-Amz-Expires=600&X-Amz-Signature=" + signature, nil
	})
	check(m.TB, err)
	m.secrets = append(m.secrets, m.config.JITConfig, m.config.Download.Token)
	if m.config.Registration != nil {
		m.secrets = append(m.secrets, m.config.Registration.Token)
	}
	m.tag("deadline", time.Until(m.config.Deadline))
	m.startWith(userData.Gzipped)
}

// startWith is start for user data that was made elsewhere.
func (m *machine) startWith(userData []byte) {
	m.Helper()
	m.userData = userData
	m.prepare = m.install("tell") + m.install("await") + m.prepare
	if len(m.disks) > 0 { // QEMU cannot restore a guest that has an NVMe disk
		m.startCold([]byte(stub))
		return
	}
	saved, err := m.snapshot()
	if err != nil {
		m.Fatal(err)
	}
	m.launch(func(ctx context.Context, dir string, server *httptest.Server) (*vm, error) {
		return saved.restore(ctx, dir, server.Listener.Addr())
	})
}

// install returns a command that puts a script of testdata on the guest's PATH.
func (m *machine) install(name string) string {
	return "\ninstall /dev/stdin /usr/bin/" + name + " <<'END'\n" + testdata(m.TB, name) + "END\n"
}

// startCold boots a guest from nothing, so that cloud-init itself unpacks the user data.
func (m *machine) startCold(userData []byte) {
	m.Helper()
	m.launch(func(ctx context.Context, dir string, server *httptest.Server) (*vm, error) {
		return m.lab.boot(ctx, dir, server.Listener.Addr(), userData, m.disks...)
	})
}

func (m *machine) launch(start func(context.Context, string, *httptest.Server) (*vm, error)) {
	m.Helper()
	server := httptest.NewServer(m.handler())
	m.Cleanup(server.Close)
	var err error
	if m.vm, err = start(m.Context(), m.TempDir(), server); err != nil {
		m.Fatal(err)
	}
	m.Cleanup(func() {
		<-m.done
		m.Logf("the guest took %.0fs of CPU", m.cpu.Seconds())
		if m.Failed() {
			m.Logf("console:\n%s", strings.Join(console.Tail(m.text(), 50), "\n"))
			for _, log := range m.heard("log") {
				m.Logf("job log:\n%s", log.text)
			}
		}
	})
}

// waitFor returns once cond holds, and fails if the machine powers off first.
func (m *machine) waitFor(what string, cond func() bool) time.Time {
	m.Helper()
	for began := time.Now(); ; time.Sleep(200 * time.Millisecond) {
		switch off := m.isOff(); {
		case cond():
			return time.Now()
		case off:
			m.Fatalf("the machine powered off before %s", what)
		case time.Since(began)-m.delayedSince(began) > patience:
			m.Fatalf("gave up waiting for %s", what)
		}
	}
}

// roomFor stretches a time that the guest needs, by how much the host has lately kept it waiting.
func (m *machine) roomFor(d time.Duration) time.Duration {
	const window = 20 * time.Second
	delayed := min(m.delayedSince(time.Now().Add(-window)), window*7/8)
	return max(d, time.Duration(float64(d)/2*float64(window)/float64(window-delayed)))
}

func (m *machine) waitConsole(text string) time.Time {
	m.Helper()
	return m.waitFor(fmt.Sprintf("%q on the console", text), func() bool { return strings.Contains(m.text(), text) })
}

func (m *machine) waitStage(stage string) time.Time {
	m.Helper()
	return m.waitConsole("runnerctl: stage " + stage + "\r")
}

// said reports whether the guard has put a line with just this word on the console.
func (m *machine) said(word string) bool { return strings.Contains(m.text(), "runnerctl: "+word+"\r") }

// waitTold returns what the guest sent with "tell WORD".
func (m *machine) waitTold(word string) message {
	m.Helper()
	m.waitFor(fmt.Sprintf("the guest to say %q", word), func() bool { return len(m.heard(word)) > 0 })
	return m.heard(word)[0]
}

// waitTagsRead returns once the guard has read the tags as they are now.
func (m *machine) waitTagsRead() {
	m.Helper()
	polls := func() (n int) {
		m.change(func() { n = m.polls })
		return n
	}
	before := polls()
	m.waitFor("the guard to read its tags", func() bool { return polls() >= before+2 })
}

// staysOnUntil fails if the guard so much as begins to end the machine before a moment.
func (m *machine) staysOnUntil(moment time.Time) {
	m.Helper()
	m.waitFor("it was due", func() bool { return time.Now().After(moment) })
	if reason := console.Parse(m.text()).Reason; reason != "" {
		m.Fatalf("the machine was ended before it was due, for %s", reason)
	}
}

// jobSucceeds waits for the first job's log. Steps run under bash -e, so each of their lines is a check.
func (m *machine) jobSucceeds() message {
	m.Helper()
	log := m.waitTold("log")
	if strings.Count(log.text, "exit status 0\n") != 3 || strings.Contains(log.text, "::error") || strings.Contains(log.text, "::notice") {
		m.Fatal("the job, or one of its hooks, failed")
	}
	return log
}

func (m *machine) wantIn(what, text string, parts ...string) {
	m.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			m.Errorf("%s lacks %q: %q", what, part, text)
		}
	}
}

// endsAt is ends for a moment that the test knows in advance, so that ending early fails too.
func (m *machine) endsAt(reason string, due time.Time) console.Log {
	m.Helper()
	m.staysOnUntil(due.Add(-clockSlack))
	return m.ends(reason, due)
}

// ends checks that the machine powers off, for this reason, in time, and with
// no secret on its console. Time that the guest spent waiting for one of the
// host's CPUs is not held against it.
func (m *machine) ends(reason string, due time.Time) console.Log {
	m.Helper()
	m.waitFor("the power-off", m.isOff)
	text := m.text()
	log := console.Parse(text)
	if m.err != nil || !strings.Contains(text, "reboot: Power down") {
		m.Fatalf("QEMU exited (%v) without a power-off", m.err)
	}
	if log.Reason != reason {
		m.Errorf("the reason is %q (%s), want %q", log.Reason, log.Detail, reason)
	}
	late, delayed := m.exited.Sub(due), m.delayedSince(due)
	m.Logf("%s: off %.1fs after it was due, %.1fs of that waiting for the host", log.Reason, late.Seconds(), delayed.Seconds())
	if late-delayed > allowedLateness {
		m.Errorf("that is over %s late", allowedLateness)
	}
	for _, secret := range m.secrets {
		if secret != "" && strings.Contains(text, secret[:min(len(secret), 16)]) {
			m.Errorf("a secret is on the console: %.16s", secret)
		}
	}
	return log
}
