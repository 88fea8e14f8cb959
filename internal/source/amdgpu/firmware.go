package amdgpu

import (
	"slices"
	"strings"

	"github.com/rdcd/rdcd/internal/sysfs"
)

// readFirmware lists the versions in a GPU's fw_version directory. The driver
// keeps them in memory, and gives 0 for a component that the chip lacks.
func readFirmware(dir *sysfs.Dir) string {
	var versions []string
	for _, name := range dir.List() {
		component, ok := strings.CutSuffix(name, "_fw_version")
		if !ok || strings.ContainsAny(component, ",=") || component != printable([]byte(component)) {
			continue
		}
		if f := dir.Read(name, sysfs.Text); numberIn(f, valueRange{1, 1<<32 - 1}) != unknown {
			versions = append(versions, component+"="+string(f.Data))
		}
	}
	slices.Sort(versions)
	return strings.Join(versions, ",")
}
