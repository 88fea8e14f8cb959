package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/config"
	"github.com/rdcd/rdcd/internal/terminal"
)

type endpoint struct {
	network, address string
	tls              *tls.Config
}

// connection is a daemon that has answered.
type connection struct {
	rdcdv1.TelemetryServiceClient
	endpoint
	grpc    *grpc.ClientConn
	timeout time.Duration
	// status is the daemon's first answer.
	status *rdcdv1.GetStatusResponse
}

func dial(ctx context.Context, to endpoint, timeout time.Duration) (*connection, error) {
	security := insecure.NewCredentials()
	authority := to.address
	if to.tls != nil {
		security = credentials.NewTLS(to.tls)
	}
	if to.network == "unix" {
		authority = "localhost"
	}
	// gRPC reduces the dialer's error to text, so keep the error itself.
	var dialError atomic.Pointer[error]
	client, err := grpc.NewClient("passthrough:///"+authority,
		grpc.WithTransportCredentials(security),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 30 * time.Second, Timeout: timeout}),
		grpc.WithUnaryInterceptor(withTimeout(timeout)),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, to.network, to.address)
			dialError.Store(&err)
			return conn, err
		}))
	if err != nil {
		return nil, fmt.Errorf("server %q: %w", to.address, err)
	}
	c := &connection{TelemetryServiceClient: rdcdv1.NewTelemetryServiceClient(client), endpoint: to, grpc: client, timeout: timeout}
	if c.status, err = c.GetStatus(ctx, &rdcdv1.GetStatusRequest{}); err != nil {
		c.close()
		if cause := dialError.Load(); cause != nil && *cause != nil {
			return nil, c.explainDial(*cause)
		}
		return nil, c.explainHandshake(err)
	}
	return c, nil
}

func withTimeout(timeout time.Duration) grpc.UnaryClientInterceptor {
	return func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		return invoke(ctx, method, request, reply, conn, options...)
	}
}

func (c *connection) close() { _ = c.grpc.Close() }

// preferOperator moves a loopback connection to the same daemon's Unix socket,
// where the daemon can tell who is calling.
func (c *connection) preferOperator(ctx context.Context) {
	if c.status.GetOperator() || c.status.GetSocket() == "" || !config.IsLoopback(c.address) {
		return
	}
	local, err := dial(ctx, endpoint{network: "unix", address: c.status.GetSocket()}, c.timeout)
	if err != nil {
		return
	}
	// Through a forwarded port the answer came from another machine, and the
	// same path here may belong to this machine's own daemon.
	if proto.Equal(local.status.GetStartTime(), c.status.GetStartTime()) {
		*c, *local = *local, *c
	}
	local.close()
}

func (c *connection) explainDial(err error) error {
	if errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ENOENT) {
		return oneLine("no daemon at %s; start one with `rdcd`, or name another with --server", c.address)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err
	}
	return oneLine("cannot reach %s: %v", c.address, err)
}

func (c *connection) explainHandshake(err error) error {
	message := status.Convert(err).Message()
	_, tlsCause, isTLS := strings.Cut(message, "tls: ")
	switch code := status.Code(err); {
	case code == codes.Unimplemented:
		return oneLine("the server at %s does not offer rdcd.v1; it may be AMD's stock daemon", c.address)
	case code != codes.Unavailable:
		return c.explain(err)
	case isTLS:
		return oneLine("TLS with %s failed: %s; check --tls-ca, --tls-cert and --tls-key", c.address, strings.TrimSuffix(tlsCause, `"`))
	case c.tls != nil:
		return oneLine("%s closed the connection; check that it serves TLS, and accepts --tls-cert", c.address)
	default:
		return oneLine("%s does not speak plaintext gRPC; check the port, or give --tls-ca, --tls-cert and --tls-key", c.address)
	}
}

// explain turns the error of a call into a line for a person.
func (c *connection) explain(err error) error {
	s, isStatus := status.FromError(err)
	switch {
	case err == nil || !isStatus:
		return err
	case s.Code() == codes.DeadlineExceeded:
		return oneLine("%s did not answer within %v; --timeout allows longer", c.address, c.timeout)
	case s.Code() == codes.Unavailable:
		return oneLine("lost the daemon at %s: %s", c.address, s.Message())
	default:
		return oneLine("%s", s.Message())
	}
}

func oneLine(format string, args ...any) error {
	return errors.New(terminal.Printable(fmt.Sprintf(format, args...)))
}
