package rocm

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

// genericTargets lists the processors that run each generic target's code. No
// rule gives them: gfx908 and gfx90a are no part of gfx9-generic.
var genericTargets = map[string][]string{
	"gfx9-generic":    {"gfx900", "gfx902", "gfx904", "gfx906", "gfx909", "gfx90c"},
	"gfx9-4-generic":  {"gfx942", "gfx950"},
	"gfx10-1-generic": {"gfx1010", "gfx1011", "gfx1012", "gfx1013"},
	"gfx10-3-generic": {"gfx1030", "gfx1031", "gfx1032", "gfx1033", "gfx1034", "gfx1035", "gfx1036"},
	"gfx11-generic":   {"gfx1100", "gfx1101", "gfx1102", "gfx1103", "gfx1150", "gfx1151", "gfx1152", "gfx1153"},
	"gfx12-generic":   {"gfx1200", "gfx1201"},
	"gfx12-5-generic": {"gfx1250"},
}

// processor takes gfx90a out of amdgcn-amd-amdhsa--gfx90a:xnack-, or out of the
// older gfx90a+xnack. It is empty for a name that holds none.
func processor(isa string) string {
	at := strings.Index(isa, "gfx")
	if at < 0 {
		return ""
	}
	name, _, _ := strings.Cut(isa[at:], ":")
	name, _, _ = strings.Cut(name, "+")
	return name
}

// checkArchitectures compares a compiler's ISAs with the architectures of the devices.
func checkArchitectures(version string, isas []string, devices []device.Device) (findings []source.Finding) {
	lacking := map[string][]string{}
	for _, d := range devices {
		if name := processor(d.Architecture); name != "" && !slices.Contains(isas, name) {
			lacking[name] = appendNew(lacking[name], d.PCI.String())
		}
	}
	for _, name := range slices.Sorted(maps.Keys(lacking)) {
		gpus := fmt.Sprintf("%s (%s)", name, strings.Join(lacking[name], ", "))
		finding := source.Finding{
			Severity: source.Warning, Code: "compiler_lacks_architecture",
			Text: fmt.Sprintf("comgr %s cannot compile for %s", version, gpus),
			Fix:  "install a ROCm release that supports " + name,
		}
		if at := slices.IndexFunc(isas, func(isa string) bool { return slices.Contains(genericTargets[isa], name) }); at >= 0 {
			finding = source.Finding{
				Severity: source.Note, Code: "compiler_generic_only",
				Text: fmt.Sprintf("comgr %s compiles for %s only as %s", version, gpus, isas[at]),
			}
		}
		findings = append(findings, finding)
	}
	return findings
}
