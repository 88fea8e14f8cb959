package amdgpu

import (
	"context"
	"fmt"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/sysfs"
	"github.com/rdcd/rdcd/internal/tick"
)

const errorPollInterval = 2 * time.Second

// errorCounter is a count whose rises are events. The kernel keeps each in
// memory, so reading one neither reaches the GPU nor restarts its idle timer.
type errorCounter struct {
	kind source.EventKind
	what string
	// ras is set for a file in the ras directory.
	ras   bool
	file  string
	parse func([]byte) (int64, bool)
}

var errorCounters = [...]errorCounter{
	{source.AERCorrectable, "correctable PCIe error", false, "aer_dev_correctable", aerTotal("TOTAL_ERR_COR")},
	{source.AERNonFatal, "non-fatal PCIe error", false, "aer_dev_nonfatal", aerTotal("TOTAL_ERR_NONFATAL")},
	{source.AERFatal, "fatal PCIe error", false, "aer_dev_fatal", aerTotal("TOTAL_ERR_FATAL")},
	{source.RASFatal, "fatal hardware error", true, "event_state", rasEventCount(rasEventNames[0])},
	{source.RASPoison, "corrupt data was marked as poison", true, "event_state", rasEventCount(rasEventNames[1])},
	{source.RASPoison, "poisoned data was used", true, "event_state", rasEventCount(rasEventNames[2])},
}

func aerTotal(key string) func([]byte) (int64, bool) {
	return func(b []byte) (int64, bool) { return numberAfter(b, key) }
}

// SendEventsTo sets where RAS and PCIe errors go. It comes before Run.
func (s *Source) SendEventsTo(notify func(source.Event)) { s.notify = notify }

// errorPoller follows one GPU's error counters, on a goroutine of its own.
type errorPoller struct {
	gpu    *gpu
	key    device.Key
	tree   *sysfs.Tree
	notify func(source.Event)
	// delayed holds hive-wide events for one poll, so that the kernel log, which
	// names the GPU, reports them first.
	delayed []source.Event
	last    [len(errorCounters)]struct {
		count int64
		known bool
	}
}

func (p *errorPoller) run(ctx context.Context) {
	defer p.tree.Close()
	for range tick.Every(ctx, errorPollInterval) {
		p.poll()
	}
}

// poll reports the counters that rose. A failed read keeps the previous count,
// because reads tend to fail just when errors happen.
func (p *errorPoller) poll() {
	for _, event := range p.delayed {
		p.notify(event)
	}
	p.delayed = nil
	p.tree.Begin()
	for i, c := range errorCounters {
		dir := p.tree.Root()
		if c.ras {
			if isAsleep(dir.Sub("power"), false) {
				continue
			}
			dir = dir.Sub("ras")
		}
		f := dir.Read(c.file, sysfs.Text)
		n, ok := c.parse(f.Data)
		if !ok || f.Truncated {
			continue
		}
		last := &p.last[i]
		if last.known && n > last.count {
			p.report(c, n-last.count, n)
		}
		last.count = n
		last.known = true
	}
}

func (p *errorPoller) report(c errorCounter, rise, total int64) {
	event := source.Event{
		Device: p.key, Kind: c.kind, Count: uint64(rise), Source: Name, Time: time.Now(),
		Message: fmt.Sprintf("%s (%d in all)", c.what, total),
	}
	if f := p.gpu.info.Load(); c.ras && f != nil && f.parts[0].HiveID != "" {
		event.HiveWide = true
		event.Message += ", on this or another GPU of its XGMI hive"
		p.delayed = append(p.delayed, event)
		return
	}
	p.notify(event)
}
