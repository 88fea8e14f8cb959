package rdma

import (
	"context"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
)

// port reads one port. Only the queue of its NIC uses it.
type port struct {
	device.Device
	counters map[field.ID]counter
	dirs     map[string]*directory
	// widened has the last value of each counter that wraps.
	widened map[field.ID]uint64
	// saturated has the files that were at their maximum when they were last read.
	saturated map[string]bool
}

func newPort(d device.Device, dir string) *port {
	return &port{
		Device: d, counters: countersOf(d.NIC.Driver), widened: map[field.ID]uint64{}, saturated: map[string]bool{},
		dirs: map[string]*directory{
			statusDir:   newDirectory(dir, statusBackoff),
			standardDir: newDirectory(filepath.Join(dir, standardDir), maxBackoff),
			hardwareDir: newDirectory(filepath.Join(dir, hardwareDir), maxBackoff),
		},
	}
}

func (p *port) read(ctx context.Context, id field.ID) source.Value {
	switch id {
	case field.NICState:
		return parseState(p.dirs[statusDir].read(ctx, "state"))
	case field.NICPhysicalState:
		return parseState(p.dirs[statusDir].read(ctx, "phys_state"))
	case field.NICRate:
		// The kernel shows a made-up rate for a link that is down.
		if p.read(ctx, field.NICState) == source.Int(field.PortDown) {
			return source.Absent(source.Invalid, "the link is down")
		}
		return parseRate(p.dirs[statusDir].read(ctx, "rate"))
	}
	if c, has := p.counters[id]; has {
		return p.readCounter(ctx, id, c)
	}
	return source.Absent(source.Unsupported, "")
}

func malformed(text source.Value) source.Value {
	return source.Absent(source.Invalid, fmt.Sprintf("the file holds %.40q", text.Text()))
}

// parseState reads a text such as "4: ACTIVE".
func parseState(text source.Value) source.Value {
	if !text.Present() {
		return text
	}
	number, _, _ := strings.Cut(text.Text(), ":")
	n, err := strconv.ParseUint(number, 10, 4)
	if err != nil {
		return malformed(text)
	}
	return source.Int(int64(n))
}

// parseRate turns a text such as "2.5 Gb/sec (1X SDR)" into Mb/s.
func parseRate(text source.Value) source.Value {
	const mostGigabits = 1e6
	if !text.Present() {
		return text
	}
	number, _, hasUnit := strings.Cut(text.Text(), " Gb/sec")
	gigabits, err := strconv.ParseFloat(number, 64)
	plausible := gigabits >= 1 && gigabits < mostGigabits
	if err != nil || !hasUnit || !plausible {
		return malformed(text)
	}
	return source.Int(int64(math.Round(gigabits * 1000)))
}

func isUnsupported(v source.Value) bool { return !v.Present() && v.Reason() == source.Unsupported }

func (p *port) readCounter(ctx context.Context, id field.ID, c counter) source.Value {
	var sum uint64
	for i, name := range c.files {
		text := p.dirs[c.dir].read(ctx, name)
		if isUnsupported(text) && c.otherName != "" {
			text = p.dirs[c.dir].read(ctx, c.otherName)
		}
		if isUnsupported(text) && i > 0 {
			continue
		}
		if !text.Present() {
			return text
		}
		n, err := strconv.ParseUint(text.Text(), 10, 64)
		if err != nil {
			return malformed(text)
		}
		if n == c.full || n == math.MaxUint64 {
			p.saturated[name] = true
			return source.Absent(source.Invalid, name+" is stuck at its maximum")
		}
		delete(p.saturated, name)
		if n > math.MaxInt64/c.unit-sum {
			return malformed(text)
		}
		sum += n
	}
	if c.wraps {
		sum = widen(p.widened[id], sum)
		p.widened[id] = sum
	}
	return source.Int(int64(sum * c.unit))
}

// widen continues a counter of 32 bits. A fall from its upper half is a wrap, and any other a reset.
func widen(before, now uint64) uint64 {
	const wrap = 1 << 32
	low := before % wrap
	switch {
	case now >= wrap:
		return now
	case now >= low:
		return before - low + now
	case low >= wrap/2:
		return before - low + wrap + now
	default:
		return now
	}
}

// findings says what cannot be read of the port.
func (p *port) findings() (findings []source.Finding) {
	if len(p.saturated) > 0 {
		findings = append(findings, source.Finding{
			Severity: source.Warning, Code: "nic_counter_saturated",
			Text: fmt.Sprintf("%s has counters that are stuck at their maximum, and are left out: %s", p.PortName(), strings.Join(slices.Sorted(maps.Keys(p.saturated)), ", ")),
			Fix:  "reset the port's counters with `perfquery -R`, or reload its driver",
		})
	}
	var failing []string
	for name, dir := range p.dirs {
		if dir.all.delay > 0 {
			failing = append(failing, strings.TrimPrefix(name+"/*", "/"))
			continue
		}
		for file := range dir.files {
			failing = append(failing, filepath.Join(name, file))
		}
	}
	if len(failing) > 0 {
		slices.Sort(failing)
		findings = append(findings, source.Finding{
			Severity: source.Warning, Code: "nic_read_failed",
			Text: fmt.Sprintf("%s has files that cannot be read, and are tried only now and then: %s", p.PortName(), strings.Join(failing, ", ")),
			Fix:  "look for the NIC in dmesg; nothing is wrong if it is an NVLink management port",
		})
	}
	return findings
}
