package health

import (
	"testing"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/device/pci"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/sourcetest"
)

// logged makes an event a record of the first GPU in the kernel's log.
func logged(record uint64, event source.Event) source.Event {
	event.Device = sourcetest.GPU(0)
	event.Record = record
	event.Time = time.Now()
	return event
}

func TestFaultsKeepTheirStartsAcrossARestartAndEndWithTheBoot(t *testing.T) {
	onNode(t, func(n *node) {
		n.notify(source.Event{Kind: source.AERFatal})
		n.notify(source.Event{Kind: source.Reset})
		n.give(0, values{field.ECCUncorrectable: 1, field.PendingPages: 1})
		rules := []string{"reset", "uncorrectable_errors", "pending_pages", "pcie_fatal_error"}
		n.after(10*time.Minute, Fail, rules...)
		before := n.gpu(0).Faults
		n.restart()
		n.after(15*time.Minute, Fail, rules...)
		n.restart()
		n.after(3*time.Second, Fail, rules...)
		for i, f := range n.gpu(0).Faults {
			if !f.Since.Equal(before[i].Since) || f.Evidence != before[i].Evidence {
				t.Errorf("%+v has become %+v", before[i], f)
			}
		}
		incidents := len(n.Incidents())
		if last := n.Incidents()[incidents-1]; time.Since(last.Time) < 15*time.Minute {
			t.Errorf("a restart made an incident: %+v", last)
		}
		n.give(0, values{field.ECCUncorrectable: 0, field.PendingPages: 0})
		n.boot("second")
		n.restart()
		n.after(3*time.Second, Pass)
		if events := n.engine.Events(0); len(events) != 2 || !events[0].Past || events[0].Remedy != source.RemedyReset {
			t.Errorf("after a reboot the events are %v", events)
		}
	})
}

func TestTheBacklogCountsOnceAndOnlyWhatNoResetHasEnded(t *testing.T) {
	onNode(t, func(n *node) {
		backlog := []source.Event{logged(1, hang), logged(2, recovery), logged(3, source.Event{Kind: source.RASPoison})}
		n.restart(backlog...)
		n.after(3*time.Second, Pass)
		backlog = append(backlog, logged(4, hang))
		n.restart(backlog...)
		n.after(3*time.Second, Fail, "hang")
		n.restart(backlog...)
		n.after(3*time.Second, Fail, "hang")
		if events := n.engine.Events(0); len(events) != 4 || !n.gpu(0).Faults[0].Since.Equal(backlog[3].Time) {
			t.Errorf("listed %v, with the fault %+v", events, n.gpu(0).Faults[0])
		}
		n.restart(append(backlog, logged(5, recovery))...)
		n.after(3*time.Second, Pass)

		// A new boot numbers its records anew.
		n.boot("second")
		n.restart(logged(1, hang))
		n.after(3*time.Second, Fail, "hang")
	})
}

func TestALostGPUStaysLostThoughNoSourceListsIt(t *testing.T) {
	for name, running := range map[string]bool{"lost under rdcd": true, "lost while rdcd was down": false} {
		t.Run(name, func(t *testing.T) {
			onNode(t, func(n *node) {
				if !running {
					n.stop()
				}
				n.removeFirstGPU()
				pass(3 * time.Second)
				n.restart()
				n.after(3*time.Second, Fail, "lost")
				if _, err := n.Acknowledge(new(sourcetest.GPU(0).PCI), "", "root"); err != nil {
					t.Fatal(err)
				}
				n.wantNode(Pass)
				n.boot("second")
				n.restart()
				pass(3 * time.Second)
				if gpus := n.Report().GPUs; len(gpus) != 1 {
					t.Errorf("after a reboot there are %v", gpus)
				}
			})
		})
	}
}

func TestAGPUThatAVMTookWhileRdcdWasDownHasNoFault(t *testing.T) {
	onNode(t, func(n *node) {
		n.notify(hang)
		n.after(time.Second, Fail, "hang")
		n.stop()
		n.removeFirstGPU()
		n.start()
		n.setBus(func() []pci.GPU { return []pci.GPU{{Address: sourcetest.GPU(0).PCI, Driver: "vfio-pci"}} })
		n.after(3*time.Second, Unknown)
		n.wantNode(Pass)
	})
}

func TestAnotherBoardDoesNotInheritAFault(t *testing.T) {
	onNode(t, func(n *node) {
		n.describe(func(d *device.Device) { d.UUID = "old" })
		n.notify(hang)
		n.after(time.Second, Fail, "hang")
		n.stop()
		n.describe(func(d *device.Device) { d.UUID = "new" })
		n.start()
		n.after(3*time.Second, Pass)
	})
}

func TestAFailureIsSavedAtOnceAndAStormOrAQuietNodeRarely(t *testing.T) {
	onNode(t, func(n *node) {
		writesIn := func(seconds int, each func()) (writes int) {
			for range seconds {
				each()
				pass(time.Second)
				n.mu.Lock()
				if time.Since(n.saving.asked) < time.Second {
					writes++
				}
				n.mu.Unlock()
			}
			return writes
		}
		n.notify(hang)
		pass(0)
		if saved, _ := faultTable.All(n.store); len(saved[recordKey].Subjects[sourcetest.GPU(0).PCI.String()].Faults) != 1 {
			t.Errorf("the store has %+v", saved)
		}
		pass(time.Second)
		if writes := writesIn(60, func() {}); writes != 0 {
			t.Errorf("%d writes in a minute without a change", writes)
		}
		if writes := writesIn(60, func() { n.notify(hang) }); writes < 5 || writes > 7 {
			t.Errorf("%d writes in a minute of events", writes)
		}
	})
}

// Every later release must read these records.
func TestSavedFaultsAndEventsAreReadWhole(t *testing.T) {
	const at = `"2026-01-02T03:04:05Z"`
	const sum = `[{"began":` + at + `,"last":` + at + `,"amount":2}]`
	readsWhole[savedBoot](t, `{"boot_id":"b","last_record":7,"subjects":{"0000:10:00.0":{"uuid":"u","found":true,"links_seen_up":6,"asked":"reset",`+
		`"faults":[{"rule":"hang","evidence":"e","action":"a","since":`+at+`,"level":1,"by_events":true}],`+
		`"events":{"hang":{"sum":`+sum+`,"total":2,"first":`+at+`,"last":`+at+`,"remedy":"reset","message":"m","past":true}},`+
		`"rises":{"600":`+sum+`},"counters":{"301":{"value":5,"source":"nvml","time":`+at+`}}}}}`)
	readsWhole[savedEvent](t, `{"time":`+at+`,"pci":"0000:10:00.0","partition":-1,"port":1,"kind":"xid","code":79,"message":"m","impact":"fatal",`+
		`"remedy":"reboot","count":1,"source":"nvml","recovered":true,"node_wide":true,"hive_wide":true}`)
}
