package levelzero

import (
	"maps"
	"slices"

	"github.com/rdcd/rdcd/internal/source"
)

// wholeGPU is the tile of a part that belongs to none.
const wholeGPU = -1

// part is a power domain, sensor, clock, memory module or engine.
type part struct {
	handle    handle
	kind      uint32
	tile      int
	size      uint64    // of a memory module, if the driver knows it
	rateMeter rateMeter // of a power domain or an engine
}

// partList is the parts of one sort, or the reason why they are not all known.
type partList struct {
	parts  []*part
	result result
}

// enumerate fails as a whole, since a sum with a part left out would be untrue.
func enumerate(owner handle, list enumerator, describe func(*part) result) partList {
	handles, r := listOf(owner, 0, list)
	if r != success {
		return partList{result: r}
	}
	var found partList
	for _, h := range handles {
		p := &part{handle: h}
		if r := describe(p); r != success {
			return partList{result: r}
		}
		found.parts = append(found.parts, p)
	}
	return found
}

// call makes one of the optional calls.
func call[T any](function func(handle, *T) result, h handle, into *T) result {
	if function == nil {
		return unsupportedFeature
	}
	return function(h, into)
}

func tileOf(onTile bool, tile uint32) int {
	if onTile {
		return int(tile)
	}
	return wholeGPU
}

func describeBy(function func(handle, *partProperties) result, structure uint32) func(*part) result {
	return func(p *part) result {
		properties := partProperties{Type: structure}
		r := call(function, p.handle, &properties)
		p.kind = properties.Kind
		p.tile = tileOf(properties.OnTile, properties.Tile)
		return r
	}
}

func (a *sysmanAPI) describeMemory(p *part) result {
	properties := moduleOfMemory{Type: typeMemoryModule}
	r := call(a.ModuleProperties, p.handle, &properties)
	p.kind = properties.Location
	p.tile = tileOf(properties.OnTile, properties.Tile)
	p.size = properties.Size
	return r
}

// describeDomain leaves the kind unknown with a driver that ignores the extension.
func (a *sysmanAPI) describeDomain(p *part) result {
	domain := &powerDomain{Type: typePowerDomain, Limit: new(powerLimit)}
	properties := powerProperties{Type: typePower, Next: domain}
	r := call(a.PowerProperties, p.handle, &properties)
	p.kind = domain.Kind
	p.tile = tileOf(properties.OnTile, properties.Tile)
	return r
}

// pick returns the parts of some kinds. What is measured for the whole GPU
// includes its tiles, whose parts are then left out.
func (found partList) pick(kinds ...uint32) partList {
	var whole, tiles []*part
	for _, p := range found.parts {
		if slices.Contains(kinds, p.kind) && p.tile == wholeGPU {
			whole = append(whole, p)
		} else if slices.Contains(kinds, p.kind) {
			tiles = append(tiles, p)
		}
	}
	if whole == nil {
		return partList{tiles, found.result}
	}
	return partList{whole, found.result}
}

// widestDomains returns power domains that cover the GPU once: the widest that
// counts energy for all of it, or else the widest on each of its tiles.
func (a *sysmanAPI) widestDomains(found partList, tiles uint32) partList {
	widest := map[int]*part{}
	for _, kind := range []uint32{domainCard, domainPackage, domainUnknown, domainStack} {
		for _, p := range found.parts {
			if p.kind == kind && widest[p.tile] == nil && call(a.Energy, p.handle, new(counterReading)).reason() != source.Unsupported {
				widest[p.tile] = p
			}
		}
	}
	if p := widest[wholeGPU]; p != nil {
		return partList{parts: []*part{p}}
	}
	if len(widest) < int(tiles) {
		return partList{result: found.result}
	}
	return partList{slices.Collect(maps.Values(widest)), found.result}
}
