package amdgpu

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/sysfs"
)

// node is a GPU or a partition as KFD sees it. What KFD does not give is 0.
type node struct {
	number, gpuID, renderMinor uint32
	domain, location           uint32
	computeUnits, dies         uint32
	gfxTarget                  uint32
	deviceID                   uint16
	uniqueID, hiveID, memory   uint64
	partition                  int32 // set by nodesOf
}

// topology is KFD's list of GPU nodes.
type topology struct {
	nodes      []node
	generation string
	// unreadable counts the nodes that are hidden, as in a container.
	unreadable int
	firstError unix.Errno
}

func (t topology) equal(o topology) bool {
	return slices.Equal(t.nodes, o.nodes) && t.unreadable == o.unreadable && t.firstError == o.firstError
}

// topologyWatcher reads the topology again only when it may have changed.
type topologyWatcher struct {
	tree    *sysfs.Tree
	known   topology
	version uint64
	// retry is set after a change, which may have been read while in progress.
	retry bool
}

func newTopologyWatcher(root string) *topologyWatcher {
	return &topologyWatcher{tree: sysfs.NewTree(filepath.Join(root, "sys/class/kfd/kfd/topology"))}
}

func (w *topologyWatcher) poll() topology {
	w.tree.Begin()
	generation := w.tree.Root().Read("generation_id", sysfs.Text).Data
	nodes := w.tree.Root().Sub("nodes")
	if string(generation) == w.known.generation && nodes.Version() == w.version && !w.retry {
		return w.known
	}
	w.version = nodes.Version()
	fresh := readTopology(nodes.Path())
	fresh.generation = string(generation)
	w.retry = !slices.Equal(fresh.nodes, w.known.nodes) ||
		fresh.unreadable > 0 && fresh.firstError != unix.EPERM && fresh.firstError != unix.EACCES
	w.known = fresh
	return fresh
}

func readTopology(path string) topology {
	var found topology
	names, _ := sysfs.List(path) // without KFD there are no nodes
	for _, name := range names {
		number, err := strconv.ParseUint(name, 10, 32)
		if err != nil {
			continue
		}
		t := sysfs.NewTree(filepath.Join(path, name))
		t.Begin()
		dir := t.Root()
		if properties := dir.Read("properties", sysfs.Text); len(properties.Data) == 0 {
			found.unreadable++
			found.firstError = cmp.Or(found.firstError, properties.Errno, unix.ENODATA)
		} else if n, isGPU := parseNode(properties.Data); isGPU {
			id, _ := parseInt(dir.Read("gpu_id", sysfs.Text).Data)
			n.number = uint32(number)
			n.gpuID = uint32(id)
			n.memory = parseProperties(dir.Sub("mem_banks/0").Read("properties", sysfs.Text).Data)["size_in_bytes"]
			found.nodes = append(found.nodes, n)
		}
		t.Close()
	}
	slices.SortFunc(found.nodes, func(a, b node) int { return cmp.Compare(a.number, b.number) })
	return found
}

func parseProperties(text []byte) map[string]uint64 {
	properties := map[string]uint64{}
	for line := range strings.Lines(string(text)) {
		name, value, _ := strings.Cut(line, " ")
		if n, err := strconv.ParseUint(strings.TrimSpace(value), 10, 64); err == nil {
			properties[name] = n
		}
	}
	return properties
}

func parseNode(text []byte) (n node, isGPU bool) {
	p := parseProperties(text)
	n = node{
		renderMinor: uint32(p["drm_render_minor"]), domain: uint32(p["domain"]), location: uint32(p["location_id"]),
		dies: uint32(min(p["num_xcc"], maxEngines)), gfxTarget: uint32(p["gfx_target_version"]), deviceID: uint16(p["device_id"]),
		uniqueID: p["unique_id"], hiveID: p["hive_id"],
	}
	if perUnit := p["simd_per_cu"]; perUnit > 0 {
		n.computeUnits = uint32(p["simd_count"] / perUnit)
	}
	return n, p["simd_count"] > 0
}

// owner gives the node's GPU and partition. The partition number is in the
// function bits, unless they name a real device, or else in the top four bits.
func (n node) owner(gpus []device.Address) (device.Address, int32) {
	a := device.Address{Domain: n.domain, Bus: uint8(n.location >> 8), Device: uint8(n.location >> 3 & 31), Function: uint8(n.location & 7)}
	if slices.Contains(gpus, a) {
		return a, int32(n.location >> 28)
	}
	partition := int32(a.Function)
	a.Function = 0
	return a, partition
}

// nodesOf returns one GPU's nodes in partition order.
func (t topology) nodesOf(gpu device.Address, gpus []device.Address) []node {
	var own []node
	for _, n := range t.nodes {
		owner, partition := n.owner(gpus)
		if owner != gpu {
			continue
		}
		// The first drivers with partitions gave all of them one location.
		for slices.ContainsFunc(own, func(o node) bool { return o.partition == partition }) {
			partition++
		}
		n.partition = partition
		own = append(own, n)
	}
	slices.SortFunc(own, func(a, b node) int { return cmp.Compare(a.partition, b.partition) })
	return own
}

// kfdAbsence explains why something that only KFD knows is absent.
func (t topology) kfdAbsence() source.Value {
	if t.firstError == unix.EPERM || t.firstError == unix.EACCES {
		return source.Absent(source.Denied, "the KFD topology is hidden; give the container this GPU's render node")
	}
	return source.Absent(source.Unsupported, "not in the KFD topology")
}

// architecture formats 90010 as gfx90a.
func (n node) architecture() string {
	if n.gfxTarget == 0 {
		return ""
	}
	return fmt.Sprintf("gfx%d%x%x", n.gfxTarget/10000, n.gfxTarget/100%100, n.gfxTarget%100)
}
