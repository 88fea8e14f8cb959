// Package listener accepts the connections of the gRPC servers. It identifies each
// peer, and limits how many connections one peer and all peers may hold.
package listener

import (
	"errors"
	"net"
	"os"
	"strconv"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"
)

// Limits on the connections of one listener. Operators on the socket are outside
// the total, so that other users cannot crowd them out.
const (
	maxConnections        = 1024
	maxConnectionsPerPeer = 256 // from one host, or one user of the socket
)

// Listener identifies, counts and remembers the connections that it accepts.
type Listener struct {
	net.Listener
	log     *zap.Logger
	refusal rate.Sometimes

	mu     sync.Mutex
	conns  map[*Conn]struct{}
	byName map[string]int
}

// Peer is the other end of a connection, as the kernel reports it.
type Peer struct {
	// Name is for the log: a host or a user id.
	Name string
	// UID is valid if OnSocket is set.
	UID uint32
	// Local is set for loopback and for the Unix socket.
	Local, OnSocket bool
	// Operator is set for root and the daemon's user on the Unix socket.
	Operator bool
}

// Conn is an accepted connection.
type Conn struct {
	net.Conn
	Peer     Peer
	listener *Listener
}

// New wraps a bound listener.
func New(inner net.Listener, log *zap.Logger) *Listener {
	return &Listener{
		Listener: inner, log: log, refusal: rate.Sometimes{Interval: time.Minute},
		conns: map[*Conn]struct{}{}, byName: map[string]int{},
	}
}

// Accept returns the next *Conn that is within the limits.
func (l *Listener) Accept() (net.Conn, error) {
	for {
		inner, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		c := &Conn{Conn: inner, listener: l}
		if c.Peer, err = identify(inner); err == nil {
			err = l.admit(c)
		}
		if err == nil {
			return c, nil
		}
		l.refusal.Do(func() { l.log.Warn("refused a gRPC connection", zap.String("from", c.Peer.Name), zap.Error(err)) })
		_ = inner.Close()
	}
}

func (l *Listener) admit(c *Conn) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byName[c.Peer.Name] >= maxConnectionsPerPeer || len(l.conns) >= maxConnections && !c.Peer.Operator {
		return errors.New("too many connections")
	}
	l.conns[c] = struct{}{}
	l.byName[c.Peer.Name]++
	return nil
}

// CloseAll closes the listener and every connection that it accepted.
func (l *Listener) CloseAll() {
	_ = l.Close()
	l.mu.Lock()
	defer l.mu.Unlock()
	for c := range l.conns {
		_ = c.Conn.Close()
	}
}

// Close closes the connection and frees its place.
func (c *Conn) Close() error {
	l := c.listener
	l.mu.Lock()
	if _, open := l.conns[c]; open {
		delete(l.conns, c)
		l.byName[c.Peer.Name]--
		if l.byName[c.Peer.Name] == 0 {
			delete(l.byName, c.Peer.Name)
		}
	}
	l.mu.Unlock()
	return c.Conn.Close()
}

func identify(conn net.Conn) (Peer, error) {
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		host := AddrPort(conn.RemoteAddr()).Addr().Unmap()
		return Peer{Name: host.String(), Local: host.IsLoopback()}, nil
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return Peer{}, err
	}
	var peer *unix.Ucred
	controlErr := raw.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if err := errors.Join(controlErr, err); err != nil {
		return Peer{}, err
	}
	uid := int(peer.Uid)
	return Peer{Name: "uid " + strconv.Itoa(uid), UID: peer.Uid, Local: true, OnSocket: true, Operator: uid == 0 || uid == os.Geteuid()}, nil
}
