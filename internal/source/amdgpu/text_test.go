package amdgpu

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	gm "github.com/rdcd/rdcd/internal/source/amdgpu/gpumetrics"
)

var levelFiles = map[string]levels{
	"":                                         {unknown, unknown, unknown},
	"0: 300Mhz \n1: 1900Mhz ":                  {unknown, 300, 1900},
	"0: 500MHz\n1: 1100MHz * \n":               {1100, 500, 1100},
	"0: 255Mhz\n1: 0Mhz *\n2: 1841Mhz":         {0, 255, 1841},
	"0: 800Mhz *\n1: 800Mhz *\n2: 900Mhz":      {800, 800, 900},
	"0: 400Mhz *\n1: 800Mhz *":                 {unknown, 400, 800},
	"S: 95Mhz *\n1: 500Mhz\n2: 2100Mhz":        {95, 500, 2100},
	"0: 1600Mhz\n1: 800Mhz\n2: 400Mhz *":       {400, 400, 1600},
	"0: 99999999999999999999Mhz *\n1: 5Mhz\nx": {unknown, 5, 5},
}

func TestClockLevelsAreReadInEveryShape(t *testing.T) {
	for text, want := range levelFiles {
		if got := parseLevels([]byte(text), parseMegahertz); got != want {
			t.Errorf("%q gives %+v, want %+v", text, got, want)
		}
	}
}

func FuzzTextParsers(f *testing.F) {
	for text := range levelFiles {
		f.Add(text)
	}
	for _, text := range []string{"-42", "- 0", "9223372036854775808", "1: 2.5GT/s, x8 *", "0x1 : 0x1000 : P\n", "simd_count 8\nsimd_per_cu 0\n", "\xff\x1b"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		b := bytes.TrimSpace([]byte(text))
		if n, ok := parseInt(b); ok {
			if want, err := strconv.ParseInt(string(b), 10, 64); err != nil || n != want {
				t.Errorf("parsed as %d; strconv says %d, %v", n, want, err)
			}
		}
		for _, parse := range []func([]byte) (int64, bool){parseMegahertz, parseLinkSpeed, parseLinkWidth} {
			if l := parseLevels(b, parse); l.lowest > l.highest || min(l.lowest, l.current) < unknown {
				t.Errorf("levels are %+v", l)
			}
		}
		if p, _ := parseBadPages(b); p.pending+p.unretirable > p.all || p.all > int64(strings.Count(text, "\n")+1) {
			t.Errorf("pages are %+v", p)
		}
		if s := printable(b); len(s) > maxLabel || !utf8.ValidString(s) || strings.ContainsAny(s, "\n\x1b") {
			t.Errorf("label is %q", s)
		}
		if n, _ := parseNode(b); n.dies > maxEngines {
			t.Errorf("node is %+v", n)
		}
	})
}

func FuzzAnyTableGivesValuesOfTheCataloguesTypeAndRange(f *testing.F) {
	huge := slices.Repeat([]uint64{1 << 62}, 3)
	f.Add(table(1, 9, members{gm.XGMIRead: huge, gm.BelowLimitPower: huge, gm.Ticks: {5}, gm.GfxBusy: {101, 7}}))
	f.Add(table(1, 8, members{gm.GfxClock: {1, 2, 3}, gm.VCNBusy: {1, 2, 3}}))
	f.Add(table(2, 2, members{gm.AveragePower: {22}, gm.GfxActivity: {10001}}))
	r := newFixture(f)
	g := r.AddGPU(slot, mi300x)
	g.Repartition("QPX")
	r.start()
	pairs, ctx := r.everything(field.ByName), f.Context()
	kinds := map[field.Type]source.Kind{field.Int: source.KindInt, field.Float: source.KindFloat, field.Text: source.KindText}
	f.Fuzz(func(t *testing.T, metrics string) {
		if err := os.WriteFile(g.Path("gpu_metrics"), []byte(metrics), 0o644); err != nil {
			t.Fatal(err)
		}
		samples, _ := r.Read(ctx, pairs, nil)
		for _, s := range samples {
			def, _ := field.ByID(s.Field)
			n, _ := s.Value.Number()
			if s.Value.Present() && (s.Value.Kind() != kinds[def.Type] || n < 0 || def.Unit.Symbol == "%" && n > 100) {
				t.Errorf("%s of %s is %v", s.Field, s.Device, s.Value)
			}
		}
	})
}
