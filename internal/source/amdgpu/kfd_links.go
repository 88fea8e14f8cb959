package amdgpu

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/sysfs"
)

var linkTypes = map[uint64]source.LinkType{2: source.LinkPCIe, 11: source.LinkXGMI}

const (
	// xgmiHopWeight is the weight that KFD gives each XGMI link on a path.
	xgmiHopWeight = 15
	noPeerDMA     = 1 << 4 // in a link's flags
)

// kfdLink is a link's properties.
type kfdLink map[string]uint64

// kfdLinks are the links that leave one node, by the node that they reach.
type kfdLinks struct {
	direct, indirect map[uint32]kfdLink
	// partial is set if one could not be read, so that a missing link proves nothing.
	partial bool
}

// endpoint is a GPU as KFD links it. Partitions share their GPU's paths, so the
// first visible one represents them all.
type endpoint struct {
	kfdLinks
	nodes []node
	// cpu is the CPU node that the GPU is attached to, and cpuLinks are that node's.
	cpu      device.Optional
	cpuLinks map[uint32]kfdLink
}

// Topology reads KFD's links. It reads the nodes afresh too, since a change of
// partitions renumbers them.
func (s *Source) Topology() source.Topology {
	gpus := s.found.Load().gpus
	dir := filepath.Join(s.root, "sys/class/kfd/kfd/topology/nodes")
	addresses := slices.Collect(maps.Keys(gpus))
	kfd := readTopology(dir)
	f := linkReader{dir: dir, cpus: map[uint32]map[uint32]kfdLink{}}
	ends := map[device.Address]endpoint{}
	for _, a := range addresses {
		ends[a] = f.endpoint(kfd.nodesOf(a, addresses))
	}
	all := source.Topology{}
	for a, from := range ends {
		place := source.Place{NUMANode: from.cpu, Links: map[device.Address]source.Link{}}
		if n := gpus[a].info.Load().board.numaNode; n >= 0 {
			place.NUMANode = device.Some(uint32(n))
		}
		for peer, to := range ends {
			if link := from.linkTo(to); peer != a && link.Type != source.LinkUnknown {
				place.Links[peer] = link
			}
		}
		all[a] = place
	}
	return all
}

// linkReader reads the links below KFD's directory of nodes.
type linkReader struct {
	dir string
	// cpus has the direct links of each node that was asked about: nil unless it is a CPU.
	cpus map[uint32]map[uint32]kfdLink
}

func (lr linkReader) path(node uint32, name string) string {
	return filepath.Join(lr.dir, strconv.Itoa(int(node)), name)
}

func (lr linkReader) endpoint(nodes []node) endpoint {
	e := endpoint{nodes: nodes}
	if len(nodes) == 0 {
		return e
	}
	var direct, indirect bool
	e.direct, direct = readLinks(lr.path(nodes[0].number, "io_links"))
	e.indirect, indirect = readLinks(lr.path(nodes[0].number, "p2p_links"))
	e.partial = !direct || !indirect
	for _, to := range slices.Sorted(maps.Keys(e.direct)) {
		e.cpuLinks = lr.cpuLinks(to)
		if e.cpuLinks != nil {
			e.cpu = device.Some(to)
			break
		}
	}
	return e
}

func (lr linkReader) cpuLinks(node uint32) map[uint32]kfdLink {
	links, cached := lr.cpus[node]
	if !cached {
		if units, ok := readProperties(lr.path(node, "properties"))["simd_count"]; ok && units == 0 {
			links, _ = readLinks(lr.path(node, "io_links"))
		}
		lr.cpus[node] = links
	}
	return links
}

func readProperties(path string) map[string]uint64 {
	text, _ := sysfs.ReadText(path) // a hidden node has none
	return parseProperties([]byte(text))
}

func readLinks(dir string) (links map[uint32]kfdLink, complete bool) {
	names, err := sysfs.List(dir)
	links = map[uint32]kfdLink{}
	complete = err == nil || os.IsNotExist(err)
	for _, name := range names {
		link := readProperties(filepath.Join(dir, name, "properties"))
		if to, ok := link["node_to"]; ok {
			links[uint32(to)] = link
		} else {
			complete = false
		}
	}
	return links, complete
}

func (e endpoint) linkTo(peer endpoint) source.Link {
	for _, links := range []map[uint32]kfdLink{e.direct, e.indirect} {
		for _, n := range peer.nodes {
			if link, ok := links[n.number]; ok {
				return e.listed(link, peer)
			}
		}
	}
	if e.partial {
		return source.Link{}
	}
	return e.throughHost(peer)
}

// listed describes a link that KFD has.
func (e endpoint) listed(l kfdLink, peer endpoint) source.Link {
	link := source.Link{
		Type: linkTypes[l["type"]], Weight: uint32(l["weight"]), PeerAccess: l["flags"]&noPeerDMA == 0,
		MinBandwidth: uint32(l["min_bandwidth"]), MaxBandwidth: uint32(l["max_bandwidth"]),
	}
	switch {
	case link.Type != source.LinkXGMI:
		link.Hops = e.throughHost(peer).Hops
	case link.Weight%xgmiHopWeight == 0:
		link.Hops = link.Weight / xgmiHopWeight
	default: // between partitions the weight also has steps within each GPU
		link.Hops = 1
	}
	return link
}

// throughHost adds up the legs from a GPU to its CPU, on to the peer's CPU, and
// down to the peer. KFD lists such a path only where it allows peer access.
func (e endpoint) throughHost(peer endpoint) source.Link {
	if !e.cpu.Known || !peer.cpu.Known {
		return source.Link{}
	}
	link := source.Link{Type: source.LinkPCIe}
	legs := []kfdLink{e.direct[e.cpu.Value], peer.direct[peer.cpu.Value]}
	if e.cpu != peer.cpu {
		between, ok := e.cpuLinks[peer.cpu.Value]
		if !ok {
			return link
		}
		legs = append(legs, between)
	}
	for _, leg := range legs {
		link.Hops++
		link.Weight += uint32(leg["weight"])
	}
	return link
}
