package amdgpu

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
)

func eventState(fatal, created, consumed int) string {
	return fmt.Sprintf("current seqno: 9\nFatal Error: count:%d, last_seqno:1\nPoison Creation: count:%d, last_seqno:2\nPoison Consumption: count:%d, last_seqno:3\n",
		fatal, created, consumed)
}

// startWithEvents returns a check of the events that the next poll brings.
func (r *fixture) startWithEvents() func(want string) {
	events := make(chan source.Event, 100)
	r.SendEventsTo(func(e source.Event) { events <- e })
	r.start()
	rescan()
	return func(want string) {
		r.t.Helper()
		rescan()
		var got []string
		for len(events) > 0 {
			e := <-events
			got = append(got, fmt.Sprint(e.Kind, " ", e.Count, map[bool]string{true: " in the hive"}[e.HiveWide]))
		}
		if strings.Join(got, ", ") != want {
			r.t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestOnlyARiseOfAnErrorCountIsAnEvent(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, r *fixture) {
		g := r.AddGPU(slot, mi300x, files{
			"ras/event_state": eventState(1, 4, 0), "aer_dev_correctable": "RxErr 7\nTOTAL_ERR_COR 7\n",
			"aer_dev_nonfatal": "TOTAL_ERR_NONFATAL 0\n", "aer_dev_fatal": "TOTAL_ERR_FATAL 0\n",
		})
		expect := r.startWithEvents()
		expect("")
		for _, step := range [][3]string{
			{"aer_dev_correctable", "RxErr 7\nBadTLP 900\nTOTAL_ERR_COR 507\n", "aer_correctable 500"},
			{"aer_dev_correctable", "RxErr 7\nBadTLP 900\nTOTAL_ERR_COR 5", ""}, // truncated
			{"aer_dev_correctable", "RxErr 7\nBadTLP 900\nTOTAL_ERR_COR 507\n", ""},
			{"aer_dev_nonfatal", "TOTAL_ERR_NONFATAL 1\n", "aer_nonfatal 1"},
			{"aer_dev_fatal", "TOTAL_ERR_FATAL 1\n", "aer_fatal 1"},
			{"ras/event_state", "", ""},
			{"ras/event_state", eventState(2, 4, 2), "ras_fatal 1, ras_poison 2"},
			{"ras/event_state", eventState(0, 0, 0), ""},
			{"power/runtime_status", "suspended\n", ""},
			{"ras/event_state", eventState(0, 1, 0), ""},
			{"power/runtime_status", "active\n", "ras_poison 1"},
		} {
			g.WriteRaw(step[0], step[1])
			expect(step[2])
		}
	})
}

func TestARASCountOfAHiveBlamesNoSingleGPU(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, r *fixture) {
		g := r.AddGPU(slot, mi300x, files{"ras/event_state": eventState(0, 0, 0), "xgmi_hive_info/xgmi_hive_id": "77\n"})
		expect := r.startWithEvents()
		g.Write("ras/event_state", eventState(1, 0, 0))
		expect("")
		expect("ras_fatal 1 in the hive")
	})
}

func TestAProcessOnTwoPartitionsCountsOnceOnItsGPU(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, r *fixture) {
		g := r.AddGPU(slot, mi300x)
		g.Repartition("QPX")
		r.start()
		r.expect(g.Key(), values{field.ProcessCount: source.Unsupported})
		for _, file := range []string{"7/vram_1000", "7/vram_1001", "8/vram_1001"} {
			r.Write("sys/class/kfd/kfd/proc/"+file, "4096\n")
		}
		rescan()
		r.expect(g.Key(), values{field.ProcessCount: 2})
		for partition, want := range []int{1, 2, 0} {
			r.expect(g.Partition(int32(partition)), values{field.ProcessCount: want})
		}
	})
}
