package amdgpu

import (
	"bytes"
	"math"
	"strings"
	"unicode"
)

// The parsers in this file take trimmed text, and those for sensors do not allocate.

func parseInt(b []byte) (int64, bool) {
	digits, negative := bytes.CutPrefix(b, []byte("-"))
	n, rest, ok := cutNumber(digits)
	if negative {
		n = -n
		ok = ok && digits[0] >= '0' // no blank after the sign
	}
	return n, ok && len(rest) == 0
}

// cutNumber takes the decimal number that follows any leading blanks.
func cutNumber(b []byte) (n int64, rest []byte, ok bool) {
	b = bytes.TrimLeft(b, " \t")
	i := 0
	for ; i < len(b) && '0' <= b[i] && b[i] <= '9'; i++ {
		digit := int64(b[i] - '0')
		if n > (math.MaxInt64-digit)/10 {
			return 0, nil, false
		}
		n = 10*n + digit
	}
	return n, b[i:], i > 0
}

// numberAfter finds the number after a key, such as "ue:".
func numberAfter(b []byte, key string) (int64, bool) {
	_, after, _ := bytes.Cut(b, []byte(key))
	n, _, ok := cutNumber(after)
	return n, ok
}

// parseLinkSpeed reads "16.0 GT/s PCIe", "2.5GT/s" or "8 GT/s" as MT/s.
func parseLinkSpeed(b []byte) (int64, bool) {
	whole, rest, ok := cutNumber(b)
	var tenths int64
	if fraction, found := bytes.CutPrefix(rest, []byte(".")); found {
		tenths, rest, _ = cutNumber(fraction)
	}
	ok = ok && whole < 1000 && tenths < 10 && bytes.HasPrefix(bytes.TrimSpace(rest), []byte("GT/s"))
	return 1000*whole + 100*tenths, ok
}

func parseLinkWidth(b []byte) (int64, bool) { return numberAfter(b, ", x") }

func parseMegahertz(b []byte) (int64, bool) {
	n, rest, ok := cutNumber(b)
	rest = bytes.TrimSpace(rest)
	return n, ok && len(rest) >= 3 && bytes.EqualFold(rest[:3], []byte("mhz"))
}

// levels summarises a pp_dpm file. A figure that the file does not give is unknown.
type levels struct{ current, lowest, highest int64 }

const unknown = -1

// parseLevels reads lines such as "1: 1100Mhz *", taking each level's figure with parse.
func parseLevels(b []byte, parse func([]byte) (int64, bool)) levels {
	first := int64(unknown)
	last := int64(unknown)
	current := int64(unknown)
	var deepSleep, disputed bool
	for line := range bytes.Lines(b) {
		label, rest, _ := bytes.Cut(line, []byte(":"))
		n, ok := parse(rest)
		if !ok {
			continue
		}
		if string(label) == "S" {
			current = n
			deepSleep = true
			continue
		}
		if !deepSleep && bytes.Contains(rest, []byte("*")) {
			disputed = disputed || current != unknown && current != n
			current = n
		}
		last = n
		if first == unknown {
			first = n
		}
	}
	if disputed {
		current = unknown
	}
	// Only the ends bound the range: a middle line can be the measured clock.
	return levels{current, min(first, last), max(first, last)}
}

// badPages counts the lines of gpu_vram_bad_pages.
type badPages struct{ all, pending, unretirable int64 }

func parseBadPages(b []byte) (pages badPages, ok bool) {
	for line := range bytes.Lines(b) {
		line = bytes.TrimSpace(line)
		if len(line) == 0 {
			continue
		}
		if !bytes.HasPrefix(line, []byte("0x")) || bytes.Count(line, []byte(":")) != 2 {
			return badPages{}, false
		}
		pages.all++
		switch line[len(line)-1] {
		case 'R':
		case 'P':
			pages.pending++
		case 'F':
			pages.unretirable++
		default:
			return badPages{}, false
		}
	}
	return pages, true
}

// maxLabel bounds text that ends up in labels and tables.
const maxLabel = 128

// printable makes one short line of valid text out of what a board's EEPROM holds.
func printable(b []byte) string {
	line, _, _ := bytes.Cut(b[:min(len(b), maxLabel)], []byte("\n"))
	return strings.TrimSpace(strings.Map(func(r rune) rune {
		if r == unicode.ReplacementChar || !unicode.IsPrint(r) {
			return -1
		}
		return r
	}, string(line)))
}
