package topology

import (
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/device/pci"
	"github.com/rdcd/rdcd/internal/field"
)

const (
	// A GPU lowers its link at idle, so a link is judged only once a GPU behind it has been this busy for this long.
	busyPercent = 50
	busyFor     = 4 * time.Second
)

// PCIeLink is a link on the path of some GPU or NIC.
type PCIeLink struct {
	pci.Link
	// Devices are the GPUs and NIC ports behind it.
	Devices []*device.Slot
	// Read is set once the members below have been read.
	Read bool
	// Highest is the best that both ends support. Current is unknown while all behind it sleep.
	Current, Highest                 pci.Mode
	UpstreamErrors, DownstreamErrors pci.Errors
	// Degraded is the mode below Highest in which it last ran under load. It is zero
	// once the link is seen at its best.
	Degraded pci.Mode
}

// linksOf lists each link of a layout once, with what was last read of it.
func linksOf(layout *Layout, earlier []PCIeLink) (links []PCIeLink) {
	for _, slots := range [][]device.Slot{layout.GPUs, layout.NICs} {
		for i := range slots {
			for _, link := range layout.Position(slots[i].PCI).Links() {
				at := indexOfLink(links, link)
				if at < 0 {
					at = len(links)
					links = append(links, PCIeLink{Link: link})
					if before := indexOfLink(earlier, link); before >= 0 {
						links[at].Degraded = earlier[before].Degraded
						links[at].Highest = earlier[before].Highest
					}
				}
				links[at].Devices = append(links[at].Devices, &slots[i])
			}
		}
	}
	return links
}

// indexOfLink goes by the port, since the functions of one card share a link.
func indexOfLink(links []PCIeLink, link pci.Link) int {
	return slices.IndexFunc(links, func(l PCIeLink) bool { return l.Upstream == link.Upstream })
}

// trackLoad notes since when each GPU has been busy, and reports whether any is.
func (f *Fabric) trackLoad(now time.Time) bool {
	if f.loadWatch == nil {
		return false
	}
	f.loads = f.loadWatch.Latest(f.loads[:0])
	for _, r := range f.loads {
		if load, _ := r.Value.Number(); load < busyPercent {
			delete(f.busySince, r.Device.Key)
		} else if f.busySince[r.Device.Key].IsZero() {
			f.busySince[r.Device.Key] = now
		}
	}
	return len(f.busySince) > 0
}

var loadFields = []field.ID{field.Utilization}

// loaded returns the devices whose links should be at their best. Those are the GPUs that have
// been busy for a while, and the NICs with a port that is up.
func (f *Fabric) loaded(now time.Time) map[device.Address]bool {
	loaded := map[device.Address]bool{}
	for key, since := range f.busySince {
		loaded[key.PCI] = loaded[key.PCI] || now.Sub(since) >= busyFor
	}
	for _, nic := range f.NICs() {
		loaded[nic.PCI] = loaded[nic.PCI] || nic.State() == StateUp
	}
	return loaded
}

// readLinks returns a copy of the links with new readings.
func (f *Fabric) readLinks(links []PCIeLink, now time.Time) []PCIeLink {
	loaded := f.loaded(now)
	links = slices.Clone(links)
	for i := range links {
		l := &links[i]
		l.Read = true
		l.UpstreamErrors = f.bus.Errors(l.Upstream)
		l.DownstreamErrors = f.bus.Errors(l.Downstream)
		l.Current = pci.Mode{}
		if !slices.ContainsFunc(l.Devices, func(d *device.Slot) bool { return !d.Lost && !f.bus.Asleep(d.PCI) }) {
			continue
		}
		if !l.Highest.Known() {
			l.Highest = f.bus.Highest(l.Link)
		}
		l.Current = f.bus.Current(l.Link)
		switch {
		case !l.Current.Known() || !l.Highest.Known():
		case !l.Current.Below(l.Highest):
			l.Degraded = pci.Mode{}
		case slices.ContainsFunc(l.Devices, func(d *device.Slot) bool { return loaded[d.PCI] }):
			l.Degraded = l.Current
		}
	}
	return links
}

// Links returns the links of every GPU and NIC, as last read. Callers do not modify them.
func (f *Fabric) Links() []PCIeLink {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.links
}

// Path returns the links from the root port to a GPU or a NIC.
func (f *Fabric) Path(a device.Address) (path []PCIeLink) {
	links := f.Links()
	for _, link := range f.Layout().Position(a).Links() {
		if at := indexOfLink(links, link); at >= 0 {
			path = append(path, links[at])
		}
	}
	return path
}
