package cli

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

	"github.com/spf13/pflag"

	"github.com/rdcd/rdcd/internal/config"
	"github.com/rdcd/rdcd/internal/server/grpcserver"
)

// target says which daemon a command talks to, and how.
type target struct {
	server                    string
	ca, cert, key, serverName string
	useTLS                    bool
	timeout                   time.Duration
}

// The variables differ from the daemon's RDCD_TLS_CERT and RDCD_TLS_KEY, which
// a client inherits when it is run inside the daemon's container.
func (t *target) register(flags *pflag.FlagSet) {
	flags.StringVarP(&t.server, "server", "s", "", "the daemon's `HOST:PORT` or Unix socket (default RDCD_SERVER, else "+config.DefaultGRPCAddress+")")
	flags.BoolVar(&t.useTLS, "tls", false, "use TLS; the other --tls flags imply it")
	flags.StringVar(&t.ca, "tls-ca", "", "PEM `file` of the authorities to trust (default RDCD_CLIENT_TLS_CA, else the system's)")
	flags.StringVar(&t.cert, "tls-cert", "", "PEM `file` with the client's certificate (default RDCD_CLIENT_TLS_CERT)")
	flags.StringVar(&t.key, "tls-key", "", "PEM `file` with its key (default RDCD_CLIENT_TLS_KEY)")
	flags.StringVar(&t.serverName, "tls-server-name", "", "`name` to expect in the daemon's certificate, if not its host")
	flags.DurationVar(&t.timeout, "timeout", 30*time.Second, "how long to wait for the daemon to answer")
}

func (t target) connect(ctx context.Context) (*connection, error) {
	if t.timeout <= 0 {
		return nil, errors.New("--timeout must be more than 0")
	}
	to, err := parseServer(cmp.Or(t.server, os.Getenv("RDCD_SERVER"), config.DefaultGRPCAddress))
	if err != nil {
		return nil, err
	}
	if to.network == "unix" {
		if t.wantsTLS() {
			return nil, errors.New("a Unix socket takes no TLS; drop the --tls flags")
		}
		return dial(ctx, to, t.timeout)
	}
	if to.tls, err = t.tlsConfig(); err != nil {
		return nil, err
	}
	conn, err := dial(ctx, to, t.timeout)
	if err != nil && to.tls == nil && config.IsLoopback(to.address) {
		// The port may want TLS, which a user of this machine can do without.
		if socket, ok := defaultSocket(to.address); ok {
			if conn, err := dial(ctx, endpoint{network: "unix", address: socket}, t.timeout); err == nil {
				return conn, nil
			}
		}
	}
	return conn, err
}

// defaultSocket finds the socket of the daemon on a loopback port, if the port is open.
func defaultSocket(address string) (string, bool) {
	_, port, _ := net.SplitHostPort(address)
	for _, dir := range grpcserver.SocketDirs() {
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
	defaultHost, defaultPort, _ := net.SplitHostPort(config.DefaultGRPCAddress)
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

func (t target) wantsTLS() bool { return t.useTLS || t.ca+t.cert+t.key+t.serverName != "" }

// tlsConfig returns nil for plaintext.
func (t target) tlsConfig() (*tls.Config, error) {
	t.ca = cmp.Or(t.ca, os.Getenv("RDCD_CLIENT_TLS_CA"))
	t.cert = cmp.Or(t.cert, os.Getenv("RDCD_CLIENT_TLS_CERT"))
	t.key = cmp.Or(t.key, os.Getenv("RDCD_CLIENT_TLS_KEY"))
	if !t.wantsTLS() {
		return nil, nil
	}
	if (t.cert == "") != (t.key == "") {
		return nil, errors.New("--tls-cert and --tls-key go together")
	}
	c := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: t.serverName}
	if t.cert != "" {
		cert, certErr := grpcserver.ReadPEM(t.cert)
		key, keyErr := grpcserver.ReadPEM(t.key)
		pair, err := tls.X509KeyPair(cert, key)
		if err := cmp.Or(certErr, keyErr, err); err != nil {
			return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		c.Certificates = []tls.Certificate{pair}
	}
	if t.ca != "" {
		pem, err := grpcserver.ReadPEM(t.ca)
		if err != nil {
			return nil, fmt.Errorf("--tls-ca: %w", err)
		}
		c.RootCAs = x509.NewCertPool()
		if !c.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--tls-ca: %s holds no PEM certificate", t.ca)
		}
	}
	return c, nil
}
