package metrics

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"syscall"
	"time"

	"github.com/prometheus/exporter-toolkit/web"
	"go.uber.org/zap"
	"go.uber.org/zap/exp/zapslog"
	"go.uber.org/zap/zapcore"
	"golang.org/x/sync/errgroup"
)

const (
	drainTimeout = time.Second
	// firstPassTimeout is how long readiness waits for the first samples. A
	// source that takes longer must not keep the others from being scraped.
	firstPassTimeout = 3 * time.Second
)

// Server is the HTTP side of the daemon.
type Server struct {
	listener  net.Listener
	webConfig string
	log       *zap.Logger
	firstPass chan struct{}
}

// Listen binds the address. webConfig is the path of an exporter-toolkit file
// that sets up TLS and basic authentication, or empty.
func Listen(address, webConfig string, log *zap.Logger) (*Server, error) {
	if err := web.Validate(webConfig); err != nil {
		return nil, fmt.Errorf("--web-config-file %s: %w", webConfig, err)
	}
	listener, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("metrics address %s is already in use; stop the other program or choose another --metrics-address", address)
	}
	if err != nil {
		return nil, fmt.Errorf("--metrics-address: %w", err)
	}
	return &Server{listener: listener, webConfig: webConfig, log: log, firstPass: make(chan struct{})}, nil
}

// Addr returns the bound address.
func (s *Server) Addr() net.Addr { return s.listener.Addr() }

// Ready is closed once /readyz passes for the first time.
func (s *Server) Ready() <-chan struct{} { return s.firstPass }

// Close releases the address of a server that will not be served.
func (s *Server) Close() { s.listener.Close() }

// Serve answers requests until ctx ends, and then lets those under way finish.
// The page is served at /.
func (s *Server) Serve(ctx context.Context, x *Exporter, page http.Handler) error {
	// The toolkit announces at info level what the daemon has already said.
	toolkitLog := slog.New(zapslog.NewHandler(s.log.WithOptions(zap.IncreaseLevel(zap.LevelEnablerFunc(func(l zapcore.Level) bool { return l >= zap.WarnLevel && s.log.Core().Enabled(l) }))).Core()))
	clientLog, err := zap.NewStdLogAt(s.log, zap.DebugLevel)
	if err != nil {
		return err
	}
	mux := s.routes(x)
	mux.Handle("GET /{$}", page)
	server := &http.Server{
		Handler:           mux,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       30 * time.Second,
		WriteTimeout:      30 * time.Second,
		IdleTimeout:       5 * time.Minute,
		MaxHeaderBytes:    32 << 10,
		ConnState:         newConnections(maxConnections).track,
		ErrorLog:          clientLog,
	}
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error {
		err := web.Serve(s.listener, server, &web.FlagConfig{WebConfigFile: &s.webConfig}, toolkitLog)
		if errors.Is(err, http.ErrServerClosed) {
			return nil
		}
		return fmt.Errorf("serving metrics: %w", err)
	})
	tasks.Go(func() error {
		if x.awaitFirstPass(ctx) {
			close(s.firstPass)
		}
		<-ctx.Done()
		drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
		defer cancel()
		if server.Shutdown(drain) != nil {
			server.Close()
		}
		return nil
	})
	return tasks.Wait()
}

func (x *Exporter) awaitFirstPass(ctx context.Context) bool {
	if x.engine.WaitReady(ctx) != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, firstPassTimeout)
	defer cancel()
	x.mu.Lock()
	watch := x.watch
	x.mu.Unlock()
	err := watch.Wait(ctx)
	return err == nil || errors.Is(err, context.DeadlineExceeded)
}

func (s *Server) routes(x *Exporter) *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", newScrapeHandler(x.gather))
	mux.Handle("GET /healthz", probe("the engine has stalled", func() bool { return !x.engine.Stats().Stalled }))
	mux.Handle("GET /readyz", probe("starting", s.isReady))
	return mux
}

func (s *Server) isReady() bool {
	select {
	case <-s.firstPass:
		return true
	default:
		return false
	}
}

func probe(failure string, passes func() bool) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if !passes() {
			http.Error(w, failure, http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	}
}
