package ec2

import (
	"context"
	"errors"
	"io/fs"
	"os/exec"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/input"
	"github.com/runnerctl/runnerctl/terraform"
)

// A Backend makes launch calls in place of the SDK. Launch may return long
// after EC2 has made the machine, and may return its id beside an error.
type Backend interface {
	Launch(ctx context.Context, order cloud.Order) (instanceID string, err error)
	Close() error
}

// An Engine makes the launch calls of any number of launches. The nil Engine calls EC2 directly.
type Engine struct {
	opened  chan struct{}
	cancel  func()
	backend Backend
	err     error
}

// OpenEngine returns at once, so that a backend that takes seconds to open does so while a launch is planned.
func OpenEngine(ctx context.Context, open func(context.Context) (Backend, error)) *Engine {
	ctx, cancel := context.WithCancel(ctx)
	e := &Engine{opened: make(chan struct{}), cancel: cancel}
	go func() {
		defer close(e.opened)
		e.backend, e.err = open(ctx)
	}()
	return e
}

// Terraform opens the Terraform backend.
func Terraform(opts terraform.Options) func(context.Context) (Backend, error) {
	return func(ctx context.Context) (Backend, error) {
		backend, err := terraform.Open(ctx, opts)
		if err == nil {
			return backend, nil
		}
		_, unusable := errors.AsType[*exec.Error](err)
		if isBadOverride(err) || opts.Binary != "" && (unusable || errors.Is(err, fs.ErrNotExist)) {
			err = input.Mistake(err)
		}
		return nil, err
	}
}

func isBadOverride(err error) bool {
	_, bad := errors.AsType[*terraform.OverrideError](err)
	return bad
}

// Ready waits until the engine has opened, and returns why it could not.
func (e *Engine) Ready() error {
	_, err := e.wait()
	return err
}

func (e *Engine) wait() (Backend, error) {
	if e == nil {
		return nil, nil
	}
	<-e.opened
	return e.backend, e.err
}

// Close stops the backend's processes.
func (e *Engine) Close() error {
	if e == nil {
		return nil
	}
	e.cancel()
	if backend, _ := e.wait(); backend != nil {
		return backend.Close()
	}
	return nil
}
