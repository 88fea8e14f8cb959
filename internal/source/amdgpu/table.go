package amdgpu

import (
	"slices"

	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/amdgpu/gpumetrics"
	"github.com/rdcd/rdcd/internal/sysfs"
)

// maxEngines bounds the dies or engines of one kind.
const maxEngines = 64

// tableState is a queue's reading of gpu_metrics in the latest pass.
type tableState struct {
	gpumetrics.Table
	pass uint64
	// absence explains a member that is missing, or a table that cannot be read.
	absence       source.Value
	decodeErr     gpumetrics.DecodeError
	decodeFailure source.Value
}

var notInTable = source.Absent(source.Unsupported, "not in this GPU's gpu_metrics")

// metrics returns the table, which has no members if it cannot be read.
func (r *reader) metrics() *tableState {
	if r.table.pass != r.tree.Pass() {
		r.readMetrics()
	}
	return &r.table
}

func (r *reader) readMetrics() {
	t := &r.table
	f := r.dir.Read("gpu_metrics", sysfs.Binary)
	decodeErr, decoded := t.Decode(f.Data)
	t.pass = r.tree.Pass()
	t.absence = notInTable
	if absence, faulty := r.readFailure(f); faulty {
		t.absence = absence
	} else if !decoded {
		if decodeErr != t.decodeErr {
			t.decodeErr = decodeErr
			t.decodeFailure = source.Absent(source.Unsupported, "gpu_metrics: "+decodeErr.Error())
			r.warnOnce("cannot decode gpu_metrics; using the driver's text files alone", decodeErr.Error())
		}
		t.absence = t.decodeFailure
	}
}

// isAPU reports a table of an APU other than MI300A, whose units are its own.
func (t *tableState) isAPU() bool { return t.Revision().Format > 1 }

// hasDies reports a table of MI300 or later.
func (t *tableState) hasDies() bool { return t.Revision().Format == 1 && t.Revision().Content >= 4 }

// element reads one element of a member.
func element(m gpumetrics.Member, i int, valid valueRange) reading {
	return func(r *reader) source.Value {
		t := r.metrics()
		if n, ok := t.Array(m).At(i); ok && valid.contains(n) {
			return source.Int(n)
		}
		return t.absence
	}
}

// member reads the first valid element of a member.
func member(m gpumetrics.Member, valid valueRange) reading {
	return func(r *reader) source.Value {
		t := r.metrics()
		a := t.Array(m)
		for i := range a.Len() {
			if n, ok := a.At(i); ok && valid.contains(n) {
				return source.Int(n)
			}
		}
		return t.absence
	}
}

// when uses a reading only for the tables that meet a condition.
func when(condition func(*tableState) bool, read reading) reading {
	return func(r *reader) source.Value {
		if t := r.metrics(); !condition(t) {
			return t.absence
		}
		return read(r)
	}
}

func onAPU(read reading) reading { return when((*tableState).isAPU, read) }

func unlessAPU(read reading) reading {
	return when(func(t *tableState) bool { return !t.isAPU() }, read)
}

// engines returns the valid elements of a member that has one for each die or
// engine: all of them for a GPU, and its own for a partition. The result lasts
// until the next call.
func (r *reader) engines(m gpumetrics.Member, valid valueRange) []int64 {
	t := r.metrics()
	partition := int(r.part.Partition)
	r.values = r.values[:0]
	switch {
	case t.Slot(m).Stride == 0 && r.part.IsPartition():
		return r.ownEngines(m, valid)
	case r.part.IsPartition():
		r.collect(t.PartitionArray(m, partition), 0, maxEngines, valid)
	case t.Slot(m).Stride == 0:
		r.collect(t.Array(m), 0, maxEngines, valid)
	default:
		for p := range gpumetrics.MaxPartitions {
			r.collect(t.PartitionArray(m, p), 0, maxEngines, valid)
		}
	}
	return r.values
}

func (r *reader) collect(a gpumetrics.Array, from, to int, valid valueRange) {
	for i := from; i < min(to, a.Len()); i++ {
		if n, ok := a.At(i); ok && valid.contains(n) {
			r.values = append(r.values, n)
		}
	}
}

var mediaMembers = []gpumetrics.Member{gpumetrics.VCNActivity, gpumetrics.VCNBusy, gpumetrics.JPEGActivity, gpumetrics.JPEGBusy}

// ownEngines picks a partition's share out of an array for the whole GPU.
func (r *reader) ownEngines(m gpumetrics.Member, valid valueRange) []int64 {
	a := r.table.Array(m)
	p := int(r.part.Partition)
	partitions := r.info.partitions
	dies := r.part.dies
	r.collect(a, 0, maxEngines, valid)
	n := len(r.values)
	switch {
	case slices.Contains(mediaMembers, m):
		return r.ownMediaEngines(p, partitions)
	case dies > 0 && n != dies*partitions:
		// Some die has no reading, so elements are assigned to partitions by position.
		r.values = r.values[:0]
		r.collect(a, p*dies, (p+1)*dies, valid)
		return r.values
	case partitions > 0 && n%partitions == 0:
		return r.values[p*n/partitions : (p+1)*n/partitions]
	default:
		return nil
	}
}

// ownMediaEngines divides the collected values by video engine. Each has the
// same number of JPEG engines, and neighbours share one if there are too few.
func (r *reader) ownMediaEngines(p, partitions int) []int64 {
	video := 0
	for _, m := range [...]gpumetrics.Member{gpumetrics.VCNActivity, gpumetrics.VCNBusy} {
		a := r.table.Array(m)
		for i := range a.Len() {
			if _, ok := a.At(i); ok {
				video++
			}
		}
	}
	if video == 0 || partitions == 0 || len(r.values)%video != 0 || max(video, partitions)%min(video, partitions) != 0 {
		return nil
	}
	each := len(r.values) / video
	first := p * video / partitions
	return r.values[first*each : (first+max(video/partitions, 1))*each]
}

// mean averages the engines of a GPU or partition, in a unit that is factor times smaller.
func mean(m gpumetrics.Member, valid valueRange, factor int64) reading {
	return func(r *reader) source.Value {
		values := r.engines(m, valid)
		if len(values) == 0 {
			return r.table.absence
		}
		return source.Int(sum(values) * factor / int64(len(values)))
	}
}

// dieBusy reads one die's activity, which before revision 1.9 is stored under its partition.
func dieBusy(die int) reading {
	unpartitioned := element(gpumetrics.GfxBusy, die, percent)
	return func(r *reader) source.Value {
		if r.metrics().Slot(gpumetrics.GfxBusy).Stride == 0 || r.info.partitions == 1 {
			return unpartitioned(r)
		}
		if values := r.engines(gpumetrics.GfxBusy, anyCount); die < len(values) && percent.contains(values[die]) {
			return source.Int(values[die])
		}
		return notInTable
	}
}

func sum(values []int64) (total int64) {
	for _, n := range values {
		total += n
	}
	return total
}
