package rdc

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	rdcpb "github.com/rdcd/rdcd/api/proto/rdc"
	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/health"
	"github.com/rdcd/rdcd/internal/job"
	"github.com/rdcd/rdcd/internal/rdc/group"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/sourcetest"
	"github.com/rdcd/rdcd/internal/state"
	"github.com/rdcd/rdcd/internal/telemetry"
)

// withService runs a test on two GPUs. The second has 8 dies and 4 decoders, in 8 partitions.
func withService(t *testing.T, test func(*testing.T, *service, *sourcetest.Fake)) {
	synctest.Test(t, func(t *testing.T) {
		fake := sourcetest.New("fake", 2, field.ProcessCount)
		fake.Change(func(d *source.Description) {
			d.Devices[1].Traits = device.Traits{ComputeDies: 8, Decoders: 4}
			for p := range int32(8) {
				d.Devices = append(d.Devices, device.Device{Key: device.Key{PCI: sourcetest.GPU(1).PCI, Partition: p}, Vendor: device.AMD})
			}
		})
		engine := telemetry.New(telemetry.Options{}, fake)
		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		defer running.Wait()
		defer cancel()
		running.Go(func() { engine.Run(ctx) })
		if err := engine.WaitReady(ctx); err != nil {
			t.Fatal(err)
		}
		test(t, &service{Options: Options{Engine: engine, Log: zap.NewNop()}}, fake)
	})
}

func TestAnIndexNamesOneDeviceOrNone(t *testing.T) {
	withService(t, func(t *testing.T, s *service, _ *sourcetest.Fake) {
		for _, slot := range s.Engine.Devices() {
			if got, err := s.device(indexOf(slot)); err != nil || got.Key != slot.Key {
				t.Errorf("the index of %v names %v (%v)", slot.Key, got.Key, err)
			}
		}
		if got, err := s.device(1 << 27); err != nil || got.Key != sourcetest.GPU(0) {
			t.Errorf("partition 0 of an undivided GPU is %v (%v)", got.Key, err)
		}
		for index, want := range map[uint32]error{
			2:                 telemetry.ErrNotFound,
			1<<11 | 1:         telemetry.ErrNotFound, // a partition without the flag
			math.MaxUint32:    telemetry.ErrNotFound,
			1<<27 | 1<<11:     telemetry.ErrInvalid,
			1<<27 | 8<<11 | 1: telemetry.ErrInvalid,
		} {
			if _, err := s.device(index); !errors.Is(err, want) {
				t.Errorf("index %#x: got %v, want %v", index, err, want)
			}
		}
	})
}

func TestPartitionsDivideOrShareTheResourcesOfTheirChip(t *testing.T) {
	withService(t, func(t *testing.T, s *service, _ *sourcetest.Fake) {
		partition := encodeIndex(1, 3)
		for _, c := range []struct{ index, resource, status, count, sharers uint32 }{
			{0, computeDies, statusOK, 0, 0},
			{1, computeDies, statusOK, 8, 1},
			{partition, computeDies, statusOK, 1, 1},
			{partition, decoders, statusOK, 1, 2},
			{partition, 1, statusNotSupported, 0, 0},
			{2, computeDies, statusUnknownError, 0, 0},
		} {
			got, err := s.GetInstanceProfile(t.Context(), &rdcpb.GetInstanceProfileRequest{EntityIndex: c.index, ResourceType: c.resource})
			if err != nil || got.GetStatus() != c.status || got.GetPartitionResource() != c.count || got.GetNumPartitionsShareResource() != c.sharers {
				t.Errorf("%+v: got %v, %v", c, got, err)
			}
		}
	})
}

func TestADiagnosticTestHasItsWorstResultAndSkipsWhatItCannotRead(t *testing.T) {
	withService(t, func(t *testing.T, s *service, fake *sourcetest.Fake) {
		fake.Set(sourcetest.Pair(0, field.ProcessCount), source.Int(0))
		for value, want := range map[source.Value]checkResult{
			source.Int(0): checkPassed, source.Int(2): checkFailed, source.Absent(source.Failed, ""): checkSkipped,
		} {
			fake.Set(sourcetest.Pair(1, field.ProcessCount), value)
			got := s.runTest(t.Context(), rdcpb.DiagnosticTestResult_COMPUTE_PROCESS, s.gpus(), nil)
			named := strings.Contains(got.GetDetails().GetMsg(), sourcetest.GPU(1).String())
			if got.GetStatus() != uint32(want) || named != (want != checkPassed) {
				t.Errorf("with %v processes: got %v, want result %d", value, got, want)
			}
		}
	})
}

func TestAnErrorGetsItsStatusAndIsLoggedIfTheNumberHidesItsCause(t *testing.T) {
	for _, c := range []struct {
		err    error
		status uint32
		logged int
	}{
		{nil, 0, 0},
		{group.ErrUnknownField, 1, 0},
		{group.ErrNoSample, 6, 0},
		{fmt.Errorf("wrapped: %w", job.ErrRunning), 9, 0},
		{telemetry.ErrLimit, 10, 1},
		{state.ErrWrite, 12, 1},
		{errors.New("unforeseen"), math.MaxUint32, 1},
	} {
		core, logs := observer.New(zap.WarnLevel)
		s := &service{Options: Options{Engine: telemetry.New(telemetry.Options{Log: zap.New(core)}), Log: zap.New(core)}}
		if got := s.status(c.err); got != c.status || logs.Len() != c.logged {
			t.Errorf("%v: got status %d and %d log lines, want %+v", c.err, got, logs.Len(), c)
		}
	}
}

func TestAStateFileThatCannotBeWrittenIsNotBlamedOnTheGPUsPermissions(t *testing.T) {
	s := &service{Options: Options{Log: zap.NewNop()}}
	for err, want := range map[error]uint32{fs.ErrPermission: 14, errors.Join(state.ErrWrite, fs.ErrPermission): 12, source.ErrOutOfRange: 5} {
		if got := s.changeStatus(t.Context(), 1, err); got != want {
			t.Errorf("%v: got status %d, want %d", err, got, want)
		}
	}
}

func TestIncidentsCoverTheWatchedComponentsAndTheDevice(t *testing.T) {
	const watched = 0x2 | 0x4 | 0x20 // links, memory and power
	gpu := &health.GPU{Status: health.Fail, Faults: []health.Fault{
		{Rule: "lost", Component: health.Device, Severity: health.Fail},
		{Rule: "program_fault", Component: health.Device, Severity: health.Pass},
		{Rule: "pending_pages", Component: health.Memory, Severity: health.Warn, RDCCode: 1002, Acknowledged: true},
		{Rule: "pcie_replays", Component: health.PCIe, Severity: health.Warn, RDCCode: 1000},
		{Rule: "link_errors", Component: health.Links, Severity: health.Fail, RDCCode: 1007, Level: 2},
		{Rule: "power_capped", Component: health.Power, Severity: health.Pass, RDCCode: 1006},
	}}
	for g, want := range map[*health.GPU][][3]uint32{
		gpu:                                     {{0x2, healthFail, 0}, {0x2, healthFail, 1008}, {0x20, healthWarn, 1006}},
		{Status: health.Unknown}:                {{0x2, healthWarn, 0}},
		{Status: health.Unknown, Excused: true}: nil,
	} {
		var got [][3]uint32
		for _, incident := range incidents(g, watched) {
			got = append(got, [3]uint32{incident.GetComponent(), incident.GetHealth(), incident.GetError().GetCode()})
		}
		if !slices.Equal(got, want) {
			t.Errorf("%+v: got %v, want %v", g, got, want)
		}
	}
}

func TestAJobsSummaryCountsAGPUsErrorsOnceAndInventsNoFigure(t *testing.T) {
	half := job.Usage{
		PCI:               "0000:01:00.0",
		Energy:            job.Meter{Share: 0.5, Counted: job.Segment{Joules: 1000, Seconds: 10}},
		CorrectableErrors: job.Rise{Known: true, Total: 3},
		ClockHertz:        job.Stat{Samples: 2, Min: 1e9, Max: 2e9, Mean: 1.5e9},
	}
	other := half
	other.Partition = 1
	other.ClockHertz = job.Stat{Samples: 1, Min: 5e8, Max: 5e8, Mean: 5e8}
	got := usageInfo(&job.Job{}, []job.Usage{half, other, {PCI: "0000:02:00.0"}})
	clock := got.GetGpuClock()
	if got.GetEnergyConsumed() != 1000 || got.GetEccCorrect() != 3 || got.GetPowerUsage() != nil {
		t.Errorf("got %v", got)
	}
	if clock.GetMinValue() != 500 || clock.GetMaxValue() != 2000 || clock.GetAverage() != 1000 {
		t.Errorf("the clock in MHz is %v", clock)
	}
}

func TestAnUpdatePeriodIsBroughtWithinTheEnginesLimits(t *testing.T) {
	for microseconds, want := range map[uint64]time.Duration{0: telemetry.MinInterval, 1_500_000: 1500 * time.Millisecond, math.MaxUint64: telemetry.MaxInterval} {
		if got := period(microseconds); got != want {
			t.Errorf("%d µs: got %v, want %v", microseconds, got, want)
		}
	}
}

func TestTextIsTruncatedBetweenCharacters(t *testing.T) {
	for limit, want := range map[int]string{0: "", 2: "a", 3: "aé", 9: "aéb"} {
		if got := truncate("aéb", limit); got != want {
			t.Errorf("%d bytes: got %q, want %q", limit, got, want)
		}
	}
}
