package pci

import (
	"context"
	"encoding/binary"
	"path/filepath"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/sysfs"
)

// Redirects reports whether ACS makes a switch's port send peer-to-peer traffic up to the CPU.
// That is known only with CAP_SYS_ADMIN, without which the configuration space is cut short.
func (t Tree) Redirects(port device.Address) (redirects, known bool) {
	ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
	defer cancel()
	config, _ := sysfs.ReadFileContext(ctx, filepath.Join(t.function(port).dir, "config")) // what is missing is unknown
	return acsRedirects(config)
}

func acsRedirects(config []byte) (redirects, known bool) {
	const (
		firstExtended      = 0x100 // where the list of extended capabilities begins
		acsID              = 0x000d
		controlOffset      = 6
		requestRedirect    = 1 << 2
		completionRedirect = 1 << 3
	)
	at := firstExtended
	// A list that is longer than this has a loop.
	for range len(config) / 4 {
		if at < firstExtended || at+controlOffset+2 > len(config) {
			break
		}
		header := binary.LittleEndian.Uint32(config[at:])
		if header&0xffff == acsID {
			return binary.LittleEndian.Uint16(config[at+controlOffset:])&(requestRedirect|completionRedirect) != 0, true
		}
		at = int(header>>20) &^ 3
		if at == 0 {
			return false, true
		}
	}
	return false, false
}

// IOMMU is how the IOMMU treats a device's DMA.
type IOMMU string

// The modes of the IOMMU.
const (
	IOMMUUnknown     IOMMU = "unknown"
	IOMMUOff         IOMMU = "off"
	IOMMUPassthrough IOMMU = "passthrough"
	IOMMURemapping   IOMMU = "remapping"
)

// IOMMU returns the mode of a device.
func (t Tree) IOMMU(a device.Address) IOMMU {
	f := t.function(a)
	if f.linkName("iommu_group") == "" {
		return IOMMUOff
	}
	switch f.text("iommu_group/type") {
	case "identity":
		return IOMMUPassthrough
	case "DMA", "DMA-FQ":
		return IOMMURemapping
	default:
		return IOMMUUnknown
	}
}

// CapturePatterns match the files that a Tree reads for a device, below the host root. They leave
// out the configuration space, which holds serial numbers, and whatever would wake the device.
func (t Tree) CapturePatterns(a device.Address) (patterns []string) {
	p, _ := t.Locate(a)
	if !p.Known() {
		return nil
	}
	names := []string{"vendor", "device", "numa_node", "aer_dev_*"}
	if !t.Asleep(a) {
		names = append(names, "max_link_*", "current_link_*")
	}
	for _, name := range names {
		for _, f := range append(p.Bridges, a) {
			patterns = append(patterns, filepath.Join(DevicesDir, f.String(), name))
		}
	}
	return append(patterns, filepath.Join(DevicesDir, a.String(), "iommu_group/type"))
}
