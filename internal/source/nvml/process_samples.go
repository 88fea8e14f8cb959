package nvml

import (
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/source"
)

// processSampleWindow is how far back the driver's samples are asked for. A fixed
// window gives every caller the same answer, however often the others ask.
const processSampleWindow = 2 * time.Second

// addUtilization gives each process the share of time for which it kept the
// multiprocessors, the encoder or the decoder busy, whichever is greatest.
func (s *Source) addUtilization(dev *nvmlDevice, processes []source.Process) {
	if len(processes) == 0 || dev.parent != nil || s.api.ProcessSamples == nil {
		return // the driver samples no process under MIG
	}
	samples, ok := s.recentProcessSamples(dev.handle)
	if !ok {
		return
	}
	type total struct{ percent, samples uint32 }
	totals := map[int]total{}
	for _, sample := range samples {
		percent := max(sample.Multiprocessors, sample.Encoder, sample.Decoder)
		if sample.PID != 0 && percent <= 100 {
			t := totals[int(sample.PID)]
			totals[int(sample.PID)] = total{t.percent + percent, t.samples + 1}
		}
	}
	// Under MPS the work shows under a process that is not listed. The rest are not idle then.
	sampled := func(p source.Process) bool { return totals[p.PID].samples > 0 }
	if len(totals) > 0 && !slices.ContainsFunc(processes, sampled) {
		return
	}
	for i := range processes {
		p := &processes[i]
		p.UtilizationMethod = source.UtilizationMeasured
		if t := totals[p.PID]; t.samples > 0 {
			p.Utilization = float64(t.percent) / float64(t.samples) / 100
		}
	}
}

func (s *Source) recentProcessSamples(h handle) ([]processSample, bool) {
	after := uint64(time.Now().Add(-processSampleWindow).UnixMicro())
	for size := max(len(s.processSamples), 128); size <= maxProcesses; size *= 2 {
		if len(s.processSamples) < size {
			s.processSamples = make([]processSample, size)
		}
		clear(s.processSamples)
		count := uint32(size)
		switch s.api.ProcessSamples(h, &s.processSamples[0], &count, after) {
		case success:
			return s.processSamples[:min(int(count), size)], true
		case notFound: // no process did any work
			return nil, true
		case insufficientSize:
		default:
			return nil, false
		}
	}
	return nil, false
}
