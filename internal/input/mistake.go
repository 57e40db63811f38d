package input

import (
	"errors"
	"fmt"
)

type mistake struct{ error }

func (m mistake) Unwrap() error { return m.error }

// Mistake marks an error as the caller's to fix, in a setting or the credentials. Trying again would not help.
func Mistake(err error) error {
	if err == nil {
		return nil
	}
	return mistake{err}
}

// Mistakef formats a Mistake.
func Mistakef(format string, args ...any) error { return mistake{fmt.Errorf(format, args...)} }

// IsMistake reports whether err holds a Mistake.
func IsMistake(err error) bool {
	_, is := errors.AsType[mistake](err)
	return is
}
