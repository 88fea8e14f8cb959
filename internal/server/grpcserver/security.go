package grpcserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/peer"

	"github.com/rdcd/rdcd/internal/limit"
	"github.com/rdcd/rdcd/internal/server/listener"
)

// caller is who is at the other end of a connection.
type caller struct {
	// Peer's Name and Caller are updated by a client certificate.
	listener.Peer
	conn *connection
}

func (caller) AuthType() string { return "rdcd" }

func callerOf(ctx context.Context) caller {
	if p, ok := peer.FromContext(ctx); ok {
		if c, ok := p.AuthInfo.(caller); ok {
			return c
		}
	}
	return caller{Peer: listener.Peer{Name: "unknown"}}
}

// security is the handshake of both listeners: TLS on TCP, if that is set up,
// and none on the socket.
type security struct {
	credentials.TransportCredentials
	certificates *certificates // nil without TLS
	arriving     *limit.Quota
	log          *zap.Logger
	failure      rate.Sometimes
}

func newSecurity(opts Options) (*security, error) {
	s := &security{TransportCredentials: insecure.NewCredentials(), log: opts.Log, failure: rate.Sometimes{Interval: time.Minute}}
	s.arriving = limit.NewQuota(arrivingShare, opts.Engine.Limits())
	if opts.TLSCert+opts.TLSKey+opts.TLSClientCA == "" {
		return s, nil
	}
	s.certificates = &certificates{paths: [3]string{opts.TLSCert, opts.TLSKey, opts.TLSClientCA}, log: opts.Log}
	_, err := s.certificates.reload()
	return s, err
}

func (s *security) Clone() credentials.TransportCredentials { return s }

func (s *security) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, ok := raw.(*listener.Conn)
	if !ok {
		return nil, nil, errors.New("connection from an unknown listener")
	}
	secured, peer, err := s.secure(conn)
	if err != nil {
		return nil, nil, err
	}
	who := caller{Peer: peer, conn: newConnection(secured, peer.Caller, s.arriving)}
	return who.conn, who, nil
}

// secure makes the TLS handshake, where there is one.
func (s *security) secure(conn *listener.Conn) (net.Conn, listener.Peer, error) {
	who := conn.Peer
	if who.OnSocket || s.certificates == nil {
		return conn, who, nil
	}
	secured, info, err := s.certificates.current().ServerHandshake(conn)
	if err != nil {
		if !errors.Is(err, io.EOF) { // a probe of the port
			s.failure.Do(func() { s.log.Warn("a TLS handshake failed", zap.String("from", who.Name), zap.Error(err)) })
		}
		return nil, who, err
	}
	if session, ok := info.(credentials.TLSInfo); ok && len(session.State.VerifiedChains) > 0 {
		subject := session.State.PeerCertificates[0].Subject
		who.Name = fmt.Sprintf("%q at %s", subject, who.Name)
		who.Caller = limit.Caller{Name: "certificate " + subject.String(), Operator: true}
	}
	return secured, who, nil
}
