package worker

import (
	"context"
	"slices"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

// watchState is what a worker must know. The proxy keeps the wanted state, and
// each connection the state that it has sent. Replaying the watches to a new
// worker is therefore the same as sending a new watch.
type watchState struct {
	watched        map[source.Pair]struct{}
	watchVersion   uint64
	devices        []device.Device
	devicesVersion uint64
}

// wantedState is want, with the GPUs that are set aside marked. The caller holds the lock.
func (p *Proxy) wantedState() watchState {
	want := p.want
	want.devices = p.hangs.forWorker(want.devices, p.spec.Vendor)
	return want
}

// syncLoop sends watches and devices as they change, so that they do not wait for
// a read. It closes synced when the worker first has them all.
func (p *Proxy) syncLoop(w *process, synced chan<- struct{}) {
	for {
		updated := p.snapshot().updated
		if w.acquire(w.alive) != nil {
			return
		}
		err := p.syncWatches(w.alive, w.conn)
		w.release()
		if err != nil {
			return
		}
		if synced != nil {
			close(synced)
			synced = nil
		}
		select {
		case <-updated:
		case <-w.alive.Done():
			return
		}
	}
}

// syncWatches tells the worker what has changed. The caller has acquired c.
func (p *Proxy) syncWatches(ctx context.Context, c *conn) error {
	p.mu.Lock()
	want := p.want
	if want.devicesVersion != c.sent.devicesVersion {
		want = p.wantedState()
	}
	var added, removed []source.Pair
	if want.watchVersion != c.sent.watchVersion {
		added = difference(want.watched, c.sent.watched)
		removed = difference(c.sent.watched, want.watched)
	}
	p.mu.Unlock()

	if want.devicesVersion != c.sent.devicesVersion {
		c.sent.devicesVersion = want.devicesVersion
		c.sendDevices(want.devices)
		if err := p.awaitAck(ctx, c, "devices"); err != nil {
			return err
		}
	}
	if len(added)+len(removed) > 0 {
		c.sent.watchVersion = 0 // matches no version, in case ctx ends midway
	}
	for part := range slices.Chunk(removed, maxPairsPerCall) {
		for _, pair := range part {
			delete(c.sent.watched, pair)
		}
		c.sendPairs(frameUnwatch, part)
		if err := p.awaitAck(ctx, c, "unwatch"); err != nil {
			return err
		}
	}
	for part := range slices.Chunk(added, maxPairsPerCall) {
		for _, pair := range part {
			c.sent.watched[pair] = struct{}{}
		}
		c.sendPairs(frameWatch, part)
		if err := p.awaitAck(ctx, c, "watch"); err != nil {
			return err
		}
	}
	c.sent.watchVersion = want.watchVersion
	return nil
}

// awaitAck waits for the reply to a request. If the source refuses it, that is
// only logged, since the pairs can still be read.
func (p *Proxy) awaitAck(ctx context.Context, c *conn, request string) error {
	_, message, err := c.awaitSamples(ctx, nil)
	if message != "" && p.output.limiter.Allow() {
		p.log.Info("source refused a call; reads go on", zap.String("call", request), zap.String("answer", message))
	}
	return err
}

// difference returns the pairs of a that b lacks, in order.
func difference(a, b map[source.Pair]struct{}) []source.Pair {
	var only []source.Pair
	for pair := range a {
		if _, ok := b[pair]; !ok {
			only = append(only, pair)
		}
	}
	slices.SortFunc(only, source.Pair.Compare)
	return only
}
