// Package fdinfo lists the processes on Intel's GPUs, and those that do graphics or
// video work on AMD's, from the DRM keys of /proc/PID/fdinfo.
//
// Finding the DRM descriptors among all others is the main cost. So a process is
// searched when it is new, and then at intervals that double. The descriptors that
// were found are read at every listing.
package fdinfo

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/sysfs"
)

const (
	minSearchInterval = 10 * time.Second
	maxSearchInterval = 5 * time.Minute
)

// Scanner remembers descriptors and counters between listings. It is used by one goroutine.
type Scanner struct {
	proc     string
	searched time.Time
	pids     map[int]*process
	read     time.Time
	clients  map[clientID]usage
}

type process struct {
	nextSearch time.Time
	interval   time.Duration
	// nodes maps each DRM descriptor to its device node, such as renderD128.
	nodes  map[string]string
	denied bool
}

// New returns a scanner of a proc directory.
func New(proc string) *Scanner { return &Scanner{proc: proc} }

// Denied reports whether some process's descriptors may not be read.
func (s *Scanner) Denied() bool {
	for _, p := range s.pids {
		if p.denied {
			return true
		}
	}
	return false
}

// Processes lists those that have given work to one of the devices. A utilisation
// is that of the busiest class of engines since the last call.
func (s *Scanner) Processes(devices []device.Device) []source.Process {
	if !slices.ContainsFunc(devices, func(d device.Device) bool { return d.Vendor == device.AMD || d.Vendor == device.Intel }) {
		return nil
	}
	now := time.Now()
	if now.Sub(s.searched) >= minSearchInterval {
		s.search(now)
	}
	var holders []int
	for pid, p := range s.pids {
		if len(p.nodes) > 0 {
			holders = append(holders, pid)
		}
	}
	slices.Sort(holders)
	l := listing{devices: devices, earlier: s.clients, current: map[clientID]usage{}, elapsed: now.Sub(s.read)}
	var all []source.Process
	for _, pid := range holders {
		all = append(all, l.usesOf(filepath.Join(s.proc, strconv.Itoa(pid)), pid, s.pids[pid].nodes)...)
	}
	s.clients = l.current
	s.read = now
	return all
}

func (s *Scanner) search(now time.Time) {
	s.searched = now
	names, _ := sysfs.List(s.proc) // without it there is no process to list
	alive := make(map[int]*process, len(names))
	for _, name := range names {
		pid, err := strconv.Atoi(name)
		if err != nil {
			continue
		}
		p := s.pids[pid]
		if p == nil {
			p = new(process)
		}
		alive[pid] = p
		if !now.Before(p.nextSearch) {
			p.findNodes(filepath.Join(s.proc, name, "fd"))
			p.interval = min(max(2*p.interval, minSearchInterval), maxSearchInterval)
			p.nextSearch = now.Add(p.interval)
		}
	}
	s.pids = alive
}

func (p *process) findNodes(dir string) {
	p.nodes = nil
	descriptors, err := sysfs.List(dir)
	for _, fd := range descriptors {
		var target string
		target, err = os.Readlink(filepath.Join(dir, fd))
		if errors.Is(err, fs.ErrPermission) {
			break
		}
		if node, ok := strings.CutPrefix(target, "/dev/dri/"); ok {
			if p.nodes == nil {
				p.nodes = map[string]string{}
			}
			p.nodes[fd] = node
		}
	}
	p.denied = errors.Is(err, fs.ErrPermission)
}

// listing is the state of one call of Processes.
type listing struct {
	devices          []device.Device
	earlier, current map[clientID]usage
	elapsed          time.Duration
}

// usesOf adds up a process's clients on each device. A client that an earlier process shares is left to that one.
func (l *listing) usesOf(dir string, pid int, nodes map[string]string) []source.Process {
	byDevice := map[device.Key]source.Process{}
	busy := map[device.Key]map[string]float64{}
	for fd, node := range nodes {
		text, _ := sysfs.ReadText(filepath.Join(dir, "fdinfo", fd)) // it may have been closed
		u, ok := parse(text)
		if _, counted := l.current[u.client]; !ok || counted {
			continue
		}
		shares, measured := l.advance(u)
		key, ok := l.deviceOf(u.client.gpu, node)
		if !ok || !u.hasWorked() {
			continue
		}
		if busy[key] == nil {
			busy[key] = map[string]float64{}
		}
		p := byDevice[key]
		p.Device = key
		p.PID = pid
		p.MemoryBytes += u.memoryBytes
		p.HasMemory = p.HasMemory || u.hasMemory
		if measured {
			p.UtilizationMethod = source.UtilizationMeasured
		}
		for name, share := range shares {
			busy[key][name] += share
			p.Utilization = min(1, max(p.Utilization, busy[key][name]))
		}
		byDevice[key] = p
	}
	return slices.SortedFunc(maps.Values(byDevice), func(a, b source.Process) int { return a.Device.Compare(b.Device) })
}

// advance records a reading, and returns each engine's busy share since the last one, if there was one.
func (l *listing) advance(u usage) (map[string]float64, bool) {
	l.current[u.client] = u
	earlier, ok := l.earlier[u.client]
	if !ok {
		return nil, false
	}
	shares := map[string]float64{}
	for name, e := range u.engines {
		before := earlier.engines[name]
		e.busy = max(e.busy, before.busy) // a counter may step back for a while
		u.engines[name] = e
		span := float64(l.elapsed)
		if e.totalCycles > 0 {
			span = float64(e.totalCycles) - float64(before.totalCycles)
		}
		if span > 0 {
			shares[name] = float64(e.busy-before.busy) / span / float64(max(e.capacity, 1))
		}
	}
	return shares, true
}

// deviceOf prefers the partition that has the render node.
func (l *listing) deviceOf(gpu device.Address, node string) (device.Key, bool) {
	for _, d := range l.devices {
		if d.RenderMinor.Known && d.PCI == gpu && node == "renderD"+strconv.Itoa(int(d.RenderMinor.Value)) {
			return d.Key, true
		}
	}
	return device.GPU(gpu), device.Contains(l.devices, device.GPU(gpu))
}
