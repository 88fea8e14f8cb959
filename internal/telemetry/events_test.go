package telemetry_test

import (
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/sourcetest"
	"github.com/rdcd/rdcd/internal/telemetry"
)

func TestAnEventStormIsCountedInFullAndKeptInPart(t *testing.T) {
	e := telemetry.New(telemetry.Options{})
	for code := range uint64(10_000) {
		e.Notify(source.Event{Device: power0.Device, Kind: source.Xid, Code: code})
	}
	var total uint64
	for _, n := range e.EventCounts() {
		total += n
	}
	if total != 10_000 || len(e.EventCounts()) > 4096 || len(e.Events(0)) != 1024 {
		t.Errorf("%d counted in %d classes, %d kept", total, len(e.EventCounts()), len(e.Events(0)))
	}
	if last := e.Events(9_999); len(last) != 1 || last[0].Code != 9_999 || len(e.Events(20_000)) != 0 {
		t.Errorf("after 9999: %v", last)
	}
}

func TestAnEventIsLoggedUnderItsKindOfDevice(t *testing.T) {
	for kind, want := range map[source.EventKind]string{
		source.Xid: "GPU event", source.SXid: "NVSwitch event", source.NICError: "NIC event", source.NICRecovery: "NIC event",
	} {
		core, logs := observer.New(zap.WarnLevel)
		telemetry.New(telemetry.Options{Log: zap.New(core)}).Notify(source.Event{Kind: kind})
		if lines := logs.All(); len(lines) != 1 || lines[0].Message != want {
			t.Errorf("%s: logged %v, want %q", kind, lines, want)
		}
	}
}

func TestAFieldThatIsSlowToItsSourceIsReadRarelyByDefault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src := sourcetest.New("fake", 1, field.Power)
		src.Change(func(d *source.Description) {
			d.MinIntervals = map[field.ID]time.Duration{field.Power: 10 * time.Second}
		})
		e := start(t, telemetry.Options{}, src)
		w := watch(t, e, spec(0, field.Power))
		pass(time.Minute)
		wantValue(t, w.Latest(nil)[0], 7)
		watch(t, e, spec(time.Second, field.Power))
		pass(10 * time.Second)
		wantValue(t, w.Latest(nil)[0], 17)
	})
}
