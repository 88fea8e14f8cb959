package amdgpu

import (
	"slices"
	"strings"
)

// readFirmware lists the versions in a GPU's fw_version folder. The driver
// keeps them in memory, and gives 0 for a component that the chip lacks.
func readFirmware(dir *folder) string {
	var versions []string
	for _, name := range dir.list() {
		component, ok := strings.CutSuffix(name, "_fw_version")
		if !ok || strings.ContainsAny(component, ",=") || component != printable([]byte(component)) {
			continue
		}
		if f := dir.read(name, shortText); numberIn(f, span{1, 1<<32 - 1}) != unknown {
			versions = append(versions, component+"="+string(f.data))
		}
	}
	slices.Sort(versions)
	return strings.Join(versions, ",")
}
