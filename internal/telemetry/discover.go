package telemetry

import (
	"context"
	"errors"
	"slices"
	"sync"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/limit"
	"github.com/rdcd/rdcd/internal/source"
)

// ErrPaused is why Discover fails during a pause.
var ErrPaused = errors.New("the daemon is paused, and discovery would open its GPUs; end the pause first")

// maxFindings bounds the findings of the sources and of Options.Inspect.
const maxFindings = 256

var findingsLimit = limit.Limit{Name: "findings", Fix: "fix those that are shown"}

// Discover has every probe look again, and starts the workers that were put off. It
// returns once Devices, Sources and
// Findings have their answers. It may wake a suspended GPU.
func (e *Engine) Discover(ctx context.Context) error {
	if err := e.WaitReady(ctx); err != nil {
		return err
	}
	if e.PauseState().Paused {
		return ErrPaused
	}
	errs := make([]error, len(e.components))
	var all sync.WaitGroup
	rescanCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(e.ctx, cancel)()
	for i, comp := range e.components {
		if comp.can.Worker != nil {
			all.Go(func() { errs[i] = comp.can.Worker.Rescan(rescanCtx) })
		}
	}
	all.Wait()
	switch err := errors.Join(errs...); {
	case e.ctx.Err() != nil:
		return ErrStopped
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		return ErrPaused // nothing else fails a rescan
	}
	e.refresh()
	return nil
}

// Findings returns what the sources and Options.Inspect have noticed, and the
// limits that were reached of late, the gravest first.
func (e *Engine) Findings() []source.Finding {
	findings := slices.Concat(e.inspected(), e.Limits().Findings())
	slices.SortStableFunc(findings, bySeverity)
	return findings
}

func bySeverity(a, b source.Finding) int {
	return slices.Index(severityOrder, a.Severity) - slices.Index(severityOrder, b.Severity)
}

func (e *Engine) inspected() []source.Finding {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.findings
}

// describe asks every source to describe itself. Probes first hear what the
// others see, so that no answer about an earlier topology gets through.
func (e *Engine) describe() (descriptions []source.Description, settled bool) {
	descriptions = make([]source.Description, len(e.components))
	var live []device.Sighting
	for i, comp := range e.components {
		if !comp.can.Probe {
			descriptions[i] = comp.Describe()
			live = append(live, device.Sighting{By: descriptions[i].Name, Devices: descriptions[i].Devices})
		}
	}
	settled = closed(e.ready) || !e.awaitingSources(descriptions)
	devices := present(new(device.Inventory).Update(live))
	for i, comp := range e.components {
		if comp.can.Probe {
			if settled {
				comp.can.SetDevices(devices)
			}
			descriptions[i] = comp.Describe()
		}
	}
	return descriptions, settled
}

// requestSource tells sources that are not running of a series that waits for one.
func (e *Engine) requestSource(s *series) {
	for _, comp := range e.components {
		if comp.can.Worker != nil && comp.desc.State != source.Ready && s.slot != nil && comp.mayServe(s.slot.Vendor) {
			comp.can.Worker.Request(s.pair.Field)
		}
	}
}

var (
	severityOrder = []source.Severity{source.Fault, source.Warning, source.Note}
	findingLevels = map[source.Severity]zapcore.Level{source.Fault: zap.ErrorLevel, source.Warning: zap.WarnLevel}
)

// inspect gathers the findings, and logs each when it appears.
func (e *Engine) inspect(descriptions []source.Description) {
	var all, findings []source.Finding
	if e.opts.Inspect != nil {
		all = e.opts.Inspect(descriptions)
	}
	for _, d := range descriptions {
		all = append(all, d.Findings...)
	}
	slices.SortStableFunc(all, bySeverity)
	for _, f := range all {
		if slices.Contains(findings, f) {
			continue
		}
		if len(findings) == maxFindings {
			e.Limits().Reached(findingsLimit, "there are more than %d findings, and the least grave are left out", maxFindings)
			break
		}
		findings = append(findings, f)
	}
	for _, f := range findings {
		if !slices.Contains(e.inspected(), f) && !e.Limits().Observe(f) {
			e.opts.Log.Log(findingLevels[f.Severity], "finding", zap.String("code", f.Code), zap.String("text", f.Text), zap.String("fix", f.Fix))
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.findings = findings
}

// logLibraries logs each library that is there, once for each thing that it says.
func (e *Engine) logLibraries(before, after source.Description) {
	for _, l := range after.Libraries {
		if l.State == source.NotInstalled || slices.ContainsFunc(before.Libraries, l.Equal) {
			continue
		}
		fields := []zap.Field{zap.String("source", after.Name), zap.String("library", l.Name), zap.Stringer("state", l.State), zap.String("path", l.Path), zap.String("version", l.Version)}
		if l.Detail != "" && l.Detail != after.Detail {
			fields = append(fields, zap.String("detail", l.Detail))
		}
		e.opts.Log.Info("library", fields...)
	}
}
