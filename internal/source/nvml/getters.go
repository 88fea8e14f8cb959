package nvml

import (
	"math"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
)

// getter makes one call, and gives a number in NVML's own unit.
type getter func(*Source, *nvmlDevice) (int64, status)

// cache holds the answers that several fields of one Read share.
type cache struct {
	memory      cachedCall[memory]
	utilization cachedCall[utilization]
	reasons     cachedCall[uint64]
	remapped    cachedCall[[4]uint32]
	links       [18]cachedCall[uint32]
	fabric      cachedCall[fabricInfo]
	activity    bool
}

type cachedCall[T memory | utilization | uint64 | uint32 | [4]uint32 | fabricInfo] struct {
	value  T
	status status
	asked  bool
}

// once makes the call unless it was made already. A call that is not bound is not made.
func (a *cachedCall[T]) once(bound bool, call func(*T) status) (T, status) {
	if !a.asked {
		a.asked = true
		a.status = noFunction
		if bound {
			a.status = call(&a.value)
		}
	}
	return a.value, a.status
}

// scaled makes a reader of a getter. The factor converts NVML's unit to the field's.
func scaled(factor int64, get getter) reader {
	return func(s *Source, dev *nvmlDevice) source.Value {
		n, st := get(s, dev)
		switch {
		case st != success:
			return s.absent(st)
		case n < 0 || n > math.MaxInt64/factor:
			return s.absent(sentinel)
		default:
			return source.Int(n * factor)
		}
	}
}

func identity(get func(*nvmlDevice) string) reader {
	return func(s *Source, dev *nvmlDevice) source.Value {
		if get(dev) == "" {
			return s.absent(sentinel)
		}
		return source.Text(get(dev))
	}
}

func known(get func(*nvmlDevice) int64) reader {
	return scaled(1, nonZero(func(_ *Source, dev *nvmlDevice) (int64, status) { return get(dev), success }))
}

// widen converts a 32-bit answer, in which all ones means "not available".
func widen(n uint32, st status) (int64, status) {
	if st == success && n == math.MaxUint32 {
		return 0, sentinel
	}
	return int64(n), st
}

// one calls a function that gives one number.
func one(pick func(*api) getNumber) getter {
	return func(s *Source, dev *nvmlDevice) (int64, status) {
		get := pick(s.api)
		if get == nil {
			return 0, noFunction
		}
		var n uint32
		st := get(dev.handle, &n)
		return widen(n, st)
	}
}

// of calls a function whose argument chooses a clock, sensor or counter.
func of(pick func(*api) getNumberOf, which uint32) getter {
	return func(s *Source, dev *nvmlDevice) (int64, status) {
		get := pick(s.api)
		if get == nil {
			return 0, noFunction
		}
		var n uint32
		st := get(dev.handle, which, &n)
		return widen(n, st)
	}
}

// ofTwo calls a function that gives two numbers, and returns the first (0) or the second (1).
func ofTwo(pick func(*api) getTwo, which int) getter {
	return func(s *Source, dev *nvmlDevice) (int64, status) {
		get := pick(s.api)
		if get == nil {
			return 0, noFunction
		}
		var both [2]uint32
		st := get(dev.handle, &both[0], &both[1])
		return widen(both[which], st)
	}
}

// byID reads one value of nvmlDeviceGetFieldValues. The scope is a link's number, or 0.
func byID(id, scope uint32) getter {
	return func(s *Source, dev *nvmlDevice) (int64, status) {
		if s.api.Fields == nil {
			return 0, noFunction
		}
		v := fieldValue{ID: id, Scope: scope}
		if st := s.api.Fields(dev.handle, 1, &v); st != success {
			return 0, st
		}
		n, ok := integer(v.Kind, v.Bits)
		if v.Status == success && !ok {
			return 0, sentinel
		}
		return n, v.Status
	}
}

func nonZero(get getter) getter {
	return func(s *Source, dev *nvmlDevice) (int64, status) {
		n, st := get(s, dev)
		if st == success && n == 0 {
			return 0, sentinel
		}
		return n, st
	}
}

func either(first, second getter) getter {
	return func(s *Source, dev *nvmlDevice) (int64, status) {
		if n, st := first(s, dev); st == success {
			return n, st
		}
		return second(s, dev)
	}
}

// transfers turns a PCIe generation into MT/s.
func transfers(generation getter) getter {
	speeds := [...]int64{1: 2500, 5000, 8000, 16000, 32000, 64000}
	return nonZero(func(s *Source, dev *nvmlDevice) (int64, status) {
		n, st := generation(s, dev)
		if st != success || n >= int64(len(speeds)) {
			return 0, st
		}
		return speeds[n], st
	})
}

func (s *Source) memory(dev *nvmlDevice) (memory, status) {
	return dev.cache.memory.once(s.api.Memory != nil, func(m *memory) status {
		m.Version = memoryVersion
		return s.api.Memory(dev.handle, m)
	})
}

func ofMemory(pick func(memory) uint64) getter {
	return func(s *Source, dev *nvmlDevice) (int64, status) {
		m, st := s.memory(dev)
		return int64(pick(m)), st
	}
}

func busy(pick func(utilization) uint32) getter {
	return func(s *Source, dev *nvmlDevice) (int64, status) {
		rates, st := dev.cache.utilization.once(s.api.Utilization != nil, func(r *utilization) status { return s.api.Utilization(dev.handle, r) })
		return widen(pick(rates), st)
	}
}

func energy(s *Source, dev *nvmlDevice) (int64, status) {
	if s.api.Energy == nil {
		return 0, noFunction
	}
	var n uint64
	st := s.api.Energy(dev.handle, &n)
	return int64(n), st
}

// eccErrors counts from the driver's start, as amdgpu does.
func eccErrors(severity uint32) getter {
	const sinceDriverLoad = 0
	return func(s *Source, dev *nvmlDevice) (int64, status) {
		if s.api.ECC == nil {
			return 0, noFunction
		}
		var n uint64
		st := s.api.ECC(dev.handle, severity, sinceDriverLoad, &n)
		return int64(n), st
	}
}

func remapped(which int) getter {
	return func(s *Source, dev *nvmlDevice) (int64, status) {
		rows, st := dev.cache.remapped.once(s.api.Remapped != nil, func(n *[4]uint32) status { return s.api.Remapped(dev.handle, &n[0], &n[1], &n[2], &n[3]) })
		return widen(rows[which], st)
	}
}

func retiredPages(s *Source, dev *nvmlDevice) (int64, status) {
	single, st := byID(retiredSingleBit, 0)(s, dev)
	if st != success {
		return 0, st
	}
	double, st := byID(retiredDoubleBit, 0)(s, dev)
	return single + double, st
}

// ofPCIe withholds the link of a chip that has none, such as GB10. NVML gives it a
// placeholder of generation 1 and one lane.
func ofPCIe(get getter) getter {
	return func(s *Source, dev *nvmlDevice) (int64, status) {
		if dev.noPCIe {
			return 0, notSupported
		}
		return get(s, dev)
	}
}

// linkState is unsupported in MIG mode, which turns the links off on purpose.
func linkState(link uint32) getter {
	return func(s *Source, dev *nvmlDevice) (int64, status) {
		if dev.ComputePartition == migMode {
			return 0, notSupported
		}
		return widen(dev.cache.links[link].once(s.api.LinkState != nil, func(n *uint32) status { return s.api.LinkState(dev.handle, link, n) }))
	}
}

// onLink reads a link's counter. The driver answers 0 for links that do not
// exist, so the link's state is asked for first.
func onLink(link, id uint32) getter {
	return func(s *Source, dev *nvmlDevice) (int64, status) {
		if _, st := linkState(link)(s, dev); st != success {
			return 0, st
		}
		return byID(id, link)(s, dev)
	}
}

// overLinks adds up a counter. One link that fails voids the sum, which would
// otherwise run backwards.
func overLinks(id uint32) getter {
	return func(s *Source, dev *nvmlDevice) (sum int64, result status) {
		result = notSupported
		for link := range uint32(len(field.LinkUp)) {
			n, st := onLink(link, id)(s, dev)
			if st == success {
				sum += n
				result = success
			} else if reasons[st] != source.Unsupported {
				return 0, st
			}
		}
		return sum, result
	}
}
