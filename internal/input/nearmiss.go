package input

import (
	"slices"
	"strings"

	"github.com/agext/levenshtein"
	"github.com/samber/lo"
)

// NearMiss returns the name that the word is probably a slip for, or "".
// A slip keeps the first letter, so that cpu is not taken for gpu, nor a100 for h100.
func NearMiss(word string, names []string) string {
	const longestCompared, longName = 64, 8
	plain := func(s string) string {
		return strings.ReplaceAll(strings.ToLower(s[:min(len(s), longestCompared)]), "_", "-")
	}
	letters := func(s string) string { return string(slices.Sorted(slices.Values([]rune(s)))) }
	word = plain(word)
	near := lo.Filter(names, func(name string, _ int) bool {
		name = plain(name)
		edits := levenshtein.Distance(word, name, nil)
		return word != "" && name[0] == word[0] && (edits <= 1 || edits == 2 && (len(name) >= longName || letters(name) == letters(word)))
	})
	return lo.MinBy(near, func(a, b string) bool {
		return levenshtein.Distance(word, plain(a), nil) < levenshtein.Distance(word, plain(b), nil)
	})
}
