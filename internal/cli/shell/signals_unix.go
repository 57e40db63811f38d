//go:build unix

package shell

import (
	"os"
	"syscall"
)

// keySignals are those of Ctrl-C, Ctrl-\ and Ctrl-Z.
var keySignals = []os.Signal{os.Interrupt, syscall.SIGQUIT, syscall.SIGTSTP}
