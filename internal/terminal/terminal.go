// Package terminal escapes control characters in text that is printed to a terminal.
package terminal

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
)

// Printable escapes whatever could control a terminal or break a line. A device's
// name and serial come from its firmware, and details quote vendor libraries.
func Printable(s string) string {
	var b strings.Builder
	for _, r := range s {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return b.String()
}

// PrintableJSON escapes the non-ASCII control characters in encoded JSON. The encoder
// leaves them as they are, and a terminal would obey them.
func PrintableJSON(encoded string) string {
	var b strings.Builder
	for _, r := range encoded {
		if r == '\n' || unicode.IsGraphic(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}
