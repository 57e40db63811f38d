package guest

import (
	"bytes"
	"compress/gzip"
	"io"
	"math"
	"math/bits"
	"slices"
	"strings"

	"github.com/andybalholm/brotli/flate"
	"github.com/andybalholm/brotli/matchfinder"
)

const (
	// nearMiss is how far over the limit user data can be, and still be worth compressing again.
	nearMiss = 1500
	// longestTightText keeps the second try under a second. Only text that repeats itself without end is longer, and so near.
	longestTightText = 100 << 10
)

// compress gzips the parts. Each gets a deflate block, and so a code table, of its own: base64 and program text both
// do badly with the other's. Writes to a buffer cannot fail.
func compress(parts ...string) []byte {
	var b bytes.Buffer
	w, _ := gzip.NewWriterLevel(&b, gzip.BestCompression)
	for _, part := range parts {
		_, _ = io.WriteString(w, part)
		_ = w.Flush()
	}
	_ = w.Close()
	if over := b.Len() - maxUserData; over <= 0 || over > nearMiss || len(strings.Join(parts, "")) > longestTightText {
		return b.Bytes()
	}
	return compressTightly(parts)
}

// compressTightly wins a few hundred bytes for several times the work. cloud-init unpacks nothing denser than gzip.
func compressTightly(parts []string) []byte {
	var b bytes.Buffer
	tight := &matchfinder.Writer{Dest: &b, MatchFinder: cheapestMatches{}, Encoder: flate.NewGZIPEncoder()}
	for _, part := range parts {
		_, _ = io.WriteString(tight, part)
	}
	_ = tight.Close()
	return b.Bytes()
}

// Deflate's limits.
const shortestMatch, longestMatch, farthestMatch = 3, 258, 1 << 15

// cheapestMatches chooses the matches that take the fewest bits in all, where gzip takes the longest at each point.
type cheapestMatches struct{}

// A match repeats length bytes from distance bytes earlier. With no distance, it is one byte as it stands.
type match struct{ length, distance int }

func (cheapestMatches) Reset() {}

func (cheapestMatches) FindMatches(dst []matchfinder.Match, text []byte) []matchfinder.Match {
	var path []match
	possible := possibleMatches(text)
	// A symbol's price depends on how often it is used, so each round goes by the counts of the one before.
	for range 5 {
		path = cheapestPath(text, possible, pricesOf(text, path))
	}
	literals := 0
	for _, m := range path {
		if m.distance == 0 {
			literals++
			continue
		}
		dst = append(dst, matchfinder.Match{Unmatched: literals, Length: m.length, Distance: m.distance})
		literals = 0
	}
	return append(dst, matchfinder.Match{Unmatched: literals})
}

// possibleMatches returns, for each position, the nearest match of each length that it has, shortest first.
func possibleMatches(text []byte) [][]match {
	possible, seenAt := make([][]match, len(text)), map[[shortestMatch]byte][]int{}
	for at := range max(len(text)-shortestMatch+1, 0) {
		key, longest := [shortestMatch]byte(text[at:]), shortestMatch-1
		const mostTried = 256 // bounds the work on text that repeats itself without end
		for _, earlier := range slices.Backward(seenAt[key][max(len(seenAt[key])-mostTried, 0):]) {
			length := 0
			for at-earlier <= farthestMatch && length < min(longestMatch, len(text)-at) && text[earlier+length] == text[at+length] {
				length++
			}
			if length > longest {
				possible[at], longest = append(possible[at], match{length, at - earlier}), length
			}
		}
		seenAt[key] = append(seenAt[key], at)
	}
	return possible
}

// prices are in bits: for bytes and lengths, which share a code table, and for distances.
type prices struct{ symbol, distance []float64 }

// symbolOf returns deflate's symbol for a number, of which it keeps so many leading bits, and how many bits follow it.
func symbolOf(number, leading int) (symbol int, extraBits float64) {
	extra := max(bits.Len(uint(number))-leading, 0)
	return extra<<(leading-1) + number>>extra, float64(extra)
}

func lengthSymbol(length int) (int, float64) { return symbolOf(length-shortestMatch, 3) }

func distanceSymbol(distance int) (int, float64) { return symbolOf(distance-1, 2) }

func pricesOf(text []byte, path []match) prices {
	p := prices{make([]float64, 256+32), make([]float64, 32)}
	for _, m := range path {
		if m.distance == 0 {
			p.symbol[text[0]]++
		} else {
			length, _ := lengthSymbol(m.length)
			distance, _ := distanceSymbol(m.distance)
			p.symbol[256+length]++
			p.distance[distance]++
		}
		text = text[m.length:]
	}
	for _, counts := range [][]float64{p.symbol, p.distance} {
		total := float64(len(counts))
		for _, count := range counts {
			total += count
		}
		for n, count := range counts {
			counts[n] = math.Log2(total / (count + 1))
		}
	}
	return p
}

func cheapestPath(text []byte, possible [][]match, p prices) (path []match) {
	cost, lastStep := slices.Repeat([]float64{math.Inf(1)}, len(text)+1), make([]match, len(text)+1)
	cost[0] = 0
	for at := range text {
		try := func(m match, price float64) {
			if cost[at]+price < cost[at+m.length] {
				cost[at+m.length], lastStep[at+m.length] = cost[at]+price, m
			}
		}
		try(match{length: 1}, p.symbol[text[at]])
		length := shortestMatch
		for _, m := range possible[at] {
			distance, distanceBits := distanceSymbol(m.distance)
			for ; length <= m.length; length++ {
				symbol, lengthBits := lengthSymbol(length)
				try(match{length, m.distance}, p.symbol[256+symbol]+lengthBits+p.distance[distance]+distanceBits)
			}
		}
	}
	for at := len(text); at > 0; at -= lastStep[at].length {
		path = append(path, lastStep[at])
	}
	slices.Reverse(path)
	return path
}
