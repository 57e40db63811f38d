package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/cli/metrics"
	"github.com/runnerctl/runnerctl/internal/cli/render"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/reconcile"
)

// stopGrace is how long a pass may go on after SIGTERM: within the 10 seconds
// that Docker and Actions allow. Cutting it off then loses nothing. Only a
// rescue that has cancelled its run goes on.
const stopGrace = 8 * time.Second

// watch reconciles until it is told to stop, and logs what each pass does.
func (a *app) watch(ctx context.Context, c *connection, o *reconcileOptions) error {
	out := render.NewLog(a.stdout)
	defer out.Close()
	log := newLogger(out, o.asJSON)
	recorder := metrics.New(o.watch)
	stopMetrics, err := serveMetrics(log, o.listen, recorder)
	if err != nil {
		return err
	}
	defer stopMetrics()

	b, err := a.openBooks(ctx, &o.ledgerSettings, c, notesTo(log))
	if err != nil {
		return err
	}
	defer b.watchBudget(ctx)()
	o.opts.Interval = o.watch
	reconciler := o.reconcilerFor(c, b.ledger)

	passes, release := pace.Grace(context.WithoutCancel(ctx), ctx, stopGrace)
	defer release()
	for ctx.Err() == nil {
		began := time.Now()
		r := reconciler.Pass(passes)
		b.announceLatest(r)
		recorder.Record(r, stillRunning(r).hourly.value(), time.Since(began))
		logPass(log, r, time.Since(began))
		_ = pace.Pause(ctx, time.Until(began.Add(o.watch))) // the loop checks ctx
		// The SDK reads a credentials file once, and somebody may have renewed it since.
		if slices.ContainsFunc(r.Problems, cloud.NeedsCredentials) {
			if renewed, err := a.connect(ctx, o.target); err == nil {
				reconciler = o.reconcilerFor(renewed, b.ledger)
			}
		}
	}
	b.notifier.Wait(passes, noticePatience)
	log.Info("stopped")
	return nil
}

// serveMetrics does nothing without an address.
func serveMetrics(log *slog.Logger, address string, recorder *metrics.Recorder) (stop func(), err error) {
	if address == "" {
		return func() {}, nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, badInput{fmt.Errorf("--listen: %w. Give a free address such as :9090", err)}
	}
	server := &http.Server{Handler: recorder.Handler(), ReadHeaderTimeout: 10 * time.Second}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("metrics are no longer served", "error", err.Error())
		}
	}()
	log.Info("listening", "address", listener.Addr().String())
	return func() { _ = server.Close() }, nil
}

func newLogger(out io.Writer, asJSON bool) *slog.Logger {
	opts := &slog.HandlerOptions{ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
		if attr.Value.Kind() == slog.KindString {
			attr.Value = slog.StringValue(render.Line(attr.Value.String()))
		}
		return attr
	}}
	if asJSON {
		return slog.New(slog.NewJSONHandler(out, opts)).With("schema", render.Schema)
	}
	return slog.New(slog.NewTextHandler(out, opts))
}

func notesTo(log *slog.Logger) func(string) {
	return func(note string) { log.Warn("note", "detail", note) }
}

func logPass(log *slog.Logger, r reconcile.Report, took time.Duration) {
	log = log.With("dry_run", r.DryRun)
	logFindings(log, r)
	log.Info("pass", "machines", len(r.Machines), "leaks", r.Leaks(), "problems", len(r.Problems), "seconds", took.Round(time.Millisecond).Seconds())
}

func logFindings(log *slog.Logger, r reconcile.Report) {
	for _, v := range r.Machines {
		if v.Action != reconcile.Keep {
			log.Info("machine", "id", v.Machine.ID, "region", v.Machine.Region, "action", string(v.Action),
				"reason", string(v.Reason), "detail", v.Detail, "cause", string(v.Cause), "error", errorText(v.Err))
		}
	}
	for _, x := range r.Removals {
		log.Info("registration", "scope", x.Scope.String(), "name", x.Name, "detail", x.Detail, "error", errorText(x.Err))
	}
	for _, x := range r.Runs {
		log.Info("run", "kind", string(x.Kind), "run", x.Run.URL(x.Attempt), "job", x.Job, "rerun", x.Rerun, "detail", x.Detail)
	}
	for _, note := range r.Notes {
		log.Warn("note", "detail", note)
	}
	for _, problem := range r.Problems {
		log.Error("problem", "error", problem.Error())
	}
}
