package amdgpu

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/amdgpu/amdgputest"
)

type (
	files   = amdgputest.Files
	members = amdgputest.Members
	// values holds what fields should be: an int, a float64, a string, or the Reason of an absence.
	values = map[field.ID]any
)

const (
	hw    = amdgputest.Hwmon
	unset = amdgputest.Unset
	slot  = "0000:0c:00.0"
)

var (
	mi300x, radeon = amdgputest.MI300X(), amdgputest.Radeon()
	table          = amdgputest.Table
)

// fixture is a running source over a synthetic host.
type fixture struct {
	*amdgputest.Host
	*Source
	t       testing.TB
	logs    *observer.ObservedLogs
	changes chan struct{}
	stop    func()
}

func newFixture(t testing.TB) *fixture {
	core, logs := observer.New(zap.InfoLevel)
	host := amdgputest.NewHost(t)
	return &fixture{Host: host, Source: New(host.Root, zap.New(core)), t: t, logs: logs, changes: make(chan struct{}, 100)}
}

// start returns after the first scan.
func (r *fixture) start() {
	ctx, cancel := context.WithCancel(r.t.Context())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		r.Run(ctx, func() { r.changes <- struct{}{} })
	}()
	r.stop = func() { cancel(); <-ended }
	r.t.Cleanup(r.stop)
	<-r.changes
}

// onFakeClock runs a test in which sleeping takes no time.
func onFakeClock(t *testing.T, test func(*testing.T, *fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, newFixture(t)) })
}

// withGPU runs a test on a started source with one GPU, on the fake clock.
func withGPU(t *testing.T, board []files, test func(*fixture, *amdgputest.GPU)) {
	t.Helper()
	onFakeClock(t, func(_ *testing.T, r *fixture) {
		g := r.AddGPU(slot, board...)
		r.start()
		test(r, g)
	})
}

func rescan() {
	time.Sleep(scanInterval)
	synctest.Wait()
}

func (r *fixture) get(key device.Key, id field.ID) source.Value {
	samples, _ := r.Read(r.t.Context(), []source.Pair{{Device: key, Field: id}}, nil)
	return samples[0].Value
}

func (r *fixture) expect(key device.Key, want values) {
	r.t.Helper()
	for id, w := range want {
		got, ok := r.get(key, id), false
		switch w := w.(type) {
		case int:
			ok = got == source.Int(int64(w))
		case float64:
			ok = got == source.Float(w)
		case string:
			ok = got == source.Text(w)
		case source.Reason:
			ok = !got.Present() && got.Reason() == w && got.Text() != ""
		}
		if !ok {
			r.t.Errorf("%s of %s is %q, want %v", id, key, got, w)
		}
	}
}

func (r *fixture) keys() (keys []string) {
	for _, d := range r.Describe().Devices {
		keys = append(keys, d.String())
	}
	return keys
}

// everything pairs each offered field that a set includes with each device.
func (r *fixture) everything(upTo field.Set) (pairs []source.Pair) {
	for _, d := range r.Describe().Devices {
		for q := range queueCount {
			for _, id := range offered {
				if f, _ := field.ByID(id); fieldSpecs.At(id).queue == q && f.Set <= upTo && (f.PerPartition || !d.IsPartition()) {
					pairs = append(pairs, source.Pair{Device: d.Key, Field: id})
				}
			}
		}
	}
	return pairs
}
