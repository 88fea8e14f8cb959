package web

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/workload"
)

const (
	maxWorkloads       = 128
	maxWorkloadsPerGPU = 2
	maxListed          = 8
	// A device is idle if no sample of the last idleSpan reaches idleLoad.
	idleSpan = 30 * time.Second
	idleLoad = 0.05
)

// placement is a workload on a device, with what it does there.
type placement struct {
	*workload.Use
	place, state string
}

func (p *Page) placements(rows map[device.Key]row, now time.Time) (all []placement) {
	uses := p.opts.Workloads()
	idle := map[device.Key]bool{}
	for i := range uses {
		use := &uses[i]
		r, ok := rows[use.Device]
		if !ok {
			continue
		}
		if _, known := idle[use.Device]; !known {
			load := r.of(field.Utilization)
			if !load.Value.Present() {
				// A partition with no figure of its own is idle if all of its GPU is.
				load = rows[device.GPU(use.Device.PCI)].of(field.Utilization)
			}
			v, present := inBaseUnits(load)
			idle[use.Device] = present && v < idleLoad && p.trace(load, now.Add(-idleSpan)).peak < idleLoad
		}
		all = append(all, placement{use, label(r[0].Device), stateOf(use, idle[use.Device])})
	}
	return all
}

// stateOf does not treat "no processes" as idle, since rdcd may be unable to see them.
func stateOf(use *workload.Use, idle bool) string {
	switch {
	case idle && use.Allocated:
		return "allocated but idle"
	case idle:
		return "idle"
	case len(use.Processes) > 0:
		return "running"
	default:
		return "allocated"
	}
}

// workloadRow is a workload on all the devices where it is in one state.
type workloadRow struct {
	Name, User, State         string
	Places, Processes, Memory string
}

// Idle reports whether the workloadRow leaves its devices unused.
func (t workloadRow) Idle() bool { return strings.HasSuffix(t.State, "idle") }

// workloadRows returns up to limit, and how many it left out.
func workloadRows(placements []placement, limit int) (shown []workloadRow, more int) {
	type key struct {
		workload.Workload
		state string
	}
	var order []key
	groups := map[key][]placement{}
	for _, h := range placements {
		k := key{h.Workload, h.state}
		if groups[k] == nil {
			order = append(order, k)
		}
		groups[k] = append(groups[k], h)
	}
	for _, k := range order[:min(len(order), limit)] {
		shown = append(shown, newWorkloadRow(groups[k]))
	}
	return shown, len(order) - len(shown)
}

func newWorkloadRow(placements []placement) workloadRow {
	var places, programs []string
	var bytes uint64
	allKnown := true
	for _, h := range placements {
		places = append(places, h.place)
		for _, process := range h.Processes {
			programs = append(programs, cmp.Or(process.Name, "unnamed"))
		}
		used, known := h.MemoryBytes()
		bytes += used
		allKnown = allKnown && (known || len(h.Processes) == 0)
	}
	slices.Sort(programs)
	first := placements[0]
	t := workloadRow{Name: name(first.Workload), User: first.User, State: first.state, Places: list(places), Processes: list(slices.Compact(programs))}
	if programs != nil && allKnown {
		t.Memory = size(float64(bytes))
	}
	return t
}

func list(words []string) string {
	if len(words) > maxListed {
		return fmt.Sprintf("%s and %d more", strings.Join(words[:maxListed], ", "), len(words)-maxListed)
	}
	return strings.Join(words, ", ")
}

func name(w workload.Workload) string {
	switch {
	case w.Pod != "":
		return strings.TrimSuffix(w.Namespace+"/"+w.Pod+"/"+w.Container, "/")
	case w.JobID != "":
		return "job " + w.JobID
	case w.User != "":
		return "user " + w.User
	default:
		return "other processes"
	}
}
