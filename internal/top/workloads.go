package top

import (
	"path"
	"strings"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
)

// workloadLines gives each workload with its memory, and its share of each device.
func (m *model) workloadLines(width int) []line {
	var names []string
	uses := map[string][]*rdcdv1.Use{}
	nameWidth := 0
	for _, use := range m.uses {
		name := text(plain, workloadName(use.GetWorkload()))
		key := name.encode(false)
		if uses[key] == nil {
			names = append(names, key)
		}
		uses[key] = append(uses[key], use)
		nameWidth = min(max(nameWidth, name.width()), width*2/5)
	}
	lines := []line{heading("Workloads: memory, and share of each GPU", width)}
	for _, name := range names {
		var shares []line
		for _, use := range uses[name] {
			shares = append(shares, join(text(dim, " "+label(use.GetDevice())+":"), share(use)))
		}
		lead := join(text(plain, shorten(name, nameWidth)).fit(nameWidth), text(cyan, memory(uses[name])).right(valueWidth+1), spaces(1))
		for _, row := range flow(shares, 0, width-lead.width()) {
			lines = append(lines, join(lead, row))
			lead = spaces(lead.width())
		}
	}
	if names == nil {
		lines = append(lines, text(dim, "None is seen on any GPU."))
	}
	return lines
}

func workloadName(w *rdcdv1.Workload) string {
	switch {
	case w.GetPod() != "":
		return path.Join(w.GetNamespace(), w.GetPod(), w.GetContainer())
	case w.GetJobId() != "":
		return strings.TrimSpace("job " + w.GetJobId() + " " + w.GetUser())
	case w.GetUser() != "":
		return "user " + w.GetUser()
	default:
		return "other processes"
	}
}

// share marks an estimate with a tilde.
func share(use *rdcdv1.Use) line {
	switch {
	case len(use.GetProcesses()) == 0:
		return text(yellow, "held")
	case use.Utilization == nil:
		return text(plain, "used")
	case use.GetUtilizationMethod() == "estimated":
		return text(blue, "~"+percent(use.GetUtilization()))
	default:
		return text(blue, percent(use.GetUtilization()))
	}
}

// memory is the sum over all processes, if that of each is known.
func memory(uses []*rdcdv1.Use) string {
	total := "-"
	var bytes uint64
	for _, use := range uses {
		for _, p := range use.GetProcesses() {
			if p.MemoryBytes == nil {
				return "-"
			}
			bytes += p.GetMemoryBytes()
			total = size(float64(bytes))
		}
	}
	return total
}
