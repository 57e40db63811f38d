// Command mutate tests the simulation. It takes each of the product's
// safeguards out in turn, and fails unless the simulation does.
//
//	go run ./test/simulation/mutate [-histories N] [-only REGEXP]
//
// The product's files are never changed: the edits go into an overlay. Since
// linking takes longer than most mutants last, each simulation's binary holds them all, each
// behind a variable of the environment.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
)

const (
	// controlHistories are played with every safeguard in, to show that the edits alone break nothing.
	controlHistories = 200
	// serveIsSlower is about how many other histories take as long as one of serve's.
	serveIsSlower = 100
)

var (
	broken = regexp.MustCompile(`broken: \[(.+?)\]`)
	first  = regexp.MustCompile(`(?:history |FAIL: TestNoHistoryBreaksAnInvariant/)(\d+) (?:is the first to fail|\()`)
)

func main() {
	histories := flag.Int("histories", 50_000, "how many histories a mutant may survive before it counts as uncaught")
	only := flag.String("only", "", "try only the safeguards that match this regular expression")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, *histories, *only)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "mutate:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, histories int, only string) error {
	wanted, err := regexp.Compile(only)
	if err != nil {
		return err
	}
	chosen := slices.DeleteFunc(slices.Clone(safeguards), func(s safeguard) bool { return !wanted.MatchString(s.name) })
	if len(chosen) == 0 {
		return fmt.Errorf("no safeguard matches %q: see safeguards.go", only)
	}
	dir, err := os.MkdirTemp("", "mutate")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := build(ctx, dir); err != nil {
		return err
	}
	for _, control := range []safeguard{{}, {serve: true}} {
		if r, err := simulate(ctx, dir, control, controlHistories); err != nil || r.invariant != "" {
			return cmp.Or(err, fmt.Errorf("with every safeguard in, the simulation breaks %q", r.invariant))
		}
	}

	results := make([]result, len(chosen))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, s := range chosen {
		group.Go(func() (err error) {
			if results[i], err = simulate(ctx, dir, s, histories); err == nil {
				fmt.Fprintln(os.Stderr, results[i].row(s))
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	fmt.Println("| Safeguard taken out | Invariant that broke | In history |\n|---|---|---|")
	for i, s := range chosen {
		fmt.Println(results[i].row(s))
	}
	if slices.ContainsFunc(results, func(r result) bool { return r.invariant == "" }) {
		return errors.New("the simulation missed a safeguard: either it lacks a kind of history, or the safeguard is not needed")
	}
	return nil
}

// build puts both simulations into dir.
func build(ctx context.Context, dir string) error {
	goMod, err := exec.CommandContext(ctx, "go", "env", "GOMOD").Output()
	if err != nil {
		return fmt.Errorf("cannot find the module: %w", err)
	}
	root := filepath.Dir(strings.TrimSpace(string(goMod)))
	overlay, err := writeOverlay(root, dir)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, "go", "test", "-c", "-vet=off", "-overlay", overlay, "-o", dir, "./test/simulation", "./test/simulation/serve")
	cmd.Dir = root
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("the edits do not compile (%w):\n%s", err, out)
	}
	return nil
}

// result is the first invariant to break, if any did.
type result struct {
	invariant string
	history   int
}

func (r result) row(s safeguard) string {
	return fmt.Sprintf("| %s | %s | %d |", s.name, cmp.Or(r.invariant, "**NONE**"), r.history)
}

func simulate(ctx context.Context, dir string, without safeguard, histories int) (result, error) {
	cmd := exec.CommandContext(ctx, filepath.Join(dir, "simulation.test"), "-test.run=NoHistoryBreaks", "-rapid.shrinktime=0",
		"-theme="+without.theme, "-histories="+strconv.Itoa(histories))
	if without.serve {
		cmd = exec.CommandContext(ctx, filepath.Join(dir, "serve.test"), "-test.run=NoHistoryBreaks", "-test.failfast",
			"-histories="+strconv.Itoa(max(histories/serveIsSlower, 1)))
	}
	cmd.Env = append(os.Environ(), switchVariable+"="+without.name)
	out, err := cmd.CombinedOutput()
	if err == nil {
		return result{history: histories}, nil
	}
	invariant, history := broken.FindSubmatch(out), first.FindSubmatch(out)
	if invariant == nil || history == nil {
		// A panic or a hang would prove nothing about the invariants.
		return result{}, fmt.Errorf("without %q, the simulation failed for another reason (%w):\n%.4000s", without.name, err, out)
	}
	n, err := strconv.Atoi(string(history[1]))
	return result{string(invariant[1]), n}, err
}
