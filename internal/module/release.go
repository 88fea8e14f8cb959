package module

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/rdcd/rdcd/internal/field"
)

// release is what the host must know of a module's behaviour.
type release struct {
	name string
	// amd is set for AMD's profiler module. All other members are its quirks.
	amd bool
	// byAgent is set if an index counts HSA's agents, and is not range-checked.
	// Otherwise it follows AMD SMI.
	byAgent bool
	// maybeFlat is set if a plain index may count processors instead of sockets.
	maybeFlat bool
	// errorAsValue is set if a refused counter arrives as 5, with status OK.
	errorAsValue bool
	// refusesCounters is set if a counter that a GPU lacks has an error status.
	refusesCounters bool
	// rateUnit is empty if nothing tells it.
	rateUnit string
	// derivedFieldsFixed is set if the fields 814 to 817 are computed rightly.
	derivedFieldsFixed bool
	// flat is set if a plain index is known to count processors.
	flat bool
}

var (
	otherModule = release{rateUnit: perSecond}

	rocm62  = release{name: "6.2", amd: true, byAgent: true, rateUnit: perMillisecond}
	rocm63  = release{name: "6.3", amd: true, byAgent: true, rateUnit: perMillisecond}
	rocm64  = release{name: "6.4", amd: true, byAgent: true, rateUnit: perMillisecond}
	rocm70  = release{name: "7.0 or 7.1", amd: true, errorAsValue: true, rateUnit: perSecond}
	rocm72  = release{name: "7.2", amd: true, refusesCounters: true, rateUnit: perSecond}
	rocm712 = release{name: "7.2 to 7.12", amd: true, refusesCounters: true, maybeFlat: true}
	rocm713 = release{name: "7.13", amd: true, refusesCounters: true, maybeFlat: true}
	rocm714 = release{name: "7.14 or later", amd: true, refusesCounters: true, maybeFlat: true}
	rocm103 = release{name: "10.3 or later", amd: true, refusesCounters: true, flat: true, rateUnit: perMillisecond, derivedFieldsFixed: true}

	// Without librdc_bootstrap, a release is known only this closely.
	before70 = release{name: "before 7.0", amd: true, byAgent: true}
	since70  = release{name: "7.0 or later", amd: true, errorAsValue: true, maybeFlat: true}
	since72  = release{name: "7.2 or later", amd: true, refusesCounters: true, maybeFlat: true}
)

// markers are field names, each with the newest release to have brought it in.
var markers = []struct {
	name    string
	release release
}{
	{"RDC_FI_GPU_ENERGY", rocm714},
	{"RDC_FI_GFX_ACTIVITY_ACC", rocm713},
	{"RDC_FI_KFD_ID", rocm712},
	{"RDC_FI_PROF_KFD_ID", rocm70},
	{"RDC_FI_PROF_SM_ACTIVE", rocm64},
	{"RDC_FI_PROF_OCCUPANCY_PERCENT", rocm63},
	{"RDC_FI_PROF_MEAN_OCCUPANCY_PER_CU", rocm62},
}

// idLookup gives a field's id in the installed release, or 0.
type idLookup func(name string) uint32

// identify tells the release of AMD's module. Without a query, listed is nil.
func identify(idOf idLookup, listed []uint32, root string) release {
	r := identifyByList(listed)
	for _, m := range markers {
		if idOf(m.name) != 0 {
			r = m.release
			break
		}
	}
	// No symbol sets these apart from their neighbours. The symbols must still agree
	// with the version file, which may be that of another installation.
	switch version := rocmVersion(root); {
	case (r == rocm712 || r == since72) && slices.Equal(version, []int{7, 2}):
		return rocm72
	case (r == rocm714 || r == since72) && slices.Compare(version, []int{10, 3}) >= 0:
		return rocm103
	default:
		return r
	}
}

// rocmVersion returns the major and minor version of a ROCm root, or nil.
func rocmVersion(root string) []int {
	text, _ := os.ReadFile(filepath.Join(root, ".info", "version")) // a root need not have one
	var major, minor int
	if _, err := fmt.Sscanf(string(text), "%d.%d", &major, &minor); err != nil {
		return nil
	}
	return []int{major, minor}
}

func identifyByList(listed []uint32) release {
	has := func(id uint32) bool { return slices.Contains(listed, id) }
	switch {
	case listed == nil:
		return since70 // every earlier one links librdc_bootstrap
	case has(854):
		return rocm70
	case has(818):
		return since72
	case has(809) && slices.Max(listed) == 809:
		return rocm62 // later ones have 810 wherever they have 809
	default:
		return before70
	}
}

// idsIn62 are the ids of the one release that numbered the fields otherwise.
// Its 800, the mean occupancy while the GPU is busy, has no successor.
var idsIn62 = map[field.ID]uint32{
	field.WavesPerActiveUnit: 801, field.ActiveCycles: 802, field.ActiveWaves: 803, field.ElapsedCycles: 804,
	field.MemoryReadRate: 805, field.MemoryWriteRate: 806, field.FP16Rate: 807, field.FP32Rate: 808, field.FP64Rate: 809,
}

// moduleID returns the module's own id for a field of the catalogue, or 0.
func (r release) moduleID(f *field.Field, idOf idLookup, listed []uint32) uint32 {
	switch {
	case !r.amd:
		return uint32(f.ID)
	case !f.Profiler:
		return 0
	case r == rocm63 && f.ID == field.FP64Rate:
		return 0 // it samples FP64_ACTIVE, which is not known to count operations
	case idOf(f.Name) != 0:
		return idOf(f.Name)
	case r == rocm62:
		return idsIn62[f.ID]
	case f.ID == field.ProfilerKFDID && slices.Contains(listed, 855):
		return 855 // release candidates of 7.0 had a string at 854
	case listed != nil, r == since70 && f.ID != field.ProfilerKFDID:
		return uint32(f.ID)
	default:
		return 0
	}
}
