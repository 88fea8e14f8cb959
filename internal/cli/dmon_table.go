package cli

import (
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
)

const (
	// With more fields than this, each reading gets a row of its own.
	maxColumns = 10
	// How many devices a note names before it only counts them.
	maxNamed = 8

	clearScreen = "\x1b[H\x1b[2J"
)

// tablePrinter redraws a terminal in place. A table that is taller than the
// terminal, or goes elsewhere, is appended instead, so that no row is lost.
func tablePrinter(w io.Writer, repeats bool) printer {
	separator := ""
	return func(s snapshot) error {
		table := s.table().String()
		if repeats && strings.Count(table, "\n") < terminalHeight(w) {
			separator = clearScreen
		}
		_, err := io.WriteString(w, separator+table)
		separator = "\n"
		return err
	}
}

// terminalHeight returns 0 for anything but a terminal that can be redrawn.
func terminalHeight(w io.Writer) int {
	file, ok := w.(*os.File)
	if !ok || os.Getenv("TERM") == "dumb" {
		return 0
	}
	_, height, err := term.GetSize(int(file.Fd()))
	if err != nil {
		return 0
	}
	return height
}

func (s snapshot) table() *page {
	p := newPage(s.simulated)
	p.row(localTime(s.time))
	switch columns := s.fieldCount(); {
	case columns == 0:
		p.row("No GPU has been found. `rdcd status` shows what each source saw.")
	case columns > maxColumns:
		p.row("GPU", "FIELD", "VALUE")
		for _, r := range s.readings {
			value := formatValue(r)
			if r.GetAbsent() != nil {
				value = "- (" + absenceText(r.GetAbsent()) + ")"
			}
			p.row(deviceLabel(r.GetDevice()), r.GetFieldName(), value)
		}
	default:
		s.addGrid(p, columns)
		s.addReasons(p)
	}
	return p
}

// fieldCount relies on every device having the same fields, each once.
func (s snapshot) fieldCount() int {
	for i, r := range s.readings {
		if i > 0 && r.GetFieldId() == s.readings[0].GetFieldId() {
			return i
		}
	}
	return len(s.readings)
}

func (s snapshot) addGrid(p *page, columns int) {
	header := []string{"GPU"}
	for _, r := range s.readings[:columns] {
		header = append(header, shortName(r))
	}
	p.row(header...)
	for readings := range slices.Chunk(s.readings, columns) {
		row := []string{deviceLabel(readings[0].GetDevice())}
		for _, r := range readings {
			row = append(row, formatValue(r))
		}
		p.row(row...)
	}
}

// addReasons explains the grid's dashes, once for each field and reason.
func (s snapshot) addReasons(p *page) {
	type note struct{ field, reason string }
	var order []note
	devices := map[note][]string{}
	for _, r := range s.readings {
		if r.GetAbsent() == nil {
			continue
		}
		n := note{shortName(r), absenceText(r.GetAbsent())}
		if devices[n] == nil {
			order = append(order, n)
		}
		devices[n] = append(devices[n], deviceLabel(r.GetDevice()))
	}
	for _, n := range order {
		where := strings.Join(devices[n], ", ")
		if len(devices[n]) > maxNamed {
			where = fmt.Sprint(len(devices[n]), " devices")
		}
		p.row(fmt.Sprintf("- %s on %s: %s", n.field, where, n.reason))
	}
}

func shortName(r *rdcdv1.Reading) string {
	return strings.TrimPrefix(strings.TrimPrefix(r.GetFieldName(), "RDC_FI_"), "RDCD_FI_")
}

// displayUnits replace RDC's raw units in tables.
var displayUnits = map[string]struct {
	symbol   string
	per      float64
	decimals int
}{
	"µW":  {"W", 1e6, 1},
	"µJ":  {"J", 1e6, 1},
	"m°C": {"°C", 1e3, 1},
	"mV":  {"V", 1e3, 3},
	"Hz":  {"MHz", 1e6, 0},
}

// formatValue gives a value with its unit, or nothing if it is absent.
func formatValue(r *rdcdv1.Reading) string {
	var number float64
	var digits string
	switch v := r.GetValue().(type) {
	case *rdcdv1.Reading_IntValue:
		number = float64(v.IntValue)
		digits = strconv.FormatInt(v.IntValue, 10)
	case *rdcdv1.Reading_FloatValue:
		number = v.FloatValue
		digits = strconv.FormatFloat(v.FloatValue, 'g', 4, 64)
		if math.Abs(number) >= 1000 {
			digits = strconv.FormatFloat(number, 'f', 0, 64)
		}
	default:
		return r.GetTextValue()
	}
	unit := r.GetUnit()
	if display, ok := displayUnits[unit]; ok {
		return fmt.Sprintf("%.*f %s", display.decimals, number/display.per, display.symbol)
	}
	if per, ok := strings.CutPrefix(unit, "B"); ok && number >= 0 {
		return humanize.IBytes(uint64(number)) + per
	}
	return strings.TrimSpace(digits + " " + unit)
}
