package levelzero

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/probe"
)

// gpu is a device with the handles that reach it.
type gpu struct {
	device.Device
	driver, handle handle
}

// Open asks the loader once for its GPUs, versions and capabilities.
func Open(c Config, _ []device.Device) source.Component {
	l, library := load(c, Name)
	if l == nil {
		return probe.Report(library)
	}
	drivers, err := l.startDrivers()
	library.Version = l.version()
	if err != nil {
		return failed(library, err)
	}
	gpus, findings := l.gpus(drivers)
	library.Facts = l.facts(drivers, gpus)

	report := probe.Report(library)
	report.Vendor = device.Intel
	report.Findings = findings
	for _, g := range gpus {
		report.Devices = append(report.Devices, g.Device)
		if c.Active {
			report.Findings = append(report.Findings, l.testAllocation(g))
		}
	}
	if len(gpus)+len(findings) == 0 {
		report.Detail = noDevice
	}
	return report
}

// gpus lists Intel's GPUs in address order, each once however many drivers or tiles show it.
func (l *loader) gpus(drivers []handle) (gpus []gpu, findings []source.Finding) {
	for _, driver := range drivers {
		handles, r := listOf(driver, 0, l.api.Devices)
		if r != success {
			findings = append(findings, unidentified(r.of("zeDeviceGet")))
		}
		for _, h := range handles {
			d, err := l.describe(h)
			if err != nil {
				findings = append(findings, unidentified(err))
			} else if d.Vendor == device.Intel && !slices.ContainsFunc(gpus, func(g gpu) bool { return g.Key == d.Key }) {
				gpus = append(gpus, gpu{d, driver, h})
			}
		}
	}
	slices.SortFunc(gpus, func(a, b gpu) int { return a.Compare(b.Key) })
	return gpus, findings
}

// describe gives the zero Device for what is not an Intel GPU.
func (l *loader) describe(h handle) (device.Device, error) {
	p := deviceProperties{Type: typeDevice}
	pci := pciProperties{Type: typePCI}
	if err := l.api.DeviceProperties(h, &p).of("zeDeviceGetProperties"); err != nil || !p.isIntelGPU() {
		return device.Device{}, err
	}
	if l.api.PCI == nil {
		return device.Device{}, errors.New("the loader lacks zeDevicePciGetPropertiesExt")
	}
	if err := l.api.PCI(h, &pci).of("zeDevicePciGetPropertiesExt"); err != nil {
		return device.Device{}, err
	}
	d, err := p.identify(&pci)
	// What an integrated GPU calls its memory is the host's.
	if p.Flags&(integrated|subdevice) == 0 {
		memories, _ := listOf(h, memoryProperties{Type: typeMemory}, l.api.Memories)
		for _, m := range memories {
			d.MemoryBytes += m.Size
		}
	}
	return d, err
}

// facts describes the drivers. A fact lists the distinct answers of all of them.
func (l *loader) facts(drivers []handle, gpus []gpu) (facts []source.Fact) {
	answers := map[string][]string{}
	note := func(name, value string) {
		if !slices.Contains(answers[name], value) {
			answers[name] = append(answers[name], value)
		}
	}
	for _, driver := range drivers {
		if p := (driverProperties{Type: typeDriver}); l.api.DriverProperties != nil && l.api.DriverProperties(driver, &p) == success {
			note("driver", strconv.FormatUint(uint64(p.Version), 10))
		}
		if v := packedVersion(0); l.api.APIVersion != nil && l.api.APIVersion(driver, &v) == success {
			note("api", v.String())
		}
		extensions, _ := listOf(driver, extension{}, l.api.Extensions)
		for _, e := range extensions {
			note("extensions", text(e.Name[:]))
		}
	}
	for _, g := range gpus {
		if p := (moduleProperties{Type: typeModule}); l.api.ModuleProperties(g.handle, &p) == success && p.SPIRV != 0 {
			note("spirv", p.SPIRV.String())
		}
	}
	for _, name := range []string{"driver", "api", "spirv", "extensions"} {
		if values := answers[name]; values != nil {
			facts = append(facts, source.Fact{Name: name, Value: strings.Join(values, ",")})
		}
	}
	return append(facts, l.rtasFacts(drivers)...)
}

func (l *loader) rtasFacts(drivers []handle) []source.Fact {
	err := errors.New("no driver")
	for _, driver := range drivers {
		if err = l.checkRTAS(driver); err == nil {
			return []source.Fact{{Name: "rtas", Value: "available"}}
		}
	}
	return []source.Fact{{Name: "rtas", Value: "unavailable"}, {Name: "rtas_detail", Value: err.Error()}}
}
