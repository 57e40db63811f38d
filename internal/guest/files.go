package guest

import (
	"embed"
	"fmt"
	"path"
	"regexp"
	"strings"
	"sync"
)

//go:embed machine/*.*
var machine embed.FS

const (
	programDir = "/opt/runnerctl"
	unitDir    = "/etc/systemd/system"
	stateDir   = "/run/runnerctl"
)

// sent is some files of the machine directory, and whether a machine needs them.
type sent struct {
	needed bool
	names  string
}

// guardFiles always travel in the user data, so that no ending depends on a download.
// Here and in bundleFiles, the order is the one that was found to compress best.
func (c Config) guardFiles(fetchesBundle bool) []sent {
	return []sent{
		{true, "host.py stop.py shutdown.py"},
		{!c.NoUsage, "usage.py"},
		{c.GPUs > 0 || c.StallTimeout > 0, "gpu.py"},
		{c.StallTimeout > 0, "stall.py"},
		{true, "job.py guard.py metadata.py rules.py"},
		{true, "runnerctl-shutdown.service runnerctl-guard.service runnerctl-boot.service"},
		{fetchesBundle, "fetch.conf fetch.sh"},
	}
}

// bundleFiles are the boot and the hooks.
func (c Config) bundleFiles() []sent {
	return []sent{
		{true, "runnerctl-runner.service docker.py"},
		{c.HoldOnFailure > 0, "after-job-hold.sh"},
		{c.Scratch, "local-disks.sh scratch.sh"},
		{!c.NoUsage, "after-job-usage.sh"},
		{true, "image-hook.sh job-started.sh job-completed.sh library-path.sh runner.sh boot.sh"},
		{c.SwapMiB > 0, "swap.sh"},
		{c.Proxy != "", "proxy.sh"},
		{c.Pull != "", "pull.sh await-pull.sh"},
		{c.GPUs > 0, "gpu.sh"},
		{c.Registration != nil, "register.sh"},
	}
}

// asSent has each of the machine's files without its comments, by name. serve sends them with every launch.
var asSent = sync.OnceValue(func() map[string]string {
	texts := map[string]string{}
	files, _ := machine.ReadDir("machine") // they are embedded
	for _, file := range files {
		text, _ := machine.ReadFile("machine/" + file.Name())
		texts[file.Name()] = withoutComments(file.Name(), string(text))
	}
	return texts
})

// unpack returns the commands that write the files that are needed.
func unpack(files []sent) string {
	var commands strings.Builder
	for _, group := range files {
		if !group.needed {
			continue
		}
		for name := range strings.FieldsSeq(group.names) {
			to := destination(name)
			if path.Ext(name) == ".conf" {
				fmt.Fprintf(&commands, "mkdir -p %s\n", path.Dir(to))
			}
			commands.WriteString(hereDocument(to, asSent()[name])) // a test checks every name
		}
	}
	return commands.String()
}

func destination(name string) string {
	switch {
	case name == "library-path.sh":
		return "/etc/profile.d/zz-runnerctl.sh"
	case name == "fetch.conf":
		return path.Join(unitDir, "runnerctl-boot.service.d", name)
	case path.Ext(name) == ".service":
		return path.Join(unitDir, name)
	}
	return path.Join(programDir, name)
}

// pythonToken matches a string, a space between two words, or a space that Python can do without.
var pythonToken = regexp.MustCompile(`"(\\.|[^"\\])*"|'(\\.|[^'\\])*'|\w \b| `)

// withoutComments leaves out comment lines and spare white space. It goes by lines alone, so our files
// keep each string on one line. A lab test has Python and bash confirm that every file still means the same.
func withoutComments(name, text string) string {
	var kept strings.Builder
	for line := range strings.Lines(text) {
		code := strings.TrimSpace(line)
		if code == "" || code[0] == '#' {
			continue
		}
		if path.Ext(name) == ".py" {
			code = strings.Repeat(" ", strings.Index(line, code)/4) + pythonToken.ReplaceAllStringFunc(code, func(token string) string {
				return strings.TrimPrefix(token, " ")
			})
		}
		kept.WriteString(code + "\n")
	}
	return kept.String()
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
