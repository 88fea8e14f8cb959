package telemetry

import (
	"context"
	"errors"
	"slices"
	"sync"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

// ErrPaused is why Discover fails during a pause.
var ErrPaused = errors.New("the daemon is paused, and discovery would open its GPUs; end the pause first")

// Discover has every probe look again, and starts the workers that were put off. It
// returns once Devices, Sources and Findings have their answers. It may wake a suspended GPU.
func (e *Engine) Discover(ctx context.Context) error {
	if err := e.WaitReady(ctx); err != nil {
		return err
	}
	if e.PauseState().Paused {
		return ErrPaused
	}
	errs := make([]error, len(e.components))
	var all sync.WaitGroup
	rescanCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(e.ctx, cancel)()
	for i, comp := range e.components {
		if comp.can.Worker != nil {
			all.Go(func() { errs[i] = comp.can.Worker.Rescan(rescanCtx) })
		}
	}
	all.Wait()
	switch err := errors.Join(errs...); {
	case e.ctx.Err() != nil:
		return ErrStopped
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		return ErrPaused // nothing else fails a rescan
	}
	e.refresh()
	return nil
}

// describe asks every source to describe itself. Probes are first given the devices
// that the others see, so that they drop what they said of an earlier topology.
func (e *Engine) describe() (descriptions []source.Description, settled bool) {
	descriptions = make([]source.Description, len(e.components))
	var live []device.Sighting
	for i, comp := range e.components {
		if !comp.can.Probe {
			descriptions[i] = comp.Describe()
			live = append(live, device.Sighting{By: descriptions[i].Name, Devices: descriptions[i].Devices})
		}
	}
	settled = closed(e.ready) || !e.awaitingSources(descriptions)
	devices := present(new(device.Inventory).Update(live))
	for i, comp := range e.components {
		if comp.can.Probe {
			if settled {
				comp.can.SetDevices(devices)
			}
			descriptions[i] = comp.Describe()
		}
	}
	return descriptions, settled
}

// requestSource tells sources that are not running of a series that waits for one.
func (e *Engine) requestSource(s *series) {
	for _, comp := range e.components {
		if comp.can.Worker != nil && comp.desc.State != source.Ready && s.slot != nil && comp.mayServe(s.slot.Vendor) {
			comp.can.Worker.Request(s.pair.Field)
		}
	}
}

// logLibraries logs each installed library whose report is new or has changed.
func (e *Engine) logLibraries(before, after source.Description) {
	for _, l := range after.Libraries {
		if l.State == source.NotInstalled || slices.ContainsFunc(before.Libraries, l.Equal) {
			continue
		}
		fields := []zap.Field{zap.String("source", after.Name), zap.String("library", l.Name), zap.Stringer("state", l.State), zap.String("path", l.Path), zap.String("version", l.Version)}
		if l.Detail != "" && l.Detail != after.Detail {
			fields = append(fields, zap.String("detail", l.Detail))
		}
		e.opts.Log.Info("library", fields...)
	}
}
