package main

import (
	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source/levelzero"
	"github.com/rdcd/rdcd/internal/source/nvml"
)

// vendor is a source that finds and reads one maker's GPUs through a library, in a worker.
type vendor struct {
	name           string
	gpus           device.Vendor
	open           opener
	listsProcesses bool
}

// vendors has a row for each maker but AMD, whose GPUs need no library.
var vendors = []vendor{
	{name: nvml.Name, gpus: device.NVIDIA, open: configured(nvml.Open), listsProcesses: true},
	{name: levelzero.SysmanName, gpus: device.Intel, open: configured(levelzero.OpenSysman)},
}

// gpusOpenedBy names the maker whose GPUs a source's worker opens.
func gpusOpenedBy(source string) device.Vendor {
	for _, v := range vendors {
		if v.name == source {
			return v.gpus
		}
	}
	return device.AMD
}
