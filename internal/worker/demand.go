package worker

import (
	"cmp"
	"context"
	"slices"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

// demand is what a worker must know. The proxy keeps the wanted one and each
// connection the one that it has passed on, so replaying watches to a new
// worker is no different from passing on a new watch.
type demand struct {
	watched        map[source.Pair]struct{}
	watchVersion   uint64
	devices        []device.Device
	devicesVersion uint64
}

// catchUp tells the worker what has changed. The caller holds the turn.
func (p *Proxy) catchUp(ctx context.Context, c *conn) error {
	p.mu.Lock()
	want := p.want
	var added, removed []source.Pair
	if want.watchVersion != c.told.watchVersion {
		added, removed = difference(want.watched, c.told.watched), difference(c.told.watched, want.watched)
	}
	p.mu.Unlock()

	if want.devicesVersion != c.told.devicesVersion {
		c.told.devicesVersion = want.devicesVersion
		c.sendDevices(want.devices)
		if err := p.acknowledged(ctx, c, "devices"); err != nil {
			return err
		}
	}
	if len(added)+len(removed) > 0 {
		c.told.watchVersion = 0 // in between versions, should ctx end midway
	}
	for part := range slices.Chunk(removed, maxPairsPerCall) {
		for _, pair := range part {
			delete(c.told.watched, pair)
		}
		c.sendPairs(frameUnwatch, part)
		if err := p.acknowledged(ctx, c, "unwatch"); err != nil {
			return err
		}
	}
	for part := range slices.Chunk(added, maxPairsPerCall) {
		for _, pair := range part {
			c.told.watched[pair] = struct{}{}
		}
		c.sendPairs(frameWatch, part)
		if err := p.acknowledged(ctx, c, "watch"); err != nil {
			return err
		}
	}
	c.told.watchVersion = want.watchVersion
	return nil
}

// acknowledged finishes a call whose refusal does not keep pairs from being read.
func (p *Proxy) acknowledged(ctx context.Context, c *conn, call string) error {
	_, message, err := c.finish(ctx, nil)
	if message != "" && p.output.limiter.Allow() {
		p.log.Info("source refused a call; reads go on", zap.String("call", call), zap.String("answer", message))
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
	slices.SortFunc(only, func(x, y source.Pair) int {
		return cmp.Or(x.Device.Compare(y.Device), cmp.Compare(x.Field, y.Field))
	})
	return only
}

// sameTopology reports whether a GPU runtime that enumerated a is still right about b.
func sameTopology(a, b []device.Device) bool {
	return slices.EqualFunc(a, b, func(x, y device.Device) bool {
		return x.Key == y.Key && x.Architecture == y.Architecture &&
			x.KFDNode == y.KFDNode && x.KFDGPUID == y.KFDGPUID &&
			x.ComputePartition == y.ComputePartition && x.MemoryPartition == y.MemoryPartition
	})
}
