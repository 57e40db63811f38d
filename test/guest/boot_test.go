//go:build lab

package guest

import (
	"encoding/base64"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/runnerctl/runnerctl/internal/console"
	userdata "github.com/runnerctl/runnerctl/internal/guest"
)

// The boot's retries take a share of its timeout. This one keeps them short,
// and still leaves a slow host time to reach them.
const shortBoot = 4 * time.Minute

func (m *machine) lastWords(log console.Log, parts ...string) {
	m.Helper()
	m.wantIn("the last words", strings.Join(log.LastWords, "\n"), parts...)
}

// After a failed boot, the guard stays this long, so that EC2's copy of the console can catch up.
const linger = 60 * time.Second

// bootFails checks that the guard gives its reason in time, and powers off only after it has lingered. It returns what
// the console showed while the machine still ran.
func (m *machine) bootFails(reason string, due time.Time) console.Log {
	m.Helper()
	ended := m.waitConsole("runnerctl: ended")
	m.stepAside()
	m.waitFor("it had lingered", func() bool { return time.Since(ended) > linger-10*time.Second })
	log := console.Parse(m.text())
	m.ends(reason, due.Add(linger))
	if strings.Contains(m.text(), "the guard stopped") {
		m.Error("systemd took the lingering guard for a frozen one")
	}
	return log
}

func (m *machine) neverTookAJob() {
	m.Helper()
	if len(m.heard("session")) > 0 {
		m.Error("the runner started")
	}
}

func failedDownload(m *machine) {
	m.download = http.NotFound
	m.lastWords(downloadFails(m), "404")
}

func badChecksum(m *machine) {
	m.config.Download.SHA256 = strings.Repeat("0", 64)
	m.lastWords(downloadFails(m), "did NOT match")
}

func downloadFails(m *machine) console.Log {
	m.config.BootTimeout = shortBoot
	m.config.Download.Token = randomText(40)
	m.start()
	began := m.waitStage(console.StageDownload)
	m.stepAside()
	log := m.bootFails(console.ReasonBootFailed, began.Add(shortBoot/4))
	if log.Stage != console.StageDownload || len(m.heard("download")) < 2 {
		m.Errorf("stopped in stage %s after %d downloads", log.Stage, len(m.heard("download")))
	}
	m.neverTookAJob()
	return log
}

func standInGPUs(m *machine, count int) {
	m.config.GPUs = count
	m.prepare += m.install("nvidia-smi")
}

func badGPU(m *machine) {
	standInGPUs(m, 4) // the stand-in has three
	m.config.BootTimeout = shortBoot
	m.queue("true")
	m.start()
	began := m.waitStage(console.StageGPU)
	m.stepAside()
	m.lastWords(m.bootFails(console.ReasonBadGPU, began.Add(shortBoot/3)), "3 of 4 GPUs answered")
	m.neverTookAJob()
}

func hungBoot(m *machine) {
	m.config.BootTimeout = 30 * time.Second
	m.config.PreRunnerScript = "await too-late"
	// However slow the host, the boot gets as far as the script.
	m.tag("hold-until", time.Hour)
	m.queue("true")
	m.start()
	due := m.waitStage(console.StageGuard).Add(m.config.BootTimeout)
	m.waitStage(console.StagePreRunner)
	m.stepAside()
	if released := m.tag("hold-until", 0); released.After(due) {
		due = released
	}
	m.staysOnUntil(due.Add(-clockSlack))
	// The boot could now finish while the guard lingers.
	m.waitConsole("runnerctl: ended")
	m.release("too-late")
	m.wantIn("the detail", m.bootFails(console.ReasonBootTimeout, due).Detail, console.StagePreRunner)
	m.neverTookAJob()
}

func failedScript(m *machine) {
	m.secrets = []string{"ghp_x7Kq2mVb9LpA4sTz8WnC3dRf6YhJ1uEo5GiB", "hunter2"}
	m.config.PreRunnerScript = "set -x\nTOKEN=" + m.secrets[0] + "\n: https://me:hunter2@example.com/\nno-such-command\necho unreachable"
	m.start()
	log := m.bootFails(console.ReasonBootFailed, m.waitStage(console.StagePreRunner))
	m.wantIn("the detail", log.Detail, console.StagePreRunner)
	m.lastWords(log, "TOKEN=***", "no-such-command: command not found", "status 127")
	m.neverTookAJob()
}

// The lab's own files need the room that a mount over their directory gives them.
const noRoom = "mkdir /opt/runnerctl; mount -t tmpfs -o size=4k full /opt/runnerctl"

func noRoomForTheGuard(m *machine) {
	m.prepare = noRoom
	m.start()
	log := m.bootFails(console.ReasonBootFailed, m.waitStage(console.StageGuard))
	m.wantIn("the detail", log.Detail, "cannot install the guard")
}

func failedBootNearTheDeadline(m *machine) {
	m.config.PreRunnerScript = "false"
	m.start()
	m.waitConsole("runnerctl: ended")
	m.stepAside()
	m.cutsLingeringShort(m.tag("deadline", 10*time.Second))
}

func noRoomForTheGuardNearTheDeadline(m *machine) {
	m.prepare = noRoom
	m.config.Deadline = time.Now().Add(linger / 2)
	m.start()
	m.cutsLingeringShort(m.waitConsole("runnerctl: ended"))
}

// cutsLingeringShort is stricter than ends, whose allowance would let a whole linger pass.
func (m *machine) cutsLingeringShort(due time.Time) {
	m.Helper()
	m.ends(console.ReasonBootFailed, due)
	if m.exited.Sub(due)-m.delayedSince(due) > linger/2 {
		m.Error("the machine lingered past its deadline")
	}
}

// withFabricManager gives the guest three GPUs that need Fabric Manager, and a stopped service that runs a command.
func withFabricManager(m *machine, command string) {
	m.Helper()
	library := filepath.Join(m.TempDir(), "libcuda.so.1")
	if err := run("testdata", "cc", "-shared", "-fPIC", "-o", library, "libcuda.c"); err != nil {
		m.Fatal(err)
	}
	code, err := os.ReadFile(library)
	if err != nil {
		m.Fatal(err)
	}
	standInGPUs(m, 3)
	m.prepare += "base64 -d >/usr/lib/libcuda.so.1 <<<" + base64.StdEncoding.EncodeToString(code) + `
printf '[Service]\nExecStart=sh -c "` + command + `"' >/etc/systemd/system/nvidia-fabricmanager.service`
}

// Its first start fails, as when it comes up before the GPUs. A type with one GPU must wait too.
func slowFabricManager(m *machine) {
	withFabricManager(m, "mkdir /run/tried && exit 1; tell starting; sleep 20; touch /run/fabric-is-up")
	m.config.GPUs = 1
	m.queue("test -e /run/fabric-is-up")
	m.start()
	m.waitTold("starting")
	m.stepAside()
	m.ends(console.ReasonRunnerExit, m.jobSucceeds().at)
}

func brokenFabricManager(m *machine) {
	withFabricManager(m, "false")
	m.config.BootTimeout = shortBoot
	m.queue("true")
	m.start()
	began := m.waitStage(console.StageGPU)
	m.stepAside()
	m.lastWords(m.bootFails(console.ReasonBadGPU, began.Add(shortBoot/3)), "CUDA error 802", "nvidia-fabricmanager")
	m.neverTookAJob()
}

// A halted instance would run on, and be billed.
func haltDuringTheBoot(m *machine) {
	m.config.PreRunnerScript = "systemctl halt; sleep infinity"
	m.start()
	m.ends(console.ReasonShutdown, m.waitStage(console.StagePreRunner))
}

const removeICU = "dpkg --purge --force-depends libicu76 >/dev/null\n"

func lockedApt(m *machine) {
	m.prepare = removeICU + `systemd-run -q -u lock python3 -c '
import fcntl, os, time
for name in "dpkg/lock-frontend", "dpkg/lock", "apt/lists/lock":
    fcntl.lockf(os.open("/var/lib/" + name, os.O_WRONLY | os.O_CREAT), fcntl.LOCK_EX)
open("/run/locked", "w")
while not os.path.exists("/actions-runner/run.sh"):
    time.sleep(1)
time.sleep(90)'
until [ -e /run/locked ]; do sleep 1; done`
	m.queue(`dpkg -s libicu76 >/dev/null; test -z "$DOTNET_SYSTEM_GLOBALIZATION_INVARIANT"`)
	m.start()
	began := m.waitStage(console.StagePackages)
	m.stepAside()
	log := m.jobSucceeds()
	if waited := log.at.Sub(began); waited < 80*time.Second {
		m.Errorf("the boot took only %s, so apt was not locked", waited)
	}
	m.ends(console.ReasonRunnerExit, log.at)
}

func (m *machine) registerItself() {
	m.config.JITConfig = ""
	m.config.Registration = &userdata.Registration{
		URL: "https://github.com/acme", Token: randomText(29), Group: "it's $(GPU) \"fleet\"", Labels: []string{"gpu", "a b"},
	}
}

func noMirror(m *machine) {
	m.prepare = removeICU + "rm -r /lab/mirror"
	m.config.BootTimeout = shortBoot
	m.config.User = "ci.bot"
	m.registerItself()
	m.queue(`test "$(id -un)" = ci.bot; sudo -n true`)
	// The boot is meant to be slow here, so only a failed job may fail the test.
	m.tag("hold-until", time.Hour)
	m.start()
	m.waitStage(console.StagePackages)
	m.stepAside()
	m.jobSucceeds()
	m.tag("drain", 0)
	log := m.ends(console.ReasonDrain, m.tag("hold-until", 0))
	m.wantIn("the registration", m.waitTold("register").text, "user=ci.bot\n")
	if !slices.Contains(log.Notes, "cannot install libicu") {
		m.Errorf("the notes are %q", log.Notes)
	}
}

// flakyDownload is refused once, cut short once, and only ever works through the proxy, with the token.
func (m *machine) flakyDownload() {
	m.secrets = append(m.secrets, "pr0xy-pass")
	m.config.Proxy = "http://me:pr0xy-pass@" + mockHost
	m.config.Download.URL = "http://ghes.example/download/runner.tar.gz" // no name resolves in a guest
	m.config.Download.Token = randomText(40)
	archive := m.lab.runner
	m.download = func(w http.ResponseWriter, r *http.Request) {
		switch attempt := len(m.heard("download")); {
		case r.Header.Get("Authorization") != "Bearer "+m.config.Download.Token || r.Header.Get("Proxy-Authorization") == "":
			w.WriteHeader(http.StatusUnauthorized)
		case attempt == 1:
			w.WriteHeader(http.StatusBadGateway)
		case attempt == 2:
			w.Header().Set("Content-Length", strconv.Itoa(len(archive)))
			_, _ = w.Write(archive[:len(archive)/2])
		default:
			_, _ = w.Write(archive)
		}
	}
}

// runnerInImage leaves the stand-in, and the identity of an old registration, where an image would have them.
func (m *machine) runnerInImage() {
	m.prepare += "\nmkdir /actions-runner; cd /actions-runner; curl -fsS " + mockURL + "/download/image | tar xz; echo old >.credentials"
}
