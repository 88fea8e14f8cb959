package worker

import (
	"context"
	"errors"
	"slices"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

// A probe is a worker that describes itself and ends. It runs at the start, on
// request, and once GPUs that changed are stable again. A failure is its answer
// too, and is not retried.

var errPaused = errors.New("the daemon is paused; `rdcd resume` first")

type probeState struct {
	outdated  bool // there is no answer about the present GPUs
	requested bool // an operator waits for an answer
	answers   uint64
}

// probeNow returns once there is a new answer.
func (p *Proxy) probeNow(ctx context.Context) error {
	var before uint64
	p.update(func() {
		before = p.probe.answers
		p.probe.requested = !p.paused
	})
	for {
		now := p.snapshot()
		if now.probe.answers != before {
			return nil
		}
		if !now.probe.requested {
			return errPaused
		}
		select {
		case <-now.updated:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// forgetGPUs drops what the last answer said of GPUs that have changed. The
// caller holds the lock.
func (p *Proxy) forgetGPUs(changed []device.Address) {
	if len(changed) == 0 {
		return
	}
	p.probe.outdated = true
	p.topology++ // ends a running probe, whose open /dev/kfd would fail the next GPU's repartition
	p.known.Devices = slices.DeleteFunc(slices.Clone(p.known.Devices), func(d device.Device) bool {
		return slices.Contains(changed, d.PCI)
	})
}

// recordProbe takes a probe's description, or the cause of its failure.
func (s *supervisor) recordProbe(d source.Description, failure error) {
	if failure != nil {
		d = source.Description{State: source.InitFailed, Detail: failureDetail(failure), Vendor: s.spec.Vendor}
	}
	s.update(func() {
		if s.topology != s.seenTopology {
			return
		}
		if d.State != source.Ready {
			d.Devices = s.known.Devices // a failure does not show that any GPU is gone
		}
		d.Name = s.spec.Name
		d.PID = s.known.PID
		s.known = d
		s.probe = probeState{answers: s.probe.answers + 1}
	})
}
