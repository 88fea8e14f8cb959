package main

import (
	"fmt"
	"io/fs"
	"path"
	"strings"
	"testing/fstest"

	"github.com/rdcd/rdcd/internal/source/amdgpu/amdgputest"
)

const processesPerGPU = 8

// hostTree is a host root in memory.
type hostTree fstest.MapFS

func (h hostTree) write(name, content string) {
	h[name] = &fstest.MapFile{Data: []byte(strings.TrimSuffix(content, "\n") + "\n")}
}

func (h hostTree) link(name, target string) {
	toRoot := strings.Repeat("../", strings.Count(name, "/"))
	h[name] = &fstest.MapFile{Data: []byte(toRoot + target), Mode: fs.ModeSymlink}
}

// generateHost gives each MI300X an InfiniBand port, and a Slurm job of several processes.
func generateHost(gpus int) fs.FS {
	h := hostTree{}
	h.write("sys/class/kfd/kfd/topology/generation_id", "1")
	h.write("sys/class/kfd/kfd/topology/nodes/0/properties", "cpu_cores_count 64\nsimd_count 0")
	for n := 1; n <= gpus; n++ {
		h.addGPU(n)
		h.addNIC(n)
		h.addJob(n)
	}
	return fstest.MapFS(h)
}

// addFunction adds a PCI function, and returns its directory.
func (h hostTree) addFunction(bus int, driver string) string {
	address := fmt.Sprintf("0000:%02x:00.0", bus)
	dir := "sys/devices/pci0000:00/" + address
	h.link("sys/bus/pci/devices/"+address, dir)
	h.link(path.Join("sys/bus/pci/drivers", driver, address), dir)
	h.link(dir+"/driver", "sys/bus/pci/drivers/"+driver)
	return dir
}

func (h hostTree) addGPU(n int) {
	bus := 2 * n
	dir := h.addFunction(bus, "amdgpu")
	for name, content := range amdgputest.MI300X() {
		h.write(path.Join(dir, name), content)
	}
	h.write(dir+"/unique_id", fmt.Sprintf("%016x", n))
	node := fmt.Sprint("sys/class/kfd/kfd/topology/nodes/", n)
	h.write(node+"/gpu_id", fmt.Sprint(n))
	h.write(node+"/properties", fmt.Sprintf("simd_count 1216\nsimd_per_cu 4\ngfx_target_version 90402\nlocation_id %d\ndomain 0\ndrm_render_minor %d", bus<<8, 127+n))
}

func (h hostTree) addNIC(n int) {
	function := h.addFunction(2*n+1, "mlx5_core")
	name := fmt.Sprint("mlx5_", n)
	dir := path.Join(function, "infiniband", name)
	h.link("sys/class/infiniband/"+name, dir)
	h.link(dir+"/device", function)
	port := dir + "/ports/1/"
	h.write(port+"link_layer", "InfiniBand")
	h.write(port+"state", "4: ACTIVE")
	h.write(port+"rate", "400 Gb/sec (4X NDR)")
	for _, counter := range []string{"link_downed", "symbol_error", "port_rcv_data", "port_xmit_data", "port_rcv_packets", "port_xmit_packets"} {
		h.write(port+"counters/"+counter, "0")
	}
}

func (h hostTree) addJob(gpu int) {
	for n := range processesPerGPU {
		pid := 1000 + gpu*processesPerGPU + n
		h.write(fmt.Sprintf("sys/class/kfd/kfd/proc/%d/vram_%d", pid, gpu), "1000000")
		h.write(fmt.Sprintf("proc/%d/cgroup", pid), fmt.Sprintf("0::/system.slice/slurmstepd.scope/job_%d/step_0/user/task_%d", gpu, n))
	}
}
