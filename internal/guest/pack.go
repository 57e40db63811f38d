package guest

import (
	"embed"
	"fmt"
	"path"
	"strings"
	"sync"
)

//go:embed machine/*.*
var machine embed.FS

// files are those of the machine directory, in the order that was found to compress best.
var files = []string{
	"usage.py", "gpu.py", "docker.py", "host.py", "job.py", "guard.py", "metadata.py", "rules.py",
	"runnerctl-shutdown.service", "runnerctl-runner.service", "runnerctl-guard.service",
	"image-hook.sh", "scratch.sh", "boot.sh", "job-started.sh", "runnerctl-boot.service", "job-completed.sh", "runner.sh",
}

// Minifying takes longer than all the rest of rendering, and the machines of one launch have the same features.
var (
	packedMu sync.Mutex
	packed   = map[features]string{}
)

// packFiles returns the commands that write the machine's files.
func packFiles(on features) (string, error) {
	packedMu.Lock()
	defer packedMu.Unlock()
	if commands, found := packed[on]; found {
		return commands, nil
	}
	var commands strings.Builder
	for _, name := range files {
		if !on.needs(name) {
			continue
		}
		code, err := source(name, on)
		if err != nil {
			return "", fmt.Errorf("cannot pack %s: %w", name, err)
		}
		commands.WriteString(hereDocument(destination(name), minify(name, code)))
	}
	packed[on] = commands.String()
	return packed[on], nil
}

func source(name string, on features) (string, error) {
	text, err := machine.ReadFile("machine/" + name)
	if err != nil {
		return "", err
	}
	return on.filter(string(text))
}

func destination(name string) string {
	if path.Ext(name) == ".service" {
		return path.Join(unitDir, name)
	}
	return path.Join(programDir, name)
}
