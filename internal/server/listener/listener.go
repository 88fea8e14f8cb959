// Package listener accepts the connections of the gRPC servers. It identifies each
// peer, and limits how many connections one peer and all peers may hold.
package listener

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/internal/limit"
)

// ConnectionShare is how many gRPC connections one caller may have.
var ConnectionShare = limit.Share{
	Limit: limit.Limit{Name: "connections", Fix: "close connections, or reuse one"},
	Size:  256, Unit: "connections",
}

// Listener identifies, counts and remembers the connections that it accepts.
type Listener struct {
	net.Listener
	quota *limit.Quota

	mu    sync.Mutex
	conns map[*Conn]struct{}
}

// Peer is the other end of a connection, as the kernel reports it.
type Peer struct {
	// Name is for the log: a host or a user id.
	Name string
	// UID is valid if OnSocket is set.
	UID uint32
	// PID is the process that connected to the Unix socket, or 0 if the daemon cannot see it.
	PID int
	// Local is set for loopback and for the Unix socket.
	Local, OnSocket bool
	// Caller is whose quotas the peer uses. Root and the daemon's user on the Unix socket are operators.
	Caller limit.Caller
}

// Conn is an accepted connection.
type Conn struct {
	net.Conn
	Peer     Peer
	listener *Listener
}

// New wraps a bound listener, whose connections count against quota.
func New(inner net.Listener, quota *limit.Quota) *Listener {
	return &Listener{Listener: inner, quota: quota, conns: map[*Conn]struct{}{}}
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
		_ = inner.Close()
	}
}

func (l *Listener) admit(c *Conn) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.quota.Take(c.Peer.Caller, 1); err != nil {
		return err
	}
	l.conns[c] = struct{}{}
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
		l.quota.Release(c.Peer.Caller, 1)
	}
	l.mu.Unlock()
	return c.Conn.Close()
}

func identify(conn net.Conn) (Peer, error) {
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		host := AddrPort(conn.RemoteAddr()).Addr().Unmap()
		return Peer{Name: host.String(), Local: host.IsLoopback(), Caller: Host(conn.RemoteAddr().String())}, nil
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
	caller := limit.Caller{Name: "uid " + strconv.Itoa(uid), Operator: uid == 0 || uid == os.Geteuid()}
	return Peer{Name: caller.Name, UID: peer.Uid, PID: int(peer.Pid), Local: true, OnSocket: true, Caller: caller}, nil
}

// Host returns the caller at a remote IP:PORT. All of loopback is one caller, since
// any user can connect from any of its addresses.
func Host(remote string) limit.Caller {
	address, _ := netip.ParseAddrPort(remote) // what is no IP address is one caller too
	host := address.Addr().Unmap()
	if host.IsLoopback() {
		return limit.Caller{Name: "localhost"}
	}
	return limit.Caller{Name: host.String()}
}
