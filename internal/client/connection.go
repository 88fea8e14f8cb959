package client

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
	"github.com/rdcd/rdcd/internal/terminal"
)

type endpoint struct {
	network, address string
	tls              *tls.Config
}

// Conn is a connection to a daemon that has answered.
type Conn struct {
	rdcdv1.TelemetryServiceClient
	endpoint
	// GRPC is for making clients of the other services.
	GRPC    *grpc.ClientConn
	timeout time.Duration
	// Status is the daemon's first answer.
	Status *rdcdv1.GetStatusResponse
}

func dial(ctx context.Context, to endpoint, timeout time.Duration) (*Conn, error) {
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
	c := &Conn{TelemetryServiceClient: rdcdv1.NewTelemetryServiceClient(client), endpoint: to, GRPC: client, timeout: timeout}
	if c.Status, err = c.GetStatus(ctx, &rdcdv1.GetStatusRequest{}); err != nil {
		c.Close()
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

// Close ends the connection.
func (c *Conn) Close() { _ = c.GRPC.Close() }

// PreferSocket moves a loopback connection to the same daemon's Unix socket,
// where the daemon can tell who is calling.
func (c *Conn) PreferSocket(ctx context.Context) {
	if c.Status.GetOperator() || c.Status.GetSocket() == "" || !IsLoopback(c.address) {
		return
	}
	local, err := dial(ctx, endpoint{network: "unix", address: c.Status.GetSocket()}, c.timeout)
	if err != nil {
		return
	}
	// Through a forwarded port the answer came from another machine, and the
	// same path here may belong to this machine's own daemon.
	if proto.Equal(local.Status.GetStartTime(), c.Status.GetStartTime()) {
		*c, *local = *local, *c
	}
	local.Close()
}

// ErrNoDaemon is why Connect fails if nothing listens.
var ErrNoDaemon = errors.New("no daemon")

func (c *Conn) explainDial(err error) error {
	if errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ENOENT) {
		return fmt.Errorf("%w at %s; start one with `rdcd`, or name another with --server", ErrNoDaemon, terminal.Printable(c.address))
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err
	}
	return oneLine("cannot reach %s: %v", c.address, err)
}

func (c *Conn) explainHandshake(err error) error {
	message := status.Convert(err).Message()
	_, tlsCause, isTLS := strings.Cut(message, "tls: ")
	switch code := status.Code(err); {
	case code == codes.Unimplemented:
		return oneLine("the server at %s does not offer rdcd.v1; it may be AMD's rdcd", c.address)
	case code != codes.Unavailable:
		return c.Explain(err)
	case isTLS:
		return oneLine("TLS with %s failed: %s; check --tls-ca, --tls-cert and --tls-key", c.address, strings.TrimSuffix(tlsCause, `"`))
	case c.tls != nil:
		return oneLine("%s closed the connection; check that it serves TLS, and accepts --tls-cert", c.address)
	default:
		return oneLine("%s does not speak plaintext gRPC; check the port, or give --tls-ca, --tls-cert and --tls-key", c.address)
	}
}

// Explain turns the error of a call into a line for a person.
func (c *Conn) Explain(err error) error {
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
