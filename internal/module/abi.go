package module

import "fmt"

// maxQueried is the capacity that the query call assumes of its buffer.
const maxQueried = 8192

// gpuField mirrors rdc_gpu_field_t.
type gpuField struct {
	GPU   uint32
	Field uint32
}

// gpuFieldValue mirrors rdc_gpu_field_value_t.
type gpuFieldValue struct {
	GPU    uint32
	_      uint32
	Field  uint32
	Status status
	Time   uint64 // when the call began, so it adds nothing to the engine's own stamp
	Type   valueType
	_      uint32
	Value  [256]byte // a union of int64, double and char[256]
}

type valueType uint32

const (
	typeInteger valueType = iota
	typeDouble
	typeString
	typeBlob
)

// entryPoint is all that a module must have.
type entryPoint struct {
	Init func(flags uint64) status `sym:"rdc_module_init"`
}

// telemetry holds the calls of which any may be missing.
type telemetry struct {
	Destroy func() status                                                    `sym:"rdc_module_destroy,optional"`
	Query   func(ids *[maxQueried]uint32, count *uint32) status              `sym:"rdc_telemetry_fields_query,optional"`
	Get     func(f *gpuField, count uint32, callback, cookie uintptr) status `sym:"rdc_telemetry_fields_value_get,optional"`
	Watch   func(f *gpuField, count uint32) status                           `sym:"rdc_telemetry_fields_watch,optional"`
	Unwatch func(f *gpuField, count uint32) status                           `sym:"rdc_telemetry_fields_unwatch,optional"`
}

// The names of the telemetry calls, for messages.
const (
	querySymbol   = "rdc_telemetry_fields_query"
	getSymbol     = "rdc_telemetry_fields_value_get"
	watchSymbol   = "rdc_telemetry_fields_watch"
	unwatchSymbol = "rdc_telemetry_fields_unwatch"
)

func (t *telemetry) missing() (symbols []string) {
	for _, call := range []struct {
		symbol string
		bound  bool
	}{{querySymbol, t.Query != nil}, {getSymbol, t.Get != nil}, {watchSymbol, t.Watch != nil}, {unwatchSymbol, t.Unwatch != nil}} {
		if !call.bound {
			symbols = append(symbols, call.symbol)
		}
	}
	return symbols
}

// status mirrors rdc_status_t.
type status uint32

const (
	statusOK             status = 0
	statusNotSupported   status = 1
	statusFailLoadModule status = 3
	statusBadParameter   status = 5
	statusPermission     status = 14
	statusDisabledIn63   status = 15
	statusDisabled       status = 16
	statusUnknown        status = 0xFFFFFFFF
)

var statusWords = map[status]struct{ name, words string }{
	statusOK:             {"OK", "success"},
	statusNotSupported:   {"NOT_SUPPORTED", "not supported"},
	2:                    {"SMI_ERROR", "AMD SMI error"},
	statusFailLoadModule: {"FAIL_LOAD_MODULE", "failed to load the module"},
	4:                    {"INVALID_HANDLER", "invalid handle"},
	statusBadParameter:   {"BAD_PARAMETER", "bad parameter"},
	6:                    {"NOT_FOUND", "not found"},
	7:                    {"CONFLICT", "conflict"},
	8:                    {"CLIENT_ERROR", "client error"},
	9:                    {"ALREADY_EXIST", "already exists"},
	10:                   {"MAX_LIMIT", "limit reached"},
	11:                   {"INSUFF_RESOURCES", "insufficient resources"},
	12:                   {"FILE_ERROR", "file error"},
	13:                   {"NO_DATA", "no data"},
	statusPermission:     {"PERM_ERROR", "permission denied"},
	15:                   {"CORRUPTED_EEPROM", "corrupted EEPROM"},
	statusDisabled:       {"DISABLED_MODULE", "module disabled"},
	17:                   {"GROUP_NOT_FOUND", "group not found"},
	18:                   {"FLDGROUP_NOT_FOUND", "field group not found"},
	statusUnknown:        {"UNKNOWN_ERROR", "unknown error"},
}

func (s status) String() string {
	if w, ok := statusWords[s]; ok {
		return "RDC_ST_" + w.name + " (" + w.words + ")"
	}
	return fmt.Sprintf("the undefined status %d", uint32(s))
}

// partitionIndex is the gpu_index of one processor of a socket.
func partitionIndex(socket, processor int) uint32 {
	const partitionRole = 1 << 27
	return partitionRole | uint32(processor)<<11 | uint32(socket)
}
