// Package levelzero finds Intel GPUs through the Level Zero loader, and reads
// them through its Sysman calls. It runs in a worker.
package levelzero

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/internal/dl"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/probe"
)

// The names of the two sources.
const (
	Name       = "levelzero"
	SysmanName = "sysman"
)

const (
	installAdvice = "install the Level Zero loader, which is the package libze1 or level-zero"
	noDevice      = "no device: an Intel GPU needs its driver libze_intel_gpu.so.1, and access to /dev/dri/renderD*"
)

// Config says where to find the loader, and how much to ask of it.
type Config struct {
	// Dirs, if any, are the only ones searched.
	Dirs []string
	// Active makes Open allocate and free a little memory on each GPU.
	Active bool
}

var errNotStarted = errors.New("a Level Zero call came before zeInit")

// loader is an open libze_loader. Its methods may be called concurrently.
type loader struct {
	library *dl.Library
	api     *api

	mu      sync.Mutex
	started bool
	// probed holds the lasting answers of RTAS probes, by driver.
	probed map[handle]error
	rtas   *rtasAPI
}

// load opens and binds the loader. On failure it is nil, and nothing stays open.
func load(c Config, name string) (*loader, source.Library) {
	prepareEnvironment()
	search := dl.Search(c.Dirs)
	if len(search) == 0 {
		search = dl.System()
	}
	core, library, report := probe.Load[api](search, probe.Wanted{
		Name: name, File: "libze_loader.so", IfMissing: "for Intel GPUs, " + installAdvice, IfIncomplete: installAdvice,
	})
	if core == nil {
		return nil, report
	}
	return &loader{library: library, api: core, probed: map[handle]error{}}, report
}

// prepareEnvironment makes the driver show each real GPU, once and whole.
func prepareEnvironment() {
	for _, name := range []string{"ZE_AFFINITY_MASK", "ZE_ENABLE_NULL_DRIVER", "ZEL_DRIVERS_ORDER", "ZES_ENABLE_SYSMAN"} {
		_ = os.Unsetenv(name)
	}
	// By default each tile of a GPU passes for a device.
	_ = os.Setenv("ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE")
}

// start calls zeInit until it has succeeded once.
func (l *loader) start() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.started {
		return nil
	}
	err := l.api.Init(gpusOnly).of("zeInit")
	l.started = err == nil
	return err
}

// drivers gives the handles that every other call needs, and so guards them all.
func (l *loader) drivers() ([]handle, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.started {
		return nil, errNotStarted
	}
	drivers, r := list(0, l.api.Drivers)
	return drivers, r.of("zeDriverGet")
}

// startDrivers starts the loader. A node without a driver or GPU is no error.
func (l *loader) startDrivers() (drivers []handle, err error) {
	if err = l.start(); err == nil {
		drivers, err = l.drivers()
	}
	if isResult(err, uninitialized) {
		return nil, nil
	}
	return drivers, err
}

func isResult(err error, r result) bool {
	failure, ok := errors.AsType[*callError](err)
	return ok && failure.result == r
}

// version asks the loader, which if old answers only after zeInit. Failing that, it
// takes the version from the file's name.
func (l *loader) version() string {
	var count uintptr
	if l.api.Components != nil && l.api.Components(&count, nil) == success && count > 0 && count <= maxListLength {
		components := make([]component, count)
		if l.api.Components(&count, &components[0]) == success {
			for _, c := range components {
				if unix.ByteSliceToString(c.Name[:]) == "loader" {
					return fmt.Sprintf("%d.%d.%d", c.Major, c.Minor, c.Patch)
				}
			}
		}
	}
	return dl.FileVersion(l.library.Path)
}

func failed(l source.Library, err error) source.Report {
	if isResult(err, noPermission) {
		err = fmt.Errorf("%w; give the daemon access to /dev/dri/renderD*", err)
	}
	return probe.Failed(l, err)
}
