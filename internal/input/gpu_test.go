package input

import (
	"strings"
	"testing"
)

func TestGPUsAreReadAsPeopleTypeThem(t *testing.T) {
	for want, typed := range map[string][]string{
		"L4":         {"L4", "l4", "NVIDIA L4", " nvidia-l4\r\n", "\ufeffL4,", "L4, l4", "NVIDIA\u00a0L4", "L4 GPU"},
		"A10G,L4":    {"a10g,l4", "A10G L4", `["A10G", "NVIDIA L4"]`, "a10g\nl4"},
		"T4":         {"Tesla T4", "nvidia-tesla-t4"},
		"RTXPRO6000": {"RTX PRO Server 6000", "rtx pro 6000", "NVIDIA RTX-PRO-6000"},
		"any":        {"any", "ANY", "L4, any", "nvidia"},
	} {
		for _, text := range typed {
			if got, err := GPUs(text); err != nil || strings.Join(got, ",") != want {
				t.Errorf("%q: got %q and %v, want %s", text, got, err, want)
			}
		}
	}
	for fix, typed := range map[string][]string{
		"give it as instance-type": {"g5.xlarge", "L4, G6.XLARGE"},
		"gpu-count and gpu-memory": {"H100:8", "4xL4", "L4 x 4", "A100-80GB", "A100 80 GiB", "1", "24GB"},
		"or write any":             {"true", "null", "L4;id", "${{ x }}"},
	} {
		for _, text := range typed {
			if got, err := GPUs(text); err == nil || !strings.Contains(err.Error(), fix) {
				t.Errorf("%q: got %q and %v, want %q", text, got, err, fix)
			}
		}
	}
}

func TestMemoryIsReadInWholeGB(t *testing.T) {
	for _, text := range []string{"24", "24GB", "24 GiB", "24g", "24+", "+24", "23.5", "24576MiB"} {
		if got, err := MemoryGB(text); got != 24 || err != nil {
			t.Errorf("%q: got %d and %v", text, got, err)
		}
	}
	for _, text := range []string{"0", "-1", "lots"} {
		if got, err := MemoryGB(text); err == nil {
			t.Errorf("%q: got %d", text, got)
		}
	}
}
