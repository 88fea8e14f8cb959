package grpcserver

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
	maxConnections    = 1024
	maxConnectionsOne = 256 // from one host, or one user of the socket
)

// listener identifies, counts and remembers the connections that it accepts.
type listener struct {
	net.Listener
	log     *zap.Logger
	refusal rate.Sometimes

	mu     sync.Mutex
	conns  map[*connection]struct{}
	byName map[string]int
}

// connection is an accepted connection, with what the kernel says of its peer.
type connection struct {
	net.Conn
	caller   caller
	listener *listener
}

func newListener(inner net.Listener, log *zap.Logger) *listener {
	return &listener{
		Listener: inner, log: log, refusal: rate.Sometimes{Interval: time.Minute},
		conns: map[*connection]struct{}{}, byName: map[string]int{},
	}
}

func (l *listener) Accept() (net.Conn, error) {
	for {
		inner, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		c := &connection{Conn: inner, listener: l}
		if c.caller, err = identify(inner); err == nil {
			err = l.admit(c)
		}
		if err == nil {
			return c, nil
		}
		l.refusal.Do(func() { l.log.Warn("refused a gRPC connection", zap.String("from", c.caller.name), zap.Error(err)) })
		_ = inner.Close()
	}
}

func (l *listener) admit(c *connection) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byName[c.caller.name] >= maxConnectionsOne || len(l.conns) >= maxConnections && !c.caller.operator {
		return errors.New("too many connections")
	}
	l.conns[c] = struct{}{}
	l.byName[c.caller.name]++
	return nil
}

func (l *listener) closeAll() {
	_ = l.Close()
	l.mu.Lock()
	defer l.mu.Unlock()
	for c := range l.conns {
		_ = c.Conn.Close()
	}
}

func (c *connection) Close() error {
	l := c.listener
	l.mu.Lock()
	if _, open := l.conns[c]; open {
		delete(l.conns, c)
		if l.byName[c.caller.name]--; l.byName[c.caller.name] == 0 {
			delete(l.byName, c.caller.name)
		}
	}
	l.mu.Unlock()
	return c.Conn.Close()
}

func identify(conn net.Conn) (caller, error) {
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		host := addrPort(conn.RemoteAddr()).Addr().Unmap()
		return caller{name: host.String(), local: host.IsLoopback()}, nil
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return caller{}, err
	}
	var peer *unix.Ucred
	controlErr := raw.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if err := errors.Join(controlErr, err); err != nil {
		return caller{}, err
	}
	uid := int(peer.Uid)
	return caller{name: "uid " + strconv.Itoa(uid), uid: peer.Uid, local: true, onSocket: true, operator: uid == 0 || uid == os.Geteuid()}, nil
}
