package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"text/tabwriter"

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
func wrap(line string, limit int) (parts []string) {
	for len(line) > limit {
		at := strings.LastIndexByte(line[:limit+1], ' ')
		if at <= 0 {
			at = strings.IndexByte(line[limit:], ' ')
			if at < 0 {
				break
			}
			at += limit
		}
		parts = append(parts, strings.TrimRight(line[:at], " "))
		line = strings.TrimLeft(line[at:], " ")
	}
	return append(parts, line)
}

// columns lines up rows of equal length, and drops a column that is empty throughout.
func columns(rows [][]string) (lines []string) {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', tabwriter.DiscardEmptyColumns)
	for _, row := range rows {
		for _, cell := range row {
			fmt.Fprint(table, terminal.Printable(cell), "\v") // only a column ended by \v can be discarded
		}
		fmt.Fprintln(table)
	}
	_ = table.Flush() // a strings.Builder cannot fail
	for line := range strings.Lines(text.String()) {
		lines = append(lines, strings.TrimRight(line, " \n"))
	}
	return lines
}

func plural(n int, noun string) string { return english.Plural(n, noun, "") }

func join(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(p string) bool { return p == "" }), separator)
}
