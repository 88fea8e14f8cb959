package web

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/diag"
	"github.com/rdcd/rdcd/internal/source"
)

// testRow is a GPU's last run of rdcd diag.
type testRow struct {
	Place, PCI, Status, Age string
	// Problems are the tests that did not pass, and Figures what was measured.
	Problems, Figures []string
}

func (p *Page) testRows(now time.Time) (rows []testRow) {
	for _, slot := range p.opts.Engine.Devices() {
		if slot.IsPartition() {
			continue
		}
		if result, found := p.opts.LastTest(&slot); found {
			rows = append(rows, newTestRow(&slot, &result, now))
		}
	}
	return rows
}

func newTestRow(slot *device.Slot, result *diag.Result, now time.Time) testRow {
	row := testRow{Place: "GPU " + label(slot), PCI: slot.PCI.String(), Status: string(result.Outcome()), Age: age(now.Sub(result.Time))}
	if result.Outcome() == source.Untested {
		row.Status = "untested"
	}
	for _, test := range result.Tests {
		if test.Outcome != source.Passed {
			row.Problems = append(row.Problems, fmt.Sprintf("%s: %s", test.Name, test.Detail))
		}
		for _, f := range test.Figures {
			row.Figures = append(row.Figures, strings.ReplaceAll(f.Name, "_", " ")+" "+withPrefix(f.Value, f.Unit()))
		}
	}
	if result.Shared {
		row.Problems = append(row.Problems, "Other processes may have used it, so its speeds are not judged.")
	}
	return row
}

// withPrefix gives three digits and an SI prefix: 13.7 kJ.
func withPrefix(v float64, unit string) string {
	scaled, prefix := humanize.ComputeSI(v)
	if scaled >= 100 {
		return fmt.Sprintf("%.0f %s%s", scaled, prefix, unit)
	}
	return fmt.Sprintf("%.3g %s%s", scaled, prefix, unit)
}
