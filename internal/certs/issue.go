package certs

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

const (
	// MaxDays is the life of a new authority, and so the longest of any certificate.
	MaxDays = 3650
	// backdate allows for nodes whose clocks are behind.
	backdate = time.Hour
)

// Request says what Make makes.
type Request struct {
	Dir string
	// Hosts are the names and IP addresses by which clients reach the server.
	Hosts []string
	// Days is the life of the server's and the client's certificate.
	Days int
	// AuthorityDir, if set, has an earlier set whose authority is to sign this one.
	AuthorityDir string
	// Replace permits overwriting.
	Replace bool
}

// Result describes a new set.
type Result struct {
	Files, Hosts []string
	Expires      time.Time
}

// identity is a certificate and its key.
type identity struct {
	cert *x509.Certificate
	key  crypto.Signer
}

// Make writes an authority, a server's and a client's files in the layout of AMD's RDC.
func Make(r Request) (Result, error) {
	if r.Days < 1 || r.Days > MaxDays {
		return Result{}, fmt.Errorf("--days is %d; use 1 to %d", r.Days, MaxDays)
	}
	var out pendingFiles
	authority, err := r.authority(&out)
	if err != nil {
		return Result{}, err
	}
	server, client := leaf("rdcd server", x509.ExtKeyUsageServerAuth), leaf("rdcd operator", x509.ExtKeyUsageClientAuth)
	result := Result{Expires: slices.MinFunc([]time.Time{time.Now().AddDate(0, 0, r.Days), authority.cert.NotAfter}, time.Time.Compare)}
	if result.Hosts, err = addHosts(server, r.Hosts); err != nil {
		return Result{}, err
	}
	server.NotAfter, client.NotAfter = result.Expires, result.Expires
	_, serverErr := out.issue(Server(r.Dir), server, &authority)
	_, clientErr := out.issue(Client(r.Dir), client, &authority)
	if err := errors.Join(serverErr, clientErr); err != nil {
		return Result{}, err
	}
	result.Files, err = out.write(r.Replace)
	return result, err
}

func (r Request) authority(out *pendingFiles) (identity, error) {
	if r.AuthorityDir == "" {
		return out.issue(Authority(r.Dir), &x509.Certificate{
			// Two authorities of one name could not both be trusted by OpenSSL.
			Subject:  pkix.Name{CommonName: "rdcd authority " + rand.Text()[:8]},
			NotAfter: time.Now().AddDate(0, 0, MaxDays),
			KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign, IsCA: true, MaxPathLenZero: true,
		}, nil)
	}
	files := Authority(r.AuthorityDir)
	pair, err := ReadKeyPair(files.Cert, files.Key)
	if err != nil {
		return identity{}, fmt.Errorf("--ca needs a directory that `rdcd certs` filled: %w", err)
	}
	key, canSign := pair.PrivateKey.(crypto.Signer)
	if !canSign || !pair.Leaf.IsCA || time.Now().After(pair.Leaf.NotAfter) {
		return identity{}, fmt.Errorf("%s is no authority, or has expired; leave out --ca to make a new one", files.Cert)
	}
	*out = append(*out, certificateFile(Authority(r.Dir).Cert, pair.Leaf.Raw))
	return identity{pair.Leaf, key}, nil
}

// leaf returns the template of a certificate that has one use, and cannot sign another.
func leaf(name string, use x509.ExtKeyUsage) *x509.Certificate {
	return &x509.Certificate{Subject: pkix.Name{CommonName: name}, KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{use}}
}

var hostName = regexp.MustCompile(`^(\*\.)?([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}$`)

func addHosts(server *x509.Certificate, hosts []string) (added []string, _ error) {
	for _, host := range hosts {
		host = strings.TrimSuffix(strings.ToLower(strings.TrimSpace(host)), ".")
		switch ip := net.ParseIP(host); {
		case slices.Contains(added, host):
			continue
		case ip != nil:
			server.IPAddresses = append(server.IPAddresses, ip)
		case hostName.MatchString(host) && len(host) <= 253:
			server.DNSNames = append(server.DNSNames, host)
		default:
			return nil, fmt.Errorf("--host %.80q is neither a host name nor an IP address; leave out any port", host)
		}
		added = append(added, host)
	}
	return added, nil
}

// LocalHosts returns the names and addresses of this machine, loopback first.
func LocalHosts() []string {
	hosts := []string{"localhost", "127.0.0.1", "::1"}
	if name, err := os.Hostname(); err == nil && hostName.MatchString(strings.ToLower(name)) {
		short, _, _ := strings.Cut(name, ".")
		hosts = append(hosts, name, short)
	}
	addresses, _ := net.InterfaceAddrs() // the command prints what it found
	for _, a := range addresses {
		if network, ok := a.(*net.IPNet); ok && network.IP.IsGlobalUnicast() {
			hosts = append(hosts, network.IP.String())
		}
	}
	return hosts
}

// issue adds a key and its certificate, which signs itself if issuer is nil.
func (d *pendingFiles) issue(files Files, template *x509.Certificate, issuer *identity) (identity, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return identity{}, err
	}
	if issuer == nil {
		issuer = &identity{template, key}
	}
	template.NotBefore = time.Now().Add(-backdate)
	template.BasicConstraintsValid = true
	der, certErr := x509.CreateCertificate(rand.Reader, template, issuer.cert, key.Public(), issuer.key)
	private, keyErr := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(certErr, keyErr); err != nil {
		return identity{}, err
	}
	*d = append(*d, certificateFile(files.Cert, der), pendingFile{files.Key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600})
	cert, err := x509.ParseCertificate(der)
	return identity{cert, key}, err
}

// pendingFile is a file yet to be written.
type pendingFile struct {
	path    string
	content []byte
	mode    fs.FileMode
}

type pendingFiles []pendingFile

func certificateFile(path string, der []byte) pendingFile {
	return pendingFile{path, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o644}
}

// write puts the files in place only once all are written, so that a failure
// leaves an earlier set whole.
func (d pendingFiles) write(replace bool) (paths []string, _ error) {
	for _, file := range d {
		if _, err := os.Lstat(file.path); err == nil && !replace {
			return nil, fmt.Errorf("%s exists; choose another --dir, or replace the set with --force", file.path)
		}
	}
	var staged []string
	for _, file := range d {
		name, err := file.stage()
		if name != "" {
			defer os.Remove(name)
		}
		if err != nil {
			return nil, fmt.Errorf("%w; choose a --dir that you can write to", err)
		}
		staged = append(staged, name)
	}
	for i, file := range d {
		if err := os.Rename(staged[i], file.path); err != nil {
			return nil, err
		}
		paths = append(paths, file.path)
	}
	return paths, nil
}

func (d pendingFile) stage() (name string, _ error) {
	dir := filepath.Dir(d.path)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	f, err := os.CreateTemp(dir, ".tmp")
	if err != nil {
		return "", err
	}
	_, err = f.Write(d.content)
	return f.Name(), errors.Join(err, f.Chmod(d.mode), f.Sync(), f.Close())
}
