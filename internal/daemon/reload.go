package daemon

import (
	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/config"
	"github.com/rdcd/rdcd/internal/source"
)

const codeReloadRefused = "reload_refused"

// reload loads the settings again and applies them. A failure is shown as a finding
// until a later reload succeeds.
func (d *daemon) reload() error {
	next, err := d.load()
	if err == nil {
		err = d.apply(next)
	}
	if err != nil {
		d.refusedReload.Store(&source.Finding{
			Severity: source.Warning, Code: codeReloadRefused,
			Text: "the last reload was refused, and the old settings stay: " + err.Error(),
			Fix:  "correct the cause, and reload again",
		})
		return err
	}
	d.refusedReload.Store(nil)
	return nil
}

// apply changes every reloadable setting or none: all steps that can fail come
// before the first that changes anything.
func (d *daemon) apply(next config.Config) error {
	options := d.metricsOptions(next)
	commitMetrics, discardMetrics, err := d.metrics.Prepare(options)
	if err != nil {
		return err
	}
	commitPage, _, err := d.page.Prepare(options.NodeName, next.Interval)
	if err != nil {
		discardMetrics()
		return err
	}

	commitMetrics()
	commitPage()
	d.health.Configure(thresholds(next), next.ExpectedGPUs)
	d.health.ExpectNICPorts(next.ExpectedNICPorts)
	d.level.SetLevel(next.LogLevel)
	if names := config.NeedRestart(d.given, next); len(names) > 0 {
		d.log.Warn("these settings take effect only at a restart", zap.Strings("settings", names))
	}
	return nil
}

// findings returns what is wrong with the daemon itself, as opposed to the node.
func (d *daemon) findings() []source.Finding {
	if refused := d.refusedReload.Load(); refused != nil {
		return []source.Finding{*refused}
	}
	return nil
}
