package daemon

import (
	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/doctor"
	"github.com/rdcd/rdcd/internal/source/levelzero"
	"github.com/rdcd/rdcd/internal/source/nvml"
)

// vendor is a source that finds and reads one vendor's GPUs through a library, in a worker.
type vendor struct {
	name string
	gpus device.Vendor
	open opener
}

// vendors has a row for each vendor but AMD, whose GPUs need no library.
var vendors = []vendor{
	{name: nvml.Name, gpus: device.NVIDIA, open: configured(nvml.Open)},
	{name: levelzero.SysmanName, gpus: device.Intel, open: configured(levelzero.OpenSysman)},
}

// requirements tell doctor what each vendor's GPUs need from the node.
var requirements = []doctor.Vendor{
	{
		Name: device.AMD, DeviceNodes: []string{"kfd", "dri/renderD*"}, CheckedNode: "/dev/kfd",
		NoDriverFix:          "run modprobe amdgpu, and look for amdgpu in dmesg",
		NoSourceFix:          "bind it to amdgpu, and check --disabled-sources",
		ProfilerNeedsPerfmon: true, Compiler: "comgr",
	},
	{
		Name: device.NVIDIA, DeviceNodes: []string{"nvidiactl", "nvidia[0-9]*"},
		NoDriverFix: "install NVIDIA's driver, and look for NVRM in dmesg",
		NoSourceFix: "install NVIDIA's driver with libnvidia-ml.so.1; give a container the GPU",
	},
	{
		Name: device.Intel, DeviceNodes: []string{"dri/renderD*"},
		NoDriverFix: "run modprobe xe or i915, and look in dmesg",
		NoSourceFix: "install the Level Zero loader and Intel's GPU driver for it",
	},
}
