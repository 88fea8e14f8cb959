package doctor

import (
	"context"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/internal/amdgpu"
	"github.com/rdcd/rdcd/internal/device"
)

const pciDevices = "sys/bus/pci/devices"

var (
	pciVendors = map[string]device.Vendor{"0x1002": device.AMD, "0x10de": device.NVIDIA, "0x8086": device.Intel}
	// gpuClasses are display controllers and accelerators.
	gpuClasses = []string{"0x03", "0x12"}
)

// card is a GPU on the PCI bus, whether or not any source sees it.
type card struct {
	address string
	vendor  device.Vendor
	driver  string
	asleep  bool
}

// findCards reads only files that wake nothing.
func findCards(ctx context.Context, root string) (cards []card) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	entries, _ := os.ReadDir(filepath.Join(root, pciDevices)) // the amdgpu source reports a missing bus
	for _, entry := range entries {
		dir := filepath.Join(root, pciDevices, entry.Name())
		c := card{address: entry.Name(), vendor: pciVendors[readLine(dir, "vendor")]}
		if driver, err := os.Readlink(filepath.Join(dir, "driver")); err == nil {
			c.driver = filepath.Base(driver)
		}
		class := readLine(dir, "class")
		isGPU := slices.Contains(gpuClasses, class[:min(len(class), 4)])
		if c.driver == amdgpu.Name {
			c.vendor = device.AMD
		} else if c.vendor == "" || !isGPU || c.vendor == device.Intel && !strings.HasPrefix(class, "0x03") {
			continue // Intel's accelerators are NPUs
		}
		c.asleep = amdgpu.Asleep(ctx, dir)
		cards = append(cards, c)
	}
	return cards
}

// HostFiles names, as patterns below a host root, what an examination reads
// there that the amdgpu source does not.
func HostFiles(ctx context.Context, root string) (patterns []string) {
	for _, c := range findCards(ctx, root) {
		if c.driver == amdgpu.Name {
			continue
		}
		for _, name := range []string{"vendor", "device", "class", "driver", "power/runtime_status"} {
			patterns = append(patterns, path.Join(pciDevices, c.address, name))
		}
		if c.driver != "" {
			patterns = append(patterns, path.Join("sys/module", c.driver, "version"))
		}
	}
	return patterns
}

// readLine gives the first line of a short file, or nothing.
func readLine(elem ...string) string {
	fd, err := unix.Open(filepath.Join(elem...), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	f := os.NewFile(uintptr(fd), "")
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	text, _ := io.ReadAll(io.LimitReader(f, 256))
	line, _, _ := strings.Cut(string(text), "\n")
	return strings.Trim(line, " \x00")
}

func drivers(root string, cards []card) []Driver {
	all := []Driver{}
	for _, c := range cards {
		at := slices.IndexFunc(all, func(d Driver) bool { return d.Name == c.driver })
		if at < 0 {
			at, all = len(all), append(all, Driver{Name: c.driver})
			if c.driver != "" {
				all[at].Version = readLine(root, "sys/module", c.driver, "version")
			}
		}
		all[at].GPUs = append(all[at].GPUs, c.address)
	}
	return all
}
