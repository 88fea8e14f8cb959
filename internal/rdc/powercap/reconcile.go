package powercap

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/tick"
)

// checkInterval is how often the GPUs are asked whether they still have their caps.
const checkInterval = time.Minute

// Run keeps the caps in force until ctx ends: at the start, each minute, and
// within a second of a change of the devices or groups. It leaves them set.
func (c *Controller) Run(ctx context.Context) {
	if c.opts.Node.WaitReady(ctx) != nil {
		return
	}
	if n := len(c.stored()); n > 0 && c.opts.Capper == nil {
		c.opts.Log.Warn("not applying the stored power caps", zap.Int("gpus", n), zap.String("cause", c.opts.Refusal))
	}
	var (
		devices []device.Slot
		checked time.Time
	)
	for range tick.Every(ctx, time.Second) {
		now := c.opts.Node.Devices()
		due := time.Since(checked) >= checkInterval || !slices.EqualFunc(devices, now, sameState)
		devices = now
		if due {
			checked = time.Now()
		}
		_ = c.exclusively(ctx, func() error { c.check(ctx, due); return nil }) // it fails only at the end
	}
}

func sameState(a, b device.Slot) bool { return a.Device == b.Device && a.Lost == b.Lost }

// check lifts the caps of destroyed groups and, if due, reapplies the others.
func (c *Controller) check(ctx context.Context, due bool) {
	groups := c.opts.Groups()
	for key, r := range c.stored() {
		var err error
		switch own := (records{key: r}); {
		case ctx.Err() != nil:
			return
		case !slices.Contains(groups, r.Group) && (due || c.lastErrors[key] == ""):
			err = c.clearOrphan(ctx, r, own)
		case due && c.opts.Capper != nil:
			err = c.reapply(ctx, r, c.locate(own))
		default:
			continue
		}
		if err == nil {
			delete(c.lastErrors, key)
		} else if c.lastErrors[key] != err.Error() && ctx.Err() == nil {
			c.lastErrors[key] = err.Error()
			c.opts.Log.Warn("cannot bring a power cap in line; trying again each minute", zap.Uint32("group", uint32(r.Group)), zap.Error(err))
		}
	}
}

func (c *Controller) clearOrphan(ctx context.Context, r record, own records) error {
	if c.opts.Capper != nil {
		return c.restoreDefaults(ctx, "the end of its group", r.Group, own, c.locate(own))
	}
	if err := c.replace(own, nil); err != nil {
		return err
	}
	c.opts.Log.Warn("forgot the power cap of a destroyed group; the GPU keeps the cap that it has",
		zap.String("pci", r.PCI), zap.Uint64("watts", r.Watts), zap.String("cause", c.opts.Refusal))
	return nil
}

// reapply never wakes a GPU: asleep, it draws less than any cap.
func (c *Controller) reapply(ctx context.Context, r record, targets []*target) error {
	if len(targets) == 0 || c.driver.asleep(ctx, targets[0]) {
		return nil
	}
	if err := c.driver.prepare(ctx, targets, r.microwatts()); err != nil {
		return err
	}
	// Without a reading there is no sign of drift, and the GPU may just have fallen asleep.
	if t := targets[0]; t.before == t.want || t.before == 0 {
		return nil
	}
	if err := c.driver.apply(ctx, targets); err != nil {
		return err
	}
	c.logChanges("reapplied the power cap", r.By, r.Group, targets)
	return nil
}
