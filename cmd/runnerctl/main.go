// Command runnerctl gives a GitHub Actions workflow a GPU machine on EC2, and
// sees to it that the machine ends.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	// A closed pipe must not kill a rollback half way; writes to it just fail.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	// Later signals are absorbed too: Actions follows SIGINT with SIGTERM
	// while the rollback is still entitled to its ten seconds.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := newApp(os.Stdout, os.Stderr).run(ctx, os.Args[1:])
	stop()
	os.Exit(code)
}
