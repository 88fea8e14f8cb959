package listener

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/rdcd/rdcd/internal/client"
)

// maxSocketPath is the size of sun_path, less its terminator.
const maxSocketPath = 107

var errSocketInUse = errors.New("is in use by another process; stop it, or choose another with --grpc-socket")

// TCP binds an address, which must be loopback unless beyondLoopback is set.
func TCP(address string, beyondLoopback bool) (net.Listener, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("gRPC address %s: %w", address, err)
	}
	if !beyondLoopback && !resolved.IP.IsLoopback() {
		return nil, fmt.Errorf("gRPC address %s reaches beyond loopback without TLS; set --tls-cert and --tls-key, or --allow-plaintext", address)
	}
	l, err := net.ListenTCP("tcp", resolved)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("gRPC address %s is already in use; stop what listens there, or choose another with --grpc-address", address)
	case err != nil:
		return nil, fmt.Errorf("gRPC address: %w", err)
	}
	return l, nil
}

// AddrPort returns the IP address and port of a TCP address.
func AddrPort(a net.Addr) netip.AddrPort {
	if tcp, ok := a.(*net.TCPAddr); ok {
		return tcp.AddrPort()
	}
	return netip.AddrPort{}
}

// DefaultUnix binds the socket of a port in the first directory that can be used.
func DefaultUnix(dirs []client.SocketDir, port string) (l net.Listener, err error) {
	for _, dir := range dirs {
		if err = dir.Create(); err != nil {
			continue
		}
		if l, err = Unix(dir.Socket(port)); errors.Is(err, errSocketInUse) {
			// Another daemon has the same port, on another address or network.
			l, err = Unix(dir.Socket(port + "-" + strconv.Itoa(os.Getpid())))
		}
		if err == nil {
			return l, nil
		}
	}
	return nil, err
}

// Unix binds a socket that any user can connect to, replacing a stale one.
func Unix(path string) (net.Listener, error) {
	if len(path) > maxSocketPath {
		return nil, fmt.Errorf("%s is longer than the %d bytes that Linux allows", path, maxSocketPath)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	if err := removeStale(path); err != nil {
		return nil, err
	}
	l, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	// Anyone who can reach the directory may read; the peer's user decides the rest.
	if err := os.Chmod(path, 0o666); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// removeStale removes a socket that a killed daemon left, and nothing else.
func removeStale(path string) error {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.Mode().Type() != fs.ModeSocket:
		return fmt.Errorf("%s exists and is not a socket; choose another path with --grpc-socket", path)
	}
	conn, err := net.DialTimeout("unix", path, time.Second)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return os.Remove(path)
	}
	if err == nil {
		_ = conn.Close()
	}
	return fmt.Errorf("%s %w", path, errSocketInUse)
}
