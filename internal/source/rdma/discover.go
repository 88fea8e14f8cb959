package rdma

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/sysfs"
)

// classDir holds each RDMA device under its name, below a host root.
const classDir = "sys/class/infiniband"

var linkLayers = map[string]string{"InfiniBand": "infiniband", "Ethernet": "ethernet"}

// identify returns the ports of the named devices. It reports whether each device showed some.
func (s *Source) identify(ctx context.Context, names []string) (ports []device.Device, complete bool) {
	complete = true
	for _, name := range names {
		dir := filepath.Join(s.dir, name)
		if isVirtual(dir) {
			continue
		}
		address, err := device.ParseAddress(sysfs.LinkName(filepath.Join(dir, "device")))
		if err != nil || slices.ContainsFunc(ports, func(p device.Device) bool { return p.PCI == address }) {
			address = s.offBusAddress(name)
		}
		found := portsOf(ctx, dir, address)
		complete = complete && len(found) > 0
		ports = append(ports, found...)
	}
	return ports, complete
}

// isVirtual spots a host's virtual functions and subfunctions, and software devices.
// They come and go with workloads, and have no cable of their own. In a guest, a
// virtual function looks like any NIC.
func isVirtual(dir string) bool {
	target, _ := os.Readlink(dir) // it need not be a link
	_, err := os.Lstat(filepath.Join(dir, "device/sfnum"))
	return err == nil || sysfs.LinkName(filepath.Join(dir, "device/physfn")) != "" || strings.Contains(target, "/devices/virtual/")
}

// offBusAddress gives a name the same address for as long as the daemon runs.
func (s *Source) offBusAddress(name string) device.Address {
	at := slices.Index(s.offBus, name)
	if at < 0 {
		at = len(s.offBus)
		if at < device.MaxDevices { // the inventory reports that it is full
			s.offBus = append(s.offBus, name)
		}
	}
	return device.OffBus(uint16(at))
}

func portsOf(ctx context.Context, dir string, address device.Address) (ports []device.Device) {
	text := func(name ...string) string {
		content, _ := readText(ctx, filepath.Join(dir, filepath.Join(name...))) // which files exist depends on the driver
		return content
	}
	nic := device.NIC{Driver: sysfs.LinkName(filepath.Join(dir, "device/driver")), Model: text("hca_type"), Firmware: text("fw_ver")}
	id, _ := strconv.ParseUint(text("device/device"), 0, 16)
	numbers, _ := sysfs.List(filepath.Join(dir, "ports")) // the next scan tries again
	for _, number := range numbers {
		// Port 0 is that of a switch.
		n, err := strconv.ParseUint(number, 10, 8)
		if err != nil || n == 0 {
			continue
		}
		nic.LinkLayer = linkLayers[text("ports", number, "link_layer")]
		nic.Interface = text("ports", number, "gid_attrs/ndevs/0")
		ports = append(ports, device.Device{
			Key: device.NICPort(address, uint8(n)), Vendor: device.RDMA, Name: filepath.Base(dir), PCIDeviceID: uint16(id), NIC: nic,
		})
	}
	return ports
}

// CapturePatterns match the files that the source reads, below a host root.
func CapturePatterns() []string {
	var patterns []string
	for name := range strings.FieldsSeq(`hca_type fw_ver device/driver device/device device/physfn device/sfnum
		ports/*/state ports/*/phys_state ports/*/rate ports/*/link_layer ports/*/gid_attrs/ndevs/0 ports/*/counters/* ports/*/hw_counters/*`) {
		patterns = append(patterns, filepath.Join(classDir, "*", name))
	}
	return patterns
}
