// Package httpserver is the HTTP listener: its limits, its TLS, its routes and the
// /healthz and /readyz probes.
package httpserver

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

	"github.com/rdcd/rdcd/internal/limit"
)

const (
	drainTimeout = time.Second
	// maxStreams bounds the requests at once on one HTTP/2 connection.
	maxStreams = 8
)

// Routes are what a Server serves.
type Routes struct {
	// Metrics is served at /metrics, and Page at /.
	Metrics, Page http.Handler
	// Alive decides /healthz.
	Alive func() bool
	// WaitReady blocks until /readyz should pass. It returns false if it never will.
	WaitReady func(context.Context) bool
}

// Server is the HTTP side of the daemon.
type Server struct {
	listener  net.Listener
	webConfig string
	limits    *limit.Reporter
	log       *zap.Logger
	ready     chan struct{}
}

// Listen binds the address. webConfig is the path of an exporter-toolkit file
// that sets up TLS and basic authentication, or empty.
func Listen(address, webConfig string, limits *limit.Reporter, log *zap.Logger) (*Server, error) {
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
	return &Server{listener: listener, webConfig: webConfig, limits: limits, log: log, ready: make(chan struct{})}, nil
}

// Addr returns the bound address.
func (s *Server) Addr() net.Addr { return s.listener.Addr() }

// Ready is closed once /readyz passes for the first time.
func (s *Server) Ready() <-chan struct{} { return s.ready }

// Close releases the address of a server that will not be served.
func (s *Server) Close() { s.listener.Close() }

// Serve answers requests until ctx ends, and then lets those under way finish.
func (s *Server) Serve(ctx context.Context, routes Routes) error {
	// The toolkit announces at info level what the daemon has already said.
	warnings := zap.LevelEnablerFunc(func(l zapcore.Level) bool { return l >= zap.WarnLevel && s.log.Core().Enabled(l) })
	toolkitLog := slog.New(zapslog.NewHandler(s.log.WithOptions(zap.IncreaseLevel(warnings)).Core()))
	clientLog, err := zap.NewStdLogAt(s.log, zap.DebugLevel)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", routes.Page)
	mux.Handle("GET /metrics", routes.Metrics)
	mux.Handle("GET /healthz", probe("the engine has stalled", routes.Alive))
	mux.Handle("GET /readyz", probe("starting", s.isReady))
	gate := newPasswordGate(s.limits)
	server := &http.Server{
		Handler:           gate.behind((&unread{limits: s.limits}).bound(mux)),
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       30 * time.Second,
		WriteTimeout:      30 * time.Second,
		IdleTimeout:       5 * time.Minute,
		MaxHeaderBytes:    32 << 10,
		ConnState:         newConnections(maxConnections, s.limits).track,
		HTTP2:             &http.HTTP2Config{MaxConcurrentStreams: maxStreams, MaxReadFrameSize: 16 << 10, MaxReceiveBufferPerConnection: 64 << 10},
		ErrorLog:          clientLog,
	}
	if s.webConfig != "" {
		// The toolkit wraps the handler and then serves. This is the one hook that runs in between.
		server.BaseContext = func(net.Listener) context.Context {
			server.Handler = gate.before(server.Handler)
			return context.Background()
		}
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
		if routes.WaitReady(ctx) {
			close(s.ready)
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

func (s *Server) isReady() bool {
	select {
	case <-s.ready:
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
