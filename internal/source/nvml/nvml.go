// Package nvml reads NVIDIA GPUs through libnvidia-ml, under the same fields
// and metric names as AMD's. It runs in a worker, and changes nothing on a GPU.
package nvml

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/dl"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/probe"
)

// Name is the name of this source.
const Name = "nvml"

const soname = "libnvidia-ml.so.1"

// containerDirs are where container platforms put the host's driver.
var containerDirs = dl.Search{"/usr/local/nvidia/lib64", "/run/nvidia/driver/usr/lib64", "/run/nvidia/driver/usr/lib/x86_64-linux-gnu", "/run/nvidia/driver/usr/lib/aarch64-linux-gnu"}

// DriverDirs is where the libraries of NVIDIA's driver are looked for.
func DriverDirs() dl.Search { return slices.Concat(dl.System(), containerDirs) }

// Config says where to find the library.
type Config struct {
	// Dirs, if any, are the only ones searched.
	Dirs []string
}

// Source reads NVML. It is used by one goroutine.
type Source struct {
	api         *api
	gpm         *gpmAPI // nil if the library lacks it
	description source.Description
	driver      string
	devices     map[device.Key]*nvmlDevice
	// known are the daemon's NVIDIA devices. Those that are hung must not be asked about.
	known          []device.Device
	scanned        time.Time
	readers        map[field.ID]reader
	absences       map[status]source.Value
	events         eventReader
	ring           []sample
	newSamples     []source.Sample
	processes      []processInfo
	processSamples []processSample
	query          *gpmQuery
}

// Open loads and starts NVML. Every failure is a state of the source that it returns.
func Open(c Config, _ []device.Device) source.Component {
	search := dl.Search(c.Dirs)
	if len(search) == 0 {
		search = DriverDirs()
	}
	calls, library, report := probe.Load[api](search, probe.Wanted{
		Name: Name, File: soname, IfMissing: "it comes with NVIDIA's driver", IfIncomplete: "install NVIDIA's driver 450 or later",
	})
	s := &Source{api: calls, devices: map[device.Key]*nvmlDevice{}, absences: map[status]source.Value{}}
	if calls != nil {
		s.start(library, &report)
	}
	s.description = source.Description(probe.Report(report))
	s.description.Vendor = device.NVIDIA
	if report.State == source.Ready {
		s.readers = readers()
		s.description.Fields = slices.Sorted(maps.Keys(s.readers))
		s.description.MinIntervals = minIntervals()
	}
	return s
}

// start initialises the library, and completes the report on it.
func (s *Source) start(library *dl.Library, report *source.Library) {
	if st := s.api.Init(); st != success {
		report.State = source.InitFailed
		report.Detail = strings.TrimSuffix("nvmlInit: "+s.api.ErrorString(st)+"; "+initFixes[st], "; ")
		return
	}
	s.driver = text(s.api.DriverVersion)
	report.Version = text(s.api.Version)
	report.Facts = []source.Fact{{Name: "driver", Value: s.driver}}
	// Without these the other fields are still served.
	s.gpm, _ = dl.Bind[gpmAPI](library)
	s.events.api, _ = dl.Bind[eventAPI](library)
}

// Describe reports what the last scan found.
func (s *Source) Describe() source.Description { return s.description }

// Capabilities implements source.Component.
func (s *Source) Capabilities() source.Capabilities {
	calls := source.Handlers{}
	source.ListProcesses.Handle(calls, s.Processes)
	source.GetTopology.Handle(calls, s.topology)
	return source.Capabilities{Source: s, Calls: calls, SetDevices: s.SetDevices, Start: s.scanIfDue, SendEventsTo: s.SendEventsTo}
}

// Watch has nothing to prepare.
func (*Source) Watch(context.Context, []source.Pair) error { return nil }

// Unwatch forgets earlier samples, so that a later watch gets no value that spans
// the time between the two.
func (s *Source) Unwatch(_ context.Context, pairs []source.Pair) error {
	for _, pair := range pairs {
		dev := s.devices[pair.Device]
		if _, isActivity := activities[pair.Field]; dev != nil && isActivity {
			dev.activity.taken = time.Time{}
		} else if dev != nil && pair.Field == field.Power {
			dev.power = powerReads{}
		}
	}
	return nil
}

// Read also takes in events and follows the devices, since all calls into the
// library come from one thread.
func (s *Source) Read(ctx context.Context, pairs []source.Pair, dst []source.Sample) ([]source.Sample, error) {
	s.scanIfDue(ctx)
	if s.description.State != source.Ready {
		return dst, errors.New(s.description.Detail)
	}
	source.ReportProgress(ctx, source.Progress{}) // the events are of no one GPU
	s.drainEvents()
	for _, dev := range s.devices {
		dev.cache = cache{}
	}
	var gpu device.Address
	for _, pair := range pairs {
		if pair.Device.PCI != gpu {
			gpu = pair.Device.PCI
			source.ReportProgress(ctx, source.Progress{GPU: gpu})
		}
		dev := s.devices[pair.Device]
		read := s.readers[pair.Field]
		value := source.Absent(source.Unsupported, "NVML does not list this device or field")
		if dev != nil && read != nil {
			if pair.Field == field.Power {
				var enough bool
				dst, enough = s.appendPowerRing(dst, pair, dev)
				if enough {
					continue
				}
			}
			value = read(s, dev)
		}
		dst = append(dst, source.Sample{Pair: pair, Value: value})
	}
	return dst, nil
}
