package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// grpcIdentity is a certificate and its key, in memory and as files.
type grpcIdentity struct {
	certificate *x509.Certificate
	private     ed25519.PrivateKey
	cert, key   string
}

// issueIdentity writes BASE.crt and BASE.key. Without an issuer it makes an authority.
func issueIdentity(t *testing.T, base string, issuer *grpcIdentity, usage ...x509.ExtKeyUsage) *grpcIdentity {
	t.Helper()
	public, private, keyErr := ed25519.GenerateKey(nil)
	id := &grpcIdentity{private: private, certificate: &x509.Certificate{
		Subject: pkix.Name{CommonName: filepath.Base(base)}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		ExtKeyUsage: usage, IsCA: issuer == nil, BasicConstraintsValid: true,
	}}
	if issuer == nil {
		issuer = id
	}
	cert, certErr := x509.CreateCertificate(rand.Reader, id.certificate, issuer.certificate, public, issuer.private)
	key, marshalErr := x509.MarshalPKCS8PrivateKey(private)
	if err := errors.Join(keyErr, certErr, marshalErr); err != nil {
		t.Fatal(err)
	}
	id.cert = saveFile(t, base+".crt", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}))
	// Keys have a byte order mark, as if they were saved on Windows.
	id.key = saveFile(t, base+".key", append([]byte("\ufeff"), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...))
	return id
}

func issueSet(t *testing.T, dir string) (ca, server, client *grpcIdentity) {
	t.Helper()
	ca = issueIdentity(t, filepath.Join(dir, "ca"), nil)
	return ca, issueIdentity(t, filepath.Join(dir, "server"), ca, x509.ExtKeyUsageServerAuth),
		issueIdentity(t, filepath.Join(dir, "client"), ca, x509.ExtKeyUsageClientAuth)
}

func TestMutualTLSAdmitsOnlyClientsOfTheAuthorityAndFollowsItsFiles(t *testing.T) {
	dir := t.TempDir()
	ca, server, client := issueSet(t, dir)
	otherCA, _, stranger := issueSet(t, t.TempDir())
	d := start(t, "--demo", "--tls-cert", server.cert, "--tls-key", server.key, "--tls-client-ca", ca.cert)
	as := func(who, trusting *grpcIdentity, command string) result {
		return run(t, command, "--server", d.grpc, "--tls-ca", trusting.cert, "--tls-cert", who.cert, "--tls-key", who.key)
	}
	wantOutput(t, as(client, ca, "devices"), "MI300X")
	wantRefusal(t, as(client, otherCA, "devices"), "unknown authority")
	wantRefusal(t, as(stranger, ca, "devices"), "--tls-cert")
	wantRefusal(t, as(server, ca, "devices"), "--tls-cert")
	wantRefusal(t, run(t, "devices", "--server", d.grpc, "--tls-ca", ca.cert), "--tls-cert")
	wantRefusal(t, run(t, "devices", "--server", d.grpc), "does not speak plaintext gRPC")

	// Without the socket to turn to, only the certificate can make an operator.
	removeSocket(t, d)
	wantOutput(t, as(client, ca, "pause"), "paused")

	saveFile(t, server.key, []byte("half written"))
	wantOutput(t, as(client, ca, "resume"), "running")

	oldClient := issueIdentity(t, filepath.Join(t.TempDir(), "old"), ca, x509.ExtKeyUsageClientAuth)
	ca, _, client = issueSet(t, dir)
	wantOutput(t, as(client, ca, "devices"), "MI300X")
	wantRefusal(t, as(oldClient, ca, "devices"), "--tls-cert")
}

func TestTLSWithoutAClientAuthorityMakesNoOperator(t *testing.T) {
	ca, server, client := issueSet(t, t.TempDir())
	d := start(t, "--demo", "--tls-cert", server.cert, "--tls-key", server.key)
	removeSocket(t, d)
	flags := []string{"--server", d.grpc, "--tls-ca", ca.cert, "--tls-cert", client.cert, "--tls-key", client.key}
	wantOutput(t, run(t, append([]string{"devices"}, flags...)...), "MI300X")
	wantRefusal(t, run(t, append([]string{"pause"}, flags...)...), "needs an operator")
}

func TestALocalUserNeedsNoCertificateForADaemonWithTLS(t *testing.T) {
	ca, server, _ := issueSet(t, t.TempDir())
	d := startWith(t, []string{"RDCD_GRPC_SOCKET="}, "--demo", "--tls-cert", server.cert, "--tls-key", server.key, "--tls-client-ca", ca.cert)
	wantOutput(t, run(t, "pause", "--server", d.grpc), "paused")
}

func removeSocket(t *testing.T, d *daemon) {
	t.Helper()
	if err := os.Remove(d.socket); err != nil {
		t.Fatal(err)
	}
}
