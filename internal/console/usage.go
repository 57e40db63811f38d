package console

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Usage is what a job used of its machine. A nil figure is one that the machine could not read.
type Usage struct {
	// GPUs is empty for a machine without any. If nvidia-smi never answered, it has one entry with no figures.
	GPUs       []GPUUsage `json:"gpus,omitempty"`
	CPUPercent *float64   `json:"cpu_percent"` // the mean over the job, where 100 is every CPU
	Memory     Peak       `json:"memory"`
	Disk       Peak       `json:"disk"` // the one that holds the job's folder
}

// GPUUsage is what a job used of one GPU.
type GPUUsage struct {
	BusyPercent *float64 `json:"busy_percent"` // the mean over the job
	Memory      Peak     `json:"memory"`
}

// Peak is the most that was in use at once, and how much there is.
type Peak struct {
	PeakGiB  *float64 `json:"peak_gib"`
	TotalGiB *float64 `json:"total_gib"`
}

const unknown = "unknown"

var (
	usageText = regexp.MustCompile(`^(?:GPU (unknown|(?:load unknown|(\S+) busy), peak (\S+) of (\S+) GiB); )?` +
		`CPU (\S+); memory peak (\S+) of (\S+) GiB; disk peak (\S+) of (\S+) GiB$`)
	figureText = regexp.MustCompile(`^\d{1,7}(\.\d)?$`)
)

// parseUsage returns nil for a line that is not whole.
func parseUsage(text string) *Usage {
	m := usageText.FindStringSubmatch(text)
	if m == nil {
		return nil
	}
	u := &Usage{CPUPercent: percent(m[5]), Memory: Peak{figure(m[6]), figure(m[7])}, Disk: Peak{figure(m[8]), figure(m[9])}}
	if m[1] == "" {
		return u
	}
	loads := strings.Split(m[2], "/")
	for n, peak := range strings.Split(m[3], "/") {
		gpu := GPUUsage{Memory: Peak{figure(peak), figure(m[4])}}
		if n < len(loads) {
			gpu.BusyPercent = percent(loads[n])
		}
		u.GPUs = append(u.GPUs, gpu)
	}
	return u
}

func figure(text string) *float64 {
	if !figureText.MatchString(text) {
		return nil
	}
	value, _ := strconv.ParseFloat(text, 64) // the pattern admits only numbers
	return &value
}

func percent(text string) *float64 {
	if value := figure(strings.TrimSuffix(text, "%")); value != nil && *value <= 100 {
		return value
	}
	return nil
}

// String gives the line as the job's log has it.
func (u Usage) String() string {
	return u.gpuText() + "CPU " + show(u.CPUPercent, 0, "%") +
		"; memory peak " + show(u.Memory.PeakGiB, 1, "") + " of " + show(u.Memory.TotalGiB, 1, "") +
		" GiB; disk peak " + show(u.Disk.PeakGiB, 0, "") + " of " + show(u.Disk.TotalGiB, 0, "") + " GiB"
}

func (u Usage) gpuText() string {
	if len(u.GPUs) == 0 {
		return ""
	}
	if slices.Equal(u.GPUs, []GPUUsage{{}}) {
		return "GPU unknown; "
	}
	var loads, peaks []string
	for _, gpu := range u.GPUs {
		loads, peaks = append(loads, show(gpu.BusyPercent, 0, "%")), append(peaks, show(gpu.Memory.PeakGiB, 1, ""))
	}
	load := "load unknown"
	if slices.ContainsFunc(loads, func(load string) bool { return load != unknown }) {
		load = strings.Join(loads, "/") + " busy"
	}
	return "GPU " + load + ", peak " + strings.Join(peaks, "/") + " of " + show(u.GPUs[0].Memory.TotalGiB, 1, "") + " GiB; "
}

func show(value *float64, decimals int, unit string) string {
	if value == nil {
		return unknown
	}
	return strconv.FormatFloat(*value, 'f', decimals, 64) + unit
}
