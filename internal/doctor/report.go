// Package doctor examines a node once, without a daemon: its drivers, device
// nodes, libraries and GPUs, what reading each field costs, and what to do
// about each problem.
package doctor

import (
	"slices"
	"strings"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

// Report is the outcome of an examination, as --output json gives it.
type Report struct {
	Version string `json:"rdcd"`
	// Monitorable is set if some GPU gives readings and no finding is a fault.
	Monitorable bool   `json:"monitorable"`
	HostRoot    string `json:"host_root"`
	Replay      bool   `json:"replay"`
	Active      bool   `json:"active"`
	Kernel      string `json:"kernel,omitempty"`

	Drivers []Driver `json:"drivers"`
	// Access is left out of a replay, which would show another machine's.
	Access    *Access   `json:"access,omitempty"`
	Sources   []Source  `json:"sources"`
	Libraries []Library `json:"libraries"`
	Devices   []Device  `json:"devices"`
	NICs      []NIC     `json:"nics,omitempty"`
	Costs     []Cost    `json:"costs"`
	Findings  []Finding `json:"findings"`
}

// Driver is a kernel driver and the GPUs that it has. The name is empty for
// GPUs that have no driver.
type Driver struct {
	Name    string   `json:"name"`
	Version string   `json:"version,omitempty"`
	GPUs    []string `json:"gpus"`
}

// Source is the state of a source, a module or a discoverer.
type Source struct {
	Name   string `json:"name"`
	State  string `json:"state"`
	Detail string `json:"detail,omitempty"`
	Fields int    `json:"fields"`
	// Devices are those that it discovered.
	Devices []string `json:"devices"`
}

// Library is a shared library that was looked for.
type Library struct {
	Name    string            `json:"name"`
	State   string            `json:"state"`
	Detail  string            `json:"detail,omitempty"`
	Path    string            `json:"path,omitempty"`
	Version string            `json:"version,omitempty"`
	Facts   map[string]string `json:"facts,omitempty"`
}

// Device is a GPU or a partition, as all discoverers together know it.
type Device struct {
	GPU              int      `json:"gpu"`
	PCI              string   `json:"pci"`
	Partition        *int32   `json:"partition,omitempty"`
	Vendor           string   `json:"vendor"`
	Name             string   `json:"name,omitempty"`
	Architecture     string   `json:"architecture,omitempty"`
	UUID             string   `json:"uuid,omitempty"`
	Serial           string   `json:"serial,omitempty"`
	HiveID           string   `json:"hive_id,omitempty"`
	VBIOS            string   `json:"vbios,omitempty"`
	ComputeUnits     uint32   `json:"compute_units,omitempty"`
	MemoryBytes      uint64   `json:"memory_bytes,omitempty"`
	ComputePartition string   `json:"compute_partition,omitempty"`
	MemoryPartition  string   `json:"memory_partition,omitempty"`
	Suspended        bool     `json:"suspended"`
	SeenBy           []string `json:"seen_by"`
	// Readings counts a GPU's default fields that have a value, constants aside.
	Readings int `json:"readings"`
	// CompilerTarget says whether comgr lists the architecture, if both are known.
	CompilerTarget *bool `json:"compiler_target,omitempty"`
}

// Cost is the time that one field takes to read alone.
type Cost struct {
	Source  string  `json:"source"`
	Device  string  `json:"device"`
	Field   string  `json:"field"`
	ID      uint32  `json:"id"`
	Seconds float64 `json:"seconds"`
	// Absent says why the read gave no value, if it gave none.
	Absent string `json:"absent,omitempty"`
}

// Finding is a source.Finding with names for JSON.
type Finding struct {
	Severity source.Severity `json:"severity"`
	Code     string          `json:"code"`
	Text     string          `json:"text"`
	Fix      string          `json:"fix,omitempty"`
}

func (r *Report) addDescription(d source.Description) {
	s := Source{Name: d.Name, State: d.State.String(), Detail: d.Detail, Fields: len(d.Fields), Devices: []string{}}
	for _, seen := range d.Devices {
		s.Devices = append(s.Devices, seen.String())
	}
	r.Sources = append(r.Sources, s)
	for _, l := range d.Libraries {
		entry := Library{Name: l.Name, State: l.State.String(), Detail: l.Detail, Path: l.Path, Version: l.Version, Facts: map[string]string{}}
		for _, fact := range l.Facts {
			entry.Facts[fact.Name] = fact.Value
		}
		// Several workers can report on one library. The first is its own loader.
		if !slices.ContainsFunc(r.Libraries, func(o Library) bool { return o.Name == l.Name }) {
			r.Libraries = append(r.Libraries, entry)
		}
	}
}

func (r *Report) addDevice(s device.Slot, compiler string, readings int) {
	d := Device{
		GPU: s.Index, PCI: s.PCI.String(), Vendor: string(s.Vendor), Name: s.Name, Architecture: s.Architecture,
		UUID: s.UUID, Serial: s.Serial, HiveID: s.HiveID, VBIOS: s.VBIOS, ComputeUnits: s.ComputeUnits, MemoryBytes: s.MemoryBytes,
		ComputePartition: s.ComputePartition, MemoryPartition: s.MemoryPartition, Suspended: s.Suspended, SeenBy: s.SeenBy, Readings: readings,
	}
	if s.IsPartition() {
		d.Partition = &s.Partition
	}
	for _, l := range r.Libraries {
		if isas, known := l.Facts["isas"]; known && l.Name == compiler && s.Architecture != "" {
			processor, _, _ := strings.Cut(s.Architecture, ":")
			d.CompilerTarget = new(slices.Contains(strings.Split(isas, ","), processor))
		}
	}
	r.Devices = append(r.Devices, d)
}

// addFindings keeps the most severe first, and no finding twice.
func (r *Report) addFindings(findings ...source.Finding) {
	for _, f := range findings {
		if !slices.Contains(r.Findings, Finding(f)) {
			r.Findings = append(r.Findings, Finding(f))
		}
	}
	slices.SortStableFunc(r.Findings, func(a, b Finding) int { return a.Severity.Compare(b.Severity) })
}

func (r *Report) count(severity source.Severity) (n int) {
	for _, f := range r.Findings {
		if f.Severity == severity {
			n++
		}
	}
	return n
}
