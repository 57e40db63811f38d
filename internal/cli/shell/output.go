package shell

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// markers enclose a command's output. The plugin adds lines of its own around it, and exits 0
// whatever happens, so the machine prints the command's exit status after the end marker.
type markers struct{ begin, end string }

const statusDigits = 3

func newMarkers() markers {
	nonce := rand.Text()
	return markers{begin: "@begin-" + nonce, end: "@end-" + nonce}
}

// commandOutput takes the plugin's output, and passes on the part between the markers as it comes.
type commandOutput struct {
	to      io.Writer
	markers markers

	began, ended bool
	pending      []byte // before the begin marker and after the end marker, all of it; in between, what may be the start of the end marker
}

func (o *commandOutput) Write(data []byte) (int, error) {
	o.pending = append(o.pending, data...)
	if !o.began {
		if _, rest, found := bytes.Cut(o.pending, []byte(o.markers.begin)); found {
			o.began, o.pending = true, rest
		}
	}
	if !o.began || o.ended {
		return len(data), nil
	}
	var output []byte
	output, o.pending, o.ended = bytes.Cut(o.pending, []byte(o.markers.end))
	if !o.ended {
		certain := len(output) - overlap(output, o.markers.end)
		output, o.pending = output[:certain], output[certain:]
	}
	_, err := o.to.Write(output)
	return len(data), err
}

// overlap is the length of the longest start of the marker that the data ends with.
func overlap(data []byte, marker string) int {
	n := len(marker) - 1
	for n > 0 && !bytes.HasSuffix(data, []byte(marker[:n])) {
		n--
	}
	return n
}

// finish returns the command's exit status, once the plugin has exited.
func (o *commandOutput) finish() (int, error) {
	if !o.began {
		return 0, fmt.Errorf("the session did not start the command. The plugin said: %s", strings.Join(strings.Fields(string(o.pending)), " "))
	}
	if o.ended && len(o.pending) >= statusDigits {
		return strconv.Atoi(string(o.pending[:statusDigits]))
	}
	if !o.ended {
		_, _ = o.to.Write(o.pending) // the error below says more
	}
	return 0, errCutShort
}

var errCutShort = errors.New("the session ended before the command did. Session Manager ends a session that is idle for 20 minutes, " +
	"unless its preferences allow more: have the command print something, or run it under nohup. If the machine has ended, `runnerctl why` tells how")
