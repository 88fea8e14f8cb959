// Package service speaks to the service manager: it reports readiness, feeds the
// watchdog while the daemon makes progress, and reloads on SIGHUP. Without
// systemd only the reload remains.
package service

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"go.uber.org/zap"
)

// Hooks connect the service to the daemon.
type Hooks struct {
	// Ready is closed once the daemon serves.
	Ready <-chan struct{}
	// Progressing reports whether the daemon still works. One that blocks starves the watchdog too.
	Progressing func() bool
	// Reload takes up new settings. After an error the old ones must hold.
	Reload func() error
}

// Service takes SIGHUP from its making on, so that an early one is not fatal.
type Service struct {
	hangups chan os.Signal
	log     *zap.Logger
}

// New returns a service.
func New(log *zap.Logger) *Service {
	s := &Service{hangups: make(chan os.Signal, 1), log: log}
	signal.Notify(s.hangups, syscall.SIGHUP)
	return s
}

// Run serves the service manager until ctx ends.
func (s *Service) Run(ctx context.Context, hooks Hooks) {
	defer s.notify(daemon.SdNotifyStopping)
	select {
	case <-hooks.Ready:
		s.notify(daemon.SdNotifyReady)
	case <-ctx.Done():
		return
	}
	var feed <-chan time.Time
	if limit, err := daemon.SdWatchdogEnabled(false); err != nil {
		s.log.Warn("the watchdog cannot be fed", zap.Error(err))
	} else if limit > 0 {
		ticker := time.NewTicker(max(limit/3, time.Millisecond))
		defer ticker.Stop()
		feed = ticker.C
	}
	for {
		select {
		case <-feed:
			if hooks.Progressing() {
				s.notify(daemon.SdNotifyWatchdog)
			}
		case <-s.hangups:
			s.reload(hooks.Reload)
		case <-ctx.Done():
			return
		}
	}
}

func (s *Service) reload(reload func() error) {
	s.notify(daemon.SdNotifyReloading + "\n" + daemon.SdNotifyMonotonicUsec())
	status := ""
	if err := reload(); err != nil {
		s.log.Error("not reloaded; the old settings stay", zap.Error(err))
		status = "Not reloaded: " + strings.Join(strings.Fields(err.Error()), " ")
	} else {
		s.log.Info("reloaded")
	}
	s.notify(fmt.Sprintf("%s\nSTATUS=%s", daemon.SdNotifyReady, status))
}

func (s *Service) notify(state string) {
	if _, err := daemon.SdNotify(false, state); err != nil {
		s.log.Debug("systemd cannot be told", zap.String("state", state), zap.Error(err))
	}
}
