package grpcserver

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"slices"
	"sync"

	"go.uber.org/zap"
	"google.golang.org/grpc/credentials"

	"github.com/rdcd/rdcd/internal/certs"
)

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
