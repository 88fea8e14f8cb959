package device

import "strings"

// FirmwareVersions returns Firmware by component.
func (d *Device) FirmwareVersions() map[string]string {
	versions := map[string]string{}
	for item := range strings.SplitSeq(d.Firmware, ",") {
		if component, version, _ := strings.Cut(item, "="); component != "" && version != "" {
			versions[component] = version
		}
	}
	return versions
}
