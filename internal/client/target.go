// Package client finds a running daemon and connects to it. Its errors are single
// lines that name the cause and the flag to change.
package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"net/netip"

	"github.com/rdcd/rdcd/internal/certs"
)

// DefaultPort and DefaultAddress are where a daemon without TLS listens unless told otherwise.
const (
	DefaultPort    = "50051"
	DefaultAddress = "127.0.0.1:" + DefaultPort
)

// Target says which daemon to reach, and how.
type Target struct {
	// Server is HOST:PORT or a Unix socket. It defaults to RDCD_SERVER, then DefaultAddress.
	Server string
	// CA, Cert and Key are PEM files. They default to the RDCD_CLIENT_TLS_ variables,
	// whose names differ from the daemon's because a client that runs in the daemon's
	// container inherits those.
	CA, Cert, Key string
	// ServerName is the name to expect in the daemon's certificate.
	ServerName string
	// TLS turns TLS on. Any of the four fields above does too.
	TLS bool
	// Timeout limits each call that is not a stream.
	Timeout time.Duration
}

// IsNamed reports whether a flag or a variable names the daemon.
func (t Target) IsNamed() bool { return t.Server != "" || os.Getenv("RDCD_SERVER") != "" }

// Connect returns a connection to a daemon that has answered.
func (t Target) Connect(ctx context.Context) (*Conn, error) {
	if t.Timeout <= 0 {
		return nil, errors.New("--timeout must be more than 0")
	}
	to, err := parseServer(cmp.Or(t.Server, os.Getenv("RDCD_SERVER"), DefaultAddress))
	if err != nil {
		return nil, err
	}
	if to.network == "unix" {
		if t.wantsTLS() {
			return nil, errors.New("a Unix socket takes no TLS; drop the --tls flags")
		}
		return dial(ctx, to, t.Timeout)
	}
	if to.tls, err = t.tlsConfig(); err != nil {
		return nil, err
	}
	conn, err := dial(ctx, to, t.Timeout)
	if err != nil && to.tls == nil && IsLoopback(to.address) {
		// The port may require TLS, but a local user can use the daemon's socket instead.
		if socket, ok := defaultSocket(to.address); ok {
			if conn, err := dial(ctx, endpoint{network: "unix", address: socket}, t.Timeout); err == nil {
				return conn, nil
			}
		}
	}
	return conn, err
}

// defaultSocket finds the socket of the daemon on a loopback port, if the port is open.
func defaultSocket(address string) (string, bool) {
	_, port, _ := net.SplitHostPort(address)
	for _, dir := range SocketDirs() {
		if socket := dir.Socket(port); dir.Check() == nil && accepts("unix", socket) {
			return socket, accepts("tcp", address)
		}
	}
	return "", false
}

func accepts(network, address string) bool {
	conn, err := net.DialTimeout(network, address, time.Second)
	return err == nil && conn.Close() == nil
}

func parseServer(server string) (endpoint, error) {
	if path, ok := strings.CutPrefix(server, "unix:"); ok {
		return endpoint{network: "unix", address: strings.TrimPrefix(path, "//")}, nil
	}
	if strings.Contains(server, "://") {
		return endpoint{}, fmt.Errorf("server %q is a URL; give HOST:PORT or the path of a Unix socket", server)
	}
	if strings.Contains(server, "/") || strings.HasSuffix(server, ".sock") {
		return endpoint{network: "unix", address: server}, nil
	}
	defaultHost, defaultPort, _ := net.SplitHostPort(DefaultAddress)
	host, port, err := net.SplitHostPort(server)
	switch {
	case strings.Trim(server, "0123456789") == "":
		host, port = "", server
	case err != nil:
		host = strings.Trim(server, "[]")
		port = ""
	}
	return endpoint{network: "tcp", address: net.JoinHostPort(cmp.Or(host, defaultHost), cmp.Or(port, defaultPort))}, nil
}

func (t Target) wantsTLS() bool { return t.TLS || t.CA+t.Cert+t.Key+t.ServerName != "" }

// tlsConfig returns nil for plaintext.
func (t Target) tlsConfig() (*tls.Config, error) {
	t.CA = cmp.Or(t.CA, os.Getenv("RDCD_CLIENT_TLS_CA"))
	t.Cert = cmp.Or(t.Cert, os.Getenv("RDCD_CLIENT_TLS_CERT"))
	t.Key = cmp.Or(t.Key, os.Getenv("RDCD_CLIENT_TLS_KEY"))
	if !t.wantsTLS() {
		return nil, nil
	}
	if (t.Cert == "") != (t.Key == "") {
		return nil, errors.New("--tls-cert and --tls-key go together")
	}
	c := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: t.ServerName}
	if t.Cert != "" {
		pair, err := certs.ReadKeyPair(t.Cert, t.Key)
		if err != nil {
			return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		c.Certificates = []tls.Certificate{pair}
	}
	if t.CA != "" {
		pem, err := certs.ReadPEM(t.CA)
		if err != nil {
			return nil, fmt.Errorf("--tls-ca: %w", err)
		}
		c.RootCAs = x509.NewCertPool()
		if !c.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--tls-ca: %s holds no PEM certificate", t.CA)
		}
	}
	return c, nil
}

// IsLoopback reports whether a HOST:PORT address can be reached from this machine alone.
func IsLoopback(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}
