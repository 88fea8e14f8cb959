// Package powercap caps the power of the GPUs of RDC groups, and keeps each cap
// in force until it is cleared or its group is destroyed.
package powercap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/rdc/group"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/state"
	"github.com/rdcd/rdcd/internal/telemetry"
)

const (
	microwatts = 1_000_000
	// maxWatts keeps an absurd request from wrapping round in a driver that cannot be asked for its range.
	maxWatts = 4000
)

// Node is the part of the engine that a Controller needs.
type Node interface {
	WaitReady(ctx context.Context) error
	Devices() []device.Slot
}

// Options are the dependencies of a Controller.
type Options struct {
	Node  Node
	Store *state.Store
	// Groups lists the groups that exist.
	Groups func() []group.ID
	// Capper is nil if no GPU may be changed, and Refusal then says why.
	Capper  source.Component
	Refusal string
	Log     *zap.Logger
}

// Controller owns the power caps. Its methods are safe for concurrent use.
type Controller struct {
	opts   Options
	driver *driver
	// lock is held throughout a change, and guards lastErrors.
	lock chan struct{}
	// lastErrors has the last failure of each stored cap, so that it is logged once.
	lastErrors map[string]string
}

// New returns a controller of the caps that the store holds. They are kept in force by Run.
func New(opts Options) *Controller {
	if _, err := caps.All(opts.Store); err != nil {
		opts.Log.Error("ignoring stored power caps that cannot be read", zap.Error(err))
	}
	return &Controller{opts: opts, driver: &driver{capper: opts.Capper}, lock: make(chan struct{}, 1), lastErrors: map[string]string{}}
}

// Groups lists the group of each stored cap.
func (c *Controller) Groups() (ids []group.ID) {
	for _, r := range c.stored() {
		ids = append(ids, r.Group)
	}
	return ids
}

func (c *Controller) allowed() error {
	if c.opts.Capper == nil {
		return fmt.Errorf("%w: %s", errors.ErrUnsupported, c.opts.Refusal)
	}
	return nil
}

// exclusively runs one change at a time.
func (c *Controller) exclusively(ctx context.Context, change func() error) error {
	select {
	case c.lock <- struct{}{}:
		defer func() { <-c.lock }()
		return change()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Get returns the cap in watts that a group has on any GPU, or ErrNotFound.
func (c *Controller) Get(id group.ID) (watts uint64, _ error) {
	if err := c.allowed(); err != nil {
		return 0, err
	}
	for _, r := range c.stored() {
		if r.Group == id {
			return r.Watts, nil
		}
	}
	return 0, fmt.Errorf("%w: group %d has no power cap", telemetry.ErrNotFound, id)
}

// Set caps the GPUs of all the devices, or none. It takes them over from any
// other group. Once it has begun, it goes on even if ctx ends.
func (c *Controller) Set(ctx context.Context, by string, id group.ID, devices []device.Slot, watts uint64) error {
	switch err := c.allowed(); {
	case err != nil:
		return err
	case len(devices) == 0:
		return fmt.Errorf("%w: group %d has no GPU", telemetry.ErrNotFound, id)
	case watts == 0 || watts > maxWatts:
		return fmt.Errorf("%d W is %w", watts, source.ErrOutOfRange)
	}
	return c.exclusively(ctx, func() error {
		ctx := context.WithoutCancel(ctx)
		old, targets := c.targets(devices)
		if err := c.driver.prepare(ctx, targets, int64(watts)*microwatts); err != nil {
			return err
		}
		fresh := records{}
		for _, t := range targets {
			r := record{PCI: t.gpu.PCI.String(), UUID: t.gpu.UUID, Group: id, Watts: watts, By: by}
			fresh[r.key()] = r
		}
		// A GPU that is away must not come back to the group's earlier cap.
		maps.Copy(old, c.stored().of(id))
		// Stored first, so that a crash half way is completed at the next start.
		if err := c.replace(old, fresh); err != nil {
			return err
		}
		if err := c.driver.apply(ctx, targets); err != nil {
			return errors.Join(err, c.replace(fresh, old))
		}
		c.logChanges("set the power cap", by, id, targets)
		return nil
	})
}

// Clear gives the default cap back to all the GPUs that a group has capped, or to
// none. If it has capped none, these are its devices that no other group has.
func (c *Controller) Clear(ctx context.Context, by string, id group.ID, devices []device.Slot) error {
	if err := c.allowed(); err != nil {
		return err
	}
	return c.exclusively(ctx, func() error {
		if own := c.stored().of(id); len(own) > 0 {
			return c.restoreDefaults(context.WithoutCancel(ctx), by, id, own, c.locate(own))
		}
		_, targets := c.targets(devices)
		return c.restoreDefaults(context.WithoutCancel(ctx), by, id, nil, slices.DeleteFunc(targets, func(t *target) bool { return t.held != 0 }))
	})
}

// restoreDefaults restores the defaults, and then forgets the records.
func (c *Controller) restoreDefaults(ctx context.Context, by string, id group.ID, own records, targets []*target) error {
	if err := c.driver.prepareDefaults(ctx, targets); err != nil {
		return err
	}
	if err := c.driver.apply(ctx, targets); err != nil {
		return err
	}
	if err := c.replace(own, nil); err != nil {
		return errors.Join(err, c.driver.undo(ctx, targets))
	}
	c.logChanges("cleared the power cap", by, id, targets)
	return nil
}

// targets returns the GPUs of devices, each once, and the records that they have.
func (c *Controller) targets(devices []device.Slot) (held records, targets []*target) {
	slots := c.opts.Node.Devices()
	stored := c.stored()
	held = records{}
	for _, gpu := range slots {
		if gpu.IsPartition() || !slices.ContainsFunc(devices, func(d device.Slot) bool { return d.PCI == gpu.PCI }) {
			continue
		}
		t := &target{gpu: gpu}
		for key, r := range stored {
			if at, ok := r.locate(slots); ok && at.Key == gpu.Key {
				held[key] = r
				t.held = r.microwatts()
			}
		}
		targets = append(targets, t)
	}
	return held, targets
}

// locate returns the GPUs of records that are present. One that is away has lost its cap with its driver.
func (c *Controller) locate(own records) (targets []*target) {
	for _, r := range own {
		if gpu, ok := r.locate(c.opts.Node.Devices()); ok {
			targets = append(targets, &target{gpu: gpu, held: r.microwatts()})
		}
	}
	slices.SortFunc(targets, func(a, b *target) int { return cmp.Compare(a.gpu.Index, b.gpu.Index) })
	return targets
}

func (c *Controller) logChanges(what, by string, id group.ID, targets []*target) {
	for _, t := range targets {
		fields := []zap.Field{
			zap.String("by", by), zap.Uint32("group", uint32(id)), zap.Int("gpu", t.gpu.Index), zap.Stringer("pci", t.gpu.PCI), zap.Int64("watts", t.want/microwatts),
		}
		if t.before > 0 {
			fields = append(fields, zap.Int64("watts_before", t.before/microwatts))
		}
		c.opts.Log.Info(what, fields...)
	}
}
