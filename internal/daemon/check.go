package daemon

import (
	"slices"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/config"
	"github.com/rdcd/rdcd/internal/server/metrics"
)

// CheckConfig returns every error in a file of settings, with those that only the
// daemon's parts can find. It starts none of them.
func CheckConfig(file string) []error {
	return config.CheckFile(file, func(cfg config.Config) []error {
		_, nodeErr := newNode(cfg, probeOptions{}, zap.NewNop())
		metricsErr := metrics.Check(metrics.Options{Fields: cfg.Fields, Profiles: cfg.NameProfiles, Labels: cfg.Labels})
		return slices.DeleteFunc([]error{nodeErr, metricsErr}, func(err error) bool { return err == nil })
	})
}
