// Package terminal keeps text from steering the terminal that it is printed on.
package terminal

import (
	"strconv"
	"strings"
	"unicode"
)

// Printable escapes whatever could steer a terminal or break a line. A device's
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
