package module

import (
	"slices"
	"strings"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
)

// The architectures for which rocprofiler-sdk defines counters.
var (
	gcn   = []string{"gfx900", "gfx906", "gfx908"}
	mi200 = []string{"gfx90a"}
	mi300 = []string{"gfx940", "gfx941", "gfx942"}
	mi350 = []string{"gfx950"}
	rdna  = []string{"gfx1010", "gfx1030", "gfx1031", "gfx1032"}
	rdna3 = []string{"gfx1100", "gfx1101", "gfx1102"}
	rdna4 = []string{"gfx1200", "gfx1201"}

	sinceMI200 = slices.Concat(mi200, mi300, mi350)
	everywhere = slices.Concat(gcn, sinceMI200, rdna, rdna3, rdna4)
)

// definedOn gives the architectures of each range of fields.
var definedOn = []struct {
	first, last   field.ID
	architectures []string
}{
	{800, 800, slices.Concat(sinceMI200, rdna, rdna3)},
	{801, 803, everywhere},
	{804, 804, sinceMI200},
	{805, 806, everywhere},
	{807, 807, slices.Concat(gcn, sinceMI200, rdna, rdna3)},
	{808, 810, sinceMI200},
	{811, 811, slices.Concat(mi200, mi300)},
	{812, 812, slices.Concat(gcn, sinceMI200)},
	{813, 814, slices.Concat(sinceMI200, rdna3)},
	{815, 828, sinceMI200},
	{829, 845, mi350},
	{846, 853, sinceMI200},
	{854, 854, everywhere},
}

func architecturesOf(id field.ID) []string {
	for _, row := range definedOn {
		if row.first <= id && id <= row.last {
			return row.architectures
		}
	}
	return nil
}

// defines reports whether the module has a true value for a field on an
// architecture. Where it has none, most releases answer all the same.
func (r release) defines(id field.ID, architecture string) bool {
	architecture, _, _ = strings.Cut(architecture, ":")
	switch {
	case !r.amd:
		return true
	case slices.Contains(everywhere, architecture):
		return slices.Contains(architecturesOf(id), architecture)
	case r.refusesCounters:
		return true
	default:
		return architecture == "" && len(architecturesOf(id)) == len(everywhere)
	}
}

// counter is how one field of the catalogue is read from a module.
type counter struct {
	*field.Field
	moduleID uint32
	// scale brings the module's number to the catalogue's unit.
	scale float64
	// errorValues are what the module's error code looks like as this field.
	errorValues []float64
	// withheld, unless it is empty, says why the module's number cannot be trusted.
	withheld string
}

func (r release) counter(f *field.Field, moduleID uint32, configuredUnit string) counter {
	c := counter{Field: f, moduleID: moduleID, scale: 1}
	const code = float64(statusBadParameter)
	c.errorValues = []float64{code}
	unit := r.rateUnit
	if unit == "" && configuredUnit != automatic {
		unit = configuredUnit
	}

	switch id := f.ID; {
	case id == field.EngineActive:
		c.errorValues = append(c.errorValues, code/100)
	case isRate(id):
		c.errorValues = append(c.errorValues, code*100) // over a window of exactly 10 ms
		switch unit {
		case perMillisecond:
			c.scale = 1000
		case "":
			c.withheld = "ROCm " + r.name + " may count per second or per millisecond; say which with --profiler-rate-unit"
		}
	case id >= field.WavesPerUnit && id <= field.FP64Share:
		if r.amd && !r.derivedFieldsFixed {
			c.withheld = "ROCm " + r.name + " is not known to compute this field correctly"
		} else if r.amd && f.ID != field.WavesPerUnit {
			c.scale = 100
		}
	}
	if !r.errorAsValue || f.Type != field.Float {
		c.errorValues = nil
	}
	return c
}

func isRate(id field.ID) bool { return id >= field.MemoryReadRate && id <= field.FP64Rate }

// checkUnit reports a configured unit that the release is known not to have.
func (r release) checkUnit(configuredUnit string) []source.Finding {
	if !r.amd || r.rateUnit == "" || configuredUnit == automatic || configuredUnit == r.rateUnit {
		return nil
	}
	return []source.Finding{{
		Severity: source.Warning, Code: "profiler_rate_unit_ignored",
		Text: "profiler-rate-unit is " + configuredUnit + ", and is ignored: ROCm " + r.name + " counts per " + r.rateUnit,
		Fix:  "remove the setting",
	}}
}

// counters returns the fields that a module offers, by our id.
func (r release) counters(idOf idLookup, listed []uint32, configuredUnit string) map[field.ID]counter {
	all := map[field.ID]counter{}
	for _, f := range field.All() {
		id := r.moduleID(f, idOf, listed)
		// Without a query, only AMD's module can be known to offer anything.
		if id != 0 && f.Kind != field.Event && (slices.Contains(listed, id) || (listed == nil && r.amd)) {
			all[f.ID] = r.counter(f, id, configuredUnit)
		}
	}
	return all
}

func unsupported(detail string) source.Value { return source.Absent(source.Unsupported, detail) }
