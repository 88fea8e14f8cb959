package rocm

import (
	"fmt"
	"strings"

	"github.com/rdcd/rdcd/internal/dl"
)

// library says how one of ROCm's libraries is recognised.
type library struct {
	name, file string
	// symbols must all resolve. Each lists its spellings, separated by "|".
	symbols []string
	// packageName is that of AMD's package.
	packageName string
	// version asks the library, and is nil where there is no such call or it would start a GPU runtime.
	version func(*dl.Library) string
}

var libraries = []library{
	{"hip", "libamdhip64.so", []string{"hipInit"}, "hip-runtime-amd", nil},
	{"hsa", "libhsa-runtime64.so", []string{"hsa_init"}, "hsa-rocr", nil},
	{"roctx", "libroctx64.so", []string{"roctxRangePushA|roctxRangePush", "roctxRangePop"}, "roctracer", nil},
	{"rccl", "librccl.so", []string{"ncclGetVersion"}, "rccl", rcclVersion},
	{"rocdecode", "librocdecode.so", []string{"rocDecCreateDecoder"}, "rocdecode", nil},
	{"rocjpeg", "librocjpeg.so", []string{"rocJpegStreamCreate"}, "rocjpeg", nil},
}

// Names lists the libraries that can be chosen.
func Names() []string {
	names := make([]string, len(libraries))
	for i, l := range libraries {
		names[i] = l.name
	}
	return names
}

// lookUp returns the address of the library's first symbol, or an error that names all that are missing.
func (l library) lookUp(in *dl.Library) (uintptr, error) {
	var missing []string
	for _, spellings := range l.symbols {
		if in.Symbol(spellings) == 0 {
			missing = append(missing, strings.ReplaceAll(spellings, "|", " or "))
		}
	}
	if missing != nil {
		return 0, &dl.SymbolError{Path: in.Path, Missing: missing}
	}
	return in.Symbol(l.symbols[0]), nil
}

func rcclVersion(in *dl.Library) string {
	api, err := dl.Bind[struct {
		Version func(code *int32) int32 `sym:"ncclGetVersion"`
	}](in)
	var code int32
	if err != nil || api.Version(&code) != 0 || code < 1000 {
		return ""
	}
	// The minor number had one digit up to 2.8.
	perMajor := int32(10000)
	if code < perMajor {
		perMajor = 1000
	}
	return fmt.Sprintf("%d.%d.%d", code/perMajor, code%perMajor/100, code%100)
}
