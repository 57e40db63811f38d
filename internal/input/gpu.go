package input

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// AnyGPU stands for every name.
const AnyGPU = "any"

var (
	// gpuFiller matches the words of a GPU's name that people leave out.
	gpuFiller = regexp.MustCompile(`(?i)nvidia|tesla|server|\bgpu\b`)
	gpuName   = regexp.MustCompile(`^(ANY|[A-Z]{1,20}\d[A-Z0-9]{0,20})$`)
	// gpuAndAmount matches a name that comes with a count or a size, as in H100:8, 4xL4 and A100-80GB.
	gpuAndAmount = regexp.MustCompile(`^\d|:\s*\d|\d\s*gi?b$|\bx\s*\d+$|\dx\d+$`)
)

// GPUs reads a list of GPUs' names, and returns each as a GPUKey. A list with "any" in it is just that.
func GPUs(s string) ([]string, error) {
	items, err := List(s)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, item := range items {
		typed := strings.ToLower(item)
		switch words := strings.Fields(gpuFiller.ReplaceAllString(typed, " ")); {
		case instanceType.MatchString(typed):
			return nil, fmt.Errorf("%s is an instance type: give it as instance-type, or name a GPU, like L4", quote(item))
		case gpuAndAmount.MatchString(typed):
			return nil, fmt.Errorf("%s is not a GPU's name alone: write it like A100, and give amounts as gpu-count and gpu-memory", quote(item))
		case len(words) == 0:
			names = append(names, AnyGPU)
		case slices.ContainsFunc(words, func(word string) bool { return !strings.ContainsAny(word, "0123456789") }): // one name, as RTX PRO 6000 is
			names = append(names, item)
		default:
			names = append(names, words...)
		}
	}
	keys, err := each(names, func(name string) (string, error) {
		if key := GPUKey(name); gpuName.MatchString(key) {
			return key, nil
		}
		return "", fmt.Errorf("%s is not a GPU's name: write it like L4, or write any", quote(name))
	})
	if slices.Contains(keys, GPUKey(AnyGPU)) {
		return []string{AnyGPU}, nil
	}
	return keys, err
}

// GPUKey is the same for each spelling of a GPU's name, EC2's among them.
func GPUKey(name string) string {
	isJoiner := func(r rune) bool { return unicode.IsSpace(r) || r == '-' || r == '_' }
	return strings.ToUpper(strings.Join(strings.FieldsFunc(gpuFiller.ReplaceAllString(name, ""), isJoiner), ""))
}

// MemoryGB reads an amount of memory such as "24", "24GB", "24 GiB" or "24+", and rounds it up to whole GB.
func MemoryGB(s string) (int, error) {
	mib, _, err := size(strings.TrimSuffix(trim(s), "+"), "24 or 24GB")
	if err == nil && mib == 0 {
		err = fmt.Errorf("%s asks for nothing: give 1 GB or more, or leave it out", quote(trim(s)))
	}
	return (mib + 1023) / 1024, err
}
