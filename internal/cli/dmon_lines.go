package cli

import (
	"bufio"
	"encoding/csv"
	"fmt"
	"io"
	"strconv"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/source"
)

// timeLayout is RFC 3339 of a fixed width, so that times sort as text.
const timeLayout = "2006-01-02T15:04:05.000Z07:00"

type printer func(snapshot) error

func newPrinter(f format, w io.Writer, repeats bool) printer {
	switch f {
	case formatJSON:
		return jsonPrinter(w)
	case formatCSV:
		return csvPrinter(w)
	default:
		return tablePrinter(w, repeats)
	}
}

// line is a reading as dmon prints it. Scripts depend on these keys and their order.
type line struct {
	GPU       uint32  `json:"gpu"`
	PCI       string  `json:"pci"`
	Partition *uint32 `json:"partition,omitempty"`
	Field     string  `json:"field"`
	ID        uint32  `json:"id"`
	// Value is an int64, a float64, a string, or nil where Reason is set.
	Value     any    `json:"value,omitempty"`
	Reason    string `json:"reason,omitempty"`
	Unit      string `json:"unit"`
	Time      string `json:"time"`
	Simulated bool   `json:"simulated,omitempty"`
}

func (s snapshot) line(r *rdcdv1.Reading) line {
	at := s.time
	if r.GetTime() != nil {
		at = r.GetTime().AsTime()
	}
	l := line{
		GPU: r.GetDevice().GetGpu(), PCI: r.GetDevice().GetPci(), Partition: partitionOf(r.GetDevice()),
		Field: r.GetFieldName(), ID: r.GetFieldId(), Unit: r.GetUnit(), Time: at.Format(timeLayout), Simulated: s.simulated,
	}
	switch v := r.GetValue().(type) {
	case *rdcdv1.Reading_IntValue:
		l.Value = v.IntValue
	case *rdcdv1.Reading_FloatValue:
		l.Value = v.FloatValue
	case *rdcdv1.Reading_TextValue:
		l.Value = v.TextValue
	default:
		l.Reason = absenceText(r.GetAbsent())
	}
	return l
}

// absenceText gives the reason in the words of the daemon's log.
func absenceText(a *rdcdv1.Absence) string {
	return source.Absent(source.Reason(a.GetReason()-rdcdv1.AbsenceReason_ABSENCE_REASON_PENDING), a.GetDetail()).String()
}

func jsonPrinter(w io.Writer) printer {
	buffered := bufio.NewWriter(w)
	return func(s snapshot) error {
		for _, r := range s.readings {
			if err := writeJSON(buffered, s.line(r), ""); err != nil {
				return err
			}
		}
		return buffered.Flush()
	}
}

func csvPrinter(w io.Writer) printer {
	out := csv.NewWriter(w)
	header := [][]string{{"time", "gpu", "pci", "partition", "field", "id", "value", "unit", "reason", "simulated"}}
	return func(s snapshot) error {
		records := header
		header = nil
		for _, r := range s.readings {
			records = append(records, s.line(r).record())
		}
		return out.WriteAll(records)
	}
}

func (l line) record() []string {
	var partition, value string
	if l.Partition != nil {
		partition = fmt.Sprint(*l.Partition)
	}
	switch v := l.Value.(type) {
	case int64:
		value = strconv.FormatInt(v, 10)
	case float64:
		value = strconv.FormatFloat(v, 'f', -1, 64)
	case string:
		value = csvText(v)
	}
	return []string{
		l.Time, fmt.Sprint(l.GPU), csvText(l.PCI), partition, csvText(l.Field), fmt.Sprint(l.ID),
		value, csvText(l.Unit), csvText(l.Reason), strconv.FormatBool(l.Simulated),
	}
}
