package doctor

import (
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/internal/device/pci"
	"github.com/rdcd/rdcd/internal/source/amdgpu"
)

// card is a GPU on the PCI bus, whether or not any source sees it.
type card struct {
	pci.GPU
	asleep bool
}

const passthroughDriver = "vfio-pci"

// sleeps is false for a GPU without a host driver, which no library could wake.
func (c card) sleeps() bool { return c.asleep && c.Driver != "" && c.Driver != passthroughDriver }

func scanBus(root string) []pci.GPU {
	return pci.Scan(root, pci.Intel|pci.VirtualFunctions|pci.ManagementChips|pci.BoundToAMDGPU)
}

// findCards reads only files that wake nothing.
func findCards(root string) (cards []card) {
	for _, gpu := range scanBus(root) {
		cards = append(cards, card{gpu, amdgpu.Asleep(filepath.Join(root, pci.DevicesDir, gpu.Address.String()))})
	}
	return cards
}

// HostFiles names, as patterns below a host root, what an examination reads
// there that the amdgpu source does not.
func HostFiles(root string) (patterns []string) {
	for _, c := range scanBus(root) {
		if c.Driver == amdgpu.Name {
			continue
		}
		for _, name := range []string{"vendor", "device", "class", "driver", "power/runtime_status"} {
			patterns = append(patterns, path.Join(pci.DevicesDir, c.Address.String(), name))
		}
		if c.Driver != "" {
			patterns = append(patterns, path.Join("sys/module", c.Driver, "version"))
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
		at := slices.IndexFunc(all, func(d Driver) bool { return d.Name == c.Driver })
		if at < 0 {
			at = len(all)
			all = append(all, Driver{Name: c.Driver})
			if c.Driver != "" {
				all[at].Version = readLine(root, "sys/module", c.Driver, "version")
			}
		}
		all[at].GPUs = append(all[at].GPUs, c.Address.String())
	}
	return all
}
