package ledger

import (
	"regexp"

	"github.com/runnerctl/runnerctl/internal/console"
)

const consoleLines = 15

// Console is what a machine's console showed.
type Console struct {
	GuardReason string `json:"guard_reason,omitempty"`
	GuardDetail string `json:"guard_detail,omitempty"`
	OOMKills    int    `json:"oom_kills,omitempty"`
	DiskFull    bool   `json:"disk_full,omitempty"`
	Panic       bool   `json:"panic,omitempty"`
	SpotNotice  bool   `json:"spot_notice,omitempty"`
	Resume      bool   `json:"resume,omitempty"`
	Shutdown    bool   `json:"shutdown,omitempty"`

	// Lines are the last ones. A roll-up leaves them out, and LinesIn names the object that has them.
	Lines   []string `json:"lines,omitempty"`
	LinesIn string   `json:"lines_in,omitempty"`
}

func consoleOf(text string, log console.Log) *Console {
	c := &Console{
		GuardReason: log.Reason, GuardDetail: redact(log.Detail), OOMKills: log.OOMKills, DiskFull: log.DiskFull,
		Panic: log.Panic, SpotNotice: log.SpotNotice, Resume: log.Resume, Shutdown: log.Shutdown,
	}
	for _, line := range console.Tail(text, consoleLines) {
		c.Lines = append(c.Lines, redact(line))
	}
	return c
}

// Log returns what the rules need of the console. A nil Console says nothing.
func (c *Console) Log() console.Log {
	if c == nil {
		return console.Log{}
	}
	return console.Log{
		Reason: c.GuardReason, Detail: c.GuardDetail, OOMKills: c.OOMKills, DiskFull: c.DiskFull,
		Panic: c.Panic, SpotNotice: c.SpotNotice, Resume: c.Resume, Shutdown: c.Shutdown,
	}
}

// secrets are what a script or a job may print. The first group of each is kept.
var secrets = []*regexp.Regexp{
	regexp.MustCompile(`(?i)((?:token|secret|passw(?:or)?d|credential|signature|[_-]key|apikey|jitconfig)[\w-]*["']?\s*[=:]\s*).+`),
	regexp.MustCompile(`(?i)((?:bearer|basic|--(?:token|password|jitconfig))\s+)\S+`),
	regexp.MustCompile(`(://)[^\s/]+@`),
	regexp.MustCompile(`(://hooks\.[^\s/]+/)\S+`),
	regexp.MustCompile(`()\b(?:gh[pousr]_|github_pat_|hf_|xox[a-z]-|sk-|A[KS]IA)[\w-]{12,}`),
	regexp.MustCompile(`()[A-Za-z0-9+/_=]{40,}`),
}

// redact removes whatever looks like a secret, since a ledger outlives the console and has more readers.
func redact(line string) string {
	for _, pattern := range secrets {
		line = pattern.ReplaceAllString(line, "${1}***")
	}
	return line
}

// gpuPercent is the mean of all GPUs, and nil unless each gave a figure.
func gpuPercent(usage *console.Usage) *float64 {
	if usage == nil || len(usage.GPUs) == 0 {
		return nil
	}
	var sum float64
	for _, gpu := range usage.GPUs {
		if gpu.BusyPercent == nil {
			return nil
		}
		sum += *gpu.BusyPercent
	}
	return new(sum / float64(len(usage.GPUs)))
}
