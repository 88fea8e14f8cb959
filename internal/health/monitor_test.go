package health

import (
	"encoding/json"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/device/pci"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/limit"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/sourcetest"
)

func TestAProgramsFaultOrAnOldRecordNeverFailsAGPU(t *testing.T) {
	onNode(t, func(n *node) {
		n.engine.Notify(source.Event{Device: sourcetest.GPU(0), Kind: source.RASPoison, Past: true})
		n.engine.Notify(source.Event{Device: sourcetest.GPU(0), Kind: source.Xid, Code: 31, Impact: source.ImpactProgram})
		n.after(3*time.Second, Pass, "program_fault")
		n.engine.Notify(source.Event{Device: sourcetest.GPU(0), Kind: source.Xid, Code: 79, Impact: source.ImpactFatal})
		n.after(59*time.Minute, Fail, "fatal_error", "program_fault")
		n.after(2*time.Minute, Pass)
	})
}

func TestAHivesEventCountsOnlyIfNothingNamedItsGPU(t *testing.T) {
	onNode(t, func(n *node) {
		n.src.Change(func(d *source.Description) {
			d.Devices[0].HiveID = "a1"
			d.Devices[1].HiveID = "a1"
		})
		n.after(2*time.Second, Pass)
		n.engine.Notify(source.Event{Device: sourcetest.GPU(0), Kind: source.RASFatal})
		n.after(2*time.Second, Fail, "fatal_error")
		n.engine.Notify(source.Event{Device: sourcetest.GPU(1), Kind: source.RASFatal, HiveWide: true})
		n.after(2*time.Second, Fail, "fatal_error")
	})
}

func TestARiseCountsOnlyWithinItsWindowAndAResetIsNoRise(t *testing.T) {
	onNode(t, func(n *node) {
		n.set(field.ECCCorrectable, source.Int(50))
		n.after(2*time.Minute, Pass)
		n.set(field.ECCCorrectable, source.Int(101))
		n.set(field.LinkErrors[1], source.Int(1))
		n.after(slowest, Warn, "correctable_errors", "link_recoveries")
		n.set(field.ECCCorrectable, source.Int(0))
		n.after(time.Minute, Pass)
	})
}

func TestAStandbysCounterIsJudgedLiveAndTheHandoverIsNoRise(t *testing.T) {
	onNode(t, func(n *node) {
		for gpu := range 2 {
			n.standby.Set(sourcetest.Pair(gpu, field.ECCCorrectable), source.Int(5000))
			n.standby.Set(sourcetest.Pair(gpu, field.ECCUncorrectable), source.Int(0))
		}
		n.standby.Change(func(d *source.Description) { d.Fields = []field.ID{field.ECCCorrectable, field.ECCUncorrectable} })
		n.src.Change(func(d *source.Description) { d.Fields = []field.ID{field.Power} })
		n.after(slowest, Pass)
		n.standby.Set(sourcetest.Pair(0, field.ECCCorrectable), source.Int(5051))
		n.after(slowest, Warn, "correctable_errors")
		n.standby.Set(sourcetest.Pair(0, field.ECCUncorrectable), source.Int(1))
		n.after(slowest, Fail, "uncorrectable_errors", "correctable_errors")
	})
}

func TestJudgingGoesOnWhileAScanOfTheBusIsStuck(t *testing.T) {
	onNode(t, func(n *node) {
		var scans atomic.Int32
		release := make(chan struct{})
		n.setBus(func() []pci.GPU {
			scans.Add(1)
			<-release
			return nil
		})
		began := time.Now()
		if r := n.Check(n.t.Context()); time.Since(began) > refreshTimeout || r.Status != Unknown || !strings.Contains(r.Reason, "PCI bus") {
			n.t.Errorf("after %v the node is %v (%s)", time.Since(began), r.Status, r.Reason)
		}
		n.set(field.ECCUncorrectable, source.Int(1))
		n.after(time.Minute, Fail, "uncorrectable_errors")
		n.removeFirstGPU()
		n.after(3*time.Second, Fail, "lost", "uncorrectable_errors")
		if scans.Load() != 1 {
			n.t.Errorf("%d scans have piled up", scans.Load())
		}
		close(release)
	})
}

func TestAGPUThatMovesToAVMNeverFailsThoughTheScanIsSlow(t *testing.T) {
	onNode(t, func(n *node) {
		var moved atomic.Bool
		n.setBus(func() []pci.GPU {
			if !moved.Load() {
				return nil
			}
			time.Sleep(scanTimeout / 2)
			return []pci.GPU{{Address: sourcetest.GPU(0).PCI, Driver: "vfio-pci"}}
		})
		n.after(2*time.Second, Pass)
		moved.Store(true)
		n.removeFirstGPU()
		n.after(3*time.Second, Unknown)
		if r := n.Report(); r.Status != Pass || len(n.Incidents()) > 0 {
			n.t.Errorf("the node is %v, with %d incidents", r.Status, len(n.Incidents()))
		}
	})
}

func TestASilentGPUIsUnknownAndThenFailsButOneInResetGetsLonger(t *testing.T) {
	for reason, timeout := range map[source.Reason]time.Duration{source.Invalid: 10 * time.Second, source.Busy: 2 * time.Minute} {
		onNode(t, func(n *node) {
			n.set(field.Power, source.Absent(reason, "no answer"))
			n.after(timeout-time.Second, Unknown)
			n.after(4*time.Second, Fail, "not_answering")
			n.set(field.Power, source.Int(100e6))
			n.after(3*time.Second, Pass)
		})
	}
}

func TestAFailureStandsWhileItsReadingIsAbsent(t *testing.T) {
	onNode(t, func(n *node) {
		n.set(field.ECCUncorrectable, source.Int(1))
		n.after(slowest, Fail, "uncorrectable_errors")
		n.set(field.ECCUncorrectable, source.Absent(source.Busy, "in reset"))
		n.after(time.Hour, Fail, "uncorrectable_errors")
	})
}

func TestAnAcknowledgementEndsWithItsFault(t *testing.T) {
	onNode(t, func(n *node) {
		n.set(field.ECCUncorrectable, source.Int(2))
		n.after(slowest, Fail, "uncorrectable_errors")
		if _, err := n.Acknowledge(new(sourcetest.GPU(0).PCI), "", "root"); err != nil {
			n.t.Fatal(err)
		}
		n.after(time.Hour, Pass, "uncorrectable_errors")
		n.set(field.ECCUncorrectable, source.Int(0))
		n.after(slowest, Pass)
		n.set(field.ECCUncorrectable, source.Int(1))
		n.after(slowest, Fail, "uncorrectable_errors")
	})
}

func TestAnIncidentHasTheMinuteTheEventAndTheWorkload(t *testing.T) {
	onNode(t, func(n *node) {
		time.Sleep(5 * time.Minute)
		n.engine.Notify(source.Event{Device: sourcetest.GPU(0), Kind: source.RASFatal, Message: "fatal"})
		n.after(3*time.Second, Fail, "fatal_error")
		first := n.Incidents()[0]
		power := first.Series[slices.IndexFunc(first.Series, func(s Series) bool { return s.Field == field.Power })]
		if len(first.Events) != 1 || len(first.Workloads) != 1 || first.Workloads[0].Pod != "train" || power.Before[0] < 58 || power.Before[0] > 60 {
			n.t.Errorf("got %+v", first)
		}
	})
}

func TestPastTheLimitTheOldestWarningGoesBeforeAnyFailure(t *testing.T) {
	var n incidents
	limits := limit.NewReporter(zap.NewNop())
	for i := range maxIncidents + 5 {
		n.add(&Incident{Failed: i == 0}, limits)
	}
	if got := limits.Counts(); len(got) != 1 || got[0].Times != 5 {
		t.Errorf("the limits reached are %v", got)
	}
	if len(n.kept) != maxIncidents || n.kept[0].ID != 1 || n.kept[1].ID != 7 {
		t.Errorf("there are %d incidents, from %d and %d", len(n.kept), n.kept[0].ID, n.kept[1].ID)
	}
}

func TestAFaultThatComesAndGoesIsOneIncidentInTenMinutes(t *testing.T) {
	onNode(t, func(n *node) {
		for round := range int64(7) {
			n.set(field.ECCCorrectable, source.Int(100*(round+1)))
			n.after(2*time.Minute+time.Second, Pass)
		}
		if all := n.Incidents(); len(all) != 2 {
			n.t.Errorf("there are %d incidents", len(all))
		}
	})
}

func readsWhole[T Incident | ack | savedBoot | savedEvent](t *testing.T, stored string) {
	var record T
	if err := json.Unmarshal([]byte(stored), &record); err != nil {
		t.Fatal(err)
	}
	if again, _ := json.Marshal(record); string(again) != stored {
		t.Errorf("got  %s\nwant %s", again, stored)
	}
}

// Every later release must read these records, which are of format version 1.
func TestStoredRecordsAreReadWhole(t *testing.T) {
	const at = `"time":"2026-01-02T03:04:05Z"`
	readsWhole[ack](t, `{"level":2,`+at+`,"by":"root"}`)
	readsWhole[Incident](t, `{"id":1,`+at+`,"pci":"0000:10:00.0","name":"n","failed":true,"faults":[{"rule":"r","evidence":"e","action":"a"}],`+
		`"events":[{`+at+`,"kind":"xid","code":79,"message":"m"}],"workloads":[{"pod":"p"}],"series":[{"field":300,"before":[1],"values":[2]}]}`)
}

func TestABadThresholdIsNamedWithItsFix(t *testing.T) {
	for given, want := range map[[2]string]string{
		{"window", "5"}: "from 1s to 24h", {"pcie-replays", "-1"}: "whole number", {"replays", "1"}: "they are hold, nic-down, reset,",
	} {
		if _, err := ParseThresholds(map[string]string{given[0]: given[1]}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", given, err, want)
		}
	}
}
