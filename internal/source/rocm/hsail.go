package rocm

import (
	"errors"
	"fmt"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/probe"
)

// OpenHSAIL reports the HSAIL compiler's version, architectures and devices.
func OpenHSAIL(c Config, _ []device.Device) source.Component {
	api, library := loadCompiler[acl](c, HSAILName, "libamdhsail64.so", "only old AMD drivers ship it, and today's ROCm has comgr in its place")
	if api == nil {
		return probe.Report(library)
	}
	var err error
	if library.Version, err = api.version(); err != nil {
		return probe.Failed(library, err)
	}
	architectures, devices, err := api.targets()
	if err != nil {
		return probe.Failed(library, err)
	}
	library.Facts = []source.Fact{
		listFact("architectures", architectures),
		listFact("devices", devices),
		{Name: "validates_images", Value: strconv.FormatBool(api.ValidateBinaryImage != nil)},
	}
	return probe.Report(library)
}

// version is empty if the compiler starts and names no version that is known.
func (a *acl) version() (string, error) {
	var code aclError
	compiler := a.CompilerInit(0, &code)
	if compiler == 0 {
		return "", fmt.Errorf("aclCompilerInit gave no compiler: %s", a.GetErrorString(code))
	}
	defer a.CompilerFini(compiler)
	if code != 0 {
		return "", fmt.Errorf("aclCompilerInit: %s", a.GetErrorString(code))
	}
	if number := a.CompilerVersion(compiler, &code); code == 0 {
		return aclVersions[number], nil
	}
	return "", nil
}

func (a *acl) targets() (architectures, devices []string, err error) {
	if architectures, err = a.names(a.GetArchInfo); err != nil {
		return nil, nil, fmt.Errorf("aclGetArchInfo: %w", err)
	}
	for _, architecture := range architectures {
		// A build may name an architecture that it was made without.
		some, _ := a.names(func(names **byte, count *uintptr) aclError { return a.GetDeviceInfo(architecture, names, count) })
		for _, name := range some {
			devices = appendNew(devices, name)
		}
	}
	return architectures, devices, nil
}

// names makes a call twice: for the length of a list, then for its strings.
func (a *acl) names(call func(names **byte, count *uintptr) aclError) ([]string, error) {
	var count uintptr
	if code := call(nil, &count); code != 0 {
		return nil, errors.New(a.GetErrorString(code))
	}
	if count > maxNames {
		return nil, fmt.Errorf("%d names are more than any compiler has", count)
	}
	// The count is no limit to the library, so it gets room to spare.
	pointers := make([]*byte, 2*maxNames)
	if code := call(&pointers[0], &count); code != 0 {
		return nil, errors.New(a.GetErrorString(code))
	}
	var names []string
	for _, p := range pointers[:min(count, maxNames)] {
		names = appendNew(names, unix.BytePtrToString(p))
	}
	return names, nil
}
