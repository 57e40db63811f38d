// Package sandboxtest gives a test a sandbox on loopback.
package sandboxtest

import (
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
