package field_test

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/testenv"
)

func table(t *testing.T, name string) [][]string {
	t.Helper()
	data, err := os.ReadFile(testenv.Shared(t, "spec", name))
	if err != nil {
		t.Fatal(err)
	}
	var rows [][]string
	for line := range strings.Lines(string(data)) {
		if !strings.HasPrefix(line, "#") {
			rows = append(rows, strings.Split(strings.TrimSpace(line), "\t"))
		}
	}
	return rows[1:]
}

func TestRDCFieldsKeepTheirIDsNamesAndTypes(t *testing.T) {
	types := map[string]field.Type{"int": field.Int, "double": field.Float, "string": field.Text}
	for _, row := range table(t, "fields.tsv") {
		f, err := field.Parse(row[0])
		if err != nil {
			t.Errorf("%s: %v", row[1], err)
		} else if f.Name != row[1] || f.Type != types[row[4]] {
			t.Errorf("field %s is %s of type %d, want %s of type %s", row[0], f.Name, f.Type, row[1], row[4])
		}
	}
}

func TestGPUFieldsOfTheNewestReleaseAreKnown(t *testing.T) {
	for _, row := range table(t, "fields-by-release.tsv") {
		name, id := row[0], row[len(row)-1]
		if id == "-" || strings.HasPrefix(name, "RDC_FI_CPU_") {
			continue
		}
		if f, err := field.Parse(id); err != nil || f.Name != name {
			t.Errorf("field %s: got %v, %v; want %s", id, f, err, name)
		}
	}
}

func TestFieldsThatShareAMetricAgreeOnIt(t *testing.T) {
	first := map[string]*field.Field{}
	for _, f := range field.All() {
		if f.Kind == field.Event {
			continue
		}
		if strings.HasSuffix(f.Metric, "_total") != (f.Kind == field.Counter) || strings.HasSuffix(f.Metric, "_info") != (f.Type == field.Text) {
			t.Errorf("%s: the ending of %s does not match its kind or type", f.Name, f.Metric)
		}
		if (f.ID >= field.FirstOwn) != strings.HasPrefix(f.Name, "RDCD_FI_") {
			t.Errorf("%s: only our own ids have our prefix", f.Name)
		}
		g, shared := first[f.Metric]
		if !shared {
			first[f.Metric] = f
		} else if g.Help != f.Help || g.Row.Label != f.Row.Label || g.Windowed != f.Windowed {
			t.Errorf("%s and %s share %s but describe it differently", g.Name, f.Name, f.Metric)
		}
	}
}

func TestEveryFieldIsFoundByIDAndByNameInAnyCase(t *testing.T) {
	for _, f := range field.All() {
		for _, spelling := range []string{strconv.Itoa(int(f.ID)), f.Name, " " + strings.ToLower(f.Name)} {
			if got, err := field.Parse(spelling); got != f {
				t.Errorf("Parse(%q) = %v, %v", spelling, got, err)
			}
		}
	}
	if f, err := field.Parse("gpu_temp"); err != nil || f.ID != 201 {
		t.Errorf("a name without its prefix gives %v, %v", f, err)
	}
}

func TestANearMissGetsASuggestion(t *testing.T) {
	for input, want := range map[string]string{
		"RDC_FI_POWER_USAEG":       "did you mean RDC_FI_POWER_USAGE?",
		"gpu_tmp":                  "did you mean RDC_FI_GPU_TEMP?",
		"defaul":                   "did you mean default?",
		"banana":                   "`rdcd fields` lists them",
		"9999":                     "unknown field id 9999",
		",":                        "no field is named",
		strings.Repeat("x", 1<<20): "unknown field",
	} {
		_, err := field.Select([]string{input})
		if err == nil || !strings.Contains(err.Error(), want) || len(err.Error()) > 200 {
			t.Errorf("Select(%.20q) = %.200v, want %q", input, err, want)
		}
	}
}

func TestSetsLeaveOutWhatDisturbsAGPU(t *testing.T) {
	selected := func(items ...string) []field.ID {
		ids, err := field.Select(items)
		if err != nil {
			t.Fatal(err)
		}
		return ids
	}
	if slices.ContainsFunc(selected("default"), func(id field.ID) bool { return id >= 800 && id < 900 }) {
		t.Error("the default set holds a profiler field")
	}
	if all := selected("ALL"); slices.Contains(all, field.PCIeTx) || !slices.Contains(all, field.Occupancy) {
		t.Error(`"all" must hold the profiler's fields, and not those whose read blocks`)
	}
	if got := selected("300,rdc_fi_gpu_temp", "power_usage"); !slices.Equal(got, []field.ID{300, 201}) {
		t.Errorf("got %v, want the order given with no repeats", got)
	}
}

func TestUnitsConvertToBaseUnitsExactly(t *testing.T) {
	for _, c := range []struct {
		id        field.ID
		raw, want float64
	}{
		{field.Power, 36_000_000, 36}, {field.Temperature, 43_100, 43.1}, {field.Utilization, 57, 0.57},
		{field.PCIeSpeed, 16_000, 16e9}, {field.XGMIRead[0], 2, 2048}, {field.MemoryUsed, 7, 7},
	} {
		if f, _ := field.ByID(c.id); f.Unit.Base(c.raw) != c.want {
			t.Errorf("%s: %v is %v, want %v", f.Name, c.raw, f.Unit.Base(c.raw), c.want)
		}
	}
}
