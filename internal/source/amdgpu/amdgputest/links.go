package amdgputest

import (
	"fmt"
	"path/filepath"
)

// PowerCaps returns the bounds of an MI300X's cap: 0 to 750 W, and 750 W by default.
func PowerCaps() Files {
	return Files{Hwmon + "power1_cap_min": "0\n", Hwmon + "power1_cap_max": "750000000\n", Hwmon + "power1_cap_default": "750000000\n"}
}

// JoinByXGMI links the GPUs' present KFD nodes to one CPU by PCIe, and to each
// other by XGMI of 50000 MB/s.
func (h *Host) JoinByXGMI(gpus ...*GPU) {
	h.t.Helper()
	var nodes []string
	for _, g := range gpus {
		nodes = append(nodes, g.nodes...)
	}
	const link = "type %d\nnode_from %s\nnode_to %s\nweight %d\nmin_bandwidth %d\nmax_bandwidth %d\nflags 1\n"
	for _, from := range nodes {
		for i, to := range nodes {
			properties := fmt.Sprintf(link, 11, filepath.Base(from), filepath.Base(to), 15, 50000, 50000)
			if to == from {
				properties = fmt.Sprintf(link, 2, filepath.Base(from), "0", 20, 312, 64000)
			}
			h.Write(fmt.Sprintf("%s/io_links/%d/properties", from, i), properties)
		}
	}
}
