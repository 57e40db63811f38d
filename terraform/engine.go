// Package terraform launches EC2 machines through Terraform or OpenTofu, with
// the module in the instance folder.
//
// Left to itself, each Terraform command checksums the AWS provider, which is
// about a gigabyte, starts it several times over and reads its whole schema. An
// Engine starts the provider once, and has Terraform attach to it through a relay
// that serves only the schema in use. That also spares each launch a "terraform
// init", and lets the Engine kill the one process that talks to AWS.
package terraform

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/awserr"
)

const (
	// maxWorkers bounds memory: each is a Terraform and a provider.
	maxWorkers = 8

	// throttledAttempts is the AWS SDK's own default. The provider cannot do
	// this for us, as it has one setting for throttling and lack of capacity.
	throttledAttempts = 3
)

var errClosed = errors.New("the Terraform engine is closed")

// Options configure an Engine. The zero value works.
type Options struct {
	// Binary is the path or name of Terraform or OpenTofu. If it is empty, PATH
	// is searched for either, and failing that Terraform is downloaded.
	Binary string

	// Override is the path of a Terraform override file, in HCL or, if its name
	// ends in .json, in JSON. It is merged into the resource aws_instance.runner.
	Override string

	// Progress, if set, is told of slow steps and of faults that were passed
	// over. It may be called from several goroutines at once.
	Progress func(message string)
}

// An Engine launches machines. It is safe for concurrent use.
type Engine struct {
	binary   string
	provider string
	schema   []byte
	override *override // nil without one
	progress func(string)
	work     *workDir

	open     context.Context // done once Close is called
	shut     context.CancelFunc
	launches sync.RWMutex // each Launch reads; Close writes, and so waits for them

	// There is one entry for each launch that may begin now: an idle
	// worker in idle, or the right to start one in vacant.
	idle   chan *worker
	vacant chan struct{}
}

// Open finds or downloads Terraform and the AWS provider, and gets ready for the
// first launch. It calls no AWS API. The context bounds Open only; the caller
// must Close the Engine.
func Open(ctx context.Context, opts Options) (*Engine, error) {
	override, err := readOverride(opts.Override)
	if err != nil {
		return nil, err
	}
	work, err := newWorkDir()
	if err != nil {
		return nil, err
	}
	e := &Engine{
		override: override,
		progress: opts.Progress,
		work:     work,
		idle:     make(chan *worker, maxWorkers),
		vacant:   make(chan struct{}, maxWorkers),
	}
	if e.progress == nil {
		e.progress = func(string) {}
	}
	e.open, e.shut = context.WithCancel(context.WithoutCancel(ctx))
	for range maxWorkers {
		e.vacant <- struct{}{}
	}
	if err := e.prepare(ctx, opts.Binary); err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

func (e *Engine) prepare(ctx context.Context, binary string) (err error) {
	store := newCache(e.work.path, e.progress)
	if e.binary, e.provider, err = store.programs(ctx, binary); err != nil {
		return err
	}
	w, err := e.acquire(ctx)
	if err != nil {
		return err
	}
	e.release(w)
	return nil
}

// Launch makes the machine, and returns its id once it is running. That is at
// least ten seconds after the launch call, so a caller in a hurry looks for the
// machine by its tags and cancels ctx. Cancelling leaves the machine alone, and
// no call to AWS goes out after Launch has returned. Eight launches run at once;
// any more wait their turn.
//
// An error from AWS wraps a *awserr.APIError, and a refused override an
// *OverrideError. If the machine was made and something failed afterwards,
// Launch returns both its id and the error; where EC2 ended the machine, the
// code is EC2's state reason, such as Server.InsufficientInstanceCapacity.
func (e *Engine) Launch(ctx context.Context, order cloud.Order) (instanceID string, err error) {
	instanceID, err = e.launch(ctx, newVariables(order))
	if err != nil {
		err = &launchError{order.Type, order.Region, err}
	}
	return instanceID, err
}

// launchError explains AWS's answer in the same words as the ec2 engine does.
type launchError struct {
	instanceType, region string
	err                  error
}

func (e *launchError) Unwrap() error { return e.err }

func (e *launchError) Error() string {
	return fmt.Sprintf("cannot launch %s in %s: %s", e.instanceType, e.region, awserr.Explain(e.err))
}

func (e *Engine) launch(ctx context.Context, vars variables) (string, error) {
	e.launches.RLock()
	defer e.launches.RUnlock()
	if e.open.Err() != nil {
		return "", errClosed
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(e.open, cancel)()

	w, err := e.acquire(ctx)
	if err != nil {
		return "", err
	}
	defer e.release(w)

	for attempt := 1; ; attempt++ {
		id, err := w.launch(ctx, vars)
		var aftermath *readBackError
		if errors.As(err, &aftermath) && e.override == nil {
			// The launch call said everything. An override may need later calls.
			e.progress(fmt.Sprintf("%s is launched, although Terraform could not finish: %v", id, err))
			return id, nil
		}
		if id != "" || awserr.Code(err) != "RequestLimitExceeded" || attempt == throttledAttempts {
			return id, err
		}
		select {
		case <-time.After(time.Duration(attempt) * time.Second):
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
}

// acquire prefers an idle worker to starting another.
func (e *Engine) acquire(ctx context.Context) (*worker, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	select {
	case w := <-e.idle:
		return w, nil
	default:
	}
	select {
	case w := <-e.idle:
		return w, nil
	case <-e.vacant:
		w, err := e.startWorker(ctx)
		if err != nil {
			e.vacant <- struct{}{}
		}
		return w, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (e *Engine) release(w *worker) {
	if w.provider.running() {
		e.idle <- w
	} else {
		w.stop()
		e.vacant <- struct{}{}
	}
}

// Close cancels any launch in progress, ends every process and removes the work
// directory. It leaves machines alone, and may be called more than once.
func (e *Engine) Close() error {
	e.shut()
	e.launches.Lock()
	defer e.launches.Unlock()
	for len(e.idle) > 0 {
		(<-e.idle).stop()
	}
	return e.work.remove()
}
