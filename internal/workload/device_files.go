package workload

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/workload/allocation"
)

// fileForms are the device files that a batch scheduler hands out.
var fileForms = []idForm{
	{regexp.MustCompile(`/nvidia-cap(\d+)$`), resolver.byMIGCapability},
	{regexp.MustCompile(`/nvidia(\d+)()$`), resolver.byNVIDIAMinor},
	{regexp.MustCompile(`/renderD(\d+)$`), resolver.byRenderMinor},
	{regexp.MustCompile(`/(card\d+)$`), resolver.byCard},
}

// allocated resolves a scheduler's GPU. A MIG instance has its GPU's file too, so a partition wins.
func (r resolver) allocated(gpu allocation.GPU) (key device.Key, found bool) {
	if len(gpu.Files) == 0 {
		return nth(r.schedulable(), strconv.Itoa(gpu.Index))
	}
	for _, file := range gpu.Files {
		if k, ok := r.match(fileForms, file); ok && (!found || k.IsPartition()) {
			key = k
			found = true
		}
	}
	return key, found
}

// schedulable lists the devices with partitions in place of their GPU.
func (r resolver) schedulable() []device.Device {
	return slices.DeleteFunc(slices.Clone(r.devices), func(d device.Device) bool {
		_, partitioned := r.find(func(p device.Device) bool { return p.PCI == d.PCI && p.IsPartition() })
		return d.Class() == device.ClassNIC || partitioned && !d.IsPartition()
	})
}

var migMinor = regexp.MustCompile(`(?m)^gpu(\d+)/gi(\d+)/access (\d+)$`)

// byMIGCapability resolves the file that gives access to a GPU instance.
func (r resolver) byMIGCapability(g []string) (device.Key, bool) {
	table, _ := os.ReadFile(filepath.Join(r.root, "proc/driver/nvidia-caps/mig-minors")) // without it the GPU's own file counts
	for _, row := range migMinor.FindAllStringSubmatch(string(table), -1) {
		if row[3] == g[0] {
			return r.byNVIDIAMinor(row[1:3])
		}
	}
	return device.Key{}, false
}
