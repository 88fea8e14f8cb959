package top

import (
	"fmt"
	"slices"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/field"
)

// counterKey is a byte counter of an RDMA port.
type counterKey struct {
	port  string
	field field.ID
}

// counter is the latest reading, and the rate since the one before it.
type counter struct {
	reading        *rdcdv1.Reading
	bytesPerSecond float64
	hasRate        bool
}

func portName(port *rdcdv1.NicPort) string {
	return fmt.Sprintf("%s/%d", port.GetId().GetName(), port.GetId().GetPort())
}

// nextCounters follows the ports' traffic. A counter that is absent or has fallen has no rate.
func nextCounters(earlier map[counterKey]counter, ports []*rdcdv1.NicPort) map[counterKey]counter {
	counters := map[counterKey]counter{}
	for _, port := range ports {
		for _, r := range port.GetReadings() {
			key := counterKey{portName(port), field.ID(r.GetFieldId())}
			if r.GetAbsent() == nil && (key.field == field.NICReceiveBytes || key.field == field.NICTransmitBytes) {
				counters[key] = earlier[key].next(r)
			}
		}
	}
	return counters
}

func (c counter) next(r *rdcdv1.Reading) counter {
	if c.reading == nil {
		return counter{reading: r}
	}
	elapsed := r.GetTime().AsTime().Sub(c.reading.GetTime().AsTime())
	if elapsed == 0 {
		return c
	}
	rise := r.GetIntValue() - c.reading.GetIntValue()
	return counter{reading: r, bytesPerSecond: float64(rise) / elapsed.Seconds(), hasRate: rise >= 0 && elapsed > 0}
}

func (c counter) gigabits() string {
	if !c.hasRate {
		return "-"
	}
	return fmt.Sprintf("%.0f", 8*c.bytesPerSecond/1e9)
}

// nicLines gives each port's traffic, or its state if it is not up.
func (m *model) nicLines(width int) []line {
	if len(m.nics) == 0 {
		return nil
	}
	var cells []line
	cellWidth := 0
	for _, port := range m.nics {
		name := portName(port)
		var detail line
		switch port.GetState() {
		case rdcdv1.NicState_NIC_STATE_UP:
			received := m.counters[counterKey{name, field.NICReceiveBytes}].gigabits()
			sent := m.counters[counterKey{name, field.NICTransmitBytes}].gigabits()
			detail = text(green, fmt.Sprintf("↓%-3s ↑%-3s", received, sent))
		case rdcdv1.NicState_NIC_STATE_UNSPECIFIED:
			detail = text(dim, "unknown")
		default:
			detail = text(red, enumWords(port.GetState(), "NIC_STATE_"))
		}
		cell := join(text(plain, name+" "), detail)
		cells = append(cells, cell)
		cellWidth = max(cellWidth, cell.width())
	}
	for i := range cells {
		cells[i] = cells[i].fit(cellWidth + 1)
	}
	return slices.Concat([]line{heading("NICs: Gb/s received and sent", width)}, flow(cells, 0, width))
}
