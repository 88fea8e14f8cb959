package module_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/module"
	"github.com/rdcd/rdcd/internal/module/moduletest"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/testenv"
	"github.com/rdcd/rdcd/internal/worker"
)

// TestMain lets the test binary be a worker: a process can host one module only.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == worker.Command {
		os.Exit(worker.Serve(func(_ string, config []byte, devices []device.Device) (source.Component, error) {
			var c module.Config
			err := json.Unmarshal(config, &c)
			return module.Open(c, devices), err
		}))
	}
	// The race detector would otherwise hold each worker's exit for a second.
	os.Setenv("GORACE", "atexit_sleep_ms=0")
	os.Exit(m.Run())
}

// gpus returns one GPU for each number: whole for 1, or with so many partitions.
// Their KFD nodes run against the order of their addresses.
func gpus(partitions ...int) (all []device.Device) {
	node := uint32(200)
	for i, count := range partitions {
		d := device.Device{Key: device.GPU(device.Address{Domain: uint32(i / 4), Bus: uint8(i + 1)}), Vendor: device.AMD, Architecture: "gfx942"}
		if count > 1 {
			all = append(all, d)
		}
		for p := range count {
			node--
			if count > 1 {
				d.Partition = int32(p)
			}
			d.KFDNode = device.Some(node)
			d.KFDGPUID = 7000 + node
			all = append(all, d)
		}
	}
	return all
}

// host is a module in a worker.
type host struct {
	*worker.Proxy
	*moduletest.Root
	t       *testing.T
	spec    worker.Spec
	config  module.Config
	devices []device.Device // as the daemon sees them
	logs    *observer.ObservedLogs
	stop    func()
}

// prepare builds the doubles, and leaves the rest to be changed before start.
func prepare(t *testing.T, o moduletest.Options) *host {
	t.Helper()
	if o.Devices == nil {
		o.Devices = gpus(1, 1, 1)
	}
	h := &host{t: t, Root: moduletest.Build(t, o), devices: o.Devices}
	h.config.ROCmPath = h.Path
	if o.Other {
		h.config.Path = h.Module
	}
	h.spec = worker.Spec{Name: module.DefaultName, HoldsGPUs: true, Timings: worker.Timings{
		Backoff: 20 * time.Millisecond, MaxBackoff: 100 * time.Millisecond, Settle: time.Millisecond, MemoryPoll: 10 * time.Millisecond,
	}}
	return h
}

func (h *host) start() *host {
	core, logs := observer.New(zap.InfoLevel)
	h.spec.Config, _ = json.Marshal(h.config)
	h.Proxy = worker.New(h.spec, zap.New(core))
	h.logs = logs
	h.Proxy.SetDevices(h.devices)
	ctx, cancel := context.WithCancel(h.t.Context())
	done := make(chan struct{})
	go func() { h.Run(ctx, func() {}); close(done) }()
	h.stop = func() { cancel(); <-done }
	h.t.Cleanup(h.stop)
	return h
}

func (h *host) await(state source.State, detail string) (d source.Description) {
	h.t.Helper()
	testenv.Eventually(h.t, func() error {
		d = h.Describe()
		if d.State != state || !strings.Contains(d.Detail, detail) {
			return fmt.Errorf("the source is %v (%s), want %v (%s)", d.State, d.Detail, state, detail)
		}
		return nil
	})
	return d
}

func (h *host) pairs(ids ...field.ID) (pairs []source.Pair) {
	for _, id := range ids {
		for _, d := range h.devices {
			pairs = append(pairs, source.Pair{Device: d.Key, Field: id})
		}
	}
	return pairs
}

// read watches and reads fields on every device.
func (h *host) read(ids ...field.ID) map[source.Pair]source.Value {
	h.t.Helper()
	pairs := h.pairs(ids...)
	_ = h.Watch(h.t.Context(), pairs)
	samples, err := h.Read(h.t.Context(), pairs, nil)
	if err != nil || len(samples) != len(pairs) {
		h.t.Fatalf("%d samples for %d pairs: %v", len(samples), len(pairs), err)
	}
	values := map[source.Pair]source.Value{}
	for _, s := range samples {
		values[s.Pair] = s.Value
	}
	return values
}

// check reads fields and compares them with a pattern that has a letter for
// each device: T for its true value, - for none.
func (h *host) check(pattern string, ids ...field.ID) error {
	h.t.Helper()
	values := h.read(ids...)
	for i, d := range h.devices {
		for _, id := range ids {
			v := values[source.Pair{Device: d.Key, Field: id}]
			x, _ := v.Number()
			if want := moduletest.Value(d, id); pattern[i] == 'T' && math.Abs(x-want) > 1e-6 {
				return fmt.Errorf("%v of %v is %v, want %v", id, d.Key, v, want)
			}
			if pattern[i] == '-' && (v.Present() || v.Text() == "") {
				return fmt.Errorf("%v of %v is %v, want it absent with a reason", id, d.Key, v)
			}
		}
	}
	return nil
}

func (h *host) want(pattern string, ids ...field.ID) {
	h.t.Helper()
	if err := h.check(pattern, ids...); err != nil {
		h.t.Error(err)
	}
}
