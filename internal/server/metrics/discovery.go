package metrics

import (
	"slices"
	"strings"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
)

var (
	finding      = gauge("rdcd_finding", "Present findings of one kind; rdcd status has their text and fix.")
	libraryInfo  = gauge("rdcd_library_info", "Path and version of a vendor's library that was found; always 1.")
	firmwareInfo = gauge("rdcd_gpu_firmware_info", "Version of one of a GPU's firmware components; always 1.")
)

func addFindings(p *page, fixed *labels, findings []source.Finding) {
	type kind struct{ code, severity string }
	var kinds []kind
	counts := map[kind]int{}
	for _, f := range findings {
		k := kind{valid(f.Code), valid(string(f.Severity))}
		counts[k]++
		if counts[k] == 1 {
			kinds = append(kinds, k)
		}
	}
	for _, k := range kinds {
		p.add(finding, fixed.with("code", k.code).with("severity", k.severity), float64(counts[k]))
	}
}

// addLibraries gives one series for each file, with the first version that any
// source gives: two may report the same library.
func addLibraries(p *page, fixed *labels, sources []telemetry.SourceStatus) {
	var found []source.Library
	for _, s := range sources {
		for _, l := range s.Libraries {
			l.Name = valid(l.Name)
			l.Path = valid(l.Path)
			l.Version = valid(l.Version)
			at := slices.IndexFunc(found, func(o source.Library) bool { return o.Name == l.Name && o.Path == l.Path })
			if at < 0 && l.Path != "" {
				found = append(found, l)
			} else if at >= 0 && found[at].Version == "" {
				found[at] = l
			}
		}
	}
	for _, l := range found {
		p.add(libraryInfo, fixed.with("library", l.Name).with("path", l.Path).with("version", l.Version), 1)
	}
}

func addFirmware(p *page, l *labels, slot *device.Slot) {
	if slot.Firmware == "" || slot.Lost {
		return
	}
	for component, version := range slot.FirmwareVersions() {
		p.add(firmwareInfo, l.with("component", component).with("version", version), 1)
	}
}

// valid makes a library's text fit for a label: invalid UTF-8 would fail the scrape.
func valid(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }
