package guest

import (
	"fmt"
	"strings"
)

// features are the parts of the machine's code that are sent only to machines that use them. In the machine's files,
// a feature's code stands between the comments "# only with NAME" and "# end only", which do not nest.
type features struct{ gpu, stall, swap, proxy, registration, scratch, pull, usage, hold bool }

func (c Config) features() features {
	return features{
		gpu:          c.GPUs > 0,
		stall:        c.StallTimeout > 0,
		swap:         c.SwapMiB > 0,
		proxy:        c.Proxy != "",
		registration: c.Registration != nil,
		scratch:      c.Scratch,
		pull:         c.Pull != "",
		usage:        !c.NoUsage,
		hold:         c.HoldOnFailure > 0,
	}
}

// needs reports whether a machine is sent one of the files.
func (f features) needs(file string) bool {
	switch file {
	case "gpu.py":
		return f.gpu || f.stall
	case "usage.py":
		return f.usage
	case "scratch.sh":
		return f.scratch
	}
	return true
}

// filter returns a file without the code of the features that are off.
func (f features) filter(text string) (string, error) {
	keepAfter := map[string]bool{
		"# only with gpu":             f.gpu,
		"# only with stall":           f.stall,
		"# only with swap":            f.swap,
		"# only with proxy":           f.proxy,
		"# only with registration":    f.registration,
		"# only with scratch":         f.scratch,
		"# only with pull":            f.pull,
		"# only with scratch or pull": f.scratch || f.pull,
		"# only with usage":           f.usage,
		"# only with hold":            f.hold,
		"# end only":                  true,
	}
	var kept strings.Builder
	keeping := true
	for line := range strings.Lines(text) {
		comment := strings.TrimSpace(line)
		switch keep, known := keepAfter[comment]; {
		case known:
			keeping = keep
		case strings.HasPrefix(comment, "# only with"):
			return "", fmt.Errorf("%q names no feature", comment)
		case keeping:
			kept.WriteString(line)
		}
	}
	return kept.String(), nil
}
