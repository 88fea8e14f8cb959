package telemetry

import (
	"slices"
	"strings"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
)

// Each watched series belongs to one source: the most preferred that is ready and
// offers its field. If a read gives no value, the series fails over to the next such
// source. Once all have failed it returns to the first, and stays there for
// failoverBackoff. Any change of a source's state routes every series afresh.

// failoverBackoff is how long a pair stays with its preferred source after every
// source has failed to read it.
const failoverBackoff = 30 * time.Second

var wholeGPUOnly = source.Absent(source.Unsupported, "it belongs to the whole GPU, not to a partition")

func (e *Engine) rerouteAll() {
	now := e.clock.now()
	for _, s := range e.series {
		if len(s.links) > 0 {
			e.route(s, now)
		}
	}
}

// route gives a watched series to the best source, or records why none can read it.
func (e *Engine) route(s *series, now time.Duration) {
	before := s.slot
	slot, listed := e.slotByKey[s.pair.Device]
	if listed {
		s.slot = slot
	}
	switch comp := e.nextReady(s, nil); {
	case !listed || slot.Lost:
		e.markAbsent(s, now, source.Absent(source.Lost, ""))
	case slot.IsPartition() && !s.field.PerPartition:
		e.markAbsent(s, now, wholeGPUOnly)
	case comp == nil:
		e.markAbsent(s, now, e.whyAbsent(s))
	case comp != s.source():
		e.move(s, comp, now)
	case s.field.Kind == field.Constant && before != slot:
		// A change to any device can change a constant: partitions appear.
		s.requestRead(now)
	}
}

func (e *Engine) markAbsent(s *series, now time.Duration, why source.Value) {
	s.leaveQueue()
	if s.latest != why {
		e.record(s, now, why)
	}
	e.needsSource = e.needsSource || s.awaitsSource()
}

// move hands s to another source. The gap that it records keeps the readings of
// two sources from passing for one counter.
func (e *Engine) move(s *series, comp *component, now time.Duration) {
	e.markAbsent(s, now, pending)
	s.joined = now
	s.due = now
	s.expires = never
	s.lastCycle = never
	e.joinQueue(s, comp)
	s.requestRead(now)
	s.merge()
}

// nextReady returns the first source that can read s, among those after the
// given one.
func (e *Engine) nextReady(s *series, after *component) *component {
	for _, comp := range e.components[slices.Index(e.components, after)+1:] {
		if comp.desc.State == source.Ready && comp.offersPair(s) {
			return comp
		}
	}
	return nil
}

func (comp *component) offersPair(s *series) bool {
	return comp.can.Source != nil && comp.desc.Vendor == s.slot.Vendor && comp.offers[s.pair.Field]
}

func (comp *component) mayServe(vendor device.Vendor) bool {
	notYetKnown := comp.desc.Vendor == "" && len(comp.desc.Fields) == 0
	return comp.can.Source != nil && (comp.desc.Vendor == vendor || notYetKnown)
}

// whyAbsent explains a series that no ready source offers.
func (e *Engine) whyAbsent(s *series) source.Value {
	var down []string
	starting := false
	for _, comp := range e.components {
		d := comp.desc
		switch {
		case comp.can.Source == nil: // it will never offer a field
		case comp.offersPair(s) && d.State == source.Paused:
			return source.Absent(source.SourcePaused, "`rdcd resume` starts "+d.Name+" again")
		case comp.offersPair(s) && d.State != source.Starting:
			return source.Absent(source.Unavailable, strings.TrimSuffix(d.Name+" is "+d.State.String()+": "+d.Detail, ": "))
		case d.State == source.Starting:
			if comp.mayServe(s.slot.Vendor) && (comp.can.Worker == nil || comp.can.Worker.Request(s.pair.Field)) {
				starting = true
			}
		case d.State != source.Ready && d.Vendor == s.slot.Vendor && len(d.Fields) == 0:
			down = append(down, d.Name+" is "+d.State.String())
		}
	}
	switch {
	case starting:
		return pending
	case len(down) > 0:
		return source.Absent(source.Unavailable, "no running source offers it; "+strings.Join(down, ", "))
	default:
		return source.Absent(source.Unsupported, "no source offers it on this device")
	}
}

// failOver tries the next source for a series whose read gave no value.
func (e *Engine) failOver(s *series, now time.Duration) {
	switch s.latest.Reason() {
	case source.Unsupported, source.Invalid, source.Failed, source.Denied, source.Stale:
	default:
		return // another source would fare no better, and might wake the GPU
	}
	if now < s.noFailoverUntil {
		return
	}
	next := e.nextReady(s, s.source())
	if next == nil {
		next = e.nextReady(s, nil)
		s.noFailoverUntil = now + failoverBackoff
	}
	if next != nil && next != s.source() {
		e.move(s, next, now)
	}
}
