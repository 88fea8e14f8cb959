// Package certs knows where AMD's RDC keeps its certificates, and makes a set of them.
package certs

import "path/filepath"

// DefaultDir is where AMD's rdcd and rdci look.
const DefaultDir = "/etc/rdc"

// Files are the PEM files of one end of a connection.
type Files struct {
	Cert, Key string
	// Authority is what it trusts.
	Authority string
}

const authorityCert = "client/certs/rdc_cacert.pem"

func under(dir, cert, key, authority string) Files {
	return Files{filepath.Join(dir, cert), filepath.Join(dir, key), filepath.Join(dir, authority)}
}

// Server returns the daemon's files.
func Server(dir string) Files {
	return under(dir, "server/certs/rdc_server_cert.pem", "server/private/rdc_server_cert.key", authorityCert)
}

// Pinned returns the files of a daemon that trusts one client's own certificate.
func Pinned(dir string) Files {
	return under(dir, "server/rdc_server.crt", "server/private/rdc_server.key", "client/rdc_client.crt")
}

// Client returns rdci's files.
func Client(dir string) Files {
	return under(dir, "client/certs/rdc_client_cert.pem", "client/private/rdc_client_cert.key", authorityCert)
}

// Authority returns the files that sign the others. AMD's RDC has no place for the key.
func Authority(dir string) Files {
	return under(dir, authorityCert, "ca/private/rdc_cacert.key", authorityCert)
}
