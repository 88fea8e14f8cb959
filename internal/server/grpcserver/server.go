// Package grpcserver serves the engine over gRPC, on a TCP address and a Unix socket,
// and decides who may make which call.
package grpcserver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	grpchealth "google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/client"
	"github.com/rdcd/rdcd/internal/diag"
	"github.com/rdcd/rdcd/internal/health"
	"github.com/rdcd/rdcd/internal/job"
	"github.com/rdcd/rdcd/internal/limit"
	"github.com/rdcd/rdcd/internal/server/listener"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
	"github.com/rdcd/rdcd/internal/tick"
	"github.com/rdcd/rdcd/internal/topology"
	"github.com/rdcd/rdcd/internal/workload"
)

const (
	maxRequestBytes = 256 << 10
	maxHeaderBytes  = 16 << 10
	maxStreams      = 128 // on one connection
	// streamWindowBytes is how much a client may send on a stream before it is read.
	// Left to itself, gRPC would widen that to 16 MiB.
	streamWindowBytes = 64 << 10
	// readBufferBytes is held by each connection. Requests are small.
	readBufferBytes = 4 << 10

	handshakeTimeout = 10 * time.Second
	drainTimeout     = 2 * time.Second
)

// A client that stops answering loses its connection, and with it the watches
// of its streams, so that it cannot keep the profiler locked.
var (
	keepaliveParams = keepalive.ServerParameters{Time: 10 * time.Second, Timeout: 10 * time.Second, MaxConnectionIdle: 15 * time.Minute}
	pingPolicy      = keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}
)

// Options say what a Server serves, and where.
type Options struct {
	Engine *telemetry.Engine
	// Workloads, if set, says who uses the devices.
	Workloads func() []workload.Use
	// Findings, if set, gives the daemon's own findings, which follow the engine's.
	Findings func() []source.Finding
	// Address is the TCP address, as HOST:PORT.
	Address string
	// Socket is the path of the Unix socket. If it is empty, the socket is named
	// after the port, in the first of client.SocketDirs that can be used.
	Socket string
	// TLSCert and TLSKey are PEM files that turn on TLS for Address, and
	// TLSClientCA is one that makes it mutual.
	TLSCert, TLSKey, TLSClientCA string
	// AllowPlaintext permits an Address beyond loopback without TLS.
	AllowPlaintext bool
	// Jobs, if set, adds the job service.
	Jobs *job.Tracker
	// Health, if set, adds the health service.
	Health *health.Monitor
	// Diag, if set, adds the service that tests GPUs.
	Diag *diag.Runner
	// Fabric, if set, has the RDMA ports and the PCIe links.
	Fabric *topology.Fabric
	// Extension may be nil.
	Extension *Extension

	Version string
	// Simulated marks every reply as coming from the demo.
	Simulated bool
	// Log may be nil.
	Log *zap.Logger
}

// Extension is another protocol that is served on the same sockets. Its calls
// wait until the devices are known, since its clients take an empty list as final.
type Extension struct {
	// Register adds its services.
	Register func(grpc.ServiceRegistrar)
	// Serves reports whether a full method name is one of its own.
	Serves func(method string) bool
	// WithCaller gives a call its caller's name for the log, whose quotas it uses, and a
	// channel that is closed with the connection.
	WithCaller func(ctx context.Context, name string, owner limit.Caller, closed <-chan struct{}) context.Context
	// Open lets any client use it. Otherwise it needs an operator.
	Open bool
}

// Server is a gRPC server whose sockets are bound.
type Server struct {
	grpc      *grpc.Server
	health    *grpchealth.Server
	engine    *telemetry.Engine
	listeners []*listener.Listener // TCP first
	socket    string
	// endStreams makes the streams end, which they never do by themselves.
	endStreams context.CancelFunc
}

// Listen checks the options and binds the sockets. Clients that connect wait
// until Serve is called.
func Listen(opts Options) (*Server, error) {
	if opts.Log == nil {
		opts.Log = zap.NewNop()
	}
	security, err := newSecurity(opts)
	if err != nil {
		return nil, err
	}
	s := &Server{engine: opts.Engine, health: grpchealth.NewServer()}
	if err := s.bind(opts); err != nil {
		return nil, err
	}
	stopping, endStreams := context.WithCancel(context.Background())
	intercept := interceptor{stopping: stopping, engine: opts.Engine, extension: opts.Extension, log: opts.Log}
	s.endStreams = endStreams
	s.grpc = grpc.NewServer(
		grpc.Creds(security),
		grpc.InTapHandle(newAdmission(opts.Engine.Limits()).admit),
		grpc.ForceServerCodecV2(replyCodec{encoding.GetCodecV2(protocodec.Name)}),
		grpc.StaticStreamWindowSize(streamWindowBytes),
		grpc.ReadBufferSize(readBufferBytes),
		grpc.UnaryInterceptor(intercept.unary),
		grpc.StreamInterceptor(intercept.stream),
		grpc.MaxRecvMsgSize(maxRequestBytes),
		grpc.MaxHeaderListSize(maxHeaderBytes),
		grpc.MaxConcurrentStreams(maxStreams),
		grpc.ConnectionTimeout(handshakeTimeout),
		grpc.KeepaliveParams(keepaliveParams),
		grpc.KeepaliveEnforcementPolicy(pingPolicy),
	)
	node := &service{
		engine: opts.Engine, diag: opts.Diag, workloads: opts.Workloads, findings: opts.Findings,
		version: opts.Version, simulated: opts.Simulated, socket: s.socket, started: time.Now(), log: opts.Log,
	}
	rdcdv1.RegisterTelemetryServiceServer(s.grpc, node)
	rdcdv1.RegisterEventServiceServer(s.grpc, &eventService{node: node})
	rdcdv1.RegisterTopologyServiceServer(s.grpc, &topologyService{node: node, fabric: opts.Fabric})
	if opts.Fabric != nil {
		rdcdv1.RegisterNicServiceServer(s.grpc, &nicService{node: node, fabric: opts.Fabric})
	}
	if opts.Jobs != nil {
		rdcdv1.RegisterJobServiceServer(s.grpc, &jobService{node: node, tracker: opts.Jobs})
	}
	if opts.Health != nil {
		rdcdv1.RegisterHealthServiceServer(s.grpc, &healthService{node: node, monitor: opts.Health})
	}
	if opts.Diag != nil {
		rdcdv1.RegisterDiagServiceServer(s.grpc, &diagService{node: node, runner: opts.Diag})
	}
	if opts.Extension != nil {
		opts.Extension.Register(s.grpc)
	}
	healthv1.RegisterHealthServer(s.grpc, s.health)
	reflection.Register(s.grpc)
	s.setHealth(healthv1.HealthCheckResponse_NOT_SERVING)
	return s, nil
}

func (s *Server) bind(opts Options) error {
	tcp, err := listener.TCP(opts.Address, opts.TLSCert != "" || opts.AllowPlaintext)
	if err != nil {
		return err
	}
	connections := limit.NewQuota(listener.ConnectionShare, opts.Engine.Limits())
	s.listeners = []*listener.Listener{listener.New(tcp, connections)}
	port := strconv.Itoa(int(listener.AddrPort(tcp.Addr()).Port()))
	var unix net.Listener
	if opts.Socket != "" {
		if unix, err = listener.Unix(opts.Socket); err != nil {
			return errors.Join(fmt.Errorf("gRPC socket: %w", err), tcp.Close())
		}
	} else if unix, err = listener.DefaultUnix(client.SocketDirs(), port); err != nil {
		opts.Log.Warn("serving without a Unix socket, so only a client certificate makes an operator; set --grpc-socket", zap.Error(err))
		return nil
	}
	s.listeners = append(s.listeners, listener.New(unix, connections))
	s.socket = unix.Addr().String()
	return nil
}

// Addr returns the bound TCP address.
func (s *Server) Addr() net.Addr { return s.listeners[0].Addr() }

// Socket returns the path of the Unix socket, or "" if no directory could hold one.
func (s *Server) Socket() string { return s.socket }

// Serve answers calls until ctx ends. It then ends the streams, gives other
// calls two seconds to finish, and returns nil with everything closed.
func (s *Server) Serve(ctx context.Context) error {
	defer s.Close()
	failed := make(chan error, len(s.listeners))
	for _, l := range s.listeners {
		go func() { failed <- s.grpc.Serve(l) }()
	}
	timer := time.NewTimer(tick.Until(time.Second))
	defer timer.Stop()
	ready := s.engine.Ready()
	for {
		select {
		case <-ready:
			ready = nil
		case <-timer.C:
			timer.Reset(tick.Until(time.Second))
		case err := <-failed:
			return fmt.Errorf("gRPC stopped serving: %w", err)
		case <-ctx.Done():
			s.drain()
			return nil
		}
		if ready == nil && !s.engine.Stats().Stalled {
			s.setHealth(healthv1.HealthCheckResponse_SERVING)
		} else {
			s.setHealth(healthv1.HealthCheckResponse_NOT_SERVING)
		}
	}
}

func (s *Server) setHealth(status healthv1.HealthCheckResponse_ServingStatus) {
	for _, name := range []string{"", rdcdv1.TelemetryService_ServiceDesc.ServiceName} {
		s.health.SetServingStatus(name, status)
	}
}

func (s *Server) drain() {
	s.health.Shutdown()
	s.endStreams()
	drained := make(chan struct{})
	go func() {
		s.grpc.GracefulStop()
		close(drained)
	}()
	select {
	case <-drained:
	case <-time.After(drainTimeout):
	}
}

// Close releases the sockets at once, whether or not Serve was called.
func (s *Server) Close() {
	s.endStreams()
	// Not grpc.Server.Stop, which waits for clients that stall in their handshake.
	for _, l := range s.listeners {
		l.CloseAll()
	}
}
