package metrics

import (
	"runtime"

	"slices"

	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
)

var (
	buildInfo    = gauge("rdcd_build_info", "Version of the daemon; always 1.")
	demo         = gauge("rdcd_demo", "1 if every GPU and value is simulated.")
	paused       = gauge("rdcd_paused", "1 while the sources that hold GPUs are paused.")
	windowSpan   = gauge("rdcd_window_seconds", "Span of the sliding window of the max, min and mean metrics.")
	watches      = gauge("rdcd_watches", "Open watches, the exporter's included.")
	historyBytes = gauge("rdcd_history_bytes", "Memory that kept samples take.")
	evicted      = counter("rdcd_history_evicted_samples_total", "Samples that the memory cap removed before their time.")
	dropped      = counter("rdcd_subscriber_dropped_samples_total", "Samples that slow subscribers lost.")
	limitReached = counter("rdcd_limit_reached_total", "Times that a limit refused or cut something; rdcd status says what.")

	sourceState    = gauge("rdcd_source_state", "1 for the state that a source is in, and 0 for the others.")
	sourceRestarts = counter("rdcd_source_restarts_total", "Times that a source's worker was started again after a failure.")
	sourcePairs    = gauge("rdcd_source_watched_pairs", "Device and field pairs that a source is asked to read.")
	sourceReads    = counter("rdcd_source_reads_total", "Batches read from a source.")
	sourceFailures = counter("rdcd_source_read_failures_total", "Batches that a source failed to read.")
	sourceMissed   = counter("rdcd_source_missed_samples_total", "Samples not taken because a source is slower than their interval.")
	sourceDuration = gauge("rdcd_source_read_duration_seconds", "How long a source's latest batch took.")
	sourceAge      = gauge("rdcd_source_sample_age_seconds", "Age of a source's newest value, while it has pairs to read.")
)

func (x *Exporter) addDaemon(p *page) {
	stats := x.engine.Stats()
	p.add(buildInfo, x.fixed.with("version", x.opts.Version).with("goversion", runtime.Version()), 1)
	p.addFlag(demo, x.fixed, x.opts.Demo)
	p.addFlag(paused, x.fixed, x.engine.PauseState().Paused)
	p.add(windowSpan, x.fixed, x.opts.Window.Seconds())
	p.add(watches, x.fixed, float64(stats.Watches))
	p.add(historyBytes, x.fixed, float64(stats.HistoryBytes))
	p.add(evicted, x.fixed, float64(stats.Evicted))
	p.add(dropped, x.fixed, float64(stats.Dropped))
	for _, c := range x.engine.Limits().Counts() {
		p.add(limitReached, x.fixed.with("limit", valid(c.Name)), float64(c.Times))
	}
	sources := x.engine.Sources()
	for i := range sources {
		addSource(p, x.fixed, &sources[i])
	}
	addLibraries(p, x.fixed, sources)
	findings := x.engine.Findings()
	if x.opts.Findings != nil {
		findings = slices.Concat(findings, x.opts.Findings())
	}
	addFindings(p, x.fixed, findings)
}

func addSource(p *page, l *labels, s *telemetry.SourceStatus) {
	l = l.with("source", s.Name)
	for _, state := range source.States() {
		p.addFlag(sourceState, l.with("state", state.String()), state == s.State)
	}
	p.add(sourceRestarts, l, float64(s.Restarts))
	p.add(sourcePairs, l, float64(s.WatchedPairs))
	p.add(sourceReads, l, float64(s.Reads))
	p.add(sourceFailures, l, float64(s.Failures))
	p.add(sourceMissed, l, float64(s.Missed))
	if s.Reads > 0 {
		p.add(sourceDuration, l, s.LastDuration.Seconds())
	}
	if s.HasSample && s.WatchedPairs > 0 {
		p.add(sourceAge, l, s.SampleAge.Seconds())
	}
}
