package module

import (
	"context"
	"fmt"
	"slices"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
)

// unusedIndex names no GPU.
const unusedIndex = 1023

// warmUp makes the module's first read, which also starts HSA and takes the
// profiler lock. From 7.0 the module looks up the first index before it has
// built its table, and ties that index to its first GPU for good; so the first
// index is one that we never use. Earlier releases would read out of bounds.
func (m *module) warmUp(ctx context.Context) {
	if m.warmedUp {
		return
	}
	m.warmedUp = true
	if m.release.amd && !m.release.byAgent {
		m.get(ctx, device.Address{}, []gpuField{{unusedIndex, uint32(field.ActiveWaves)}})
	}
}

// verify returns why a device must not be read, or nil. The module answers for
// its first GPU when it does not know an index, so where it can say which GPU
// it samples, an index is trusted only once it has named the right one.
func (m *module) verify(ctx context.Context, t *target) *source.Value {
	if t.excluded != nil || t.verified || !m.release.amd || m.release.byAgent {
		return t.excluded
	}
	if m.kfdIDField() == 0 {
		m.verifyByAgents(t)
		return t.excluded
	}
	answer := m.sampledID(ctx, t)
	switch id := answer.Int(); {
	case !answer.Present() && t.guessed:
		return &answer // and the next read asks again
	case answer.Kind() != source.KindInt || id == 0:
	case t.KFDGPUID == 0:
		m.verifyDistinct(ctx)
	case id != int64(t.KFDGPUID):
		t.exclude(source.Invalid, fmt.Sprintf("the module samples the GPU with KFD id %d in place of this one, %d", id, t.KFDGPUID))
	}
	t.verified = true
	return t.excluded
}

// verifyByAgents serves for a release that cannot say which GPU it samples. Its
// table has the GPUs that both AMD SMI and the SDK list.
func (m *module) verifyByAgents(t *target) {
	t.verified = true
	switch {
	case len(m.node) == 1:
	case t.guessed && t != m.node.firstAgent():
		t.exclude(source.Unavailable, "without AMD SMI the module may answer for its first GPU, and this release cannot be asked which it samples")
	case t.KFDGPUID == 0 || m.sampledGPUs() == nil:
		t.exclude(source.Unavailable, "rdcd cannot verify that rocprofiler-sdk lists this GPU; if it does not, the module answers for another")
	case !slices.Contains(m.sampledGPUs(), t.KFDGPUID):
		t.exclude(source.Unavailable, "rocprofiler-sdk does not list this GPU, so the module would answer for another")
	}
}

// verifyDistinct serves for devices whose own KFD id is unknown. An index that
// the module does not know repeats the id of its first GPU, so the order holds
// if no id comes twice.
func (m *module) verifyDistinct(ctx context.Context) {
	seen := map[source.Value]bool{}
	repeated := false
	for _, t := range m.node.where(func(t *target) bool { return !t.Hung && (t.excluded == nil || t.verified) }) {
		if id := m.sampledID(ctx, t); id.Present() {
			repeated = repeated || seen[id]
			seen[id] = true
		}
	}
	for _, t := range m.node.where(func(t *target) bool { return t.excluded == nil && t.KFDGPUID == 0 }) {
		t.verified = true
		if repeated {
			t.exclude(source.Invalid, "the module samples one GPU under several indexes, and this one's KFD id is unknown")
		}
	}
}

func (m *module) sampledID(ctx context.Context, t *target) source.Value {
	return m.get(ctx, t.PCI, []gpuField{{t.index, m.kfdIDField()}})[0]
}

// kfdIDField returns the module's id for the field that names the sampled GPU,
// or 0. A module that cannot list its fields is asked in case it has this one.
func (m *module) kfdIDField() uint32 {
	if m.release == since70 {
		return uint32(field.ProfilerKFDID)
	}
	return m.counters[field.ProfilerKFDID].moduleID
}
