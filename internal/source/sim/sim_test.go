package sim

import (
	"math"
	"testing"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
)

func TestEnergyIsTheIntegralOfPower(t *testing.T) {
	const step, span = 0.01, 100.0
	formulas := sensors()
	for index := range buses {
		var microjoules float64
		for uptime := step / 2; uptime < span; uptime += step {
			g := at(index, uptime)
			if g.load < 0 || g.load > 1 {
				t.Fatalf("GPU %d has load %v at %v s", index, g.load, uptime)
			}
			microjoules += step * float64(formulas[field.Power](g).Int())
		}
		if got := float64(formulas[field.Energy](at(index, span)).Int()); math.Abs(got/microjoules-1) > 1e-4 {
			t.Errorf("GPU %d: the counter says %v µJ, its power adds up to %v", index, got, microjoules)
		}
	}
}

func TestValuesHaveTheCataloguesTypes(t *testing.T) {
	kinds := map[field.Type]source.Kind{field.Int: source.KindInt, field.Float: source.KindFloat, field.Text: source.KindText}
	for _, formulas := range []map[field.ID]formula{sensors(), counters()} {
		for id, compute := range formulas {
			if f, _ := field.ByID(id); compute(at(0, 1)).Kind() != kinds[f.Type] {
				t.Errorf("%v has the wrong type", id)
			}
		}
	}
}
