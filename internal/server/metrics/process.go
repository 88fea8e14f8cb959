package metrics

import (
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// These are client_golang's series of a process. Its own collector works out the
// start time at each scrape, from a file that has a line for every core.
var (
	processCPU        = counter("process_cpu_seconds_total", "CPU time that the daemon has used, without its workers.")
	processResident   = gauge("process_resident_memory_bytes", "Resident memory of the daemon, without its workers.")
	processVirtual    = gauge("process_virtual_memory_bytes", "Address space that the daemon has mapped.")
	processMaxVirtual = gauge("process_virtual_memory_max_bytes", "Limit on the daemon's address space.")
	processFDs        = gauge("process_open_fds", "Descriptors that the daemon has open.")
	processMaxFDs     = gauge("process_max_fds", "Limit on the daemon's descriptors.")
	processStart      = gauge("process_start_time_seconds", "When the daemon started, as Unix time.")
	processReceived   = counter("process_network_receive_bytes_total", "IP bytes received in the daemon's network namespace.")
	processSent       = counter("process_network_transmit_bytes_total", "IP bytes sent in the daemon's network namespace.")
)

// process reads the daemon's own use. What cannot be read has no series.
type process struct {
	self    *procfs.Proc
	started float64
}

func (c *process) add(p *page) {
	var none labels
	for _, limit := range [...]struct {
		*metric
		resource int
	}{{processMaxFDs, unix.RLIMIT_NOFILE}, {processMaxVirtual, unix.RLIMIT_AS}} {
		var r unix.Rlimit
		if unix.Getrlimit(limit.resource, &r) == nil {
			p.add(limit.metric, &none, float64(r.Cur))
		}
	}
	if c.self == nil {
		self, err := procfs.Self()
		if err != nil {
			return
		}
		c.self = &self
	}
	if stat, err := c.self.Stat(); err == nil {
		p.add(processCPU, &none, stat.CPUTime())
		p.add(processResident, &none, float64(stat.ResidentMemory()))
		p.add(processVirtual, &none, float64(stat.VirtualMemory()))
		if c.started == 0 {
			c.started, _ = stat.StartTime() // the next scrape tries again
		}
	}
	if c.started != 0 {
		p.add(processStart, &none, c.started)
	}
	if n, err := c.self.FileDescriptorsLen(); err == nil {
		p.add(processFDs, &none, float64(n))
	}
	if net, err := c.self.Netstat(); err == nil && net.InOctets != nil && net.OutOctets != nil {
		p.add(processReceived, &none, *net.InOctets)
		p.add(processSent, &none, *net.OutOctets)
	}
}
