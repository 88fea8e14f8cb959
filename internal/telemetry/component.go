package telemetry

import (
	"reflect"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/limit"
	"github.com/rdcd/rdcd/internal/source"
)

// component is the engine's record of a source.Component.
type component struct {
	source.Component
	can    source.Capabilities
	rank   int // 0 is the most preferred
	desc   source.Description
	offers map[field.ID]bool
	queues map[source.Queue]*queue

	reads, failures, missed uint64
	lastDuration            time.Duration
	lastSample              time.Duration // 0 before the first
}

func newComponent(c source.Component, rank int) *component {
	comp := &component{Component: c, rank: rank, can: c.Capabilities(), queues: map[source.Queue]*queue{}}
	comp.update(c.Describe())
	return comp
}

// update takes a new description, and reports whether it changes who reads what.
func (comp *component) update(d source.Description) bool {
	d.Detail = strings.ToValidUTF8(d.Detail, "\uFFFD")
	old := comp.desc
	comp.desc = d
	if old.State == d.State && old.Detail == d.Detail && old.Vendor == d.Vendor && slices.Equal(old.Fields, d.Fields) {
		return false
	}
	comp.offers = make(map[field.ID]bool, len(d.Fields))
	for _, id := range d.Fields {
		comp.offers[id] = true
	}
	return true
}

// refresh asks every source to describe itself, and follows what changed.
func (e *Engine) refresh() {
	e.refreshing.Lock()
	defer e.refreshing.Unlock()
	descriptions, settled := e.describe()
	if settled {
		e.inspect(descriptions)
	}

	e.mu.Lock()
	sourcesChanged := false
	for i, comp := range e.components {
		e.logLibraries(comp.desc, descriptions[i])
		changed := comp.update(descriptions[i])
		sourcesChanged = sourcesChanged || changed
	}
	first := !closed(e.ready)
	if !settled {
		e.mu.Unlock()
		return
	}
	updated := e.updateDevices()
	devicesChanged := updated || first
	if devicesChanged {
		for w := range e.watches {
			e.relink(w)
		}
	}
	if devicesChanged || sourcesChanged {
		e.rerouteAll()
	}
	if first {
		close(e.ready)
	}
	slots := e.slots
	e.mu.Unlock()

	if devicesChanged {
		e.announce(slots)
	}
}

func (e *Engine) awaitingSources(descriptions []source.Description) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.clock.now()-e.started < settleTimeout && slices.ContainsFunc(descriptions, func(d source.Description) bool {
		return d.State == source.Starting && slices.Contains(e.opts.Awaited, d.Name)
	})
}

func (e *Engine) updateDevices() (changed bool) {
	sightings := make([]device.Sighting, len(e.components))
	for i, comp := range e.components {
		sightings[i] = device.Sighting{By: comp.desc.Name, Devices: comp.desc.Devices, Snapshot: comp.can.Probe}
	}
	gpus := e.inventory.Update(sightings)
	nics := e.inventory.NICs()
	if reflect.DeepEqual(gpus, e.slots) && reflect.DeepEqual(nics, e.nics) {
		return false
	}
	if len(gpus) >= device.MaxDevices || len(nics) >= device.MaxDevices {
		e.Limits().Reached(devicesLimit, "the list of devices is full at %d, and any more are left out", device.MaxDevices)
	}
	byKey := make(map[device.Key]*device.Slot, len(gpus)+len(nics))
	for i := range gpus {
		byKey[gpus[i].Key] = &gpus[i]
		e.logDevice(e.slotByKey[gpus[i].Key], &gpus[i])
	}
	for i := range nics {
		byKey[nics[i].Key] = &nics[i]
	}
	e.slots = gpus
	e.nics = nics
	e.slotByKey = byKey
	return true
}

func (e *Engine) logDevice(before, now *device.Slot) {
	wasPresent := before != nil && !before.Lost
	isPresent := !now.Lost
	if now.IsPartition() || wasPresent == isPresent {
		return
	}
	log := e.opts.Log.With(zap.Int("gpu", now.Index), zap.Stringer("pci", now.PCI), zap.String("name", now.Name))
	if now.Lost {
		log.Warn("GPU lost")
	} else {
		log.Info("GPU found")
	}
}

func (e *Engine) announce(slots []device.Slot) {
	for _, comp := range e.components {
		if comp.can.SetDevices != nil && !comp.can.Probe {
			comp.can.SetDevices(present(slots))
		}
	}
}

func present(slots []device.Slot) (devices []device.Device) {
	for _, slot := range slots {
		if !slot.Lost {
			devices = append(devices, slot.Device)
		}
	}
	return devices
}

var devicesLimit = limit.Limit{Name: "devices", Fix: "use fewer partitions"}
