package main

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/runnerctl/runnerctl/internal/cli/metrics"
	"github.com/runnerctl/runnerctl/internal/cli/render"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/internal/pace"
	"github.com/runnerctl/runnerctl/internal/report"
	"github.com/runnerctl/runnerctl/reconcile"
)

// A service is what the commands that run until they are stopped have in common: reconcile --watch, and serve.
type service struct {
	ledgerServices
	out     render.Log
	log     *slog.Logger
	metrics *metrics.Recorder
}

// newService makes no call. Unless it fails, run must follow.
func (a *app) newService(ctx context.Context, c *connection, settings *ledgerSettings, every time.Duration, asJSON bool) (s service, err error) {
	s.out = render.NewLog(a.stdout)
	s.log, s.metrics = newLogger(s.out, asJSON), metrics.New(every)
	s.ledgerServices, err = a.openLedgerServices(ctx, settings, c, notesTo(s.log))
	if err != nil {
		s.out.Close()
	}
	return s, err
}

// run serves the metrics, and keeps the budget's reading fresh, for as long as work lasts.
func (s service) run(ctx context.Context, listen string, work func(context.Context) error) error {
	defer s.out.Close()
	stopMetrics, err := serveMetrics(s.log, listen, s.metrics)
	if err != nil {
		return err
	}
	defer stopMetrics()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go s.allowance.Watch(ctx)
	graced, release := pace.Grace(context.WithoutCancel(ctx), ctx, reconcile.StopGrace)
	defer release()
	if err := work(ctx); err != nil {
		return err
	}
	s.notifier.Wait(graced, noticePatience)
	s.log.Info("stopped")
	return nil
}

// record posts a pass's news and counts it. It waits for nothing.
func (s service) record(r reconcile.Report, took time.Duration) {
	s.notifier.Pass(r, s.allowance.Whole()) // a ledger that cannot be read is an error of the pass too
	s.metrics.Record(r, report.Rounded(stillRunning(r).hourly.Whole()), took)
}

// watch reconciles until it is told to stop, and logs what each pass does.
func (a *app) watch(ctx context.Context, c *connection, o *reconcileOptions) error {
	s, err := a.newService(ctx, c, &o.ledgerSettings, o.watch, o.asJSON)
	if err != nil {
		return err
	}
	o.opts.Interval = o.watch
	return s.run(ctx, o.listen, func(ctx context.Context) error {
		o.reconcilerFor(c, s.ledger).Watch(ctx, func() []string { return c.regions }, func(r reconcile.Report, took time.Duration) {
			s.record(r, took)
			logPass(s.log, r, took)
		})
		return nil
	})
}

// serveMetrics does nothing without an address.
func serveMetrics(log *slog.Logger, address string, recorder *metrics.Recorder) (stop func(), err error) {
	if address == "" {
		return func() {}, nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, input.Mistakef("--listen: %w. Give a free address such as :9090", err)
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
