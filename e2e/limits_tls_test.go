package e2e

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"
)

// Unlike rdcd's own client, these present their certificate whichever authorities the daemon names.
func TestWithMutualTLSNoServiceAnswersAClientThatOurAuthorityDoesNotVouchFor(t *testing.T) {
	ca, server, client := issueSet(t, t.TempDir())
	namesake, _, stranger := issueSet(t, t.TempDir())
	d := start(t, "--demo", "--tls-cert", server.cert, "--tls-key", server.key, "--tls-client-ca", ca.cert)

	// signed returns the holder's certificate, from an issuer and valid for a time from now.
	signed := func(holder, issuer *grpcIdentity, validFor time.Duration) *tls.Certificate {
		template := *holder.certificate
		template.NotAfter = time.Now().Add(validFor)
		der, err := x509.CreateCertificate(rand.Reader, &template, issuer.certificate, holder.private.Public(), issuer.private)
		if err != nil {
			t.Fatal(err)
		}
		return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: holder.private}
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(readCertFile(t, "", ca.cert))
	presenting := func(c *tls.Certificate) credentials.TransportCredentials {
		return credentials.NewTLS(&tls.Config{
			RootCAs: roots, GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return c, nil },
		})
	}
	ours := signed(client, ca, time.Hour)
	for name, security := range map[string]credentials.TransportCredentials{
		"ours":                               presenting(ours),
		"plaintext":                          insecure.NewCredentials(),
		"no certificate":                     presenting(&tls.Certificate{}),
		"self-signed":                        presenting(signed(stranger, stranger, time.Hour)),
		"from an authority of the same name": presenting(signed(stranger, namesake, time.Hour)),
		"expired":                            presenting(signed(client, ca, -time.Minute)),
		"ours, without its key":              presenting(&tls.Certificate{Certificate: ours.Certificate, PrivateKey: stranger.private}),
	} {
		conn, want := d.dialWith(d.grpc, security), codes.Unavailable
		if name == "ours" {
			want = codes.OK
		}
		for _, method := range []string{
			"/rdcd.v1.TelemetryService/GetStatus", "/rdcd.v1.JobService/ListJobs", "/rdc.RdcAPI/GetAllDevices", "/grpc.health.v1.Health/Check",
		} {
			if err := conn.Invoke(t.Context(), method, &emptypb.Empty{}, &emptypb.Empty{}); status.Code(err) != want {
				t.Errorf("%s, %s: got %v, want %v", name, method, err, want)
			}
		}
	}
}
