package amdgpu

import (
	"testing"
	"time"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/amdgpu/amdgputest"
	gm "github.com/rdcd/rdcd/internal/source/amdgpu/gpumetrics"
)

// step is the next table, a second after the last, and what it should give.
type step struct {
	members members
	want    values
}

func follow(t *testing.T, id string, content uint8, steps ...step) {
	t.Helper()
	withGPU(t, chip(id, ""), func(r *fixture, g *amdgputest.GPU) {
		for _, s := range steps {
			time.Sleep(time.Second)
			g.Rewrite("gpu_metrics", table(1, content, s.members))
			r.expect(g.Key(), s.want)
		}
	})
}

func TestEnergyIsInEachChipsOwnUnit(t *testing.T) {
	for id, want := range map[string]any{
		"0x740f": 3_000_000, "0x738c": 196608_000_000, "0x73bf": 196608_000, "0x7550": none, "0x731f": none,
	} {
		follow(t, id, 3, step{members{gm.Energy: {3 << 16}}, values{field.Energy: want}})
	}
	follow(t, "0x7fff", 9,
		step{members{gm.Energy: {1 << 56}}, values{field.Energy: 1_000_000 << 40}},
		step{members{gm.Energy: {1 << 62}}, values{field.Energy: source.Invalid}})
}

func TestCountersAreWidenedOverAWrapButNotOverARestart(t *testing.T) {
	follow(t, "0x73bf", 3,
		step{members{gm.Energy: {1<<32 - 100_000}}, values{field.Energy: (1<<32 - 100_000) * 1000}},
		step{members{gm.Energy: {200_000}}, values{field.Energy: (1<<32 + 200_000) * 1000}},
		step{members{gm.Energy: {3 << 30}}, values{field.Energy: 7 << 30 * 1000}},
		step{members{gm.Energy: {50}}, values{field.Energy: 50_000}})
	follow(t, "0x74a1", 8,
		step{members{gm.Ticks: {1<<32 - 400}}, values{field.AccumulationCounter: 1<<32 - 400}},
		step{members{gm.Ticks: {600}}, values{field.AccumulationCounter: 1<<32 + 600, field.ViolationCounter: 1<<32 + 600}})
}

func TestEnergyThatStandsStillUnderLoadIsAbsent(t *testing.T) {
	at := func(seconds, joules uint64) members {
		return members{gm.SystemClock: {seconds * 1e9}, gm.Energy: {joules}, gm.AveragePower: {100}}
	}
	follow(t, "0x738c", 3,
		step{at(100, 65628), values{field.Energy: 65628_000_000}},
		step{at(110, 65629), values{field.Energy: source.Invalid, field.Power: 100_000_000}},
		step{at(111, 65629), values{field.Energy: source.Invalid}},
		step{at(120, 66629), values{field.Energy: 66629_000_000}})
}

func TestSharesComeFromTheChangeSinceThePreviousSample(t *testing.T) {
	at := func(ticks, power uint64, limited ...uint64) members {
		return members{gm.Ticks: {ticks}, gm.PPTResidency: {power}, gm.HBMThermalResidency: {7}, gm.BelowLimitPower: limited}
	}
	all := func(power, limited, throttled, hot any) values {
		return values{field.PowerShare: power, field.LimitedByPowerShare: limited, field.ThrottledPower: throttled, field.ThrottledThermal: hot}
	}
	pending := all(source.Pending, source.Pending, source.Pending, source.Pending)
	follow(t, "0x74a1", 8,
		step{at(1<<32-1500, 1<<32-300, 0, 0), pending},
		step{at(1<<32-500, 1<<32-50, 100, 300), all(25.0, 20.0, 1, 0)},
		step{at(500, 450, 100, 300), all(50.0, 0.0, 1, 0)},
		step{at(1500, 450, 100, 300), all(0.0, 0.0, 0, 0)},
		step{at(1500, 450, 100, 300), all(source.Stale, source.Stale, source.Stale, source.Stale)},
		step{at(2500, 9000, 100, 300), all(source.Invalid, 0.0, source.Invalid, 0)},
		step{at(20, 0, 0, 0), pending}) // a reset
}

func TestAShareSurvivesARepeatedTableButNotAnUnwatch(t *testing.T) {
	withGPU(t, chip("0x74a1", ""), func(r *fixture, g *amdgputest.GPU) {
		expect := func(ticks uint64, want any) {
			g.Rewrite("gpu_metrics", table(1, 9, members{gm.Ticks: {ticks}, gm.PPTResidency: {ticks / 10}}))
			r.expect(g.Key(), values{field.PowerShare: want})
		}
		expect(100, source.Pending)
		expect(200, 10.0)
		expect(200, 10.0)
		if err := r.Unwatch(r.t.Context(), []source.Pair{{Device: g.Key(), Field: field.PowerShare}}); err != nil {
			t.Error(err)
		}
		expect(300, source.Pending)
	})
}

func TestAnIdleGPUIsNotThrottledAllTheTime(t *testing.T) {
	at := func(ticks, activity uint64) members {
		return members{gm.Ticks: {ticks}, gm.PPTResidency: {ticks}, gm.GfxActivity: {activity}}
	}
	follow(t, "0x74a1", 6,
		step{at(1000, 0), values{field.PowerShare: source.Pending}},
		step{at(2000, 0), values{field.PowerShare: source.Invalid}},
		step{at(3000, 100), values{field.PowerShare: 100.0}})
}
