// Package guest renders the user data that turns a new EC2 instance into a
// runner which ends itself.
//
// What runs on the machine is in the machine directory, as ordinary files. All
// of it travels inside the user data, so no download can leave a machine
// without its guard. docs/guard.md says what it does and why.
package guest

import (
	"bytes"
	"compress/gzip"
	_ "embed"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// maxUserData is EC2's limit, which applies before base64.
const maxUserData = 16384

const (
	programDir = "/opt/runnerctl"
	unitDir    = "/etc/systemd/system"
	stateDir   = "/run/runnerctl"

	// filesMarker is the line of install.sh that the machine's files replace.
	filesMarker = ": files\n"
	// deadlineMarker is the word of install.sh that the deadline replaces, in Unix seconds.
	deadlineMarker = "DEADLINE"
)

//go:embed install.sh
var installer string

// TooLargeError reports user data that EC2 would refuse.
type TooLargeError struct {
	Size int // of the compressed user data, in bytes
	Room int // compressed bytes that the pre-runner script may take
}

func (e *TooLargeError) Error() string {
	if e.Room <= 0 {
		return fmt.Sprintf("user data is %d bytes and EC2 takes %d, with no room for a pre-runner script: shorten the labels and the proxy settings",
			e.Size, maxUserData)
	}
	return fmt.Sprintf("user data is %d bytes and EC2 takes %d: the pre-runner script compresses to %d bytes and has room for %d. Shorten it, or have it download the rest",
		e.Size, maxUserData, e.Size-maxUserData+e.Room, e.Room)
}

// UserData returns a machine's user data, gzipped and not yet in base64. It
// holds the runner's credentials. If it would be over EC2's limit, the error
// is a [*TooLargeError]. The usage figures are left out if that makes it fit.
func UserData(c Config) ([]byte, error) {
	if err := c.validate(); err != nil {
		return nil, err
	}
	data, err := render(c)
	if err != nil || len(data) <= maxUserData {
		return data, err
	}
	if !c.NoUsage {
		c.NoUsage = true
		return UserData(c)
	}
	c.PreRunnerScript = ""
	bare, err := render(c)
	if err != nil {
		return nil, err
	}
	return nil, &TooLargeError{Size: len(data), Room: max(maxUserData-len(bare), 0)}
}

// UsageFits reports whether the user data has room for the usage figures.
func UsageFits(c Config) bool {
	c.NoUsage = false
	data, err := render(c)
	return err == nil && len(data) <= maxUserData
}

func render(c Config) ([]byte, error) {
	machineFiles, err := packFiles(c.features())
	if err != nil {
		return nil, err
	}
	install := strings.Replace(minify("install.sh", installer), deadlineMarker, strconv.FormatInt(c.Deadline.Unix(), 10), 1)
	head, tail, _ := strings.Cut("#!/bin/bash\n"+install, filesMarker)
	head += machineFiles
	head += hereDocument(stateDir+"/settings", environmentFile(c.settings()))
	head += hereDocument(stateDir+"/proxy.env", environmentFile(c.proxyEnvironment()))
	credentials := hereDocument(stateDir+"/runner.env", environmentFile(c.runnerEnvironment()))
	script := ""
	if strings.TrimSpace(c.PreRunnerScript) != "" {
		script = hereDocument(stateDir+"/pre-runner-script", executable(c.PreRunnerScript))
	}
	if c.JITConfig == "" { // there is no base64 to keep apart
		return compress(head+credentials, script, tail)
	}
	return compress(head, credentials, script, tail)
}

// hereDocument returns a command that writes text, which is empty or ends in a
// newline, with nothing in it expanded.
func hereDocument(file, text string) string {
	end := "EOF"
	for n := 0; strings.Contains(text, end); n++ {
		end = fmt.Sprint("EOF", n)
	}
	return fmt.Sprintf("cat >%s <<'%s'\n%s%s\n", file, end, text, end)
}

// executable undoes what editors on Windows do to a script, and names its interpreter.
func executable(script string) string {
	script = strings.ReplaceAll(strings.TrimLeft(script, "\ufeff \t\r\n"), "\r\n", "\n")
	if !strings.HasPrefix(script, "#!") {
		script = "#!/bin/bash -e\n" + script
	}
	return strings.TrimSuffix(script, "\n") + "\n"
}

// compress gives each part a deflate block, and so a code table, of its own:
// base64 and program text both do badly with the other's.
func compress(parts ...string) ([]byte, error) {
	var b bytes.Buffer
	w, err := gzip.NewWriterLevel(&b, gzip.BestCompression)
	if err != nil {
		return nil, err
	}
	for n, part := range parts {
		if n > 0 && part != "" {
			if err := w.Flush(); err != nil {
				return nil, err
			}
		}
		if _, err := io.WriteString(w, part); err != nil {
			return nil, err
		}
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	return b.Bytes(), nil
}
