//go:build !unix

package shell

import "os"

// keySignals has that of Ctrl-C.
var keySignals = []os.Signal{os.Interrupt}
