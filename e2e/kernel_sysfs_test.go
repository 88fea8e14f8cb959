package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rdcd/rdcd/internal/testenv"
)

func TestTheDaemonOnARealKernel(t *testing.T) {
	t.Parallel()
	onRealKernel(t, func() {
		for _, name := range []string{"rx6900xt", "strixpoint"} {
			t.Run("serves "+name, func(t *testing.T) {
				host := newKernelHost(t)
				host.load(testenv.Host(t, name))
				checkCapturedHost(start(t, "--host-root", host.root), name)
			})
		}
		t.Run("follows changes", followChangesInSysfs)
		t.Run("reads the kernel log", readEventsFromKmsg)
	})
}

// capturedGPU is the address of the GPU in the rx6900xt capture.
const capturedGPU = "0000:0c:00.0"

func followChangesInSysfs(t *testing.T) {
	host := newKernelHost(t)
	host.load(testenv.Host(t, "rx6900xt"))
	gpu := host.resolve("bus/pci/devices/" + capturedGPU)
	d := start(t, "--host-root", host.root, "--interval", "200ms")
	await := func(want float64, metric string) {
		t.Helper()
		d.awaitMetric(want, metric, "pci", capturedGPU)
	}
	const memoryMetric = "rdcd_gpu_memory_used_bytes"
	memoryFile := gpu + "/mem_info_vram_used"

	t.Log("an attribute changes under the open descriptor")
	for _, bytes := range []float64{1000, 2000} {
		host.write(memoryFile, fmt.Sprintln(bytes))
		await(bytes, memoryMetric)
	}

	t.Log("it is replaced")
	host.remove(memoryFile)
	host.write(memoryFile, "3000\n")
	await(3000, memoryMetric)

	t.Log("it vanishes, and comes back")
	host.remove(memoryFile)
	d.eventually(func() error {
		if found := d.scrape().Find(memoryMetric); len(found) > 0 {
			return fmt.Errorf("still served: %v", found)
		}
		return nil
	})
	host.write(memoryFile, "4000\n")
	await(4000, memoryMetric)

	t.Log("another GPU takes the address")
	host.remove(gpu)
	host.mkdir(gpu)
	host.write(gpu+"/device", "0x740f\n")
	host.mkdir(gpu + "/hwmon")
	host.mkdir(gpu + "/hwmon/hwmon9")
	host.write(gpu+"/hwmon/hwmon9/power1_average", "42000000\n")
	host.link(gpu+"/driver", "bus/pci/drivers/amdgpu")
	await(42, "rdcd_gpu_power_watts")
	d.awaitOutput("AMD Instinct MI210", "devices")

	t.Log("the driver is unbound")
	host.remove("bus/pci/drivers/amdgpu/" + capturedGPU)
	host.remove(gpu + "/driver")
	host.remove(gpu + "/hwmon")
	await(0, "rdcd_gpu_up")
	if values := d.integers("300")[capturedGPU]; len(values) != 0 {
		t.Errorf("an unbound GPU has %v", values)
	}
	d.eventually(func() error { return checkNoneOpen(d.cmd.Process.Pid, gpu) })
}

// checkNoneOpen fails if a process holds a descriptor in a directory.
func checkNoneOpen(pid int, dir string) error {
	links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, link := range links {
		if target, _ := os.Readlink(link); strings.Contains(target, dir) {
			return fmt.Errorf("%s is still open", target)
		}
	}
	return nil
}

func readEventsFromKmsg(t *testing.T) {
	const prefix = "amdgpu " + capturedGPU + ": amdgpu: "
	host := newKernelHost(t)
	host.load(testenv.Host(t, "rx6900xt"))
	d := start(t, "--host-root", host.root)
	d.awaitMetric(1, "rdcd_source_state", "source", "kernellog", "state", "ready")

	// The same words from a program are no event.
	host.must(os.WriteFile("/dev/kmsg", []byte("<3>"+prefix+"ring gfx timeout, signaled seq=1\n"), 0))
	host.printk(prefix + "GPU reset begin!")
	d.awaitMetric(1, "rdcd_gpu_events_total", "gpu", "0", "kind", "reset")
	d.awaitMetric(0, "rdcd_gpu_events_total", "gpu", "0", "kind", "ring_timeout")
	d.awaitOutput("GPU reset begin!", "events")
}

// awaitOutput waits until a client command prints some text.
func (d *daemon) awaitOutput(text string, args ...string) {
	d.t.Helper()
	d.eventually(func() error {
		if output := d.cli(args...); !strings.Contains(output, text) {
			return fmt.Errorf("no %q in:\n%s", text, output)
		}
		return nil
	})
}
