package amdgpu

import (
	"path"

	"github.com/rdcd/rdcd/internal/device/pci"
	"github.com/rdcd/rdcd/internal/sysfs"
)

// A capture lists its files by name, never by a bare wildcard in a GPU's own
// directory: reading xgmi_error clears it, and reading pcie_bw takes a second.
var (
	hostFiles = []string{
		"sys/bus/pci/devices", "proc/sys/kernel/osrelease", "usr/share/libdrm/amdgpu.ids",
		"sys/module/amdgpu/version", "sys/module/amdgpu/srcversion", "sys/module/amdgpu/initstate", "sys/module/amdgpu/parameters/*",
	}
	topologyFiles = []string{
		"generation_id", "system_properties", "nodes/*/properties", "nodes/*/gpu_id", "nodes/*/name",
		"nodes/*/mem_banks/*/properties", "nodes/*/io_links/*/properties", "nodes/*/p2p_links/*/properties",
	}
	passiveFiles = []string{
		"driver", "uevent", "class", "vendor", "device", "revision", "subsystem_vendor", "subsystem_device", "numa_node", "local_cpulist",
		"product_name", "product_number", "serial_number", "unique_id", "vbios_version", "fw_version/*", "mem_info_*", "aer_dev_*",
		"power/control", "power/runtime_status", "power/autosuspend_delay_ms", "drm/card*", "drm/renderD*",
		"xgmi_hive_info/xgmi_hive_id", "xgmi_device_id", "xgmi_physical_id",
	}
	wakingFiles = []string{
		"gpu_metrics", "*_busy_percent", "current_*_partition", "available_*_partition", "current_link_*", "max_link_*", "pcie_replay_count",
		"hwmon/hwmon*/name", "hwmon/hwmon*/temp*", "hwmon/hwmon*/power[0-9]*", "hwmon/hwmon*/energy*", "hwmon/hwmon*/freq*",
		"hwmon/hwmon*/in[0-9]*", "hwmon/hwmon*/fan*", "hwmon/hwmon*/pwm*",
		"ras/features", "ras/*_err_count", "ras/aca_*", "ras/event_state", "ras/gpu_vram_bad_pages", "ras/version", "ras/schema",
		"pp_*", "power_dpm_force_performance_level", "xgmi_port_num", "xgmi_num_hops", "xgmi_num_links", "xcp/xcp_metrics",
	}
)

// CaptureSet names files that one goroutine can copy in turn, by patterns as
// path.Match takes them. A directory that matches is wanted without its contents.
type CaptureSet struct {
	// Dir is relative to the host root, and the patterns are relative to it.
	Dir     string
	Passive []string
	// Waking files touch the hardware. Read each only if Asleep has just returned false.
	Waking []string
}

// CaptureSets lists all that this source reads below a host root, pcie_bw
// aside, and what else explains a GPU's behaviour.
func CaptureSets(root string) ([]CaptureSet, error) {
	addresses, err := pci.BoundTo(root, Name)
	sets := []CaptureSet{{Passive: hostFiles}, {Dir: "sys/class/kfd/kfd/topology", Passive: topologyFiles}}
	for _, a := range addresses {
		sets = append(sets,
			CaptureSet{Dir: "sys/bus/pci/drivers/amdgpu", Passive: []string{a.String()}},
			CaptureSet{Dir: path.Join(pci.DevicesDir, a.String()), Passive: passiveFiles, Waking: wakingFiles})
	}
	return sets, err
}

// Asleep reports whether the PCI device in a directory is suspended. It is also true
// if the power state cannot be read.
func Asleep(dir string) bool {
	t := sysfs.NewTree(dir)
	defer t.Close()
	t.Begin()
	return isAsleep(t.Root().Sub("power"), true)
}
