// Package rdma reads InfiniBand, RoCE and EFA ports from sysfs. It needs no privilege.
package rdma

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/sysfs"
	"github.com/rdcd/rdcd/internal/tick"
)

// Name is the name of this source.
const Name = "rdma"

const (
	// scanInterval is how often one directory is listed. Without a port, that is all that the source does.
	scanInterval = 10 * time.Second
	// identityAge is how long an unchanged list of devices is trusted. Firmware and interfaces change under the same name.
	identityAge = 5 * time.Minute
)

// Source finds and reads the RDMA ports of a host.
type Source struct {
	dir string
	// Only Run uses these.
	names      []string
	identified time.Time
	offBus     []string

	mu          sync.Mutex
	description source.Description
	ports       map[device.Key]*port
	findings    map[device.Key][]source.Finding
	changed     func()
}

// New returns a source for the host whose sys directory lies in hostRoot.
func New(hostRoot string) *Source {
	return &Source{
		dir: filepath.Join(cmp.Or(hostRoot, "/"), classDir), findings: map[device.Key][]source.Finding{}, changed: func() {},
		description: source.Description{Name: Name, Vendor: device.RDMA, Queues: source.Queues{PerGPU: true}},
	}
}

// Describe lists the ports, and what cannot be read of them.
func (s *Source) Describe() source.Description {
	s.mu.Lock()
	defer s.mu.Unlock()
	d := s.description
	for _, key := range slices.SortedFunc(maps.Keys(s.findings), device.Key.Compare) {
		d.Findings = append(d.Findings, s.findings[key]...)
	}
	return d
}

// Capabilities implements source.Component.
func (s *Source) Capabilities() source.Capabilities {
	return source.Capabilities{Source: s, Run: s.Run}
}

// Run follows the list of ports until ctx ends.
func (s *Source) Run(ctx context.Context, changed func()) {
	s.mu.Lock()
	s.changed = changed
	s.mu.Unlock()
	for range tick.Every(ctx, scanInterval) {
		if s.scan(ctx) {
			changed()
		}
	}
}

// scan reports whether the description has changed.
func (s *Source) scan(ctx context.Context) bool {
	names, err := sysfs.List(s.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.identified = time.Time{}
		// Ports that are known stay listed, since nothing says that they are gone.
		if len(s.names) > 0 {
			return false
		}
		return s.publish(source.InitFailed, err.Error(), nil)
	}
	if slices.Equal(names, s.names) && time.Since(s.identified) < identityAge {
		return false
	}
	ports, complete := s.identify(ctx, names)
	s.names = names
	s.identified = time.Time{}
	if complete {
		s.identified = time.Now()
	}
	if len(ports) == 0 {
		return s.publish(source.NotInstalled, "the node has no RDMA port", nil)
	}
	return s.publish(source.Ready, "", ports)
}

func (s *Source) publish(state source.State, detail string, devices []device.Device) (changed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.description
	s.description.State = state
	s.description.Detail = detail
	s.description.Devices = devices
	s.description.Fields = nil
	if state == source.Ready {
		s.description.Fields = field.NICIDs()
	}
	ports := map[device.Key]*port{}
	for _, d := range devices {
		p := s.ports[d.Key]
		if p == nil || p.Device != d {
			p = newPort(d, filepath.Join(s.dir, d.Name, "ports", strconv.Itoa(int(d.Port))))
		}
		ports[d.Key] = p
	}
	s.ports = ports
	maps.DeleteFunc(s.findings, func(key device.Key, _ []source.Finding) bool { return ports[key] == nil })
	return !before.Equal(s.description)
}

// Watch has nothing to prepare.
func (*Source) Watch(context.Context, []source.Pair) error { return nil }

// Unwatch has nothing to release.
func (*Source) Unwatch(context.Context, []source.Pair) error { return nil }

// Read implements source.Source.
func (s *Source) Read(ctx context.Context, pairs []source.Pair, dst []source.Sample) ([]source.Sample, error) {
	s.mu.Lock()
	ports := s.ports
	s.mu.Unlock()
	var read []*port
	for _, pair := range pairs {
		value := source.Absent(source.Lost, "")
		if p := ports[pair.Device]; p != nil {
			value = p.read(ctx, pair.Field)
			if !slices.Contains(read, p) {
				read = append(read, p)
			}
		}
		dst = append(dst, source.Sample{Pair: pair, Value: value})
	}
	for _, p := range read {
		s.noteFindings(p)
	}
	return dst, nil
}

func (s *Source) noteFindings(p *port) {
	findings := p.findings()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ports[p.Key] == p && !slices.Equal(findings, s.findings[p.Key]) {
		s.findings[p.Key] = findings
		s.changed()
	}
}
