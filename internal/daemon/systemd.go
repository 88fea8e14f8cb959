package daemon

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"go.uber.org/zap"
)

// serviceHooks connect the service to the daemon.
type serviceHooks struct {
	// ready is closed once the daemon serves.
	ready <-chan struct{}
	// progressing reports whether the daemon still works. If it blocks, the watchdog fires.
	progressing func() bool
	// reload applies new settings. After an error the old ones must all remain.
	reload func() error
}

// service talks to systemd: it reports readiness, pings the watchdog while the daemon
// makes progress, and reloads on SIGHUP. Without systemd only the reload remains.
type service struct {
	hangups chan os.Signal
	log     *zap.Logger
}

// newService catches SIGHUP at once, so that an early one is not fatal.
func newService(log *zap.Logger) *service {
	s := &service{hangups: make(chan os.Signal, 1), log: log}
	signal.Notify(s.hangups, syscall.SIGHUP)
	return s
}

// run serves the service manager until ctx ends.
func (s *service) run(ctx context.Context, hooks serviceHooks) {
	defer s.notify(systemd.SdNotifyStopping)
	select {
	case <-hooks.ready:
		s.notify(systemd.SdNotifyReady)
	case <-ctx.Done():
		return
	}
	var watchdog <-chan time.Time
	if limit, err := systemd.SdWatchdogEnabled(false); err != nil {
		s.log.Warn("the watchdog cannot be pinged", zap.Error(err))
	} else if limit > 0 {
		ticker := time.NewTicker(max(limit/3, time.Millisecond))
		defer ticker.Stop()
		watchdog = ticker.C
	}
	for {
		select {
		case <-watchdog:
			if hooks.progressing() {
				s.notify(systemd.SdNotifyWatchdog)
			}
		case <-s.hangups:
			s.reload(hooks.reload)
		case <-ctx.Done():
			return
		}
	}
}

func (s *service) reload(reload func() error) {
	s.notify(systemd.SdNotifyReloading + "\n" + systemd.SdNotifyMonotonicUsec())
	status := ""
	if err := reload(); err != nil {
		s.log.Error("not reloaded; the old settings stay", zap.Error(err))
		status = "Not reloaded: " + strings.Join(strings.Fields(err.Error()), " ")
	} else {
		s.log.Info("reloaded")
	}
	s.notify(fmt.Sprintf("%s\nSTATUS=%s", systemd.SdNotifyReady, status))
}

func (s *service) notify(state string) {
	if _, err := systemd.SdNotify(false, state); err != nil {
		s.log.Debug("cannot notify systemd", zap.String("state", state), zap.Error(err))
	}
}
