// Package module hosts a library with the RDC module ABI: AMD's profiler,
// librdc_rocp.so, or any other. It runs in a worker, and passes on only those
// values that it can tie to the right GPU, counter and unit.
package module

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/dl"
	"github.com/rdcd/rdcd/internal/source"
)

// DefaultName is the name of the source that hosts librdc_rocp.so.
const DefaultName = "profiler"

const profilerLibrary = "librdc_rocp.so"

// The values of Config.RateUnit.
const (
	automatic      = "auto"
	perSecond      = "second"
	perMillisecond = "millisecond"
)

// Config says which module to host.
type Config struct {
	// Name is the source's. Empty means DefaultName.
	Name string
	// Path is a library's file, or a bare name to search for. Empty means librdc_rocp.so.
	Path string
	// ROCmPath, if set, is the only ROCm root that is searched.
	ROCmPath string
	// RateUnit is the time in the rates of AMD's module: "second", "millisecond",
	// or "auto" (also if empty) to go by its release. Others use the catalogue's.
	RateUnit string
}

// Open loads and starts a module. Every failure is a state of the source that
// it returns. It changes the environment and cannot be undone, so a process
// opens one module, once.
func Open(c Config, devices []device.Device) source.Component {
	c.Name = cmp.Or(c.Name, DefaultName)
	c.RateUnit = cmp.Or(c.RateUnit, automatic)
	m, state, err := open(c, devices)
	if err != nil {
		return source.Report{Name: c.Name, State: state, Detail: err.Error(), Vendor: device.AMD}
	}
	return m
}

func open(c Config, devices []device.Device) (*module, source.State, error) {
	if !slices.Contains([]string{automatic, perSecond, perMillisecond}, c.RateUnit) {
		return nil, source.InitFailed, fmt.Errorf("the rate unit %q is none of auto, second and millisecond", c.RateUnit)
	}
	path, err := locate(c)
	if _, absent := errors.AsType[*dl.NotFoundError](err); absent {
		return nil, source.NotInstalled, err
	} else if err != nil {
		return nil, source.NotLoadable, err
	}
	root := rootOf(path)
	prepareEnvironment(root)
	dl.LineBufferStdout()

	// The module has one undefined symbol, which the bootstrap library holds.
	// Lazy binding lets it load without.
	dir := filepath.Dir(path)
	bootstrap, _ := dl.Search{filepath.Dir(dir), dir}.Load("librdc_bootstrap.so", dl.Global)
	library, err := dl.Open(path, 0)
	if err != nil {
		return nil, source.NotLoadable, err
	}
	entry, err := dl.Bind[entryPoint](library)
	if err != nil {
		return nil, source.NoEntryPoint, fmt.Errorf("%w, so it is not a telemetry module that can be started", err)
	}
	sockets, smiErr := startSMI(library)
	switch result := entry.Init(0); result {
	case statusOK:
	case statusDisabled, statusDisabledIn63:
		return nil, source.Disabled, fmt.Errorf("%s is switched off: rdc_module_init answered %v", path, statusDisabled)
	default:
		return nil, source.InitFailed, fmt.Errorf("%s: rdc_module_init answered %v", path, result)
	}

	m := &module{release: otherModule}
	m.sampledGPUs = sync.OnceValue(func() []uint32 { return sampledGPUs(library) })
	m.calls, _ = dl.Bind[telemetry](library) // nothing in it is required
	listed, err := m.query()
	if err != nil {
		return nil, source.InitFailed, fmt.Errorf("%s: %w", path, err)
	}
	idOf := idLookupOf(cmp.Or(bootstrap, library))
	if strings.HasPrefix(filepath.Base(path), profilerLibrary) || library.Symbol("rocprofiler_configure") != 0 {
		m.release = identify(idOf, listed, root)
	}
	if smiErr != nil && !m.release.byAgent {
		return nil, source.InitFailed, fmt.Errorf("%s: %w", path, smiErr)
	}
	m.counters = m.release.counters(idOf, listed, c.RateUnit)
	m.node = newNode(devices, m.release, sockets)
	m.description = source.Description{
		Name: c.Name, State: source.Ready, Detail: m.summary(path, sockets != nil),
		Vendor: device.AMD, Fields: slices.Sorted(maps.Keys(m.counters)),
		// A pass over many partitions takes long, and each GPU's values should come as they are read.
		Queues:   source.Queues{PerGPU: true},
		Findings: m.release.checkUnit(c.RateUnit),
	}
	return m, source.Ready, nil
}

// locate returns a clean, absolute path: the module finds its data from it.
func locate(c Config) (string, error) {
	search := dl.ROCm(c.ROCmPath).AndSubdir("rdc")
	name := cmp.Or(c.Path, profilerLibrary)
	if strings.ContainsRune(name, filepath.Separator) {
		path, err := filepath.Abs(name)
		if err != nil {
			return "", err
		}
		search = dl.Search{filepath.Dir(path)}
		name = filepath.Base(path)
	}
	files, err := search.Find(name)
	if err != nil {
		return "", err
	}
	return files[0], nil
}

// rootOf returns ROOT for ROOT/lib/rdc/FILE and ROOT/lib/FILE.
func rootOf(path string) string {
	dir := filepath.Dir(path)
	if filepath.Base(dir) == "rdc" {
		dir = filepath.Dir(dir)
	}
	return filepath.Dir(dir)
}

func idLookupOf(library *dl.Library) idLookup {
	api, err := dl.Bind[struct {
		IDOf func(name string) uint32 `sym:"get_field_id_from_name"`
	}](library)
	if err != nil {
		return func(string) uint32 { return 0 }
	}
	return api.IDOf
}

// query returns the module's ids, or nil if it lacks the call.
func (m *module) query() ([]uint32, error) {
	if m.calls.Query == nil {
		return nil, nil
	}
	ids := new([maxQueried]uint32)
	var count uint32
	if result := m.calls.Query(ids, &count); result != statusOK {
		return nil, fmt.Errorf("%s answered %v", querySymbol, result)
	}
	if count > maxQueried {
		return nil, fmt.Errorf("%s listed %d fields, where %d is the most", querySymbol, count, maxQueried)
	}
	return ids[:count], nil
}

// summary tells an operator which library runs, and what it must do without.
func (m *module) summary(path string, hasSMI bool) string {
	notes := []string{path}
	if m.release.amd {
		notes[0] += " (ROCm " + m.release.name + ")"
		if !hasSMI && !m.release.byAgent {
			notes = append(notes, "it links no AMD SMI, so GPUs are numbered by address")
		}
	}
	for _, symbol := range m.calls.missing() {
		notes = append(notes, lacks(symbol).Error())
	}
	return strings.Join(notes, "; ")
}
