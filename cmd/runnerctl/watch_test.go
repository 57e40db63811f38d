package main

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"os"
	"slices"
	"testing"

	"github.com/runnerctl/runnerctl/internal/sandbox"
)

type logRecord struct{ Msg, Address, ID, Action string }

func fetch(t *testing.T, url string) string {
	t.Helper()
	resp, err := http.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != http.StatusOK {
		t.Fatalf("%s: %s, %v", url, resp.Status, err)
	}
	return string(body)
}

// watcher is a `reconcile --watch` under way.
type watcher struct {
	t       *testing.T
	log     *bufio.Scanner
	sigterm func()
	exit    chan int
}

func startWatching(t *testing.T, args ...string) watcher {
	ctx, sigterm := context.WithCancel(t.Context())
	log, stdout := io.Pipe()
	w := watcher{t, bufio.NewScanner(log), sigterm, make(chan int, 1)}
	go func() {
		w.exit <- newApp(stdout, io.Discard).run(ctx, append([]string{"reconcile", "--watch", "1s", "--json"}, args...))
		stdout.Close()
	}()
	return w
}

func (w watcher) await(msg string) logRecord {
	w.t.Helper()
	for w.log.Scan() {
		if record := decoded[logRecord](w.t, w.log.Text()); record.Msg == msg {
			return record
		}
	}
	w.t.Fatalf("the log ended before %q", msg)
	return logRecord{}
}

func (w watcher) stop() {
	w.t.Helper()
	w.sigterm()
	if w.await("stopped"); <-w.exit != exitDone {
		w.t.Error("it did not exit 0")
	}
}

// logIn saves a key in the credentials file, as a tool that renews them does.
func logIn(t *testing.T, key string) {
	t.Helper()
	setEnv(t, "AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY=")
	profile := "[default]\naws_access_key_id=" + key + "\naws_secret_access_key=" + sandbox.SecretKey + "\n"
	if err := os.WriteFile(os.Getenv("AWS_SHARED_CREDENTIALS_FILE"), []byte(profile), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestWatchTakesUpCredentialsThatWereRenewedInTheirFile(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	w := newWorld(t, sandbox.Options{})
	logIn(t, "ASIAOLD")
	w.Inject(sandbox.Match{Op: "DescribeInstances"}, sandbox.Fault{Code: "RequestExpired"})
	watch := startWatching(t)
	watch.await("problem")
	logIn(t, "ASIANEW")
	watch.await("pass")
	watch.await("pass")
	watch.stop()
	if calls := w.Calls().Where(sandbox.Match{Op: "DescribeInstances"}); calls[0].Caller != "ASIAOLD" || calls[len(calls)-1].Caller != "ASIANEW" {
		t.Errorf("it signed with %s, and in the end with %s", calls[0].Caller, calls[len(calls)-1].Caller)
	}
}

func TestServeLaunchesWithCredentialsThatWereRenewedInTheirFile(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	w := launchWorld(t)
	logIn(t, "ASIAOLD")
	s := startServe(t, onePool)
	s.until(func(string) bool { return w.ScaleSet("gpu") != nil && w.ScaleSet("gpu").State().Listener != "" })
	logIn(t, "ASIANEW")
	w.Inject(sandbox.Match{Op: "DescribeInstances"}, sandbox.Fault{Code: "RequestExpired"})
	s.untilLogged("RequestExpired")
	s.until(func(string) bool {
		return slices.ContainsFunc(w.Calls(), func(c sandbox.Call) bool { return c.Caller == "ASIANEW" })
	})
	w.ClearFaults()
	queueForPool(w)
	s.until(hasRun(w))
	if launch := w.Calls().Where(sandbox.Match{Op: "RunInstances"}); launch[len(launch)-1].Caller != "ASIANEW" {
		t.Errorf("it launched with %s", launch[len(launch)-1].Caller)
	}
}

func TestWatchLogsServesMetricsSpendsNoQuotaOnAStillFleetAndStopsCleanly(t *testing.T) {
	if ranInOwnProcess(t) {
		return
	}
	w := newWorld(t, sandbox.Options{})
	orphan, _ := orphanAndWorker(w)
	watch := startWatching(t, "--listen", "127.0.0.1:0")
	server := "http://" + watch.await("listening").Address
	if ended := watch.await("machine"); ended.ID != orphan.ID || ended.Action != "end" {
		t.Errorf("got %+v", ended)
	}
	watch.await("pass")
	watch.await("pass")
	spent := w.RateLimitUsed()
	if watch.await("pass"); w.RateLimitUsed() != spent {
		t.Errorf("a pass over an unchanged fleet spent %d calls of the quota", w.RateLimitUsed()-spent)
	}
	mustContain(t, fetch(t, server+"/healthz"), "ok")
	mustContain(t, fetch(t, server+"/metrics"), `runnerctl_machines_ended_total{reason="orphaned"} 1`,
		`runnerctl_machines{action="keep",reason="working"} 1`, "runnerctl_hourly_usd 0.526")
	watch.stop()
}
