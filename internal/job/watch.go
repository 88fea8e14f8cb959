package job

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/telemetry"
)

// refreshTimeout bounds the wait for fresh counters at a job's start and end.
const refreshTimeout = time.Second

func jobSpec(keys []device.Key) telemetry.Spec {
	return telemetry.Spec{Devices: keys, Fields: sampledFields(), Interval: interval, Relaxed: true}
}

// withGPUs returns those of the devices that are listed, and their GPUs.
func withGPUs(keys []device.Key, slots []device.Slot) (listed []device.Key) {
	for i := range slots {
		slot := slots[i].Key
		if slices.ContainsFunc(keys, func(key device.Key) bool { return slot == key || slot == device.GPU(key.PCI) }) {
			listed = append(listed, slot)
		}
	}
	return listed
}

// syncWatch watches the devices that jobs hold. One that is missing, as after a
// restart, is taken up when it appears.
func (t *Tracker) syncWatch() {
	var keys []device.Key
	for _, e := range t.entries {
		keys = e.heldKeys(keys)
	}
	keys = withGPUs(keys, t.slots)
	if slices.Equal(keys, t.watched) {
		return
	}
	var watch *telemetry.Watch
	if len(keys) > 0 {
		var err error
		if watch, err = t.engine.Watch(jobSpec(keys)); err != nil {
			return // the next sample tries again, and meanwhile the time is unmetered
		}
	}
	if t.watch != nil {
		t.watch.Close()
	}
	t.watch = watch
	t.watched = keys
}

// watchExported meters the GPUs that no job holds, from fields that are sampled anyway.
func (t *Tracker) watchExported() {
	fields := slices.DeleteFunc([]field.ID{field.Energy, field.Power, field.Utilization}, func(id field.ID) bool { return !slices.Contains(t.opts.Exported, id) })
	if len(fields) == 0 {
		return
	}
	watch, err := t.engine.Watch(telemetry.Spec{Fields: fields, Interval: max(interval, t.opts.Interval), Relaxed: true})
	if err != nil {
		t.opts.Log.Error("GPUs that no job holds are not metered", zap.Error(err))
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.exportedWatch = watch
}

// watchNow has some devices' counters read now, so that a job's figures begin
// and end where it does. The caller closes the watch.
func (t *Tracker) watchNow(ctx context.Context, keys []device.Key) (*telemetry.Watch, error) {
	watch, err := t.engine.Watch(jobSpec(withGPUs(keys, t.engine.Devices())))
	if err != nil {
		return nil, fmt.Errorf("watching the job's devices: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, refreshTimeout)
	defer cancel()
	_ = watch.Refresh(ctx, 0, append([]field.ID{field.Power, field.Utilization}, counters...)...) // the latest samples will do
	if t.opts.Fabric != nil {
		t.opts.Fabric.RefreshNICs(ctx, field.NICReceiveBytes, field.NICTransmitBytes, field.NICLinkDowns, field.NICState)
	}
	return watch, nil
}
