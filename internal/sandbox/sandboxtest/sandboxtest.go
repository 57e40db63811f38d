// Package sandboxtest gives a test a sandbox on loopback.
package sandboxtest

import (
	"bytes"
	"compress/gzip"
	"io"
	"testing"

	"github.com/runnerctl/runnerctl/internal/sandbox"
	"github.com/runnerctl/runnerctl/internal/sandbox/connect"
)

// Listen returns a world that listens until the test ends.
func Listen(tb testing.TB, opts sandbox.Options) *sandbox.World {
	tb.Helper()
	w := sandbox.New(opts)
	if err := w.Listen(); err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(w.Close)
	return w
}

// Connect returns new clients for a world that is listening.
func Connect(tb testing.TB, w *sandbox.World) connect.Clients {
	tb.Helper()
	clients, err := connect.Loopback(w)
	if err != nil {
		tb.Fatal(err)
	}
	return clients
}

// UserData returns the script that an instance was launched with, unzipped.
func UserData(tb testing.TB, m *sandbox.Instance) string {
	tb.Helper()
	unzipped, err := gzip.NewReader(bytes.NewReader(m.Launch().UserData))
	if err != nil {
		tb.Fatal(err)
	}
	script, err := io.ReadAll(unzipped)
	if err != nil {
		tb.Fatal(err)
	}
	return string(script)
}
