package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/zap/zapcore"

	"github.com/rdcd/rdcd/internal/certs"
)

// hideSystemState points the system's state directory at one that does not exist yet.
func hideSystemState(t *testing.T) string {
	old := systemStateDir
	t.Cleanup(func() { systemStateDir = old })
	systemStateDir = filepath.Join(t.TempDir(), "rdcd")
	return systemStateDir
}

func certDir(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	if _, err := certs.Make(certs.Request{Dir: dir, Days: 1}); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestRDCFlagsSayWhereAndHowToListen(t *testing.T) {
	with, without := certDir(t), t.TempDir()
	for _, c := range []struct {
		dir, args, address string
		tls                bool
	}{
		{without, "", "127.0.0.1:50051", false},
		{without, "-p 6000", "127.0.0.1:6000", false},
		{without, "-u", ":50051", false},
		{without, "-ud -p6000", ":6000", false},
		{without, "--unauth_comm --address 192.0.2.1 --port=7", "192.0.2.1:7", false},
		{without, "-u --grpc-address 127.0.0.1:9 --allow-control", "127.0.0.1:9", false},
		{without, "-u -a ::1", "[::1]:50051", false},
		{with, "", ":50051", true},
		{with, "-a 0.0.0.0 --allow-control", "0.0.0.0:50051", true},
		{with, "-u", ":50051", false},
		{with, "--allow-plaintext --grpc-address :9", ":9", false},
		{with, "--cert-dir=", "127.0.0.1:50051", false},
	} {
		got := mustLoad(t, []string{"RDCD_CERT_DIR=" + c.dir}, strings.Fields(c.args)...)
		if got.GRPCAddress != c.address || (got.TLSClientCA == certs.Server(c.dir).Authority) != c.tls {
			t.Errorf("%q: got %s with authority %q", c.args, got.GRPCAddress, got.TLSClientCA)
		}
	}
	if got := mustLoad(t, nil, "-d").LogLevel; got != zapcore.DebugLevel {
		t.Errorf("-d gives level %v", got)
	}
}

func TestRDCFlagsThatConflictAreRefused(t *testing.T) {
	pem, partial := write(t, t.TempDir(), ""), certDir(t)
	if err := os.Remove(certs.Server(partial).Key); err != nil {
		t.Fatal(err)
	}
	for args, want := range map[string]string{
		"-u -i":                           "--pinned-cert: takes its files",
		"-i":                              "rdc_server.crt: no such file",
		"-u --tls-cert=PEM --tls-key=PEM": "cannot go with tls-cert",
		"-a 0.0.0.0":                      "--address: 0.0.0.0:50051 reaches beyond loopback",
		"-a 1.2.3":                        "not an IP address",
		"-p 65536":                        "not a port",
		"-p 1 --grpc-address 127.0.0.1:2": "set the same",
		"--cert-dir " + partial:           "rdc_server_cert.key: no such file",
		"--allow-control -u":              "--allow-control: cannot go with :50051",
		"--allow-control -u -a 192.0.2.1": "--allow-control: cannot go with",
		"--allow-control -a :: --allow-plaintext": "--allow-control: cannot go with",
	} {
		_, err := Load(parsed(t, strings.Fields(strings.ReplaceAll(args, "PEM", pem))...), []string{"RDCD_CERT_DIR=" + t.TempDir()})
		wantError(t, err, want)
	}
}

func TestTheStateDirectoryIsTheGivenOneThenSystemdsThenTheSystems(t *testing.T) {
	system, systemd := hideSystemState(t), []string{"STATE_DIRECTORY=/a:/b"}
	want := func(dir string, environ []string, args ...string) {
		t.Helper()
		if got := mustLoad(t, environ, args...).StateDir; got != dir {
			t.Errorf("%q with %q: got %q, want %q", args, environ, got, dir)
		}
	}
	want("", nil)
	if err := os.Mkdir(system, 0o700); err != nil {
		t.Fatal(err)
	}
	want(system, nil)
	want("/a", systemd)
	want("/c", systemd, "--state-dir=/c")
	want("", systemd, "--state-dir=")
	want("", systemd, "--demo")
	want("/c", systemd, "--demo", "--state-dir=/c")
	bundle := filepath.Join(system, "node.tar.gz")
	if err := os.WriteFile(bundle, []byte("\x1f\x8b\x08"), 0o600); err != nil {
		t.Fatal(err)
	}
	want("", systemd, "--host-root="+bundle)
	want("/a", systemd, "--host-root="+system)
}
