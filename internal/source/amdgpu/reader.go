package amdgpu

import (
	"maps"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/amdgpu/gpumetrics"
	"github.com/rdcd/rdcd/internal/sysfs"
)

// queue names a group of a GPU's fields that are read in turn. Slow files have
// queues of their own, so that they do not delay the sensors.
type queue uint8

const (
	sensorQueue queue = iota
	rasQueue          // each count is a query to the hardware
	pcieQueue         // each read sleeps for a second
	queueCount
)

// maxWarnings bounds what one queue logs in its life.
const maxWarnings = 32

// reader serves one queue of one GPU.
type reader struct {
	gpu    *gpu
	queue  queue
	log    *zap.Logger
	closed atomic.Bool

	mu       sync.Mutex // guards the rest; held for as long as a read blocks
	tree     *sysfs.Tree
	dir      *sysfs.Dir
	warned   map[string]bool
	absences map[string]cachedAbsence // by file name
	sleep    sleepState
	hwmon    hwmonIndex
	ras      rasIndex
	summed   map[string]int // the most blocks that each kind of error total has had
	table    tableState
	counts   map[gpumetrics.Member]wideCounter
	shares   map[shareKey]shareState
	energy   energyCheck
	values   []int64
	// linkWasUp shows that the driver can read the XGMI links' states.
	linkWasUp bool

	// What is being read.
	gpuCount int
	info     *gpuInfo
	part     *part
	pair     source.Pair
}

func newReader(g *gpu, q queue, t *sysfs.Tree, log *zap.Logger) *reader {
	r := &reader{
		gpu: g, queue: q, log: log, tree: t, dir: t.Root(), warned: map[string]bool{}, absences: map[string]cachedAbsence{},
		counts: map[gpumetrics.Member]wideCounter{}, shares: map[shareKey]shareState{}, summed: map[string]int{},
	}
	t.OnError = r.logReadError
	return r
}

// read appends a sample for each of the leading pairs that are of its queue.
func (r *reader) read(gpuCount int, pairs []source.Pair, dst []source.Sample) []source.Sample {
	r.mu.Lock()
	defer r.unlock()
	f := r.gpu.info.Load()
	if r.info != nil && !f.sameLayout(r.info) {
		r.tree.Close()
		clear(r.shares)
		clear(r.summed)
	}
	r.info = f
	r.gpuCount = gpuCount
	r.tree.Begin()
	for i := range pairs {
		p := &pairs[i]
		spec := fieldSpecs.At(p.Field)
		if spec.queue != r.queue || p.Device.PCI != pairs[0].Device.PCI {
			break
		}
		if i == 0 || p.Device.Partition != pairs[i-1].Device.Partition {
			r.part = f.part(p.Device)
		}
		r.pair = *p
		dst = append(dst, source.Sample{})
		sample := &dst[len(dst)-1]
		sample.Pair = *p
		sample.Value = r.value(spec)
	}
	return dst
}

func (r *reader) value(spec fieldSpec) source.Value {
	switch {
	case spec.read == nil:
		return source.Absent(source.Unsupported, "the amdgpu driver has no such reading")
	case r.part == nil:
		return source.Absent(source.Lost, "the GPU has no such partition now")
	case r.part.IsPartition() && !spec.perPartition:
		return wholeOnly
	case r.dir.Missing():
		return unbound
	case spec.passive:
		return spec.read(r)
	default:
		if absence, asleep := r.sleepAbsence(); asleep {
			return absence
		}
		return spec.read(r)
	}
}

var wholeOnly = source.Absent(source.Unsupported, "the driver gives it for the whole GPU only")

func (r *reader) forget(p source.Pair) {
	r.mu.Lock()
	defer r.unlock()
	maps.DeleteFunc(r.shares, func(key shareKey, _ shareState) bool { return key.pair == p })
}

// close closes the queue's files: now, or else when the read in flight ends.
func (r *reader) close() {
	r.closed.Store(true)
	r.releaseIfClosed()
}

func (r *reader) unlock() {
	r.mu.Unlock()
	r.releaseIfClosed()
}

func (r *reader) releaseIfClosed() {
	if r.closed.Load() && r.mu.TryLock() {
		r.tree.Close()
		r.mu.Unlock()
	}
}

func (r *reader) warnOnce(message, cause string) {
	if !r.warned[cause] && len(r.warned) < maxWarnings {
		r.warned[cause] = true
		r.log.Warn(message, zap.String("cause", cause))
		if len(r.warned) == maxWarnings {
			r.log.Warn("no more unreadable files of this kind are logged; `rdcd dmon` gives each absent value's reason")
		}
	}
}
