// Package rdc serves the gRPC package rdc, which AMD's rdci and client library
// speak. Each family of calls has a file. A call reports its failure in the
// status of its reply, because clients turn any gRPC error into status 8.
package rdc

import (
	"context"
	"strings"

	"go.uber.org/zap"
	"google.golang.org/grpc"

	rdcpb "github.com/rdcd/rdcd/api/proto/rdc"
	"github.com/rdcd/rdcd/internal/diag"
	"github.com/rdcd/rdcd/internal/health"
	"github.com/rdcd/rdcd/internal/job"
	"github.com/rdcd/rdcd/internal/limit"
	"github.com/rdcd/rdcd/internal/rdc/group"
	"github.com/rdcd/rdcd/internal/rdc/policy"
	"github.com/rdcd/rdcd/internal/rdc/powercap"
	"github.com/rdcd/rdcd/internal/telemetry"
)

// The sizes of RDC clients' strings, less the terminator.
const (
	maxString  = 255
	maxVersion = 59
)

// Options are the dependencies of the service.
type Options struct {
	Engine   *telemetry.Engine
	Groups   *group.Registry
	Policies *policy.Registry
	Health   *health.Monitor
	Jobs     *job.Tracker
	Diag     *diag.Runner
	// Control makes, or refuses, the calls that change a GPU.
	Control *powercap.Controller
	Version string
	Log     *zap.Logger
}

// service is rdc.RdcAPI and rdc.RdcAdmin.
type service struct {
	rdcpb.UnsafeRdcAPIServer // so that a missing call does not compile
	rdcpb.UnsafeRdcAdminServer
	Options
}

// Register adds the RDC services to a server. Its interceptor must let no call
// through before the engine is ready, and give each a Caller.
func Register(server grpc.ServiceRegistrar, opts Options) {
	s := &service{Options: opts}
	rdcpb.RegisterRdcAPIServer(server, s)
	rdcpb.RegisterRdcAdminServer(server, s)
}

// Serves reports whether a full gRPC method name is one of the RDC services'.
func Serves(method string) bool {
	return strings.HasPrefix(method, "/rdc.RdcAPI/") || strings.HasPrefix(method, "/rdc.RdcAdmin/")
}

// Caller is who makes a call.
type Caller struct {
	// Name is for the log.
	Name string
	// Owner is whose quotas its watches count against.
	Owner      limit.Caller
	Connection group.Client
}

type callerKey struct{}

// WithCaller returns the context for a call of c's.
func WithCaller(ctx context.Context, c Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, c)
}

func callerOf(ctx context.Context) Caller {
	c, _ := ctx.Value(callerKey{}).(Caller)
	return c
}

// truncate fits text to a client's array, without splitting a character.
func truncate(text string, limit int) string {
	return strings.ToValidUTF8(text[:min(len(text), limit)], "")
}

func convert[To, From ~uint32](from []From) []To {
	to := make([]To, len(from))
	for i, n := range from {
		to[i] = To(n)
	}
	return to
}
