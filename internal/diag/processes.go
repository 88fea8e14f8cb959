package diag

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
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
		own[s.PID] = s.PID != 0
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

// awaitFree returns the GPUs that are in use, or may be, each with the reason.
func (r *Runner) awaitFree(ctx context.Context, subjects []*subject, force bool) map[*subject]string {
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
