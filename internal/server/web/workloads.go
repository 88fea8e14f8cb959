package web

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/telemetry"
	"github.com/rdcd/rdcd/internal/workload"
)

const (
	maxWorkloads       = 128
	maxWorkloadsPerGPU = 2
	maxShortName       = 14
	maxListed          = 8
	// A device is idle if it was sampled throughout the last idleSpan, and no sample reaches idleLoad.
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
			idle[use.Device] = p.isIdle(load, now)
		}
		all = append(all, placement{use, label(r[0].Device), stateOf(use, idle[use.Device])})
	}
	return all
}

func (p *Page) isIdle(load *telemetry.Reading, now time.Time) bool {
	if v, present := inBaseUnits(load); !present || v >= idleLoad {
		return false
	}
	from := now.Add(-idleSpan)
	// Reach back far enough to find a point from before the span.
	t := p.trace(load, from.Add(-p.interval-step))
	return t.peak < idleLoad && len(t.runs) > 0 && !t.runs[len(t.runs)-1][0].at.After(from)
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
	// Job is the id of its report, if it has one.
	Job string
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
	t.Job = jobID(first.Workload, first.Details.Scheduler)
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

// jobID gives an id by which the tracker finds a workload's job. A user's processes have none.
func jobID(w workload.Workload, scheduler workload.Scheduler) string {
	if w.Pod != "" {
		return "pod/" + w.Namespace + "/" + w.Pod
	}
	if w.JobID == "" {
		return ""
	}
	return path.Join(string(scheduler), w.JobID)
}

// shortName keeps the end of a pod's name, where the pods of one set differ.
func shortName(w workload.Workload) string {
	pod := []rune(w.Pod)
	if len(pod) > maxShortName {
		return "…" + string(pod[len(pod)-maxShortName+1:])
	}
	return cmp.Or(w.Pod, name(w))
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
