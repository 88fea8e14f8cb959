package module

import (
	"fmt"
	"math"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/dl"
)

// maxHandles is as many sockets, or processors of one, as a gpu_index can name.
const maxHandles = 1023

// smi holds the calls of AMD SMI. A status of 0 is success.
type smi struct {
	Init       func(flags uint64) uint32                                 `sym:"amdsmi_init"`
	Sockets    func(count *uint32, list *uintptr) uint32                 `sym:"amdsmi_get_socket_handles,optional"`
	Processors func(socket uintptr, count *uint32, list *uintptr) uint32 `sym:"amdsmi_get_processor_handles,optional"`
	BDF        func(processor uintptr, id *uint64) uint32                `sym:"amdsmi_get_gpu_bdf_id,optional"`
	KFD        func(processor uintptr, info *kfdInfo) uint32             `sym:"amdsmi_get_gpu_kfd_info,optional"`
}

// kfdInfo mirrors amdsmi_kfd_info_t, with room for it to grow.
type kfdInfo struct {
	GPUID     uint64
	Node      uint32
	Partition uint32
	_         [240]byte
}

// processor is a GPU or partition as AMD SMI sees it.
type processor struct {
	address   device.Address
	addressed bool
	partition int32
	gpuID     uint32 // 0 if unknown
	// unmapped is set from the first processor whose KFD id cannot be read,
	// where the module gives up building its own table.
	unmapped bool
}

// startSMI initialises the copy of AMD SMI that a module links, which the
// module expects of its host, and lists each socket's processors. The list is
// nil if there is no AMD SMI to ask.
func startSMI(library *dl.Library) ([][]processor, error) {
	const amdGPUs = 2
	api, _ := dl.Bind[smi](library)
	if api == nil {
		return nil, nil
	}
	if code := api.Init(amdGPUs); code != 0 {
		return nil, fmt.Errorf("amdsmi_init failed with status %d; check that the amdgpu driver is loaded, and that /dev/kfd and /dev/dri can be opened", code)
	}
	if api.Sockets == nil || api.Processors == nil || api.BDF == nil {
		return nil, nil
	}
	sockets, err := handles("amdsmi_get_socket_handles", api.Sockets)
	if err != nil {
		return nil, err
	}
	all := make([][]processor, len(sockets))
	unmapped := false
	for i, socket := range sockets {
		list, err := handles("amdsmi_get_processor_handles", func(n *uint32, l *uintptr) uint32 { return api.Processors(socket, n, l) })
		if err != nil {
			break // so does the module
		}
		for _, handle := range list {
			p := api.describe(handle)
			unmapped = unmapped || p.unmapped
			p.unmapped = unmapped
			all[i] = append(all[i], p)
		}
	}
	return all, nil
}

// handles asks for a count, and then for that many.
func handles(call string, list func(count *uint32, list *uintptr) uint32) ([]uintptr, error) {
	var count uint32
	all := make([]uintptr, maxHandles)
	code := list(&count, nil)
	if code == 0 && count > 0 && count <= maxHandles {
		code = list(&count, &all[0])
	}
	if code != 0 || count > maxHandles {
		return nil, fmt.Errorf("%s failed with status %d and a count of %d", call, code, count)
	}
	return all[:count], nil
}

func (api *smi) describe(handle uintptr) (p processor) {
	var id uint64
	p.addressed = api.BDF(handle, &id) == 0
	if p.addressed {
		p.address = device.Address{Domain: uint32(id >> 32), Bus: uint8(id >> 8), Device: uint8(id>>3) & 0x1f, Function: uint8(id) & 7}
		p.partition = int32(id>>28) & 0xf
	}
	if api.KFD != nil {
		var info kfdInfo
		p.unmapped = api.KFD(handle, &info) != 0
		if !p.unmapped && info.GPUID < math.MaxUint32 {
			p.gpuID = uint32(info.GPUID)
		}
	}
	return p
}
