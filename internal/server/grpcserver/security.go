package grpcserver

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/peer"

	"github.com/rdcd/rdcd/internal/certs"
	"github.com/rdcd/rdcd/internal/limit"
	"github.com/rdcd/rdcd/internal/server/listener"
)

// caller is who is at the other end of a connection.
type caller struct {
	// Peer's Name and Caller are updated by a client certificate.
	listener.Peer
	// Operator is Caller.Operator.
	Operator bool
	conn     *connection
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
	who := caller{Peer: peer, Operator: peer.Caller.Operator, conn: newConnection(secured, peer.Caller, s.arriving)}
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

// certificates follows the PEM files. Reading them for each handshake costs far
// less than the handshake, and notices every way of replacing a file.
type certificates struct {
	paths [3]string // certificate, key, client authorities
	log   *zap.Logger

	mu        sync.Mutex
	contents  [3][]byte
	loaded    credentials.TransportCredentials
	lastError string
}

// current returns the last good set while the files are broken or half replaced.
func (c *certificates) current() credentials.TransportCredentials {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch changed, err := c.reload(); {
	case err != nil && err.Error() != c.lastError:
		c.lastError = err.Error()
		c.log.Warn("keeping the earlier TLS certificates", zap.Error(err))
	case changed:
		c.lastError = ""
		c.log.Info("loaded new TLS certificates")
	}
	return c.loaded
}

func (c *certificates) reload() (changed bool, err error) {
	var contents [3][]byte
	for i, path := range c.paths {
		if path == "" {
			continue
		}
		if contents[i], err = certs.ReadPEM(path); err != nil {
			return false, fmt.Errorf("TLS: %w", err)
		}
	}
	if c.loaded != nil && slices.EqualFunc(contents[:], c.contents[:], bytes.Equal) {
		return false, nil
	}
	pair, err := tls.X509KeyPair(contents[0], contents[1])
	if err != nil {
		return false, fmt.Errorf("TLS certificate %q with key %q: %w", c.paths[0], c.paths[1], err)
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{pair}}
	if c.paths[2] != "" {
		config.ClientAuth = tls.RequireAndVerifyClientCert
		config.ClientCAs = x509.NewCertPool()
		if !config.ClientCAs.AppendCertsFromPEM(contents[2]) {
			return false, fmt.Errorf("TLS client CA %q holds no PEM certificate", c.paths[2])
		}
	}
	c.contents = contents
	c.loaded = credentials.NewTLS(config)
	return true, nil
}
