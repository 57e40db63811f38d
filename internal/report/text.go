// Package report puts times, amounts and errors into words.
package report

import (
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"
)

// Span shows a length of time in its two largest units: 45s, 47m, 3h12m, 2d4h.
func Span(d time.Duration) string {
	const day = 24 * time.Hour
	pair := func(big, small time.Duration, bigName, smallName string) string {
		if rest := d % big / small; rest != 0 {
			return fmt.Sprintf("%d%s%d%s", d/big, bigName, rest, smallName)
		}
		return fmt.Sprintf("%d%s", d/big, bigName)
	}
	switch d = max(d, 0); {
	case d < time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < day:
		return pair(time.Hour, time.Minute, "h", "m")
	}
	return pair(day, time.Hour, "d", "h")
}

// Time shows a moment in UTC, to the minute.
func Time(t time.Time) string { return t.UTC().Format("2006-01-02 15:04 UTC") }

// Dollars shows an amount, or "unknown" for nil.
func Dollars(amount *float64) string {
	if amount == nil {
		return "unknown"
	}
	return fmt.Sprintf("$%.2f", *amount)
}

// Count shows "1 machine" or "3 machines".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Words spells out a name such as "disk-full".
func Words[T ~string](name T) string { return strings.ReplaceAll(string(name), "-", " ") }

// Errors lists joined errors one by one, and leaves out nil.
func Errors(errs ...error) (all []error) {
	for _, err := range errs {
		if joined, ok := err.(interface{ Unwrap() []error }); ok {
			all = append(all, Errors(joined.Unwrap()...)...)
		} else if err != nil {
			all = append(all, err)
		}
	}
	return all
}

// Price writes an hourly price: "$0.526", or "3.711 CNY" in any currency but USD.
func Price(amount float64, currency string) string {
	if currency == "USD" {
		return fmt.Sprintf("$%.4g", amount)
	}
	return fmt.Sprintf("%.4g %s", amount, currency)
}

// Rounded keeps four decimals of an amount, as JSON has it. Nil stays nil.
func Rounded(usd *float64) *float64 {
	if usd == nil {
		return nil
	}
	return new(math.Round(*usd*1e4) / 1e4)
}

// FirstSentence leaves out an error's advice, which a report gives once for all machines.
func FirstSentence(err error) string {
	sentence, _, _ := strings.Cut(err.Error(), ". ")
	return sentence
}

// secretLike matches the parts of an error that are, or lead to, somebody's credentials or account.
var secretLike = regexp.MustCompile(`(://)[^/@\s]+@|(https?://[^?\s]+\?)[^\s"]+|(failure message: )[\w-]+|\b(?:gh[a-z]|github_pat)_\w+|\bA[KS]IA[A-Z0-9]{16}\b|\b\d{12}\b`)

// Masked is for text that more people will read than can read the log.
func Masked(text string) string { return secretLike.ReplaceAllString(text, "$1$2$3***") }
