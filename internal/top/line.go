package top

import (
	"fmt"
	"slices"
	"strings"

	"github.com/clipperhouse/displaywidth"

	"github.com/rdcd/rdcd/internal/terminal"
)

// style holds the parameters of an SGR escape sequence.
type style string

const (
	plain   style = ""
	bold    style = "1"
	dim     style = "2"
	red     style = "1;31"
	green   style = "32"
	yellow  style = "33"
	blue    style = "94"
	magenta style = "35"
	cyan    style = "36"
	alarm   style = "1;97;41"
)

// span is text in one style. It is safe to print.
type span struct {
	style style
	text  string
}

// line is one row of the screen, or a part of one.
type line []span

// text makes a line of any text, with its control characters escaped.
func text(s style, raw string) line { return line{{s, terminal.Printable(raw)}} }

func spaces(n int) line { return line{{plain, strings.Repeat(" ", max(0, n))}} }

func join(parts ...line) line { return slices.Concat(parts...) }

func (l line) width() (columns int) {
	for _, s := range l {
		columns += displaywidth.String(s.text)
	}
	return columns
}

// fit cuts or pads a line to a width.
func (l line) fit(width int) line {
	if have := l.width(); have <= width {
		return join(l, spaces(width-have))
	}
	var cut line
	for _, s := range l {
		room := width - cut.width()
		if room > 0 && displaywidth.String(s.text) >= room {
			cut = append(cut, span{s.style, displaywidth.TruncateString(s.text+" ", room, "…")})
			break
		}
		if room > 0 {
			cut = append(cut, s)
		}
	}
	return join(cut, spaces(width-cut.width()))
}

// right aligns a line to the right of a width.
func (l line) right(width int) line { return join(spaces(width-l.width()), l).fit(width) }

func (l line) encode(color bool) string {
	var b strings.Builder
	for _, s := range l {
		if color && s.style != plain {
			fmt.Fprintf(&b, "\x1b[%sm%s\x1b[m", s.style, s.text)
		} else {
			b.WriteString(s.text)
		}
	}
	return strings.TrimRight(b.String(), " ")
}

// flow puts items on as few lines as a width allows, each line after an indent.
func flow(items []line, indent, width int) (lines []line) {
	for _, item := range items {
		last := len(lines) - 1
		if last >= 0 && lines[last].width()+1+item.width() <= width {
			lines[last] = join(lines[last], spaces(1), item)
		} else {
			lines = append(lines, join(spaces(indent), item))
		}
	}
	return lines
}

// wrap breaks a lead and the sentence after it into lines. All but the first are indented further.
func wrap(lead line, sentence string, indent, width int) []line {
	const hang = 2
	items := []line{lead}
	for word := range strings.FieldsSeq(sentence) {
		items = append(items, text(plain, word))
	}
	lines := flow(items, indent, width-hang)
	for i := 1; i < len(lines); i++ {
		lines[i] = join(spaces(hang), lines[i])
	}
	return lines
}

// shorten cuts the middle out of a name, since the pods of one set differ at the end.
func shorten(name string, width int) string {
	if displaywidth.String(name) <= width {
		return name
	}
	head := displaywidth.TruncateString(name, width/3, "…")
	tail := []rune(name)
	for len(tail) > 0 && displaywidth.String(head+string(tail)) > width {
		tail = tail[1:]
	}
	return head + string(tail)
}

// heading is a title, followed by a rule.
func heading(title string, width int) line {
	lead := text(bold, title+" ")
	return join(lead, text(dim, strings.Repeat("─", max(0, width-lead.width()))))
}
