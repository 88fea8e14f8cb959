package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/rdcd/rdcd/internal/terminal"
)

const (
	width      = 120
	labelWidth = 11
)

// screen is text in labelled sections. All that enters it is made printable.
type screen struct{ strings.Builder }

func (s *screen) section(label string, lines ...string) {
	for _, line := range lines {
		for _, part := range wrap(terminal.Printable(line), width-labelWidth) {
			fmt.Fprintf(s, "%-*s%s\n", labelWidth, terminal.Printable(label), part)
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

// columns lines up rows of equal length, and drops a column that is empty throughout.
func columns(rows [][]string) []string {
	lines := make([]string, len(rows))
	for column := 0; len(rows) > 0 && column < len(rows[0]); column++ {
		widest := 0
		for _, row := range rows {
			widest = max(widest, len([]rune(terminal.Printable(row[column]))))
		}
		for i, row := range rows {
			if widest > 0 {
				lines[i] += fmt.Sprintf("%-*s  ", widest, terminal.Printable(row[column]))
			}
		}
	}
	for i := range lines {
		lines[i] = strings.TrimRight(lines[i], " ")
	}
	return lines
}

func plural(n int, noun string) string { return english.Plural(n, noun, "") }

func join(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(p string) bool { return p == "" }), separator)
}
