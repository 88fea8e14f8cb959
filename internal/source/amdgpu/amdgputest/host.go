// Package amdgputest builds host trees in the shape of the amdgpu driver's
// sysfs, for tests. A tree may be changed while a daemon reads it.
package amdgputest

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/internal/device"
)

// Files maps paths to their contents.
type Files map[string]string

// Host is a host root in a temporary directory.
type Host struct {
	Root string

	t                 testing.TB
	nodes, generation int
	// blocked has the paths that GPU.Block made into named pipes.
	blocked map[string]bool
	writers []*os.File
}

// NewHost returns a host with a PCI bus and no GPU.
func NewHost(t testing.TB) *Host {
	h := &Host{Root: t.TempDir(), t: t, blocked: map[string]bool{}}
	t.Cleanup(func() {
		for path := range h.blocked {
			h.unblock(path)
			h.must(os.RemoveAll(path))
		}
		for _, pipe := range h.writers {
			h.must(pipe.Close())
		}
	})
	h.must(os.MkdirAll(h.path("sys/bus/pci/devices"), 0o755))
	return h
}

func (h *Host) path(elem ...string) string { return filepath.Join(h.Root, filepath.Join(elem...)) }

func (h *Host) must(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

// Write replaces a file below the root in one step, making its directories.
func (h *Host) Write(name, content string) {
	h.t.Helper()
	path := h.path(name)
	temp := h.path("temp")
	h.must(os.MkdirAll(filepath.Dir(path), 0o755))
	h.must(os.WriteFile(temp, []byte(content), 0o644))
	h.unblock(path)
	h.must(os.Rename(temp, path))
}

// GPU is a PCI device of a Host. File names are relative to its directory.
type GPU struct {
	Address device.Address

	host   *Host
	driver string
	nodes  []string
}

// AddGPU adds a device that is bound to amdgpu. Later sets of files override earlier ones.
func (h *Host) AddGPU(address string, files ...Files) *GPU {
	h.t.Helper()
	return h.AddDevice(address, "amdgpu", files...)
}

// AddDevice adds a device that is bound to any driver.
func (h *Host) AddDevice(address, driver string, files ...Files) *GPU {
	h.t.Helper()
	a, err := device.ParseAddress(address)
	h.must(err)
	g := &GPU{Address: a, host: h, driver: driver}
	bound := h.path("sys/bus/pci/drivers", driver)
	h.must(os.MkdirAll(g.Path(""), 0o755))
	h.must(os.MkdirAll(bound, 0o755))
	for _, set := range files {
		for name, content := range set {
			g.Write(name, content)
		}
	}
	h.must(os.Symlink("../../../bus/pci/drivers/"+driver, g.Path("driver")))
	h.must(os.Symlink("../../../../devices/pci/"+a.String(), filepath.Join(bound, a.String())))
	h.must(os.Symlink("../../../devices/pci/"+a.String(), h.path("sys/bus/pci/devices", a.String())))
	return g
}

// Key returns the key of the whole GPU.
func (g *GPU) Key() device.Key { return device.GPU(g.Address) }

// Partition returns the key of one of its partitions.
func (g *GPU) Partition(n int32) device.Key { return device.Key{PCI: g.Address, Partition: n} }

func (g *GPU) relative(name string) string {
	return filepath.Join("sys/devices/pci", g.Address.String(), name)
}

// Path returns the full path of one of the GPU's files.
func (g *GPU) Path(name string) string { return g.host.path(g.relative(name)) }

// withNewline ends a text with a newline, as the driver does.
func withNewline(name, content string) string {
	if name == "gpu_metrics" || content == "" || strings.HasSuffix(strings.TrimRight(content, "\x00"), "\n") {
		return content
	}
	return content + "\n"
}

// Write replaces a file by renaming another over it.
func (g *GPU) Write(name, content string) {
	g.host.t.Helper()
	g.WriteRaw(name, withNewline(name, content))
}

// WriteRaw is Write without the closing newline that a text would be given.
func (g *GPU) WriteRaw(name, content string) {
	g.host.t.Helper()
	g.host.Write(g.relative(name), content)
}

// Rewrite changes an existing file in place, as sysfs appears to.
func (g *GPU) Rewrite(name, content string) {
	g.host.t.Helper()
	content = withNewline(name, content)
	f, err := os.OpenFile(g.Path(name), os.O_WRONLY, 0)
	g.host.must(err)
	defer f.Close()
	_, err = f.WriteString(content)
	g.host.must(err)
	g.host.must(f.Truncate(int64(len(content))))
}

// Delete removes a file or a directory.
func (g *GPU) Delete(name string) {
	g.host.t.Helper()
	g.host.unblock(g.Path(name))
	g.host.must(os.RemoveAll(g.Path(name)))
}

// Block turns a file into a named pipe, so that opening it blocks. Write, Delete
// and the end of the test release a blocked read, which then fails.
func (g *GPU) Block(name string) {
	g.host.t.Helper()
	temp := g.host.path("temp")
	g.host.must(unix.Mkfifo(temp, 0o644))
	g.host.unblock(g.Path(name))
	g.host.must(os.Rename(temp, g.Path(name)))
	g.host.blocked[g.Path(name)] = true
}

// unblock releases the readers of the named pipes at or below a path, by opening
// them for writing until the test ends.
func (h *Host) unblock(path string) {
	h.t.Helper()
	for name := range h.blocked {
		if name != path && !strings.HasPrefix(name, path+"/") {
			continue
		}
		delete(h.blocked, name)
		if pipe, err := os.OpenFile(name, os.O_RDWR, 0); err == nil { // the test may have removed it
			h.writers = append(h.writers, pipe)
		}
	}
}

// Remove takes the GPU and its KFD nodes off the host.
func (g *GPU) Remove() {
	g.host.t.Helper()
	g.host.must(os.Remove(g.host.path("sys/bus/pci/devices", g.Address.String())))
	g.host.must(os.Remove(g.host.path("sys/bus/pci/drivers", g.driver, g.Address.String())))
	g.Delete("")
	g.SetNodes()
}

// Node is what KFD says of a GPU or partition.
type Node struct {
	GPUID        uint32
	GFXTarget    uint32 // 90402 is gfx942
	ComputeUnits uint32
	Dies         uint32
	MemoryBytes  uint64
}

const topology = "sys/class/kfd/kfd/topology"

// SetNodes replaces the GPU's KFD nodes with one for each partition. Nodes are
// numbered from 1 in the order of their making.
func (g *GPU) SetNodes(nodes ...Node) {
	h := g.host
	h.t.Helper()
	for _, dir := range g.nodes {
		h.must(os.Rename(h.path(dir), h.path("removed")))
		h.must(os.RemoveAll(h.path("removed")))
	}
	g.nodes = nil
	h.Write(topology+"/nodes/0/properties", "cpu_cores_count 64\nsimd_count 0\n")
	for partition, n := range nodes {
		h.nodes++
		location := int(g.Address.Bus)<<8 | int(g.Address.Device)<<3 | int(g.Address.Function) | partition
		h.Write("node/gpu_id", fmt.Sprintln(n.GPUID))
		h.Write("node/mem_banks/0/properties", fmt.Sprintf("heap_type 1\nsize_in_bytes %d\n", n.MemoryBytes))
		h.Write("node/properties", fmt.Sprintf(
			"simd_count %d\nsimd_per_cu 4\ngfx_target_version %d\nlocation_id %d\ndomain %d\ndrm_render_minor %d\nnum_xcc %d\n",
			4*n.ComputeUnits, n.GFXTarget, location, g.Address.Domain, 127+h.nodes, n.Dies))
		dir := filepath.Join(topology, "nodes", strconv.Itoa(h.nodes))
		h.must(os.Rename(h.path("node"), h.path(dir)))
		g.nodes = append(g.nodes, dir)
	}
	h.generation++
	h.Write(topology+"/generation_id", fmt.Sprintln(h.generation))
}

// Repartition divides an MI300X into SPX, DPX, QPX or CPX.
func (g *GPU) Repartition(mode string) {
	g.host.t.Helper()
	nodes := make([]Node, map[string]int{"SPX": 1, "DPX": 2, "QPX": 4, "CPX": 8}[mode])
	for i := range nodes {
		n := uint32(len(nodes))
		nodes[i] = Node{
			GPUID: 1000 + uint32(g.host.nodes+i), GFXTarget: 90402, ComputeUnits: 304 / n, Dies: 8 / n,
			MemoryBytes: MI300XMemory / uint64(n),
		}
	}
	g.Write("current_compute_partition", mode+"\n")
	g.SetNodes(nodes...)
}
