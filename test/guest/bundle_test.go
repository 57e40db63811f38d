//go:build lab

package guest

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/runnerctl/runnerctl/internal/console"
	"github.com/runnerctl/runnerctl/internal/input"
)

func largestBundle(m *machine) {
	standInGPUs(m, 3)
	m.serveImages()
	payload := randomText(input.MaxScriptBytes - 200)
	m.config.PreRunnerScript = registryLogin + "\ncat >/opt/payload <<END\n" + payload + "\nEND"
	m.config.Scratch, m.config.Pull, m.config.SwapMiB = true, registryHost+"/private", 16
	m.config.Proxy, m.config.NoProxy = mockURL, registryHost
	m.config.HoldOnFailure, m.config.StallTimeout = time.Hour, time.Hour
	m.serveBundle = func(w http.ResponseWriter, _ *http.Request, bundle []byte) {
		if len(m.heard("bundle")) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		_, _ = w.Write(bundle)
	}
	m.queue(fmt.Sprintf(`sha256sum -c <<<"%x  /opt/payload"; docker image inspect %s >/dev/null; test -d "$RUNNERCTL_SCRATCH_DIR"
for private in bundle pre-runner-script settings; do test -e /run/runnerctl/$private -a ! -r /run/runnerctl/$private; done`,
		sha256.Sum256([]byte(payload+"\n")), m.config.Pull))
	m.start()
	job := m.jobSucceeds()
	m.usageIn(job.text)
	m.ends(console.ReasonRunnerExit, job.at)
}

func bundleFails(m *machine, lastWords string) {
	m.Helper()
	m.config.BootTimeout, m.config.PreRunnerScript = 2*time.Minute, "# "+randomText(20_000)
	m.queue("true")
	m.start()
	began := m.waitStage(console.StageBundle)
	m.stepAside()
	log := m.bootFails(console.ReasonBootFailed, began.Add(m.config.BootTimeout/2))
	m.wantIn("the detail", log.Detail, console.StageBundle)
	m.lastWords(log, lastWords)
	m.neverTookAJob()
}

func missingBundle(m *machine) {
	m.serveBundle = func(w http.ResponseWriter, r *http.Request, _ []byte) { http.NotFound(w, r) }
	bundleFails(m, "404")
}

func lateBundle(m *machine) {
	m.serveBundle = func(_ http.ResponseWriter, r *http.Request, _ []byte) { <-r.Context().Done() }
	bundleFails(m, "curl: (28)")
}

// What follows the first part of a gzip file is unpacked too, so this one would work.
func alteredBundle(m *machine) {
	m.serveBundle = func(w http.ResponseWriter, _ *http.Request, bundle []byte) {
		altered := bytes.NewBuffer(bytes.Clone(bundle))
		more := gzip.NewWriter(altered)
		_, _ = io.WriteString(more, "tell altered\n")
		_ = more.Close()
		_, _ = altered.WriteTo(w)
	}
	if bundleFails(m, "did NOT match"); len(m.heard("altered")) > 0 {
		m.Error("the bundle was run")
	}
}
