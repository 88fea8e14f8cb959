package sim

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

// TesterName is the name of the component that pretends to run the test kernels.
const TesterName = "sim-kernels"

// listProcesses gives each GPU that has work one process.
func listProcesses(context.Context, source.None) (processes []source.Process, _ error) {
	for index, w := range workloads {
		if w.mean > 0 {
			processes = append(processes, source.Process{Device: identity(index).Key, PID: 40_000 + 100*index})
		}
	}
	return processes, nil
}

// Tester answers source.RunTests with simulated results.
type Tester struct{ boot time.Time }

// OpenTester returns the tester of the simulated node.
func OpenTester(c Config, _ []device.Device) source.Component { return Tester{boot: c.Boot} }

// Describe implements source.Component.
func (Tester) Describe() source.Description {
	return source.Description{Name: TesterName, State: source.Ready}
}

// Capabilities implements source.Component.
func (t Tester) Capabilities() source.Capabilities {
	calls := source.Handlers{}
	source.RunTests.Handle(calls, t.run)
	return source.Capabilities{Calls: calls}
}

func (t Tester) run(ctx context.Context, request source.TestRequest) (tested []source.TestedGPU, _ error) {
	const step = 200 * time.Millisecond
	for _, name := range source.TestNames {
		lasts := step
		if name == source.LoadTest {
			lasts = request.Load
		}
		for spent := time.Duration(0); spent < lasts; spent += step {
			source.ReportProgress(ctx, source.Progress{Step: string(name), Done: float64(spent) / float64(lasts)})
			select {
			case <-time.After(step):
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}
	}
	for _, address := range request.GPUs {
		if index := slices.Index(buses[:], address.Bus); index >= 0 {
			tested = append(tested, source.TestedGPU{GPU: address, Tests: at(index, time.Since(t.boot).Seconds()).testResults()})
		}
	}
	return tested, nil
}

func (g gpu) testResults() []source.TestResult {
	// No two GPUs are quite alike, and the hot one has lowered its clock.
	own := 1 - 0.004*float64(g.index)
	clock := 1 - 0.25*g.overheating()
	results := []source.TestResult{
		{Name: source.MemoryTest, Outcome: source.Passed, Detail: "simulated: 6 patterns over 97 % of the free memory"},
		{Name: source.ComputeTest, Outcome: source.Passed, Detail: fmt.Sprintf("simulated: results are right on all %d multiprocessors", computeUnits)},
		{Name: source.BandwidthTest, Outcome: source.Passed, Detail: "simulated", Speeds: map[source.SpeedName]float64{
			source.MemoryBandwidth: 3.9e12 * own, source.HostToDevice: 55e9 * own, source.DeviceToHost: 54e9 * own,
		}},
		{Name: source.LoadTest, Outcome: source.Passed, Detail: "simulated", Speeds: map[source.SpeedName]float64{source.MatrixRate: 620e12 * own * clock}},
	}
	if g.faultAge() > 0 {
		results[0].Outcome = source.TestFailed
		results[0].Detail = "simulated: 1 word is wrong; at address 0x7f2a4c3e9d40 it holds 0x5555555555555d55 in place of 0x5555555555555555"
	}
	return results
}
