package e2e

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"os"
	"path/filepath"
	"testing"
	"time"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/rdcd/rdcd/api/proto/rdc"
)

// The places that AMD's programs have compiled in, below /etc/rdc.
const (
	rdcCA         = "client/certs/rdc_cacert.pem"
	rdcClientCert = "client/certs/rdc_client_cert.pem"
	rdcClientKey  = "client/private/rdc_client_cert.key"
	rdcServerCert = "server/certs/rdc_server_cert.pem"
	rdcServerKey  = "server/private/rdc_server_cert.key"
)

func makeCerts(t *testing.T, args ...string) string {
	t.Helper()
	dir := t.TempDir()
	wantOutput(t, run(t, append([]string{"certs", "--dir", dir}, args...)...), "localhost")
	return dir
}

func readCertFile(t *testing.T, dir, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func loadPair(t *testing.T, dir, cert, key string) tls.Certificate {
	t.Helper()
	pair, err := tls.X509KeyPair(readCertFile(t, dir, cert), readCertFile(t, dir, key))
	if err != nil {
		t.Fatal(err)
	}
	return pair
}

func credentialsOf(pair tls.Certificate, authority []byte) credentials.TransportCredentials {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	return credentials.NewTLS(&tls.Config{RootCAs: roots, GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }})
}

// rdcCredentials are those that rdci would take from dir.
func rdcCredentials(t *testing.T, dir string) credentials.TransportCredentials {
	return credentialsOf(loadPair(t, dir, rdcClientCert, rdcClientKey), readCertFile(t, dir, rdcCA))
}

func (d *daemon) admits(security credentials.TransportCredentials) bool {
	_, err := rdc.NewRdcAPIClient(d.dialWith(d.grpc, security)).GetAllDevices(d.t.Context(), &rdc.Empty{})
	return err == nil
}

func TestRDCCertificatesTurnOnMutualTLSAndAreReloaded(t *testing.T) {
	dir := makeCerts(t)
	d, first := start(t, "--cert-dir", dir), rdcCredentials(t, dir)
	if !d.admits(first) || !d.admits(rdcCredentials(t, makeCerts(t, "--ca", dir))) {
		t.Error("a client of the authority is refused")
	}
	if d.admits(insecure.NewCredentials()) || d.admits(credentialsOf(loadPair(t, dir, rdcServerCert, rdcServerKey), readCertFile(t, dir, rdcCA))) {
		t.Error("a client without TLS, or with the server's certificate, is admitted")
	}
	wantOutput(t, run(t, "certs", "--dir", dir, "--force"), "Valid until")
	if d.admits(first) || !d.admits(rdcCredentials(t, dir)) {
		t.Error("the new set has not replaced the old")
	}
}

func TestPinnedCertificatesAdmitTheOneClient(t *testing.T) {
	set, dir := makeCerts(t), t.TempDir()
	for from, to := range map[string]string{rdcServerCert: "server/rdc_server.crt", rdcServerKey: "server/private/rdc_server.key", rdcClientCert: "client/rdc_client.crt"} {
		if err := os.MkdirAll(filepath.Dir(filepath.Join(dir, to)), 0o755); err != nil {
			t.Fatal(err)
		}
		saveFile(t, filepath.Join(dir, to), readCertFile(t, set, from))
	}
	d := start(t, "-i", "--cert-dir", dir)
	if !d.admits(rdcCredentials(t, set)) || d.admits(rdcCredentials(t, makeCerts(t, "--ca", set))) {
		t.Error("want the pinned client admitted, and no other of its authority")
	}
}

func TestAClientOrServerCertificateCannotSignAnother(t *testing.T) {
	dir := makeCerts(t)
	d := start(t, "--cert-dir", dir)
	for cert, key := range map[string]string{rdcClientCert: rdcClientKey, rdcServerCert: rdcServerKey} {
		signer := loadPair(t, dir, cert, key)
		if signer.Leaf.IsCA || !signer.Leaf.BasicConstraintsValid || signer.Leaf.KeyUsage&x509.KeyUsageCertSign != 0 {
			t.Errorf("%s may sign", cert)
		}
		public, private, _ := ed25519.GenerateKey(nil)
		template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
		signed, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, public, signer.PrivateKey)
		if err != nil {
			t.Fatal(err)
		}
		if d.admits(credentialsOf(tls.Certificate{Certificate: [][]byte{signed, signer.Leaf.Raw}, PrivateKey: private}, readCertFile(t, dir, rdcCA))) {
			t.Errorf("a certificate that %s signed is admitted", cert)
		}
	}
}

func TestCertsNamesTheHostGuardsItsKeysAndOverwritesNothing(t *testing.T) {
	dir := makeCerts(t, "--host", "GPU7.example.com,192.0.2.7")
	hostname, _ := os.Hostname()
	for _, host := range []string{"localhost", "127.0.0.1", "::1", hostname, "gpu7.example.com", "192.0.2.7"} {
		if err := loadPair(t, dir, rdcServerCert, rdcServerKey).Leaf.VerifyHostname(host); err != nil {
			t.Error(err)
		}
	}
	for _, key := range []string{rdcServerKey, rdcClientKey, "ca/private/rdc_cacert.key"} {
		if info, err := os.Stat(filepath.Join(dir, key)); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("%s: %v, %v", key, info, err)
		}
	}
	before := readCertFile(t, dir, rdcServerKey)
	wantRefusal(t, run(t, "certs", "--dir", dir), "--force")
	wantRefusal(t, run(t, "certs", "--dir", dir, "--force", "--host", "node:50051"), "neither a host name")
	wantRefusal(t, run(t, "certs", "--dir", dir, "--force", "--days", "0"), "--days")
	wantRefusal(t, run(t, "certs", "--dir", dir, "--force", "--ca", t.TempDir()), "--ca")
	if !bytes.Equal(before, readCertFile(t, dir, rdcServerKey)) {
		t.Error("a refused run changed a key")
	}
}
