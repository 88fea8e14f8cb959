package job

import (
	"math"
	"math/rand/v2"
	"testing"
)

var absent = math.NaN()

func TestEnergyIsRightWhateverTheCounterDoes(t *testing.T) {
	// The GPU draws 100 W for 100 s. Each case gives the counter at second n.
	steady := func(n float64) float64 { return 5e6 + 100*n }
	at := func(when, value float64) func(float64) float64 {
		return func(n float64) float64 {
			if n == when {
				return value
			}
			return steady(n)
		}
	}
	until := func(when float64, after func(float64) float64) func(float64) float64 {
		return func(n float64) float64 {
			if n > when {
				return after(n)
			}
			return steady(n)
		}
	}
	never := func(float64) float64 { return absent }
	for name, c := range map[string]struct {
		counter   func(float64) float64
		powerEnds float64
		joules    float64
		method    Method
		unmetered float64
	}{
		"steady":            {steady, 100, 10000, FromCounter, 0},
		"without power":     {steady, 0, 10000, FromCounter, 0},
		"one high reading":  {at(50, 9e15), 100, 10000, FromCounter, 0},
		"one zero":          {at(50, 0), 100, 10000, FromCounter, 0},
		"wild at the start": {at(0, 1), 100, 10000, FromCounter, 0},
		"wild at the end":   {at(100, 9e15), 100, 10000, FromCounter, 0},
		"reset":             {until(50, func(n float64) float64 { return 100 * (n - 51) }), 100, 10000, FromCounter, 0},
		"wrap":              {func(n float64) float64 { return math.Mod(100*n, 4294) }, 100, 10000, FromCounter, 0},
		"moves in steps":    {func(n float64) float64 { return steady(n - math.Mod(n, 5)) }, 100, 10000, FromCounter, 0},
		"stuck":             {func(float64) float64 { return 1 }, 100, 10000, FromPower, 0},
		"creeping":          {func(n float64) float64 { return n / 1000 }, 100, 10000, FromPower, 0},
		"no counter":        {never, 100, 10000, FromPower, 0},
		"counter dies":      {until(50, never), 100, 10000, Mixed, 0},
		"both die":          {until(50, never), 50, 5000, FromCounter, 50},
		"no meter":          {never, 0, 0, None, 100},
	} {
		m := Meter{Share: 1}
		for n := 0.0; n <= 100; n++ {
			m.pass(min(n, 1), 100, n <= c.powerEnds)
			if joules := c.counter(n); !math.IsNaN(joules) {
				m.read(joules, 1500)
			}
		}
		if joules, method := m.Joules(); math.Abs(joules-c.joules) > 1e-6 || method != c.method || m.UnmeteredSeconds() != c.unmetered {
			t.Errorf("%s: %v J by %s, with %v s unmetered", name, joules, method, m.UnmeteredSeconds())
		}
	}
}

func TestEnergyFollowsARandomLoadThroughRandomFaults(t *testing.T) {
	for seed := range uint64(200) {
		random, m := rand.New(rand.NewPCG(seed, 0)), Meter{Share: 1}
		counter, truth := 1e7, 0.0
		m.read(counter, 1500)
		for range 500 {
			watts := 70 + 630*random.Float64()
			counter, truth = counter+watts, truth+watts
			m.pass(1, watts, true)
			switch random.IntN(40) {
			case 0:
				m.read(1e15*(1+random.Float64()), 1500)
			case 1: // a read fails
			default:
				m.read(counter, 1500)
			}
			if counter > 1e5 && random.IntN(100) == 0 {
				counter = 0
			}
		}
		if joules, _ := m.Joules(); math.Abs(joules/truth-1) > 1e-9 {
			t.Errorf("seed %d: %v J, want %v", seed, joules, truth)
		}
	}
}

func TestStatisticsAreThoseOfTheSamples(t *testing.T) {
	var s Stat
	for _, x := range []float64{2, 4, 4, 4, 5, 5, 7, 9} {
		s.add(1e9 + x)
	}
	if s.Min != 1e9+2 || s.Max != 1e9+9 || math.Abs(s.Mean-1e9-5) > 1e-6 || math.Abs(s.Deviation()-math.Sqrt(32.0/7)) > 1e-6 {
		t.Errorf("got %+v, with deviation %v", s, s.Deviation())
	}
}
