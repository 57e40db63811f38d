package ec2

import (
	"fmt"
	"slices"

	"github.com/runnerctl/runnerctl/internal/awserr"
)

var notFoundCodes = []string{"InvalidInstanceID.NotFound", "ResourceNotFoundException"}

func isNotFound(err error) bool { return slices.Contains(notFoundCodes, awserr.Code(err)) }

// callError says what failed, where, and what to do about it, in place of the
// SDK's chain of operation names and retry counts.
type callError struct {
	doing  string
	region string
	err    error
}

// failed wraps the error of an SDK call. doing completes "cannot ...".
func failed(doing, region string, err error) error {
	if err == nil {
		return nil
	}
	return &callError{doing, region, err}
}

func (e *callError) Unwrap() error { return e.err }

func (e *callError) Error() string {
	return fmt.Sprintf("cannot %s in %s: %s", e.doing, e.region, awserr.Explain(e.err))
}
