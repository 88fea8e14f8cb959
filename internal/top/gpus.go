package top

import (
	"fmt"
	"slices"
	"strings"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/field"
)

const (
	// indent is where the lines under a GPU begin.
	indent = 3
	// valueWidth has room for "1000W" and a space before it.
	valueWidth = 6
)

// measure is one column of sparklines. Its numbers are in base units.
type measure struct {
	title string
	style style
	field field.ID
	// The scale reaches top at least, and the value of the field limit if that is set.
	top    float64
	limit  field.ID
	format func(float64) string
}

var measures = []measure{
	{title: "Load", style: blue, field: field.Utilization, top: 1, format: percent},
	{title: "Power", style: magenta, field: field.Power, top: 10, limit: field.PowerCap, format: watts},
	{title: "Temp", style: yellow, field: field.Temperature, top: 100, format: celsius},
	{title: "Memory", style: cyan, field: field.MemoryUsed, top: 1 << 30, limit: field.MemoryTotal, format: size},
}

func percent(ratio float64) string { return fmt.Sprintf("%.0f%%", 100*ratio) }
func watts(v float64) string       { return fmt.Sprintf("%.0fW", v) }
func celsius(v float64) string     { return fmt.Sprintf("%.0f°C", v) }

func size(bytes float64) string {
	if bytes < 10<<30 {
		return fmt.Sprintf("%.1fG", bytes/(1<<30))
	}
	return fmt.Sprintf("%.0fG", bytes/(1<<30))
}

// label gives "3" for a GPU, "3.1" for a partition, and the address of a GPU that has no index.
func label(id *rdcdv1.DeviceId) string {
	switch {
	case id == nil || id.Gpu == nil:
		return id.GetPci()
	case isPartition(id):
		return fmt.Sprintf("%d.%d", id.GetGpu(), id.GetPartition())
	default:
		return fmt.Sprint(id.GetGpu())
	}
}

// scale gives the top of all the sparklines of a column.
func (m *model) scale(of *measure) float64 {
	top := of.top
	for _, d := range m.devices {
		limit, _ := number(m.values[pairOf(d.GetId(), of.limit)]) // 0 if absent
		top = max(top, limit, m.history.peak(pairOf(d.GetId(), of.field)))
	}
	return top
}

// gpuLines gives the column titles, and each GPU with sparklines of a height.
func (m *model) gpuLines(width, height int) []line {
	nameWidth := min(max(12, width/5), 32)
	columnWidth := (width - nameWidth) / len(measures)
	titles := text(bold, "GPU").fit(nameWidth)
	tops := make([]float64, len(measures))
	for i := range measures {
		of := &measures[i]
		tops[i] = m.scale(of)
		titles = join(titles, join(text(bold, " "+of.title), text(dim, " 0-"+of.format(tops[i]))).fit(columnWidth))
	}
	lines := []line{titles}
	verdicts := slices.Clone(m.health.GetGpus())
	for _, d := range m.devices {
		if isPartition(d.GetId()) {
			continue
		}
		var verdict *rdcdv1.GpuHealth
		if at := slices.IndexFunc(verdicts, func(g *rdcdv1.GpuHealth) bool { return g.GetDevice().GetPci() == d.GetId().GetPci() }); at >= 0 {
			verdict = verdicts[at]
			verdicts = slices.Delete(verdicts, at, at+1)
		}
		rows := identity(d, verdict, nameWidth, height)
		for i := range measures {
			for row, cell := range m.chart(d.GetId(), &measures[i], tops[i], columnWidth, height) {
				rows[row] = join(rows[row], cell)
			}
		}
		lines = slices.Concat(lines, rows, reasonLines(verdict, width), m.partitionLines(d.GetId(), width))
	}
	// What is left are the GPUs that no source reads.
	for _, verdict := range verdicts {
		lines = append(lines, join(text(bold, verdict.GetDevice().GetPci()+" "), statusText(verdict.GetStatus())))
		lines = append(lines, reasonLines(verdict, width)...)
	}
	return lines
}

// modelName leaves out the brand, for which there is seldom room.
func modelName(name string) string {
	for _, brand := range []string{"AMD ", "Instinct ", "NVIDIA ", "Intel(R) ", "Data Center GPU "} {
		name = strings.TrimPrefix(name, brand)
	}
	return name
}

// identity gives as much of a GPU's number, status, name and address as there are rows.
func identity(d *rdcdv1.Device, verdict *rdcdv1.GpuHealth, width, height int) []line {
	first := join(text(bold, label(d.GetId())).fit(indent), statusText(verdict.GetStatus()))
	name := text(dim, modelName(d.GetName()))
	rows := []line{first, join(spaces(indent), name), join(spaces(indent), text(dim, strings.TrimPrefix(d.GetId().GetPci(), "0000:"))), nil}
	for i := range rows {
		rows[i] = rows[i].fit(width)
	}
	return rows[:height]
}

// chart gives a sparkline, with the present value or the reason for its absence.
func (m *model) chart(id *rdcdv1.DeviceId, of *measure, top float64, width, height int) []line {
	key := pairOf(id, of.field)
	cells := make([]line, height)
	for row, bars := range m.history.sparkline(key, top, width-1-valueWidth, height) {
		cells[row] = join(spaces(1), text(of.style, bars))
	}
	if v, present := number(m.values[key]); present {
		cells[0] = join(cells[0], text(bold, " "+of.format(v)))
	} else {
		cells[0] = text(dim, " "+absence(m.values[key]))
	}
	for row := range cells {
		cells[row] = cells[row].fit(width)
	}
	return cells
}

func absence(r *rdcdv1.Reading) string {
	if r.GetAbsent() == nil {
		return "pending"
	}
	return enumWords(r.GetAbsent().GetReason(), "ABSENCE_REASON_")
}

func reasonLines(verdict *rdcdv1.GpuHealth, width int) []line {
	lines := faultLines(verdict.GetFaults(), indent, width)
	if reason := verdict.GetReason(); reason != "" {
		lines = append(lines, wrap(text(dim, "No verdict:"), reason, indent, width)...)
	}
	return lines
}

// partitionLines gives the load of each partition of a GPU, and its memory if there is room.
func (m *model) partitionLines(gpu *rdcdv1.DeviceId, width int) []line {
	const widthWithMemory = 125
	value := func(id *rdcdv1.DeviceId, f field.ID, format func(float64) string) string {
		if v, present := number(m.values[pairOf(id, f)]); present {
			return format(v)
		}
		return "-"
	}
	var cells []line
	for _, d := range m.devices {
		id := d.GetId()
		if !isPartition(id) || id.GetPci() != gpu.GetPci() {
			continue
		}
		cell := join(text(dim, label(id)+" "), text(blue, value(id, field.Utilization, percent)).fit(4))
		if width >= widthWithMemory {
			cell = join(cell, text(cyan, " "+value(id, field.MemoryUsed, size)).fit(valueWidth))
		}
		cells = append(cells, cell)
	}
	return flow(cells, indent, width)
}
