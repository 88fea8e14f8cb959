package job

import (
	"testing"
	"time"

	"github.com/rdcd/rdcd/internal/device"
)

func (n *node) wallClock() time.Time { return time.Now().Add(time.Duration(n.wallStep.Load())) }

func TestSamplesFromASteppedWallClockChangeNoFigure(t *testing.T) {
	onNode(t, func(n *node) {
		n.start("a", gpu(1))
		for _, step := range []time.Duration{0, time.Hour, -time.Hour, 0} {
			n.wallStep.Store(int64(step))
			pass(10)
		}
		used := n.end("a").Devices[0]
		n.wantEnergy(used, 4000, 2, FromCounter)
		n.near("the time observed", used.Idle.Observed, 40, 1)
		n.near("the mean power", used.PowerWatts.Mean, 100, 0)
	})
}

// Only the wall clock spans a restart, so the gap's length is lost with it.
func TestAWallClockSteppedDuringARestartEndsNoJobAndInventsNoEnergy(t *testing.T) {
	for step, gap := range map[time.Duration]float64{time.Hour: 3600, -time.Hour: 0} {
		onNode(t, func(n *node) {
			n.must(n.Start(n.t.Context(), operator, Request{ID: "a", Devices: []device.Key{gpu(1)}, Lease: time.Minute}))
			pass(20)
			n.stop()
			// To the next daemon, stored times that move are a clock that moved the other way.
			stored := n.must(n.Get("a"))
			stored.Start, stored.Sampled = stored.Start.Add(-step), stored.Sampled.Add(-step)
			if err := n.commit(map[string]Job{"a": stored}, nil, func() {}); err != nil {
				n.t.Fatal(err)
			}
			n.run()
			pass(19.5)
			job := n.end("a")
			n.wantEnergy(job.Devices[0], 4000, 2, FromCounter)
			n.near("the gap", job.GapSeconds, gap, 1)
			n.near("the time observed", job.Devices[0].Idle.Observed, 40, 1)
		})
	}
}
