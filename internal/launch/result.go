package launch

import (
	"github.com/runnerctl/runnerctl/cloud"
	"github.com/runnerctl/runnerctl/internal/awserr"
	"github.com/runnerctl/runnerctl/internal/input"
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

// Attempt is one try at one placement.
type Attempt struct {
	cloud.Placement
	InstanceID string // empty where EC2 made no machine
	Failure    string // empty where the runner came online
}

// Problems leaves one error for each cause, and marks those that are the caller's to fix.
func Problems(errs ...error) []error {
	errs = awserr.Distinct(errs...)
	for i, err := range errs {
		errs[i] = blameAccess(err)
	}
	return errs
}

// blameAccess marks the errors that come from missing or weak credentials.
func blameAccess(err error) error {
	if !input.IsMistake(err) && (awserr.NeedsCredentials(err) || awserr.IsDenied(err) || runner.IsDenied(err)) {
		return input.Mistake(err)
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
