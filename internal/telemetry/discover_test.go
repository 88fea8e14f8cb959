package telemetry_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/sourcetest"
	"github.com/rdcd/rdcd/internal/telemetry"
)

// probe has no answer until it is asked, and then a GPU of its own and a finding.
type probe struct {
	source.Worker
	asked    atomic.Bool
	reported atomic.Int32
}

var fault = source.Finding{Severity: source.Fault, Code: "fault"}

func (s *probe) SetDevices(devices []device.Device) { s.reported.Store(int32(len(devices))) }
func (s *probe) Rescan(context.Context) error       { s.asked.Store(true); return nil }
func (*probe) Pause(context.Context) error          { return nil }
func (*probe) Resume()                              {}

func (s *probe) Capabilities() source.Capabilities {
	return source.Capabilities{Probe: true, Worker: s, SetDevices: s.SetDevices}
}

func (s *probe) Describe() source.Description {
	if !s.asked.Load() {
		return source.Description{Name: "probe"}
	}
	return source.Description{
		Name: "probe", State: source.Ready, Findings: []source.Finding{fault, fault},
		Devices: []device.Device{{Key: device.GPU(device.Address{Bus: 9}), Vendor: device.AMD}},
	}
}

var kernel = source.Report{Name: "kernel", State: source.Ready, Devices: []device.Device{{Key: power0.Device, Vendor: device.AMD}}}

func TestAStartingComponentWithoutFieldsDelaysNoRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, began := start(t, telemetry.Options{}, kernel, new(probe), source.Report{Name: "kubelet", State: source.Starting}), time.Now()
		readings, err := e.Get(t.Context(), nil, []field.ID{field.Power})
		if err != nil || time.Since(began) != 0 {
			t.Fatal(err, time.Since(began))
		}
		wantAbsent(t, readings[0], source.Unsupported)
	})
}

func TestDiscoverReturnsWithItsAnswersInPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, warning := new(probe), source.Finding{Severity: source.Warning}
		e := start(t, telemetry.Options{Inspect: func([]source.Description) []source.Finding { return []source.Finding{warning} }}, kernel, s)
		if err := errors.Join(e.Pause(t.Context(), time.Second), e.Discover(t.Context())); !errors.Is(err, telemetry.ErrPaused) || s.asked.Load() {
			t.Errorf("during a pause: %v", err)
		}
		pass(2 * time.Second)
		if err := e.Discover(t.Context()); err != nil || len(e.Devices()) != 2 || !slices.Equal(e.Findings(), []source.Finding{fault, warning}) {
			t.Errorf("got %v, %v and %v", err, e.Devices(), e.Findings())
		}
		pass(time.Minute)
		if e.Discover(t.Context()) != nil || s.reported.Load() != 1 {
			t.Error("the probe was told of its own GPU, which it would take for a change")
		}
	})
}

func TestANICIsNumberedApartAndWatchedOnlyByName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ports := []device.Key{device.NICPort(device.Address{Bus: 1}, 1), device.NICPort(device.Address{Bus: 1}, 2)}
		src := sourcetest.New("fake", 1, field.PCIeWidth)
		src.Change(func(d *source.Description) {
			d.Devices = append(d.Devices, device.Device{Key: ports[0], Vendor: d.Vendor}, device.Device{Key: ports[1], Vendor: d.Vendor})
		})
		e := start(t, telemetry.Options{}, src)
		if nics := e.NICs(); len(e.Devices()) != 1 || len(nics) != 2 || nics[1].Key != ports[1] || nics[1].Index != 1 {
			t.Fatalf("the GPUs are %v, and the NICs %v", e.Devices(), nics)
		}
		if all := watch(t, e, spec(time.Second, field.PCIeWidth)).Latest(nil); len(all) != 1 || all[0].Device.Class() != device.ClassGPU {
			t.Errorf("a watch of all devices has %v", all)
		}
		named := watch(t, e, telemetry.Spec{Devices: ports[1:], Fields: []field.ID{field.PCIeWidth}})
		wantValue(t, named.Latest(nil)[0], 1)
	})
}
