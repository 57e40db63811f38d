package cloud

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/runnerctl/runnerctl/internal/input"
)

// A Need asks for a machine by what it has, in place of its type. Each amount is the least that will do.
type Need struct {
	GPUs        []string // as input.GPUs returns them
	GPUMemoryGB int      // for each GPU, as sold
	GPUCount    int
	CPUs        int
	MemoryGB    int
}

// IsSet reports whether anything is asked for.
func (n Need) IsSet() bool {
	return len(n.GPUs) > 0 || n.GPUMemoryGB > 0 || n.GPUCount > 0 || n.CPUs > 0 || n.MemoryGB > 0
}

// Resolved gives a need that is set one spelling: it has a GPUCount, and no GPUs where any will do.
func (n Need) Resolved() Need {
	if !n.IsSet() {
		return n
	}
	n.GPUCount, n.GPUs = cmp.Or(n.GPUCount, 1), slices.Sorted(slices.Values(n.GPUs))
	if slices.Contains(n.GPUs, input.AnyGPU) {
		n.GPUs = nil
	}
	return n
}

// String describes a resolved need, as in "2 x A10G or L4, 16 vCPUs".
func (n Need) String() string {
	text := fmt.Sprintf("%d x %s", n.GPUCount, cmp.Or(strings.Join(n.GPUs, " or "), "GPU"))
	if n.GPUMemoryGB > 0 {
		text += fmt.Sprintf(" of %d GB", n.GPUMemoryGB)
	}
	if n.CPUs > 0 {
		text += fmt.Sprintf(", %d vCPUs", n.CPUs)
	}
	if n.MemoryGB > 0 {
		text += fmt.Sprintf(", %d GB of memory", n.MemoryGB)
	}
	return text
}
