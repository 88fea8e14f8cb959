package daemon

import (
	"github.com/rdcd/rdcd/internal/device"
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
