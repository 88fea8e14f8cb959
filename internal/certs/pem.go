package certs

import (
	"cmp"
	"crypto/tls"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ReadPEM reads a PEM file as UTF-8. Windows editors add a byte order mark, which
// would hide the first block.
func ReadPEM(path string) ([]byte, error) {
	raw, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	return text, err
}

// ReadKeyPair reads a certificate and its private key from two PEM files.
func ReadKeyPair(certPath, keyPath string) (tls.Certificate, error) {
	cert, certErr := ReadPEM(certPath)
	key, keyErr := ReadPEM(keyPath)
	if err := cmp.Or(certErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(cert, key)
}
