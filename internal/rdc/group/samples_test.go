package group

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
)

func TestAnEarlyBeatReplacesAFirstSampleButNoMessage(t *testing.T) {
	const vmFault = 2000
	for id, want := range map[field.ID]int{field.Power: 1, vmFault: 3} {
		synctest.Test(t, func(t *testing.T) {
			var s samples
			slot, pair := new(device.Slot), source.Pair{Field: id}
			f, _ := field.ByID(id)
			s.open([]source.Pair{pair}, Schedule{Interval: time.Second, KeepAge: time.Minute, KeepCount: 10})
			for range 3 {
				time.Sleep(100 * time.Millisecond)
				s.observe(telemetry.Reading{Device: slot, Field: f, Value: source.Int(1), Time: time.Now()})
			}
			if kept := s.series[pair].kept; len(kept) != want {
				t.Errorf("%v kept %v, want %d", id, kept, want)
			}
		})
	}
}
