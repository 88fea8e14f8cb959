package powercap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

// callTimeout is how long a GPU may take over one read or write.
const callTimeout = 10 * time.Second

var errNoAnswer = errors.New("the driver does not answer")

// target is one GPU's part in a change. Its figures are in µW, and 0 if there is none.
type target struct {
	gpu device.Slot
	// held is the stored cap, before the one read from the driver, and want the new one.
	held, before, want int64
}

func (t *target) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("GPU %d (%s): %w", t.gpu.Index, t.gpu.PCI, err)
}

// driver makes changes to several GPUs as one.
type driver struct {
	capper source.Component
	// inFlight has the GPUs with a call that has not returned.
	inFlight sync.Map
}

// call gives up on a call that is stuck in the kernel, and lets none pile up behind it.
func (d *driver) call(ctx context.Context, t *target, do func() error) error {
	if t.gpu.Lost {
		return t.wrap(errors.New("it is lost"))
	}
	if _, stuck := d.inFlight.LoadOrStore(t.gpu.PCI, true); stuck {
		return t.wrap(errNoAnswer)
	}
	done := make(chan error, 1)
	go func() {
		err := do()
		d.inFlight.Delete(t.gpu.PCI)
		done <- err
	}()
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	select {
	case err := <-done:
		return t.wrap(err)
	case <-ctx.Done():
		return t.wrap(errNoAnswer)
	}
}

func (d *driver) read(ctx context.Context, t *target) (source.PowerCap, error) {
	var limit source.PowerCap
	err := d.call(ctx, t, func() (err error) {
		limit, err = source.GetPowerCap.Do(ctx, d.capper, t.gpu.PCI)
		return err
	})
	if err != nil {
		return source.PowerCap{}, err
	}
	return limit, nil
}

func (d *driver) write(ctx context.Context, t *target, value int64) error {
	return d.call(ctx, t, func() error {
		_, err := source.SetPowerCap.Do(ctx, d.capper, source.NewPowerCap{GPU: t.gpu.PCI, Microwatts: value})
		return err
	})
}

// asleep is false if the driver does not answer. The next call then reports that.
func (d *driver) asleep(ctx context.Context, t *target) bool {
	var asleep bool
	err := d.call(ctx, t, func() (err error) {
		asleep, err = source.IsAsleep.Do(ctx, d.capper, t.gpu.PCI)
		return err
	})
	return err == nil && asleep
}

// onlyWritable reports whether a read failed because the driver wakes a GPU for a write alone.
func (d *driver) onlyWritable(ctx context.Context, t *target, err error) bool {
	return errors.Is(err, source.ErrBusy) && d.asleep(ctx, t)
}

// prepare checks a cap against each GPU's range. That of a sleeping GPU may be
// left to the driver, which checks it at the write.
func (d *driver) prepare(ctx context.Context, targets []*target, want int64) error {
	for _, t := range targets {
		limit, err := d.read(ctx, t)
		t.before = limit.Current
		t.want = want
		switch {
		case d.onlyWritable(ctx, t, err):
		case err != nil:
			return err
		case want < limit.Min || want > limit.Max:
			return t.wrap(fmt.Errorf("%d W is %w of %d to %d W", want/microwatts, source.ErrOutOfRange, limit.Min/microwatts, limit.Max/microwatts))
		}
	}
	return nil
}

// prepareDefaults finds each GPU's default cap.
func (d *driver) prepareDefaults(ctx context.Context, targets []*target) error {
	for _, t := range targets {
		limit, err := d.read(ctx, t)
		// Writing the cap that it already has wakes the GPU.
		if d.onlyWritable(ctx, t, err) && t.held > 0 {
			if err = d.write(ctx, t, t.held); err == nil {
				limit, err = d.read(ctx, t)
			}
		}
		if err != nil {
			return err
		}
		t.before, t.want = limit.Current, limit.Default
	}
	return nil
}

// apply writes every target, or puts back those that it has written.
func (d *driver) apply(ctx context.Context, targets []*target) error {
	for i, t := range targets {
		if err := d.write(ctx, t, t.want); err != nil {
			return errors.Join(err, d.undo(ctx, targets[:i]))
		}
	}
	return nil
}

func (d *driver) undo(ctx context.Context, targets []*target) (failures error) {
	for _, t := range targets {
		var err error
		back := cmp.Or(t.before, t.held)
		if back == 0 { // it was asleep, and the write has woken it
			var limit source.PowerCap
			limit, err = d.read(ctx, t)
			back = limit.Default
		}
		if err == nil {
			err = d.write(ctx, t, back)
		}
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("the earlier cap could not be put back: %w", err))
		}
	}
	return failures
}
