package launch

import (
	"errors"
	"fmt"
	"slices"

	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/runner"
)

// Result is what a launch did, whether or not it succeeded.
type Result struct {
	Label    string
	Machines []Started // empty after a failure
	Attempts []Attempt

	// After a rollback, the ids of the machines that it ended, and of those that
	// it left because they are, or may be, in use.
	RolledBack, Spared []string
}

// Started is a machine whose runner is online. The runner's name is also a
// label that only this machine has.
type Started struct {
	cloud.Machine
	Reused bool
	Price  *float64 // US dollars an hour, where known
	// The image's id and the root disk are zero where Reused.
	Image string
	Disk  cloud.Disk
}

// Placement is one way to get a machine.
type Placement struct {
	cloud.Offer
	Subnet         string
	SecurityGroups []string
	Image          string
	Disk           cloud.Disk
	Reservation    string
}

func (p Placement) String() string {
	if p.Reservation != "" {
		return fmt.Sprintf("%s in %s (%s)", p.Type, p.Zone, p.Reservation)
	}
	return fmt.Sprintf("%s in %s (%s)", p.Type, p.Zone, p.Market)
}

// Attempt is one try at one placement.
type Attempt struct {
	Placement
	InstanceID string // empty where EC2 made no machine
	Failure    string // empty where the runner came online
}

// InputError is a failure that the caller must fix: a setting, or credentials.
// Trying again would not help.
type InputError struct{ Err error }

func (e *InputError) Error() string { return e.Err.Error() }
func (e *InputError) Unwrap() error { return e.Err }

// InputErrorf formats an InputError.
func InputErrorf(format string, args ...any) error { return &InputError{fmt.Errorf(format, args...)} }

// Problems leaves one error for each cause, and marks those that are the caller's to fix.
func Problems(errs ...error) []error {
	errs = Distinct(errs...)
	for i, err := range errs {
		errs[i] = blameAccess(err)
	}
	return errs
}

// Distinct leaves one error for each cause. Without credentials, every call to AWS fails in words of its own.
func Distinct(errs ...error) (kept []error) {
	for _, err := range errs {
		same := func(other error) bool {
			return other.Error() == err.Error() || cloud.NeedsCredentials(other) && cloud.NeedsCredentials(err)
		}
		if err != nil && !slices.ContainsFunc(kept, same) {
			kept = append(kept, err)
		}
	}
	return kept
}

// blameAccess marks the errors that come from missing or weak credentials.
func blameAccess(err error) error {
	if _, marked := errors.AsType[*InputError](err); !marked && (cloud.NeedsCredentials(err) || cloud.IsDenied(err) || runner.IsDenied(err)) {
		return &InputError{err}
	}
	return err
}

// BootError means that a machine was launched and its runner never came online.
type BootError struct {
	InstanceID string
	Cause      string   // with how far the boot got, and what to do
	Console    []string // its last lines

	badGPU bool
}

func (e *BootError) Error() string { return e.InstanceID + " " + e.Cause }
