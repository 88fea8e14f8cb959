package worker

import (
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

// Ask starts a worker, takes its description and ends it. A crash, a hang, too
// much memory or the end of ctx gives the state InitFailed, with the cause. The
// description has a PID only if that process is stuck in the kernel.
func Ask(ctx context.Context, spec Spec, devices []device.Device, log *zap.Logger) source.Description {
	d, _ := ask(ctx, spec.withDefaults(), devices, newOutputLog(log.With(zap.String("source", spec.Name))))
	return d
}

// ask also returns a channel that closes once the process is gone.
func ask(ctx context.Context, spec Spec, devices []device.Device, output outputLog) (source.Description, <-chan struct{}) {
	w, err := startProcess(spec, output, nil)
	if err != nil {
		gone := make(chan struct{})
		close(gone)
		return unanswered(spec, fmt.Errorf("could not be started: %w", err)), gone
	}
	go w.open(opening{Kind: spec.Kind, Config: spec.Config, Devices: devices})
	d, err := w.firstDescription(ctx)
	if err != nil {
		d = unanswered(spec, err)
	}
	d.Name, d.PID = spec.Name, 0
	if !w.stop() {
		d.PID = w.pid()
	}
	return d, w.reaped
}

func unanswered(spec Spec, cause error) source.Description {
	return source.Description{Name: spec.Name, State: source.InitFailed, Detail: failureDetail(cause), Vendor: spec.Vendor}
}

func (p *process) firstDescription(ctx context.Context) (source.Description, error) {
	late := time.After(p.timings.Start)
	for {
		select {
		case d := <-p.descriptions:
			if d.State != source.Starting {
				return d, nil
			}
		case <-late:
			p.end(fmt.Errorf("hung: no answer in %v", p.timings.Start))
		case <-p.life.Done():
			return source.Description{}, context.Cause(p.life)
		case <-ctx.Done():
			p.end(errStopped)
			return source.Description{}, errStopped
		}
	}
}
