package diag

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
)

const (
	// exitGrace allows for the processes of a job that has just ended, as in an epilog.
	exitGrace   = time.Second
	listTimeout = 5 * time.Second
)

// processes has the ids of the processes on each GPU.
type processes map[device.Address]map[int]bool

// listProcesses asks a vendor's source now. It leaves out the engine's own workers.
func (r *Runner) listProcesses(ctx context.Context, vendor device.Vendor) (processes, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	own := map[int]bool{}
	for _, s := range r.opts.Engine.Sources() {
		if s.PID != 0 {
			own[s.PID] = true
		}
	}
	for _, lister := range source.ListProcesses.Providers(r.opts.Engine.Components()) {
		if lister.Describe().Vendor != vendor {
			continue
		}
		listed, err := source.ListProcesses.Do(ctx, lister, source.None{})
		found := processes{}
		for _, p := range listed {
			if own[p.PID] {
				continue
			}
			if found[p.Device.PCI] == nil {
				found[p.Device.PCI] = map[int]bool{}
			}
			found[p.Device.PCI][p.PID] = true
		}
		return found, err
	}
	return nil, errors.New("no source lists them")
}

// awaitFree gives processes a moment to exit. It returns the GPUs that are still in use,
// or may be, each with the reason.
func (r *Runner) awaitFree(ctx context.Context, subjects []*subject, force bool) map[*subject]string {
	if len(subjects) == 0 {
		return nil
	}
	stop := r.keepSourcesRunning(ctx, subjects)
	defer stop()
	inUse := r.findInUse(ctx, subjects)
	if len(inUse) == 0 || force {
		return inUse
	}
	select {
	case <-time.After(exitGrace):
	case <-ctx.Done():
	}
	return r.findInUse(ctx, subjects)
}

// keepSourcesRunning watches the GPUs until its result is called. A vendor's worker runs
// only while something is watched, and without a daemon nothing else is.
func (r *Runner) keepSourcesRunning(ctx context.Context, subjects []*subject) (stop func()) {
	spec := telemetry.Spec{Fields: []field.ID{field.Power}}
	for _, s := range subjects {
		spec.Devices = append(spec.Devices, s.Key)
	}
	watch, err := r.opts.Engine.Watch(spec)
	if err != nil {
		return func() {} // listing the processes then fails, with the cause
	}
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	_ = watch.Wait(ctx) // likewise
	return watch.Close
}

func (r *Runner) findInUse(ctx context.Context, subjects []*subject) map[*subject]string {
	type listing struct {
		processes
		err error
	}
	listings := map[device.Vendor]*listing{}
	inUse := map[*subject]string{}
	for _, s := range subjects {
		l := listings[s.Vendor]
		if l == nil {
			l = new(listing)
			l.processes, l.err = r.listProcesses(ctx, s.Vendor)
			listings[s.Vendor] = l
		}
		if l.err != nil {
			inUse[s] = fmt.Sprintf("its processes cannot be listed (%v)", l.err)
		} else if count := len(l.processes[s.PCI]); count > 0 {
			inUse[s] = "it is busy with " + english.Plural(count, "process", "processes")
		}
	}
	return inUse
}
