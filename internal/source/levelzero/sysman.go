package levelzero

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/dl"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/probe"
)

// Source reads Sysman. It is used by one goroutine.
type Source struct {
	api         *sysmanAPI
	description source.Description
	gpus        map[device.Key]*sysmanGPU
	// served holds the pairs that have had a value.
	served     map[source.Pair]bool
	privileged bool
}

// sysmanGPU is a GPU with its parts.
type sysmanGPU struct {
	device.Device
	handle                                     handle
	tiles                                      uint32
	hasParts                                   bool
	domains, sensors, clocks, modules, engines partList
}

// OpenSysman loads and starts Sysman. Every failure is a state of the source
// that it returns, and a node without an Intel GPU is NotInstalled.
func OpenSysman(c Config, _ []device.Device) source.Component {
	l, library := load(c, SysmanName)
	if l == nil {
		return probe.Report(library)
	}
	api, err := dl.Bind[sysmanAPI](l.library)
	if err != nil {
		_ = l.library.Close() // the missing symbols are the error to report
		library.State = source.NoEntryPoint
		library.Detail = err.Error() + "; " + installAdvice
		return probe.Report(library)
	}
	handles, route, err := api.start(l)
	library.Version = l.version()
	if err != nil {
		return failed(library, err)
	}
	s := &Source{api: api, gpus: map[device.Key]*sysmanGPU{}, served: map[source.Pair]bool{}, privileged: dl.HasCapability(unix.CAP_PERFMON) || dl.HasCapability(unix.CAP_SYS_ADMIN)}
	findings := s.scan(handles)
	if len(s.gpus) == 0 {
		report := probe.Report(library)
		report.State = source.NotInstalled
		report.Detail = noDevice
		report.Findings = findings
		return report
	}
	library.Facts = []source.Fact{{Name: "started_by", Value: route}}
	s.description = source.Description(probe.Report(library))
	s.description.Vendor = device.Intel
	s.description.Findings = findings
	s.description.Fields = slices.AppendSeq(slices.Collect(maps.Keys(readers)), maps.Keys(identities))
	slices.Sort(s.description.Fields)
	for _, key := range slices.SortedFunc(maps.Keys(s.gpus), device.Key.Compare) {
		s.description.Devices = append(s.description.Devices, s.gpus[key].Device)
	}
	return s
}

// start returns Sysman's devices, and names the way in which it got them.
func (a *sysmanAPI) start(l *loader) (devices []handle, route string, err error) {
	var refusal error
	if a.Init != nil && a.Drivers != nil && a.Devices != nil {
		r := a.Init(0)
		if r == success {
			drivers, _ := list(0, a.Drivers)
			devices, refusal = devicesOf(drivers, a.Devices, "zesDeviceGet")
			if len(devices) > 0 {
				return devices, "zesInit", nil
			}
		} else if r.reason() != source.Unsupported {
			refusal = r.of("zesInit")
		}
	}
	// A new loader may have an old driver behind it, so this is always worth a try.
	const variable = "ZES_ENABLE_SYSMAN"
	_ = os.Setenv(variable, "1")
	drivers, err := l.startDrivers()
	if err == nil {
		devices, err = devicesOf(drivers, l.api.Devices, "zeDeviceGet")
	}
	if len(devices) > 0 {
		return devices, variable, nil
	}
	return nil, "", cmp.Or(refusal, err)
}

// devicesOf lists what the drivers that answer have, and gives the first failure too.
func devicesOf(drivers []handle, list enumerator, call string) (devices []handle, err error) {
	for _, driver := range drivers {
		some, r := listOf(driver, 0, list)
		devices = append(devices, some...)
		err = cmp.Or(err, r.of(call))
	}
	return devices, err
}

// scan is done once: Level Zero's devices are fixed for the life of a process.
func (s *Source) scan(handles []handle) (findings []source.Finding) {
	for _, h := range handles {
		if err := s.add(h); err != nil {
			findings = append(findings, unidentified(err))
		}
	}
	return findings
}

func (s *Source) add(h handle) error {
	a := s.api
	p := sysmanProperties{Type: typeSysmanDevice, Core: deviceProperties{Type: typeDevice}}
	pci := pciProperties{Type: typeSysmanPCI}
	if err := a.Properties(h, &p).of("zesDeviceGetProperties"); err != nil {
		return err
	}
	// After zesInit some drivers leave the core properties blank.
	if p.Core.VendorID != 0 && !p.Core.isIntelGPU() {
		return nil
	}
	if err := a.PCI(h, &pci).of("zesDevicePciGetProperties"); err != nil {
		return err
	}
	d, err := p.Core.identify(&pci)
	if err != nil || s.gpus[d.Key] != nil {
		return err
	}
	d.Name = cmp.Or(d.Name, text(p.Model[:]))
	d.Serial = text(p.Serial[:])
	d.PartNumber = text(p.Board[:])
	d.Driver = text(p.Driver[:])
	s.gpus[d.Key] = &sysmanGPU{Device: d, handle: h, tiles: p.Tiles}
	return nil
}

// SetDevices takes the daemon's devices, to learn which are hung.
func (s *Source) SetDevices(devices []device.Device) {
	for _, d := range devices {
		if g := s.gpus[d.Key]; g != nil {
			g.Hung = d.Hung
		}
	}
}

// findParts asks each GPU for its parts, once, unless it is hung.
func (s *Source) findParts(ctx context.Context) {
	a := s.api
	for i, d := range s.description.Devices {
		g := s.gpus[d.Key]
		if g.Hung || g.hasParts {
			continue
		}
		source.ReportProgress(ctx, source.Progress{GPU: g.PCI})
		g.domains = a.widestDomains(enumerate(g.handle, a.PowerDomains, a.describeDomain), g.tiles)
		g.sensors = enumerate(g.handle, a.Sensors, describeBy(a.SensorProperties, typeSensor))
		g.clocks = enumerate(g.handle, a.Clocks, describeBy(a.ClockProperties, typeClock))
		g.modules = enumerate(g.handle, a.Modules, a.describeMemory)
		g.engines = enumerate(g.handle, a.Engines, describeBy(a.EngineProperties, typeEngine))
		g.hasParts = true
		if total := readers[field.MemoryTotal].value(s, g); total.Present() {
			s.description.Devices = slices.Clone(s.description.Devices)
			s.description.Devices[i].MemoryBytes = uint64(total.Int())
		}
	}
}

// Describe reports what Sysman had at its start.
func (s *Source) Describe() source.Description { return s.description }

// Watch has nothing to prepare.
func (*Source) Watch(context.Context, []source.Pair) error { return nil }

// Unwatch forgets earlier readings, so that no rate spans the time between two watches.
func (s *Source) Unwatch(_ context.Context, pairs []source.Pair) error {
	for _, pair := range pairs {
		if g, r := s.gpus[pair.Device], readers[pair.Field]; g != nil && r.rate {
			for _, p := range r.parts(g).parts {
				p.rateMeter.reset()
			}
		}
	}
	return nil
}

// Read asks Sysman for each pair.
func (s *Source) Read(ctx context.Context, pairs []source.Pair, dst []source.Sample) ([]source.Sample, error) {
	if s.description.State != source.Ready {
		return dst, errors.New(s.description.Detail)
	}
	s.findParts(ctx)
	for _, pair := range pairs {
		source.ReportProgress(ctx, source.Progress{GPU: pair.Device.PCI})
		dst = append(dst, source.Sample{Pair: pair, Value: s.read(pair)})
	}
	return dst, nil
}

func (s *Source) read(pair source.Pair) source.Value {
	g := s.gpus[pair.Device]
	if identity := identities[pair.Field]; g != nil && identity != nil {
		return identity(g)
	}
	r, offered := readers[pair.Field]
	if g == nil || !offered {
		return source.Absent(source.Unsupported, "Sysman does not list this device or field")
	}
	v := r.value(s, g)
	if v.Present() {
		s.served[pair] = true
	} else if v.Reason() == source.Lost && s.served[pair] {
		// Only a new process gets new handles. One that finds the GPU lost from
		// its start stays up, for the sake of the other GPUs.
		s.description.State = source.InitFailed
		s.description.Detail = pair.Device.String() + " was lost; Sysman starts anew"
	}
	return v
}

// Capabilities implements source.Component.
func (s *Source) Capabilities() source.Capabilities {
	return source.Capabilities{Source: s, SetDevices: s.SetDevices, Start: s.findParts}
}
