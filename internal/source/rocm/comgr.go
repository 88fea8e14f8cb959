package rocm

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/probe"
)

// comgr is the part of libamd_comgr that describes it. A status of 0 is success.
type comgr struct {
	Version  func(major, minor *uintptr)             `sym:"amd_comgr_get_version"`
	ISACount func(count *uintptr) uint32             `sym:"amd_comgr_get_isa_count"`
	ISAName  func(index uintptr, name **byte) uint32 `sym:"amd_comgr_get_isa_name"`
}

// OpenComgr reports comgr's version and ISAs, with a finding for each
// architecture among the devices that it has no target of its own for.
func OpenComgr(c Config, devices []device.Device) source.Component {
	api, library := loadComgr(c)
	if api == nil {
		return probe.Report(library)
	}
	var major, minor uintptr
	api.Version(&major, &minor)
	library.Version = fmt.Sprintf("%d.%d", major, minor)
	isas, err := api.isas()
	if err != nil {
		return probe.Failed(library, err)
	}
	library.Facts = []source.Fact{listFact("isas", isas)}
	return probe.Report(library, checkArchitectures(library.Version, isas, devices)...)
}

func loadComgr(c Config) (*comgr, source.Library) {
	return loadCompiler[comgr](c, ComgrName, "libamd_comgr.so", "install ROCm's package comgr, or Debian's libamd-comgr2")
}

// isas fails as a whole, since a gap in the list would pass for a GPU without support.
func (c *comgr) isas() ([]string, error) {
	var count uintptr
	if status := c.ISACount(&count); status != 0 {
		return nil, fmt.Errorf("amd_comgr_get_isa_count failed with status %d", status)
	}
	if count > maxNames {
		return nil, fmt.Errorf("amd_comgr_get_isa_count: %d ISAs are more than any compiler has", count)
	}
	var isas []string
	for index := range count {
		var name *byte
		if status := c.ISAName(index, &name); status != 0 {
			return nil, fmt.Errorf("amd_comgr_get_isa_name failed with status %d for ISA %d", status, index)
		}
		isas = appendNew(isas, processor(unix.BytePtrToString(name)))
	}
	return isas, nil
}

// ComgrTargets returns the architectures that comgr compiles for, or nil if it cannot be asked.
func ComgrTargets(c Config) []string {
	api, _ := loadComgr(c)
	if api == nil {
		return nil
	}
	isas, _ := api.isas() // a failure gives nil
	return isas
}
