package levelzero

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/rdcd/rdcd/internal/testenv"
)

func layout[T any](c string, members ...string) testenv.Layout {
	l := testenv.Layout{Go: reflect.TypeFor[T](), C: c, Members: map[string]string{"Type": "stype", "Next": "pNext"}}
	for _, pair := range members {
		ours, theirs, _ := strings.Cut(pair, "=")
		l.Members[ours] = theirs
	}
	return l
}

func roomy(l testenv.Layout) testenv.Layout {
	l.Roomy = true
	return l
}

func TestStructsMatchIntelsHeaders(t *testing.T) {
	pci := []string{"Domain=address.domain", "Bus=address.bus", "Device=address.device", "Function=address.function"}
	part := []string{"Kind=type", "OnTile=onSubdevice", "Tile=subdeviceId"}
	testenv.CheckLayouts(t, "level_zero/loader/ze_loader.h", []testenv.Layout{
		layout[component]("zel_component_version_t", "Name=component_name", "Major=component_lib_version.major", "Minor=component_lib_version.minor", "Patch=component_lib_version.patch"),
	}, "-include", "stdbool.h")
	testenv.CheckLayouts(t, "level_zero/zes_api.h", []testenv.Layout{
		layout[extension]("ze_driver_extension_properties_t", "Name=name", "Version=version"),
		layout[driverProperties]("ze_driver_properties_t", "Version=driverVersion"),
		layout[deviceProperties]("ze_device_properties_t", "Kind=type", "VendorID=vendorId", "DeviceID=deviceId", "Flags=flags",
			"EUsPerSubslice=numEUsPerSubslice", "SubslicesPerSlice=numSubslicesPerSlice", "Slices=numSlices", "UUID=uuid", "Name=name"),
		layout[moduleProperties]("ze_device_module_properties_t", "SPIRV=spirvVersionSupported"),
		layout[memoryProperties]("ze_device_memory_properties_t", "Size=totalSize"),
		roomy(layout[pciProperties]("ze_pci_ext_properties_t", pci...)),
		layout[pciProperties]("zes_pci_properties_t", pci...),
		layout[descriptor]("ze_context_desc_t", "Value=flags"),
		layout[allocation]("ze_device_mem_alloc_desc_t"),
		layout[allocation]("ze_host_mem_alloc_desc_t"),
		layout[sysmanProperties]("zes_device_properties_t", "Core=core", "Tiles=numSubdevices", "Serial=serialNumber", "Board=boardNumber", "Model=modelName", "Driver=driverVersion"),
		roomy(layout[partProperties]("zes_temp_properties_t", part...)),
		roomy(layout[partProperties]("zes_freq_properties_t", part...)),
		roomy(layout[partProperties]("zes_engine_properties_t", part...)),
		layout[moduleOfMemory]("zes_mem_properties_t", "OnTile=onSubdevice", "Tile=subdeviceId", "Location=location", "Size=physicalSize"),
		layout[powerProperties]("zes_power_properties_t", "OnTile=onSubdevice", "Tile=subdeviceId"),
		layout[powerDomain]("zes_power_ext_properties_t", "Kind=domain", "Limit=defaultLimit"),
		roomy(layout[struct{ _ powerLimit }]("zes_power_limit_ext_desc_t")),
		layout[clockState]("zes_freq_state_t", "Megahertz=actual"),
		layout[memoryState]("zes_mem_state_t", "Free=free", "Size=size"),
		layout[counterReading]("zes_power_energy_counter_t", "Count=energy", "Time=timestamp"),
		layout[counterReading]("zes_engine_stats_t", "Count=activeTime", "Time=timestamp"),
	})
}

// The double checks the other constants by using the header's.
func TestConstantsMatchIntelsHeaders(t *testing.T) {
	testenv.Header(t, "level_zero/zes_api.h")
	program := []byte("#include <level_zero/zes_api.h>\n")
	for name, ours := range map[string]result{
		"ZE_RESULT_ERROR_DEVICE_LOST": deviceLost, "ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY": outOfHostMemory,
		"ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY": outOfDeviceMemory, "ZE_RESULT_ERROR_DEVICE_REQUIRES_RESET": needsReset,
		"ZE_RESULT_ERROR_DEVICE_IN_LOW_POWER_STATE": lowPower, "ZE_RESULT_ERROR_INSUFFICIENT_PERMISSIONS": noPermission,
		"ZE_RESULT_ERROR_NOT_AVAILABLE": notAvailable, "ZE_RESULT_ERROR_DEPENDENCY_UNAVAILABLE": dependencyUnavailable,
		"ZE_RESULT_ERROR_UNINITIALIZED": uninitialized, "ZE_RESULT_ERROR_UNSUPPORTED_VERSION": unsupportedVersion,
		"ZE_RESULT_ERROR_UNSUPPORTED_FEATURE": unsupportedFeature, "ZE_RESULT_ERROR_INVALID_SIZE": invalidSize,
		"ZE_INIT_FLAG_GPU_ONLY": gpusOnly, "ZE_DEVICE_PROPERTY_FLAG_SUBDEVICE": subdevice, "ZES_POWER_DOMAIN_STACK": domainStack,
		"ZES_ENGINE_GROUP_COMPUTE_ALL": engineAllCompute, "ZES_ENGINE_GROUP_RENDER_SINGLE": engineRender,
		"ZES_ENGINE_GROUP_3D_SINGLE": engine3D, "ZES_ENGINE_GROUP_3D_RENDER_COMPUTE_ALL": engineAllRenderCompute,
		"ZES_ENGINE_GROUP_RENDER_ALL": engineAllRender, "ZES_ENGINE_GROUP_3D_ALL": engineAll3D,
	} {
		program = fmt.Appendf(program, "_Static_assert(%s == %d, %[1]q);\n", name, uint32(ours))
	}
	file := filepath.Join(t.TempDir(), "constants.c")
	if err := os.WriteFile(file, program, 0o600); err != nil {
		t.Fatal(err)
	}
	testenv.Run(t, "cc", "-fsyntax-only", file)
}
