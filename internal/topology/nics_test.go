package topology

import (
	"testing"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
)

func TestADropCountsOnceWhicheverWayItShows(t *testing.T) {
	up, down, stale := source.Int(field.PortActive), source.Int(field.PortDown), source.Absent(source.Stale, "")
	var counter dropCounter
	for i, step := range []struct {
		state, linkDowns source.Value
		want             uint64
	}{
		{up, source.Int(5), 0}, {stale, stale, 0}, {up, source.Int(5), 0},
		{down, source.Int(5), 1}, {up, source.Int(6), 1}, {up, source.Int(8), 3}, {up, source.Int(0), 3},
	} {
		nic := NIC{Slot: new(device.Slot), Readings: make([]telemetry.Reading, len(nicFields))}
		nic.Reading(field.NICState).Value = step.state
		nic.Reading(field.NICLinkDowns).Value = step.linkDowns
		if got := counter.update(&nic); got != step.want {
			t.Errorf("step %d: got %d drops, want %d", i, got, step.want)
		}
	}
}
