package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/terminal"
)

const simulatedNotice = "Simulated data: this daemon runs its demo and reads no hardware."

// csvText keeps a spreadsheet from taking text for a formula.
func csvText(s string) string {
	s = terminal.Printable(s)
	if trimmed := strings.TrimSpace(s); trimmed != "" && strings.ContainsAny(trimmed[:1], "=+-@") {
		return "'" + s
	}
	return s
}

// writeJSON prints v and a newline; on one line if indent is empty.
func writeJSON[T any](w io.Writer, v T, indent string) error {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(v); err != nil {
		return err
	}
	_, err := io.WriteString(w, terminal.PrintableJSON(encoded.String()))
	return err
}

// page is text for a person: lines, and rows whose cells line up.
type page struct {
	rows [][]string
}

func newPage(simulated bool) *page {
	p := new(page)
	if simulated {
		p.row(simulatedNotice)
	}
	return p
}

// row adds a row, in which an empty cell is shown as a dash. A row of one cell
// is a plain line, and a row of none a blank one.
func (p *page) row(cells ...string) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = cmp.Or(terminal.Printable(cell), "-")
	}
	p.rows = append(p.rows, row)
}

func (p *page) String() string {
	var b strings.Builder
	columns := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	for _, row := range p.rows {
		fmt.Fprintln(columns, strings.Join(row, "\t"))
	}
	_ = columns.Flush() // a strings.Builder cannot fail
	return b.String()
}

func (p *page) write(w io.Writer) error {
	_, err := io.WriteString(w, p.String())
	return err
}

// enumWord turns SOURCE_STATE_NOT_INSTALLED into not_installed.
func enumWord(value fmt.Stringer, prefix string) string {
	return strings.ToLower(strings.TrimPrefix(value.String(), prefix))
}

// deviceLabel gives "3" for a GPU and "3.1" for a partition, as --gpus takes them.
func deviceLabel(id *rdcdv1.DeviceId) string {
	if partitionOf(id) == nil {
		return fmt.Sprint(id.GetGpu())
	}
	return fmt.Sprintf("%d.%d", id.GetGpu(), id.GetPartition())
}

func partitionOf(id *rdcdv1.DeviceId) *uint32 {
	if id == nil {
		return nil
	}
	return id.Partition
}

// nonZero formats n, or returns "" for 0, which stands for unknown.
func nonZero(n uint32) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprint(n)
}

func indexOf(id *rdcdv1.DeviceId) *uint32 {
	if id == nil {
		return nil
	}
	return id.Gpu
}

// formatNumber returns "" for a number that is not known.
func formatNumber[T uint32 | uint64 | float64](n *T) string {
	if n == nil {
		return ""
	}
	return strconv.FormatFloat(float64(*n), 'f', -1, 64)
}

func csvTexts(cells ...string) []string {
	for i, cell := range cells {
		cells[i] = csvText(cell)
	}
	return cells
}

func localTime(t time.Time) string { return t.Local().Format(time.DateTime + " MST") }
