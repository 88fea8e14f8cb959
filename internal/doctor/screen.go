package doctor

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

const (
	width      = 120
	labelWidth = 11
)

// screen is text in labelled sections. All that enters it is made printable.
type screen struct{ strings.Builder }

func (s *screen) section(label string, lines ...string) {
	for _, line := range lines {
		for _, part := range wrap(printable(line), width-labelWidth) {
			fmt.Fprintf(s, "%-*s%s\n", labelWidth, printable(label), part)
			label = ""
		}
	}
}

// wrap breaks a line at spaces, and never inside a word such as a path.
func wrap(line string, room int) (parts []string) {
	for len(line) > room {
		at := strings.LastIndexByte(line[:room+1], ' ')
		if at <= 0 {
			if at = strings.IndexByte(line[room:], ' '); at < 0 {
				break
			}
			at += room
		}
		parts, line = append(parts, strings.TrimRight(line[:at], " ")), strings.TrimLeft(line[at:], " ")
	}
	return append(parts, line)
}

// printable escapes whatever could steer a terminal or break a line.
func printable(s string) string {
	var b strings.Builder
	for _, c := range s {
		if unicode.IsGraphic(c) {
			b.WriteRune(c)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(c), "'"))
		}
	}
	return b.String()
}

// columns lines up rows of equal length, and drops a column that is empty throughout.
func columns(rows [][]string) []string {
	lines := make([]string, len(rows))
	for column := 0; len(rows) > 0 && column < len(rows[0]); column++ {
		widest := 0
		for _, row := range rows {
			widest = max(widest, len([]rune(printable(row[column]))))
		}
		for i, row := range rows {
			if widest > 0 {
				lines[i] += fmt.Sprintf("%-*s  ", widest, printable(row[column]))
			}
		}
	}
	for i := range lines {
		lines[i] = strings.TrimRight(lines[i], " ")
	}
	return lines
}

func join(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(p string) bool { return p == "" }), separator)
}
