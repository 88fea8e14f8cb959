package grpcserver

import (
	"maps"
	"strings"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
)

// enum converts one of the daemon's enumerations. Those of the API have the same
// order, after a zero for "unspecified"; a test checks that they match.
func enum[To ~int32, From ~uint8](value From) To { return To(value) + 1 }

// text makes a string safe to send: invalid UTF-8 would fail the whole message.
func text(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }

var setNames = map[field.Set][]string{
	field.Default:  {"default", "all"},
	field.Profiler: {"profiler", "all"},
	field.Extra:    {"all"},
}

// readingWriter makes the readings of one reply. Consecutive readings usually have
// the same device, time and source, and then share those messages.
type readingWriter struct {
	last    *telemetry.Reading
	message *rdcdv1.Reading
	// free has the messages not yet used, all from one allocation.
	free []readingParts
}

type readingParts struct {
	message rdcdv1.Reading
	integer rdcdv1.Reading_IntValue
}

func newReadingWriter(readings int) readingWriter {
	return readingWriter{last: new(telemetry.Reading), free: make([]readingParts, readings)}
}

func (w *readingWriter) write(r *telemetry.Reading) *rdcdv1.Reading {
	before := w.message
	parts := &w.free[0]
	m := &parts.message
	m.FieldId = uint32(r.Field.ID)
	m.FieldName = r.Field.Name
	m.Unit = r.Field.Unit.Symbol
	m.Device = before.GetDevice()
	m.Time = before.GetTime()
	m.Source = before.GetSource()
	if r.Device != w.last.Device {
		m.Device = deviceID(r.Device)
	}
	if before == nil || !r.Time.Equal(w.last.Time) {
		m.Time = timestamppb.New(r.Time)
	}
	if r.Source != w.last.Source {
		m.Source = text(r.Source)
	}
	w.last = r
	w.message = m
	w.free = w.free[1:]
	switch v := r.Value; v.Kind() {
	case source.KindInt:
		parts.integer.IntValue = v.Int()
		m.Value = &parts.integer
	case source.KindFloat:
		number, _ := v.Number()
		m.Value = &rdcdv1.Reading_FloatValue{FloatValue: number}
	case source.KindText:
		m.Value = &rdcdv1.Reading_TextValue{TextValue: text(v.Text())}
	default:
		m.Value = &rdcdv1.Reading_Absent{Absent: &rdcdv1.Absence{Reason: enum[rdcdv1.AbsenceReason](v.Reason()), Detail: text(v.Text())}}
	}
	return m
}

func deviceID(slot *device.Slot) *rdcdv1.DeviceId {
	id := &rdcdv1.DeviceId{Gpu: new(uint32(slot.Index)), Pci: slot.PCI.String()}
	if slot.IsPartition() {
		id.Partition = new(uint32(slot.Partition))
	}
	return id
}

// deviceMessage relies on the inventory having made a device's texts valid.
func deviceMessage(slot *device.Slot) *rdcdv1.Device {
	state := rdcdv1.DeviceState_DEVICE_STATE_PRESENT
	if slot.Lost {
		state = rdcdv1.DeviceState_DEVICE_STATE_LOST
	} else if slot.Suspended {
		state = rdcdv1.DeviceState_DEVICE_STATE_SUSPENDED
	}
	return &rdcdv1.Device{
		Id: deviceID(slot), State: state, Problem: slot.Problem, SeenBy: slot.SeenBy,
		Vendor: string(slot.Vendor), Name: slot.Name, Uuid: slot.UUID, Serial: slot.Serial, PartNumber: slot.PartNumber,
		Architecture: slot.Architecture, Vbios: slot.VBIOS, Driver: slot.Driver, HiveId: slot.HiveID,
		PciDeviceId: uint32(slot.PCIDeviceID), ComputeUnits: slot.ComputeUnits, MemoryBytes: slot.MemoryBytes,
		ComputePartition: slot.ComputePartition, MemoryPartition: slot.MemoryPartition,
		KfdNode: optional(slot.KFDNode), KfdGpuId: slot.KFDGPUID, RenderMinor: optional(slot.RenderMinor),
		NvidiaMinor: optional(slot.NVIDIAMinor), MigInstance: optional(slot.MIGInstance), Firmware: maps.Collect(slot.FirmwareVersions()),
	}
}

func optional(o device.Optional) *uint32 {
	if !o.Known {
		return nil
	}
	return &o.Value
}

func fieldMessage(f *field.Field) *rdcdv1.Field {
	m := &rdcdv1.Field{
		Id: uint32(f.ID), Name: f.Name, Type: enum[rdcdv1.FieldType](f.Type), Kind: enum[rdcdv1.FieldKind](f.Kind),
		Unit: f.Unit.Symbol, Help: f.Help, Metric: f.Metric, Sets: setNames[f.Set], PerPartition: f.PerPartition,
	}
	if f.Interval > 0 {
		m.DefaultInterval = durationpb.New(f.Interval)
	}
	return m
}

func sourceMessage(d source.Description) *rdcdv1.Source {
	m := &rdcdv1.Source{
		Name: text(d.Name), State: enum[rdcdv1.SourceState](d.State), Detail: text(d.Detail), Vendor: text(string(d.Vendor)),
		FieldCount: uint32(len(d.Fields)), Restarts: d.Restarts, Pid: uint32(d.PID),
	}
	for _, l := range d.Libraries {
		facts := map[string]string{}
		for _, fact := range l.Facts {
			facts[text(fact.Name)] = text(fact.Value)
		}
		m.Libraries = append(m.Libraries, &rdcdv1.Library{
			Name: text(l.Name), State: enum[rdcdv1.SourceState](l.State), Detail: text(l.Detail),
			Path: text(l.Path), Version: text(l.Version), Facts: facts,
		})
	}
	return m
}

var severities = map[source.Severity]rdcdv1.FindingSeverity{
	source.Note:    rdcdv1.FindingSeverity_FINDING_SEVERITY_NOTE,
	source.Warning: rdcdv1.FindingSeverity_FINDING_SEVERITY_WARNING,
	source.Fault:   rdcdv1.FindingSeverity_FINDING_SEVERITY_FAULT,
}

func findingMessages(findings []source.Finding) (messages []*rdcdv1.Finding) {
	for _, f := range findings {
		messages = append(messages, &rdcdv1.Finding{Severity: severities[f.Severity], Code: text(f.Code), Text: text(f.Text), Fix: text(f.Fix)})
	}
	return messages
}

func pauseMessage(s telemetry.PauseState) *rdcdv1.PauseState {
	m := &rdcdv1.PauseState{Paused: s.Paused, Requested: s.Requested, File: text(s.File)}
	if !s.Until.IsZero() {
		m.Until = timestamppb.New(s.Until)
	}
	return m
}
