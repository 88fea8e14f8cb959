package metrics

import (
	"slices"
	"strings"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
	"github.com/rdcd/rdcd/internal/workload"
)

// deviceView is one device in one scrape.
type deviceView struct {
	*device.Slot
	readings []telemetry.Reading
	// gpu is the whole GPU, which may be the deviceView itself.
	gpu        *deviceView
	partitions []*deviceView
	// uses are those of exactly this device.
	uses []*workload.Use
	// lastXid is set only for the profiles of other exporters.
	lastXid uint64
}

// views sorts a watch's readings by device.
func (p *plan) views(readings []telemetry.Reading) []*deviceView {
	var uses map[device.Key][]*workload.Use
	if p.opts.Workloads != nil {
		uses = workload.ByDevice(p.opts.Workloads(), func(gpu device.Address) bool {
			for row := range slices.Chunk(readings, len(p.spec.Fields)) {
				if row[0].Device.PCI == gpu {
					return row[0].Device.Lost
				}
			}
			return false
		})
	}
	var views []*deviceView
	for row := range slices.Chunk(readings, len(p.spec.Fields)) {
		s := &deviceView{Slot: row[0].Device, readings: row, uses: uses[row[0].Device.Key]}
		s.gpu = s
		if s.IsPartition() {
			s.gpu = views[len(views)-1].gpu
			s.gpu.partitions = append(s.gpu.partitions, s)
		}
		views = append(views, s)
	}
	return views
}

// isUp is false if the GPU is lost or has a problem, or if reads hang or fail and
// no sensor has a value.
func (s *deviceView) isUp() bool {
	if s.gpu.Lost || s.gpu.Problem != "" {
		return false
	}
	failing := false
	for i := range s.gpu.readings {
		r := &s.gpu.readings[i]
		switch {
		case r.Field.Kind == field.Constant || r.Field.Interval > 0:
			// These can be old and still valid, so they prove nothing.
		case r.Value.Present():
			return true
		case r.Value.Reason() == source.Stale || r.Value.Reason() == source.Failed:
			failing = true
		}
	}
	return !failing
}

// mergedWorkload merges the workloads that share the device into one whose fields are
// comma-separated lists. With a series for each workload, a sum would count the device twice.
func (s *deviceView) mergedWorkload() workload.Workload {
	uses := slices.Clone(s.uses)
	if s.IsPartition() {
		uses = append(uses, s.gpu.uses...)
	}
	for _, partition := range s.partitions {
		uses = append(uses, partition.uses...)
	}
	if len(uses) == 0 {
		return workload.Workload{}
	}
	list := func(member func(*workload.Use) string) string {
		var values []string
		for _, use := range uses {
			if value := member(use); value != "" {
				values = append(values, value)
			}
		}
		slices.Sort(values)
		return joinBounded(slices.Compact(values))
	}
	return workload.Workload{
		Namespace:    list(func(u *workload.Use) string { return u.Namespace }),
		Pod:          list(func(u *workload.Use) string { return u.Pod }),
		Container:    list(func(u *workload.Use) string { return u.Container }),
		JobID:        list(func(u *workload.Use) string { return u.JobID }),
		JobPartition: list(func(u *workload.Use) string { return u.JobPartition }),
		User:         list(func(u *workload.Use) string { return u.User }),
	}
}

const maxListed = 8

func joinBounded(values []string) string {
	if len(values) > maxListed {
		values = append(values[:maxListed], "...")
	}
	return strings.Join(values, ",")
}
