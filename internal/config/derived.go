package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	"go.uber.org/zap/zapcore"
	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/internal/certs"
	"github.com/rdcd/rdcd/internal/client"
)

// systemStateDir is a variable so that tests need not depend on this machine's.
var systemStateDir = "/var/lib/rdcd"

// shorthands are the one-letter flags of AMD's rdcd.
var shorthands = map[string]string{"unauth-comm": "u", "pinned-cert": "i"}

// registerRDCFlags adds the flags of AMD's rdcd that are aliases of other settings.
// They have no variables: Kubernetes sets RDCD_PORT.
func registerRDCFlags(flags *pflag.FlagSet) {
	flags.VarP(&rawFlag{kind: "ip"}, "address", "a", "the host of grpc-address, as AMD's rdcd takes it")
	flags.VarP(&rawFlag{kind: "port"}, "port", "p", "the port of grpc-address, as AMD's rdcd takes it")
	flags.BoolP("debug", "d", false, "the same as --log-level debug")
}

func flagText(flags *pflag.FlagSet, name string) (text string, given bool) {
	if !flags.Changed(name) {
		return "", false
	}
	return strings.TrimSpace(flags.Lookup(name).Value.String()), true
}

// complete fills in the settings that follow from others, or from this machine.
func complete(c *Config, given origins, flags *pflag.FlagSet, environ []string) error {
	if debug, _ := flags.GetBool("debug"); debug && !flags.Changed("log-level") {
		c.LogLevel = zapcore.DebugLevel
	}
	// Neither the demo nor a replayed bundle may write into this node's own records.
	if given["state-dir"] == "" && !c.Demo && !c.IsReplay() {
		c.StateDir = defaultStateDir(environ)
	}
	// A command that has no such flag does not listen, and needs no certificates.
	if flags.Lookup("cert-dir") != nil {
		if err := findCertificates(c, given); err != nil {
			return err
		}
	}
	if (c.TLSCert != "" || c.Unauthenticated) && given["grpc-address"] == "" {
		c.GRPCAddress = ":" + client.DefaultPort
	}
	return applyRDCAddress(c, given, flags)
}

func defaultStateDir(environ []string) string {
	for _, entry := range environ {
		// systemd joins several directories with colons.
		if dirs, ok := strings.CutPrefix(entry, "STATE_DIRECTORY="); ok && dirs != "" {
			first, _, _ := strings.Cut(dirs, ":")
			return first
		}
	}
	if info, err := os.Stat(systemStateDir); err == nil && info.IsDir() && unix.Faccessat(unix.AT_FDCWD, systemStateDir, unix.W_OK|unix.X_OK, unix.AT_EACCESS) == nil {
		return systemStateDir
	}
	return ""
}

func applyRDCAddress(c *Config, given origins, flags *pflag.FlagSet) error {
	host, port, _ := net.SplitHostPort(c.GRPCAddress)
	if text, ok := flagText(flags, "port"); ok {
		if _, err := strconv.ParseUint(text, 10, 16); err != nil {
			return fmt.Errorf("--port: %q is not a port from 0 to 65535", text)
		}
		port = text
	}
	if text, ok := flagText(flags, "address"); ok {
		host = strings.Trim(text, "[]")
		if net.ParseIP(host) == nil && host != "localhost" {
			return fmt.Errorf("--address: %q is not an IP address; --grpc-address takes a name and a port", text)
		}
		given["grpc-address"] = "--address"
	}
	if flags.Changed("grpc-address") && (flags.Changed("address") || flags.Changed("port")) {
		return errors.New("--grpc-address: --address and --port set the same; drop one or the other")
	}
	c.GRPCAddress = net.JoinHostPort(host, port)
	return nil
}

// findCertificates turns on mutual TLS if cert-dir has a server's files and no
// other setting says how to listen.
func findCertificates(c *Config, given origins) error {
	asked := c.PinnedCert || given["cert-dir"] != ""
	decided := c.TLSCert+c.TLSKey+c.TLSClientCA != "" || c.Unauthenticated || c.AllowPlaintext || c.CertDir == ""
	switch {
	case decided && c.PinnedCert:
		return given.errorf("pinned-cert", "takes its files from cert-dir, and cannot go with unauth-comm, allow-plaintext or tls-cert")
	case decided, c.Demo && !asked:
		return nil
	}
	files := certs.Server(c.CertDir)
	if c.PinnedCert {
		files = certs.Pinned(c.CertDir)
	}
	certErr, keyErr := readable(files.Cert), readable(files.Key)
	switch err := cmp.Or(certErr, keyErr, readable(files.Authority)); {
	case err == nil:
		c.TLSCert = files.Cert
		c.TLSKey = files.Key
		c.TLSClientCA = files.Authority
	case !c.PinnedCert && errors.Is(certErr, fs.ErrNotExist) && errors.Is(keyErr, fs.ErrNotExist):
	case !asked && errors.Is(err, fs.ErrPermission):
		// They belong to another user's daemon.
		c.SkippedCerts = err.Error()
	default:
		return given.errorf("cert-dir", "%w; complete the set (`rdcd certs` makes one), or do without by --cert-dir=\"\"", err)
	}
	return nil
}

func readable(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return f.Close()
}
